//! Calls that a rule has parked for a person. The caller waits for the answer, then sends the same call again.

use std::time::Duration;

use pols_api::{
    Approval, ApprovalId, ApprovalStatus, DesiredState, ErrorCode, EventType, Problem, Role, Timestamp,
    limits,
};
use pols_masking::Masks;
use pols_store as store;
use pols_store::{
    Db, Topic,
    approvals::{ApprovalRow, NewApproval},
    tokens,
    tokens::Purpose,
};
use pols_supervisor::commands::command_line;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::Target;
use crate::{
    Actor, Error, Result, WaitTime,
    authz::{
        Authz,
        operations::Operation,
        policy::{call, settings::Policies, summary},
    },
};

const IDLE_POLL: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Policies {
    /// Those that are waiting, oldest first.
    pub async fn list_approvals(&self, actor: &Actor) -> Result<Vec<Approval>> {
        self.authz.permit(actor, Operation::ReadApprovals).await?;
        let waiting = store::approvals::list_waiting(&mut self.store.read(), &actor.org).await?;
        waiting
            .into_iter()
            .filter(|row| is_for(row, actor))
            .map(|row| Ok(with_command(row.into_approval(&self.store)?)))
            .collect()
    }

    pub async fn get_approval(&self, actor: &Actor, id: &ApprovalId, wait: WaitTime) -> Result<Approval> {
        let permit = self.authz.permit(actor, Operation::ReadApprovals).await?;
        let read = || async {
            Ok(with_command(find(&mut self.store.read(), actor, id).await?.into_approval(&self.store)?))
        };
        permit.wait_for(wait, read, |approval| approval.status != ApprovalStatus::Waiting).await
    }

    pub async fn answer_approval(&self, actor: &Actor, id: &ApprovalId, approve: bool) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::AnswerApproval).await?;
        let mut tx = self.store.begin().await?;
        store::approvals::settle_due(&mut tx).await?;
        let row = find(&mut tx, actor, id).await?;
        if row.status != ApprovalStatus::Waiting {
            return Err(Error::conflict(format!("That call is no longer waiting: it is {}.", row.status)));
        }
        store::approvals::answer(&mut tx, &row, approve, &actor.name(), actor.into()).await?;
        permit.commit_recorded(tx).await
    }
}

impl Authz {
    /// Passes if a person has approved exactly this call, which uses the approval up. Otherwise it parks the call.
    pub(super) async fn use_or_ask_approval(
        &self,
        actor: &Actor,
        operation: Operation,
        on: &Target<'_>,
        rule: &str,
    ) -> Result<()> {
        let denied = |why: &str| {
            Error::new(ErrorCode::PolicyDenied, format!("This call needs approval, by {rule}, and {why}"))
        };
        let Some(body) = &actor.call.body else {
            let mib = limits::JSON_BODY_BYTES >> 20;
            return Err(denied(&format!("only a REST request of up to {mib} MiB can be shown to a person.")));
        };
        let fingerprint = self.fingerprint(actor, operation, on, body);
        let approval = describe(actor, operation, on, rule, body);
        let event_detail = summary::for_timeline(actor, operation, on);

        let mut tx = self.store.begin().await?;
        store::approvals::settle_due(&mut tx).await?;
        if let Some(row) = store::approvals::by_fingerprint(&mut tx, &fingerprint).await? {
            if row.status == ApprovalStatus::Waiting {
                return Err(self.approval_required(&row.id, &row.rule));
            }
            store::approvals::mark_delivered(&mut tx, &row.id).await?;
            tx.commit().await?;
            return match (row.status, row.answered_by) {
                (ApprovalStatus::Approved, _) => Ok(()),
                (ApprovalStatus::Withdrawn, _) => Err(denied("it was withdrawn.")),
                (_, Some(person)) => Err(denied(&format!("{person} denied it. Do not send it again."))),
                (_, None) => Err(denied("nobody answered in time.")),
            };
        }
        if store::approvals::count_waiting(&mut tx, actor.grant.id()).await? as usize
            >= limits::APPROVALS_PER_KEY
        {
            let detail = format!(
                "This key has {} calls waiting for approval. Wait for those.",
                limits::APPROVALS_PER_KEY
            );
            return Err(Error::new(ErrorCode::RateLimited, detail));
        }
        let new = NewApproval {
            approval: &approval,
            org: &actor.org,
            key: actor.binding_key(),
            fingerprint: &fingerprint,
            event_detail: &event_detail,
            needs_sandbox: on.sandbox.is_some_and(|sandbox| sandbox.desired_state != DesiredState::Deleted),
            author: actor.into(),
            command: matches!(operation, Operation::Exec | Operation::StartCommand).then_some(body),
        };
        store::approvals::insert(&mut tx, new).await?;
        let announced = Approval { arguments: String::new(), ..approval };
        store::jobs::enqueue_webhook(&mut tx, &actor.org, "approval.requested", &announced).await?;
        tx.commit().await?;
        Err(self.approval_required(&announced.id, rule))
    }

