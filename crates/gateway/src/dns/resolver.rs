//! Asks the host's own resolver.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use dns_lookup::LookupErrorKind;
use hickory_proto::{
    op::{Message, Query, ResponseCode},
    rr::Record,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
    sync::Semaphore,
};

use super::PORT;

const MAX_LOOKUPS_PER_SANDBOX: usize = 16;
const SERVER_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub enum LookupError {
    NoSuchName,
    Unanswered,
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSuchName => "the name has no address",
            Self::Unanswered => "the pols host's resolver did not answer",
        })
    }
}

pub struct Resolver {
    own_lookups: Arc<Semaphore>,
    all_lookups: Arc<Semaphore>,
}

impl Resolver {
    pub fn new(all_lookups: Arc<Semaphore>) -> Self {
        Self { own_lookups: Arc::new(Semaphore::new(MAX_LOOKUPS_PER_SANDBOX)), all_lookups }
    }

    /// Through the C library, so that /etc/hosts, search domains and split DNS all apply. Never empty.
    pub async fn addresses(&self, name: &str) -> Result<Vec<IpAddr>, LookupError> {
        let permits =
            (self.own_lookups.clone().acquire_owned().await, self.all_lookups.clone().acquire_owned().await);
        let name = name.to_owned();
        let lookup = tokio::task::spawn_blocking(move || {
            // Held in here, as the thread stays busy even if the caller gives up.
            let _permits = permits;
            match dns_lookup::lookup_host(&name).map(Vec::from_iter).map_err(|error| error.kind()) {
                Ok(addresses) if !addresses.is_empty() => Ok(addresses),
                Ok(_) | Err(LookupErrorKind::NoName | LookupErrorKind::NoData) => {
                    Err(LookupError::NoSuchName)
                }
                Err(_) => Err(LookupError::Unanswered),
            }
        });
        lookup.await.unwrap_or(Err(LookupError::Unanswered))
    }
}

/// Puts a question that the C library cannot, such as for SRV or TXT, to the host's name servers.
pub async fn ask(question: &Query) -> Result<Vec<Record>, ResponseCode> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.queries.push(Query::query(question.name.clone(), question.query_type));
    let settings = tokio::fs::read_to_string("/etc/resolv.conf").await.unwrap_or_default();
    let servers: Vec<&str> = settings
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next())
        .collect();
    for server in servers {
        let Ok(Some(reply)) = tokio::time::timeout(SERVER_LIMIT, ask_server(server, &query)).await else {
            continue;
        };
        match reply.metadata.response_code {
            ResponseCode::NoError => return Ok(reply.answers),
            ResponseCode::NXDomain => return Err(ResponseCode::NXDomain),
            _ => {}
        }
    }
    Err(ResponseCode::ServFail)
}

async fn ask_server(server: &str, query: &Message) -> Option<Message> {
    // The C library reads an address with a zone, such as fe80::1%eth0.
    let server = tokio::net::lookup_host((server, PORT)).await.ok()?.next()?;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await.ok()?;
    socket.connect(server).await.ok()?;
    socket.send(&query.to_vec().ok()?).await.ok()?;
    let mut bytes = Vec::with_capacity(4096);
    socket.recv_buf(&mut bytes).await.ok()?;
    let mut reply = Message::from_vec(&bytes).ok()?;
    if reply.metadata.truncation {
        let mut stream = TcpStream::connect(server).await.ok()?;
        stream.write_all(&with_length(query)?).await.ok()?;
        reply = read_message(&mut stream).await?;
    }
    (reply.metadata.id == query.metadata.id && reply.queries == query.queries).then_some(reply)
}

/// A message as it goes over TCP.
pub fn with_length(message: &Message) -> Option<Vec<u8>> {
    let bytes = message.to_vec().ok()?;
    Some([&u16::try_from(bytes.len()).ok()?.to_be_bytes()[..], &bytes].concat())
}

pub async fn read_message(stream: &mut TcpStream) -> Option<Message> {
    let mut bytes = vec![0; stream.read_u16().await.ok()?.into()];
    stream.read_exact(&mut bytes).await.ok()?;
    Message::from_vec(&bytes).ok()
}
