//! Data that is in the first response and then stays fresh, under a view that is built only once.

use std::{any::Any, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use leptos::{prelude::*, task::spawn_local};
use pols_api::{Change, ErrorCode};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    browser,
    error::Error,
    hydration::deferred,
    live::use_live,
    ui::{ProblemPage, icon, keyed},
};

/// Changes that come in a burst are answered by one read.
const GATHER: Duration = Duration::from_millis(80);

type Value = Box<dyn Any + Send>;

/// [`load`] with its types erased, so that the WASM holds one copy of the machinery.
struct Source {
    fetch: Box<dyn Fn() -> BoxFuture<'static, Result<Value, Error>> + Send + Sync>,
    is_stale: Box<dyn Fn(&Change) -> bool + Send + Sync>,
    encode: fn(&Value) -> Option<String>,
    decode: fn(&str) -> Option<Value>,
    store: Box<dyn Fn(Value) + Send + Sync>,
    view: Box<dyn Fn() -> AnyView + Send + Sync>,
}

/// Shows `view` over what `fetch` returns, or the problem in its place. It fetches again when a signal
/// that `fetch` read changes, and after each change that `is_stale` accepts.
///
/// Do not nest calls, or make a `Resource` inside `view`: hydration matches resources by their order.
pub fn load<T, F>(
    fetch: impl Fn() -> F + Send + Sync + 'static,
    is_stale: impl Fn(&Change) -> bool + Send + Sync + 'static,
    view: impl Fn(ReadSignal<T>) -> AnyView + Send + Sync + 'static,
) -> AnyView
where
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = Result<T, Error>> + Send + 'static,
{
    let slot = StoredValue::new(None::<ArcRwSignal<T>>);
    load_erased(Arc::new(Source {
        fetch: Box::new(move || {
            let value = fetch();
            Box::pin(async move { Ok(Box::new(value.await?) as Value) })
        }),
        is_stale: Box::new(is_stale),
        encode: |value| {
            if cfg!(feature = "ssr") { serde_json::to_string(value.downcast_ref::<T>()?).ok() } else { None }
        },
        // From bytes, as server functions do, so that the WASM holds one parser for `T`.
        decode: |json| Some(Box::new(serde_json::from_slice::<T>(json.as_bytes()).ok()?)),
        store: Box::new(move |value| match (value.downcast::<T>(), slot.try_get_value()) {
            (Ok(value), Some(Some(signal))) => signal.set(*value),
            (Ok(value), Some(None)) => slot.set_value(Some(ArcRwSignal::new(*value))),
            _ => {}
        }),
        view: Box::new(move || slot.get_value().map(|signal| view(signal.read_only().into())).into_any()),
    }))
}

/// For a [`load`] beside the page's own, which shows any problem for both.
pub fn aside(loaded: AnyView) -> AnyView {
    view! { <div class="contents [&>.empty]:hidden">{loaded}</div> }.into_any()
}

fn load_erased(source: Arc<Source>) -> AnyView {
    let outcome = Outcome { problem: RwSignal::new(None), newest: StoredValue::new(None) };
    let first = Resource::new(|| (), {
        let source = source.clone();
        move |()| {
            let (source, value) = (source.clone(), untrack(|| (source.fetch)()));
            async move {
                #[cfg(feature = "ssr")]
                let value = crate::server::Visit::while_it_lasts(value)
                    .await
                    .unwrap_or_else(|| Err(Error::unreachable()));
                #[cfg(not(feature = "ssr"))]
                let value = value.await;
                let json = value.as_ref().map(source.encode).map_err(Clone::clone);
                outcome.take(&source, 0, value);
                json
            }
        }
    });
    keep_fresh(source.clone(), outcome);

    let content = Suspend::new(async move {
        let first = first.await;
        deferred(move || show(source, outcome, first))
    });
    let loading = || view! { <div class="empty loading" role="status" aria-label="Loading">{icon("icon-[loader-circle] animate-spin")}</div> };
    view! { <Suspense fallback=loading>{content}</Suspense> }.into_any()
}

fn show(source: Arc<Source>, outcome: Outcome, first: Result<Option<String>, Error>) -> AnyView {
    // While hydrating, the server has done the fetching.
    if outcome.newest.try_get_value() == Some(None) {
        let value =
            first.and_then(|json| (source.decode)(&json.unwrap_or_default()).ok_or_else(Error::unreachable));
        outcome.take(&source, 0, value);
    }
    let problem = outcome.problem;
    keyed(
        move || problem.get().map(|error| error.0.detail).unwrap_or_default(),
        move || match problem.get_untracked() {
            Some(Error(problem)) => view! { <ProblemPage problem /> }.into_any(),
            None => (source.view)(),
        },
    )
}

#[derive(Clone, Copy)]
struct Outcome {
    problem: RwSignal<Option<Error>>,
    /// The number of the latest read that has been answered.
    newest: StoredValue<Option<u64>>,
}

impl Outcome {
    fn take(self, source: &Source, number: u64, result: Result<Value, Error>) {
        let Some(newest) = self.newest.try_get_value().filter(|newest| *newest <= Some(number)) else {
            return;
        };
        let problem = match result {
            Ok(value) => {
                (source.store)(value);
                None
            }
            Err(error) if error.0.code == ErrorCode::Unauthenticated && !cfg!(feature = "ssr") => {
                browser::log_in_again();
                if newest.is_some() {
                    return;
                }
                Some(error)
            }
            // What is on the page outlasts a server that is away; the frame says that it is.
            Err(error) if error.0.status >= 500 && newest.is_some() => return,
            Err(error) => Some(error),
        };
        self.newest.set_value(Some(number));
        self.problem.set(problem);
    }
}

fn keep_fresh(source: Arc<Source>, outcome: Outcome) {
    let again = ArcTrigger::new();
    let gathering = StoredValue::new(false);
    if let Some(live) = use_live() {
        let (source, again) = (source.clone(), again.clone());
        live.on_change(move |change| {
            let stale = *change == Change::Everything || (source.is_stale)(change);
            if stale && gathering.try_get_value() == Some(false) {
                gathering.set_value(true);
                // What the person has just done themselves shows at once.
                let (again, is_news) = (again.clone(), *change != Change::Everything);
                spawn_local(async move {
                    browser::sleep(GATHER).await;
                    if is_news {
                        browser::until_pointer_rests().await;
                    }
                    gathering.try_set_value(false);
                    again.notify();
                });
            }
        });
    }
    Effect::new(move |previous: Option<u64>| {
        again.track();
        // The first run only learns which signals `fetch` reads; its future is never polled.
        let value = (source.fetch)();
        let Some(number) = previous.map(|number| number + 1) else { return 0 };
        let source = source.clone();
        spawn_local(async move { outcome.take(&source, number, value.await) });
        number
    });
}
