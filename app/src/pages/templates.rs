use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{Change, Template};
use serde::{Deserialize, Serialize};

use super::create;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, load::load, paths, ui::*};

const NOT_YOURS: &str = "Only its owner or an admin can.";

#[derive(Serialize, Deserialize)]
pub struct Templates {
    items: Vec<Template>,
    is_filtered: bool,
    may_create: bool,
}

#[server(prefix = "/fn", endpoint = "templates_page", input = Json)]
async fn templates_page(#[server(default)] label: String) -> Result<Templates, Error> {
    server::run(|control, actor| async move {
        let may_create = control.accounts.identity(&actor).await?.role >= pols_api::Role::Member;
        let query = pols_api::LabelQuery { label: read_selector(&label)? };
        Ok(Templates {
            is_filtered: query.label.is_some(),
            items: control.templates.list_templates(&actor, query).await?,
            may_create,
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_template")]
async fn delete_template(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.templates.delete_template(&actor, fields.text("template")).await?;
        Ok(Done::saying("Deleted the template."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "share_template")]
async fn share_template(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::UpdateTemplate { org: Some(fields.is_on("org")), ..Default::default() };
        let Template { name, org, .. } =
            control.templates.update_template(&actor, fields.text("template"), request).await?;
        Ok(Done::saying(format!("{name} is {}.", if org { "shared with all members" } else { "private" })))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "label_template")]
async fn label_template(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let (labels, remove_labels) = fields.label_changes(&fields.seen()?.unwrap_or_default())?;
        let request = pols_api::UpdateTemplate { labels, remove_labels, org: None };
        control.templates.update_template(&actor, fields.text("template"), request).await?;
        Ok(Done::saying("Saved the labels."))
    })
    .await
}

#[component]
pub fn TemplatesPage() -> impl IntoView {
    let label = super::use_query_value("label");
    view! {
        <div class="page">
            <PageHeader title="Templates" about="Saved disks that new sandboxes start from, with everything already installed." />
            {load(move || templates_page(label.get()), |change| *change == Change::Templates, table)}
        </div>
    }
}

fn table(data: ReadSignal<Templates>) -> AnyView {
    const COLUMNS: &[(&str, &str)] = &[
        ("Name", ""),
        ("Who may use it", "w-36 @max-2xl:hidden"),
        ("Saved from", "w-1/5 @max-2xl:hidden"),
        ("Image", "w-1/6 @max-4xl:hidden"),
        ("Size", "w-32 @max-4xl:hidden"),
        (" Actions", "w-58"),
    ];
    let is_empty = move || data.read().items.is_empty();
    let may_create = data.read().may_create;
    let none = || {
        view! {
            <EmptyState
                icon="icon-[layers]"
                title="No templates yet"
                text="Set a sandbox up the way you want it, then choose Save as template from its menu."
            >
                <LinkButton href=paths::SANDBOXES>"Choose a sandbox"</LinkButton>
            </EmptyState>
        }
        .into_any()
    };
    view! {
        {when(move || !is_empty() || data.read().is_filtered, || label_form(paths::TEMPLATES))}
        <div class="card">
            <table class="table" aria-label="Templates" hidden=is_empty>
                {table_head(COLUMNS)}
                <tbody>{each(data, |data| &data.items, |item| format!("{} {} {:?}", item.id, item.org, item.labels), move |item| row(item, may_create))}</tbody>
            </table>
            {when(move || is_empty() && !data.read().is_filtered, none)}
            {when(move || is_empty() && data.read().is_filtered, || none_labelled(paths::TEMPLATES))}
        </div>
    }
    .into_any()
}

fn row(template: &Template, may_create: bool) -> AnyView {
    let Template {
        id,
        name,
        labels,
        size,
        image,
        source_id,
        source_name,
        owner,
        created_at,
        org,
        can_control,
        ..
    } = template.clone();
    let (label, object) = (format!("New sandbox from {name}"), name.clone());
    let href = paths::with_query(paths::SANDBOXES, &[("new", &format!("{}{name}", create::TEMPLATE))]);
    let start = match may_create {
        true => view! { <LinkButton href label>"New sandbox"</LinkButton> }.into_any(),
        false => {
            view! { <Button label unavailable="Viewers cannot create sandboxes.">"New sandbox"</Button> }
                .into_any()
        }
    };
    let labelling = labels_button(
        (LabelTemplate::PATH, "template"),
        (id.as_str(), &name),
        &labels,
        (!can_control).then_some(NOT_YOURS),
    );
    let (symbol, audience) = if org { ("icon-[users]", "All members") } else { ("icon-[lock]", "Private") };
    view! {
        <tr>
            {name_cell(name.into_any(), label_links(&labels, paths::TEMPLATES), owner.name, created_at)}
            <td class="@max-2xl:hidden"><Badge icon=symbol>{audience}</Badge></td>
            <td class="max-w-0 truncate @max-2xl:hidden">
                <a class="hover:underline" href=paths::sandbox(source_id.as_str())>{source_name}</a>
            </td>
            <td class="max-w-0 truncate text-muted @max-4xl:hidden">{image}</td>
            <td class="@max-4xl:hidden">{format::capitalized(size.as_str())}</td>
            <td>
                <div class="flex justify-end gap-1">
                    {start}
                    {labelling}
                    {sharing(template)}
                    <DeleteButton
                        id=format!("delete-{id}")
                        object
                        action=DeleteTemplate::PATH
                        field=("template", id.to_string())
                        confirm="Delete template"
                        effect="Sandboxes that were made from it are not affected. This cannot be undone."
                        unavailable={(!can_control).then_some(NOT_YOURS)}
                    />
                </div>
            </td>
        </tr>
    }
    .into_any()
}

fn sharing(Template { id, name, org, can_control, .. }: &Template) -> AnyView {
    let (icon, label, confirm, effect) = match org {
        true => (
            "icon-[lock]",
            format!("Make {name} private"),
            "Make private",
            "Only its owner and the admins can then start from it. Sandboxes that were made from it keep their disks.",
        ),
        false => (
            "icon-[users]",
            format!("Share {name}"),
            "Share template",
            "Every member can then start from it, and so read all that is on its disk, such as logins and keys.",
        ),
    };
    let (dialog, title) = (format!("share-{id}"), format!("{label}?"));
    let (opens, fields) = (dialog.clone(), (hidden("template", id), hidden("org", !org)));
    view! {
        <Button kind=Kind::Quiet icon label opens unavailable={(!can_control).then_some(NOT_YOURS)} />
        <FormDialog id=dialog title action=ShareTemplate::PATH confirm>{fields} <p>{effect}</p></FormDialog>
    }
    .into_any()
}
