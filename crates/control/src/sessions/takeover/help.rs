//! An agent's request for a person. A sandbox has at most one that is open.

use pols_api::{
    AskForHelp, ErrorCode, HelpId, HelpRequest, HelpStatus, NextOperation, SandboxId, Timestamp, limits,
    text::shortened,
};
use pols_store as store;
use pols_store::{
    help::{HelpRow, NewHelp},
    sandboxes::SandboxRow,
};

use crate::{
    Actor, Error, Result, WaitTime,
    authz::{operations::Operation, permit::Permit},
    sessions::takeover::Takeover,
};

/// How long an answer waits for its asker to ask again.
const UNREAD_SECONDS: u64 = 24 * 3600;

pub(super) fn checked_note(what: &str, text: &str) -> Result<String> {
    if text.chars().count() > limits::NOTE_CHARS {
        return Err(Error::invalid(format!(
            "{what} can have {} characters. Shorten it.",
            limits::NOTE_CHARS
        )));
    }
    Ok(shortened(text.trim(), limits::NOTE_CHARS))
}

impl Takeover {
    /// Asking again for the same reason returns the open request, or its answer if the asker has not
    /// read that yet. Another reason replaces it.
    pub async fn ask_for_help(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: AskForHelp,
    ) -> Result<HelpRequest> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::AskForHelp, sandbox).await?;
        let reason =
            self.supervisor.known_masks(&sandbox.id).apply(&checked_note("The reason", &request.reason)?);
        if reason.is_empty() {
            return Err(Error::invalid(
                "Give a reason that tells the person what to do, such as \"Please log in\".",
            ));
        }
        let (mut tx, now) = (self.store.begin().await?, Timestamp::now());
        let new = NewHelp {
            org: &actor.org,
            sandbox: &sandbox.id,
            grant: actor.grant.id(),
            asked_by: &actor.label(),
            reason: &reason,
        };
        if let Some(id) = store::help::take_unread(&mut tx, &new, now.minus_seconds(UNREAD_SECONDS)).await? {
            tx.commit().await?;
            return self.find_help(actor, &id).await;
        }
        self.supervisor.running(&sandbox)?;
        if let Some(same) =
            store::help::open_in(&mut tx, &sandbox).await?.filter(|open| open.reason == reason)
        {
            return Ok(self.help_of(same));
        }
        if store::help::count_since(&mut tx, &sandbox.id, now.minus_seconds(3600)).await?
            >= limits::HELP_REQUESTS_PER_HOUR
        {
            let detail = format!(
                "A sandbox can ask for help {} times an hour. Wait for an answer.",
                limits::HELP_REQUESTS_PER_HOUR
            );
            return Err(Error::new(ErrorCode::RateLimited, detail));
        }
        let help = self.help_of(store::help::insert(&mut tx, &new).await?);
        store::jobs::enqueue_webhook(&mut tx, &actor.org, "help.requested", &help).await?;
        permit.commit(tx, &reason).await?;
        Ok(help)
    }

    /// The open ones, oldest first.
    pub async fn list_help(&self, actor: &Actor) -> Result<Vec<HelpRequest>> {
        self.authz.permit(actor, Operation::ReadHelp).await?;
        let open = store::help::list_open(&mut self.store.read(), &actor.org).await?;
        Ok(open.into_iter().map(|row| self.help_of(row)).collect())
    }

    /// With a wait, it waits until the request is no longer open, and keeps its sandbox awake meanwhile.
    pub async fn get_help(&self, actor: &Actor, id: &HelpId, wait: WaitTime) -> Result<HelpRequest> {
        let (permit, _) = self.permit_help(actor, Operation::ReadHelp, id).await?;
        let help = permit.wait_for(wait, || self.find_help(actor, id), |help| !help.status.is_open()).await?;
        if !help.status.is_open() {
            let mut tx = self.store.begin().await?;
            store::help::mark_read(&mut tx, id, actor.grant.id()).await?;
            tx.commit().await?;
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

    pub(super) async fn open_help(&self, sandbox: &SandboxRow) -> Result<Option<HelpRequest>> {
        Ok(store::help::open_in(&mut self.store.read(), sandbox).await?.map(|row| self.help_of(row)))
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
        let mut tx = self.store.begin().await?;
        let before = self.find_help(actor, id).await?.status;
        if !before.is_open() {
            return Err(Error::conflict(format!("That request is no longer open: it is {before}.")));
        }
        let note = note.map(|note| self.supervisor.known_masks(&sandbox).apply(note));
        match note.as_deref() {
            Some("") if status == HelpStatus::Done => {
                return Err(Error::invalid("The reply is empty. Write one, or decline."));
            }
            Some(note) => store::help::answer(&mut tx, id, status, &actor.name(), note).await?,
            None => store::help::cancel_open(&mut tx, &sandbox).await?,
        }
        let detail =
            note.map(|note| if note.is_empty() { status.to_string() } else { format!("{status}: {note}") });
        permit.commit(tx, &detail.unwrap_or_default()).await?;
        self.find_help(actor, id).await
    }

    async fn permit_help<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        id: &HelpId,
    ) -> Result<(Permit<'a>, SandboxId)> {
        let sandbox = self.find_help(actor, id).await?.sandbox_id;
        Ok((self.authz.permit_on(actor, operation, sandbox.as_str()).await?.0, sandbox))
    }

    async fn find_help(&self, actor: &Actor, id: &HelpId) -> Result<HelpRequest> {
        let row = store::help::find(&mut self.store.read(), &actor.org, id).await?;
        let missing = || {
            Error::not_found(format!("There is no request for help {id}. Check the id."))
                .next(NextOperation::ListHelp)
        };
        Ok(self.help_of(row.ok_or_else(missing)?))
    }

    fn help_of(&self, row: HelpRow) -> HelpRequest {
        let handle = self.supervisor.handle(&row.sandbox_id).filter(|_| row.status.is_open());
        let holder = handle
            .and_then(|handle| handle.lease().state().holder.clone())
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
