use leptos::{ev, prelude::*};
use pols_api::Status;

use super::{Listing, Row, bulk, data::Access, each_row, now};
use crate::{
    format,
    pages::lifecycle::{self, Lifecycle},
    paths,
    ui::*,
};

pub(super) fn table(data: ReadSignal<Listing>) -> AnyView {
    let head = |title: &'static str, class: &'static str| view! { <th scope="col" class=class>{title}</th> };
    view! {
        <table class="table work-table" aria-label="Sandboxes" hidden=move || data.read().rows.is_empty()>
            <thead>
                <tr>
                    <th scope="col" class="w-8">{bulk::select_all()}</th>
                    {head("Name", "w-[22%]")}
                    {head("State", "w-30")}
                    {head("Now", "")}
                    {head("Changed", "w-22")}
                    {head("Access", "w-32")}
                    {head("Use", "w-36")}
                    <th scope="col" class="w-11"><span class="sr-only">"Actions"</span></th>
                </tr>
            </thead>
            <tbody>{each_row(data, row)}</tbody>
        </table>
    }
    .into_any()
}

fn row(row: Memo<Row>) -> AnyView {
    let Lifecycle { id, name, status, .. } = row.read_untracked().lifecycle.clone();
    // A deleted sandbox's name may belong to another by now.
    let address = if status == Status::Deleted { id.to_string() } else { name.clone() };
    let (step, pushed_count) = now::follow_work(row);
    // Each sample changes the row. These keep the cells that it does not touch as they are.
    let state = Memo::new(move |_| row.with(|row| (row.lifecycle.status, row.work.clone())));
    let facts = Memo::new(move |_| row.with(|row| (row.labels.clone(), row.access.clone())));
    let count =
        Memo::new(move |_| pushed_count.get().or(row.read().changed_files).filter(|count| *count > 0));

    let (href, changes) = (paths::sandbox(&address), paths::sandbox_tab(&address, "changes"));
    let (checkbox, menu) = (bulk::checkbox(id.as_str(), &name), menu(row, address.clone()));
    let changed = move || {
        match count.get() {
        Some(count) => view! { <a class="leading-6 whitespace-nowrap hover:underline" href=changes.clone()>{format::count(count as usize, "file", "files")}</a> }.into_any(),
        None => no_figure(),
    }
    };
    let usage = move || {
        let Row { cpu, memory_bytes, .. } = &*row.read();
        (
            sparkline(Metric::Cpu, cpu.clone()),
            memory_bytes.map(|bytes| view! { <p class="pl-12">{amount(format::bytes(bytes))}</p> }),
        )
    };
    view! {
        <tr>
            <td>{checkbox}</td>
            <td>
                <a class="block truncate leading-6 font-medium hover:underline" href=href>{name}</a>
                <div class="flex flex-wrap items-center gap-x-2 text-xs text-muted">
                    <span class="truncate">{row.read_untracked().owner.clone()}</span>
                    {move || label_links(&facts.read().0, paths::SANDBOXES)}
                </div>
            </td>
            <td>{move || state.with(|(status, now)| now::badge(*status, now))}</td>
            <td>{move || state.with(|(status, now)| now::lines(&address, *status, now, step.read().as_ref()))}</td>
            <td>{changed}</td>
            <td>{move || access(&facts.read().1)}</td>
            <td class="text-xs">{usage}</td>
            <td>{menu}</td>
        </tr>
    }
    .into_any()
}

/// The ways in that are open: published ports, live links, and who is watching now.
fn access(Access { ports, links, watchers }: &Access) -> AnyView {
    const SHOWN_PORTS: usize = 2;
    if ports.is_empty() && *links == 0 && watchers.is_empty() {
        return no_figure();
    }
    let mark = |symbol: &'static str, count: usize, words: String| {
        let title = words.clone();
        (count > 0).then(|| view! { <span role="img" aria-label=words title=title>{icon(symbol)} {count.to_string()}</span> })
    };
    let more = ports.len().saturating_sub(SHOWN_PORTS);
    view! {
        <div class="flex flex-wrap gap-x-2.5 text-xs/6 text-muted tabular-nums *:flex *:items-center *:gap-1">
            {ports.iter().take(SHOWN_PORTS).map(|(port, url, is_public)| port_link(*port, url, *is_public)).collect_view()}
            {mark("icon-[plus]", more, format::count(more, "more port", "more ports"))}
            {mark("icon-[link]", *links as usize, format::count(*links as usize, "live link", "live links"))}
            {mark("icon-[eye] text-accent", watchers.len(), format!("Watching: {}", watchers.join(", ")))}
        </div>
    }
    .into_any()
}

/// Its items are built when it is first opened, since fifty of them would slow the page's start.
fn menu(row: Memo<Row>, address: String) -> AnyView {
    let Lifecycle { id, name, .. } = row.read_untracked().lifecycle.clone();
    let was_opened = RwSignal::new(false);
    let state = move || Memo::new(move |_| row.read().lifecycle.clone());
    let items = move || {
        let (state, [desktop, terminal]) =
            (state(), ["desktop", "terminal"].map(|tab| paths::sandbox_tab(&address, tab)));
        view! {
            <LinkButton kind=Kind::MenuItem icon="icon-[monitor]" href=desktop>"Desktop"</LinkButton>
            <LinkButton kind=Kind::MenuItem icon="icon-[square-terminal]" href=terminal>"Terminal"</LinkButton>
            <hr />
            {lifecycle::pause_button(state, Kind::MenuItem, false)}
            {lifecycle::power_button(state, Kind::MenuItem, false)}
            <Button kind=Kind::DangerMenuItem icon="icon-[trash-2]" opens=lifecycle::delete_dialog_id(state) unavailable=lifecycle::why_not_change(state)>
                "Delete"
            </Button>
        }
        .into_any()
    };
    view! {
        <div class="needs-script" on:click=move |_: ev::MouseEvent| was_opened.set(true)>
            <Menu id=format!("menu-{id}") label=format!("Actions for {name}")>{when(move || was_opened.get(), items)}</Menu>
        </div>
        {when(move || was_opened.get(), move || lifecycle::delete_dialog(state(), false))}
    }
    .into_any()
}
