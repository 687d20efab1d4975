//! Lets the requests that are under way end before the server exits.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use axum::{body::Body, extract::Request, response::Response};
use http::header;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use pols_api::ErrorCode;
use tokio::time::timeout;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{
    host_router::header_text,
    problem::{Refusal, Result},
};

/// For the requests that had begun when the signal came. New ones are still served meanwhile.
const EARLY_TIMEOUT: Duration = Duration::from_secs(10);
/// For those that began after it. New ones are refused meanwhile.
const LATE_TIMEOUT: Duration = Duration::from_secs(2);
/// For the last answers to leave the process.
const FLUSH_PAUSE: Duration = Duration::from_millis(50);
/// The root process ends a server that takes longer than this to exit.
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Drain {
    requests: Mutex<TaskTracker>,
    is_closed: AtomicBool,
}

/// A request that the server's exit waits for, if it is not one that only waits itself.
pub struct Admitted(Option<TaskTrackerToken>);

impl Drain {
    pub fn admit(&self, request: &Request) -> Result<Admitted> {
        // The token comes first, so that a request is either waited for or refused.
        let token = self.requests.lock().token();
        if self.is_closed.load(Ordering::SeqCst) {
            return Err(Refusal::new(
                ErrorCode::Unavailable,
                "The server is restarting. Try again in a moment.",
            ));
        }
        let only_waits = request.method().is_safe()
            && request.uri().query().is_some_and(|query| query.contains("wait_seconds="));
        Ok(Admitted((!only_waits).then_some(token)))
    }

    /// Sockets are not waited for: their clients connect again.
    pub async fn finish(&self) {
        let early = std::mem::take(&mut *self.requests.lock());
        early.close();
        let _ = timeout(EARLY_TIMEOUT, early.wait()).await;
        self.is_closed.store(true, Ordering::SeqCst);
        let late = self.requests.lock().clone();
        late.close();
        let _ = timeout(LATE_TIMEOUT, late.wait()).await;
        tokio::time::sleep(FLUSH_PAUSE).await;
    }
}

impl Admitted {
    /// It counts until its body is sent, unless that is a stream of events, which has no end.
    pub fn until_sent(self, response: Response) -> Response {
        let is_endless = header_text(response.headers(), header::CONTENT_TYPE)
            .is_some_and(|kind| kind.starts_with("text/event-stream"));
        let Some(token) = self.0.filter(|_| !is_endless) else { return response };
        response.map(|body| {
            Body::new(body.map_err(move |error| {
                let _while_sending = &token;
                error
            }))
        })
    }
}
