//! Reaches a server, and says clearly what went wrong on the way.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use pols_api::Problem;
use reqwest::{
    Response,
    header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION},
    redirect,
};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Error, Result, ServerUrl, error::root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Well before the server would close it, perhaps just as a request sets out.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 64 << 20;
const LOOPBACK: [SocketAddr; 2] = [
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0),
    SocketAddr::new(IpAddr::V6(Ipv6Addr::LOCALHOST), 0),
];

/// Cheap to clone; clones share their connections.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) http: reqwest::Client,
    server: ServerUrl,
    pub(crate) on_approval: Option<crate::approvals::OnApproval>,
}

impl Client {
    /// Only a device login works without a key.
    pub fn new(server: ServerUrl, api_key: Option<&str>) -> Result<Self> {
        Self::connecting(server, api_key, &LOOPBACK)
    }

    /// For a server's calls to itself, at the address that it listens on. It uses no proxy.
    pub fn on_this_host(address: SocketAddr, api_key: &str) -> Result<Self> {
        let server = format!("http://localhost:{}", address.port()).parse()?;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Self::connecting(server, Some(api_key), &LOOPBACK[..1]),
            // A host without IPv6 can still listen there, and has no ::1.
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
                Self::connecting(server, Some(api_key), &[LOOPBACK[1], LOOPBACK[0]])
            }
            _ => Self::connecting(server, Some(api_key), &[address]),
        }
    }

    /// `localhost` is what that name and those beneath it resolve to.
    fn connecting(server: ServerUrl, api_key: Option<&str>, localhost: &[SocketAddr]) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("pols/", env!("CARGO_PKG_VERSION")))
            .default_headers(api_key.map(authorization).transpose()?.unwrap_or_default())
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_CONNECTION_LIFE)
            .http1_only()
            .tls_backend_preconfigured(tls(&server).map_err(|error| {
                Error::Invalid(format!("Cannot set up TLS: {error}. Install the system's CA certificates."))
            })?);
        // By default, the kernel would drop a connection whose input a command leaves unread for 30 seconds.
        #[cfg(target_os = "linux")]
        {
            builder = builder.tcp_user_timeout(None);
        }
        if server.is_loopback() {
            builder = builder.no_proxy();
            // Many resolvers do not know that all of *.localhost is loopback.
            if let Some(name) = server.url().domain() {
                builder = builder.resolve_to_addrs(name, localhost);
            }
        }
        Ok(Self {
            http: builder.build().map_err(|error| Error::Invalid(root_cause(&error)))?,
            server,
            on_approval: None,
        })
    }

    pub fn server(&self) -> &ServerUrl {
        &self.server
    }

    pub(crate) fn not_pols(&self, reason: String) -> Error {
        Error::NotPols { server: self.server.clone(), reason }
    }

    pub(crate) fn failure(&self, error: &reqwest::Error) -> Error {
        let (server, reason) = (self.server.clone(), root_cause(error));
        if error.is_builder() {
            Error::Invalid(reason)
        } else if error.is_connect() {
            Error::Unreachable { server, reason }
        } else {
            Error::Disconnected { server, reason }
        }
    }

    pub(crate) async fn read_body(&self, mut response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(&error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(self.not_pols(format!("its reply is over {} MiB", MAX_REPLY_BYTES >> 20)));
            }
        }
        Ok(body)
    }

    pub(crate) async fn refusal(&self, response: Response) -> Error {
        let status = response.status();
        if let Some(location) = response.headers().get(LOCATION).and_then(|value| value.to_str().ok()) {
            return self.not_pols(format!("it redirects to {location}"));
        }
        let body = self.read_body(response).await.unwrap_or_default();
        match (serde_json::from_slice::<Problem>(&body), status.as_u16()) {
            (Ok(problem), _) => problem.into(),
            (Err(_), 502..=504) => Error::Unreachable {
                server: self.server.clone(),
                reason: format!("a proxy in front of it answered {status}"),
            },
            (Err(_), _) => self.not_pols(format!("it answered {status}")),
        }
    }
}

fn authorization(api_key: &str) -> Result<HeaderMap> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", api_key.trim()))
        .map_err(|_| Error::Invalid("The API key holds characters that no key has. Copy it again.".into()))?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
}

/// Reading the system's roots takes longer than a whole request on loopback, so plain HTTP goes without.
fn tls(server: &ServerUrl) -> Result<rustls::ClientConfig, rustls::Error> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if server.is_https() {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(rustls::RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use pols_api::ErrorCode;
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
        task::JoinHandle,
    };

    use super::*;

    /// A client of a server that gives one answer, and the request line which that server saw.
    async fn answered_with(head: &'static str, body: &'static str) -> (Client, JoinHandle<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("any.localhost:{}", listener.local_addr().unwrap().port());
        let server = tokio::spawn(async move {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while stream.read_line(&mut request).await.unwrap() > 2 {}
            let reply = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(reply.as_bytes()).await.unwrap();
            request.lines().next().unwrap().to_owned()
        });
        (Client::new(url.parse().unwrap(), Some("key")).unwrap(), server)
    }

    #[tokio::test]
    async fn a_refusal_keeps_the_servers_problem_and_a_name_stays_one_segment() {
        let problem = r#"{"title":"Not Found","status":404,"code":"not_found","detail":"No such sandbox."}"#;
        let (client, server) = answered_with("404 Not Found", problem).await;
        let error = client.get_sandbox("../keys?x#y", 0).await.unwrap_err();
        assert_eq!(
            (error.code(), error.to_string().as_str()),
            (Some(ErrorCode::NotFound), "No such sandbox.")
        );
        assert_eq!(server.await.unwrap(), "GET /api/v1/sandboxes/..%2Fkeys%3Fx%23y HTTP/1.1");
        for name in ["", ".", "..", ".\n."] {
            assert!(matches!(client.get_sandbox(name, 0).await, Err(Error::Invalid(_))), "{name:?}");
        }
    }

    #[tokio::test]
    async fn a_reply_from_something_else_is_described() {
        for (head, body, description) in [
            ("200 OK\r\ncontent-type: text/html", "<html>", "it sent text/html, not application/json"),
            ("200 OK\r\ncontent-type: application/json", "{}", "missing field"),
            ("404 Not Found", "<html>", "it answered 404 Not Found"),
            ("302 Found\r\nlocation: /elsewhere", "", "it redirects to /elsewhere"),
            ("502 Bad Gateway", "<html>", "a proxy in front of it answered 502"),
        ] {
            let message = answered_with(head, body).await.0.get_identity().await.unwrap_err().to_string();
            assert!(message.contains(description), "{message}");
        }
    }

    #[tokio::test]
    async fn a_server_on_every_address_reaches_itself_by_ipv4_alone() {
        let port = answered_with("404 Not Found", "").await.0.server.url().port().unwrap();
        let client = Client::on_this_host((Ipv6Addr::UNSPECIFIED, port).into(), "key").unwrap();
        assert!(client.get_identity().await.unwrap_err().to_string().contains("it answered 404"));
    }

    #[tokio::test]
    async fn a_closed_port_is_unreachable() {
        // Bound but not listening, so that nothing else can take the port.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let client = Client::new(socket.local_addr().unwrap().to_string().parse().unwrap(), None).unwrap();
        let error = client.get_identity().await.unwrap_err();
        assert!(
            matches!(error, Error::Unreachable { .. }) && error.to_string().contains("refused"),
            "{error}"
        );
    }
}
