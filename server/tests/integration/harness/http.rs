//! HTTP with nothing added: no redirects, no cookie jar, and any Host that a test likes.

use std::{net::Ipv4Addr, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use pols_api::{ErrorCode, Problem};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;

use super::{Socket, assert_contains, host, within};

#[derive(Clone)]
pub struct Request {
    from: Ipv4Addr,
    port: u16,
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Request {
    pub(super) fn new(port: u16, method: Method, url: &str) -> Self {
        let url: http::Uri = url.parse().unwrap();
        let path = url.path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let request = Self {
            from: Ipv4Addr::LOCALHOST,
            port,
            method,
            path,
            headers: HeaderMap::new(),
            body: Bytes::new(),
        };
        request.header("host", url.authority().unwrap().as_str())
    }

    /// Replaces any header of this name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub fn bearer(self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    pub fn cookie(self, cookie: &str) -> Self {
        self.header("cookie", cookie)
    }

    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }.header("content-type", content_type)
    }

    pub fn json(self, body: impl Serialize) -> Self {
        self.body("application/json", serde_json::to_vec(&body).unwrap())
    }

    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let encoded = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.body("application/x-www-form-urlencoded", encoded)
    }

    /// Sends it from another loopback address, which the server takes for another machine.
    pub fn sent_from(self, from: Ipv4Addr) -> Self {
        Self { from, ..self }
    }

    /// Returns at the head of the reply, for a body that is read as it comes.
    pub async fn begin(self) -> Response<Incoming> {
        let what = format!("{} {}", self.method, self.path);
        within(&what, self.try_begin()).await.unwrap_or_else(|error| panic!("{what}: {error:?}"))
    }

    /// Fails if the connection does.
    pub async fn try_begin(self) -> anyhow::Result<Response<Incoming>> {
        let stream = host::connect_from(self.from, self.port).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        let mut request =
            http::Request::builder().method(self.method).uri(self.path).body(Full::new(self.body))?;
        *request.headers_mut() = self.headers;
        Ok(sender.send_request(request).await?)
    }

    pub async fn send(self) -> Reply {
        Reply::read(format!("{} {}", self.method, self.path), self.begin().await).await
    }

    /// Sends it whole, and closes the connection without reading.
    pub(super) async fn hang_up_after(self, delay: Duration) {
        let mut head =
            format!("{} {} HTTP/1.1\r\ncontent-length: {}\r\n", self.method, self.path, self.body.len());
        head.extend(
            self.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap())),
        );
        let mut stream = host::connect_from(self.from, self.port).await.unwrap();
        stream.write_all(&[head.as_bytes(), b"\r\n", &self.body].concat()).await.unwrap();
        // Tokio's timers count only whole milliseconds.
        std::thread::sleep(delay);
    }

    /// Opens a WebSocket, or returns the refusal.
    pub async fn try_socket(self) -> Result<Socket, Reply> {
        let what = format!("WebSocket {}", self.path);
        let request = self.header("connection", "upgrade").header("upgrade", "websocket");
        let request =
            request.header("sec-websocket-version", "13").header("sec-websocket-key", &generate_key());
        let response = request.begin().await;
        if response.status() != 101 {
            return Err(Reply::read(what, response).await);
        }
        let headers = response.headers().clone();
        Ok(Socket::new(TokioIo::new(hyper::upgrade::on(response).await.unwrap()), headers).await)
    }

    pub async fn socket(self) -> Socket {
        self.try_socket().await.unwrap_or_else(|reply| panic!("{reply:?}"))
    }

    /// The reply to a WebSocket request that must be refused.
    pub async fn refused_socket(self) -> Reply {
        let path = self.path.clone();
        self.try_socket().await.err().unwrap_or_else(|| panic!("the WebSocket {path} was opened"))
    }
}

#[derive(Debug)]
pub struct Reply {
    request: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    async fn read(request: String, response: Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        let body = within(&request, body.collect()).await.unwrap().to_bytes();
        Self { request, status: head.status.as_u16(), headers: head.headers, body }
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}: {:.2000}", self.request, self.text());
        self
    }

    /// It must be a problem document with this code, whose detail holds `part`.
    #[track_caller]
    pub fn expect_problem(self, code: ErrorCode, part: &str) {
        assert_eq!(self.header("content-type"), "application/problem+json", "{self:?}");
        let problem: Problem = self.json();
        assert_eq!((problem.code, problem.status), (code, self.status), "{}: {problem}", self.request);
        assert_contains(problem.detail, part);
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{}: {error} in {:.2000}", self.request, self.text()),
        }
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn redirect(&self) -> String {
        assert!((300..400).contains(&self.status), "not a redirect: {self:?}");
        self.header("location").to_owned()
    }

    /// What a browser would send back.
    pub fn cookie(&self) -> String {
        let set = self.headers.get_all(header::SET_COOKIE).iter();
        set.filter_map(|line| line.to_str().unwrap().split(';').next()).collect::<Vec<_>>().join("; ")
    }
}
