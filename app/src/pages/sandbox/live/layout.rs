//! Which of Live's panes are shown: those that the person chose, or else those that are in use.

use leptos::prelude::*;
use leptos_router::{NavigateOptions, hooks::use_navigate};
use serde::{Deserialize, Serialize};

use super::super::{Shown, Tab};
use crate::{pages::use_query_value, paths, ui::icon};

/// The name in the query. Its value lists panes, or is `AUTO`.
pub const PANES: &str = "panes";
pub const AUTO: &str = "auto";

#[derive(Clone, Copy, PartialEq)]
pub enum Pane {
    Desktop,
    Terminal,
    Preview,
    Steps,
    Details,
}

/// Each with its name in an address, its title and its icon.
const NAMES: [(Pane, &str, &str, &str); 5] = [
    (Pane::Desktop, "desktop", "Desktop", "icon-[monitor]"),
    (Pane::Terminal, "terminal", "Terminal", "icon-[square-terminal]"),
    (Pane::Preview, "preview", "Preview", "icon-[app-window]"),
    (Pane::Steps, "steps", "Steps", "icon-[list]"),
    (Pane::Details, "details", "Details", "icon-[gauge]"),
];

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Panes(u8);

impl Panes {
    pub fn of(panes: impl IntoIterator<Item = Pane>) -> Self {
        Self(panes.into_iter().fold(0, |bits, pane| bits | 1 << pane as u8))
    }

    /// None unless `text` names one.
    pub fn parse(text: &str) -> Option<Self> {
        let named = NAMES.iter().filter(|(_, name, ..)| text.split([',', '.']).any(|word| word == *name));
        Some(Self::of(named.map(|(pane, ..)| *pane))).filter(|panes| panes.0 != 0)
    }

    /// For the addresses that end in `/desktop` and `/terminal`.
    pub fn alone_at(segment: &str) -> Option<Self> {
        Self::parse(segment).filter(|_| ["desktop", "terminal"].contains(&segment))
    }

    pub fn has(self, pane: Pane) -> bool {
        self.0 & 1 << pane as u8 != 0
    }

    pub fn join(self, separator: &str) -> String {
        NAMES
            .iter()
            .filter(|(pane, ..)| self.has(*pane))
            .map(|(_, name, ..)| *name)
            .collect::<Vec<_>>()
            .join(separator)
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    shown: Shown,
    /// None where it follows what is in use.
    chosen: Memo<Option<Panes>>,
    /// It stays as it was while another tab is in front.
    panes: Memo<Panes>,
    pub has_agent: Memo<bool>,
    /// Counts presses of "Show what is in use".
    resets: RwSignal<u32>,
}

impl Layout {
    pub(in super::super) fn new(shown: Shown, segment: Memo<String>) -> Self {
        let asked = use_query_value(PANES);
        let is_live = move || shown.tab() == Tab::Live && Tab::at(&segment.read()) == Some(Tab::Live);
        let chosen = Memo::new(move |before: Option<&Option<Panes>>| match () {
            () if !is_live() => before.copied().flatten(),
            () if *asked.read() == AUTO => None,
            () => Panes::alone_at(&segment.read()).or(Panes::parse(&asked.read())).or(shown
                .detail
                .read()
                .live
                .remembered),
        });
        // A pane that is no longer in use stays, since someone may be reading it.
        let resets = RwSignal::new(0);
        let automatic = Memo::new(move |before: Option<&(u32, Panes)>| {
            let kept = before.filter(|(at, _)| *at == resets.get()).map_or(0, |(_, panes)| panes.0);
            let in_use = Panes(kept | shown.detail.read().live.in_use.0);
            (resets.get(), if chosen.read().is_none() { in_use } else { Panes::default() })
        });
        let panes = Memo::new(move |_| chosen.get().unwrap_or(automatic.get().1));
        let has_agent = Memo::new(move |_| {
            shown.detail.read().agent.is_some() && panes.get() != Panes::of([Pane::Desktop])
        });
        Self { shown, chosen, panes, has_agent, resets }
    }

    pub fn has(self, pane: Pane) -> bool {
        self.panes.read().has(pane)
    }

    pub fn is_alone(self) -> bool {
        self.panes.read().0.count_ones() == 1
    }

    pub fn is_only_desktop(self) -> bool {
        self.shown.tab() == Tab::Live && self.is_alone() && self.has(Pane::Desktop)
    }

    fn agent_asks(self) -> bool {
        self.shown.detail.read().agent.as_ref().is_some_and(|agent| agent.needs.is_some())
    }

    /// Whether the agent's card or the desktop's bar is saying it.
    pub fn shows_need(self, need: &pols_api::Need) -> bool {
        let is_said =
            (self.agent_asks() && self.has_agent.get()) || (self.has(Pane::Desktop) && !need.is_approval);
        self.shown.tab() == Tab::Live && is_said
    }

    pub fn address_of_need(self) -> String {
        paths::sandbox_tab(&self.shown.address(), if self.agent_asks() { "" } else { "desktop" })
    }

    /// The value of `PANES` that also shows `pane`.
    pub fn adding(self, pane: Pane) -> String {
        Panes(self.panes.read().0 | Panes::of([pane]).0).join(",")
    }

    pub fn address_with(self, pane: Pane) -> String {
        format!("{}?{PANES}={}", paths::sandbox(&self.shown.address()), self.adding(pane))
    }

    /// A button for each pane, in a form that also works without scripts. `path` is Live's.
    pub fn switches(self, path: Memo<String>) -> AnyView {
        let navigate = use_navigate();
        let submit = move |event: leptos::ev::SubmitEvent| {
            event.prevent_default();
            let value =
                event.submitter().and_then(|button| button.get_attribute("value")).unwrap_or_default();
            if value == AUTO {
                self.resets.update(|count| *count += 1);
            }
            navigate(
                &format!("{}?{PANES}={value}", path.get_untracked()),
                NavigateOptions { scroll: false, ..Default::default() },
            );
        };
        let switch = move |&(pane, _, title, symbol): &(Pane, &str, &'static str, &'static str)| {
            let switched = move || {
                Some(Panes(self.panes.read().0 ^ Panes::of([pane]).0).join(","))
                    .filter(|names| !names.is_empty())
            };
            view! {
                <button
                    class="btn btn-quiet btn-small"
                    name=PANES
                    value=move || switched().unwrap_or_else(|| AUTO.into())
                    title=title
                    aria-pressed=move || self.has(pane).to_string()
                    data-palette=move || format!("{} {title}", if self.has(pane) { "Hide" } else { "Show" })
                >
                    {icon(symbol)} <span>{title}</span>
                </button>
            }
        };
        view! {
            <form class="pane-switches" action=path role="group" aria-label="Panes" on:submit=submit>
                {NAMES.iter().map(switch).collect_view()}
                <button class="btn btn-quiet btn-small" data-icon-only name=PANES value=AUTO title="Show what is in use" aria-label="Show what is in use" aria-pressed=move || self.chosen.read().is_none().to_string()>
                    {icon("icon-[wand-sparkles]")}
                </button>
            </form>
        }
        .into_any()
    }
}
