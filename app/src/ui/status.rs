use leptos::prelude::*;
use pols_api::{Status, Timestamp};

use super::icon;
use crate::{
    boot::use_now,
    format::{self, Amount},
    zone::use_zone,
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tone {
    #[default]
    Neutral,
    Accent,
    Good,
    Warn,
    Bad,
}

impl Tone {
    fn as_str(self) -> &'static str {
        match self {
            Self::Neutral => "neutral",
            Self::Accent => "accent",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

#[component]
pub fn Badge(
    #[prop(optional)] tone: Tone,
    #[prop(optional)] icon: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    view! { <span class="badge" data-tone=tone.as_str()>{icon.map(self::icon)} {children()}</span> }
}

pub fn status_badge(status: Status) -> AnyView {
    let (tone, icon) = match status {
        Status::Running => (Tone::Good, "dot"),
        Status::Stopped | Status::Deleted => (Tone::Neutral, "dot dot-hollow"),
        Status::Paused => (Tone::Accent, "icon-[pause]"),
        Status::Failed => (Tone::Bad, "icon-[triangle-alert]"),
        _ => (Tone::Warn, "icon-[loader-circle] animate-spin"),
    };
    view! { <Badge tone icon>{format::capitalized(status.as_str())}</Badge> }.into_any()
}

/// A message that stays on the page. A bad one is announced at once.
#[component]
pub fn Notice(#[prop(optional)] tone: Tone, children: Children) -> impl IntoView {
    let symbol = match tone {
        Tone::Bad | Tone::Warn => "icon-[triangle-alert]",
        Tone::Good => "icon-[circle-check]",
        Tone::Neutral | Tone::Accent => "icon-[info]",
    };
    view! {
        <div class="notice" data-tone=tone.as_str() role=(tone == Tone::Bad).then_some("alert")>
            {icon(symbol)}
            <div class="min-w-0 flex-1">{children()}</div>
        </div>
    }
}

/// A relative time that keeps itself up to date, with the exact one on hover.
pub fn relative_time(at: Timestamp) -> AnyView {
    let now = use_now();
    time(at, Box::new(move || format::relative(at, now.get())))
}

/// The time of day, with the date on hover.
pub fn clock_time(at: Timestamp) -> AnyView {
    let zone = use_zone();
    time(at, Box::new(move || zone.clock(at)))
}

fn time(at: Timestamp, words: Box<dyn Fn() -> String + Send>) -> AnyView {
    let zone = use_zone();
    view! { <time class="whitespace-nowrap tabular-nums" datetime=at.to_string() title=move || zone.exact(at)>{move || words()}</time> }.into_any()
}

pub fn amount(Amount { figure, unit }: Amount) -> AnyView {
    view! { <span class="amount">{figure} <span>{format!(" {unit}")}</span></span> }.into_any()
}

/// How much of `limit` is in use. The figure beside it says the same in words.
pub fn meter(used: u64, limit: u64) -> AnyView {
    let percent = (used.saturating_mul(100) / limit.max(1)).min(100);
    let tone = if percent >= 90 { Tone::Warn } else { Tone::Accent };
    let width = format!("width:{}%", percent.max((used > 0).into()));
    view! { <span class="meter" data-tone=tone.as_str() aria-hidden="true"><span style=width></span></span> }
        .into_any()
}

/// A message from the server, with what it puts between backticks set as code.
pub fn prose(text: &str) -> AnyView {
    let part = |(index, part): (usize, &str)| {
        let part = part.to_owned();
        if index % 2 == 1 { view! { <code>{part}</code> }.into_any() } else { part.into_any() }
    };
    text.split('`').enumerate().filter(|(_, part)| !part.is_empty()).map(part).collect_view().into_any()
}

/// Opens a published port in a new tab.
pub fn port_link(port: u16, url: &str, is_public: bool) -> AnyView {
    let label = format!("Open port {port}{}", if is_public { ", which is public" } else { "" });
    let symbol = if is_public { "icon-[globe] text-warn" } else { "icon-[ethernet-port]" };
    view! {
        <a class="flex items-center gap-1 font-mono hover:text-accent" href=url.to_owned() target="_blank" rel="noopener" aria-label=label>
            {icon(symbol)} {port.to_string()}
        </a>
    }
    .into_any()
}
