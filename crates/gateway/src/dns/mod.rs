//! A sandbox's name server.
//!
//! With nothing restricted, it gives real addresses. Otherwise each name gets a synthetic one, from
//! which the gateway later knows the name, whatever the protocol and whoever shares the real address.
//! Names that are not allowed get one too, so that the attempt can be explained and recorded, but
//! they are never looked up.

mod names;
mod resolver;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddrV4},
    sync::Arc,
    time::{Duration, Instant},
};

use hickory_proto::{
    op::{Message, MessageType, OpCode, Query, ResponseCode},
    rr::{DNSClass, RData, Record, RecordType},
};
use parking_lot::Mutex;
use pols_api::host_name;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
};

use self::names::Names;
pub use self::resolver::LookupError;
pub use self::resolver::Resolver;
use crate::{Rules, ranges, rules::Target};

pub const PORT: u16 = 53;
/// Short, so that a change of rules or a restart is soon felt.
const TTL_SECONDS: u32 = 10;
const MAX_REAL_ADDRESSES: usize = 16;
const MAX_QUERIES_UNDER_WAY: usize = 256;
/// 500 queries a second, after a burst of 1000.
const QUERY_COST: Duration = Duration::from_millis(2);
const MAX_DEBT: Duration = Duration::from_secs(2);
const MAX_DATAGRAM_BYTES: u16 = 1232;
const STREAM_IDLE_LIMIT: Duration = Duration::from_secs(10);

pub struct Dns {
    resolver: Resolver,
    names: Mutex<Names>,
    queries: Arc<Semaphore>,
    /// When the queries so far will have been paid for.
    paid_until: Mutex<Instant>,
    /// The proxy then looks names up, and this host may not be able to.
    is_behind_proxy: bool,
}

/// Leave to ask one question.
pub struct QueryPermit {
    _permit: OwnedSemaphorePermit,
}

impl Dns {
    pub fn new(all_lookups: Arc<Semaphore>, is_behind_proxy: bool) -> Self {
        Self {
            resolver: Resolver::new(all_lookups),
            names: Mutex::default(),
            queries: Arc::new(Semaphore::new(MAX_QUERIES_UNDER_WAY)),
            paid_until: Mutex::new(Instant::now()),
            is_behind_proxy,
        }
    }

    /// `None` if the sandbox asks too much. Its query is then dropped, and clients ask again.
    pub fn admit(&self) -> Option<QueryPermit> {
        self.admit_at(Instant::now())
    }

    fn admit_at(&self, now: Instant) -> Option<QueryPermit> {
        let mut paid_until = self.paid_until.lock();
        if *paid_until >= now + MAX_DEBT {
            return None;
        }
        *paid_until = now.max(*paid_until) + QUERY_COST;
        Some(QueryPermit { _permit: self.queries.clone().try_acquire_owned().ok()? })
    }

    pub async fn look_up(&self, name: &str) -> Result<Vec<IpAddr>, LookupError> {
        let limit = Duration::from_secs(if self.is_behind_proxy { 2 } else { 30 });
        tokio::time::timeout(limit, self.resolver.addresses(name))
            .await
            .unwrap_or(Err(LookupError::Unanswered))
    }

    /// What the sandbox means by an address.
    pub fn target(&self, remote: SocketAddrV4, rules: &Rules) -> Target {
        let (address, port) = (*remote.ip(), remote.port());
        let mut known = self.names.lock().of(address);
        if known.is_empty() && names::is_synthetic(address) {
            // A program can hold on to an address for longer than this server has run.
            known = rules.policy.exact_names();
            known.retain(|name| names::synthetic(name) == address);
        }
        let name = known.iter().find(|name| rules.allows_name(name)).or(known.first()).cloned();
        let is_real = name.is_none() || !names::is_synthetic(address);
        Target { name, address: is_real.then_some(address), port }
    }

    pub fn has_resolved(&self, name: &str, address: Ipv4Addr) -> bool {
        self.names.lock().of(address).iter().any(|known| known == name)
    }

    pub async fn answer_datagram(
        &self,
        _permit: QueryPermit,
        query: &[u8],
        rules: &Rules,
    ) -> Option<Vec<u8>> {
        let query = Message::from_vec(query).ok()?;
        let reply = self.answer(&query, rules).await?;
        let whole = reply.to_vec().ok()?;
        let fits = whole.len() <= query.max_payload().min(MAX_DATAGRAM_BYTES).into();
        if fits { Some(whole) } else { reply.truncate().to_vec().ok() }
    }

    pub async fn serve_stream(&self, mut stream: TcpStream, rules: impl Fn() -> Arc<Rules>) {
        while self.answer_next(&mut stream, &rules).await.is_some() {}
    }

    async fn answer_next(&self, stream: &mut TcpStream, rules: &impl Fn() -> Arc<Rules>) -> Option<()> {
        let query = tokio::time::timeout(STREAM_IDLE_LIMIT, resolver::read_message(stream)).await.ok()??;
        let _permit = self.admit()?;
        let reply = self.answer(&query, &rules()).await?;
        stream.write_all(&resolver::with_length(&reply)?).await.ok()
    }

