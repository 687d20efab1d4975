//! Who is asking, and what they may do. Every other area starts each operation here, with a [`permit::Permit`].

pub(crate) mod actor;
pub(crate) mod authenticate;
pub(crate) mod holds;
pub(crate) mod idempotency;
pub(crate) mod inside;
pub(crate) mod link_holders;
pub(crate) mod operations;
pub(crate) mod passwords;
pub(crate) mod permit;
pub(crate) mod policy;
pub(crate) mod rate_limits;
pub(crate) mod revocation;
mod rules;
pub(crate) mod throttle;
mod tickets;
pub(crate) mod wake;

use std::{net::IpAddr, sync::Arc};

use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Site,
    authz::{
        policy::ParsedRules,
        rate_limits::{Limiter, RateLimit},
        throttle::Throttle,
    },
};

#[derive(Clone)]
pub struct Authz {
    store: Store,
    supervisor: Supervisor,
    site: Arc<Site>,
    by_actor: Arc<Limiter<String>>,
    by_address: Arc<Limiter<IpAddr>>,
    parsed_rules: Arc<ParsedRules>,
    pub(crate) throttle: Arc<Throttle>,
}

impl Authz {
    /// Also starts the work that keeps approvals and rate limits up to date.
    pub(crate) fn start(
        store: Store,
        supervisor: Supervisor,
        site: Arc<Site>,
        rate_limit: RateLimit,
    ) -> Self {
        let authz = Self {
            store,
            supervisor,
            site,
            by_actor: Arc::new(Limiter::new(rate_limit)),
            by_address: Arc::new(Limiter::new(rate_limit)),
            parsed_rules: Arc::default(),
            throttle: Arc::default(),
        };
        tokio::spawn(authz.clone().settle_approvals());
        tokio::spawn(authz.clone().forget_idle_callers());
        authz
    }
}
