//! The driver for this host: containers, virtual machines, disks and images.
//!
//! The root process opens a [`Host`] and serves it on one end of a [`socket_pair`]. The unprivileged
//! process uses the other end through a [`RuntimeClient`].

mod apparmor;
mod disk;
mod doctor;
mod guest_system;
mod host;
pub mod image;
mod keyed_mutex;
mod local;
mod network;
mod rpc;

mod support;
mod sys;

pub mod vm;

pub use doctor::doctor;
pub use host::{Config, Host, SERVER_UID, teardown};
pub use local::{backup, enter_delegated_cgroup, reaper::helper_main, take_over_container};
pub use rpc::{RuntimeClient, socket_pair};

pub use keyed_mutex::KeyedMutex;
use pols_driver::*;
