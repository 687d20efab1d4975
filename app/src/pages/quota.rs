//! How much of its quota an org uses.

use leptos::prelude::*;
use pols_api::QuotaStatus;

use crate::{format, ui::*};

/// The parts that have no limit are shown only if `all`.
pub(super) fn meters(status: &QuotaStatus, all: bool) -> AnyView {
    let QuotaStatus {
        quota,
        running_sandboxes,
        memory_bytes,
        disk_bytes,
        checkpoint_bytes,
        spent_micros,
        currency,
    } = status;
    let part = |title: &'static str, used: u64, limit: Option<u64>, words: &dyn Fn(u64) -> String| {
        let (used_words, of) = (
            words(used),
            limit.map_or_else(|| ", no limit".to_owned(), |limit| format!(" of {}", words(limit))),
        );
        let full = limit.is_some_and(|limit| used >= limit);
        (all || limit.is_some()).then(|| view! {
            <div class="min-w-0">
                <dt class="flex h-5.5 items-center gap-2 text-xs font-medium text-muted">
                    {title}
                    {full.then(|| view! { <Badge tone=Tone::Warn>"Full"</Badge> })}
                </dt>
                <dd>
                    <p class="mb-1.5 tabular-nums"><span class="font-medium">{used_words}</span> <span class="text-muted">{of}</span></p>
                    {limit.map(|limit| meter(used, limit))}
                </dd>
            </div>
        })
    };
    let bytes = |count| format::bytes(count).to_string();
    let parts = vec![
        part("Running", *running_sandboxes, quota.running_sandboxes, &|count| count.to_string()),
        part("Memory", *memory_bytes, quota.memory_bytes, &bytes),
        part("Disk", *disk_bytes, quota.disk_bytes, &bytes),
        part("This month", *spent_micros, quota.monthly_budget_micros, &|micros| {
            format::money(micros, currency, 2)
        }),
    ];
    let checkpoints = (all && *checkpoint_bytes > 0).then(|| {
        view! { <p class="mt-1 text-xs text-muted">{format!("The disk includes {} for checkpoints.", bytes(*checkpoint_bytes))}</p> }
    });
    view! { <dl class="grid grid-cols-[repeat(auto-fit,minmax(8rem,1fr))] gap-x-6 gap-y-3">{parts}</dl> {checkpoints} }
        .into_any()
}

/// For the places where sandboxes are made.
pub(super) fn reminder(status: &QuotaStatus) -> AnyView {
    view! {
        <section class="flex flex-wrap gap-x-8 gap-y-3 rounded-lg border bg-subtle px-4 py-3" aria-label="Quota">
            <div class="shrink-0">
                <h2 class="font-medium">"Quota"</h2>
                <p class="text-xs text-muted">"Sandboxes count at their full size."</p>
            </div>
            <div class="flex-1 basis-96">{meters(status, false)}</div>
        </section>
    }
    .into_any()
}
