//! The server as a whole, for its operator: images, runtimes and health.

pub(crate) mod health;
pub(crate) mod images;
pub(crate) mod reachability;
pub(crate) mod runtimes;