    async fn answer(&self, query: &Message, rules: &Rules) -> Option<Message> {
        if query.metadata.message_type != MessageType::Query {
            return None;
        }
        let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
        reply.metadata.recursion_desired = query.metadata.recursion_desired;
        reply.metadata.recursion_available = true;
        let outcome = match &query.queries[..] {
            [question] if query.metadata.op_code == OpCode::Query && question.query_class == DNSClass::IN => {
                reply.queries.push(question.clone());
                self.records(question, rules).await
            }
            _ => Err(ResponseCode::NotImp),
        };
        match outcome {
            Ok(records) => reply.answers = records,
            Err(code) => reply.metadata.response_code = code,
        }
        Some(reply)
    }

    async fn records(&self, question: &Query, rules: &Rules) -> Result<Vec<Record>, ResponseCode> {
        let name = host_name(&question.name.to_ascii()).ok_or(ResponseCode::NXDomain)?;
        let is_allowed = rules.allows_name(&name);
        match question.query_type {
            RecordType::A => {
                let addresses = self.addresses(&name, is_allowed, rules).await?;
                self.names.lock().remember(&name, &addresses);
                let record = |address: Ipv4Addr| {
                    Record::from_rdata(question.name.clone(), TTL_SECONDS, RData::A(address.into()))
                };
                Ok(addresses.into_iter().map(record).collect())
            }
            // Sandboxes have no IPv6, and the other two would offer QUIC and a hidden server name.
            RecordType::AAAA | RecordType::HTTPS | RecordType::SVCB => Ok(Vec::new()),
            RecordType::AXFR | RecordType::IXFR => Err(ResponseCode::Refused),
            _ if is_allowed && !self.is_behind_proxy => {
                let mut records = resolver::ask(question).await?;
                records.retain(|record| !is_denied_web_server(&name, record, rules));
                Ok(records)
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn addresses(
        &self,
        name: &str,
        is_allowed: bool,
        rules: &Rules,
    ) -> Result<Vec<Ipv4Addr>, ResponseCode> {
        if is_allowed && !self.is_behind_proxy {
            let found = self.look_up(name).await.map_err(|error| match error {
                LookupError::NoSuchName => ResponseCode::NXDomain,
                LookupError::Unanswered => ResponseCode::ServFail,
            })?;
            // A browser would send a bound host's requests down any connection to the same address.
            if rules.is_open()
                && !rules.has_secrets_for(name)
                && let Some(real) = real_addresses(&found, ranges::has_route)
            {
                return Ok(real);
            }
        } else if !is_allowed && !name.contains('.') {
            return Err(ResponseCode::NXDomain);
        }
        Ok(vec![names::synthetic(name)])
    }
}

/// The IPv4 addresses among a name's, unless the host can reach it only by IPv6. The gateway must then
/// learn the name from a synthetic address.
fn real_addresses(found: &[IpAddr], has_route: impl Fn(Ipv4Addr) -> bool) -> Option<Vec<Ipv4Addr>> {
    let v4 = |address: &IpAddr| if let IpAddr::V4(address) = *address { Some(address) } else { None };
    let real: Vec<_> = found.iter().filter_map(v4).take(MAX_REAL_ADDRESSES).collect();
    let needs_ipv6 = found.iter().any(IpAddr::is_ipv6) && !real.iter().copied().any(has_route);
    (!needs_ipv6).then_some(real)
}

/// Whether an answer for `name` would send an HTTP client, such as apt, to a server that is denied.
/// Without it the client uses the site's own address. Clients of other services have no such
/// fallback, so they keep the answer, and their denied connection is recorded.
fn is_denied_web_server(name: &str, record: &Record, rules: &Rules) -> bool {
    let RData::SRV(server) = &record.data else { return false };
    let target = Target { name: host_name(&server.target.to_ascii()), address: None, port: server.port };
    matches!(name.split('.').next(), Some("_http" | "_https")) && rules.check(&target).is_err()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_addresses_are_withheld_only_where_ipv6_is_the_only_way() {
        let v4 = Ipv4Addr::new(203, 0, 113, 1);
        let v6: IpAddr = "2001:db8::1".parse().unwrap();
        assert_eq!(real_addresses(&[v6, v4.into()], |_| true), Some(vec![v4]));
        assert_eq!(real_addresses(&[v4.into()], |_| false), Some(vec![v4]));
        assert_eq!(real_addresses(&[v6, v4.into()], |_| false), None);
        assert_eq!(real_addresses(&[v6], |_| true), None);
    }

    fn dns() -> Dns {
        Dns::new(Arc::new(Semaphore::new(1)), false)
    }

    #[test]
    fn queries_are_bounded_in_rate_and_in_number_under_way() {
        let (dns, now) = (dns(), Instant::now());
        let admitted = |at| (0..5000).filter_map(|_| dns.admit_at(at)).count();
        assert_eq!(admitted(now), 1000);
        assert_eq!(admitted(now + Duration::from_secs(1)), 500);
        let held: Vec<_> = (0..1000).filter_map(|_| dns.admit_at(now + Duration::from_secs(9))).collect();
        assert_eq!(held.len(), MAX_QUERIES_UNDER_WAY);
    }

    #[test]
    fn a_listed_names_address_still_works_after_a_restart() {
        let rules = Rules { policy: "a.test".parse().unwrap(), ..Rules::default() };
        let target = |name| dns().target(SocketAddrV4::new(names::synthetic(name), 22), &rules);
        assert_eq!((target("a.test").host().as_str(), target("a.test").address), ("a.test", None));
        assert_eq!(target("b.test").name, None);
    }
}
