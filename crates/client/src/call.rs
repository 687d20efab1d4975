//! Puts a request together, and turns its reply into a value.

use std::time::{Duration, Instant};

use pols_api::{Page, Wait, limits};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header::CONTENT_TYPE};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Client, Error, Result};

/// On top of any time that the request itself asks the server to take.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Client {
    pub(crate) fn get(&self, path: &[&str]) -> Result<Call<'_>> {
        self.call(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &[&str]) -> Result<Call<'_>> {
        self.call(Method::POST, path)
    }

    pub(crate) fn put(&self, path: &[&str]) -> Result<Call<'_>> {
        self.call(Method::PUT, path)
    }

    pub(crate) fn patch(&self, path: &[&str]) -> Result<Call<'_>> {
        self.call(Method::PATCH, path)
    }

    pub(crate) fn delete(&self, path: &[&str]) -> Result<Call<'_>> {
        self.call(Method::DELETE, path)
    }

    /// Each part of `path` stays one segment beneath /api/v1, whatever it holds.
    pub(crate) fn call(&self, method: Method, path: &[&str]) -> Result<Call<'_>> {
        let vanishes = |part: &str| matches!(part, "" | "." | "..") || part.contains(char::is_control);
        if let Some(part) = path.iter().find(|part| vanishes(part)) {
            return Err(Error::Invalid(format!("{part:?} is not a name or an id.")));
        }
        let mut url = self.server().url().clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(["api", "v1"]).extend(path);
        }
        Ok(Call { client: self, request: self.http.request(method, url), patience: Some(REPLY_TIMEOUT) })
    }

    /// Gets a route that takes `wait_seconds`. A restart of the server within that time does not end the wait.
    pub(crate) async fn wait_for<T: DeserializeOwned>(&self, path: &[&str], seconds: u64) -> Result<T> {
        let started = Instant::now();
        loop {
            let left = seconds.saturating_sub(started.elapsed().as_secs());
            let outcome = match self.get(path)?.waiting(left).send_once().await {
                Ok(reply) => self.read_body(reply).await,
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if error.is_transient() && left > 0 => tokio::time::sleep(RETRY_PAUSE).await,
                outcome => return self.parse(&outcome?),
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.not_pols(format!("in its JSON, {error}")))
    }

    /// Every item of a collection. `query` must not hold a cursor.
    pub(crate) async fn all<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let page: Page<T> = self.get(path)?.query(query).query(&[("cursor", &cursor)]).json().await?;
            items.extend(page.items);
            match page.next_cursor {
                Some(next) => cursor = Some(next),
                None => return Ok(items),
            }
        }
    }
}

/// A request that is being put together.
pub(crate) struct Call<'a> {
    client: &'a Client,
    request: RequestBuilder,
    patience: Option<Duration>,
}

impl Call<'_> {
    pub(crate) fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: change(self.request), ..self }
    }

    pub(crate) fn query(self, query: &impl Serialize) -> Self {
        self.with(|request| request.query(query))
    }

    pub(crate) fn body(self, body: &impl Serialize) -> Self {
        self.with(|request| request.json(body))
    }

    /// For a request that the server may rightly take this long over.
    pub(crate) fn lasting(self, seconds: u64) -> Self {
        let seconds = seconds.min(limits::EXEC_MAX_TIMEOUT_SECONDS);
        Self { patience: Some(REPLY_TIMEOUT + Duration::from_secs(seconds)), ..self }
    }

    /// For a route that takes `wait_seconds`.
    pub(crate) fn waiting(self, seconds: u64) -> Self {
        self.query(&Wait { wait_seconds: (seconds > 0).then_some(seconds) }).lasting(seconds)
    }

    /// For a transfer, whose length has no bound. TCP keep-alives notice a dead server.
    pub(crate) fn unhurried(self) -> Self {
        Self { patience: None, ..self }
    }

    pub(crate) fn idempotent(self, key: Option<&str>) -> Self {
        self.with(|request| match key {
            Some(key) => request.header("idempotency-key", key),
            None => request,
        })
    }

    /// The reply must have this media type, so that a stranger's page is never taken for it.
    pub(crate) async fn receive(self, media_type: &str) -> Result<Response> {
        let client = self.client;
        let response = self.send().await?;
        match response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()) {
            Some(kind) if kind.starts_with(media_type) => Ok(response),
            kind => {
                Err(client.not_pols(format!("it sent {}, not {media_type}", kind.unwrap_or("untyped data"))))
            }
        }
    }

    /// A call that is parked for approval is sent again once that has an answer.
    pub(crate) async fn send(mut self) -> Result<Response> {
        let client = self.client;
        loop {
            let again = client.on_approval.as_ref().and_then(|_| self.request.try_clone());
            let (again, error) = match (again.map(|request| Self { request, ..self }), self.send_once().await)
            {
                (Some(again), Err(error)) => (again, error),
                (_, outcome) => return outcome,
            };
            client.until_answered(error).await?;
            self = again;
        }
    }

    pub(crate) async fn send_once(self) -> Result<Response> {
        let request = match self.patience {
            Some(patience) => self.request.timeout(patience),
            None => self.request,
        };
        let response = request.send().await.map_err(|error| self.client.failure(&error))?;
        if response.status().is_success() || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            Ok(response)
        } else {
            Err(self.client.refusal(response).await)
        }
    }

    pub(crate) async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let client = self.client;
        client.parse(&client.read_body(self.receive("application/json").await?).await?)
    }

    pub(crate) async fn no_content(self) -> Result<()> {
        let client = self.client;
        match self.send().await?.status() {
            StatusCode::NO_CONTENT => Ok(()),
            status => Err(client.not_pols(format!("it answered {status}"))),
        }
    }
}
