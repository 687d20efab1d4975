//! The form for a new sandbox.

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{Change, QuotaStatus, Resources, ScreenSize, Size, UpdateSandbox};
use serde::{Deserialize, Serialize};

use super::{agents, quota, resources, secret_picker, timers};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    error::Error,
    format,
    load::{aside, load},
    paths,
    ui::*,
};

pub(super) const DIALOG: &str = "new-sandbox";
/// The field `source` is one of these and a name, or empty for the default image.
pub(super) const TEMPLATE: &str = "template:";
#[cfg(feature = "ssr")]
const IMAGE: &str = "image:";
/// Followed by a volume's name, these name the fields that say whether to attach it, and where.
const ATTACH: &str = "attach-";
const PATH: &str = "path-";

#[derive(Serialize, Deserialize)]
pub struct Offer {
    /// Each value of `source`, its text, and a template's own size.
    sources: Vec<(String, String, Option<Resources>)>,
    pub(super) agent: agents::Choices,
    volumes: Vec<String>,
    secrets: Vec<secret_picker::Attachable>,
    egress: String,
    quota: Option<QuotaStatus>,
    image_is_old: bool,
}

#[server(prefix = "/fn", endpoint = "sandbox_offer", input = Json)]
async fn sandbox_offer() -> Result<Offer, Error> {
    server::run(|control, actor| async move {
        let mut images = control.images.list_images_uncounted(&actor).await?;
        let is_usable = |image: &pols_api::Image| {
            matches!(image.status, pols_api::ImageStatus::Ready { .. }) && !image.name.starts_with("sha256:")
        };
        images.retain(|image| image.default || is_usable(image));
        images.sort_by_key(|image| !image.default);
        let image_is_old = images.iter().any(|image| image.default && image.old);
        let images = images.into_iter().map(|image| {
            let value = if image.default { String::new() } else { format!("{IMAGE}{}", image.name) };
            (value, image.recipe.map_or(image.name, |recipe| recipe.title), None)
        });
        let templates = control.templates.list_templates(&actor, Default::default()).await?;
        let agent = agents::choices(&control, &actor, &templates).await?;
        let templates = templates.iter().map(|template| {
            (
                format!("{TEMPLATE}{}", template.name),
                format!("Template {}", template.name),
                Some(template.resources()),
            )
        });
        let volumes = control
            .volumes
            .list_volumes(&actor, Default::default())
            .await?
            .into_iter()
            .filter(|volume| volume.can_control);
        Ok(Offer {
            sources: images.chain(templates).collect(),
            agent,
            volumes: volumes.map(|volume| volume.name).collect(),
            secrets: secret_picker::attachable(&control, &actor, &[]).await?,
            egress: control.egress.default_policy(&actor).await?.to_string(),
            quota: control.quotas.quota_status_if_limited(&actor).await?,
            image_is_old,
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "create_sandbox")]
async fn create_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let sandbox = control.sandboxes.create_sandbox(&actor, request(&fields)?, None).await?;
        Ok(Done::going_to(paths::sandbox(&sandbox.name)))
    })
    .await
}

#[cfg(feature = "ssr")]
fn request(fields: &Fields) -> pols_control::Result<pols_api::CreateSandbox> {
    let source = |kind| fields.text("source").strip_prefix(kind).map(str::to_owned);
    let attached = fields.ticked(ATTACH).map(|volume| {
        let path = fields.text(&format!("{PATH}{volume}")).trim().to_owned();
        pols_api::VolumeAttachment { volume: volume.to_owned(), path }
    });
    let (timers, own_size) = (timers::read(fields)?, resources::read(fields, &UpdateSandbox::default())?);
    Ok(pols_api::CreateSandbox {
        name: fields.filled("name"),
        labels: fields.labels()?,
        size: fields.optional("size", "small, default, large or xlarge")?,
        cpus: own_size.cpus,
        memory_bytes: own_size.memory_bytes,
        disk_bytes: own_size.disk_bytes,
        screen: fields.optional("screen", SCREEN_FORM)?,
        env: environment(fields.text("env"))?,
        template: source(TEMPLATE),
        image: fields.filled("reference").or(source(IMAGE)),
        volumes: attached.collect(),
        secrets: secret_picker::chosen(fields),
        egress: super::settings::read_policy(fields, "egress")?,
        idle_pause_seconds: timers.idle_pause_seconds,
        idle_stop_seconds: timers.idle_stop_seconds,
        max_life_seconds: timers.max_life_seconds,
        ephemeral: fields.is_on("ephemeral"),
        no_root: fields.is_on("no_root"),
        automatic_checkpoints: None,
    })
}

