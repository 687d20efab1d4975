//! Erases the text of an event, for a credential that no mask caught. Who did what and when stays.

use sqlx::FromRow;

use crate::{Actor, Control, Error, Result, access::Operation, store::signed};

#[derive(FromRow)]
struct Redacted {
    /// Of the start, if the event is a command's end.
    id: u64,
    sandbox_id: Option<String>,
    operation: String,
    grant_id: Option<String>,
    detail: String,
}

impl Actor {
    pub fn may_redact(&self) -> bool {
        Operation::RedactEvent.check(self, None).is_ok()
    }
}

impl Control {
    /// A command's start and end are redacted together.
    pub async fn redact_event(&self, actor: &Actor, id: u64) -> Result<()> {
        self.detached(actor, async move |control, actor| control.redact(&actor, id).await).await
    }

    async fn redact(&self, actor: &Actor, id: u64) -> Result<()> {
        Operation::RedactEvent.check(actor, None)?;
        let mut transaction = self.store.begin().await?;
        let query = sqlx::query_as(
            "SELECT * FROM events WHERE org_id = $2 AND id = (SELECT COALESCE(start_id, id) FROM events WHERE id = $1)",
        );
        let event: Redacted =
            (query.bind(signed(id)).bind(actor.org.as_str()).fetch_optional(&mut *transaction).await?)
                .ok_or_else(|| {
                    Error::not_found(format!("There is no event {id}. `pols events` lists them."))
                })?;
        if event.operation == "timeline.redact" {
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
        let actor = &actor.about(&what);
        let mut permit = self.permit(actor, Operation::RedactEvent)?;
        permit.sandbox = event.sandbox_id.as_deref().and_then(|id| id.parse().ok());
        for statement in [
            "UPDATE events SET redacted = TRUE, detail = '', output = NULL, cwd = NULL WHERE id = $1 OR start_id = $1",
            "DELETE FROM restricted_texts WHERE event_id IN (SELECT id FROM events WHERE id = $1 OR start_id = $1)",
        ] {
            sqlx::query(statement).bind(signed(event.id)).execute(&mut *transaction).await?;
        }
        // A request for help holds the same words as its events.
        for statement in [
            "UPDATE help_requests SET reason = '(redacted)' WHERE sandbox_id = $1 AND reason = $2",
            "UPDATE help_requests SET note = NULL WHERE sandbox_id = $1 AND $2 IN (note, status || ': ' || note)",
        ] {
            sqlx::query(statement)
                .bind(&event.sandbox_id)
                .bind(&event.detail)
                .execute(&mut *transaction)
                .await?;
        }
        permit.commit(transaction, &what).await?;
        if let Some(sandbox) = &permit.sandbox {
            self.redact_running(sandbox, event.id);
            self.forget_hand_back_note(sandbox, &event.detail);
        }
        self.store.erase_old_pages().await
    }
}
