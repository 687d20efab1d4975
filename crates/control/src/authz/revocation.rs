//! Ends a long connection when its login, key or link no longer allows it.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use pols_api::{Change, ErrorCode, NextOperation, OrgId, SandboxId, Timestamp};
use pols_store::sandboxes::SandboxRow;

use crate::{
    Actor, Error, Result, WaitTime,
    authz::{Authz, operations::Operation, permit::Permit},
};

/// Resolves, with the reason, once the connection that holds it must close.
pub type Ended = BoxFuture<'static, Error>;

/// Covers a change between the connection's authorization and its first wait, and spares short
/// requests a second look.
const FIRST_CHECK: Duration = Duration::from_millis(500);
/// Covers a change that another process made to the database.
const SLOWEST_CHECK: Duration = Duration::from_secs(60);
/// A check that could not be made is repeated this often before the connection is closed for it.
const MAX_FAILED_CHECKS: u32 = 20;

impl Authz {
    /// Runs `check` whenever the rights of the org or the actor shrink, and at the expiry that it returns, until it refuses.
    pub(crate) fn until_refused<F>(
        &self,
        org: &OrgId,
        actor: Option<&Actor>,
        check: impl Fn() -> F + Send + 'static,
    ) -> Ended
    where
        F: Future<Output = Result<Option<Timestamp>>> + Send,
    {
        let member = actor.and_then(Actor::holder).and_then(|holder| holder.member.as_ref());
        let people = [actor.map(|actor| &actor.user.id), member.map(|(person, _)| &person.id)];
        let mut rights = self.store.outbox().watch_rights(org, people.into_iter().flatten());
        async move {
            let (mut pause, mut failures) = (FIRST_CHECK, 0);
            loop {
                let _ = tokio::time::timeout(pause, rights.changed()).await;
                (pause, failures) = match check().await {
                    Ok(None) => (SLOWEST_CHECK, 0),
                    Ok(Some(expiry)) => (expiry.since(Timestamp::now()).min(SLOWEST_CHECK), 0),
                    Err(error) if is_transient(&error) && failures < MAX_FAILED_CHECKS => {
                        (FIRST_CHECK, failures + 1)
                    }
                    Err(refusal) => return refusal,
                };
            }
        }
        .boxed()
    }

    /// Resolves when the actor's login or key ends.
    pub async fn until_grant_ends(&self, actor: &Actor) -> Result<Ended> {
        self.permit(actor, Operation::ReadIdentity).await?.watch_revocation()
    }

    /// Returns when the grant expires.
    async fn check_again(
        &self,
        first: &Actor,
        operation: Operation,
        sandbox: Option<&SandboxId>,
    ) -> Result<Option<Timestamp>> {
        let actor = self.refreshed(first).await?;
        if actor.org != first.org {
            return Err(Error::conflict("You have switched to another org."));
        }
        match sandbox {
            Some(id) => operation.check(&actor, Some(&self.find_for(&actor, id.as_str()).await?.owner_id))?,
            None => operation.check(&actor, None)?,
        }
        actor.check_not_denied(operation).map(|()| actor.expires_at)
    }
}

impl Permit<'_> {
    /// Lasts while the permit's grant lives and would still be given the permit, unless a person
    /// who has control cuts it off. Until it is dropped, the sandbox counts as in use, and the
    /// actor has one connection fewer to open.
    pub fn watch_revocation(&self) -> Result<Ended> {
        let held = (self.authz.admit_connection_of(self.actor)?, self.begin_use());
        let (watched, operation) =
            (Arc::new((self.authz.clone(), self.actor.clone(), self.sandbox.clone())), self.operation);
        let refused = self.authz.until_refused(&self.actor.org, Some(self.actor), move || {
            let (_while_connected, watched) = (&held, watched.clone());
            async move {
                let (authz, actor, sandbox) = &*watched;
                authz.check_again(actor, operation, sandbox.as_ref()).await
            }
        });
        Ok(match self.authz.until_cut_off(self) {
            Some(cut_off) => {
                futures::future::select(cut_off, refused).map(|first| first.factor_first().0).boxed()
            }
            None => refused,
        })
    }

    /// The same for a screen, which also ends when the sandbox is paused, rather than seem to hang.
    pub fn watch_revocation_and_pause(&self, sandbox: &SandboxRow) -> Result<Ended> {
        let (ended, handle) = (self.watch_revocation()?, self.authz.supervisor.running(sandbox)?);
        let paused = Error::new(
            ErrorCode::NotRunning,
            format!("The sandbox {} was paused. Resume it to go on.", sandbox.name),
        )
        .next_on(NextOperation::ResumeSandbox, &sandbox.name);
        Ok(Box::pin(async move {
            tokio::select! {
                biased;
                () = handle.until_paused() => paused,
                reason = ended => reason,
            }
        }))
    }

    /// What `read` gives once it `is_final`, or when the wait is over. It reads again after each change.
    pub async fn wait_for<T, F>(
        &self,
        wait: WaitTime,
        read: impl Fn() -> F,
        is_final: fn(&T) -> bool,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let deadline = tokio::time::Instant::now() + wait.0;
        let is_news =
            |change: &Change| matches!(change, Change::Inbox | Change::Feed { .. } | Change::Everything);
        let mut changes = self
            .authz
            .store
            .outbox()
            .changes(&self.actor.org)
            .filter(|change| std::future::ready(is_news(change)));
        let mut ended = self.watch_revocation()?;
        loop {
            let value = read().await?;
            if is_final(&value) || tokio::time::Instant::now() >= deadline {
                return Ok(value);
            }
            tokio::select! {
                _ = tokio::time::timeout_at(deadline, changes.next()) => {}
                reason = &mut ended => return Err(reason),
            }
        }
    }
}

fn is_transient(error: &Error) -> bool {
    matches!(error.code, ErrorCode::Internal | ErrorCode::RateLimited)
}
