//! Dialogs that the address opens, so that any row of any page can link to one.

use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};

use crate::{browser, paths, ui::*};

/// Each is a dialog's id, and the name in the query whose value says what it is about.
pub const RESTORE: &str = "restore";
pub const FORK: &str = "fork-from";
pub const DELETE: &str = "delete-checkpoint";
pub(super) const REVERT: &str = "revert";

fn is_dialog(pair: &str) -> bool {
    [RESTORE, FORK, DELETE, REVERT].contains(&pair.split('=').next().unwrap_or_default())
}

pub fn is_open(query: &str) -> bool {
    query.split('&').any(is_dialog)
}

fn without_dialogs(query: &str) -> String {
    query.split('&').filter(|pair| !pair.is_empty() && !is_dialog(pair)).collect::<Vec<_>>().join("&")
}

/// The page as it is, with a dialog open.
pub fn opening(dialog: &'static str, about: String) -> Signal<String> {
    let query = use_location().search;
    Signal::derive(move || {
        let rest = without_dialogs(&query.read());
        format!("?{rest}{}{dialog}={}", if rest.is_empty() { "" } else { "&" }, paths::escape(&about))
    })
}

/// Where a form of such a dialog leads when it is done.
#[cfg(feature = "ssr")]
pub fn done(fields: &Fields, message: String) -> Done {
    let query = without_dialogs(fields.text("query"));
    Done {
        location: Some(format!("?{query}")).filter(|_| crate::server::is_plain_post()),
        ..Done::saying(message)
    }
}

/// It is open from the start, and takes itself out of the address when it closes.
pub fn dialog(
    id: &'static str,
    title: String,
    (action, confirm, kind): (&'static str, &'static str, Kind),
    body: AnyView,
) -> AnyView {
    let (location, navigate) = (use_location(), use_navigate());
    let query = hidden("query", location.search.get_untracked());
    let is_open = cfg!(feature = "ssr");
    Effect::new(move || request_animation_frame(move || browser::open_as_modal(id)));
    let closed = move |_: web_sys::Event| {
        let Some(query) =
            location.search.try_get_untracked().filter(|query| !paths::query_value(query, id).is_empty())
        else {
            return;
        };
        let address = format!("{}?{}", location.pathname.get_untracked(), without_dialogs(&query));
        navigate(
            address.trim_end_matches('?'),
            NavigateOptions { replace: true, scroll: false, ..Default::default() },
        );
    };
    view! { <FormDialog id title action confirm kind open=is_open on:close=closed>{query} {body}</FormDialog> }.into_any()
}
