//! What Live reads.

use pols_api::{Feed, Link, Listener};
use serde::{Deserialize, Serialize};

use super::layout::Panes;
use crate::{terminal::FirstRead, ui::History};

#[derive(Default, Serialize, Deserialize)]
pub struct LiveData {
    pub in_use: Panes,
    /// What this browser last chose for this sandbox.
    pub remembered: Option<Panes>,
    /// In a page's first response alone. The pane reads it from then on.
    pub feed: Option<Feed>,
    pub terminals: Option<FirstRead>,
    pub samples: History,
    pub links: Vec<Link>,
    /// Those that are not published yet.
    pub listeners: Vec<Listener>,
    /// The published ports on which something listens.
    pub served: Vec<u16>,
    /// The visitor holds a private entry, as for an agent's login.
    pub is_in_private: bool,
}

#[cfg(feature = "ssr")]
pub async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    detail: &super::super::Detail,
    query: &str,
) -> pols_control::Result<LiveData> {
    use super::layout::Pane;
    let (summary, passive) = (&detail.summary, actor.passive());
    let id = summary.sandbox.id.as_str();
    // A sandbox that is stopped, or will not answer, has neither; the rest of the page still holds.
    let (listeners, terminals) = tokio::join!(
        control.ports.list_listeners(&passive, id),
        control.terminals.list_terminals(&passive, id)
    );
    let mut listeners = listeners.unwrap_or_default();
    listeners.sort_by_key(|listener| listener.port);
    listeners.dedup_by_key(|listener| listener.port);
    let published = |listener: &Listener| summary.ports.iter().find(|port| port.port == listener.port);
    let may_visit = |port: &&pols_api::Port| summary.can_control || port.org || port.public;
    let served =
        Vec::from_iter(listeners.iter().filter_map(published).filter(may_visit).map(|port| port.port));
    listeners.retain(|listener| published(listener).is_none());

    let state =
        control.takeover.control_state(actor, id, pols_control::WaitTime::NONE).await.unwrap_or_default();
    let screens = [
        (Pane::Desktop, summary.desktop_running || state.help.is_some()),
        (Pane::Terminal, detail.agent.is_some() || terminals.as_ref().is_ok_and(|open| !open.is_empty())),
        (Pane::Preview, !served.is_empty()),
    ];
    let screens = Vec::from_iter(screens.into_iter().filter_map(|(pane, is_used)| is_used.then_some(pane)));
    let details = screens.is_empty().then_some(Pane::Details);
    Ok(LiveData {
        in_use: Panes::of(screens.into_iter().chain([Pane::Steps]).chain(details)),
        remembered: remembered(id, &crate::paths::query_value(query, super::layout::PANES)),
        feed: if crate::server::is_page() { Some(control.timeline.feed(actor, id).await?) } else { None },
        samples: History::new(
            &control.stats.sandbox_stats(actor, id).await?.samples,
            pols_api::Timestamp::now(),
        ),
        links: control.links.list_links(actor, id).await?,
        listeners,
        served,
        is_in_private: state.holder.as_ref().is_some_and(|holder| holder.private && holder.person.is_you),
        terminals: terminals.ok().map(|terminals| FirstRead { terminals, control: state }),
    })
}

/// Takes up what the address `asked` for. A cookie keeps it, so that the server can render the same panes.
#[cfg(feature = "ssr")]
fn remembered(sandbox: &str, asked: &str) -> Option<Panes> {
    use crate::server::{read_cookie, write_cookie};
    const COOKIE: &str = "pols_panes";
    const MOST_SANDBOXES: usize = 20;
    let kept = read_cookie(COOKIE).unwrap_or_default();
    let (own, others): (Vec<_>, Vec<_>) =
        kept.split('|').filter(|entry| !entry.is_empty()).partition(|entry| entry.starts_with(sandbox));
    if asked.is_empty() {
        return Panes::parse(own.first()?);
    }
    let chosen = Panes::parse(asked);
    let entry = chosen.map(|panes| format!("{sandbox}.{}", panes.join(".")));
    let entries = Vec::from_iter(entry.as_deref().into_iter().chain(others).take(MOST_SANDBOXES));
    write_cookie(COOKIE, &entries.join("|"), cookie::time::Duration::days(400));
    chosen
}
