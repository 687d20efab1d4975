//! The server's own requests to addresses that users choose, under the guard that sandboxes have.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use url::{Host, Position, Url};

use crate::{Gateway, dns::Resolver, rules::Target};

const REPLY_WAIT: Duration = Duration::from_secs(15);

impl Gateway {
    /// Follows no redirect, and reads nothing of the reply but its status.
    pub async fn post(&self, url: &Url, headers: HeaderMap, body: Bytes) -> Result<StatusCode> {
        self.request(Method::POST, url, headers, body).await
    }

    /// The same holds for it.
    pub async fn get(&self, url: &Url) -> Result<StatusCode> {
        self.request(Method::GET, url, HeaderMap::new(), Bytes::new()).await
    }

    async fn request(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<StatusCode> {
        let sent = tokio::time::timeout(REPLY_WAIT, self.dial_and_send(method, url, headers, body)).await;
        sent.context("it did not answer in time")?
    }

    async fn dial_and_send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<StatusCode> {
        let (name, found) = match url.host().context("its address has no host")? {
            Host::Domain(name) => {
                (name.to_owned(), Resolver::new(self.shared.lookups.clone()).addresses(name).await)
            }
            Host::Ipv4(address) => (address.to_string(), Ok(vec![address.into()])),
            Host::Ipv6(address) => (address.to_string(), Ok(vec![address.into()])),
        };
        let route = self.shared.dialer.route(found).map_err(|refusal| anyhow!(refusal.reason))?;
        let port = url.port_or_known_default().context("its address has no port")?;
        let target = Target { name: url.host_str().map(Into::into), address: None, port };
        let upstream = self.shared.dialer.dial(route, &target).await?;

        let start =
            if upstream.expects_proxy_requests { Position::BeforeScheme } else { Position::BeforePath };
        let mut request =
            Request::builder().method(method).uri(&url[start..Position::AfterQuery]).body(Full::new(body))?;
        *request.headers_mut() = headers;
        request.headers_mut().insert(header::HOST, url[Position::BeforeHost..Position::AfterPort].parse()?);
        let login = self.shared.dialer.proxy.as_ref().and_then(|proxy| proxy.authorization.as_ref());
        if let Some(login) = login.filter(|_| upstream.expects_proxy_requests) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.parse()?);
        }
        if url.scheme() == "https" {
            let tls =
                TlsConnector::from(std::sync::Arc::new(self.shared.authority.client_config(Vec::new())?));
            send(tls.connect(name.try_into()?, upstream.stream).await?, request).await
        } else {
            send(upstream.stream, request).await
        }
    }
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
) -> Result<StatusCode> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let replied = async move { sender.send_request(request).await.map(|reply| reply.status()) };
    Ok(tokio::join!(replied, connection).0?)
}
