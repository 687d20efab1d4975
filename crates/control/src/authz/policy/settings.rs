//! Reading and changing the rules. Only people change them, and the keys that they made for it.

use pols_api::{KeyId, ToolPolicy, limits, text::duration_in_words};
use pols_store as store;
use pols_store::{Store, api_keys::KeyRow};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, policy::rules::Rules},
    checks::check_unchanged,
};

/// The text as it is stored.
pub(crate) fn checked_rules(text: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    text.parse::<Rules>().map(|_| text.trim().to_owned())
}

fn in_words(rules: &str) -> &str {
    if rules.is_empty() { "no rules" } else { rules }
}

/// The tool policy of orgs and keys, and the calls that wait for approval.
#[derive(Clone)]
pub struct Policies {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
}

impl Policies {
    pub async fn tool_policy(&self, actor: &Actor) -> Result<ToolPolicy> {
        self.authz.permit(actor, Operation::ReadToolPolicy).await?;
        Ok(store::orgs::tool_policy(&mut self.store.read(), &actor.org, actor.key_id()).await?)
    }

    /// They bind every key of the org at once, and end connections that they deny. Returns them as stored.
    pub async fn set_org_rules(
        &self,
        actor: &Actor,
        rules: &str,
        approval_seconds: u32,
        seen: Option<&(String, u32)>,
    ) -> Result<String> {
        let permit = self.authz.permit(actor, Operation::SetOrgRules).await?;
        let rules = checked_rules(rules)?;
        if !(1..=limits::APPROVAL_MAX_SECONDS).contains(&approval_seconds) {
            return Err(Error::invalid("A call can wait for approval from a second to a day."));
        }
        let mut tx = self.store.begin().await?;
        let stored = store::orgs::tool_policy(&mut tx, &actor.org, None).await?;
        check_unchanged(seen, &(stored.org_rules, stored.approval_seconds), |(rules, seconds)| {
            format!("{}; a wait of {}", in_words(rules).replace('\n', "; "), duration_in_words(*seconds))
        })?;
        store::orgs::set_rules(&mut tx, &actor.org, &rules, approval_seconds).await?;
        permit.commit(tx, in_words(&rules)).await?;
        Ok(rules)
    }

    /// For one of the actor's own keys.
    pub async fn set_key_rules(
        &self,
        actor: &Actor,
        key: &KeyId,
        rules: &str,
        seen: Option<&String>,
    ) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::SetKeyRules).await?;
        let rules = checked_rules(rules)?;
        let mut tx = self.store.begin().await?;
        let KeyRow { name, tool_rules: stored, .. } =
            store::api_keys::owned(&mut tx, &actor.org, &actor.user.id, key).await?.ok_or_else(|| {
                Error::not_found(format!("You have no key {key}. The Account page lists yours."))
            })?;
        check_unchanged(seen, &stored, |rules| in_words(rules).replace('\n', "; "))?;
        store::api_keys::set_rules(&mut tx, key, &rules).await?;
        permit.commit(tx, &format!("{name}: {}", in_words(&rules))).await
    }
}
