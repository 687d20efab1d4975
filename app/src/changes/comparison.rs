//! The files that differ between two states: a tree beside their lines.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Checkpoint, FileChange, FoldKind, NoLines, PREVIOUS};

use super::{
    PAGE, RANGE, Shown, asked, checkpoints,
    data::Entry,
    file::{self, HOME, short},
    tree,
};
use crate::{
    error::Error,
    format::{self, visible},
    pages::use_query_value,
    paths,
    ui::*,
    zone::use_zone,
};

const PATCH_FOLDERS: usize = 8;

#[server(prefix = "/fn", endpoint = "revert_file")]
async fn revert_file(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::RestoreSandbox {
            checkpoint: fields.text("checkpoint").to_owned(),
            paths_hex: fields.text("paths").split(' ').map(str::to_owned).collect(),
            paths: Vec::new(),
        };
        control.checkpoints.restore_sandbox(&actor, fields.text("sandbox"), request).await?;
        Ok(asked::done(
            &fields,
            "Reverted. The checkpoint “Before a restore” holds what it replaced.".to_owned(),
        ))
    })
    .await
}

/// The same two states, narrowed to a path.
fn narrowed(shown: Shown, base: String, path: String, fold: &'static str) -> Signal<String> {
    Signal::derive(move || {
        let [from, to, ..] = shown.range.get();
        paths::with_query(&base, &[("from", &from), ("to", &to), ("path", &path), ("fold", fold)])
    })
}

pub(super) fn pickers(shown: Shown) -> AnyView {
    let [from, to, path, fold] = shown.range.get_untracked();
    let picker = move |label, name, fixed: &[(&str, &str)], value: String| {
        let (options, chosen) = (options(fixed), value.clone());
        let option = move |checkpoint: &Checkpoint| {
            let (title, at, zone) = (checkpoints::title(checkpoint), checkpoint.created_at, use_zone());
            let text = move || format!("{}: {title} · {}", format::capitalized(name), zone.clock(at));
            let is_chosen = checkpoint.id.as_str() == chosen || checkpoint.name_or_id() == chosen;
            view! { <option value=checkpoint.id.to_string() selected=is_chosen>{text}</option> }.into_any()
        };
        let taken =
            each(shown.data, |data| &data.checkpoints, |checkpoint| checkpoint.id.to_string(), option);
        view! { <div class="min-w-0 flex-1 basis-36 sm:max-w-72"><Select label name options value hide_label=true>{taken}</Select></div> }
    };
    let take = shown.target.with_value(|target| {
        target.link.is_none().then(|| checkpoints::take_button(&target.sandbox, shown.unavailable))
    });
    view! {
        <div class="flex flex-wrap items-start gap-2 *:first:flex-1 *:first:basis-96">
        <FilterForm path=shown.path() names=&RANGE>
            {picker("Compare from", "from", &[("", "From: the start"), (PREVIOUS, "From: the checkpoint before")], from)}
            {picker("Compare to", "to", &[("", "To: now")], to)}
            <div class="mr-auto min-w-0 sm:w-56"><Field label="Only in this folder" name="path" value=path placeholder="Only in this folder" hide_label=true mono=true /></div>
            {hidden("fold", fold)}
            {patch_menu(shown)}
        </FilterForm>
        {take}
        </div>
    }
    .into_any()
}

/// A patch applies where its folder's repository is, so there is one for each folder of the home.
fn patch_menu(shown: Shown) -> AnyView {
    let folders = Memo::new(move |_| {
        let [_, _, path, _] = shown.range.get();
        let project = |entry: &Entry| {
            let (name, _) = entry.change.path.strip_prefix(HOME)?.strip_prefix('/')?.split_once('/')?;
            (path.is_empty() && !name.starts_with('.')).then(|| format!("{HOME}/{name}"))
        };
        let mut folders: Vec<String> = shown.data.read().files.iter().filter_map(project).collect();
        folders.dedup();
        folders.truncate(PATCH_FOLDERS);
        folders.push(if path.is_empty() { HOME.to_owned() } else { path });
        folders
    });
    let address = shown.target.with_value(|target| target.request(&format!("/patches/{}", target.sandbox)));
    let item = move |folder: String| {
        let (text, href) = (
            format!("For git apply in {}", visible(&short(&folder))),
            narrowed(shown, address.clone(), folder, ""),
        );
        view! { <a class="menu-item" href=href download>{text}</a> }
    };
    let items = move || folders.get().into_iter().map(&item).collect_view();
    view! { <Menu id="patch" label="Download a patch" class="btn" face=(icon("icon-[download]"), "Patch").into_any()>{items}</Menu> }.into_any()
}

