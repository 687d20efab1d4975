//! Finding and adding accounts.

use pols_api::{ErrorCode, UserId};
use pols_store as store;
use pols_store::{Db, Transaction, users::UserRow};

use crate::{Error, Result};

/// Someone who makes their account by accepting an invitation.
pub struct NewMember {
    pub name: String,
    pub email: String,
    pub password: String,
}

pub(super) async fn load(db: &mut Db, id: &UserId) -> Result<UserRow> {
    store::users::find(db, id).await?.ok_or_else(|| Error::not_found(format!("There is no account {id}.")))
}

pub(super) async fn insert(
    tx: &mut Transaction,
    email: &str,
    name: &str,
    password_hash: Option<&str>,
) -> Result<UserId> {
    if store::users::by_email(tx, email).await?.is_some() {
        let detail =
            format!("An account for {email} already exists. Log in with it, and then accept the invitation.");
        return Err(Error::new(ErrorCode::NameTaken, detail));
    }
    Ok(store::users::insert(tx, email, name, password_hash).await?)
}
