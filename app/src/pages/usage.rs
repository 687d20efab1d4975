//! Running time and its cost, a month at a time.

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Change, DayUsage, Price, SandboxUsage, Usage};

use super::use_query_value;
use crate::{boot::use_now, error::Error, format, load::load, paths, ui::*};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

#[server(prefix = "/fn", endpoint = "usage_page", input = Json)]
async fn usage_page(month: String, #[server(default)] label: String) -> Result<Usage, Error> {
    crate::server::run(|control, actor| async move {
        control
            .metering
            .usage(&actor, pols_api::UsageQuery { month: Some(month), label: read_selector(&label)? })
            .await
    })
    .await
}

/// Counted from January of the year zero.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Month(usize);

impl Month {
    /// From text that begins like "2030-01".
    fn of(text: &str) -> Self {
        let number = |range| text.get(range).and_then(|digits: &str| digits.parse().ok()).unwrap_or(1usize);
        Self(number(0..4) * 12 + number(5..7).saturating_sub(1))
    }

    fn name(self) -> &'static str {
        MONTHS[self.0 % 12]
    }

    fn address(self, path: &str, label: &str) -> String {
        paths::with_query(
            &format!("{path}?month={}-{:02}", self.0 / 12, self.0 % 12 + 1),
            &[("label", label)],
        )
    }
}

#[component]
pub fn UsagePage() -> impl IntoView {
    let [month, label] = ["month", "label"].map(use_query_value);
    load(
        move || usage_page(month.get(), label.get()),
        |change| matches!(change, Change::Samples | Change::Sandbox { .. }),
        page,
    )
}

fn page(usage: ReadSignal<Usage>) -> AnyView {
    const COLUMNS: &[(&str, &str)] = &[
        ("Sandbox", ""),
        ("Owner", "w-1/5 @max-2xl:hidden"),
        ("Size", "w-28 @max-2xl:hidden"),
        ("Running time", "w-28 text-right @2xl:w-36"),
        ("Paused", "w-28 text-right @max-4xl:hidden"),
        ("Checkpoints", "w-28 text-right @max-4xl:hidden"),
        ("Cost", "w-20 text-right @2xl:w-32"),
    ];
    let (now, label) = (use_now(), use_query_value("label"));
    let month = move || Month::of(&usage.read().month);
    let earlier =
        Signal::derive(move || Month(month().0.saturating_sub(1)).address(paths::USAGE, &label.read()));
    let later = Signal::derive(move || Month(month().0 + 1).address(paths::USAGE, &label.read()));
    let has_later = move || month() < Month::of(&now.read().to_string());
    let is_empty = move || usage.read().sandboxes.is_empty();
    let none = || {
        view! { <EmptyState icon="icon-[chart-column]" title="Nothing ran in this month" text="A stopped sandbox is not metered." /> }.into_any()
    };
    let rows =
        move || usage.with(|usage| usage.sandboxes.iter().map(|sandbox| row(usage, sandbox)).collect_view());
    view! {
        <div class="page">
            <PageHeader title="Usage" about="Running time, metered by the second. Months are in UTC.">
                <LinkButton href=earlier icon="icon-[chevron-left]" label="Previous month" />
                <p class="min-w-28 text-center font-medium">{move || format!("{} {}", month().name(), month().0 / 12)}</p>
                {when(has_later, move || view! { <LinkButton href=later icon="icon-[chevron-right]" label="Next month" /> }.into_any())}
                {when(move || !has_later(), || {
                    view! { <Button icon="icon-[chevron-right]" label="Next month" unavailable="It has not begun." /> }.into_any()
                })}
                <a class="btn ml-2" href=move || month().address(paths::USAGE_CSV, &label.read()) download="" data-palette="Export usage as CSV">
                    {icon("icon-[download]")}
                    "Export CSV"
                </a>
            </PageHeader>
            <FilterForm path=paths::USAGE names=&["month", "label"]>{hidden("month", use_query_value("month").get_untracked())} {label_filter()}</FilterForm>
            {move || summary(&usage.read())}
            <div class="card">
                <table class="table" aria-label="Usage by sandbox" hidden=is_empty>{table_head(COLUMNS)} <tbody>{rows}</tbody></table>
                {when(is_empty, none)}
            </div>
            <p class="text-xs text-muted">{move || prices(&usage.read())}</p>
        </div>
    }
    .into_any()
}

