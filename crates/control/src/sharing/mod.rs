//! Ways for others into a sandbox: links and published ports, and who is there.

pub(crate) mod links;
pub(crate) mod port_session;
pub(crate) mod port_visits;
pub(crate) mod ports;
pub(crate) mod viewers;
