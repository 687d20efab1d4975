//! Calls from inside a sandbox. They need no credential, since they arrive on that sandbox's own channel.

use pols_api::{ErrorCode, SandboxId};
use pols_store as store;
use pols_store::{
    members::{InsideGrant, Lookup},
    tokens::Purpose,
};

use crate::{
    Actor, Error, Result,
    authz::{
        Authz,
        actor::{Grant, Inside},
        operations::Operation::{self, *},
    },
};

pub(super) const TICKET_PREFIX: &str = "inside.";

/// All that it may do. The last four are only judged: the guest carries them out by itself.
pub(super) const OPERATIONS: &[Operation] = &[
    AskForHelp,
    CancelHelp,
    ReadHelp,
    ReadControl,
    ReadApprovals,
    ReportMcpClient,
    CreateCheckpoint,
    Screenshot,
    ComputerInput,
    BrowserRead,
    BrowserInput,
    Exec,
    ReadFiles,
    WriteFile,
    UseAgentTool,
];

impl Authz {
    /// It wakes nothing, and ends with the key or the membership behind it.
    pub(crate) async fn inside_actor(&self, sandbox: &SandboxId) -> Result<Actor> {
        let ended = || {
            let detail = "The key or the member that this sandbox acts for is gone, so pols refuses its calls. They go \
                          on once someone starts or prompts an agent in it.";
            Error::new(ErrorCode::Forbidden, detail)
        };
        let grant = store::members::inside_of(&mut self.store.read(), sandbox).await?;
        let InsideGrant { maker, key_id, agent_kind, org_rules, approval_seconds } =
            grant.ok_or_else(ended)?;
        let mut inside = Inside {
            sandbox: sandbox.clone(),
            agent: agent_kind,
            key: key_id,
            scopes: None,
            policy: None,
            is_confined: true,
        };
        let Some(key) = &inside.key else {
            inside.policy = self.parsed_rules.policy(&org_rules, "", approval_seconds)?;
            return Ok(Actor::new(maker, Grant::Inside(inside), None).passive());
        };
        let actor = match self.key_actor(Lookup::Id(key.as_str())).await {
            Err(error) if error.code == ErrorCode::Unauthenticated => return Err(ended()),
            found => found?,
        };
        if let Grant::Key { scopes, policy, .. } = &actor.grant {
            (inside.scopes, inside.policy) = (scopes.clone(), policy.clone());
        }
        Ok(Actor { grant: Grant::Inside(inside), ..actor }.passive())
    }

    /// For the forks of several tries, which were judged when the agent was started.
    pub(crate) async fn starter_of_agent(&self, sandbox: &SandboxId) -> Result<Actor> {
        let mut actor = self.inside_actor(sandbox).await?.approved();
        if let Grant::Inside(inside) = &mut actor.grant {
            (inside.is_confined, inside.policy) = (false, None);
        }
        Ok(actor)
    }

    /// Stands for a key when this server's MCP tools call its own API. It never leaves the process.
    pub(crate) fn inside_ticket(&self, sandbox: &SandboxId) -> String {
        self.store.signer().token(Purpose::Inside, &format!("{TICKET_PREFIX}{sandbox}"))
    }

    pub(super) async fn holder_of_ticket(&self, ticket: &str) -> Result<Actor> {
        let message = self.store.signer().message_of(Purpose::Inside, ticket);
        match message.and_then(|message| message.strip_prefix(TICKET_PREFIX)?.parse().ok()) {
            Some(sandbox) => self.inside_actor(&sandbox).await,
            None => self.key_actor(Lookup::Secret(ticket)).await,
        }
    }
}
