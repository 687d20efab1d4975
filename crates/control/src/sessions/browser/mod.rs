//! The browser on the desktop, driven over DevTools. Nothing is kept between actions: the browser itself knows
//! which tab is in front, and a reference names its document and its node.

mod cdp;
mod element;
mod page;
mod tabs;
mod tree;

use pols_api::{BrowserAction, BrowserResult, ErrorCode, Point, limits, text::quoted, tool_names};
use pols_channel::{Connection, DEVTOOLS_PORT, Target, proto};
use pols_store::events::NewEvent;
use pols_supervisor::{Handle, guest};
use serde_json::json;
use url::Url;

use self::{cdp::Cdp, element::Element, page::Page, tabs::Tab};
use crate::{
    Actor, Error, Result,
    authz::operations::Operation,
    sessions::{
        computer::{ACTION_TIMEOUT, Unfinished},
        desktop::Desktops,
        devtools::without_query,
        takeover::agent_acts,
    },
};

const SCHEMES: [&str; 5] = ["http", "https", "file", "about", "data"];
const MAX_UPLOADS: usize = 100;

#[derive(Default)]
pub(super) struct Done {
    pub result: BrowserResult,
    /// For the timeline. What was filled in stays out, since it is often a password.
    pub words: String,
    point: Option<Point>,
}

impl Desktops {
    pub async fn use_browser(
        &self,
        actor: &Actor,
        sandbox: &str,
        action: BrowserAction,
    ) -> Result<BrowserResult> {
        let only_reads = action.only_reads();
        let operation = if only_reads { Operation::BrowserRead } else { Operation::BrowserInput };
        let reads_files = matches!(action, BrowserAction::Upload { .. }).then_some(Operation::ReadFiles);
        let actor = &actor.amounting_to(reads_files).with_tools([tool_names::of_browser_action(&action)]);
        let (permit, sandbox) = self.authz.permit_on(actor, operation, sandbox).await?;
        let (handle, ended) = (self.supervisor.running(&sandbox)?, permit.watch_revocation()?);
        if !only_reads {
            agent_acts(&handle, actor)?;
        }
        let cut_short = permit.event(&format!("{} (cut short)", tool_names::of_browser_action(&action)[0]));
        let mut unfinished =
            Unfinished { store: &self.store, event: Some(cut_short).filter(|_| !only_reads) };
        let done = tokio::select! {
            biased;
            reason = ended => Err(reason),
            done = tokio::time::timeout(ACTION_TIMEOUT, perform(&handle, action)) => done.unwrap_or_else(|_| Err(guest::silent())),
        };
        let has_ended_midway =
            |error: &Error| [ErrorCode::GuestFailed, ErrorCode::HumanInControl].contains(&error.code);
        unfinished.event.take_if(|_| !done.as_ref().is_err_and(has_ended_midway));
        let Done { result, words, point } = done?;
        permit.commit_event(self.store.begin().await?, NewEvent { point, ..permit.event(&words) }).await?;
        Ok(result)
    }
}

/// `None` if the browser is not running.
pub(super) async fn front_url(handle: &Handle) -> Result<Option<String>> {
    let tabs = tabs::list(&handle.connection().await?).await?;
    Ok(tabs.into_iter().next().map(|tab| pols_api::BrowserTab::from(tab).url))
}

