//! The browser's tabs. Only its HTTP list has them in the order of their last use.

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use pols_api::{
    BrowserTab,
    text::{quoted, shortened},
};
use pols_channel::{Connection, DEVTOOLS_PORT, Target};
use pols_supervisor::guest;
use serde::Deserialize;

use super::cdp::{LINE_CHARS, gone};
use crate::{Error, Result};

const LIST_BYTES: usize = 4 << 20;
const MAX_TABS: usize = 100;
/// Enough of a target's id to tell it from the others.
const ID_CHARS: usize = 8;

#[derive(Deserialize)]
pub(super) struct Tab {
    pub id: String,
    #[serde(rename = "type")]
    kind: String,
    url: String,
    title: String,
}

impl From<Tab> for BrowserTab {
    fn from(tab: Tab) -> Self {
        let title = html_escape::decode_html_entities(&tab.title);
        Self {
            id: tab.short_id(),
            url: shortened(&tab.url, 2 * LINE_CHARS),
            title: shortened(&title, LINE_CHARS),
        }
    }
}

impl Tab {
    fn short_id(&self) -> String {
        self.id.chars().take(ID_CHARS).collect::<String>().to_lowercase()
    }
}

/// The one in front is first. Empty if the browser is not running.
pub(super) async fn list(guest: &Connection) -> Result<Vec<Tab>> {
    let Some(tunnel) = guest::dial(guest, Target::Port(DEVTOOLS_PORT)).await? else { return Ok(Vec::new()) };
    let read = async {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(tunnel)).await.ok()?;
        let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
        let request =
            http::Request::get("/json/list").header("host", "localhost").body(Empty::<Bytes>::new()).ok()?;
        let body = Limited::new(sender.send_request(request).await.ok()?.into_body(), LIST_BYTES);
        serde_json::from_slice::<Vec<Tab>>(&body.collect().await.ok()?.to_bytes()).ok()
    };
    let targets = tokio::time::timeout(guest::REPLY_TIMEOUT, read).await.ok().flatten().ok_or_else(gone)?;
    let is_tab = |target: &Tab| target.kind == "page" && !target.url.starts_with("devtools:");
    Ok(targets.into_iter().filter(is_tab).take(MAX_TABS).collect())
}

/// The one in front, unless another is named.
pub(super) fn choose<'a>(tabs: &'a [Tab], id: Option<&str>) -> Result<&'a Tab> {
    tabs.iter().find(|tab| id.is_none_or(|id| tab.short_id().eq_ignore_ascii_case(id))).ok_or_else(
        || match id {
            Some(id) => {
                Error::invalid(format!("There is no tab {}. List the tabs for their ids.", quoted(id)))
            }
            None => Error::invalid("The browser has no page open. Navigate to one first."),
        },
    )
}
