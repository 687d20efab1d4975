//! Calls that wait for a person. They are kept in memory only, since their arguments may hold secrets;
//! a restart of the server denies them, as silence does.

use parking_lot::Mutex;
use pols_api::{
    Approval, ApprovalId, ApprovalStatus, Change, DesiredState, ErrorCode, OrgId, Problem, Role, Timestamp,
    UserId, limits,
};
use sha2::{Digest, Sha256};

use super::{Actor, Operation, Target, call, summary};
use crate::{Control, Error, Patience, Result, sandboxes, secrets, timeline::Entry};

/// How long an answer waits for its call to come again.
const ANSWER_SECONDS: u64 = 600;

#[derive(Default)]
pub(crate) struct Approvals(Mutex<Vec<Parked>>);

struct Parked {
    approval: Approval,
    org: OrgId,
    key: String,
    maker: UserId,
    /// Of the key, the operation, the sandbox and every byte of the request. Cleared once the answer is delivered.
    fingerprint: Option<[u8; 32]>,
    summary: String,
    /// False for a call about a sandbox that was deleted already, such as a read of its timeline.
    needs_sandbox: bool,
    forget_at: Timestamp,
}

impl Parked {
    /// A key sees its own. A person sees those of their keys, or all if they are an admin.
    fn is_for(&self, actor: &Actor) -> bool {
        self.org == actor.org
            && match actor.key_id() {
                Some(key) => self.key == key.as_str(),
                None => self.maker == actor.user.id || actor.role >= Role::Admin,
            }
    }

    fn is_waiting_as(&self, id: &ApprovalId) -> bool {
        self.approval.id == *id && self.approval.status == ApprovalStatus::Waiting
    }

    fn settle(&mut self, status: ApprovalStatus, by: Option<&Actor>) -> Entry {
        self.approval.status = status;
        self.approval.answered_by = by.map(Actor::name);
        self.approval.arguments = String::new();
        self.forget_at = Timestamp::now().plus_seconds(ANSWER_SECONDS);
        let entry = self.entry(&format!("approval.{status}"));
        match by {
            Some(person) => entry.by(person),
            None => entry,
        }
    }

    fn entry(&self, operation: &str) -> Entry {
        let detail = format!("{} ({})", self.summary, self.approval.id);
        Entry::new(&self.org, self.approval.sandbox_id.as_ref(), operation, &detail)
    }
}

impl Control {
    /// Those that are waiting, oldest first.
    pub fn list_approvals(&self, actor: &Actor) -> Result<Vec<Approval>> {
        self.permit(actor, Operation::ReadApprovals)?;
        let all = self.approvals.0.lock();
        let waiting = all
            .iter()
            .filter(|parked| parked.is_for(actor) && parked.approval.status == ApprovalStatus::Waiting);
        Ok(waiting.map(|parked| parked.approval.clone()).collect())
    }

    pub async fn get_approval(&self, actor: &Actor, id: &ApprovalId, patience: Patience) -> Result<Approval> {
        let permit = self.permit(actor, Operation::ReadApprovals)?;
        let read = || std::future::ready(self.with_parked(actor, id, |parked| Ok(parked.approval.clone())));
        self.wait_for(&permit, patience, read, |approval| approval.status != ApprovalStatus::Waiting).await
    }

    pub async fn answer_approval(&self, actor: &Actor, id: &ApprovalId, approve: bool) -> Result<()> {
        self.permit(actor, Operation::AnswerApproval)?;
        if self.is_moot(id).await {
            self.settle_unanswered(id, ApprovalStatus::Withdrawn);
        }
        let status = if approve { ApprovalStatus::Approved } else { ApprovalStatus::Denied };
        self.note(self.with_parked(actor, id, |parked| match parked.approval.status {
            ApprovalStatus::Waiting => Ok(parked.settle(status, Some(actor))),
            status => Err(Error::conflict(format!("That call is no longer waiting: it is {status}."))),
        })?);
        self.changes.publish(&actor.org, Change::Inbox);
        Ok(())
    }

    /// Passes if a person has approved exactly this call, which uses the approval up. Otherwise it parks the call.
    pub(super) fn use_or_ask_approval(
        &self,
        actor: &Actor,
        operation: Operation,
        on: &Target,
        rule: &str,
    ) -> Result<()> {
        let denied = |why: String| {
            Error::new(ErrorCode::PolicyDenied, format!("This call needs approval, by {rule}, {why}"))
        };
        let Some(body) = &actor.call.body else {
            let mib = limits::JSON_BODY_BYTES >> 20;
            return Err(denied(format!(
                "and only a REST request of up to {mib} MiB can be shown to a person."
            )));
        };
        let (key, sandbox) = (actor.grant.id(), on.sandbox.map_or("", |sandbox| sandbox.id.as_str()));
        let head =
            [key, operation.rule().name, sandbox, &actor.call.object, &actor.call.request, ""].join("\n");
        let fingerprint = Some(Sha256::new().chain_update(head).chain_update(body).finalize().into());

        let parked = Parked { fingerprint, ..Self::park(actor, operation, on, rule, body)? };

        let mut all = self.approvals.0.lock();
        all.retain(|parked| parked.forget_at > Timestamp::now());
        if let Some(parked) = all.iter_mut().find(|parked| parked.fingerprint == fingerprint) {
            if parked.approval.status == ApprovalStatus::Waiting {
                return Err(self.approval_required(&parked.approval));
            }
            parked.fingerprint = None;
            return match (parked.approval.status, &parked.approval.answered_by) {
                (ApprovalStatus::Approved, _) => {
                    parked.approval.status = ApprovalStatus::Used;
                    Ok(())
                }
                (ApprovalStatus::Withdrawn, _) => Err(denied("and it was withdrawn.".to_owned())),
                (_, Some(person)) => Err(denied(format!("and {person} denied it. Do not send it again."))),
                (_, None) => Err(denied("and nobody answered in time.".to_owned())),
            };
        }
        let waiting = all
            .iter()
            .filter(|parked| parked.key == key && parked.approval.status == ApprovalStatus::Waiting);
        if waiting.count() >= limits::APPROVALS_PER_KEY {
            let detail = format!(
                "This key has {} calls waiting for approval. Wait for those.",
                limits::APPROVALS_PER_KEY
            );
            return Err(Error::new(ErrorCode::RateLimited, detail));
        }
        let refusal = self.approval_required(&parked.approval);
        self.note(parked.entry("approval.ask").by(actor));
        self.call_webhook(
            &actor.org,
            "approval.requested",
            &Approval { arguments: String::new(), ..parked.approval.clone() },
        );
        tokio::spawn(self.clone().watch_unanswered(parked.approval.id.clone(), parked.approval.expires_at));
        all.push(parked);
        self.changes.publish(&actor.org, Change::Inbox);
        Err(refusal)
    }

