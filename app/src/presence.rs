//! Who else has a sandbox open.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{SandboxId, Viewer};

use crate::{
    error::Error,
    ui::{Button, Done, Fields, Form, Kind, each, hidden, icon},
};

const LIST: &str = "present";

#[server(prefix = "/fn", endpoint = "remove_viewer")]
async fn remove_viewer(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control
            .viewers
            .remove_viewer(&actor, fields.text("sandbox"), &fields.parse("viewer", "a viewer's id")?)
            .await?;
        Ok(Done::saying(
            "Removed. They can come back in another browser unless the link needs a login, or you revoke it.",
        ))
    })
    .await
}

/// Their names, on a button that opens the list. With `controlled`, link holders can be removed from it.
pub fn presence<D: Send + Sync + 'static>(
    data: ReadSignal<D>,
    viewers: fn(&D) -> &[Viewer],
    controlled: Option<SandboxId>,
) -> AnyView {
    let names = move || {
        let names: Vec<_> = viewers(&data.read()).iter().map(name).collect();
        format!("Here: {}", names.join(", "))
    };
    let key = |viewer: &Viewer| format!("{:?} {} {}", viewer.id, viewer.name, viewer.is_you);
    view! {
        <button
            type="button"
            class="flex min-h-6 max-w-72 min-w-0 items-center gap-1.5 text-muted hover:text-ink"
            popovertarget=LIST
            hidden=move || viewers(&data.read()).is_empty()
        >
            {icon("icon-[eye] text-accent")}
            <span class="truncate">{names}</span>
        </button>
        <div id=LIST popover="auto" class="menu" role="group" aria-label="Who is here">
            {each(data, viewers, key, move |viewer| row(viewer, controlled.as_ref()))}
            <p class="px-2 py-1.5 text-muted" hidden=move || !viewers(&data.read()).is_empty()>"Nobody is here."</p>
        </div>
    }
    .into_any()
}

fn name(viewer: &Viewer) -> String {
    if viewer.is_you { format!("{} (you)", viewer.name) } else { viewer.name.clone() }
}

fn row(viewer: &Viewer, controlled: Option<&SandboxId>) -> AnyView {
    let remove = controlled.zip(viewer.id.as_ref()).map(|(sandbox, id)| {
        let (fields, label) = ((hidden("sandbox", sandbox), hidden("viewer", id)), format!("Remove {}", viewer.name));
        view! { <Form action=RemoveViewer::PATH>{fields} <Button kind=Kind::Quiet submit=true label>"Remove"</Button></Form> }
    });
    view! {
        <div class="flex min-h-8 max-w-80 items-center gap-2 pl-2">
            {icon(if viewer.link_id.is_some() { "icon-[link] text-faint" } else { "icon-[user] text-faint" })}
            <span class="flex-1 truncate pr-2">{name(viewer)}</span>
            {remove}
        </div>
    }
    .into_any()
}