pub(super) async fn perform(handle: &Handle, mut action: BrowserAction) -> Result<Done> {
    let guest = handle.connection().await?;
    match &mut action {
        BrowserAction::Navigate { url } | BrowserAction::OpenTab { url: Some(url) } => drop(address(url)?),
        BrowserAction::OpenTab { url: None } => {}
        BrowserAction::Upload { paths, .. } => check_files(&guest, paths).await?,
        _ => {}
    }
    let starts_it = matches!(action, BrowserAction::Navigate { .. } | BrowserAction::OpenTab { .. });
    let mut open = tabs::list(&guest).await?;
    if matches!(action, BrowserAction::ListTabs {}) {
        let result = BrowserResult { tabs: open.into_iter().map(Into::into).collect(), ..Default::default() };
        return Ok(Done { result, words: "list the tabs".into(), point: None });
    }
    if !starts_it {
        tabs::choose(&open, None)?;
    }
    let browser = guest::reply_within(ACTION_TIMEOUT, guest.client().open_browser(proto::Empty {})).await?;
    let tunnel = guest::dial(&guest, Target::Port(DEVTOOLS_PORT)).await?.ok_or_else(cdp::gone)?;
    let mut cdp = Cdp::connect(tunnel, &browser.websocket_path).await?;
    if open.is_empty() {
        // It answers a moment before it has its first tab, which then takes the place of a new one.
        cdp.call("", "Target.setDiscoverTargets", json!({"discover": true, "filter": [{"type": "page"}]}))
            .await?;
        cdp.event(tokio::time::Instant::now() + guest::REPLY_TIMEOUT, |event| {
            event.method == "Target.targetCreated"
        })
        .await?;
        open = tabs::list(&guest).await?;
        if let BrowserAction::OpenTab { url } = action {
            action = BrowserAction::Navigate { url: url.unwrap_or_else(|| "about:blank".into()) };
        }
    }
    let mut done = on_tabs(&mut cdp, &open, action).await?;
    done.result.notes = std::mem::take(&mut cdp.notes);
    // Closing the last tab ends the browser.
    done.result.tabs = tabs::list(&guest).await.unwrap_or_default().into_iter().map(Into::into).collect();
    Ok(done)
}

async fn on_tabs(cdp: &mut Cdp, open: &[Tab], action: BrowserAction) -> Result<Done> {
    let words = match action {
        BrowserAction::OpenTab { url } => {
            let created = cdp.call("", "Target.createTarget", json!({"url": "about:blank"})).await?;
            let Some(url) = url.as_deref().map(address).transpose()? else {
                return Ok(Done::of("open a tab".into()));
            };
            Page::attach(cdp, &page::text(&created["targetId"])).await?.navigate(&url).await?;
            format!("open a tab at {}", without_query(&url))
        }
        BrowserAction::SwitchTab { tab } => {
            cdp.call("", "Target.activateTarget", json!({"targetId": tabs::choose(open, Some(&tab))?.id}))
                .await?;
            "switch to another tab".into()
        }
        BrowserAction::CloseTab { tab } => {
            let target = &tabs::choose(open, tab.as_deref())?.id;
            cdp.call("", "Target.setDiscoverTargets", json!({"discover": true})).await?;
            cdp.call("", "Target.closeTarget", json!({"targetId": target})).await?;
            let is_closed = |event: &cdp::Event| {
                event.method == "Target.targetDestroyed" && event.params["targetId"] == **target
            };
            let _ = cdp.event(tokio::time::Instant::now() + guest::REPLY_TIMEOUT, is_closed).await;
            "close a tab".into()
        }
        action => return on_page(&mut Page::attach(cdp, &tabs::choose(open, None)?.id).await?, action).await,
    };
    Ok(Done::of(words))
}

