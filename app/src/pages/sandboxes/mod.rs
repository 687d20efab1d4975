//! The list of sandboxes, with what is going on in each.

mod bulk;
mod data;
mod filter;
mod now;
mod table;
mod wall;

use data::{Listing, Row, Totals, sandboxes_page};
use filter::Filter;
use leptos::prelude::*;
use pols_api::Change;

use super::{agents, create, first_run, image::image_banner, lifecycle::Lifecycle, quota};
use crate::{load::load, paths, ui::*};

#[component]
pub fn SandboxesPage() -> impl IntoView {
    // Else the browser may paint a page without rows, and then lay it out again with them.
    #[cfg(feature = "ssr")]
    view! { <leptos_meta::Link rel="expect" href="#list-end" blocking="render" /> }.to_html();
    let filter = Filter::from_address();
    let list = load(
        move || sandboxes_page(filter.get()),
        |change| {
            matches!(
                change,
                Change::Sandbox { .. } | Change::Samples | Change::Image | Change::Agents | Change::Inbox
            )
        },
        move |data| listing(data, filter),
    );
    (list, view! { <span id="list-end" hidden></span> }, create::dialogs())
}

/// One `view` for each row, which follows it for as long as it has its name.
fn each_row(data: ReadSignal<Listing>, view: fn(Memo<Row>) -> AnyView) -> AnyView {
    let row = move |first: &Row| {
        view(follow(data, first, |data, first| {
            data.rows.iter().find(|row| row.lifecycle.id == first.lifecycle.id)
        }))
    };
    each(data, |data| &data.rows, |row| format!("{} {}", row.lifecycle.id, row.lifecycle.name), row)
}

fn listing(data: ReadSignal<Listing>, filter: Memo<Filter>) -> AnyView {
    let progress = Memo::new(move |_| data.read().first_run.clone());
    let is_empty = move || data.read().totals.sandboxes == 0 && filter.read().hides_nothing();
    let unavailable = (!data.read().may_create).then_some("Viewers cannot create sandboxes.");
    let operator = data.read().operator;
    view! {
        <div class="page">
            <PageHeader title="Sandboxes">
                <Button icon="icon-[plus]" opens=create::DIALOG palette="New sandbox" unavailable>"New sandbox"</Button>
                <Button kind=Kind::Primary icon="icon-[bot]" opens=agents::START_DIALOG palette="Start an agent" unavailable>"Start an agent"</Button>
            </PageHeader>
            {image_banner(Signal::derive(move || data.read().image.clone()), operator)}
            {first_run::checklist(progress)}
            {when(move || is_empty() && progress.read().is_none(), move || welcome(&data.read().origin, unavailable))}
            {when(move || !is_empty(), move || sandboxes(data, filter))}
        </div>
    }
    .into_any()
}

fn sandboxes(data: ReadSignal<Listing>, filter: Memo<Filter>) -> AnyView {
    let pages = move || {
        let (filter, next) = (filter.get(), data.read().next_cursor.clone());
        pager((!filter.cursor.is_empty()).then(|| filter.address("")), next.map(|next| filter.address(&next)))
    };
    let is_wall = move || filter.read().view == "wall";
    let no_match = || {
        view! {
            <EmptyState icon="icon-[search-x]" title="No sandboxes match" text="Try another name, label or state.">
                <LinkButton href=paths::SANDBOXES>"Show all sandboxes"</LinkButton>
            </EmptyState>
        }
        .into_any()
    };
    view! {
        {totals(Memo::new(move |_| data.read().totals.clone()))}
        {move || data.read().quota.as_ref().map(quota::reminder)}
        <div class="group/list grid grid-cols-1 gap-3">
            {filter::form(filter)}
            {when(is_wall, move || wall::wall(data))}
            <div class="card" hidden=move || is_wall() && !data.read().rows.is_empty()>
                {when(move || !is_wall(), move || table::table(data))}
                {when(move || data.read().rows.is_empty(), no_match)}
            </div>
            {pages}
            {move || deleted(&data.read().deleted)}
            {bulk::bar(data)}
        </div>
    }
    .into_any()
}

fn deleted(sandboxes: &[Lifecycle]) -> Option<AnyView> {
    let link = |Lifecycle { id, name, .. }: &Lifecycle| {
        view! { <a class="link leading-6" href=paths::sandbox_tab(id.as_str(), "history")>{name.clone()}</a> }
    };
    let links = (!sandboxes.is_empty()).then(|| sandboxes.iter().map(link).collect_view())?;
    Some(view! { <p class="flex flex-wrap items-center gap-x-3 text-muted">"Deleted, with their history:" {links}</p> }.into_any())
}

fn totals(totals: Memo<Totals>) -> AnyView {
    let tile = move |title: &'static str, read: fn(&Totals) -> (AnyView, String)| {
        let content = move || {
            let (figure, note) = read(&totals.read());
            view! { <span class="text-lg font-semibold tracking-tight tabular-nums">{figure}</span> <span class="text-xs text-muted">{note}</span> }
        };
        view! {
            <div class="bg-surface px-4 py-2.5">
                <dt class="text-xs font-medium text-muted">{title}</dt>
                <dd class="flex flex-wrap items-baseline gap-x-2">{content}</dd>
            </div>
        }
        .into_any()
    };
    fn beside(count: u32, others: u32, state: &str) -> (AnyView, String) {
        (
            count.to_string().into_any(),
            if others == 0 { String::new() } else { format!("and {others} {state}") },
        )
    }
    fn usage(metric: Metric, (used, limit, whose): &(u64, u64, String)) -> (AnyView, String) {
        (amount(metric.amount(*used)), format!("of {} {whose}", metric.amount(*limit)))
    }
    view! {
        <section aria-label="Totals">
            <dl class="grid grid-cols-2 gap-px overflow-hidden rounded-lg border bg-line @4xl:grid-cols-4">
                {tile("Waiting for you", |now| beside(now.needing_a_person, now.working_agents, "at work"))}
                {tile("Running", |now| beside(now.running, now.sandboxes.saturating_sub(now.running), "not running"))}
                {tile("CPU", |now| usage(Metric::Cpu, &now.cpu_millicores))}
                {tile("Memory", |now| usage(Metric::Memory, &now.memory_bytes))}
            </dl>
        </section>
    }
    .into_any()
}

fn welcome(origin: &str, unavailable: Option<&'static str>) -> AnyView {
    let login = format!("pols login --url {origin}");
    view! {
        <div class="card">
            <EmptyState
                icon="icon-[box]"
                title="No sandboxes"
                text="A sandbox is a Linux machine for an agent, with a desktop and terminals that you can watch, take over and share."
            >
                <Button kind=Kind::Primary opens=create::DIALOG unavailable>"Create a sandbox"</Button>
                <LinkButton href=paths::with_query(paths::SANDBOXES, &[("status", "deleted")])>"Show deleted ones"</LinkButton>
            </EmptyState>
            <div class="rounded-b-lg border-t bg-subtle px-4 py-6">
                <div class="mx-auto grid max-w-sm gap-2">
                    <p class="mb-1 text-center text-muted">"Or from a terminal"</p>
                    <CopyField label="Login command" text=login />
                    <CopyField label="Create command" text="pols new my-sandbox" />
                </div>
            </div>
        </div>
    }
    .into_any()
}
