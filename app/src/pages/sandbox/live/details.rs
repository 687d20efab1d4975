//! A sandbox's use of the machine, its links and its ports: in one line, and in a pane that manages them.

use leptos::prelude::*;
use pols_api::{Link, Port, Sandbox};

use super::{
    super::{Shown, links, ports},
    layout::{Layout, Pane},
};
use crate::{format, shared_view::scope_names, ui::*};

const LINKS_IN_STRIP: usize = 2;

pub(super) fn strip(shown: Shown, layout: Layout) -> AnyView {
    let stat = move |metric: Metric| {
        let line = move || sparkline(metric, Sparkline::new(metric, &shown.summary.read().recent));
        view! { <span class="flex items-center gap-2 sm:min-w-40"><span class="text-muted">{metric.title()}</span> {line}</span> }
    };
    let disk = move || {
        shown.summary.read().recent.last().map_or_else(no_figure, |now| amount(format::bytes(now.disk_bytes)))
    };
    let link = |link: &Link| {
        let scopes = link.scopes.iter().map(|scope| scope_names(*scope).0).collect::<Vec<_>>().join(", ");
        let what = format!("the link to {scopes}");
        view! {
            <span class="flex items-center gap-1">
                {icon(if link.control { "icon-[link] text-warn" } else { "icon-[link] text-faint" })}
                <span class="max-w-48 truncate">{format!("{scopes} · {}", if link.control { "control" } else { "view" })}</span>
                {link.url.clone().map(|text| view! { <CopyButton text what /> })}
            </span>
        }
        .into_any()
    };
    let port = |Port { port, url, public, .. }: &Port| port_link(*port, url, *public);
    let more = move || {
        let (links, unpublished) =
            shown.detail.with(|detail| (detail.live.links.len(), detail.live.listeners.len()));
        match (links.saturating_sub(LINKS_IN_STRIP), unpublished) {
            (0, 0) => "Links and ports".to_owned(),
            (0, ports) => format!("{} to publish", format::count(ports, "port", "ports")),
            (links, _) => format::count(links, "more link", "more links"),
        }
    };
    view! {
        <section class="-my-1 flex min-h-7 flex-wrap items-center gap-x-4 text-xs/6" aria-label="At a glance">
            {stat(Metric::Cpu)}
            {stat(Metric::Memory)}
            <span class="mr-auto flex items-center gap-2"><span class="text-muted">"Disk"</span> {disk}</span>
            {each(shown.detail, |detail| &detail.live.links[..detail.live.links.len().min(LINKS_IN_STRIP)], |link| link.id.to_string(), link)}
            {each(shown.detail, |detail| &detail.summary.ports, |port| format!("{} {}", port.port, port.public), port)}
            <a class="link" href=move || layout.address_with(Pane::Details) hidden=move || layout.has(Pane::Details) data-noscroll>{more}</a>
        </section>
    }
    .into_any()
}

pub(super) fn pane(shown: Shown) -> AnyView {
    let history = Signal::derive(move || shown.detail.read().live.samples.clone());
    let pointed = RwSignal::new(None);
    let charts = move || {
        let Sandbox { cpus, memory_bytes, disk_bytes, .. } = shown.summary.read_untracked().sandbox;
        view! {
            <Chart metric=Metric::Cpu limit=u64::from(cpus) * 1000 history pointed />
            <Chart metric=Metric::Memory limit=memory_bytes history pointed />
            <Chart metric=Metric::Disk limit=disk_bytes history pointed />
        }
        .into_any()
    };
    view! {
        <div class="live-pane">
            <div class="@container overflow-y-auto rounded-lg -outline-offset-2" role="group" aria-label="Details" tabindex="0">
                <div class="grid grid-cols-1 gap-3">
                    {ports::card(shown)}
                    {links::card(shown)}
                    <div class="grid grid-cols-1 gap-3 @xl:grid-cols-3">{keyed(move || shown.summary.read().sandbox.resources().to_string(), charts)}</div>
                    {details(shown)}
                    {keyed(move || shown.name(), move || commands(&shown.name()))}
                </div>
            </div>
        </div>
    }
    .into_any()
}

fn details(shown: Shown) -> AnyView {
    let Sandbox { id, owner, created_at, image, .. } = shown.summary.read_untracked().sandbox.clone();
    let text = id.to_string();
    let id = view! {
        <span class="-my-1 flex items-center gap-1">
            <code>{id.to_string()}</code>
            <CopyButton text what="id" />
        </span>
    };
    let changed = move || relative_time(shown.summary.read().sandbox.status_changed_at);
    view! {
        <Card title="About">
            <dl class="facts">
                {fact("Id", id)}
                {fact("Size", move || format::capitalized(shown.summary.read().sandbox.size.as_str()))}
                {fact("Image", image)}
                {fact("Owner", owner.name)}
                {fact("Created", relative_time(created_at))}
                {fact("State changed", changed)}
            </dl>
        </Card>
    }
    .into_any()
}

fn commands(name: &str) -> AnyView {
    let lines = [
        ("Shell command", format!("pols shell {name}")),
        ("SSH command", format!("pols ssh {name}")),
        ("Exec command", format!("pols exec {name} -- uname -a")),
        ("Desktop command", format!("pols desktop {name}")),
    ];
    let lines = lines.into_iter().map(|(label, text)| view! { <CopyField label text /> }).collect_view();
    view! { <Card title="From the command line"><div class="grid gap-2 px-4 pb-4">{lines}</div></Card> }
        .into_any()
}
