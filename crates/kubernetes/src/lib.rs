//! Sandboxes in a Kubernetes cluster: a claim for each disk, and a Pod for each that runs.
//!
//! A Pod runs the container runtime and the gateway for its one sandbox, behind an [`agent`]. The
//! server's [`Cluster`] makes the objects, learns their state from watches, and calls each agent
//! over mutual TLS.

pub mod agent;
mod checkpoints;
mod client;
mod cluster;
mod copy;
mod driver;
mod objects;
mod outcome;
mod protocol;
mod settings;
mod status;
mod tls;
mod watch;

pub use cluster::Cluster;
pub use settings::{Access, Settings};
