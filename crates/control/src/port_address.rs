//! The host names of published ports.

use std::{fmt, str::FromStr};

use pols_api::{NextOperation, SandboxId};

use crate::{Error, Result};

/// The first label of a published port's host name: `3000-sbx-…`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PortAddress {
    pub sandbox: SandboxId,
    pub port: u16,
}

impl fmt::Display for PortAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.port, self.sandbox)
    }
}

impl FromStr for PortAddress {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self, Error> {
        let address = label.split_once('-').and_then(|(port, sandbox)| {
            Some(Self { sandbox: sandbox.parse().ok()?, port: port.parse().ok()? })
        });
        // One spelling only, so that a port has one origin.
        address.filter(|address| address.to_string() == label).ok_or_else(unpublished)
    }
}

pub(crate) fn unpublished() -> Error {
    Error::not_found("No port is published at this address. Check the address, or publish the port.")
        .next(NextOperation::PublishPort)
}
