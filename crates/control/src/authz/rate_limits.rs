//! Limits on the requests and connections of one person, key, link holder or address.

use std::{
    collections::HashMap,
    hash::Hash,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use pols_api::{ErrorCode, Problem};
use tokio::time::Instant;

use crate::{Actor, Error, Result, authz::Authz};

/// A burst may hold this many seconds' worth of requests.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(10).expect("it is not zero");
/// A request is delayed for up to this long, so a client that sends one after another is slowed and never refused.
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const FORGET_PAUSE: Duration = Duration::from_secs(60);

/// The operator's settings. Each holds for every actor, and again for every address.
#[derive(Debug, Clone, Copy)]
pub struct RateLimit {
    pub requests_per_second: NonZeroU32,
    pub connections: NonZeroU32,
}

/// The requests and connections of everyone of one kind.
pub(crate) struct Limiter<Who: Hash + Eq + Clone> {
    rate_limit: RateLimit,
    requests: DefaultKeyedRateLimiter<Who>,
    connections: Arc<Mutex<HashMap<Who, u32>>>,
}

/// Counts as one connection until it is dropped.
pub struct ConnectionSlot<Who: Hash + Eq> {
    connections: Arc<Mutex<HashMap<Who, u32>>>,
    who: Who,
}

impl<Who: Hash + Eq + Clone> Limiter<Who> {
    pub fn new(rate_limit: RateLimit) -> Self {
        let rate = rate_limit.requests_per_second;
        let quota = Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS));
        Self { rate_limit, requests: RateLimiter::keyed(quota), connections: Arc::default() }
    }

    async fn admit_request(&self, who: &Who, whom: &str) -> Result<()> {
        let deadline = Instant::now() + LONGEST_DELAY;
        while let Err(early) = self.requests.check_key(who) {
            let allowed_at = Instant::now() + early.wait_time_from(self.requests.clock().now());
            if allowed_at > deadline {
                let rate = self.rate_limit.requests_per_second;
                let detail = format!(
                    "{whom} may send {rate} requests a second. Send fewer at once, or ask the operator to raise --rate-limit."
                );
                return Err(Problem {
                    retry_after_seconds: Some(1),
                    ..Problem::new(ErrorCode::RateLimited, detail)
                }
                .into());
            }
            tokio::time::sleep_until(allowed_at).await;
        }
        Ok(())
    }

    fn admit_connection(&self, who: Who, whom: &str) -> Result<ConnectionSlot<Who>> {
        let (mut connections, limit) = (self.connections.lock(), self.rate_limit.connections);
        let open = connections.entry(who.clone()).or_default();
        if *open >= limit.get() {
            return Err(Error::new(
                ErrorCode::RateLimited,
                format!(
                    "{whom} may have {limit} connections open. Close some, or ask the operator to raise \
                     --connection-limit."
                ),
            ));
        }
        *open += 1;
        Ok(ConnectionSlot { connections: self.connections.clone(), who })
    }

    fn forget_idle(&self) {
        self.requests.retain_recent();
        self.requests.shrink_to_fit();
    }
}

impl<Who: Hash + Eq> Drop for ConnectionSlot<Who> {
    fn drop(&mut self) {
        let mut connections = self.connections.lock();
        match connections.get_mut(&self.who) {
            Some(open @ 2..) => *open -= 1,
            _ => drop(connections.remove(&self.who)),
        }
    }
}

/// What counts as one address. An IPv6 subscriber has a whole /64.
pub(crate) fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

const ACTOR: &str = "One person or key";
const ADDRESS: &str = "One address";

impl Authz {
    pub async fn admit_request_from(&self, address: IpAddr) -> Result<()> {
        self.by_address.admit_request(&subscriber(address), ADDRESS).await
    }

    pub fn admit_connection_from(&self, address: IpAddr) -> Result<ConnectionSlot<IpAddr>> {
        self.by_address.admit_connection(subscriber(address), ADDRESS)
    }

    pub(super) async fn admit_request_of(&self, actor: &Actor) -> Result<()> {
        self.by_actor.admit_request(&actor.identity().to_owned(), ACTOR).await
    }

    pub(super) fn admit_connection_of(&self, actor: &Actor) -> Result<ConnectionSlot<String>> {
        self.by_actor.admit_connection(actor.identity().to_owned(), ACTOR)
    }

    pub(crate) async fn forget_idle_callers(self) {
        loop {
            tokio::time::sleep(FORGET_PAUSE).await;
            self.by_actor.forget_idle();
            self.by_address.forget_idle();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_free_again_once_it_is_dropped() {
        let two = NonZeroU32::new(2).unwrap();
        let limiter = Limiter::new(RateLimit { requests_per_second: two, connections: two });
        let mut held: Vec<_> = (0..5).filter_map(|_| limiter.admit_connection("a", ACTOR).ok()).collect();
        assert_eq!(held.len(), 2);
        assert!(limiter.admit_connection("b", ACTOR).is_ok());
        held.pop();
        assert!(limiter.admit_connection("a", ACTOR).is_ok());
        held.clear();
        assert!(limiter.connections.lock().is_empty());
    }

    #[test]
    fn the_addresses_of_one_ipv6_network_count_as_one() {
        let of = |address: &str| subscriber(address.parse().unwrap());
        assert_eq!(of("2001:db8:0:1::1"), of("2001:db8:0:1:ffff::2"));
        assert_ne!(of("2001:db8:0:1::1"), of("2001:db8:0:2::1"));
        assert_ne!(of("203.0.113.1"), of("203.0.113.2"));
    }
}
