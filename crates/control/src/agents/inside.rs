//! Answers a guest's own calls: from its agent's hooks, and from `pols` inside.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use pols_api::{AskForHelp, CreateCheckpoint, ErrorCode, HelpRequest, SandboxId, limits};
use pols_channel::{
    Connection,
    proto::{GuestCall, HostReply, guest_call::Call},
};
use pols_supervisor::{Handle, checkpoints::Step, guest};
use serde::Serialize;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Agents;
use crate::{Error, Result, WaitTime};

/// Each connection to the local socket has at most one, and the agent's reports another.
const MAX_CALLS: usize = 140;
/// A call counts once more for each so many bytes.
const BYTES_PER_CALL: usize = 16 << 10;

/// Answers one request of MCP for a sandbox, with a ticket that the API takes in place of a key.
pub type McpRelay = Box<dyn Fn(SandboxId, String, Bytes) -> BoxFuture<'static, Vec<u8>> + Send + Sync>;

pub(crate) struct Shared {
    /// By sandbox and not by channel, since a guest can connect anew.
    calls: DefaultKeyedRateLimiter<SandboxId>,
    /// Of questions, and of approvals that nobody waits for any more. Each has notified people.
    pub(super) notices: DefaultKeyedRateLimiter<SandboxId>,
    mcp: OnceLock<McpRelay>,
}

/// One channel to a guest.
pub(super) struct Guest {
    pub agents: Agents,
    pub handle: Handle,
    /// Of the tools that were allowed and have not ended, by their ids.
    pub steps: Mutex<HashMap<String, Arc<Step>>>,
}

impl Default for Shared {
    fn default() -> Self {
        let [rate, burst, notices] =
            [limits::INSIDE_CALLS_PER_SECOND, limits::INSIDE_CALLS_AT_ONCE, limits::AGENT_QUESTIONS_PER_HOUR]
                .map(|count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN));
        Self {
            calls: RateLimiter::keyed(Quota::per_second(rate).allow_burst(burst)),
            notices: RateLimiter::keyed(Quota::per_hour(notices)),
            mcp: OnceLock::new(),
        }
    }
}

impl Agents {
    /// The toolsets are adapters, so the server hands them in.
    pub fn relay_mcp_to(&self, relay: McpRelay) {
        let _ = self.inside.mcp.set(relay);
    }

    /// Runs for as long as the server does.
    pub(crate) async fn answer_guests(self) {
        while let Some((handle, connection)) = self.supervisor.connected_guest().await {
            self.inside.calls.retain_recent();
            self.inside.notices.retain_recent();
            let guest = Arc::new(Guest { agents: self.clone(), handle, steps: Mutex::default() });
            tokio::spawn(async move {
                // A guest of an earlier version has no such stream.
                if guest.answer_calls(&connection).await.is_err() {
                    connection.closed().await;
                }
                if let Err(error) = guest.note_if_stopped().await {
                    tracing::warn!(sandbox = %guest.handle.id, "cannot store that its agent was cut off: {error:#}");
                }
            });
        }
    }
}

impl Guest {
    /// Calls that are under way at the end are dropped, and not cancelled: the guest makes them again.
    async fn answer_calls(self: &Arc<Self>, connection: &Connection) -> Result<()> {
        let (replies, requests) = guest::requests(Vec::new(), |reply: HostReply| vec![reply]);
        let mut calls = connection.client().answer_calls(requests).await?.into_inner();
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::<u64, CancellationToken>::new());
        loop {
            let GuestCall { id, call } = tokio::select! {
                Some(ended) = tasks.join_next() => {
                    running.remove(&ended.map_err(Error::internal)?);
                    continue;
                }
                call = calls.message(), if tasks.len() < MAX_CALLS => call?.ok_or_else(guest::lost)?,
                () = connection.closed() => return Ok(()),
            };
            if let Some(Call::Cancel(_)) = call {
                running.get(&id).inspect(|call| call.cancel());
                continue;
            }
            let (guest, replies, cancelled) =
                (self.clone(), replies.clone(), running.entry(id).or_default().clone());
            tasks.spawn(async move {
                let reply = match guest.answer(call, &cancelled).await {
                    Ok(data) => HostReply { id, data: data.into(), error: String::new() },
                    Err(error) => HostReply { id, data: Bytes::new(), error: error.detail.clone() },
                };
                let _ = replies.send(reply).await;
                id
            });
        }
    }

    async fn answer(&self, call: Option<Call>, cancelled: &CancellationToken) -> Result<Vec<u8>> {
        let (agents, id) = (&self.agents, &self.handle.id);
        let size = call.as_ref().map_or(0, Call::encoded_len) / BYTES_PER_CALL;
        unless(cancelled, self.slow_down(1 + size)).await?;
        match call {
            Some(Call::Report(reports)) => self.store_reports(reports).await.map(|()| Vec::new()),
            Some(Call::Judge(tool)) => self.judge(tool, cancelled).await.map(|()| Vec::new()),
            Some(Call::Prepared(run)) => agents.finish_preparation(id, run).await.map(|()| Vec::new()),
            Some(Call::Ask(reason)) => json(&self.ask(reason, cancelled).await?),
            Some(Call::Checkpoint(name)) => {
                let request = CreateCheckpoint { name: Some(name).filter(|name| !name.is_empty()) };
                let actor = &self.actor("checkpoint new".into(), &request).await?;
                let take = || agents.checkpoints.create_checkpoint(actor, id.as_str(), request.clone());
                json(&self.once_approved(actor, take, cancelled).await?)
            }
            Some(Call::Mcp(request)) => {
                let starting =
                    || Error::new(ErrorCode::Unavailable, "The pols server is starting. Try again.");
                let relay = agents.inside.mcp.get().ok_or_else(starting)?;
                unless(cancelled, relay(id.clone(), agents.authz.inside_ticket(id), request)).await
            }
            Some(Call::Cancel(_) | Call::Hook(_)) | None => Err(guest::malformed()),
        }
    }

    /// Waits until the sandbox may make this many more calls.
    pub async fn slow_down(&self, calls: usize) {
        self.wait_for_room(&self.agents.inside.calls, calls).await;
    }

    pub async fn wait_for_room(&self, limiter: &DefaultKeyedRateLimiter<SandboxId>, count: usize) {
        for _ in 0..count {
            while let Err(early) = limiter.check_key(&self.handle.id) {
                tokio::time::sleep(early.wait_time_from(limiter.clock().now())).await;
            }
        }
    }

    /// Returns once the request is no longer open.
    async fn ask(&self, reason: String, cancelled: &CancellationToken) -> Result<HelpRequest> {
        let (takeover, request) = (&self.agents.takeover, AskForHelp { reason });
        let actor = &self.actor("ask".into(), &request).await?;
        let ask = || takeover.ask_for_help(actor, self.handle.id.as_str(), request.clone());
        let mut help = self.once_approved(actor, ask, cancelled).await?;
        while help.status.is_open() {
            help = match unless(cancelled, takeover.get_help(actor, &help.id, long_wait())).await {
                Ok(read) => read?,
                Err(_) => takeover.cancel_help(actor, &help.id).await?,
            };
        }
        Ok(help)
    }
}

pub(super) fn long_wait() -> WaitTime {
    WaitTime(std::time::Duration::from_secs(limits::WAIT_MAX_SECONDS))
}

pub(super) async fn unless<T>(cancelled: &CancellationToken, work: impl Future<Output = T>) -> Result<T> {
    cancelled.run_until_cancelled(work).await.ok_or_else(|| Error::conflict("The call was cancelled."))
}

pub(super) fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::internal)
}
