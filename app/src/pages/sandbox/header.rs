use leptos::prelude::*;
use pols_api::{Origin, OriginKind, RuntimeKind, Sandbox};

use super::{Shown, copies, links};
use crate::{format, pages::lifecycle, paths, presence::presence, ui::*};

pub(super) const EPHEMERAL: &str =
    "Its idle stop and maximum life delete it, with its disk. Fork it to keep its files.";
pub(super) const NO_ROOT: &str =
    "Nobody can be root in it or in its forks, so it has neither sudo nor Docker.";

/// A few words, and the whole truth.
pub(super) fn isolation_words(runtime: RuntimeKind) -> (&'static str, &'static str) {
    match runtime {
        RuntimeKind::Container => (
            "Container on the host's kernel",
            "A container with its own user ids, namespaces and limits. It shares the host's kernel, so it is weaker than a virtual machine.",
        ),
        RuntimeKind::Vm => (
            "Virtual machine",
            "A virtual machine with a kernel of its own. While it runs, no other sandbox can have its volumes.",
        ),
        RuntimeKind::Kubernetes => (
            "Container in a Kubernetes Pod",
            "A container with its own user ids, namespaces and limits, in a Pod of its own. It shares the node's kernel, unless the cluster runs Pods in virtual machines. While it runs, no other sandbox can have its volumes.",
        ),
    }
}

pub(super) fn header(shown: Shown) -> AnyView {
    let summary = shown.summary;
    let Sandbox { runtime, origin, ephemeral, no_root, .. } = summary.read_untracked().sandbox.clone();
    let (isolation, isolation_in_full) = isolation_words(runtime);
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let stops_at = move || {
        let at = summary.read().sandbox.stops_at?;
        Some(
            view! { <li class="flex items-center gap-1.5">{icon("icon-[timer]")} <span>{if ephemeral { "Deleted " } else { "Stops " }} {relative_time(at)}</span></li> },
        )
    };
    let size = move || {
        let Sandbox { cpus, memory_bytes, .. } = summary.read().sandbox;
        trait_of("icon-[cpu]", format!("{cpus} vCPU · {}", format::bytes(memory_bytes)), None)
    };
    let labels = Memo::new(move |_| summary.read().sandbox.labels.clone());
    let controlled = summary.read_untracked().can_control.then(|| shown.id());
    view! {
        <header class="flex flex-wrap items-start justify-between gap-x-6 gap-y-3">
            <div class="min-w-0 flex-1 basis-80">
                <div class="flex flex-wrap items-center gap-x-2.5">
                    <a class="page-title font-normal text-muted hover:text-ink max-sm:hidden" href=paths::SANDBOXES>"Sandboxes"</a>
                    <span class="text-xl text-line-strong max-sm:hidden" aria-hidden="true">"/"</span>
                    <h1 class="page-title wrap-anywhere">{move || shown.name()}</h1>
                    <span class="flex" role="status" aria-label="State">{move || status_badge(shown.status())}</span>
                    {move || label_links(&labels.read(), paths::SANDBOXES)}
                </div>
                <ul class="mt-1 flex flex-wrap gap-x-4 gap-y-1 text-muted">
                    {size}
                    {trait_of("icon-[shield-half]", isolation.to_owned(), Some(isolation_in_full))}
                    {no_root.then(|| trait_of("icon-[lock]", "No root".to_owned(), Some(NO_ROOT)))}
                    {ephemeral.then(|| trait_of("icon-[hourglass]", "Ephemeral".to_owned(), Some(EPHEMERAL)))}
                    {origin.map(came_from)}
                    {stops_at}
                    <li class="-my-0.5 flex min-w-0">{presence(shown.detail, |detail| &detail.viewers, controlled)}</li>
                </ul>
            </div>
            <div class="flex flex-wrap gap-2">
                {lifecycle::pause_button(shown.lifecycle, Kind::Plain, true)}
                {lifecycle::power_button(shown.lifecycle, Kind::Plain, true)}
                <Button kind=Kind::Primary icon="icon-[share-2]" opens=links::DIALOG palette="Share this sandbox" unavailable>
                    "Share"
                </Button>
                <Menu id="sandbox-menu" label="More actions" class="btn">
                    {copies::menu_items(shown)}
                    <hr />
                    <Button
                        kind=Kind::DangerMenuItem
                        icon="icon-[trash-2]"
                        opens=lifecycle::delete_dialog_id(shown.lifecycle)
                        palette="Delete this sandbox"
                        unavailable
                    >
                        "Delete"
                    </Button>
                </Menu>
                {links::share_dialog(shown)}
                {copies::dialogs(shown)}
                {lifecycle::delete_dialog(shown.lifecycle, true)}
            </div>
        </header>
    }
    .into_any()
}

fn trait_of(symbol: &'static str, text: String, title: Option<&'static str>) -> AnyView {
    view! { <li class="flex items-center gap-1.5" title=title>{icon(symbol)} {text}</li> }.into_any()
}

fn came_from(Origin { kind, id, name, checkpoint }: Origin) -> AnyView {
    let (symbol, words, href) = match kind {
        OriginKind::Fork => ("icon-[git-fork]", "Forked from ", paths::sandbox(&id)),
        OriginKind::Template => ("icon-[layers]", "From the template ", paths::TEMPLATES.to_owned()),
    };
    view! {
        <li class="flex items-center gap-1.5">
            {icon(symbol)}
            <span>{words} <a class="link" href=href>{name}</a> {checkpoint.map(|_| ", at a checkpoint")}</span>
        </li>
    }
    .into_any()
}
