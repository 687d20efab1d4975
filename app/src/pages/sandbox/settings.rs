use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Activity, Sandbox, ScreenSize, UpdateSandbox as Settings};

use super::{
    Shown, attached,
    header::{EPHEMERAL, NO_ROOT, isolation_words},
    network, services,
};
use crate::{
    error::Error,
    pages::{create, lifecycle, resources, timers},
    ui::*,
};

#[server(prefix = "/fn", endpoint = "update_sandbox")]
async fn update_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let (sandbox, seen) = (fields.text("sandbox"), fields.seen()?);
        let saved =
            control.sandboxes.update_sandbox(&actor, sandbox, timers::read(&fields)?, seen.as_ref()).await?;
        Ok(Done::saved(&limits(&saved)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "resize_screen")]
async fn resize_screen(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let size = fields.optional("screen", create::SCREEN_FORM)?.unwrap_or_default();
        let (sandbox, seen) = (fields.text("sandbox"), fields.seen()?);
        let saved = control.sandboxes.update_sandbox(&actor, sandbox, screen_of(size), seen.as_ref()).await?;
        Ok(Done::saved(&screen_of(saved.screen)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_automatic_checkpoints")]
async fn set_automatic_checkpoints(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let (request, seen) = (checkpoints_of(fields.is_on("automatic")), fields.seen()?);
        let saved =
            control.sandboxes.update_sandbox(&actor, fields.text("sandbox"), request, seen.as_ref()).await?;
        Ok(Done::saved(&checkpoints_of(saved.automatic_checkpoints)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "rename_sandbox")]
async fn rename_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let seen: Settings = fields.seen()?.unwrap_or_default();
        let (labels, remove_labels) = fields.label_changes(&seen.labels)?;
        let name =
            Some(fields.text("name").trim().to_owned()).filter(|name| Some(name) != seen.name.as_ref());
        let seen = Settings { name: seen.name.filter(|_| name.is_some()), ..Settings::default() };
        let request = Settings { name, labels, remove_labels, ..Settings::default() };
        let saved =
            control.sandboxes.update_sandbox(&actor, fields.text("sandbox"), request, Some(&seen)).await?;
        // A browser that posted the form itself would go back to the old name's address.
        let location = (seen.name.is_some() && crate::server::is_plain_post())
            .then(|| crate::paths::sandbox_tab(&saved.name, "settings"));
        // The form lacks the labels that others set meanwhile, and its next save must not remove them.
        let shown = Settings { labels: fields.labels()?, ..naming(&saved) };
        Ok(Done { location, ..Done::saved(&shown) })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "resize_sandbox")]
async fn resize_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let seen = fields.seen()?.unwrap_or_default();
        let request = resources::read(&fields, &seen)?;
        let saved =
            control.sandboxes.update_sandbox(&actor, fields.text("sandbox"), request, Some(&seen)).await?;
        Ok(Done::saved(&size_of(&saved)))
    })
    .await
}

fn naming(sandbox: &Sandbox) -> Settings {
    Settings { name: Some(sandbox.name.clone()), labels: sandbox.labels.clone(), ..Settings::default() }
}

fn size_of(&Sandbox { cpus, memory_bytes, disk_bytes, .. }: &Sandbox) -> Settings {
    Settings {
        cpus: Some(cpus),
        memory_bytes: Some(memory_bytes),
        disk_bytes: Some(disk_bytes),
        ..Settings::default()
    }
}

fn screen_of(size: ScreenSize) -> Settings {
    Settings { screen: Some(size), ..Settings::default() }
}

fn checkpoints_of(is_automatic: bool) -> Settings {
    Settings { automatic_checkpoints: Some(is_automatic), ..Settings::default() }
}

/// Zero is off.
fn limits(sandbox: &Sandbox) -> Settings {
    Settings {
        idle_pause_seconds: sandbox.idle_pause_seconds.or(Some(0)),
        idle_stop_seconds: sandbox.idle_stop_seconds.or(Some(0)),
        max_life_seconds: sandbox.max_life_seconds.or(Some(0)),
        ..Settings::default()
    }
}

pub(super) fn settings(shown: Shown) -> AnyView {
    let sandbox = shown.summary.read_untracked().sandbox.clone();
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let delete = view! {
        <Button kind=Kind::Danger opens=lifecycle::delete_dialog_id(shown.lifecycle) unavailable>"Delete"</Button>
    };
    let delete = view! {
        <Card title="Delete this sandbox" about="Erases its disk and ends its links and ports. Its history, volumes, forks and templates are kept." action=delete.into_any() />
    };
    let services = match shown.summary.read_untracked().can_control {
        true => services::card(shown),
        false => {
            view! { <Card title="Services" about="Only its owner or an admin can see them." /> }.into_any()
        }
    };
    sections(vec![
        ("name", "Name and labels", name_and_labels(shown)),
        ("size", "Size", (size(shown), screen(shown)).into_any()),
        ("limits", "Limits", automatic_stop(shown, sandbox.ephemeral)),
        ("network", "Network", network::network(shown)),
        ("services", "Services", services),
        ("secrets", "Secrets", attached::secrets_and_variables(shown)),
        ("volumes", "Volumes", attached::volumes(shown)),
        ("machine", "Machine", (checkpoints(shown), machine(sandbox), delete).into_any()),
    ])
}

