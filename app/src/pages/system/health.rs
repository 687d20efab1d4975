//! The host's capacity, and the checks of `pols-server doctor`.

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Check, CheckStatus, ServerStatus};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, ui::*};

#[server(prefix = "/fn", endpoint = "server_status", input = Json)]
pub(super) async fn server_health() -> Result<ServerStatus, Error> {
    server::run(|control, actor| async move { control.health.server_status(&actor).await }).await
}

pub(super) fn card(status: ReadSignal<ServerStatus>) -> AnyView {
    let checks = Memo::new(move |_| status.read().checks.clone());
    let rows = move |passed: bool| {
        move || {
            checks
                .get()
                .into_iter()
                .filter(|check| (check.status == CheckStatus::Ok) == passed)
                .map(row)
                .collect_view()
        }
    };
    let summary = move || {
        let passed = checks.read().iter().filter(|check| check.status == CheckStatus::Ok).count();
        format!("{passed} of {} checks passed", checks.read().len())
    };
    view! {
        <Card title="Server">
            {move || facts(&status.read())}
            <ul aria-label="Checks that need attention" class="border-t empty:hidden">{rows(false)}</ul>
            <details class="border-t">
                <summary class="cursor-pointer px-4 py-3 font-medium">{summary}</summary>
                <ul class="border-t">{rows(true)}</ul>
            </details>
        </Card>
    }
    .into_any()
}

fn facts(status: &ServerStatus) -> AnyView {
    let host = status.capacity;
    let room = |available: u64, total: u64| {
        view! {
            <div class="max-w-64">
                {format!("{} available of {}", format::bytes(available), format::bytes(total))}
                {meter(total.saturating_sub(available), total)}
            </div>
        }
    };
    view! {
        <dl class="facts">
            {fact("Version", status.version.clone())}
            {fact("Address", status.public_url.clone())}
            {fact("Started", relative_time(status.started_at))}
            {fact("Sandboxes", format!("{} running, {} spare", status.running_sandboxes, status.spares))}
            {fact("CPUs", host.cpus.to_string())}
            {fact("Memory", room(host.memory_available_bytes, host.memory_bytes))}
            {fact("Disk", room(host.disk_available_bytes, host.disk_bytes))}
        </dl>
    }
    .into_any()
}

fn row(Check { name, status, detail, fix }: Check) -> AnyView {
    let (tone, word) = match status {
        CheckStatus::Ok => (Tone::Good, "Passed"),
        CheckStatus::Warn => (Tone::Warn, "Warning"),
        CheckStatus::Fail => (Tone::Bad, "Failed"),
    };
    view! {
        <li class="row flex-nowrap items-start py-3">
            <div class="min-w-0 flex-1 wrap-anywhere">
                <h3 class="font-medium">{format::capitalized(&name)}</h3>
                <p class="text-muted">{prose(&detail)}</p>
                {fix.map(|fix| view! { <p class="mt-1">"Fix: " {prose(&fix)}</p> })}
            </div>
            <Badge tone>{word}</Badge>
        </li>
    }
    .into_any()
}
