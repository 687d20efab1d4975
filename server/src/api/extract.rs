//! Extractors whose refusals are problem documents.

use axum::{
    extract::{FromRequest, FromRequestParts, Request, WebSocketUpgrade},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header, request::Parts};
use pols_api::{ErrorCode, limits};
use pols_control::{Actor, BrowserTokens, Control, Credential};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    host_router::header_text,
    problem::{Refusal, Result},
};

/// What a browser's cookies hold.
pub struct Tokens(pub BrowserTokens);

impl FromRequestParts<Control> for Tokens {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, control: &Control) -> Result<Self, Self::Rejection> {
        Ok(Self(pols_app::cookies::read(control.site(), &parts.headers)))
    }
}

/// The control plane, and whoever the request's API key acts as. Cookies count for nothing here.
pub struct Caller(pub Control, pub Actor);

impl FromRequestParts<Control> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, control: &Control) -> Result<Self> {
        if let Some(actor) = parts.extensions.remove::<Actor>() {
            return Ok(Self(control.clone(), actor));
        }
        let key = bearer(&parts.headers).ok_or_else(|| {
            let detail = "Send an API key as `Authorization: Bearer KEY`. Run `pols login`, or make one on the Account page.";
            Refusal::new(ErrorCode::Unauthenticated, detail)
        })?;
        Ok(Self(control.clone(), control.authz.authenticate(Credential::Key(key)).await?))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Takes the body as JSON whatever its Content-Type, and no body as `{}`.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body =
            Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
                StatusCode::PAYLOAD_TOO_LARGE => Refusal::new(
                    ErrorCode::TooLarge,
                    format!("A JSON body can be at most {} MiB.", limits::JSON_BODY_BYTES >> 20),
                ),
                _ => Refusal::invalid(rejection.body_text()),
            })?;
        let body = body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&body);
        parse_json(if body.is_empty() { b"{}" } else { body }).map(Self)
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// In the query of a console route that a link's holder may also use.
#[derive(serde::Deserialize)]
pub struct ByLink {
    pub link: Option<pols_api::LinkId>,
}

/// The error names the field that is wrong.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    axum::Json::from_bytes(bytes)
        .map(|json| json.0)
        .map_err(|rejection| Refusal::invalid(rejection.body_text()))
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Refusal::invalid(rejection.body_text()))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|rejection| Refusal::new(ErrorCode::NotFound, rejection.body_text()))
    }
}

#[derive(utoipa::IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub struct IdempotencyKey(
    /// Makes a repeat of this request within a day return what the first one made.
    pub Option<String>,
);

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let key = parts.headers.get("idempotency-key").map(|key| key.to_str().map(str::to_owned)).transpose();
        key.map(Self).map_err(|_| Refusal::invalid("Idempotency-Key must be ASCII. Use a UUID."))
    }
}

/// A WebSocket handshake, with the size of messages bounded.
pub struct Upgrade(pub WebSocketUpgrade);

impl<S: Send + Sync> FromRequestParts<S> for Upgrade {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        /// The default is 128 KiB for each connection, most of which only ever carry keystrokes.
        const READ_BUFFER_BYTES: usize = 16 << 10;
        let upgrade = WebSocketUpgrade::from_request_parts(parts, state).await.map_err(|rejection| {
            Refusal::invalid(format!(
                "This route is a WebSocket: {}. A proxy in between must pass on the Upgrade and Connection headers.",
                rejection.body_text()
            ))
        })?;
        Ok(Self(
            upgrade
                .read_buffer_size(READ_BUFFER_BYTES)
                .max_message_size(limits::SOCKET_MESSAGE_BYTES)
                .max_frame_size(limits::SOCKET_MESSAGE_BYTES),
        ))
    }
}
