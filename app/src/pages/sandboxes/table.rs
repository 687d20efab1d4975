use leptos::prelude::*;
use pols_api::{Sandbox, SandboxSummary};

use super::{Listing, bulk};
use crate::{format, pages::lifecycle, paths, ui::*};

/// Columns give way as the page narrows, the least needed first.
const FROM_SMALL: &str = "@max-2xl:hidden";
const FROM_MEDIUM: &str = "@max-4xl:hidden";
const FROM_LARGE: &str = "@max-6xl:hidden";

pub(super) fn table(data: ReadSignal<Listing>) -> AnyView {
    let head = |title: &'static str, class: &'static str| view! { <th scope="col" class=class>{title}</th> };
    let rows = each(
        data,
        |data| &data.page.items,
        |row| format!("{} {}", row.sandbox.id, row.sandbox.name),
        move |first| {
            row(follow(data, first, |data, first| {
                data.page.items.iter().find(|row| row.sandbox.id == first.sandbox.id)
            }))
        },
    );
    view! {
        <table class="table" aria-label="Sandboxes" hidden=move || data.read().page.items.is_empty()>
            <thead>
                <tr>
                    <th scope="col" class="w-8 pr-0!">{bulk::select_all()}</th>
                    {head("Name", "")}
                    {head("State", "w-28")}
                    {head("Size", "w-20 @max-6xl:hidden")}
                    {head("CPU", "w-42 @max-2xl:hidden")}
                    {head("Memory", "w-40 @max-2xl:hidden")}
                    {head("Disk", "w-24 @max-4xl:hidden")}
                    {head("Access", "w-36 @max-4xl:hidden")}
                    <th scope="col" class="w-10"><span class="sr-only">"Actions"</span></th>
                </tr>
            </thead>
            <tbody>{rows}</tbody>
        </table>
    }
    .into_any()
}

fn row(summary: Memo<SandboxSummary>) -> AnyView {
    let Sandbox { id, name, owner, created_at, .. } = summary.read_untracked().sandbox.clone();
    // A deleted sandbox's name may belong to another by now.
    let deleted = summary.read_untracked().sandbox.status == pols_api::Status::Deleted;
    let address = if deleted { id.to_string() } else { name.clone() };
    let href = paths::sandbox(&address);
    let limits = move || {
        summary.with(|SandboxSummary { sandbox, .. }| {
            format!("{} vCPU, {}", sandbox.cpus, format::bytes(sandbox.memory_bytes))
        })
    };
    let labels = Memo::new(move |_| summary.read().sandbox.labels.clone());
    let labels = move || label_links(&labels.read(), paths::SANDBOXES);
    let actions = actions(summary, &address);
    let disk = move || {
        summary.read().recent.last().map_or_else(no_figure, |now| amount(format::bytes(now.disk_bytes)))
    };
    let link = view! { <a class="hover:underline" href=href>{name.clone()}</a> }.into_any();
    view! {
        <tr class="has-[.pick:checked]:bg-accent/6">
            <td class="pr-0!">{bulk::checkbox(id.as_str(), &name)}</td>
            {name_cell(link, labels.into_any(), owner.name, created_at)}
            <td title=move || summary.read().sandbox.last_error.clone()>
                {move || status_badge(summary.read().sandbox.status)}
            </td>
            <td class=FROM_LARGE title=limits>{move || format::capitalized(summary.read().sandbox.size.as_str())}</td>
            <td class=FROM_SMALL>{move || sparkline(Metric::Cpu, &summary.read().recent)}</td>
            <td class=FROM_SMALL>{move || sparkline(Metric::Memory, &summary.read().recent)}</td>
            <td class=FROM_MEDIUM>{disk}</td>
            <td class=FROM_MEDIUM>{move || access(&summary.read())}</td>
            <td class="pl-0!">{actions}</td>
        </tr>
    }
    .into_any()
}

/// The ways in that are open: published ports, live links, and who is watching now.
fn access(summary: &SandboxSummary) -> AnyView {
    let ports: Vec<String> = summary.ports.iter().map(|port| port.port.to_string()).collect();
    let links = summary.live_links as usize;
    let any_public = summary.ports.iter().any(|port| port.public);
    let marks = [
        (
            if any_public { "icon-[globe]" } else { "icon-[ethernet-port]" },
            ports.len(),
            format!("Published ports: {}", ports.join(", ")),
        ),
        ("icon-[link]", links, format::count(links, "live link", "live links")),
        (
            "icon-[eye] text-accent",
            summary.watchers.len(),
            format!("Watching: {}", summary.watchers.join(", ")),
        ),
    ];
    if marks.iter().all(|mark| mark.1 == 0) {
        return no_figure();
    }
    let mark = |(symbol, count, words): (&'static str, usize, String)| {
        let title = words.clone();
        view! {
            <span class="flex items-center gap-1 tabular-nums" role="img" aria-label=words title=title>
                {icon(symbol)}
                {count.to_string()}
            </span>
        }
    };
    let marks = marks.into_iter().filter(|mark| mark.1 > 0).map(mark).collect_view();
    view! { <div class="flex gap-3 text-muted">{marks}</div> }.into_any()
}

fn actions(summary: Memo<SandboxSummary>, address: &str) -> AnyView {
    let Sandbox { id, name, .. } = summary.read_untracked().sandbox.clone();
    let (desktop, terminal) =
        (paths::sandbox_tab(address, "desktop"), paths::sandbox_tab(address, "terminal"));
    view! {
        <Menu id=format!("menu-{id}") label=format!("Actions for {name}")>
            <LinkButton kind=Kind::MenuItem icon="icon-[monitor]" href=desktop>"Desktop"</LinkButton>
            <LinkButton kind=Kind::MenuItem icon="icon-[square-terminal]" href=terminal>"Terminal"</LinkButton>
            <hr />
            {lifecycle::pause_button(summary, Kind::MenuItem, false)}
            {lifecycle::power_button(summary, Kind::MenuItem, false)}
            <Button
                kind=Kind::DangerMenuItem
                icon="icon-[trash-2]"
                opens=lifecycle::delete_dialog_id(summary)
                unavailable=lifecycle::why_not_change(summary)
            >
                "Delete"
            </Button>
        </Menu>
        {lifecycle::delete_dialog(summary, false)}
    }
    .into_any()
}
