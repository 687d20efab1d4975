//! What a sandbox may reach, and the record of what it tried.

mod connection;
mod hosts;
mod presets;

#[macro_export]
macro_rules! egress_endpoints {
    ($declare:ident) => {
        $declare! {
            /// What a sandbox may reach
            get_egress(sb: Path<str>) -> Json<SandboxEgress> {
                route: GET "/sandboxes/{sb}/egress", tag: egress, reply: "Its policy and its org's ceiling",
                who: Viewer, scope: Any, by: egress.egress,
            }

            /// Change a sandbox's policy, and close the connections that it no longer allows
            set_egress(sb: Path<str>, request: Json<SetEgress>) -> Json<SandboxEgress> {
                route: PUT "/sandboxes/{sb}/egress", tag: egress, reply: "Its policy and its org's ceiling",
                who: Controller, scope: Sandboxes, by: adapter,
            }

            /// List a sandbox's open and recent outgoing connections
            list_connections(sb: Path<str>) -> List<EgressConnection> {
                route: GET "/sandboxes/{sb}/egress/connections", tag: egress, reply: "Newest first",
                who: Viewer, scope: Records, by: egress.list_connections,
            }

            /// The org's default policy and ceiling, which an admin sets in the console
            get_org_egress() -> Json<OrgEgress> {
                route: GET "/org/egress", tag: egress, reply: "Both",
                who: Viewer, scope: Any, by: egress.org_egress,
            }
        }
    };
}

#[cfg(test)]
mod tests;

use std::{fmt, net::Ipv4Addr, str::FromStr};

pub use self::{connection::*, hosts::*, presets::*};

pub const MAX_EGRESS_ENTRIES: usize = 256;

/// `open`, `none`, or entries separated by commas: `example.com`, `*.example.com`, `203.0.113.0/24`
/// or `*`, each with an optional `:PORT`, and presets such as `@npm`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum EgressPolicy {
    #[default]
    Open,
    None,
    List(Vec<EgressEntry>),
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for EgressPolicy {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
        let forms = "`open`, `none`, or a list such as `example.com,*.example.org:443,203.0.113.0/24,@npm`.";
        text.description(Some(forms)).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for EgressPolicy {}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EgressEntry {
    Preset(EgressPreset),
    /// Without a port, every port.
    Hosts(EgressHosts, Option<u16>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EgressHosts {
    Any,
    Names(HostPattern),
    Addresses(IpRange),
}

/// Names the entry that is wrong, and what is wrong with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MalformedEntry {
    pub entry: String,
    pub fault: String,
}

impl MalformedEntry {
    fn new(entry: &str, fault: impl Into<String>) -> Self {
        Self { entry: entry.chars().take(80).collect(), fault: fault.into() }
    }
}

impl fmt::Display for MalformedEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.entry, self.fault)
    }
}

impl std::error::Error for MalformedEntry {}

impl EgressPolicy {
    /// Whether a connection may be made to a host that is known by this name, this address, or both.
    pub fn allows(&self, name: Option<&str>, address: Option<Ipv4Addr>, port: u16) -> bool {
        self.any(|hosts, only| only.is_none_or(|only| only == port) && hosts.matches(name, address))
    }

    /// Whether the name is allowed on any port, and may therefore be looked up.
    pub fn allows_name(&self, name: &str) -> bool {
        self.any(|hosts, _| hosts.matches(Some(name), None))
    }

    /// The first entry, as text, that allows something that `ceiling` does not.
    pub fn beyond(&self, ceiling: &Self) -> Option<String> {
        let is_within = |hosts: &EgressHosts, port: Option<u16>| {
            ceiling.any(|outer, only| (only.is_none() || only == port) && outer.covers(hosts))
        };
        match self {
            Self::Open => (!is_within(&EgressHosts::Any, None)).then(|| self.to_string()),
            Self::None => None,
            Self::List(entries) => {
                let exceeds = |entry: &&EgressEntry| entry.any(|hosts, port| !is_within(hosts, port));
                entries.iter().find(exceeds).map(ToString::to_string)
            }
        }
    }

    /// This policy, widened by one entry.
    pub fn with(self, entry: EgressEntry) -> Result<Self, MalformedEntry> {
        let mut entries = match self {
            Self::Open => return Ok(self),
            Self::None => Vec::new(),
            Self::List(entries) => entries,
        };
        if !entries.contains(&entry) {
            if entries.len() >= MAX_EGRESS_ENTRIES {
                let fault = format!("is one too many; a policy has at most {MAX_EGRESS_ENTRIES} entries");
                return Err(MalformedEntry::new(&entry.to_string(), fault));
            }
            entries.push(entry);
        }
        Ok(Self::List(entries))
    }

