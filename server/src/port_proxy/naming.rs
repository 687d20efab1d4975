//! Finds out by which name an app accepts its requests.
//!
//! An app gets its public name first, so that the URLs that it builds are right. Development servers refuse that
//! name before they act on a request, which is then sent again as if it came to localhost.

use std::collections::HashMap;

use axum::{
    body::{Body, HttpBody, to_bytes},
    response::Response,
};
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, Uri, header, request::Parts};
use parking_lot::Mutex;
use pols_api::{ErrorCode, HostHeader};
use pols_control::PortAddress;

use super::{
    forward::{App, upgrade_of},
    headers::{Hop, Name},
};
use crate::problem::{Refusal, Result};

/// A larger body is streamed, so it cannot be sent again.
const KEPT_BODY_BYTES: usize = 64 << 10;
const MAX_REMEMBERED: usize = 10_000;
/// How Django refuses an `https` Origin on a connection that it takes for plain HTTP.
const WRONG_SCHEME: &str = "Origin checking failed";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Requests,
    /// Some apps check only a WebSocket's Origin.
    Sockets,
    /// The Origin of that other port's pages, which the app's CORS settings may list under either name.
    CallsFrom(u16),
}

/// What each app has accepted.
#[derive(Default)]
pub struct Names(Mutex<HashMap<(PortAddress, Use), Accepted>>);

#[derive(Clone, Copy)]
struct Accepted {
    name: Name,
    /// It holds only for as long as this one has the port.
    listener: Option<u32>,
}

/// One request on its way.
struct Exchange<'a> {
    names: &'a Names,
    address: &'a PortAddress,
    app: &'a App,
    listener: Option<u32>,
    head: Parts,
    hop: Hop,
}

impl Names {
    pub async fn exchange(
        &self,
        address: &PortAddress,
        app: &App,
        hop: Hop,
        head: Parts,
        body: Body,
    ) -> Result<Response> {
        let name = match app.session.host_header() {
            HostHeader::Public => Name::Public,
            HostHeader::Localhost => Name::Localhost,
            HostHeader::Auto if is_next_js_resource(&head, &hop) => Name::Localhost,
            HostHeader::Auto => {
                let exchange =
                    Exchange { names: self, address, app, listener: app.session.listener(), head, hop };
                return if is_websocket(&exchange.head, &body) {
                    exchange.socket().await
                } else {
                    exchange.plain(body).await
                };
            }
        };
        app.send(&head, body, &Hop { name, ..hop }).await
    }
}