/// A month that cost less than one unit needs more decimals to show anything.
fn cost(usage: &Usage, micros: u64) -> String {
    format::money(micros, &usage.currency, if (1..1_000_000).contains(&usage.cost_micros) { 4 } else { 2 })
}

fn summary(usage: &Usage) -> AnyView {
    let month = Month::of(&usage.month).name();
    let longest = usage.days.iter().map(|day| day.running_seconds).max().unwrap_or(0);
    let bar = |(index, &DayUsage { running_seconds, cost_micros }): (usize, &DayUsage)| {
        let day = index + 1;
        let words =
            format!("{day} {month}: {}, {}", format::duration(running_seconds), cost(usage, cost_micros));
        let height = format!("height:{}%", (running_seconds * 100).div_ceil(longest.max(1)));
        let title = words.clone();
        view! {
            <div class="flex min-w-0 flex-1 flex-col items-center" role="img" aria-label=words title=title>
                <div class="flex h-32 w-full items-end border-b border-line-strong px-[12%] hover:bg-hover">
                    <div class="w-full rounded-t-xs bg-accent-solid" style=height></div>
                </div>
                <span class="mt-1.5 h-4 text-xs text-muted">{(day == 1 || day % 5 == 0).then(|| day.to_string())}</span>
            </div>
        }
    };
    let bars = usage.days.iter().enumerate().map(bar).collect_view();
    let figure = |title: &'static str, figure: String| {
        view! {
            <div>
                <dt class="font-medium text-muted">{title}</dt>
                <dd class="mt-0.5 text-2xl font-semibold tracking-tight tabular-nums">{figure}</dd>
            </div>
        }
    };
    view! {
        <section class="card p-4" aria-label="Totals">
            <dl class="flex flex-wrap gap-x-12 gap-y-3">
                {figure("Cost", cost(usage, usage.cost_micros))}
                {figure("Running time", format::duration(usage.running_seconds))}
            </dl>
            <p class="mt-3 mb-0.5 text-right text-xs text-muted">{format!("Busiest day: {}", format::duration(longest))}</p>
            <div class="flex border-t" role="group" aria-label="Running time by day">{bars}</div>
        </section>
    }
    .into_any()
}

fn row(usage: &Usage, sandbox: &SandboxUsage) -> AnyView {
    let SandboxUsage {
        sandbox_id,
        name,
        labels,
        owner,
        size,
        running_seconds,
        paused_seconds,
        checkpoint_bytes,
        cost_micros,
    } = sandbox.clone();
    view! {
        <tr class="*:h-10!">
            <td class="max-w-0 py-2! font-medium">
                <div class="flex flex-wrap items-center gap-x-2">
                    <a class="truncate hover:underline" href=paths::sandbox(sandbox_id.as_str())>{name}</a>
                    {label_links(&labels, paths::USAGE)}
                </div>
            </td>
            <td class="max-w-0 truncate text-muted @max-2xl:hidden">{owner.name}</td>
            <td class="@max-2xl:hidden">{format::capitalized(size.as_str())}</td>
            <td class="text-right whitespace-nowrap tabular-nums">{format::duration(running_seconds)}</td>
            <td class="text-right whitespace-nowrap text-muted tabular-nums @max-4xl:hidden">{format::duration(paused_seconds)}</td>
            <td class="text-right whitespace-nowrap text-muted tabular-nums @max-4xl:hidden">{format::bytes(checkpoint_bytes).to_string()}</td>
            <td class="text-right whitespace-nowrap tabular-nums">{cost(usage, cost_micros)}</td>
        </tr>
    }
    .into_any()
}

fn prices(usage: &Usage) -> String {
    let price = |&Price { size, micros_per_hour }: &Price| {
        let exact =
            (2..6).find(|decimals| micros_per_hour.is_multiple_of(10u64.pow(6 - decimals))).unwrap_or(6);
        format!("{size} {}", format::money(micros_per_hour, &usage.currency, exact))
    };
    let prices: Vec<String> = usage.prices.iter().map(price).collect();
    format!(
        "Today's prices for an hour: {}. Other sizes pay their share, and a paused sandbox for the memory that it holds. A run keeps the price that held when it started.",
        prices.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn months_step_across_the_new_year() {
        let january = Month::of("2030-01-31T09:00:00Z");
        assert_eq!(january.name(), "January");
        assert_eq!(Month(january.0 - 1).address("/usage", ""), "/usage?month=2029-12");
    }
}
