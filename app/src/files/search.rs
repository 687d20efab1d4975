//! Finding files by their names and by what they hold.

use leptos::{ev, prelude::*, server_fn::codec::Json};
use leptos_router::hooks::use_navigate;
use pols_api::{FileMatch, FileMatches, LinkId};
use serde::{Deserialize, Serialize};

use super::{Files, address};
use crate::{browser, changes::file::short, error::Error, format, paths, screen::run_while_mounted, ui::*};

/// The name in the query.
pub const FIND: &str = "find";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Found {
    /// The folder and the text that it answers.
    asked: (String, String),
    names: FileMatches,
    lines: FileMatches,
}

#[cfg(feature = "ssr")]
pub async fn find(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    folder: &str,
    text: &str,
) -> pols_control::Result<Found> {
    let both = pols_api::SearchFiles { path: folder.to_owned(), ignore_case: true, ..Default::default() };
    let literal: String =
        text.chars().flat_map(|c| "?[]{}\\".contains(c).then_some('\\').into_iter().chain([c])).collect();
    let glob = if text.contains('*') { literal } else { format!("**/*{literal}*") };
    let (names, lines) = tokio::try_join!(
        control.files.search_files(actor, sandbox, pols_api::SearchFiles { glob, ..both.clone() }),
        control.files.search_files(
            actor,
            sandbox,
            pols_api::SearchFiles { pattern: text.to_owned(), literal: true, ..both.clone() }
        ),
    )?;
    Ok(Found { asked: (folder.to_owned(), text.to_owned()), names, lines })
}

#[server(prefix = "/fn", endpoint = "search_files", input = Json)]
async fn search_files(
    sandbox: String,
    link: Option<LinkId>,
    folder: String,
    text: String,
) -> Result<Found, Error> {
    crate::server::run_by(link, |control, actor| async move {
        find(&control, &actor, &sandbox, &folder, &text).await
    })
    .await
}

/// It searches on Enter, since each search reads every file and is recorded.
pub fn form(files: Files, text: Memo<String>) -> AnyView {
    let navigate = use_navigate();
    let submit = move |event: ev::SubmitEvent| {
        event.prevent_default();
        let typed = browser::find("#find")
            .map(|field| wasm_bindgen::JsCast::unchecked_into::<web_sys::HtmlInputElement>(field).value());
        let address = paths::with_query(
            &address::page(&untrack(|| files.folder()), ""),
            &[(FIND, &typed.unwrap_or_default())],
        );
        navigate(&(window().location().pathname().unwrap_or_default() + &address), Default::default());
    };
    view! {
        <form class="relative flex shrink-0 items-center p-2 @3xl:h-13 @3xl:border-b" role="search" aria-label="Files" on:submit=submit>
            <input type="hidden" name="path" value=move || files.folder() />
            {icon("icon-[search] pointer-events-none absolute left-4.5 text-faint")}
            <input id="find" class="input pl-8" type="search" name=FIND value=text aria-label="Search names and contents" placeholder="Search this folder" autocomplete="off" spellcheck="false" />
        </form>
    }
    .into_any()
}

/// `first` is what the server has found, if it rendered this page.
pub fn results(files: Files, text: Memo<String>, first: Option<Found>) -> AnyView {
    let asked = Memo::new(move |_| (files.folder(), text.get()));
    let found = RwSignal::new(first.map(Ok::<_, Error>));
    Effect::new(move |before: Option<()>| {
        files.refreshes.track();
        let ((folder, text), target) = (asked.get(), files.target.get_value());
        let is_answered =
            matches!(&*found.read_untracked(), Some(Ok(found)) if found.asked == asked.get_untracked());
        if !text.is_empty() && (before.is_some() || !is_answered) {
            found.set(None);
            run_while_mounted(async move {
                found.set(Some(search_files(target.sandbox, target.link, folder, text).await))
            });
        }
    });
    let content = move || {
        match found.get() {
        None => view! { <p class="row border-t-0 text-muted" role="status">{icon("icon-[loader-circle] animate-spin")} "Searching…"</p> }.into_any(),
        Some(Err(Error(problem))) => view! { <EmptyState icon="icon-[triangle-alert]" title="The search failed" text=problem.detail /> }.into_any(),
        Some(Ok(Found { names, lines, .. })) if names.items.is_empty() && lines.items.is_empty() && !lines.timed_out => {
            let text = format!("No name and no line in {} has this. What .gitignore names is left out.", format::visible(&short(&names.path)));
            view! { <EmptyState icon="icon-[search-x]" title="Nothing found" text /> }.into_any()
        }
        Some(Ok(Found { names, lines, .. })) => (matches("In names", names), matches("In contents", lines)).into_any(),
    }
    };
    content.into_any()
}

fn matches(
    title: &'static str,
    FileMatches { path: folder, items, omitted_items, timed_out, .. }: FileMatches,
) -> Option<AnyView> {
    let row = |FileMatch { path, line_number, text, .. }| {
        let line = line_number.map(|number| number.to_string());
        let href = paths::with_query(
            &address::page(&address::join(&folder, &path), ""),
            &[("line", line.as_deref().unwrap_or_default())],
        );
        view! {
            <li>
                <a class="flex gap-3 px-4 font-mono text-xs/7 -outline-offset-2 hover:bg-hover" href=href>
                    <span class="max-w-full shrink-0 truncate not-only:max-w-1/2">{format::visible(&path)} {line.map(|line| format!(":{line}"))}</span>
                    {line_number.map(|_| view! { <span class="truncate text-muted">{format::visible(text.trim())}</span> })}
                </a>
            </li>
        }
    };
    let rest = match omitted_items {
        _ if timed_out => {
            Some("The search was given up after 20 seconds. Search a smaller folder.".to_owned())
        }
        0 if items.is_empty() => return None,
        0 => None,
        more => Some(format!("And {more} more. Search for more of the text, or in a smaller folder.")),
    };
    let view = view! {
        <h2 class="px-4 pt-3 pb-1 text-xs font-medium text-muted">{title}</h2>
        <ul aria-label=title>{items.into_iter().map(row).collect_view()}</ul>
        {rest.map(|rest| view! { <p class="px-4 py-2 text-xs text-muted">{rest}</p> })}
    };
    Some(view.into_any())
}
