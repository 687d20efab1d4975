//! How each kind of reply becomes a value.

use bytes::Bytes;
use pols_api::{
    Page, endpoint,
    endpoint::{Created, Json, List, NoContent, Paged},
};
use reqwest::{Response, StatusCode, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;

use crate::{Client, Result, Socket, call::Call};

pub trait Reply {
    type Value;

    fn receive(call: Call<'_>, media_types: &[&str]) -> impl Future<Output = Result<Self::Value>> + Send;
}

#[derive(Debug)]
pub struct Download {
    response: Response,
    client: Client,
}

impl Download {
    /// The reply must have one of these media types, so that a stranger's page is never taken for it.
    fn new(client: &Client, response: Response, media_types: &[&str]) -> Result<Self> {
        let kind = response
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or("untyped data");
        if !media_types.iter().any(|media_type| kind.starts_with(media_type)) {
            return Err(client.not_pols(format!("it sent {kind}, not {}", media_types.join(" or "))));
        }
        Ok(Self { response, client: client.clone() })
    }

    /// `None` once all has come. A download that is cut short is an error.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        self.response.chunk().await.map_err(|error| self.client.failure(&error))
    }

    pub async fn whole(self) -> Result<Vec<u8>> {
        self.client.read_body(self.response).await
    }
}

async fn json<T: DeserializeOwned>(call: Call<'_>) -> Result<T> {
    let client = call.client;
    let body = Download::new(client, call.send().await?, &["application/json"])?.whole().await?;
    serde_json::from_slice(&body).map_err(|error| client.not_pols(format!("in its JSON, {error}")))
}

impl<T: DeserializeOwned> Reply for Json<T> {
    type Value = T;

    async fn receive(call: Call<'_>, _: &[&str]) -> Result<T> {
        json(call).await
    }
}

impl<T: DeserializeOwned> Reply for Created<T> {
    type Value = T;

    async fn receive(call: Call<'_>, _: &[&str]) -> Result<T> {
        json(call).await
    }
}

impl<T: DeserializeOwned> Reply for Paged<T> {
    type Value = Page<T>;

    async fn receive(call: Call<'_>, _: &[&str]) -> Result<Page<T>> {
        json(call).await
    }
}

impl<T: DeserializeOwned + Send> Reply for List<T> {
    type Value = Vec<T>;

    /// A later server may send more than one page.
    async fn receive(call: Call<'_>, _: &[&str]) -> Result<Vec<T>> {
        let first = call.try_clone();
        let mut all: Page<T> = json(call).await?;
        while let Some((cursor, call)) = all.next_cursor.zip(first.as_ref().and_then(Call::try_clone)) {
            let page: Page<T> = json(call.with(|request| request.query(&[("cursor", cursor)]))).await?;
            all.items.extend(page.items);
            all.next_cursor = page.next_cursor;
        }
        Ok(all.items)
    }
}

impl Reply for NoContent {
    type Value = ();

    async fn receive(call: Call<'_>, _: &[&str]) -> Result<()> {
        let client = call.client;
        match call.send().await?.status() {
            StatusCode::NO_CONTENT => Ok(()),
            status => Err(client.not_pols(format!("it answered {status}"))),
        }
    }
}

impl Reply for endpoint::Download {
    type Value = Download;

    async fn receive(call: Call<'_>, media_types: &[&str]) -> Result<Download> {
        Download::new(call.client, call.without_timeout().send().await?, media_types)
    }
}

impl Reply for Option<endpoint::Download> {
    type Value = Option<Download>;

    async fn receive(call: Call<'_>, media_types: &[&str]) -> Result<Option<Download>> {
        let (client, response) = (call.client, call.send().await?);
        (response.status() != StatusCode::NO_CONTENT)
            .then(|| Download::new(client, response, media_types))
            .transpose()
    }
}

impl Reply for endpoint::Socket {
    type Value = Socket;

    async fn receive(call: Call<'_>, _: &[&str]) -> Result<Socket> {
        call.client.socket(call).await
    }
}
