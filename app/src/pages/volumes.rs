use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{Change, Volume};
use serde::{Deserialize, Serialize};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, load::load, paths, ui::*};

const NOT_YOURS: &str = "Only its owner or an admin can.";
const DIALOG: &str = "new-volume";

#[derive(Serialize, Deserialize)]
pub struct Volumes {
    items: Vec<Volume>,
    is_filtered: bool,
    may_create: bool,
}

#[server(prefix = "/fn", endpoint = "volumes_page", input = Json)]
async fn volumes_page(#[server(default)] label: String) -> Result<Volumes, Error> {
    server::run(|control, actor| async move {
        let may_create = control.accounts.identity(&actor).await?.role >= pols_api::Role::Member;
        let query = pols_api::LabelQuery { label: read_selector(&label)? };
        Ok(Volumes {
            is_filtered: query.label.is_some(),
            items: control.volumes.list_volumes(&actor, query).await?,
            may_create,
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "create_volume")]
async fn create_volume(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let gib: u64 = fields.parse("size", "a whole number of GiB")?;
        let name = fields.text("name").trim().to_owned();
        let request = pols_api::CreateVolume {
            name,
            labels: fields.labels()?,
            size_bytes: Some(gib.saturating_mul(1 << 30)),
        };
        let volume = control.volumes.create_volume(&actor, request, None).await?;
        Ok(Done::saying(format!(
            "Created {}. Attach it to a new sandbox, or in a sandbox's settings.",
            volume.name
        )))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_volume")]
async fn delete_volume(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.volumes.delete_volume(&actor, fields.text("volume")).await?;
        Ok(Done::saying("Deleted the volume."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "label_volume")]
async fn label_volume(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let (labels, remove_labels) = fields.label_changes(&fields.seen()?.unwrap_or_default())?;
        let request = pols_api::UpdateVolume { labels, remove_labels };
        control.volumes.update_volume(&actor, fields.text("volume"), request).await?;
        Ok(Done::saying("Saved the labels."))
    })
    .await
}

#[component]
pub fn VolumesPage() -> impl IntoView {
    let label = super::use_query_value("label");
    load(
        move || volumes_page(label.get()),
        |change| matches!(change, Change::Volumes | Change::Sandbox { .. } | Change::Samples),
        page,
    )
}

fn page(data: ReadSignal<Volumes>) -> AnyView {
    const COLUMNS: &[(&str, &str)] = &[
        ("Name", ""),
        ("Used", "w-36 @2xl:w-56"),
        ("Attached to", "w-1/3 @max-2xl:hidden"),
        (" Actions", "w-20"),
    ];
    let is_empty = move || data.read().items.is_empty();
    let unavailable = (!data.read().may_create).then_some("Viewers cannot create volumes.");
    let none = move || {
        view! {
            <EmptyState
                icon="icon-[hard-drive]"
                title="No volumes yet"
                text="Keep a cache, a data set or results on a volume, and attach it to each sandbox that needs them."
            >
                <Button opens=DIALOG unavailable>"Create your first volume"</Button>
            </EmptyState>
        }
        .into_any()
    };
    let rows = each(
        data,
        |data| &data.items,
        |item| format!("{} {:?}", item.id, item.labels),
        move |first| {
            row(follow(data, first, |data, first| data.items.iter().find(|item| item.id == first.id)))
        },
    );
    view! {
        <div class="page">
            <PageHeader title="Volumes" about="Folders that outlive sandboxes, and that several can share at once.">
                <Button kind=Kind::Primary icon="icon-[plus]" opens=DIALOG palette="New volume" unavailable>"New volume"</Button>
            </PageHeader>
            {when(move || !is_empty() || data.read().is_filtered, || label_form(paths::VOLUMES))}
            <div class="card">
                <table class="table" aria-label="Volumes" hidden=is_empty>{table_head(COLUMNS)} <tbody>{rows}</tbody></table>
                {when(move || is_empty() && !data.read().is_filtered, none)}
            {when(move || is_empty() && data.read().is_filtered, || none_labelled(paths::VOLUMES))}
            </div>
            <FormDialog id=DIALOG title="New volume" action=CreateVolume::PATH confirm="Create volume">
                <Field label="Name" name="name" hint="Lowercase letters, digits and dashes." mono=true required=true autofocus=true />
                <Field
                    label="Size in GiB"
                    name="size"
                    kind="number"
                    value="10"
                    hint="A cap: it takes from the host only what is written to it."
                    required=true
                />
                {labels_field(&Default::default())}
            </FormDialog>
        </div>
    }
    .into_any()
}

fn row(volume: Memo<Volume>) -> AnyView {
    let Volume { id, name, labels, size_bytes, owner, created_at, can_control, .. } = volume.get_untracked();
    let labelling = labels_button(
        (LabelVolume::PATH, "volume"),
        (id.as_str(), &name),
        &labels,
        (!can_control).then_some(NOT_YOURS),
    );
    let object = name.clone();
    let used = move || {
        let used = volume.read().used_bytes;
        view! {
            <p class="mb-1.5 flex items-baseline justify-between gap-2">
                {used.map_or_else(no_figure, |used| amount(format::bytes(used)))}
                <span class="text-xs whitespace-nowrap text-muted">{format!("of {}", format::bytes(size_bytes))}</span>
            </p>
            {meter(used.unwrap_or(0), size_bytes)}
        }
    };
    let sandboxes = move || {
        let link = |name: String| {
            let href = paths::sandbox(&name);
            view! { <a class="leading-6 wrap-anywhere hover:underline" href=href>{name}</a> }
        };
        let names = volume.read().sandboxes.clone();
        if names.is_empty() { no_figure() } else { names.into_iter().map(link).collect_view().into_any() }
    };
    let unavailable = Signal::derive(move || match &*volume.read() {
        Volume { can_control: false, .. } => Some(NOT_YOURS),
        Volume { sandboxes, .. } => {
            (!sandboxes.is_empty()).then_some("Remove it from the sandboxes that have it first.")
        }
    });
    view! {
        <tr>
            {name_cell(name.into_any(), label_links(&labels, paths::VOLUMES), owner.name, created_at)}
            <td class="@2xl:pr-10!">{used}</td>
            <td class="@max-2xl:hidden"><div class="flex flex-wrap gap-x-4">{sandboxes}</div></td>
            <td class="pl-0!">
                <div class="flex justify-end gap-1">
                    {labelling}
                    <DeleteButton
                        id=format!("delete-{id}")
                        object
                        action=DeleteVolume::PATH
                        field=("volume", id.to_string())
                        confirm="Delete volume"
                        effect="Every file on it is erased. This cannot be undone."
                        unavailable
                    />
                </div>
            </td>
        </tr>
    }
    .into_any()
}
