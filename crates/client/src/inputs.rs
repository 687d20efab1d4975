//! How each kind of argument goes into a request.

use std::{fmt::Display, io};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use pols_api::{
    endpoint::{IdempotencyKey, Json, Number, Path, Query, SecretJson, Upload, Wait},
    limits,
};
use reqwest::Body;
use serde::Serialize;

use crate::{Result, call::Call};

pub trait Input {
    type Value<'a>;

    fn add<'a>(
        call: Call<'a>,
        name: &'a str,
        value: Self::Value<'a>,
    ) -> impl Future<Output = Result<Call<'a>>> + Send;
}

impl<T: Display + Sync + ?Sized + 'static> Input for Path<T> {
    type Value<'a> = &'a T;

    async fn add<'a>(call: Call<'a>, name: &'a str, value: Self::Value<'a>) -> Result<Call<'a>> {
        call.segment(name, value.to_string())
    }
}

impl<T: Display + Send> Input for Number<T> {
    type Value<'a> = T;

    async fn add<'a>(call: Call<'a>, name: &'a str, value: Self::Value<'a>) -> Result<Call<'a>> {
        call.segment(name, value.to_string())
    }
}

impl<T: Serialize + Sync + 'static> Input for Query<T> {
    type Value<'a> = &'a T;

    async fn add<'a>(call: Call<'a>, _: &'a str, query: Self::Value<'a>) -> Result<Call<'a>> {
        Ok(call.with(|request| request.query(query)))
    }
}

impl Input for Wait {
    type Value<'a> = u64;

    async fn add<'a>(call: Call<'a>, _: &'a str, seconds: Self::Value<'a>) -> Result<Call<'a>> {
        Ok(call.waiting(seconds))
    }
}

impl Input for IdempotencyKey {
    type Value<'a> = Option<&'a str>;

    async fn add<'a>(call: Call<'a>, _: &'a str, key: Self::Value<'a>) -> Result<Call<'a>> {
        Ok(call.with(|request| {
            key.into_iter().fold(request, |request, key| request.header("idempotency-key", key))
        }))
    }
}

impl<T: Serialize + Sync + 'static> Input for Json<T> {
    type Value<'a> = &'a T;

    async fn add<'a>(call: Call<'a>, _: &'a str, body: Self::Value<'a>) -> Result<Call<'a>> {
        Ok(call.with(|request| request.json(body)))
    }
}

impl<T: Serialize + Sync + 'static> Input for SecretJson<T> {
    type Value<'a> = &'a T;

    async fn add<'a>(call: Call<'a>, name: &'a str, body: Self::Value<'a>) -> Result<Call<'a>> {
        Json::<T>::add(call, name, body).await
    }
}

impl Input for Upload {
    type Value<'a> = BoxStream<'static, io::Result<Bytes>>;

    /// One that is small enough to be approved is held whole, so that it can be sent again.
    async fn add<'a>(call: Call<'a>, _: &'a str, mut rest: Self::Value<'a>) -> Result<Call<'a>> {
        let mut start = Vec::new();
        let body = loop {
            match rest.next().await {
                Some(Ok(piece)) if start.len() + piece.len() <= limits::JSON_BODY_BYTES => {
                    start.extend_from_slice(&piece)
                }
                Some(last) => {
                    break Body::wrap_stream(futures::stream::iter([Ok(start.into()), last]).chain(rest));
                }
                None => break start.into(),
            }
        };
        Ok(call.with(|request| request.body(body)).without_timeout())
    }
}
