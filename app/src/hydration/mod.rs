//! Hydration in short browser tasks. Leptos alone hydrates a route in one, which can block input for 100 ms.
//!
//! A view must hydrate over the state that the server rendered it from. So until every [`deferred`] view
//! is hydrated no effect runs, and no event reaches a handler.

#[cfg(not(feature = "ssr"))]
mod queue;
#[cfg(not(feature = "ssr"))]
mod view;

use leptos::prelude::*;
#[cfg(not(feature = "ssr"))]
pub use queue::{hydrate_in_slices, is_hydrating_view};

/// The text of the comments around a deferred view, by which the browser steps over it.
const START: &str = "[";
const END: &str = "]";

/// A view that is made and hydrated after the one around it. It must not make a `Resource`, since those
/// are matched to the server's by their order.
pub(crate) fn deferred(make: impl FnOnce() -> AnyView + Send + 'static) -> AnyView {
    #[cfg(feature = "ssr")]
    {
        let comment = |text| leptos::tachys::html::InertElement::new(format!("<!--{text}-->"));
        (comment(START), make(), comment(END)).into_any()
    }
    #[cfg(not(feature = "ssr"))]
    view::Deferred::new(Box::new(make)).into_any()
}

#[cfg(feature = "ssr")]
pub(crate) fn is_hydrating_view() -> bool {
    false
}
