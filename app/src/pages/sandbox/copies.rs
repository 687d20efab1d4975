//! Copying a sandbox's disk: into a fork, or into a template.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::Status;

use super::Shown;
use crate::{
    error::Error,
    pages::{create, lifecycle, secret_picker},
    ui::*,
};
#[cfg(feature = "ssr")]
use crate::{paths, server};

const FORK: &str = "fork";
const SAVE: &str = "save-template";

#[server(prefix = "/fn", endpoint = "fork_sandbox")]
pub async fn fork_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::ForkSandbox {
            name: fields.filled("name"),
            secrets: secret_picker::chosen(&fields),
            checkpoint: fields.filled("checkpoint"),
            ..Default::default()
        };
        let (source, count) =
            (fields.text("sandbox"), fields.optional("copies", "a whole number")?.unwrap_or(1));
        if count == 1 {
            let fork = control.sandboxes.fork_sandbox(&actor, source, request, None).await?;
            return Ok(Done::going_to(paths::sandbox(&fork.name)));
        }
        control
            .sandboxes
            .fork_many(&actor, source, pols_api::ForkMany { count, fork: request }, None)
            .await?;
        Ok(Done { message: Some(format!("Made {count} forks.")), ..Done::going_to(paths::SANDBOXES) })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "save_template")]
async fn save_template(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let [sandbox, name] = ["sandbox", "name"].map(|field| fields.text(field).trim().to_owned());
        let template = control
            .templates
            .save_template(
                &actor,
                pols_api::SaveTemplate {
                    sandbox,
                    name,
                    org: fields.is_on("org"),
                    labels: Default::default(),
                },
                None,
            )
            .await?;
        Ok(Done::saying(format!("Saved the template {}.", template.name)))
    })
    .await
}

pub(super) fn menu_items(shown: Shown) -> AnyView {
    let unavailable = Signal::derive(move || {
        lifecycle::cannot_change(&shown.lifecycle.read())
            .or((shown.status() == Status::Creating).then_some("It has no disk yet."))
    });
    view! {
        <Button kind=Kind::MenuItem icon="icon-[git-fork]" opens=FORK palette="Fork this sandbox" unavailable>"Fork"</Button>
        <Button kind=Kind::MenuItem icon="icon-[layers]" opens=SAVE palette="Save as a template" unavailable>
            "Save as template"
        </Button>
    }
    .into_any()
}

/// `when` completes "a copy of the disk".
pub(super) fn fork_fields(shown: Shown, when: &str) -> AnyView {
    let about = format!(
        "The fork starts from a copy of the disk {when}, with the sandbox's present labels, size, environment, secrets, network policy, volumes, services and limits. Running programs are not copied."
    );
    view! {
        <p class="text-muted">{about}</p>
        {hidden("sandbox", shown.id())}
        {create::name_field()}
        <Field label="Copies" name="copies" kind="number" value="1" hint="Several get -1, -2 and so on after the name." />
        {secret_picker::field("More secrets", shown.detail, |detail| &detail.attachable)}
    }
    .into_any()
}

pub(super) fn dialogs(shown: Shown) -> AnyView {
    let audiences = vec![
        Choice::new("false", "Private", "You and the admins."),
        Choice::new("true", "All members", "They can read all that is on the disk."),
    ];
    view! {
        <FormDialog id=FORK title=Signal::derive(move || format!("Fork {}", shown.name())) action=ForkSandbox::PATH confirm="Fork sandbox">
            {fork_fields(shown, "as it is now")}
        </FormDialog>
        <FormDialog id=SAVE title=Signal::derive(move || format!("Save {} as a template", shown.name())) action=SaveTemplate::PATH confirm="Save template">
            <p class="text-muted">"It keeps the disk as it is now, with any login or key that is on it."</p>
            {hidden("sandbox", shown.id())}
            <Field label="Name" name="name" hint="Lowercase letters, digits and dashes." mono=true required=true autofocus=true />
            <Choices label="Who may use it" name="org" choices=audiences value="false" />
        </FormDialog>
    }
    .into_any()
}
