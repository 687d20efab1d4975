//! One changed file, and one line of folded files.

use std::fmt::Write;

use leptos::prelude::*;
use pols_api::{ChangeKind, FileChange, FileKind, Hunk};
use wasm_bindgen::prelude::*;

use crate::{
    format::{self, visible},
    hydration::is_hydrating_view,
    ui::*,
};

pub const HOME: &str = "/home/user";
/// The browser lays out and colours so many at once, and only near the window.
const BLOCK_LINES: usize = 60;

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(js_name = loadHighlighter)]
    fn load_highlighter();
}

/// Colours the code in every diff of the page, now and later.
pub fn use_highlighting() {
    Effect::new(load_highlighter);
}

/// With `~` for the home.
pub fn short(path: &str) -> String {
    match path.strip_prefix(HOME).filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("~{rest}"),
        None => path.to_owned(),
    }
}

pub(super) fn kind_mark(kind: ChangeKind) -> AnyView {
    let symbol = match kind {
        ChangeKind::Added => "icon-[square-plus] text-good",
        ChangeKind::Modified => "icon-[square-dot] text-warn",
        ChangeKind::Deleted => "icon-[square-minus] text-bad",
        ChangeKind::Renamed => "icon-[square-arrow-right] text-accent",
    };
    view! { <span class=symbol role="img" aria-label=format::capitalized(kind.as_str())></span> }.into_any()
}

pub(super) fn line_counts(added: u64, removed: u64) -> AnyView {
    view! {
        <span class="font-mono text-xs whitespace-nowrap">
            <span class="text-good">{format!("+{added}")}</span> " " <span class="text-bad">{format!("−{removed}")}</span>
        </span>
    }
    .into_any()
}

/// `more` stands in place of lines that the answer had no room for.
pub fn file(change: &FileChange, anchor: Option<String>, action: AnyView, more: AnyView) -> AnyView {
    let path = visible(&short(&change.path));
    let from = change.old_path.as_deref().map(|old| format!("{} → ", visible(&short(old))));
    let counts = change.added_lines.zip(change.removed_lines).filter(|counts| *counts != (0, 0));
    let size = change.after.as_ref().or(change.before.as_ref());
    let size =
        size.filter(|state| state.kind == FileKind::File && counts.is_none() && change.old_path.is_none());
    let remarks =
        change.remarks().into_iter().chain(size.map(|state| format::bytes(state.size_bytes).to_string()));
    let remarks = remarks.collect::<Vec<_>>().join(", ");
    // Hydration keeps the server's markup.
    let html = || if is_hydrating_view() { String::new() } else { markup(&change.path, &change.hunks) };
    let lines = (!change.hunks.is_empty()).then(|| view! { <div inner_html=html()></div> });
    view! {
        <article class="changed-file" id=anchor aria-label=path.clone()>
            <header>
                {kind_mark(change.change)}
                <div class="flex min-w-0 flex-1 flex-wrap items-center gap-x-2.5">
                    <h3 class="min-w-0 font-mono text-xs wrap-anywhere"><span class="text-muted">{from}</span> {path.clone()}</h3>
                    {counts.map(|(added, removed)| line_counts(added.into(), removed.into()))}
                    <span class="text-xs text-muted">{remarks}</span>
                </div>
                {action}
            </header>
            {lines}
            {more}
        </article>
    }
    .into_any()
}

/// Changes that can only be read. The folded ones come last.
pub fn list<'a>(changes: impl Iterator<Item = &'a FileChange>) -> AnyView {
    let (many, single): (Vec<_>, Vec<_>) = changes.partition(|change| change.folded.is_some());
    let single =
        single.into_iter().map(|change| file(change, None, ().into_any(), ().into_any())).collect_view();
    let many = (!many.is_empty())
        .then(|| many.into_iter().map(|change| folded(change, ().into_any())).collect_view());
    (single, many.map(|lines| view! { <ul class="card">{lines}</ul> })).into_any()
}

/// Thousands of lines would be slow to hydrate as views. app/js/highlight.ts colours them.
fn markup(path: &str, hunks: &[Hunk]) -> String {
    let escaped = |text: &str| html_escape::encode_double_quoted_attribute(&visible(text)).into_owned();
    let mut html =
        format!("<pols-diff data-name=\"{}\">", escaped(path.rsplit('/').next().unwrap_or_default()));
    for Hunk { old_start, new_start, lines } in hunks {
        let (mut old, mut new) = (u64::from(*old_start), u64::from(*new_start));
        for (index, line) in lines.iter().enumerate() {
            if index % BLOCK_LINES == 0 {
                let opening = if index == 0 { "<div" } else { "</div><div data-goes-on" };
                _ = write!(html, "{opening} style=--lines:{}>", BLOCK_LINES.min(lines.len() - index));
            }
            let mut chars = line.chars();
            let (mark, text) = (chars.next(), escaped(chars.as_str()));
            _ = match mark {
                Some('+') => write!(html, "<ins><code data-new={new}>{text}</code></ins>"),
                Some('-') => write!(html, "<del data-old={old}><code>{text}</code></del>"),
                Some(' ') => write!(html, "<p data-old={old}><code data-new={new}>{text}</code></p>"),
                _ => write!(html, "<p><i>{text}</i></p>"),
            };
            old += u64::from(matches!(mark, Some('-' | ' ')));
            new += u64::from(matches!(mark, Some('+' | ' ')));
        }
        html += if lines.is_empty() { "" } else { "</div>" };
    }
    html + "</pols-diff>"
}

/// Nothing for a change that stands for one file.
pub fn folded(change: &FileChange, action: AnyView) -> AnyView {
    let Some(folded) = &change.folded else { return ().into_any() };
    let more = (folded.omitted_packages > 0).then(|| format!("and {} more", folded.omitted_packages));
    let packages = folded.packages.iter().map(|package| visible(&package.to_string())).chain(more);
    let packages = packages.map(|package| view! { <li>{package}</li> }).collect_view();
    view! {
        <li class="row gap-y-1 first:border-t-0">
            {icon("icon-[package] text-faint")}
            <span class="font-medium">{folded.kind.title()}</span>
            <span class="min-w-0 font-mono text-xs wrap-anywhere">{visible(&short(&change.path))}</span>
            <span class="mr-auto text-xs text-muted">{folded.counts()}</span>
            {action}
            <ul class="flex basis-full flex-wrap gap-x-4 font-mono text-xs text-muted wrap-anywhere not-has-[li]:hidden">{packages}</ul>
        </li>
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_names_stay_text_and_are_numbered_on_each_side() {
        let lines = [" a", "-<b>&", "+\u{202e}c\r", "\\ No newline", " d"].map(String::from).to_vec();
        assert_eq!(
            markup("/x/\"><i>", &[Hunk { old_start: 4, new_start: 9, lines }]),
            "<pols-diff data-name=\"&quot;&gt;&lt;i&gt;\"><div style=--lines:5><p data-old=4><code data-new=9>a</code></p>\
             <del data-old=5><code>&lt;b&gt;&amp;</code></del><ins><code data-new=10>&lt;U+202E&gt;c␍</code></ins>\
             <p><i> No newline</i></p><p data-old=6><code data-new=11>d</code></p></div></pols-diff>"
        );
    }
}
