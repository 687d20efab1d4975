//! Conditions and lists that leave their content mounted while data is refreshed around it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use leptos::prelude::*;

use crate::hydration::deferred;

type Keys = Box<dyn Fn() -> Vec<String> + Send + Sync>;
type Row = Arc<dyn Fn(String) -> AnyView + Send + Sync>;

/// Everything here goes through this one `For`, so that the WASM holds one copy of it.
fn by_key(keys: Keys, row: Row) -> AnyView {
    let children = move |key| {
        let row = row.clone();
        deferred(move || untrack(|| row(key)))
    };
    view! { <For each=keys key=String::clone children /> }.into_any()
}

/// Builds `view` anew only when `key` changes.
pub fn keyed(
    key: impl Fn() -> String + Send + Sync + 'static,
    view: impl Fn() -> AnyView + Send + Sync + 'static,
) -> AnyView {
    by_key(Box::new(move || vec![key()]), Arc::new(move |_| view()))
}

/// Builds `view` when `condition` becomes true, and keeps it for as long as that holds.
pub fn when(
    condition: impl Fn() -> bool + Send + Sync + 'static,
    view: impl Fn() -> AnyView + Send + Sync + 'static,
) -> AnyView {
    by_key(Box::new(move || vec![String::new(); condition().into()]), Arc::new(move |_| view()))
}

/// One view for each of the `items` in `data`, built once for each key. The view gets the item as it was
/// then; [`follow`] gives it later states.
pub fn each<D: Send + Sync + 'static, T: 'static>(
    data: ReadSignal<D>,
    items: impl Fn(&D) -> &[T] + Copy + Send + Sync + 'static,
    key: fn(&T) -> String,
    row: impl Fn(&T) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    // Rows are built in order, so each search goes on from the last.
    let last = AtomicUsize::new(0);
    by_key(
        Box::new(move || items(&data.read()).iter().map(key).collect()),
        Arc::new(move |wanted| {
            let data = data.read();
            let (items, start) = (items(&data), last.load(Ordering::Relaxed));
            let mut places = (0..items.len()).map(|step| (start + step) % items.len());
            let found = places.find(|place| key(&items[*place]) == wanted);
            found
                .inspect(|place| last.store(*place, Ordering::Relaxed))
                .map(|place| row(&items[place]))
                .into_any()
        }),
    )
}

/// Follows an item through refreshes of `data`, and keeps its last state once it is gone.
pub fn follow<D: Send + Sync + 'static, T: Clone + PartialEq + Send + Sync + 'static>(
    data: ReadSignal<D>,
    first: &T,
    find: for<'a> fn(&'a D, &T) -> Option<&'a T>,
) -> Memo<T> {
    let first = first.clone();
    Memo::new(move |last| find(&data.read(), &first).or(last).unwrap_or(&first).clone())
}
