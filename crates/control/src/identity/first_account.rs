//! The operator's account and org, made through the set-up link or by `pols-server bootstrap`.

use std::path::Path;

use pols_api::{CreateKey, EventType, OrgId, UserId};
use pols_store as store;
use pols_store::{Store, Transaction, events::NewEvent, tokens::Purpose};

use crate::{
    BrowserToken, Error, Result,
    authz::passwords,
    identity::{
        keys, logins,
        logins::{Accounts, Browser},
        users,
    },
    validate,
};

pub struct NewAccount {
    pub name: String,
    pub email: String,
    pub password: String,
    pub org: String,
}

impl NewAccount {
    /// The email, name and org name as they are stored, if they and the password are acceptable.
    pub fn check(&self) -> Result<(String, &str, &str)> {
        let email = validate::email(&self.email)?;
        validate::password(&self.password)?;
        Ok((email, validate::label("Your name", &self.name)?, validate::label("The org's name", &self.org)?))
    }
}

impl Accounts {
    pub async fn needs_setup(&self) -> Result<bool> {
        Ok(!store::users::any_exists(&mut self.store.read()).await?)
    }

    /// The link works until the first account exists.
    pub async fn setup_link(&self) -> Result<Option<String>> {
        let link =
            format!("{}/setup?token={}", self.site.origin(), self.store.signer().sign(Purpose::SetUp, ""));
        Ok(self.needs_setup().await?.then_some(link))
    }

    pub async fn set_up(&self, token: &str, account: NewAccount, browser: &Browser) -> Result<BrowserToken> {
        if !self.store.signer().verifies(Purpose::SetUp, "", token) {
            return Err(Error::forbidden(
                "This set-up link is not valid. Open the one that pols-server printed.",
            ));
        }
        let (mut tx, org, user) = insert_first_account(&self.store, &account).await?;
        let login = logins::insert(&mut tx, &org, &user, browser).await?;
        tx.commit().await?;
        Ok(login)
    }
}

/// Makes the first account, whether or not a server is running, and returns an API key for it.
pub async fn bootstrap(state_dir: &Path, account: NewAccount) -> Result<String> {
    let database = Store::open(state_dir).await?;
    let (mut tx, org, user) = insert_first_account(&database, &account).await?;
    let key =
        keys::insert(&mut tx, &org, &user, CreateKey { name: "bootstrap".into(), ..CreateKey::default() })
            .await?;
    tx.commit().await?;
    Ok(key.secret)
}

async fn insert_first_account(
    database: &Store,
    account: &NewAccount,
) -> Result<(Transaction, OrgId, UserId)> {
    let (email, name, org_name) = account.check()?;
    let password_hash = passwords::hash(&account.password).await?;
    let mut tx = database.begin().await?;
    if store::users::any_exists(&mut tx).await? {
        return Err(Error::conflict("This server already has its first account. Log in with it."));
    }
    let user = users::insert(&mut tx, &email, name, Some(&password_hash)).await?;

    let org = store::orgs::insert(&mut tx, org_name, &user).await?.id;
    let event = NewEvent::new(&org, None, EventType::AccountCreate, &email);
    store::events::insert(&mut tx, &event).await?;
    Ok((tx, org, user))
}
