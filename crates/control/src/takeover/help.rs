//! An agent's request for a person. A sandbox has at most one that is open.

use pols_api::{AskForHelp, ErrorCode, HelpId, HelpRequest, HelpStatus, OrgId, SandboxId, Timestamp, limits};
use sqlx::{AssertSqlSafe, FromRow};

use crate::{
    Actor, Control, Error, Patience, Result,
    access::{Operation, Permit},
    secrets,
    store::{Transaction, run_each},
    validate,
};

const SELECT: &str =
    "SELECT h.*, s.name AS sandbox_name FROM help_requests h JOIN sandboxes s ON s.id = h.sandbox_id";

/// How long an answer waits for its asker to ask again.
const UNREAD_SECONDS: u64 = 24 * 3600;

#[derive(FromRow)]
struct HelpRow {
    #[sqlx(try_from = "String")]
    id: HelpId,
    #[sqlx(try_from = "String")]
    sandbox_id: SandboxId,
    sandbox_name: String,
    asked_by: String,
    reason: String,
    #[sqlx(try_from = "String")]
    status: HelpStatus,
    helper: Option<String>,
    note: Option<String>,
    #[sqlx(try_from = "i64")]
    created_at: Timestamp,
}

pub(super) fn checked_note(what: &str, text: &str) -> Result<String> {
    if text.chars().count() > limits::NOTE_CHARS {
        return Err(Error::invalid(format!(
            "{what} can have {} characters. Shorten it.",
            limits::NOTE_CHARS
        )));
    }
    Ok(validate::shortened(text.trim(), limits::NOTE_CHARS))
}

/// Ends the sandbox's open request, if it has one.
pub(crate) async fn cancel_help(transaction: &mut Transaction, sandbox: &SandboxId) -> Result<()> {
    let cancel =
        ["UPDATE help_requests SET status = 'cancelled' WHERE sandbox_id = $1 AND status = 'waiting'"];
    run_each(transaction, &cancel, &[sandbox.as_str()]).await
}

