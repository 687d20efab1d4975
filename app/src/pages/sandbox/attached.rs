//! The variables, secrets and volumes of a sandbox, in its settings.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::VolumeAttachment;

use super::Shown;
use crate::{
    error::Error,
    pages::{lifecycle, secret_picker},
    ui::*,
};

#[server(prefix = "/fn", endpoint = "change_attached")]
async fn change_attached(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let named = |field| fields.filled(field).into_iter().collect();
        let path = |volume: &str| fields.filled("path").unwrap_or_else(|| format!("/mnt/{volume}"));
        let volume = fields.filled("volume").map(|volume| VolumeAttachment { path: path(&volume), volume });
        let request = pols_api::UpdateSandbox {
            env: crate::pages::create::environment(fields.text("env"))?,
            remove_env: named("remove_env"),
            secrets: secret_picker::chosen(&fields),
            remove_secrets: named("remove_secret"),
            volumes: volume.into_iter().collect(),
            remove_volumes: named("remove_volume"),
            ..Default::default()
        };
        if request == Default::default() {
            return Err(pols_control::Error::invalid(
                "There is nothing to add. Type or choose something first.",
            ));
        }
        control.sandboxes.update_sandbox(&actor, fields.text("sandbox"), request, None).await?;
        Ok(Done::saying("Saved."))
    })
    .await
}

pub(super) fn secrets_and_variables(shown: Shown) -> AnyView {
    let can_control = shown.summary.read_untracked().can_control;
    (secrets(shown), can_control.then(|| variables(shown))).into_any()
}

fn variables(shown: Shown) -> AnyView {
    let rows = each(
        shown.detail,
        |detail| &detail.variables,
        String::clone,
        move |name| row(shown, "remove_env", name, ""),
    );
    let fields = || {
        view! { <TextArea label="Environment" name="env" placeholder="NAME=value" hint="One on each line. A name that is set already gets the new value." /> }
            .into_any()
    };
    view! {
        <Card title="Variables" about="For commands, terminals and services that start from now on. Values are never shown." action=adding(shown, "add-variables", "Set variables", fields)>
            <ul>{rows}</ul>
        </Card>
    }
    .into_any()
}

fn secrets(shown: Shown) -> AnyView {
    let rows = each(
        shown.detail,
        |detail| &detail.summary.sandbox.secrets,
        String::clone,
        move |name| row(shown, "remove_secret", name, ""),
    );
    let fields = move || secret_picker::field("From the vault", shown.detail, |detail| &detail.attachable);
    view! {
        <Card title="Secrets" about="Vault entries. A program that is running keeps those that it has read." action=adding(shown, "add-secrets", "Attach secrets", fields)>
            <ul>{rows}</ul>
        </Card>
    }
    .into_any()
}

pub(super) fn volumes(shown: Shown) -> AnyView {
    let rows = each(
        shown.detail,
        |detail| &detail.summary.sandbox.volumes,
        |at| format!("{} {}", at.volume, at.path),
        move |VolumeAttachment { volume, path }| row(shown, "remove_volume", volume, path),
    );
    let fields = move || {
        let option = |name: &String| view! { <option>{name.clone()}</option> }.into_any();
        view! {
            <Select label="Volume" name="volume" options=Vec::new() hint="Make one under Volumes first.">
                {each(shown.detail, |detail| &detail.volumes, String::clone, option)}
            </Select>
            <Field label="Path" name="path" hint="Leave it empty for a folder of the volume's name in /mnt." mono=true />
        }
        .into_any()
    };
    view! {
        <Card title="Volumes" about="A change applies when the sandbox next starts." action=adding(shown, "add-volume", "Attach a volume", fields)>
            <ul>{rows}</ul>
        </Card>
    }
    .into_any()
}

fn adding(
    shown: Shown,
    id: &'static str,
    text: &'static str,
    fields: impl FnOnce() -> AnyView + Send + 'static,
) -> AnyView {
    let fields: Box<dyn FnOnce() -> AnyView + Send> = Box::new(fields);
    view! {
        <div class="shrink-0">
            <ActionDialog id text title=text action=ChangeAttached::PATH confirm="Save" unavailable=lifecycle::why_not_change(shown.lifecycle)>
                {hidden("sandbox", shown.id())} {fields()}
            </ActionDialog>
        </div>
    }
    .into_any()
}

fn row(shown: Shown, field: &'static str, name: &str, detail: &str) -> AnyView {
    let (label, fields) = (format!("Remove {name}"), (hidden("sandbox", shown.id()), hidden(field, name)));
    let (name, detail) = (name.to_owned(), detail.to_owned());
    view! {
        <li class="row flex-nowrap">
            <p class="min-w-0 flex-1 truncate font-mono text-xs">{name} <span class="ml-3 text-muted">{detail}</span></p>
            <Form action=ChangeAttached::PATH>
                {fields} <Button submit=true label unavailable=lifecycle::why_not_change(shown.lifecycle)>"Remove"</Button>
            </Form>
        </li>
    }
    .into_any()
}
