//! Reading and changing the rules. Only people change them.

use pols_api::{KeyId, ToolPolicy, limits};

use super::{Actor, Operation, Rules};
use crate::{Control, Error, Result, store::check_unchanged};

/// The text as it is stored.
pub(crate) fn checked_rules(text: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    text.parse::<Rules>().map(|_| text.trim().to_owned())
}

fn in_words(rules: &str) -> &str {
    if rules.is_empty() { "no rules" } else { rules }
}

impl Control {
    pub async fn tool_policy(&self, actor: &Actor) -> Result<ToolPolicy> {
        self.permit(actor, Operation::ReadToolPolicy)?;
        let query = sqlx::query_as(
            "SELECT tool_rules, COALESCE((SELECT tool_rules FROM api_keys WHERE id = $2), ''), approval_seconds
             FROM orgs WHERE id = $1",
        );
        let (org_rules, key_rules, approval_seconds) =
            query.bind(actor.org.as_str()).bind(actor.grant.id()).fetch_one(self.store.read()).await?;
        Ok(ToolPolicy { org_rules, key_rules, approval_seconds })
    }

    /// They bind every key of the org at once, and end connections that they deny. Returns them as stored.
    pub async fn set_org_rules(
        &self,
        actor: &Actor,
        rules: &str,
        approval_seconds: u32,
        seen: Option<&(String, u32)>,
    ) -> Result<String> {
        let permit = self.permit(actor, Operation::SetOrgRules)?;
        let rules = checked_rules(rules)?;
        if !(1..=limits::APPROVAL_MAX_SECONDS).contains(&approval_seconds) {
            return Err(Error::invalid("A call can wait for approval from a second to a day."));
        }
        let mut transaction = self.store.begin().await?;
        let stored = sqlx::query_as("SELECT tool_rules, approval_seconds FROM orgs WHERE id = $1");
        let stored = stored.bind(actor.org.as_str()).fetch_one(&mut *transaction).await?;
        check_unchanged(seen, &stored, |(rules, seconds)| {
            format!(
                "{}; a wait of {}",
                in_words(rules).replace('\n', "; "),
                crate::activity::in_words(*seconds)
            )
        })?;
        let update = sqlx::query("UPDATE orgs SET tool_rules = $1, approval_seconds = $2 WHERE id = $3");
        update
            .bind(&rules)
            .bind(approval_seconds)
            .bind(actor.org.as_str())
            .execute(&mut *transaction)
            .await?;
        permit.commit(transaction, in_words(&rules)).await?;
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
        let permit = self.permit(actor, Operation::SetKeyRules)?;
        let rules = checked_rules(rules)?;
        let mut transaction = self.store.begin().await?;
        let own = sqlx::query_as(
            "SELECT name, tool_rules FROM api_keys WHERE id = $1 AND org_id = $2 AND user_id = $3",
        );
        let own = own.bind(key.as_str()).bind(actor.org.as_str()).bind(actor.user.id.as_str());
        let (name, stored): (String, String) =
            own.fetch_optional(&mut *transaction).await?.ok_or_else(|| {
                Error::not_found(format!("You have no key {key}. The Account page lists yours."))
            })?;
        check_unchanged(seen, &stored, |rules| in_words(rules).replace('\n', "; "))?;
        let update = sqlx::query("UPDATE api_keys SET tool_rules = $1 WHERE id = $2");
        update.bind(&rules).bind(key.as_str()).execute(&mut *transaction).await?;
        permit.commit(transaction, &format!("{name}: {}", in_words(&rules))).await
    }
}
