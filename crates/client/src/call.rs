//! A request that is being put together, and the cases in which it is sent again.

use std::time::{Duration, Instant};

use pols_api::{Wait, limits};
use reqwest::{Method, RequestBuilder, Response, StatusCode};

use crate::{Client, Error, Result};

/// On top of any time that the request itself asks the server to take.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a request is sent again while the server says that there are too many.
const BUSY_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Call<'a> {
    pub(crate) client: &'a Client,
    is_read: bool,
    /// Beneath /api/v1. Each stays one segment, whatever it holds.
    segments: Vec<String>,
    template: &'static str,
    request: RequestBuilder,
    timeout: Option<Duration>,
    wait_seconds: u64,
}

impl<'a> Call<'a> {
    pub(crate) fn new(client: &'a Client, method: Method, template: &'static str) -> Self {
        Self {
            client,
            is_read: method == Method::GET,
            segments: template.split('/').skip(1).map(str::to_owned).collect(),
            template,
            request: client.http.request(method, client.server().url().clone()),
            timeout: Some(REPLY_TIMEOUT),
            wait_seconds: 0,
        }
    }

    /// Fills in `{name}`.
    pub(crate) fn segment(mut self, name: &str, value: String) -> Result<Self> {
        if matches!(value.as_str(), "" | "." | "..") || value.contains(char::is_control) {
            return Err(Error::Invalid(format!("{value:?} is not a name or an id.")));
        }
        if let Some(at) = self.template.split('/').skip(1).position(|part| part == format!("{{{name}}}")) {
            self.segments[at] = value;
        }
        Ok(self)
    }

    pub(crate) fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: change(self.request), ..self }
    }

    /// For a request that the server may rightly take this much longer over.
    pub(crate) fn lasting(self, seconds: u64) -> Self {
        let more = Duration::from_secs(seconds.min(limits::EXEC_MAX_TIMEOUT_SECONDS));
        Self { timeout: self.timeout.map(|timeout| timeout + more), ..self }
    }

    /// For a route that takes `wait_seconds`.
    pub(crate) fn waiting(self, wait_seconds: u64) -> Self {
        Self { wait_seconds, ..self.lasting(wait_seconds) }
    }

    /// For a transfer, whose length has no bound. TCP keep-alives notice a dead server.
    pub(crate) fn without_timeout(self) -> Self {
        Self { timeout: None, ..self }
    }

    /// `None` if its body is a stream.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        Some(Self { request: self.request.try_clone()?, segments: self.segments.clone(), ..*self })
    }

    /// It is sent again once it is approved, while the server is busy and, if it only waits, after a restart.
    pub(crate) async fn send(mut self) -> Result<Response> {
        let (started, wait_seconds) = (Instant::now(), self.wait_seconds);
        loop {
            let (again, error) = match (self.try_clone(), self.send_once().await) {
                (Some(again), Err(error)) => (again, error),
                (_, outcome) => return outcome,
            };
            self = again;
            let left = wait_seconds.saturating_sub(started.elapsed().as_secs());
            if self.is_read && error.is_transient() && left > 0 {
                self.wait_seconds = left;
                tokio::time::sleep(RETRY_PAUSE).await;
            } else if error.retry_after().is_some() {
                self.client.until_not_busy(error, started).await?;
            } else {
                self.client.until_answered(error).await?;
            }
        }
    }

    async fn send_once(self) -> Result<Response> {
        let client = self.client;
        let wait = Wait { wait_seconds: Some(self.wait_seconds).filter(|seconds| *seconds > 0) };
        let mut request = self.request.query(&wait).build().map_err(|error| client.failure(&error))?;
        *request.timeout_mut() = self.timeout;
        if let Ok(mut path) = request.url_mut().path_segments_mut() {
            path.clear().extend(["api", "v1"]).extend(&self.segments);
        }
        let response = client.http.execute(request).await.map_err(|error| client.failure(&error))?;
        if response.status().is_success() || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            Ok(response)
        } else {
            Err(client.refusal(response).await)
        }
    }
}

impl Client {
    /// Returns when a request that was first sent at `started` and got `error` is worth sending again.
    /// Only a long upload needs this from its caller, who must make its content anew.
    pub async fn until_not_busy(&self, error: Error, started: Instant) -> Result<()> {
        let pause = error.retry_after().filter(|pause| started.elapsed() + *pause < BUSY_TIMEOUT);
        tokio::time::sleep(pause.ok_or(error)?).await;
        Ok(())
    }
}
