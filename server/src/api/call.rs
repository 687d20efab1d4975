//! Gives the tool policy the whole request, since a person approves exactly that.

use axum::{
    body::Body,
    extract::{FromRequestParts, Request, State},
    middleware::Next,
    response::Response,
};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http::header;
use pols_api::{ErrorCode, limits::JSON_BODY_BYTES};
use pols_control::Control;

use super::{
    extract::Caller,
    unknown_input::{Described, check_no_body},
};
use crate::problem::Result;

/// A request without a good key passes untouched: its route refuses it, or needs none.
pub async fn identify(State(control): State<Control>, request: Request, next: Next) -> Result<Response> {
    let (mut head, mut body) = request.into_parts();
    match Caller::from_request_parts(&mut head, &control).await {
        Err(refusal) if refusal.0.code == ErrorCode::Unauthenticated => {}
        Err(refusal) => return Err(refusal),
        Ok(Caller(_, actor)) => {
            let route = Described::of(&head);
            if let Some((route, query)) = route.as_ref().zip(head.uri.query()) {
                route.check_query(query)?;
            }
            let (mut whole, refuses_a_body) = (None, route.is_some_and(|route| route.refuses_a_body()));
            if actor.can_be_asked() || refuses_a_body {
                (body, whole) = read_ahead(body).await;
            }
            if refuses_a_body {
                check_no_body(whole.as_deref())?;
            }
            let target = match head.uri.path() {
                // Its query only says how to resume, and differs when the same command is sent again.
                path if path.ends_with("/exec/stream") => path.to_owned(),
                _ => head.uri.path_and_query().map_or("", |target| target.as_str()).replace("%2F", "/"),
            };
            let stream = head
                .headers
                .contains_key(header::UPGRADE)
                .then_some(" (a connection, with all that is sent on it)");
            let request =
                format!("{} {}{}", head.method, target.trim_end_matches('?'), stream.unwrap_or_default());
            head.extensions.insert(actor.with_request(request, whole));
        }
    }
    Ok(next.run(Request::from_parts(head, body)).await)
}

/// The same body, and its bytes if there are few enough.
async fn read_ahead(body: Body) -> (Body, Option<Bytes>) {
    let (mut rest, mut start) = (body.into_data_stream(), BytesMut::new());
    let last = loop {
        match rest.next().await {
            Some(Ok(piece)) if start.len() + piece.len() <= JSON_BODY_BYTES => {
                start.extend_from_slice(&piece)
            }
            Some(last) => break last,
            None => {
                let whole = start.freeze();
                return (whole.clone().into(), Some(whole));
            }
        }
    };
    (Body::from_stream(futures::stream::iter([Ok(start.freeze()), last]).chain(rest)), None)
}
