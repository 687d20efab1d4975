//! One HTTP exchange with the app in the sandbox, streamed both ways, upgrades included.

use axum::{body::Body, extract::Request, response::Response};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::{StatusCode, Version, request::Parts};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use pols_api::ErrorCode;
use pols_control::{Ended, PortSession};

use super::headers::Hop;
use crate::problem::{Refusal, Result};

/// The way to an app, for one visitor's request.
pub struct App {
    pub session: PortSession,
    ended: Shared<BoxFuture<'static, ()>>,
}

impl App {
    pub fn new(session: PortSession, ended: Ended) -> Self {
        Self { session, ended: ended.map(drop).boxed().shared() }
    }

    /// Sends the visitor's request on a connection of its own. It is an upgrade if `head` has a way to one.
    pub async fn send(&self, head: &Parts, body: Body, hop: &Hop) -> Result<Response> {
        let not_http = |error: hyper::Error| {
            let detail = format!(
                "The program on port {} did not answer in HTTP ({error}). Only plain HTTP can be published.",
                hop.port
            );
            Refusal::new(ErrorCode::GuestFailed, detail)
        };
        let visitor = upgrade_of(head);
        let mut request = Request::from_parts(head.clone(), body);
        hop.to_app(&mut request, visitor.is_some());
        *request.version_mut() = Version::HTTP_11;

        let tunnel = TokioIo::new(self.session.dial().await?);
        let (mut app, connection) = hyper::client::conn::http1::handshake(tunnel).await.map_err(not_http)?;
        self.spawn(connection.with_upgrades());

        let mut response = app.send_request(request).await.map_err(not_http)?;
        let visitor = visitor.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS);
        hop.to_visitor(response.headers_mut(), visitor.is_some());
        // An app that speaks HTTP/1.0 would otherwise end the visitor's connection too.
        *response.version_mut() = Version::HTTP_11;
        if let Some(visitor) = visitor {
            self.spawn(splice(visitor.clone(), hyper::upgrade::on(&mut response)));
        }
        Ok(response.map(Body::new))
    }

    /// `None` if the visitor's right to the port ends first.
    pub fn while_allowed<F: Future>(&self, work: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        let ended = self.ended.clone();
        async {
            tokio::select! {
                output = work => Some(output),
                () = ended => None,
            }
        }
    }

    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.while_allowed(work));
    }
}

pub fn upgrade_of(head: &Parts) -> Option<&OnUpgrade> {
    head.extensions.get().filter(|_| head.headers.contains_key(http::header::UPGRADE))
}

async fn splice(visitor: OnUpgrade, app: OnUpgrade) -> Option<()> {
    let (visitor, app) = tokio::try_join!(visitor, app).ok()?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(visitor), &mut TokioIo::new(app)).await.ok().map(drop)
}