#[cfg(feature = "ssr")]
pub(super) fn environment(text: &str) -> pols_control::Result<std::collections::BTreeMap<String, String>> {
    let lines = text.lines().map(str::trim_start).zip(1..);
    let variable = |(line, number): (&str, u32)| match line.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Err(pols_control::Error::invalid(format!(
            "Line {number} of the environment has no =. Write it as NAME=value."
        ))),
    };
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(variable).collect()
}

/// This form, and the one that starts an agent.
pub(super) fn dialogs() -> AnyView {
    let stale = |change: &Change| {
        matches!(
            change,
            Change::Templates | Change::Volumes | Change::Image | Change::Vault | Change::Sandbox { .. }
        )
    };
    aside(load(sandbox_offer, stale, |offer| (form(offer), agents::start_dialog(offer)).into_any()))
}

fn form(offer: ReadSignal<Offer>) -> AnyView {
    let asked = asked_by_address(DIALOG, "new");
    let picked = RwSignal::new(None::<String>);
    let template = Memo::new(move |_| {
        let chosen = picked.get().unwrap_or_else(|| asked.get());
        offer.read().sources.iter().find(|(value, ..)| *value == chosen)?.2
    });
    let source = move |(value, text, _): &(String, String, _)| option((value, text), asked.into());
    let forget = move |_: web_sys::Event| {
        asked.set(String::new());
        picked.set(None);
    };
    let old_image = || {
        view! { <Notice tone=Tone::Warn>"The default image is old and has probably missed security updates. The operator can refresh it under System."</Notice> }.into_any()
    };
    view! {
        <FormDialog id=DIALOG title="New sandbox" action=CreateSandbox::PATH confirm="Create sandbox" open=cfg!(feature = "ssr") && !asked.read_untracked().is_empty() on:close=forget>
            {kept("source").map(|source| asked.set(source))}
            {name_field()}
            <Select label="Start from" name="source" options=Vec::new() on:change=move |event| picked.set(Some(event_target_value(&event)))>
                {each(offer, |offer| &offer.sources, |(value, text, _)| format!("{value} {text}"), source)}
            </Select>
            {when(move || offer.read().image_is_old, old_image)}
            {keyed(move || template.get().map(|size| size.to_string()).unwrap_or_default(), move || sizes(template.get()))}
            {move || offer.read().quota.as_ref().map(quota::reminder)}
            {more_options(offer)}
        </FormDialog>
    }
    .into_any()
}

pub(super) fn name_field() -> AnyView {
    view! {
        <Field
            label="Name"
            name="name"
            hint="Lowercase letters, digits and dashes. Leave it empty to have one made up."
            mono=true
            autofocus=true
        />
    }
    .into_any()
}

/// For a template, its own and the named ones that its disk fits in.
fn sizes(template: Option<Resources>) -> AnyView {
    let choice = |value: &str, title: &str, Resources { cpus, memory_bytes, disk_bytes }| {
        let (memory, disk) = (format::bytes(memory_bytes), format::bytes(disk_bytes));
        Choice::new(value, &format::capitalized(title), &format!("{cpus} vCPU · {memory} · {disk} disk"))
    };
    let fits = |size: &&Size| template.is_none_or(|own| own.disk_bytes <= size.resources().disk_bytes);
    let named =
        Size::ALL.iter().filter(fits).map(|size| choice(size.as_str(), size.as_str(), size.resources()));
    let same =
        Size::ALL.iter().find(|size| size.resources() == template.unwrap_or(Size::Default.resources()));
    let custom = template.filter(|_| same.is_none()).map(|own| choice("", "The template's", own));
    let (choices, value) = (custom.into_iter().chain(named).collect(), same.map_or("", |size| size.as_str()));
    view! { <Choices label="Size" name="size" choices value /> }.into_any()
}

