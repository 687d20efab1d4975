//! The timeline: who did what. It is only appended to or redacted, and outlives its sandboxes.
//!
//! An operation's entry is committed with its writes, by its permit. What happens by itself, or only
//! in memory, is noted: queued, and written in batches.

mod commands;
mod connections;
mod export;
mod milestones;
mod notes;
mod read;
mod redact;
mod text;

pub(crate) use commands::{Follower, Running, announce_output};
pub(crate) use notes::Notes;
use pols_api::{Change, EventKind, OrgId, Point, SandboxId, Timestamp};
use serde::{Deserialize, Serialize};
pub(crate) use text::{KEPT_BYTES, command_line};

use crate::{
    Actor, Control, Error, Result,
    store::{Transaction, signed},
};

/// Longer than any path or list of rules. Only a command that runs is kept whole beyond it.
const DETAIL_BYTES: usize = 32 << 10;
/// How much of a detail stands beside the desktop.
const BRIEF_CHARS: usize = 2000;

/// The part of an event that only those who control its sandbox may read. It is stored sealed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Restricted {
    stdin: String,
    /// Set if it repeats the input.
    output: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub org: OrgId,
    pub sandbox: Option<SandboxId>,
    pub at: Timestamp,
    pub operation: String,
    /// The ids of the person and of their grant.
    pub by: Option<(String, String)>,
    pub actor: String,
    pub detail: String,
    pub exit_code: Option<i32>,
    pub output: Option<String>,
    pub point: Option<Point>,
    pub cwd: Option<String>,
    pub stdin_bytes: Option<u64>,
    /// For a command's end, which takes its detail and folder from that event.
    pub start_id: Option<u64>,
    pub restricted: Option<Restricted>,
}

impl Entry {
    /// For what pols does by itself.
    pub fn new(org: &OrgId, sandbox: Option<&SandboxId>, operation: &str, detail: &str) -> Self {
        let (kept, rest) = detail.split_at(detail.floor_char_boundary(DETAIL_BYTES));
        let remark = if rest.is_empty() { String::new() } else { format!("… ({} more bytes)", rest.len()) };
        Self {
            org: org.clone(),
            sandbox: sandbox.cloned(),
            at: Timestamp::now(),
            operation: operation.to_owned(),
            by: None,
            actor: "pols".to_owned(),
            detail: text::spelled_out(kept) + &remark,
            exit_code: None,
            output: None,
            point: None,
            cwd: None,
            stdin_bytes: None,
            start_id: None,
            restricted: None,
        }
    }

    pub fn by(self, actor: &Actor) -> Self {
        Self {
            by: Some((actor.user.id.to_string(), actor.grant.id().to_owned())),
            actor: actor.label(),
            ..self
        }
    }

    /// Returns its id. `Control::insert_event` also stores the restricted part.
    pub async fn insert(&self, transaction: &mut Transaction) -> Result<u64> {
        let id = sqlx::query_scalar(
            "INSERT INTO events (org_id, sandbox_id, at, kind, operation, user_id, grant_id, actor, detail, exit_code,
                                 output, x, y, cwd, stdin_bytes, start_id)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) RETURNING id",
        )
        .bind(self.org.as_str())
        .bind(self.sandbox.as_ref().map(SandboxId::as_str))
        .bind(self.at.millis())
        .bind(kind_of(&self.operation).as_str())
        .bind(&self.operation)
        .bind(self.by.as_ref().map(|(user, _)| user))
        .bind(self.by.as_ref().map(|(_, grant)| grant))
        .bind(&self.actor)
        .bind(&self.detail)
        .bind(self.exit_code)
        .bind(&self.output)
        .bind(self.point.map(|point| point.x))
        .bind(self.point.map(|point| point.y))
        .bind(&self.cwd)
        .bind(self.stdin_bytes.map(signed))
        .bind(self.start_id.map(signed));
        Ok(id.fetch_one(&mut **transaction).await?)
    }
}

fn kind_of(operation: &str) -> EventKind {
    match operation.split('.').next().unwrap_or_default() {
        "sandbox" | "template" | "volume" => EventKind::Lifecycle,
        "command" | "terminal" | "ssh" => EventKind::Command,
        "file" => EventKind::File,
        "computer" | "devtools" => EventKind::Computer,
        "control" | "help" => EventKind::Takeover,
        "approval" | "policy" => EventKind::Approval,
        "egress" => EventKind::Network,
        "vault" => EventKind::Secret,
        "link" | "port" | "viewer" | "desktop" => EventKind::Sharing,
        _ => EventKind::Other,
    }
}

impl Control {
    /// Returns its id.
    pub(crate) async fn insert_event(&self, transaction: &mut Transaction, entry: &Entry) -> Result<u64> {
        let id = entry.insert(transaction).await?;
        if let Some(restricted) = &entry.restricted {
            let sealed = self
                .keyring
                .seal(&id.to_string(), &serde_json::to_vec(restricted).map_err(Error::internal)?)?;
            let insert = sqlx::query("INSERT INTO restricted_texts (event_id, sealed_text) VALUES ($1, $2)");
            insert.bind(signed(id)).bind(sealed).execute(&mut **transaction).await?;
        }
        Ok(id)
    }

    /// Tells open pages that the timeline has grown.
    pub(crate) fn announce_event(&self, org: &OrgId, sandbox: Option<SandboxId>) {
        self.changes.publish(org, Change::Events);
        if let Some(id) = sandbox {
            self.changes.publish(org, Change::Feed { id });
        }
    }
}
