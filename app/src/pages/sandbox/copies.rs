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
async fn fork_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::ForkSandbox {
            name: fields.filled("name"),
            secrets: secret_picker::chosen(&fields),
            ..Default::default()
        };
        let fork = control.sandboxes.fork_sandbox(&actor, fields.text("sandbox"), request, None).await?;
        Ok(Done::going_to(paths::sandbox(&fork.name)))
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
        lifecycle::cannot_change(&shown.summary.read())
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

pub(super) fn dialogs(shown: Shown) -> AnyView {
    let audiences = vec![
        Choice::new("false", "Private", "You and the admins."),
        Choice::new("true", "All members", "They can read all that is on the disk."),
    ];
    view! {
        <FormDialog id=FORK title=Signal::derive(move || format!("Fork {}", shown.name())) action=ForkSandbox::PATH confirm="Fork sandbox">
            <p class="text-muted">
                "The fork starts from a copy of the disk as it is now, with the same labels, size, environment, secrets, network policy, volumes, services and limits. Running programs are not copied."
            </p>
            {hidden("sandbox", shown.id())}
            {create::name_field()}
            {secret_picker::field("More secrets", shown.detail, |detail| &detail.attachable)}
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