pub(crate) async fn cancel_help_of_revoked_keys(transaction: &mut Transaction) -> Result<()> {
    let cancel = ["UPDATE help_requests SET status = 'cancelled' WHERE status = 'waiting'
                   AND EXISTS (SELECT 1 FROM api_keys k WHERE k.id = grant_id AND k.revoked_at IS NOT NULL)"];
    run_each(transaction, &cancel, &[]).await
}

/// Does nothing to a request that is no longer open.
pub(super) async fn answer(
    transaction: &mut Transaction,
    id: &HelpId,
    status: HelpStatus,
    helper: &str,
    note: &str,
) -> Result<()> {
    sqlx::query(
        "UPDATE help_requests SET status = $1, helper = $2, note = $3, unread_since = $4
         WHERE id = $5 AND status = 'waiting'",
    )
    .bind(status.as_str())
    .bind(helper)
    .bind(Some(note).filter(|note| !note.is_empty()))
    .bind(Timestamp::now().millis())
    .bind(id.as_str())
    .execute(&mut **transaction)
    .await?;
    Ok(())
}

impl Control {
    /// Asking again for the same reason returns the open request, or its answer if the asker has not
    /// read that yet. Another reason replaces it.
    pub async fn ask_for_help(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: AskForHelp,
    ) -> Result<HelpRequest> {
        let (permit, sandbox) = self.permit_on(actor, Operation::AskForHelp, sandbox).await?;
        let reason = self.masked(&sandbox.id, &checked_note("The reason", &request.reason)?);
        if reason.is_empty() {
            return Err(Error::invalid(
                "Give a reason that tells the person what to do, such as \"Please log in\".",
            ));
        }
        let (mut transaction, now) = (self.store.begin().await?, Timestamp::now());
        let unread = sqlx::query_scalar::<_, String>(
            "UPDATE help_requests SET unread_since = NULL
             WHERE sandbox_id = $1 AND grant_id = $2 AND reason = $3 AND unread_since > $4 RETURNING id",
        );
        let unread = unread.bind(sandbox.id.as_str()).bind(actor.grant.id()).bind(&reason);
        let unread =
            unread.bind(now.minus_seconds(UNREAD_SECONDS).millis()).fetch_all(&mut *transaction).await?;
        if let Some(id) = unread.first() {
            transaction.commit().await?;
            return self.find_help(actor, &id.parse().map_err(Error::internal)?).await;
        }
        self.desk(&sandbox)?;
        if let Some(same) =
            self.open_help(&actor.org, Some(&sandbox.id)).await?.pop().filter(|open| open.reason == reason)
        {
            return Ok(same);
        }
        let recent = sqlx::query_scalar::<_, u32>(
            "SELECT COUNT(*) FROM help_requests WHERE sandbox_id = $1 AND created_at > $2",
        );
        let recent = recent.bind(sandbox.id.as_str()).bind(now.minus_seconds(3600).millis());
        if recent.fetch_one(&mut *transaction).await? >= limits::HELP_REQUESTS_PER_HOUR {
            let detail = format!(
                "A sandbox can ask for help {} times an hour. Wait for an answer.",
                limits::HELP_REQUESTS_PER_HOUR
            );
            return Err(Error::new(ErrorCode::RateLimited, detail));
        }
        cancel_help(&mut transaction, &sandbox.id).await?;
        // An answer that was passed over for another request is no longer awaited.
        let pass_over =
            ["UPDATE help_requests SET unread_since = NULL WHERE sandbox_id = $1 AND grant_id = $2"];
        run_each(&mut transaction, &pass_over, &[sandbox.id.as_str(), actor.grant.id()]).await?;
        let id = HelpId::from_entropy(secrets::random()?);
        sqlx::query(
            "INSERT INTO help_requests (id, org_id, sandbox_id, asked_by, reason, status, created_at, grant_id)
             VALUES ($1, $2, $3, $4, $5, 'waiting', $6, $7)",
        )
        .bind(id.as_str())
        .bind(actor.org.as_str())
        .bind(sandbox.id.as_str())
        .bind(actor.label())
        .bind(&reason)
        .bind(now.millis())
        .bind(actor.grant.id())
        .execute(&mut *transaction)
        .await?;
        permit.commit(transaction, &reason).await?;
        let help = self.find_help(actor, &id).await?;
        self.call_webhook(&actor.org, "help.requested", &help);
        Ok(help)
    }

    /// The open ones, oldest first.
    pub async fn list_help(&self, actor: &Actor) -> Result<Vec<HelpRequest>> {
        self.permit(actor, Operation::ReadHelp)?;
        self.open_help(&actor.org, None).await
    }

    /// With patience, it waits until the request is no longer open, and keeps its sandbox awake meanwhile.
    pub async fn get_help(&self, actor: &Actor, id: &HelpId, patience: Patience) -> Result<HelpRequest> {
        let (permit, _) = self.permit_help(actor, Operation::ReadHelp, id).await?;
        let help = self
            .wait_for(&permit, patience, || self.find_help(actor, id), |help| !help.status.is_open())
            .await?;
        if !help.status.is_open() {
            let read = sqlx::query(
                "UPDATE help_requests SET unread_since = NULL WHERE id = $1 AND grant_id = $2 AND unread_since IS NOT NULL",
            );
            read.bind(id.as_str()).bind(actor.grant.id()).execute(self.store.write()).await?;
        }
        Ok(help)
    }

    pub async fn cancel_help(&self, actor: &Actor, id: &HelpId) -> Result<HelpRequest> {
        self.end_help(actor, Operation::CancelHelp, id, HelpStatus::Cancelled, None).await
    }

    /// For a person who answers without taking control.
    pub async fn answer_help(
        &self,
        actor: &Actor,
        id: &HelpId,
        decline: bool,
        note: &str,
    ) -> Result<HelpRequest> {
        let status = if decline { HelpStatus::Declined } else { HelpStatus::Done };
        self.end_help(actor, Operation::AnswerHelp, id, status, Some(&checked_note("A note", note)?)).await
    }

    pub(super) async fn open_help(
        &self,
        org: &OrgId,
        sandbox: Option<&SandboxId>,
    ) -> Result<Vec<HelpRequest>> {
        let sql = format!(
            "{SELECT} WHERE h.org_id = $1 AND h.status = 'waiting' AND h.sandbox_id = COALESCE($2, h.sandbox_id)
             ORDER BY h.created_at"
        );
        let query =
            sqlx::query_as(AssertSqlSafe(sql)).bind(org.as_str()).bind(sandbox.map(SandboxId::as_str));
        Ok(query.fetch_all(self.store.read()).await?.into_iter().map(|row| self.help_of(row)).collect())
    }

    async fn end_help(
        &self,
        actor: &Actor,
        operation: Operation,
        id: &HelpId,
        status: HelpStatus,
        note: Option<&str>,
    ) -> Result<HelpRequest> {
        let (permit, sandbox) = self.permit_help(actor, operation, id).await?;
        let mut transaction = self.store.begin().await?;
        let before = self.find_help(actor, id).await?.status;
        if !before.is_open() {
            return Err(Error::conflict(format!("That request is no longer open: it is {before}.")));
        }
        let note = note.map(|note| self.masked(&sandbox, note));
        match note.as_deref() {
            Some("") if status == HelpStatus::Done => {
                return Err(Error::invalid("The reply is empty. Write one, or decline."));
            }
            Some(note) => answer(&mut transaction, id, status, &actor.name(), note).await?,
            None => cancel_help(&mut transaction, &sandbox).await?,
        }
        let detail =
            note.map(|note| if note.is_empty() { status.to_string() } else { format!("{status}: {note}") });
        permit.commit(transaction, &detail.unwrap_or_default()).await?;
        self.find_help(actor, id).await
    }

    async fn permit_help<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        id: &HelpId,
    ) -> Result<(Permit<'a>, SandboxId)> {
        let sandbox = self.find_help(actor, id).await?.sandbox_id;
        Ok((self.permit_on(actor, operation, sandbox.as_str()).await?.0, sandbox))
    }

    async fn find_help(&self, actor: &Actor, id: &HelpId) -> Result<HelpRequest> {
        let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} WHERE h.id = $1 AND h.org_id = $2")));
        let row = query.bind(id.as_str()).bind(actor.org.as_str()).fetch_optional(self.store.read()).await?;
        let missing = || {
            Error::not_found(format!("There is no request for help {id}. `pols inbox` lists the open ones."))
        };
        Ok(self.help_of(row.ok_or_else(missing)?))
    }

    fn help_of(&self, row: HelpRow) -> HelpRequest {
        let live = self.live.get(&row.sandbox_id).filter(|_| row.status.is_open());
        let holder = live
            .and_then(|live| live.lease.borrow().standing().holder.clone())
            .filter(|holder| holder.help.as_ref() == Some(&row.id));
        HelpRequest {
            id: row.id,
            status: if holder.is_some() { HelpStatus::Helping } else { row.status },
            desktop_url: format!("{}/sandboxes/{}/desktop", self.site.origin(), row.sandbox_id),
            sandbox_id: row.sandbox_id,
            sandbox_name: row.sandbox_name,
            asked_by: row.asked_by,
            reason: row.reason,
            helper: holder.map(|holder| holder.party.name).or(row.helper),
            note: row.note,
            created_at: row.created_at,
        }
    }
}
