//! Taking a checkpoint, and naming one.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::Checkpoint;

use crate::{error::Error, format, ui::*};

#[server(prefix = "/fn", endpoint = "create_checkpoint")]
async fn create_checkpoint(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::CreateCheckpoint { name: fields.filled("name") };
        let checkpoint =
            control.checkpoints.create_checkpoint(&actor, fields.text("sandbox"), request).await?;
        Ok(Done::saying(format!("Took the checkpoint {}.", checkpoint.name_or_id())))
    })
    .await
}

/// Its name, or why it was taken.
pub fn title(checkpoint: &Checkpoint) -> String {
    pols_api::text::shortened(
        &format::visible(&checkpoint.name.clone().unwrap_or_else(|| checkpoint.summary())),
        90,
    )
}

/// For a dialog that acts on it.
pub fn described(checkpoint: &Checkpoint) -> AnyView {
    view! {
        <p class="rounded-md border bg-subtle px-3 py-2 wrap-anywhere">
            <span class="block font-medium">{title(checkpoint)}</span>
            <span class="text-xs text-muted"><span class="font-mono">{checkpoint.id.to_string()}</span> " · " {relative_time(checkpoint.created_at)}</span>
            {hidden("checkpoint", &checkpoint.id)}
        </p>
    }
    .into_any()
}

pub fn take_button(sandbox: &str, unavailable: Signal<Option<&'static str>>) -> AnyView {
    let sandbox = hidden("sandbox", sandbox);
    view! {
        <Button icon="icon-[flag]" opens="new-checkpoint" palette="Take a checkpoint" unavailable>"Take a checkpoint"</Button>
        <FormDialog id="new-checkpoint" title="Take a checkpoint" action=CreateCheckpoint::PATH confirm="Take checkpoint">
            {sandbox}
            <p class="text-muted">"It keeps the disk as it is now, until you delete it. It holds no memory and no volume."</p>
            <Field label="Name" name="name" hint="Optional. Letters, digits, dots, dashes and underscores." mono=true autofocus=true />
        </FormDialog>
    }
    .into_any()
}
