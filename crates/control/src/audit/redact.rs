//! Erases the text of an event, for a credential that no mask caught. Who did what and when stays.

use pols_api::{EventType, NextOperation};
use pols_store as store;

use crate::{
    Actor, Error, Result, audit::timeline::Timeline, authz::operations::Operation, detached::detached,
};

impl Actor {
    pub fn may_redact(&self) -> bool {
        Operation::RedactEvent.check(self, None).is_ok()
    }
}

impl Timeline {
    /// A command's start and end are redacted together.
    pub async fn redact_event(&self, actor: &Actor, id: u64) -> Result<()> {
        let (timeline, actor) = (self.clone(), actor.clone());
        detached(async move { timeline.redact(&actor, id).await }).await
    }

    async fn redact(&self, actor: &Actor, id: u64) -> Result<()> {
        Operation::RedactEvent.check(actor, None)?;
        let event = store::events::find_redactable(&mut self.store.read(), &actor.org, id)
            .await?
            .ok_or_else(|| {
                Error::not_found(format!("There is no event {id}. Check the id."))
                    .next(NextOperation::ListEvents)
            })?;
        if event.operation == EventType::TimelineRedact.as_str() {
            return Err(Error::conflict(
                "The record of a redaction holds no secret, and cannot be redacted.",
            ));
        }
        if actor.key_id().is_some_and(|key| event.grant_id.as_deref() == Some(key.as_str())) {
            return Err(Error::forbidden(
                "An API key cannot redact what it did itself. Redact it in the console, or with another key.",
            ));
        }
        let what = format!("event {} ({})", event.id, event.operation);
        let actor = &actor.with_object(&what);
        let mut permit = self.authz.permit(actor, Operation::RedactEvent).await?;
        permit.sandbox.clone_from(&event.sandbox_id);
        let mut tx = self.store.begin().await?;
        store::events::redact(&mut tx, &event).await?;
        if let Some(handle) = event.sandbox_id.as_ref().and_then(|id| self.supervisor.handle(id)) {
            handle.redact_command(event.id);
            handle.change_lease(|lease, _| lease.forget_note(&event.detail));
            handle.save_lease(&mut tx).await?;
        }
        permit.commit(tx, &what).await?;
        self.store.discard_search_index().await?;
        Ok(self.store.erase_old_pages().await?)
    }
}
