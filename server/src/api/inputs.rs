//! For each kind of argument: how it is read from a request, and how the OpenAPI document describes it.

use std::{convert::Infallible, fmt::Display, str::FromStr};

use axum::{
    body::{Body, BodyDataStream},
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
};
use http::request::Parts;
use pols_api::{
    ErrorCode,
    endpoint::{IdempotencyKey, Json, Number, Path, Query, SecretJson, Upload, Wait},
};
use pols_control::WaitTime;
use serde::de::DeserializeOwned;
use utoipa::{IntoParams, ToSchema};

use super::{
    extract,
    openapi::{Entry, FileContent},
};
use crate::{
    download,
    problem::{Refusal, Result},
};

pub struct Incoming {
    pub head: Parts,
    body: Body,
}

impl<S: Sync> FromRequest<S> for Incoming {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        let (head, body) = request.into_parts();
        Ok(Self { head, body })
    }
}

impl Incoming {
    async fn in_head<T: FromRequestParts<(), Rejection = Refusal>>(&mut self) -> Result<T> {
        T::from_request_parts(&mut self.head, &()).await
    }

    async fn in_body<T: FromRequest<(), Rejection = Refusal>>(&mut self) -> Result<T> {
        let mut request = Request::new(std::mem::take(&mut self.body));
        // They hold the limit on its size.
        request.extensions_mut().clone_from(&self.head.extensions);
        T::from_request(request, &()).await
    }

    async fn segment<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<T> {
        let not_found = |cause: String| Refusal::new(ErrorCode::NotFound, cause);
        let segments = RawPathParams::from_request_parts(&mut self.head, &()).await;
        let segments = segments.map_err(|rejection| not_found(rejection.body_text()))?;
        let text = segments.iter().find(|(key, _)| *key == name).map_or("", |(_, text)| text);
        text.parse().map_err(|error| not_found(format!("The {name} in the path is not valid: {error}")))
    }
}

pub trait Input {
    type Value;

    fn read(name: &str, request: &mut Incoming) -> impl Future<Output = Result<Self::Value>> + Send;

    /// A path's segments are described from the path itself.
    fn describe(_: &mut Entry) {}
}

impl<T: ToOwned<Owned: FromStr<Err: Display>> + ?Sized> Input for Path<T> {
    type Value = T::Owned;

    async fn read(name: &str, request: &mut Incoming) -> Result<T::Owned> {
        request.segment(name).await
    }
}

impl<T: FromStr<Err: Display>> Input for Number<T> {
    type Value = T;

    async fn read(name: &str, request: &mut Incoming) -> Result<T> {
        request.segment(name).await
    }
}

impl<T: DeserializeOwned + IntoParams> Input for Query<T> {
    type Value = T;

    async fn read(_: &str, request: &mut Incoming) -> Result<T> {
        Ok(request.in_head::<extract::Query<T>>().await?.0)
    }

    fn describe(entry: &mut Entry) {
        entry.add_parameters::<T>();
    }
}

impl Input for Wait {
    type Value = WaitTime;

    async fn read(name: &str, request: &mut Incoming) -> Result<WaitTime> {
        Ok(WaitTime::new(Query::<pols_api::Wait>::read(name, request).await?.wait_seconds)?)
    }

    fn describe(entry: &mut Entry) {
        entry.add_parameters::<pols_api::Wait>();
    }
}

impl Input for IdempotencyKey {
    type Value = Option<String>;

    async fn read(_: &str, request: &mut Incoming) -> Result<Option<String>> {
        Ok(request.in_head::<extract::IdempotencyKey>().await?.0)
    }

    fn describe(entry: &mut Entry) {
        entry.add_parameters::<extract::IdempotencyKey>();
    }
}

impl<T: DeserializeOwned + ToSchema> Input for Json<T> {
    type Value = T;

    async fn read(_: &str, request: &mut Incoming) -> Result<T> {
        Ok(request.in_body::<extract::Json<T>>().await?.0)
    }

    fn describe(entry: &mut Entry) {
        entry.set_body::<T>("application/json");
    }
}

impl<T: DeserializeOwned + ToSchema> Input for SecretJson<T> {
    type Value = T;

    /// The parser's message could repeat a secret.
    async fn read(name: &str, request: &mut Incoming) -> Result<T> {
        Json::<T>::read(name, request).await.map_err(|refusal| match refusal.0.code {
            ErrorCode::InvalidRequest => Refusal::invalid(
                "The body is not JSON of this route's shape, in which every value is a string. /api/v1/openapi.json describes it.",
            ),
            _ => refusal,
        })
    }

    fn describe(entry: &mut Entry) {
        Json::<T>::describe(entry);
    }
}

impl Input for Upload {
    type Value = BodyDataStream;

    async fn read(_: &str, request: &mut Incoming) -> Result<BodyDataStream> {
        Ok(std::mem::take(&mut request.body).into_data_stream())
    }

    fn describe(entry: &mut Entry) {
        entry.set_body::<FileContent>(download::OPAQUE);
    }
}