    fn park(actor: &Actor, operation: Operation, on: &Target, rule: &str, body: &[u8]) -> Result<Parked> {
        let now = Timestamp::now();
        let expires_at = now.plus_seconds(actor.policy().map_or(0, |policy| policy.approval_seconds.into()));
        let approval = Approval {
            id: ApprovalId::from_entropy(secrets::random()?),
            status: ApprovalStatus::Waiting,
            operation: operation.rule().name.to_owned(),
            summary: summary::for_approval(actor, operation, on),
            sandbox_id: on.sandbox.map(|sandbox| sandbox.id.clone()),
            sandbox_name: on.sandbox.map(|sandbox| sandbox.name.clone()),
            asked_by: actor.label(),
            rule: rule.to_owned(),
            request: call::visible(&on.masks.apply(&actor.call.request)),
            arguments: call::visible(&call::shown(operation, body, &on.masks)),
            answered_by: None,
            created_at: now,
            expires_at,
        };
        Ok(Parked {
            approval,
            org: actor.org.clone(),
            key: actor.grant.id().to_owned(),
            maker: actor.user.id.clone(),
            fingerprint: None,
            needs_sandbox: on.sandbox.is_some_and(|sandbox| sandbox.desired_state != DesiredState::Deleted),
            summary: summary::for_timeline(actor, operation, on),
            forget_at: expires_at.plus_seconds(ANSWER_SECONDS),
        })
    }

    /// Withdraws the call when its key or its sandbox ends, and denies it when its time is up.
    async fn watch_unanswered(self, id: ApprovalId, expires_at: Timestamp) {
        let watched = id.clone();
        let moot =
            self.until_refused(move |control| {
                let id = watched.clone();
                async move {
                    if control.is_moot(&id).await { Err(Error::conflict("It is moot.")) } else { Ok(None) }
                }
            });
        let status = match tokio::time::timeout(expires_at.since(Timestamp::now()), moot).await {
            Ok(_) => ApprovalStatus::Withdrawn,
            Err(_) => ApprovalStatus::Expired,
        };
        self.settle_unanswered(&id, status);
    }

    /// Whether an answer can no longer change anything.
    async fn is_moot(&self, id: &ApprovalId) -> bool {
        let waiting = self.approvals.0.lock().iter().find(|parked| parked.is_waiting_as(id)).map(|parked| {
            (parked.key.clone(), parked.approval.sandbox_id.clone().filter(|_| parked.needs_sandbox))
        });
        let Some((key, sandbox)) = waiting else { return true };
        if self.actor_of_grant(&key).await.is_err_and(|error| error.code == ErrorCode::Unauthenticated) {
            return true;
        }
        let Some(sandbox) = sandbox else { return false };
        let row = sandboxes::load(self.store.read(), &sandbox).await;
        row.is_ok_and(|row| row.desired_state == DesiredState::Deleted)
    }

    fn settle_unanswered(&self, id: &ApprovalId, status: ApprovalStatus) {
        if let Some(parked) = self.approvals.0.lock().iter_mut().find(|parked| parked.is_waiting_as(id)) {
            self.note(parked.settle(status, None));
            self.changes.publish(&parked.org, Change::Inbox);
        }
    }

    fn approval_required(&self, Approval { id, rule, .. }: &Approval) -> Error {
        let detail = format!(
            "This call needs a person's approval, by {rule}. It is waiting at {}/inbox. Wait for the answer with \
             GET /api/v1/approvals/{id}?wait_seconds=60, then send the same request again.",
            self.site.origin()
        );
        Problem { approval_id: Some(id.clone()), ..Problem::new(ErrorCode::ApprovalRequired, detail) }.into()
    }

    fn with_parked<T>(
        &self,
        actor: &Actor,
        id: &ApprovalId,
        work: impl FnOnce(&mut Parked) -> Result<T>,
    ) -> Result<T> {
        let mut all = self.approvals.0.lock();
        let found = all.iter_mut().find(|parked| parked.approval.id == *id && parked.is_for(actor));
        work(found.ok_or_else(|| {
            Error::not_found(format!("There is no approval {id}. Send the call again to ask anew."))
        })?)
    }
}
