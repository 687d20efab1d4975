//! The `wait_seconds` of a request.

use std::time::Duration;

use pols_api::limits;

use crate::{Error, Result};

/// How long a caller will wait. Checked before the operation, so that a bad value changes nothing.
#[derive(Clone, Copy)]
pub struct WaitTime(pub(crate) Duration);

impl WaitTime {
    pub const NONE: Self = Self(Duration::ZERO);

    pub fn new(wait_seconds: Option<u64>) -> Result<Self> {
        match wait_seconds.unwrap_or(0) {
            seconds @ 0..=limits::WAIT_MAX_SECONDS => Ok(Self(Duration::from_secs(seconds))),
            _ => Err(Error::invalid(format!("wait_seconds can be at most {}.", limits::WAIT_MAX_SECONDS))),
        }
    }
}
