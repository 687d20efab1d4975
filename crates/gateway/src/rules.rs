//! What one sandbox may do, and why it may not.

use std::net::Ipv4Addr;

use pols_api::{Denial, EgressPolicy, EgressPreset, HostPattern};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    pub policy: EgressPolicy,
    /// Must allow a connection too.
    pub ceiling: Option<EgressPolicy>,
    pub secrets: Vec<BoundSecret>,
}

/// It has no `Debug`, so that the value cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct BoundSecret {
    pub name: String,
    /// What the sandbox has instead of the value.
    pub placeholder: String,
    pub value: String,
    pub hosts: Vec<HostPattern>,
}

/// Where a sandbox wants to go. It has a name, an address, or both.
#[derive(Clone)]
pub(crate) struct Target {
    pub name: Option<String>,
    /// Never a synthetic one.
    pub address: Option<Ipv4Addr>,
    pub port: u16,
}

impl Target {
    pub fn host(&self) -> String {
        self.name.clone().or_else(|| Some(self.address?.to_string())).unwrap_or_default()
    }
}

/// Why a connection was denied or, without a denial, why it failed.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub denial: Option<Denial>,
    pub reason: String,
}

impl Refusal {
    pub fn denied(denial: Denial, reason: impl Into<String>) -> Self {
        Self { denial: Some(denial), reason: reason.into() }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self { denial: None, reason: reason.into() }
    }

    /// The body of an HTTP reply.
    pub fn explanation(&self) -> String {
        let verb = if self.denial.is_some() { "denied" } else { "could not complete" };
        let fix = match self.denial {
            Some(Denial::Policy) => " Allow it in the sandbox's settings, or with `pols egress set`.",
            Some(Denial::Ceiling) => " An admin of the org can change that.",
            Some(Denial::ClosedRange) => " The server's operator can open it with --egress-allow-range.",
            _ => "",
        };
        format!("pols {verb} this request: {}.{fix}\n", self.reason)
    }
}

impl Rules {
    pub(crate) fn check(&self, target: &Target) -> Result<(), Refusal> {
        let allows =
            |policy: &EgressPolicy| policy.allows(target.name.as_deref(), target.address, target.port);
        let (denial, whose) = if !self.ceiling.iter().all(allows) {
            (Denial::Ceiling, "org's egress ceiling")
        } else if !allows(&self.policy) {
            (Denial::Policy, "sandbox's egress policy")
        } else {
            return Ok(());
        };
        let preset = target.name.as_deref().and_then(EgressPreset::listing);
        let hint = preset.map(|preset| format!(", which is in the preset @{preset}")).unwrap_or_default();
        let reason = format!("the {whose} does not allow {}:{}{hint}", target.host(), target.port);
        Err(Refusal::denied(denial, reason))
    }

    pub(crate) fn allows_name(&self, name: &str) -> bool {
        self.policy.allows_name(name) && self.ceiling.iter().all(|ceiling| ceiling.allows_name(name))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.ceiling.iter().chain([&self.policy]).all(|policy| *policy == EgressPolicy::Open)
    }

    pub(crate) fn secrets_for(&self, name: &str) -> impl Iterator<Item = &BoundSecret> {
        self.secrets.iter().filter(move |secret| secret.hosts.iter().any(|host| host.matches(name)))
    }

    pub(crate) fn has_secrets_for(&self, name: &str) -> bool {
        self.secrets_for(name).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_the_policy_and_the_ceiling_must_allow_and_the_ceiling_is_blamed_first() {
        let (policy, ceiling) = ("a.test,b.test".parse().unwrap(), "a.test,c.test".parse().ok());
        let rules = Rules { policy, ceiling, secrets: Vec::new() };
        let denial = |name: &str| {
            rules.check(&Target { name: Some(name.into()), address: None, port: 443 }).err()?.denial
        };
        let names = ["a.test", "b.test", "c.test", "d.test"];
        assert_eq!(
            names.map(denial),
            [None, Some(Denial::Ceiling), Some(Denial::Policy), Some(Denial::Ceiling)]
        );
        assert_eq!(names.map(|name| rules.allows_name(name)), [true, false, false, false]);
        assert!(!Rules { policy: EgressPolicy::Open, ..rules }.is_open());
    }
}
