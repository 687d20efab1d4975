//! Which terminals a sandbox has, and which of them this page shows.

use leptos::{prelude::*, task::spawn_local};
use leptos_router::{NavigateOptions, hooks::query_signal_with_options};
use pols_api::{Agent, Change, SandboxId, Terminal, TerminalId};

use super::functions::{list_terminals, open_terminal};
use crate::{
    browser,
    live::use_live,
    target::Target,
    ui::{Toasts, use_toasts},
};

/// The ids of the terminals that were last chosen, in any sandbox.
const RECENT: &str = "terminals";
const MAX_RECENT: usize = 50;

#[derive(Clone, Copy)]
pub struct Tabs {
    pub target: StoredValue<Target>,
    pub all: RwSignal<Vec<Terminal>>,
    /// The one that the address names, or else the agent's, the one that this browser showed last, or else the first.
    pub shown: Memo<Option<Terminal>>,
    /// None until the first answer, then why the latest read failed, if it did.
    pub loaded: RwSignal<Option<Result<(), String>>>,
    pub choose: SignalSetter<Option<TerminalId>>,
    /// Counts reads, so that a slow answer cannot replace a newer one.
    reads: StoredValue<u64>,
    /// Whether to open a terminal if the sandbox turns out to have none.
    wants_one: StoredValue<bool>,
    toasts: Toasts,
}

impl Tabs {
    pub fn new(
        target: Target,
        sandbox: SandboxId,
        can_control: bool,
        agent: Signal<Option<Agent>>,
        first: Option<Vec<Terminal>>,
    ) -> Self {
        let wants_one = can_control && agent.read_untracked().is_none();
        let first = first.filter(|all| !(wants_one && all.is_empty()));
        let of_agent = Memo::new(move |_| agent.read().as_ref()?.terminal_id.clone());
        let options = NavigateOptions { replace: true, scroll: false, ..Default::default() };
        let (chosen, choose) = query_signal_with_options::<TerminalId>("terminal", options);
        // Other tabs of the page have other addresses.
        let chosen =
            Memo::new(move |last: Option<&Option<TerminalId>>| chosen.get().or(last.cloned().flatten()));
        let is_loaded = first.is_some();
        let all = RwSignal::new(first.unwrap_or_default());
        let recent = RwSignal::new(Vec::<String>::new());
        Effect::new(move || {
            let mut ids = Vec::from_iter(browser::recall(RECENT).split_whitespace().map(str::to_owned));
            if let Some(id) = chosen.get().map(|id| id.to_string()) {
                ids.retain(|other| *other != id);
                ids.insert(0, id);
                ids.truncate(MAX_RECENT);
                browser::remember(RECENT, &ids.join(" "));
            }
            recent.set(ids);
        });
        let tabs = Self {
            target: StoredValue::new(target),
            all,
            shown: Memo::new(move |_| {
                let (all, chosen) = (all.read(), chosen.get());
                let named = |id: &str| all.iter().find(|terminal| terminal.id.as_str() == id);
                let chosen = [chosen, of_agent.get()].into_iter().flatten().find_map(|id| named(id.as_str()));
                chosen.or_else(|| recent.read().iter().find_map(|id| named(id))).or(all.first()).cloned()
            }),
            loaded: RwSignal::new(is_loaded.then_some(Ok(()))),
            choose,
            reads: StoredValue::new(0),
            wants_one: StoredValue::new(wants_one),
            toasts: use_toasts(),
        };
        Effect::new(move || {
            of_agent.track();
            tabs.read();
        });
        if let Some(live) = use_live() {
            live.on_change(move |change| match change {
                Change::Sandbox { id } if *id == sandbox => tabs.read(),
                Change::Everything => tabs.read(),
                _ => {}
            });
        }
        tabs
    }

    pub fn open(self) {
        let Target { sandbox, link } = self.target.get_value();
        spawn_local(async move {
            match open_terminal(sandbox, link).await {
                _ if self.all.is_disposed() => return,
                Ok(terminal) => {
                    self.choose.set(Some(terminal.id.clone()));
                    if !self.all.read_untracked().iter().any(|known| known.id == terminal.id) {
                        self.all.update(|all| all.push(terminal));
                    }
                }
                Err(error) => self.toasts.error(&error.0.detail),
            }
            self.loaded.set(Some(Ok(())));
        });
    }

    fn read(self) {
        let Some(Target { sandbox, link }) = self.target.try_get_value() else { return };
        let number = self.reads.get_value() + 1;
        self.reads.set_value(number);
        spawn_local(async move {
            match list_terminals(sandbox, link).await {
                _ if self.reads.try_get_value() != Some(number) => {}
                Ok(all) if std::mem::take(&mut *self.wants_one.write_value()) && all.is_empty() => {
                    self.open()
                }
                Ok(all) => {
                    self.all.set(all);
                    self.loaded.set(Some(Ok(())));
                }
                Err(error) => self.loaded.set(Some(Err(error.0.detail))),
            }
        });
    }
}
