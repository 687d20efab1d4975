//! A part of a page on which files can be dropped to upload them.

use leptos::{ev, prelude::*, task::spawn_local};

use super::{transfer, uploads::Uploads};
use crate::{
    browser,
    ui::{Toasts, use_toasts},
};

#[derive(Clone, Copy)]
pub struct DropZone {
    pub is_dragging: RwSignal<bool>,
    uploads: StoredValue<Uploads>,
    toasts: Toasts,
}

impl DropZone {
    pub fn new(uploads: StoredValue<Uploads>) -> Self {
        Effect::new(move || {
            let guard = window_event_listener(ev::beforeunload, move |event| {
                if uploads.read_value().is_running() {
                    event.prevent_default();
                }
            });
            on_cleanup(move || guard.remove());
        });
        Self { is_dragging: RwSignal::new(false), uploads, toasts: use_toasts() }
    }

    /// Without a `folder`, nothing can be dropped now.
    pub fn drag_over(self, event: &ev::DragEvent, folder: Option<String>) {
        if folder.is_some() {
            event.prevent_default();
            self.is_dragging.set(true);
            let row = browser::closest(&event_target(event), "[data-drop]");
            browser::find("[data-over]").iter().for_each(|earlier| _ = earlier.remove_attribute("data-over"));
            row.iter().for_each(|row| _ = row.set_attribute("data-over", ""));
        }
    }

    pub fn drop(self, event: &ev::DragEvent, folder: Option<String>) {
        let Some(folder) = folder else { return };
        event.prevent_default();
        self.is_dragging.set(false);
        let (sources, uploads) = (transfer::dropped_files(event), self.uploads.get_value());
        spawn_local(async move {
            match sources.await {
                Some(sources) => uploads.add(&folder, sources),
                None => self
                    .toasts
                    .error("The browser could not read all that you dropped, so nothing was uploaded."),
            }
        });
    }
}
