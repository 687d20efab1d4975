//! What is left of hydration: first the deferred views, then the first run of each task that they spawned.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use any_spawner::{CustomExecutor, Executor, PinnedFuture, PinnedLocalFuture};
use futures::FutureExt;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(js_name = runInSlices)]
    async fn run_in_slices(hydrate_view: &Step, start_task: &Step);
}

/// Returns false once it finds nothing to do.
type Step = Closure<dyn Fn() -> bool>;
type View = Box<dyn FnOnce()>;

thread_local! {
    static VIEWS: RefCell<VecDeque<View>> = const { RefCell::new(VecDeque::new()) };
    /// `None` once hydration is over.
    static TASKS: RefCell<Option<VecDeque<PinnedLocalFuture<()>>>> = const { RefCell::new(Some(VecDeque::new())) };
    static IS_IN_VIEW: Cell<bool> = const { Cell::new(false) };
}

/// Runs `hydrate` and all that it defers, and then marks the page as hydrated.
pub fn hydrate_in_slices(hydrate: impl Future<Output = ()> + 'static) {
    _ = Executor::init_local_custom_executor(AfterHydration);
    spawn_local(async {
        hydrate.await;
        run_in_slices(&Closure::new(hydrate_view), &Closure::new(start_task)).await;
        if let Some(html) = leptos::prelude::document().document_element() {
            _ = html.set_attribute("data-hydrated", "");
        }
    });
}

/// True while a deferred view is made for HTML that is already on the page.
pub fn is_hydrating_view() -> bool {
    IS_IN_VIEW.get()
}

pub fn defer_view(view: View) {
    VIEWS.with_borrow_mut(|views| views.push_back(view));
}

fn hydrate_view() -> bool {
    let Some(view) = VIEWS.with_borrow_mut(VecDeque::pop_front) else { return false };
    IS_IN_VIEW.set(true);
    view();
    IS_IN_VIEW.set(false);
    true
}

fn start_task() -> bool {
    let Some(mut task) = TASKS.with_borrow_mut(|tasks| tasks.as_mut()?.pop_front()) else {
        TASKS.set(None);
        return false;
    };
    // Polled here, so that its time counts towards this slice.
    if task.as_mut().now_or_never().is_none() {
        spawn_local(task);
    }
    true
}

struct AfterHydration;

impl CustomExecutor for AfterHydration {
    fn spawn(&self, task: PinnedFuture<()>) {
        self.spawn_local(task);
    }

    fn spawn_local(&self, task: PinnedLocalFuture<()>) {
        TASKS.with_borrow_mut(|tasks| match tasks {
            Some(tasks) => tasks.push_back(task),
            None => spawn_local(task),
        });
    }

    fn poll_local(&self) {}
}
