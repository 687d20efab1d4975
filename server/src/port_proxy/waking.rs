//! Wakes a port's sandbox. A program's request waits for that, and a browser is shown a page meanwhile.

use std::time::Duration;

use axum::response::Response;
use http::{HeaderValue, Method, header, request::Parts};
use pols_api::ErrorCode;
use pols_control::PortSession;

use crate::problem::{Refusal, Result, wants_page};

/// Most wakes take less, and then a browser gets the app at once.
const PAGE_DELAY: Duration = Duration::from_secs(1);

/// The page to answer with, if the app is not ready.
pub async fn wake(session: &mut PortSession, head: &Parts) -> Result<Option<Response>> {
    // The page asks again by itself, which only a GET can bear.
    if head.method != Method::GET || !wants_page(&head.headers) {
        return Ok(session.wake().await.map(|()| None)?);
    }
    let ready = async {
        session.wake().await?;
        if session.is_starting_up() && session.listener().is_none() {
            session.dial().await.map(drop)
        } else {
            Ok(())
        }
    };
    match tokio::time::timeout(PAGE_DELAY, ready).await {
        Ok(outcome) => Ok(outcome.map(|()| None)?),
        Err(_) => Ok(Some(waiting_page())),
    }
}

fn waiting_page() -> Response {
    let detail = "It was asleep, since nobody was using it. This page opens it as soon as it is ready.";
    let mut page = Refusal::new(ErrorCode::Unavailable, detail).page("This app is starting", &[]);
    for name in [header::REFRESH, header::RETRY_AFTER] {
        page.headers_mut().insert(name, HeaderValue::from_static("1"));
    }
    page
}
