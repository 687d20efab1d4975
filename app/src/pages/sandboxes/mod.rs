//! The list of sandboxes.

mod bulk;
mod filter;
mod table;
mod wall;

use filter::Filter;
use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Change, ImageStatus, OrgStats, Page, QuotaStatus, SandboxSummary};
use serde::{Deserialize, Serialize};

use super::{create, first_run, image::image_banner, quota};
use crate::{error::Error, load::load, paths, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Listing {
    page: Page<SandboxSummary>,
    totals: OrgStats,
    quota: Option<QuotaStatus>,
    image: ImageStatus,
    may_create: bool,
    operator: bool,
    origin: String,
    first_run: Option<first_run::Progress>,
}

#[server(prefix = "/fn", endpoint = "sandboxes_page", input = Json)]
async fn sandboxes_page(filter: Filter) -> Result<Listing, Error> {
    crate::server::run(|control, actor| async move {
        let identity = control.accounts.identity(&actor).await?;
        let is_whole = filter.hides_nothing();
        let page = control.sandboxes.list_summaries(&actor, filter.try_into()?).await?;
        Ok(Listing {
            first_run: first_run::read(&control, &actor, page.items.first()).await?.filter(|_| is_whole),
            page,
            totals: control.stats.org_stats(&actor).await?,
            quota: control.quotas.quota_status_if_limited(&actor).await?,
            image: control.images.image_status(&actor).await?,
            may_create: identity.role >= pols_api::Role::Member,
            operator: identity.operator,
            origin: control.site().origin().to_owned(),
        })
    })
    .await
}

#[component]
pub fn SandboxesPage() -> impl IntoView {
    let filter = Filter::from_address();
    let list = load(
        move || sandboxes_page(filter.get()),
        |change| matches!(change, Change::Sandbox { .. } | Change::Samples | Change::Image | Change::Agents),
        move |data| listing(data, filter),
    );
    (list, create::dialog())
}

fn listing(data: ReadSignal<Listing>, filter: Memo<Filter>) -> AnyView {
    let progress = Memo::new(move |_| data.read().first_run.clone());
    let is_empty = move || data.read().totals.sandboxes == 0 && filter.read().hides_nothing();
    let unavailable = (!data.read().may_create).then_some("Viewers cannot create sandboxes.");
    let operator = data.read().operator;
    view! {
        <div class="page">
            <PageHeader title="Sandboxes">
                <Button kind=Kind::Primary icon="icon-[plus]" opens=create::DIALOG palette="New sandbox" unavailable>
                    "New sandbox"
                </Button>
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
        let (filter, next) = (filter.get(), data.read().page.next_cursor.clone());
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
        {move || totals(&data.read().totals)}
        {move || data.read().quota.as_ref().map(quota::reminder)}
        <div class="group/list grid grid-cols-1 gap-3">
            {filter::form(filter)}
            {when(is_wall, move || wall::wall(data))}
            <div class="card" hidden=move || is_wall() && !data.read().page.items.is_empty()>
                {when(move || !is_wall(), move || table::table(data))}
                {when(move || data.read().page.items.is_empty(), no_match)}
            </div>
            {pages}
            {bulk::bar(data)}
        </div>
    }
    .into_any()
}

fn totals(totals: &OrgStats) -> AnyView {
    let tile = |title: &'static str, figure: AnyView, of: String, used: u64, limit: u64| {
        view! {
            <div class="bg-surface p-4">
                <dt class="font-medium text-muted">{title}</dt>
                <dd class="mt-0.5">
                    <div class="mb-3 flex items-baseline justify-between gap-x-2 @max-md:flex-col">
                        <span class="text-2xl font-semibold tracking-tight tabular-nums">{figure}</span>
                        <span class="text-xs text-muted tabular-nums">{format!("of {of}")}</span>
                    </div>
                    {meter(used, limit)}
                </dd>
            </div>
        }
    };
    let usage = |metric: Metric, used: u64, limit: u64| {
        tile(metric.title(), amount(metric.amount(used)), metric.amount(limit).to_string(), used, limit)
    };
    let running = totals.running.to_string().into_any();
    view! {
        <section aria-label="Totals">
            // The first meter never warns: nothing is wrong when every sandbox runs.
            <dl class="grid grid-cols-2 gap-px overflow-hidden rounded-lg border bg-line @3xl:grid-cols-4 [&>:first-child_.meter>span]:bg-accent">
                {tile("Running", running, totals.sandboxes.to_string(), totals.running.into(), totals.sandboxes.into())}
                {usage(Metric::Cpu, totals.cpu_millicores.into(), totals.cpu_limit_millicores.into())}
                {usage(Metric::Memory, totals.memory_bytes, totals.memory_limit_bytes)}
                {usage(Metric::Disk, totals.disk_bytes, totals.disk_limit_bytes)}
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
