//! Shows a text file, and saves edits without overwriting anyone else's.

use leptos::{ev, prelude::*, task::spawn_local};
use pols_api::{ErrorCode, Problem};

use super::{
    Files, Place,
    code_mirror::code_editor,
    drafts::{self, Draft},
    file::no_preview,
    functions::{file_exists, read_text, save_text},
    text::{Content, TEXT_BYTES, Text},
};
use crate::{
    error::Error,
    ui::{Button, Kind, Notice, Tone, use_toasts, when},
};

/// What a save may replace.
#[derive(Clone, Copy, PartialEq)]
enum Replace {
    /// The file had gone, and may have come back since.
    Nothing,
    Unchanged,
    Anything,
}

#[derive(Clone, Copy)]
struct Editor {
    files: Files,
    path: StoredValue<String>,
    /// As it was last read or saved.
    saved: RwSignal<Option<Text>>,
    edited: RwSignal<String>,
    /// Of a Markdown file, as it was last read.
    html: RwSignal<Option<String>>,
    /// Why there is no text.
    absent: RwSignal<Option<String>>,
    refusal: RwSignal<Option<Problem>>,
    saving: RwSignal<bool>,
}

impl Editor {
    fn key(self) -> (String, String) {
        (self.files.target.get_value().sandbox, self.path.get_value())
    }

    fn is_dirty(self) -> bool {
        self.saved.read().as_ref().is_some_and(|saved| saved.shown() != *self.edited.read())
    }

    /// Edits stay, unless they are to be discarded.
    fn read(self, discard: bool) {
        let ((sandbox, path), link) = (self.key(), self.files.target.get_value().link);
        if let Some(saved) = self.saved.get_untracked().filter(|_| discard) {
            self.edited.set(saved.shown());
            drafts::set(&sandbox, &path, None);
            self.files.list_drafts();
        }
        let before = self.saved.get_untracked();
        spawn_local(async move {
            let result = read_text(sandbox, link, path).await;
            // A save that began meanwhile knows better.
            if self.saved.try_get_untracked().as_ref() != Some(&before) || self.saving.get_untracked() {
                return;
            }
            let is_dirty = untrack(|| self.is_dirty());
            let result = result.map(|content| {
                let (text, html) = content.map(|content| (content.text, content.html)).unzip();
                self.html.set(html.flatten());
                text
            });
            match result {
                Ok(now) if is_dirty && now == before => {}
                Ok(_) if is_dirty => self.refusal.set(Some(Problem::new(ErrorCode::Conflict, ""))),
                Ok(Some(text)) => {
                    self.edited.set(text.shown());
                    self.saved.set(Some(text));
                    self.refusal.set(None);
                    self.absent.set(None);
                }
                Ok(None) => {
                    self.absent.set(Some("This file is not UTF-8 text. Download it to open it.".into()))
                }
                Err(error) if before.is_some() => self.refusal.set(Some(error.0)),
                Err(error) => self.absent.set(Some(error.0.detail)),
            }
        });
    }

    fn save(self, replace: Replace, on_saved: impl FnOnce() + 'static) {
        let Some(saved) = self.saved.get_untracked().filter(|_| !self.saving.get_untracked()) else { return };
        let (key, content) = (self.key(), saved.to_save(&self.edited.read_untracked()));
        if content.len() > TEXT_BYTES {
            let detail = "The editor saves up to 512 KiB. Upload a larger file instead.";
            return self.refusal.set(Some(Problem::new(ErrorCode::TooLarge, detail)));
        }
        self.saving.set(true);
        let link = self.files.target.get_value().link;
        spawn_local(async move {
            let (sandbox, path) = key.clone();
            let result = async {
                if replace == Replace::Nothing
                    && file_exists(sandbox.clone(), link.clone(), path.clone()).await?
                {
                    return Err(Error(Problem::new(ErrorCode::Conflict, "")));
                }
                let unless_changed = (replace == Replace::Unchanged).then_some(saved.modified_at);
                save_text(sandbox, link, path, content.clone(), unless_changed).await
            }
            .await;
            if let Ok(modified_at) = result {
                drafts::set(&key.0, &key.1, None);
                self.saved.try_set(Some(Text { content, whole: true, modified_at }));
                on_saved();
            }
            self.refusal.try_set(result.err().map(|error| error.0));
            self.saving.try_set(false);
        });
    }
}