async fn on_page(page: &mut Page<'_>, action: BrowserAction) -> Result<Done> {
    if !action.only_reads() {
        page.call("Page.bringToFront", json!({})).await?;
    }
    let (words, point) = match action {
        BrowserAction::Text { offset } => return Ok(Done::read("text", &page.text().await?, offset)),
        BrowserAction::Tree { interactive, offset } => {
            return Ok(Done::read("elements", &tree::read(page, interactive).await?, offset));
        }
        BrowserAction::Console {} => return Ok(Done::read_end("console", &page.console().await?)),
        BrowserAction::Network {} => return Ok(Done::read_end("requests", &page.requests().await?)),
        BrowserAction::Navigate { url } => {
            let url = address(&url)?;
            // Whoever navigates means to leave, whatever the page asks.
            page.cdp.confirms = true;
            return page.navigate(&url).await.map(|()| Done::of(format!("go to {}", without_query(&url))));
        }
        BrowserAction::Back {} => {
            return page.go_through_history(-1).await.map(|()| Done::of("go back".into()));
        }
        BrowserAction::Forward {} => {
            return page.go_through_history(1).await.map(|()| Done::of("go forward".into()));
        }
        BrowserAction::Click { reference, confirm } => {
            page.cdp.confirms = confirm;
            let mut element = Element::find(page, &reference).await?;
            (format!("click {}", element.words), element.click().await?)
        }
        BrowserAction::Fill { reference, value, submit } => {
            let mut element = Element::find(page, &reference).await?;
            element.fill(&value, submit).await?;
            let then = if submit { ", and press Enter" } else { "" };
            (format!("fill {} with {} characters{then}", element.words, value.chars().count()), None)
        }
        BrowserAction::Upload { reference, paths } => {
            let mut element = Element::find(page, &reference).await?;
            (format!("upload {} through {}", paths.join(", "), element.words), element.upload(&paths).await?)
        }
        _ => {
            page.cdp.confirms = true;
            page.call("Page.reload", json!({})).await?;
            ("reload".into(), None)
        }
    };
    page.wait_for_load().await?;
    Ok(Done { point, ..Done::of(words) })
}

impl Done {
    fn of(words: String) -> Self {
        Self { words, ..Self::default() }
    }

    fn read(what: &str, whole: &str, offset: u32) -> Self {
        let mut rest = whole.chars().skip(offset as usize);
        let text = Some(rest.by_ref().take(limits::PAGE_TEXT_CHARS).collect());
        let next_offset = rest.next().map(|_| offset.saturating_add(limits::PAGE_TEXT_CHARS as u32));
        Self {
            result: BrowserResult { text, next_offset, ..Default::default() },
            ..Self::of(format!("read the page's {what}"))
        }
    }

    /// For a list whose latest lines matter most.
    fn read_end(what: &str, whole: &str) -> Self {
        Self::read(what, whole, whole.chars().count().saturating_sub(limits::PAGE_TEXT_CHARS) as u32)
    }
}

/// As the address bar reads it: a bare host is on the web.
pub(super) fn address(typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let as_host = || {
        let mut url = Url::parse(&format!("https://{typed}")).ok().filter(|url| url.username().is_empty())?;
        if url.port().is_some() || url.domain().is_none_or(|name| name.ends_with("localhost")) {
            url.set_scheme("http").ok()?;
        }
        Some(url).filter(|_| !typed.contains("://") && !typed.starts_with('/'))
    };
    Url::parse(typed).ok().filter(|url| SCHEMES.contains(&url.scheme())).or_else(as_host).ok_or_else(|| {
        Error::invalid(format!(
            "{} is not an address. Give one that starts with https://, http:// or file://.",
            quoted(typed)
        ))
    })
}

/// The browser would take a missing file in silence. It also needs the paths absolute.
async fn check_files(guest: &Connection, paths: &mut [String]) -> Result<()> {
    if !(1..=MAX_UPLOADS).contains(&paths.len()) {
        return Err(Error::invalid(format!("Give from 1 to {MAX_UPLOADS} paths.")));
    }
    for path in paths {
        *path = guest::absolute_path(path);
        let file = proto::FileRef {
            path: path.clone(),
            access: proto::FileAccess::User.into(),
            ..Default::default()
        };
        let read = proto::FileRead { file: Some(file), offset: 0, max_bytes: Some(0) };
        guest::reply(guest.client().read_file(read)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_it_is_typed_and_never_runs_a_script() {
        for (typed, meant) in [
            ("example.com/a?b", "https://example.com/a?b"),
            (" localhost:3000 ", "http://localhost:3000/"),
            ("127.0.0.1", "http://127.0.0.1/"),
            ("file:///tmp/a.html", "file:///tmp/a.html"),
        ] {
            assert_eq!(address(typed).unwrap().as_str(), meant);
        }
        for bad in
            ["", "javascript:alert(1)", "javascript:a@b", "chrome://settings", "two words", "/tmp/a.html"]
        {
            assert!(address(bad).is_err(), "{bad}");
        }
    }
}
