//! What an org uses, what that costs, and how much it may use.

pub(crate) mod metering;
pub(crate) mod quotas;
pub(crate) mod stats;
