//! A grant's use of one sandbox, as a part of an address, for clients that can send no header.

use pols_api::{ErrorCode, SandboxId, Timestamp};
use pols_store::tokens::Purpose;

use crate::{Actor, Error, Result, authz::Authz};

impl Authz {
    pub(crate) fn ticket(
        &self,
        purpose: Purpose,
        actor: &Actor,
        sandbox: &SandboxId,
        expires_at: Timestamp,
    ) -> String {
        self.store
            .signer()
            .token(purpose, &format!("{}.{sandbox}.{}", actor.grant.handle(), expires_at.millis()))
    }

    /// Whoever made the ticket, with the rights that they have now.
    pub(crate) async fn redeem(&self, purpose: Purpose, ticket: &str) -> Result<(Actor, SandboxId)> {
        let read = || {
            let mut parts = self.store.signer().message_of(purpose, ticket)?.split('.');
            let (grant, sandbox) = (parts.next()?, parts.next()?.parse().ok()?);
            (parts.next()?.parse::<i64>().ok()? > Timestamp::now().millis()).then_some((grant, sandbox))
        };
        let (grant, sandbox) = read().ok_or_else(|| {
            Error::new(
                ErrorCode::Unauthenticated,
                "This address has expired or is not valid. Ask for a new one.",
            )
        })?;
        Ok((self.actor_of_grant(grant).await?, sandbox))
    }
}
