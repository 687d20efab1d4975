use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::Event;

use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "redact_event")]
async fn redact_event(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control.timeline.redact_event(&actor, fields.parse("event", "the id of an event")?).await?;
        Ok(Done::saying("Redacted the event."))
    })
    .await
}

/// Its place stays in a row that has nothing to erase.
pub fn button(event: &Event) -> AnyView {
    let has_text = !event.detail.is_empty() && event.operation != "timeline.redact";
    let (id, dialog) = (event.id, format!("redact-{}", event.id));
    let button = has_text.then(|| {
        view! {
            <Button kind=Kind::Quiet icon="icon-[eraser]" label=format!("Redact event {id}") opens=dialog.clone() />
            <FormDialog id=dialog title="Redact this event?" action=RedactEvent::PATH confirm="Redact" kind=Kind::Danger>
                {hidden("event", id)}
                <p>"Its text is erased for everyone, with a command's input and output. Who did it and when stays, and the redaction is recorded. This cannot be undone."</p>
            </FormDialog>
        }
    });
    view! { <div class="-mr-2 w-8 shrink-0">{button}</div> }.into_any()
}