    /// Withdraws a call when its key or its sandbox ends, and denies it when its time is up.
    pub(crate) async fn settle_approvals(self) {
        loop {
            let pause = match self.settle_due().await {
                Ok(next) => next.map_or(IDLE_POLL, |at| at.since(Timestamp::now()).min(IDLE_POLL)),
                Err(_) => RETRY_PAUSE,
            };
            let _ = tokio::time::timeout(pause, self.store.outbox().woken(Topic::Approvals)).await;
        }
    }

    /// Returns when the next one is due.
    async fn settle_due(&self) -> Result<Option<Timestamp>> {
        let mut tx = self.store.begin().await?;
        store::approvals::settle_due(&mut tx).await?;
        let next = store::approvals::next_due(&mut tx).await?;
        tx.commit().await?;
        Ok(next)
    }

    /// Signed, since a plain hash would let a reader of the database test guesses at a secret in the body.
    fn fingerprint(&self, actor: &Actor, operation: Operation, on: &Target, body: &[u8]) -> String {
        let sandbox = on.sandbox.map_or("", |sandbox| sandbox.id.as_str());
        let body = hex::encode(Sha256::digest(body));
        let call = [
            actor.grant.id(),
            operation.row().name.as_str(),
            sandbox,
            &actor.call.object,
            &actor.call.request,
            &body,
        ];
        self.store.signer().sign(Purpose::Approval, &call.join("\n"))
    }

    fn approval_required(&self, id: &ApprovalId, rule: &str) -> Error {
        let detail = format!(
            "This call needs a person's approval, by {rule}. It is waiting at {}/inbox. Wait for the answer with \
             GET /api/v1/approvals/{id}?wait_seconds=60, then send the same request again.",
            self.site.origin()
        );
        Problem { approval_id: Some(id.clone()), ..Problem::new(ErrorCode::ApprovalRequired, detail) }.into()
    }
}

/// A key sees its own. A person sees those of their keys, or all if they are an admin.
pub(crate) fn is_for(row: &ApprovalRow, actor: &Actor) -> bool {
    match actor.is_agent() {
        true => row.grant_id == actor.grant.id(),
        false => row.maker_id == actor.user.id || actor.role >= Role::Admin,
    }
}

pub(super) async fn find(db: &mut Db, actor: &Actor, id: &ApprovalId) -> Result<ApprovalRow> {
    let row = store::approvals::find(db, &actor.org, id).await?.filter(|row| is_for(row, actor));
    row.ok_or_else(|| {
        Error::not_found(format!("There is no approval {id}. Send the call again to ask anew."))
    })
}

/// From its arguments, which are masked. A file's content may look like arguments too.
fn with_command(approval: Approval) -> Approval {
    #[derive(Deserialize)]
    struct Arguments {
        command: Vec<String>,
    }
    let runs =
        [EventType::CommandRun, EventType::CommandStart, EventType::ServiceAdd, EventType::TerminalOpen];
    let arguments = serde_json::from_str::<Arguments>(&approval.arguments).ok();
    let arguments =
        arguments.filter(|_| runs.iter().any(|operation| operation.as_str() == approval.operation));
    Approval {
        command: arguments.map(|arguments| command_line(&arguments.command, &Masks::default())),
        ..approval
    }
}

fn describe(actor: &Actor, operation: Operation, on: &Target, rule: &str, body: &[u8]) -> Approval {
    let now = Timestamp::now();
    Approval {
        id: ApprovalId::from_entropy(tokens::random()),
        status: ApprovalStatus::Waiting,
        operation: operation.row().name.to_string(),
        summary: summary::for_approval(actor, operation, on),
        sandbox_id: on.sandbox.map(|sandbox| sandbox.id.clone()),
        sandbox_name: on.sandbox.map(|sandbox| sandbox.name.clone()),
        asked_by: actor.label(),
        rule: rule.to_owned(),
        request: call::visible(&on.masks.apply(&actor.call.request)),
        arguments: call::visible(&call::shown(operation, body, &on.masks)),
        command: None,
        answered_by: None,
        created_at: now,
        expires_at: now.plus_seconds(actor.policy().map_or(0, |policy| policy.approval_seconds.into())),
    }
}
