use leptos::prelude::*;
use pols_api::Sandbox;

use super::{Shown, links, ports, services};
use crate::{format, pages::agents, ui::*};

pub(super) fn overview(shown: Shown) -> AnyView {
    let history = Signal::derive(move || shown.detail.read().history.clone());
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
        <div class="grid grid-cols-1 gap-4 @3xl:grid-cols-3">
            {move || shown.detail.read().agent.as_ref().map(|agent| view! { <ul class="card col-span-full *:border-t-0" aria-label="Agent">{agents::row(agent)}</ul> })}
            {keyed(move || shown.summary.read().sandbox.resources().to_string(), charts)}
            <div class="col-span-full grid grid-cols-1 content-start gap-4 @5xl:col-span-2">
                {links::card(shown)}
                {ports::card(shown)}
                {shown.summary.read_untracked().can_control.then(|| services::card(shown))}
            </div>
            <div class="col-span-full grid grid-cols-1 content-start gap-4 @5xl:col-span-1">
                {details(shown)}
                {keyed(move || shown.name(), move || commands(&shown.name()))}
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
        <Card title="Details">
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
