//! What a person must know about the sandbox's state, on every tab.

use leptos::prelude::*;
use pols_api::{Status, WakeBlock};

use super::{Shown, live::Layout};
use crate::{format, paths, ui::*};

pub(super) fn notices(shown: Shown, layout: Layout) -> AnyView {
    // Unless a pane says it already.
    let need = Memo::new(move |_| {
        shown.detail.with(|detail| detail.need.clone().filter(|need| !layout.shows_need(need)))
    });
    let need = move || {
        let need = need.get()?;
        let (href, text) = if need.is_approval {
            (paths::INBOX.to_owned(), "Open the Inbox")
        } else {
            (layout.address_of_need(), "Answer")
        };
        let words = pols_api::text::shortened(&need.text, 300);
        Some(
            view! { <Notice tone=Tone::Warn><b class="font-medium">"Needs you: "</b> {words} " " <a class="link" href=href>{text}</a></Notice> },
        )
    };
    let last_error = move || {
        let error = shown.summary.read().sandbox.last_error.clone()?;
        let tone = if shown.status() == Status::Failed { Tone::Bad } else { Tone::Warn };
        Some(view! { <Notice tone>{prose(&error)}</Notice> })
    };
    let state = move || {
        let sandbox = &shown.summary.read().sandbox;
        let text = match sandbox.status {
            Status::Stopped => sandbox.stop_reason.clone()?,
            Status::Paused => {
                let reason =
                    sandbox.stop_reason.as_ref().map(|reason| format!("{reason} ")).unwrap_or_default();
                let held = match sandbox.held_memory_bytes {
                    Some(bytes @ 1..) => {
                        format!("Its programs are kept, in {} of memory.", format::bytes(bytes))
                    }
                    _ => "Its programs are kept.".to_owned(),
                };
                let waking = match sandbox.wake_block {
                    Some(WakeBlock::Person) => "A person paused it, so no agent can wake it.",
                    _ => "A command, a file call or a visit to one of its ports wakes it.",
                };
                format!("{reason}{held} {waking}")
            }
            _ => return None,
        };
        Some(view! { <Notice>{prose(&text)}</Notice> })
    };
    let restart = move || {
        let notice = shown.summary.read().sandbox.restart_notice()?;
        Some(view! { <Notice tone=Tone::Warn>{notice}</Notice> })
    };
    let checkpoints = move || {
        let error = shown.summary.read().sandbox.checkpoint_error.clone()?;
        Some(view! { <Notice tone=Tone::Warn>{prose(&error)}</Notice> })
    };
    (need, last_error, state, restart, checkpoints).into_any()
}