    /// The host names that are listed one by one, those of presets included.
    pub fn exact_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.any(|hosts, _| {
            if let EgressHosts::Names(pattern) = hosts {
                names.extend(pattern.exact_name().map(String::from));
            }
            false
        });
        names
    }

    fn any(&self, mut test: impl FnMut(&EgressHosts, Option<u16>) -> bool) -> bool {
        match self {
            Self::Open => test(&EgressHosts::Any, None),
            Self::None => false,
            Self::List(entries) => entries.iter().any(|entry| entry.any(&mut test)),
        }
    }
}

impl EgressEntry {
    fn any(&self, mut test: impl FnMut(&EgressHosts, Option<u16>) -> bool) -> bool {
        match self {
            Self::Hosts(hosts, port) => test(hosts, *port),
            Self::Preset(preset) => {
                preset.hosts().any(|host| test(&EgressHosts::Names(HostPattern(host.into())), None))
            }
        }
    }
}

impl EgressHosts {
    fn matches(&self, name: Option<&str>, address: Option<Ipv4Addr>) -> bool {
        match self {
            Self::Any => true,
            Self::Names(pattern) => name.is_some_and(|name| pattern.matches(name)),
            Self::Addresses(range) => address.is_some_and(|address| range.contains(address.into())),
        }
    }

    fn covers(&self, inner: &Self) -> bool {
        match (self, inner) {
            (Self::Any, _) => true,
            (Self::Names(outer), Self::Names(inner)) => outer.covers(inner),
            (Self::Addresses(outer), Self::Addresses(inner)) => outer.covers(inner),
            _ => false,
        }
    }
}

impl FromStr for EgressPolicy {
    type Err = MalformedEntry;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
        match words.collect::<Vec<_>>()[..] {
            [] => Err(MalformedEntry::new(text, "is empty; write open, none, or a list of hosts")),
            [word] if word.eq_ignore_ascii_case("open") => Ok(Self::Open),
            [word] if word.eq_ignore_ascii_case("none") => Ok(Self::None),
            ref words => words.iter().try_fold(Self::None, |policy, word| policy.with(word.parse()?)),
        }
    }
}

impl FromStr for EgressEntry {
    type Err = MalformedEntry;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let refuse = |fault: &str| MalformedEntry::new(text, fault);
        if let Some(name) = text.strip_prefix('@') {
            let preset = name.parse().map_err(|error| refuse(&format!("is not a preset: {error}")))?;
            return Ok(Self::Preset(preset));
        }
        if text.contains("://") {
            return Err(refuse("is a URL; write only its host, such as example.com"));
        }
        if text.matches(':').count() > 1 {
            return Err(refuse("has several colons; sandboxes have no IPv6, so list the host by name"));
        }
        let (hosts, port) = text.split_once(':').map_or((text, None), |(hosts, port)| (hosts, Some(port)));
        let number = |port: &str| port.parse().ok().filter(|number| *number != 0 && !port.starts_with('+'));
        let port = port.map(|port| number(port).ok_or_else(|| refuse("needs a port from 1 to 65535")));
        let hosts = if hosts == "*" {
            Ok(EgressHosts::Any)
        } else if !hosts.is_empty() && hosts.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'/')) {
            hosts.parse().map(EgressHosts::Addresses)
        } else {
            hosts.parse().map(EgressHosts::Names)
        };
        let entry = Self::Hosts(hosts.map_err(|error| refuse(&error.fault))?, port.transpose()?);
        if ["open", "none"].contains(&entry.to_string().as_str()) {
            return Err(refuse("is a whole policy, and cannot be part of a list"));
        }
        Ok(entry)
    }
}

impl fmt::Display for EgressPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open => f.pad("open"),
            Self::List(entries) if !entries.is_empty() => {
                f.pad(&entries.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
            }
            _ => f.pad("none"),
        }
    }
}

impl fmt::Display for EgressEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (hosts, port) = match self {
            Self::Preset(preset) => return write!(f, "@{preset}"),
            Self::Hosts(hosts, port) => (hosts, port),
        };
        match hosts {
            EgressHosts::Any => write!(f, "*")?,
            EgressHosts::Names(pattern) => write!(f, "{pattern}")?,
            EgressHosts::Addresses(range) => write!(f, "{range}")?,
        }
        port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// In JSON and in the database, these are their text.
macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl TryFrom<String> for $name {
            type Error = MalformedEntry;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )*};
}

stored_as_text!(EgressPolicy, EgressEntry, HostPattern, IpRange);