pub(super) fn comparison(shown: Shown) -> AnyView {
    file::use_highlighting();
    let data = shown.data;
    let version = |entry: &Entry| entry.version.clone();
    let state = move || {
        let data = data.read();
        let (symbol, title, text) = match &data.problem {
            _ if !shown.is_loaded.get() => {
                ("icon-[loader-circle] animate-spin", "Comparing", "A large disk takes a moment.".into())
            }
            Some(problem) => ("icon-[triangle-alert]", "The changes cannot be shown", problem.detail.clone()),
            None if data.files.is_empty() && data.folded.is_empty() => (
                "icon-[file-diff]",
                "No changes",
                "Files appear here as they are added, edited or deleted.".into(),
            ),
            None => return None,
        };
        Some(view! { <div class="card"><EmptyState icon=symbol title text /></div> })
    };
    let page = use_query_value(PAGE);
    let pages = move || {
        let pairs = RANGE.into_iter().zip(shown.range.get());
        let first =
            pairs.fold(shown.path(), |address, (name, value)| paths::with_query(&address, &[(name, &value)]));
        let next =
            data.read().next_page.map(|number| paths::with_query(&first, &[(PAGE, &number.to_string())]));
        pager((!page.read().is_empty()).then_some(first), next)
    };
    let has_files = move || !data.read().files.is_empty();
    view! {
        {move || summary(shown)}
        {state}
        <div class="flex items-start gap-4 @max-3xl:flex-col @max-3xl:items-stretch" aria-busy=move || shown.is_behind.get().then_some("true")>
            <nav class="card shrink-0 overflow-y-auto p-1.5 @max-3xl:max-h-56 @3xl:sticky @3xl:top-4 @3xl:max-h-[calc(100dvh-2rem)] @3xl:w-68" aria-label="Changed files" hidden=move || !has_files()>
                <ul>{each(data, |data| &data.tree, tree::TreeRow::key, tree::row)}</ul>
            </nav>
            <div class="grid min-w-0 flex-1 grid-cols-1 gap-3">
                <h2 class="sr-only">"Changes"</h2>
                {each(data, |data| &data.files, version, move |entry| changed_file(shown, entry))}
                {pages}
                <ul class="card" aria-label="Folded changes" hidden=move || data.read().folded.is_empty()>
                    {each(data, |data| &data.folded, version, move |entry| folded(shown, &entry.change))}
                </ul>
            </div>
        </div>
        {revert_dialog(shown)}
    }
    .into_any()
}

fn summary(shown: Shown) -> Option<AnyView> {
    let data = shown.data.read();
    let counts = file::line_counts(data.added_lines, data.removed_lines);
    let [_, _, path, fold] = shown.range.get();
    let widen = (!path.is_empty() || !fold.is_empty()).then(|| {
        let only = fold.parse::<FoldKind>().ok().map(|kind| format!("Only: {}", kind.title()));
        view! { {only} <a class="link" href=narrowed(shown, shown.path(), String::new(), "")>"Show all changes"</a> }
    });
    let hidden = (data.withheld_items > 0)
        .then(|| format!("Hidden from those who only watch: {}", data.withheld_items));
    let incomplete = data.is_incomplete.then(|| {
        view! { <Notice tone=Tone::Warn>"The comparison did not cover everything. Give a folder to compare a smaller part."</Notice> }
    });
    let files = format::count(data.file_count, "changed file", "changed files");
    (shown.is_loaded.get() && data.problem.is_none()).then(|| {
        view! {
            <p class="flex min-h-6 flex-wrap items-center gap-x-3 text-muted"><span class="font-medium text-ink">{files}</span> {counts} {hidden} {widen}</p>
            {incomplete}
        }
        .into_any()
    })
}

fn changed_file(shown: Shown, Entry { anchor, change, .. }: &Entry) -> AnyView {
    let (label, href) =
        (format!("Revert {}", visible(&short(&change.path))), asked::opening(asked::REVERT, anchor.clone()));
    let revert = shown.may_act().then(|| {
        view! { <a class="btn btn-quiet -mr-2" href=href aria-label=label data-noscroll hidden=move || shown.data.read().from.is_none()>{icon("icon-[undo-2]")} "Revert"</a> }
    });
    let more = (change.no_lines == Some(NoLines::NoRoom)).then(|| {
        let href = narrowed(shown, shown.path(), change.path.clone(), "");
        view! { <p class="border-t px-3 py-2"><a class="link" href=href>"Show this file's lines"</a></p> }
    });
    file::file(change, Some(anchor.clone()), revert.into_any(), more.into_any())
}

fn folded(shown: Shown, change: &FileChange) -> AnyView {
    let kind = change.folded.as_ref().map(|folded| folded.kind).filter(|kind| *kind != FoldKind::Many);
    let href = narrowed(shown, shown.path(), change.path.clone(), kind.map_or("", FoldKind::as_str));
    file::folded(change, view! { <a class="link text-xs/6" href=href>"Show files"</a> }.into_any())
}

fn revert_dialog(shown: Shown) -> AnyView {
    let anchor = use_query_value(asked::REVERT);
    let dialog = move || {
        let data = shown.data.read();
        let (from, change) =
            (data.from.as_ref()?, &data.files.iter().find(|entry| entry.anchor == *anchor.read())?.change);
        // Hex, since a form changes a name's line ends, and has no way to send one that is not UTF-8.
        let hex = |exact: &Option<String>, path: &str| {
            exact.clone().unwrap_or_else(|| path.bytes().map(|byte| format!("{byte:02x}")).collect())
        };
        let old = change.old_path.as_deref().map(|old| format!(" {}", hex(&change.old_path_hex, old)));
        let effect = match change.before {
            Some(_) => "It goes back to how it was at this checkpoint, so any later edit is undone too.",
            None => "It did not exist at this checkpoint, so it is removed.",
        };
        let body = view! {
            {shown.target.read_value().fields()}
            {hidden("paths", hex(&change.path_hex, &change.path) + &old.unwrap_or_default())}
            <p>{effect}</p>
            {checkpoints::described(from)}
            <p class="text-muted">"Nothing else changes, and running programs go on. A checkpoint is taken first, so this can be undone."</p>
        };
        let title = format!("Revert {}?", visible(&short(&change.path)));
        Some(asked::dialog(asked::REVERT, title, (RevertFile::PATH, "Revert", Kind::Danger), body.into_any()))
    };
    keyed(move || format!("{} {}", anchor.get(), shown.is_loaded.get()), move || dialog().into_any())
}