#[cfg(feature = "ssr")]
pub(super) const SCREEN_FORM: &str = "a width and a height, such as 1280x800, of at most 3840x2160";

pub(super) fn screen_field(size: Option<ScreenSize>) -> AnyView {
    view! {
        <Field
            label="Screen size"
            name="screen"
            value=size.map(String::from).unwrap_or_default()
            placeholder=format!("Default: {}", ScreenSize::default())
            hint="The desktop's width and height in pixels, such as 1280x800."
            mono=true
        />
    }
    .into_any()
}

fn more_options(offer: ReadSignal<Offer>) -> AnyView {
    let volume = |name: &String| {
        let (attach, path) = (format!("{ATTACH}{name}"), format!("{PATH}{name}"));
        let checked = kept(&attach).is_some_and(|on| on == "true");
        let value = kept(&path).unwrap_or_else(|| format!("/mnt/{name}"));
        let (name, label) = (name.clone(), format!("Path of {name}"));
        view! {
            <div class="group mb-1.5 grid grid-cols-2 items-center gap-4">
                <label class="flex min-h-8 items-center gap-2">
                    <input type="checkbox" name=attach value="true" checked=checked />
                    <span class="truncate">{name}</span>
                </label>
                <input class="input invisible font-mono group-has-checked:visible" name=path value=value aria-label=label spellcheck="false" />
            </div>
        }
        .into_any()
    };
    view! {
        <details class="disclosure" open=kept("env").is_some()>
            <summary>{icon("icon-[chevron-right]")} "Secrets, network, volumes and limits"</summary>
            <div class="mt-3 grid grid-cols-1 gap-4">
                {secret_picker::field("Secrets", offer, |offer| &offer.secrets)}
                <Field
                    label="Network"
                    name="egress"
                    placeholder=format!("Default: {}", offer.read_untracked().egress)
                    hint="What it may reach: open (the internet), none, or a list such as @packages (npm, PyPI and the like), api.example.com."
                    mono=true
                />
                <TextArea label="Environment" name="env" placeholder="NAME=value" hint="One on each line. Every command and terminal gets them. Keep secrets in the vault instead." />
                <fieldset class="field">
                    <legend>"Volumes"</legend>
                    {each(offer, |offer| &offer.volumes, String::clone, volume)}
                    <p hidden=move || !offer.read().volumes.is_empty()>
                        "There are none to attach. Make one under " <a class="link" href=paths::VOLUMES>"Volumes"</a> "."
                    </p>
                </fieldset>
                {labels_field(&Default::default())}
                <div class="field">
                    {resources::fields(&UpdateSandbox::default())}
                    <p>"Each one that you fill in replaces that of the size above."</p>
                </div>
                {screen_field(None)}
                {timers::fields(&UpdateSandbox::default())}
                <div>
                    {check_item("ephemeral".into(), "Ephemeral".into(), "Deleted, not stopped, at these limits".into(), false)}
                    {check_item("no_root".into(), "No root".into(), "Neither sudo nor Docker".into(), false)}
                </div>
                <Field
                    label="Image from a registry"
                    name="reference"
                    placeholder="registry.example.com/team/image:tag"
                    hint="Used in place of the image above. The operator must have allowed the registry."
                    mono=true
                />
            </div>
        </details>
    }
    .into_any()
}

#[cfg(all(test, feature = "ssr"))]
mod tests {
    use super::*;

    #[test]
    fn values_in_the_environment_are_taken_as_typed() {
        let found = environment("# note\r\n\r\n  A=b=c \r\nEMPTY=").unwrap();
        assert_eq!(found, [("A".into(), "b=c ".into()), ("EMPTY".into(), String::new())].into());
    }

    #[test]
    fn a_bad_line_of_the_environment_is_named_but_not_repeated() {
        let refusal = environment("A=1\nsecret").unwrap_err();
        assert!(refusal.detail.starts_with("Line 2 ") && !refusal.detail.contains("secret"));
    }
}
