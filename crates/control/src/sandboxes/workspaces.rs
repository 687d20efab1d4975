//! Workspaces: small sandboxes that have no way to root, and are deleted when they are idle.

use std::time::Duration;

use pols_api::{CreateSandbox, ErrorCode, Sandbox, SandboxId, Size, Status, Timestamp};
use pols_store::{tokens, tokens::Purpose};

use crate::{
    Actor, Error, Result, WaitTime,
    authz::{Authz, operations::Operation},
    sandboxes::lifecycle::Sandboxes,
};

const START_TIMEOUT: WaitTime = WaitTime(Duration::from_secs(300));
/// A workspace may be on its way out, and then be made by another call at the same moment.
const OPEN_ATTEMPTS: usize = 4;
const TICKET_SECONDS: u64 = 24 * 3600;

#[derive(Clone)]
pub struct Workspaces {
    pub(crate) authz: Authz,
    pub(crate) sandboxes: Sandboxes,
}

impl Workspaces {
    /// Returns its id, and the ticket that opens its socket.
    pub async fn create_workspace(
        &self,
        actor: &Actor,
        idempotency_key: Option<&str>,
    ) -> Result<(SandboxId, String)> {
        let id = self.sandboxes.create_sandbox(actor, spec(None), idempotency_key).await?.id;
        let ticket =
            self.authz.ticket(Purpose::Workspace, actor, &id, Timestamp::now().plus_seconds(TICKET_SECONDS));
        Ok((id, ticket))
    }

    /// The key's own, running. It is made if there is none.
    pub async fn open_workspace(&self, actor: &Actor) -> Result<Sandbox> {
        let name = format!("workspace-{:.8}", tokens::hash(actor.grant.id()));
        for _ in 0..OPEN_ATTEMPTS {
            let found = match self.sandboxes.get_sandbox(actor, &name).await {
                Err(error) if error.code == ErrorCode::NotFound => {
                    self.sandboxes.create_sandbox(actor, spec(Some(name.clone())), None).await
                }
                found => found,
            };
            let sandbox = match found {
                Err(error) if error.code == ErrorCode::NameTaken => continue,
                found => self.sandboxes.settled(actor, found?, START_TIMEOUT).await?,
            };
            if sandbox.status != Status::Deleted && (sandbox.owner.id != actor.user.id || !sandbox.no_root) {
                return Err(Error::conflict(format!(
                    "Another sandbox has this workspace's name, {name}. Delete it."
                )));
            }
            match sandbox.status {
                Status::Deleted => {}
                Status::Stopped => drop(self.sandboxes.resume_sandbox(actor, sandbox.id.as_str()).await?),
                _ => return usable(sandbox),
            }
        }
        Err(Error::conflict("The workspace keeps being stopped or deleted. Try again."))
    }

    /// Waits for one that is starting.
    pub async fn running_workspace(&self, actor: &Actor, sandbox: &str) -> Result<SandboxId> {
        let sandbox = self.sandboxes.get_sandbox(actor, sandbox).await?;
        Operation::Exec.check(actor, Some(&sandbox.owner.id))?;
        let sandbox = self.sandboxes.settled(actor, sandbox, START_TIMEOUT).await?;
        if !sandbox.no_root {
            return Err(Error::conflict(
                "That sandbox is no workspace. Make one with POST /api/v1/sandbox/create/.",
            ));
        }
        Ok(usable(sandbox)?.id)
    }

    /// Who opens a workspace's socket with this ticket.
    pub async fn redeem_workspace_ticket(&self, sandbox: &str, ticket: &str) -> Result<Actor> {
        let (actor, id) = self.authz.redeem(Purpose::Workspace, ticket).await?;
        if id.as_str() != sandbox {
            return Err(Error::forbidden(
                "That ticket is for another workspace. Use ws_url as it was given.",
            ));
        }
        Ok(actor.with_request(format!("GET /sandbox/ws/{id}"), None))
    }
}

fn spec(name: Option<String>) -> CreateSandbox {
    CreateSandbox {
        name,
        size: Some(Size::Small),
        ephemeral: true,
        no_root: true,
        ..CreateSandbox::default()
    }
}

fn usable(sandbox: Sandbox) -> Result<Sandbox> {
    // Its first command wakes one that is paused.
    if matches!(sandbox.status, Status::Running | Status::Paused) {
        return Ok(sandbox);
    }
    let why = sandbox.last_error.or(sandbox.stop_reason).map(|why| format!(" {why}")).unwrap_or_default();
    let detail =
        format!("The workspace {} is {}.{why} Delete it or make another.", sandbox.name, sandbox.status);
    Err(Error::new(ErrorCode::NotRunning, detail))
}