fn automatic_stop(shown: Shown, ephemeral: bool) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let activity = move || {
        let Activity { what, at, ongoing } = shown.summary.read().sandbox.activity.clone()?;
        Some(if ongoing {
            format!("Active now: {what}").into_any()
        } else {
            view! { "Last active " {relative_time(at)} {format!(": {what}")} }.into_any()
        })
    };
    let (title, about) = if ephemeral {
        ("Automatic deletion", EPHEMERAL)
    } else {
        ("Automatic stop", "A stopped sandbox keeps its disk and is not metered.")
    };
    let fields = move |limits| {
        view! {
            <div class="grid gap-4 border-t p-4">
                {hidden("sandbox", shown.id())}
                {timers::fields(&limits)}
                <FormError />
            </div>
        }
        .into_any()
    };
    let footer = view! {
        <div class="row flex-nowrap rounded-b-lg bg-subtle">
            <p class="flex-1 text-muted wrap-anywhere">{activity}</p>
            <Button kind=Kind::Primary submit=true unavailable>"Save"</Button>
        </div>
    };
    let stored = move || limits(&shown.summary.read().sandbox);
    view! { <Card title about>{settings_form((UpdateSandbox::PATH, "timers"), stored, fields, footer.into_any(), None)}</Card> }
        .into_any()
}

/// The form of a card that has one button.
fn form(
    shown: Shown,
    (action, name, button): (&'static str, &'static str, &'static str),
    stored: fn(&Sandbox) -> Settings,
    fields: fn(Settings) -> AnyView,
) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let fields = move |settings| {
        view! { <div class="grid gap-4 border-t p-4">{hidden("sandbox", shown.id())} {fields(settings)} <FormError /></div> }
            .into_any()
    };
    let footer = view! {
        <div class="row justify-end rounded-b-lg bg-subtle"><Button submit=true unavailable>{button}</Button></div>
    };
    settings_form(
        (action, name),
        move || stored(&shown.summary.read().sandbox),
        fields,
        footer.into_any(),
        None,
    )
}

fn name_and_labels(shown: Shown) -> AnyView {
    let fields = |Settings { name, labels, .. }| {
        view! {
            <Field label="Name" name="name" value=name.unwrap_or_default() hint="Lowercase letters, digits and dashes." mono=true required=true />
            {labels_field(&labels)}
        }
        .into_any()
    };
    view! {
        <Card title="Name and labels" about="Its links and ports keep their addresses.">
            {form(shown, (RenameSandbox::PATH, "naming", "Apply"), naming, fields)}
        </Card>
    }
    .into_any()
}

fn size(shown: Shown) -> AnyView {
    view! {
        <Card title="Size" about="It takes from the host only what it uses. A disk can only grow.">
            {form(shown, (ResizeSandbox::PATH, "resize", "Change size"), size_of, |size| resources::fields(&size))}
        </Card>
    }
    .into_any()
}

fn screen(shown: Shown) -> AnyView {
    let stored = |sandbox: &Sandbox| screen_of(sandbox.screen);
    view! {
        <Card title="Screen" about="A new size applies at once, also for an agent that is at work. Zooming in your own view changes nothing here.">
            {form(shown, (ResizeScreen::PATH, "screen", "Resize"), stored, |settings| create::screen_field(settings.screen))}
        </Card>
    }
    .into_any()
}

fn checkpoints(shown: Shown) -> AnyView {
    let stored = |sandbox: &Sandbox| checkpoints_of(sandbox.automatic_checkpoints);
    let fields = |settings: Settings| {
        view! { <Checkbox label="Take one after each step that writes" name="automatic" checked=settings.automatic_checkpoints == Some(true) /> }.into_any()
    };
    view! {
        <Card title="Checkpoints" about="With them, you can see what each step changed, and go back to it.">
            {form(shown, (SetAutomaticCheckpoints::PATH, "checkpoints", "Set"), stored, fields)}
        </Card>
    }
    .into_any()
}

fn machine(Sandbox { runtime, image, no_root, .. }: Sandbox) -> AnyView {
    view! {
        <Card title="Machine" about="Set when the sandbox was made.">
            <dl class="facts">
                {fact("Image", image)}
                {fact("Isolation", isolation_words(runtime).1)}
                {no_root.then(|| fact("Root", NO_ROOT))}
            </dl>
        </Card>
    }
    .into_any()
}
