//! The Changes tab: what differs between two states of a sandbox's disk.

pub mod asked;
mod checkpoints;
mod comparison;
mod data;
mod excerpt;
pub mod file;
mod tree;

use std::time::Duration;

use futures::{FutureExt, StreamExt, channel::mpsc};
use leptos::prelude::*;
use pols_api::Change;

#[cfg(feature = "ssr")]
pub use self::data::first;
pub use self::{
    checkpoints::{described, take_button, title as checkpoint_title},
    data::Changes,
    excerpt::Excerpt,
};
use crate::{
    browser, live::use_live, pages::use_query_value, paths, screen::run_while_mounted, target::Target,
};

/// The names in the query that say what is compared.
const RANGE: [&str; 4] = ["from", "to", "path", "fold"];
const PAGE: &str = "page";
/// Between two reads, so that an open page never keeps a busy sandbox's disk under comparison.
const REST: Duration = Duration::from_millis(300);

/// What every part of the tab reads.
#[derive(Clone, Copy)]
struct Shown {
    target: StoredValue<Target>,
    data: ReadSignal<Changes>,
    is_loaded: Memo<bool>,
    /// The address asks for another comparison than `data` holds.
    is_behind: Memo<bool>,
    range: Memo<[String; 4]>,
    /// Why checkpoints cannot be taken, restored or forked.
    unavailable: Signal<Option<&'static str>>,
}

impl Shown {
    fn may_act(self) -> bool {
        self.unavailable.get_untracked().is_none()
    }

    fn path(self) -> String {
        self.target.read_value().tab("changes")
    }
}

/// `target` names the sandbox by its id. `first` is what the server has read, if it rendered this page.
pub fn changes(target: Target, first: Option<Changes>, unavailable: Signal<Option<&'static str>>) -> AnyView {
    let range = RANGE.map(use_query_value);
    let page = use_query_value(PAGE);
    let range = Memo::new(move |_| range.map(|value| value.get()));
    let wanted = Memo::new(move |_| {
        let pairs = RANGE.into_iter().zip(range.get()).chain([(PAGE, page.get())]);
        pairs.map(|(name, value)| format!("{name}={}", paths::escape(&value))).collect::<Vec<_>>().join("&")
    });
    let answered = RwSignal::new(first.is_some().then(|| wanted.get_untracked()));
    let data = RwSignal::new(first.unwrap_or_default());
    keep_fresh(target.clone(), wanted, move |query, changes| {
        data.set(changes);
        answered.set(Some(query));
    });
    let shown = Shown {
        target: StoredValue::new(target),
        data: data.read_only(),
        is_loaded: Memo::new(move |_| answered.read().is_some()),
        is_behind: Memo::new(move |_| answered.read().as_ref() != Some(&wanted.read())),
        range,
        unavailable,
    };
    view! { <div class="grid shrink-0 grid-cols-1 gap-3">{comparison::pickers(shown)} {comparison::comparison(shown)}</div> }.into_any()
}

/// One read at a time. Another address cuts it short, and a change on the disk waits for its end.
fn keep_fresh(target: Target, wanted: Memo<String>, store: impl Fn(String, Changes) + Copy + 'static) {
    let (stale, stales) = mpsc::channel(0);
    let (stale, sandbox) = (StoredValue::new(stale), target.sandbox.clone());
    let mark_stale = move || _ = stale.try_update_value(|stale| stale.try_send(()));
    if let Some(live) = use_live() {
        live.on_change(move |change| match change {
            Change::Sandbox { id } | Change::Work { id } if id.as_str() == sandbox => mark_stale(),
            // A terminal or a background command writes with no step to tell of it.
            Change::Samples | Change::Everything => mark_stale(),
            _ => {}
        });
    }
    let stales = std::rc::Rc::new(futures::lock::Mutex::new(stales));
    Effect::new(move || {
        let (query, Target { sandbox, link }, stales) = (wanted.get(), target.clone(), stales.clone());
        run_while_mounted(async move {
            let (mut stales, mut is_first) = (stales.lock().await, true);
            loop {
                _ = stales.next().now_or_never();
                match data::read_changes(sandbox.clone(), link.clone(), query.clone()).await {
                    Ok(changes) => store(query.clone(), changes),
                    // What is on the page outlasts a server that is away; the frame says that it is.
                    Err(error) if error.0.status >= 500 && !is_first => {}
                    Err(error) => {
                        store(query.clone(), Changes { problem: Some(error.0), ..Changes::default() })
                    }
                }
                is_first = false;
                browser::sleep(REST).await;
                if stales.next().await.is_none() {
                    return;
                }
                browser::until_pointer_rests().await;
            }
        });
    });
}