impl Exchange<'_> {
    async fn socket(mut self) -> Result<Response> {
        let first = self.recall(Use::Sockets).or_else(|| self.recall(Use::Requests)).unwrap_or(Name::Public);
        let answer = self.send(first, Body::empty()).await;
        // A refusal may not even be HTTP.
        if first.is_local() || answer.as_ref().is_ok_and(|answer| !is_refusal(answer.status())) {
            return answer;
        }
        match self.send(Name::Localhost, Body::empty()).await {
            Ok(upgraded) if upgraded.status() == StatusCode::SWITCHING_PROTOCOLS => {
                self.remember(Use::Sockets, Name::Localhost);
                Ok(upgraded)
            }
            _ => answer,
        }
    }

    async fn plain(mut self, body: Body) -> Result<Response> {
        let known = self.recall(Use::Requests);
        self.hop.name = known.unwrap_or(Name::Public);
        self.hop.caller_name = self.name_of_caller().await;
        if self.hop.name != Name::Public {
            return self.send(self.hop.name, body).await;
        }
        if !is_small(&body) {
            let name = self.name_needed_for(self.head.uri.path()).await.unwrap_or(Name::Public);
            return self.send(name, body).await;
        }

        let body = self.read(body).await?;
        let answer = self.send(Name::Public, body.clone().into()).await?;
        let status = answer.status();
        if known.is_none() && status.is_success() {
            self.remember(Use::Requests, Name::Public);
        }
        // An app that has accepted the name for a static file can still refuse it for a page.
        if !is_refusal(status) {
            return Ok(answer);
        }
        let (answer, other) = self.name_to_try(answer).await?;
        let Some(other) = other else { return Ok(answer) };
        let second = self.send(other, body.into()).await?;
        if second.status() != status && (!other.is_local() || self.is_refused_everywhere(known).await) {
            self.remember(Use::Requests, other);
        }
        Ok(second)
    }

    /// An app that refuses only an Origin, or only one path such as a debugger's, keeps its public name.
    async fn is_refused_everywhere(&self, known: Option<Name>) -> bool {
        if self.head.headers.contains_key(header::ORIGIN) {
            return false;
        }
        let mut probe = self.probe(Method::HEAD);
        probe.uri = Uri::from_static("/");
        let hop = Hop { name: Name::Public, ..self.hop.clone() };
        let Ok(root) = self.app.send(&probe, Body::empty(), &hop).await else { return false };
        // Jupyter's root redirects whatever the name is.
        is_refusal(root.status()) || (known.is_none() && !root.status().is_success())
    }

    /// A request is repeated only once the app has shown that it refused the name, and so did not act on it.
    async fn name_to_try(&self, refusal: Response) -> Result<(Response, Option<Name>)> {
        if let Some(name) = self.name_needed_for(self.head.uri.path()).await {
            return Ok((refusal, Some(name)));
        }
        if !self.hop.origin.starts_with("https:") || !is_small(refusal.body()) {
            return Ok((refusal, None));
        }
        let (head, body) = refusal.into_parts();
        let text = self.read(body).await?;
        let is_about_scheme =
            String::from_utf8_lossy(&text).contains(&format!("{WRONG_SCHEME} - {}", self.hop.origin));
        Ok((Response::from_parts(head, text.into()), is_about_scheme.then_some(Name::PublicOverHttp)))
    }

    /// `None` unless the app refuses its public name there, and takes another.
    async fn name_needed_for(&self, path: &str) -> Option<Name> {
        let mut probe = self.probe(Method::HEAD);
        probe.uri = path.parse().unwrap_or_default();
        let status_as = async |name| {
            let answer = self.app.send(&probe, Body::empty(), &Hop { name, ..self.hop.clone() }).await;
            answer.ok().map(|answer| answer.status())
        };
        let refused = status_as(Name::Public).await.filter(|&status| is_refusal(status))?;
        for name in [Name::Localhost, Name::OnlyLocalhost] {
            if status_as(name).await? != refused {
                return Some(name);
            }
        }
        None
    }

    /// Asks as a browser's preflight does.
    async fn name_of_caller(&self) -> Option<Name> {
        let caller = self.hop.caller.as_ref().filter(|_| self.head.headers.contains_key(header::ORIGIN))?;
        let calls = Use::CallsFrom(caller.port);
        if let Some(known) = self.recall(calls) {
            return Some(known);
        }
        let mut probe = self.probe(Method::OPTIONS);
        let method = HeaderValue::from_str(self.head.method.as_str()).ok()?;
        probe.headers.entry(header::ACCESS_CONTROL_REQUEST_METHOD).or_insert(method);
        for name in [Name::Public, Name::Localhost] {
            let hop = Hop { caller_name: Some(name), ..self.hop.clone() };
            let answer = self.app.send(&probe, Body::empty(), &hop).await.ok()?;
            let allowed = answer.headers().get(header::ACCESS_CONTROL_ALLOW_ORIGIN);
            if allowed.is_some_and(|allowed| allowed == "*" || allowed == &caller.origin) {
                self.remember(calls, name);
                return Some(name);
            }
        }
        None
    }

    /// The request under a method that changes nothing, with no body and as nobody, so that it uses up no token.
    fn probe(&self, method: Method) -> Parts {
        let mut probe = self.head.clone();
        probe.method = method;
        for name in [
            header::CONTENT_LENGTH,
            header::TRANSFER_ENCODING,
            header::EXPECT,
            header::UPGRADE,
            header::COOKIE,
            header::AUTHORIZATION,
        ] {
            probe.headers.remove(name);
        }
        probe
    }

    async fn send(&mut self, name: Name, body: Body) -> Result<Response> {
        self.hop.name = name;
        self.app.send(&self.head, body, &self.hop).await
    }

    async fn read(&self, body: Body) -> Result<Bytes> {
        if body.is_end_stream() {
            return Ok(Bytes::new());
        }
        let read = self.app.while_allowed(to_bytes(body, KEPT_BODY_BYTES)).await.and_then(Result::ok);
        read.ok_or_else(|| {
            Refusal::new(ErrorCode::GuestFailed, "The connection ended within a body. Try again.")
        })
    }

    fn recall(&self, purpose: Use) -> Option<Name> {
        let Accepted { name, listener } = *self.names.0.lock().get(&(self.address.clone(), purpose))?;
        (listener == self.listener).then_some(name)
    }

    fn remember(&self, purpose: Use, name: Name) {
        let mut names = self.names.0.lock();
        // Learning one again costs one request.
        if names.len() >= MAX_REMEMBERED {
            names.clear();
        }
        names.insert((self.address.clone(), purpose), Accepted { name, listener: self.listener });
    }
}

/// Next.js takes any Host, but refuses the public Origin for these, and its log then asks for a setting.
fn is_next_js_resource(head: &Parts, hop: &Hop) -> bool {
    head.headers.get(header::ORIGIN).is_some_and(|origin| origin == &hop.origin)
        && ["/_next/", "/__nextjs"].iter().any(|part| head.uri.path().contains(part))
}

/// Some clients offer an upgrade to HTTP/2 with every request.
fn is_websocket(head: &Parts, body: &Body) -> bool {
    let protocol = upgrade_of(head).and_then(|_| head.headers.get(header::UPGRADE));
    protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"))
        && head.method == Method::GET
        && body.is_end_stream()
}

fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::MISDIRECTED_REQUEST)
}

fn is_small(body: &Body) -> bool {
    body.size_hint().upper().is_some_and(|bytes| bytes <= KEPT_BODY_BYTES as u64)
}