/// `first` is what the server has read, if it rendered this page.
pub fn editor(files: Files, path: String, first: Option<Content>) -> AnyView {
    let (first, html) = first.map(|content| (content.text, content.html)).unzip();
    let was_read = first.is_some();
    let editor = Editor {
        files,
        path: StoredValue::new(path),
        edited: RwSignal::new(first.as_ref().map(Text::shown).unwrap_or_default()),
        saved: RwSignal::new(first),
        html: RwSignal::new(html.flatten()),
        absent: RwSignal::default(),
        refusal: RwSignal::default(),
        saving: RwSignal::default(),
    };
    let version = Memo::new(move |_| match &*files.place.read() {
        Some(Place::File(file)) => Some((file.modified_at, file.size_bytes)),
        _ => None,
    });
    Effect::new(move |earlier: Option<()>| {
        files.refreshes.track();
        let (sandbox, path) = editor.key();
        let draft = (earlier.is_none() && files.can_control).then(|| drafts::get(&sandbox, &path));
        let is_current = was_read && earlier.is_none() && !matches!(draft, Some(Some(_)));
        if let Some(Draft { began_from, edited }) = draft.flatten() {
            editor.edited.set(edited);
            editor.saved.set(Some(began_from));
        }
        if version.read().is_some() && !is_current {
            editor.read(false);
        }
    });
    view! {
        {when(move || editor.saved.read().is_some() && editor.absent.read().is_none(), move || content(editor))}
        {move || editor.absent.read().as_deref().map(no_preview)}
    }
    .into_any()
}

fn content(editor: Editor) -> AnyView {
    let Editor { files, saved, edited, html, refusal, .. } = editor;
    let dirty = Memo::new(move |_| editor.is_dirty());
    let read_only =
        Memo::new(move |_| files.unavailable().or_else(|| saved.read().as_ref()?.why_read_only()));
    Effect::new(move || {
        let draft =
            saved.get().filter(|_| dirty.get()).map(|began_from| Draft { began_from, edited: edited.get() });
        if files.can_control {
            let (sandbox, path) = editor.key();
            drafts::set(&sandbox, &path, draft);
        }
    });

    let toasts = use_toasts();
    let save = move |replace: Replace| {
        if dirty.get_untracked() || replace != Replace::Unchanged {
            editor.save(replace, move || {
                toasts.success("Saved.");
                files.refresh();
            });
        }
    };
    let as_last_seen = move || match *files.place.read_untracked() {
        Some(Place::File(_)) => Replace::Unchanged,
        _ => Replace::Nothing,
    };
    let on_key = move |event: ev::KeyboardEvent| {
        if event.key() == "s" && (event.ctrl_key() || event.meta_key()) {
            event.prevent_default();
            save(as_last_seen());
        }
    };
    let refused = move || {
        let problem = refusal.get()?;
        let changed = problem.code == ErrorCode::Conflict;
        let text = if changed {
            "This file has changed since you opened it, so your edits are not saved.".into()
        } else {
            problem.detail
        };
        Some(view! {
            <div class="border-b p-3">
                <Notice tone=Tone::Bad>
                    {text}
                    {changed.then(|| view! { <div class="mt-2"><Button on:click=move |_| save(Replace::Anything)>"Save anyway"</Button></div> })}
                </Notice>
            </div>
        })
    };
    let unavailable =
        Signal::derive(move || read_only.get().or((!dirty.get()).then_some("There are no edits to save.")));
    // Markdown opens as it reads, unless there is a line to go to or an edit to finish.
    let wants_source = RwSignal::new(!crate::pages::use_query_value("line").read_untracked().is_empty());
    Effect::new(move || _ = dirty.get().then(|| wants_source.set(true)));
    let shows_source = Memo::new(move |_| wants_source.get() || html.read().is_none());
    let switch = move || {
        let unavailable = Signal::derive(move || {
            (dirty.get() && wants_source.get()).then_some("Save first. The preview shows the saved file.")
        });
        let switch = move |_| {
            _ = unavailable.get_untracked().is_none().then(|| wants_source.update(|wants| *wants = !*wants))
        };
        view! { <Button unavailable on:click=switch>{move || if wants_source.get() { "Preview" } else if read_only.get().is_some() { "Source" } else { "Edit" }}</Button> }.into_any()
    };
    let name = editor.path.with_value(|path| path.rsplit('/').next().unwrap_or_default().to_owned());
    let source = move || code_editor(name.clone(), edited, Signal::derive(move || read_only.get().is_some()));
    let rendered = move || {
        view! { <div class="min-h-40 flex-1 basis-0 overflow-y-auto -outline-offset-2" tabindex="0"><article class="markdown" aria-label="Preview" inner_html=move || html.get().unwrap_or_default()></article></div> }.into_any()
    };
    view! {
        <div class="flex flex-1 flex-col" on:keydown=on_key>
            <div class="row needs-script min-h-10 gap-x-2 border-b py-1.5 pr-3">
                <p class="flex-1 text-muted" role="status">{move || read_only.get().or(dirty.get().then_some("Unsaved edits"))}</p>
                {when(move || html.read().is_some(), switch)}
                <Button on:click=move |_| editor.read(true)>{move || if dirty.get() { "Discard edits" } else { "Read again" }}</Button>
                <Button kind=Kind::Primary unavailable on:click=move |_| save(as_last_seen())>"Save"</Button>
            </div>
            {refused}
            {when(move || shows_source.get(), source)}
            {when(move || !shows_source.get(), rendered)}
        </div>
    }
    .into_any()
}
