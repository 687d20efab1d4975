//! The rules of the control plane and the supervisor, on the fake driver. They need no root and no image.

#![allow(clippy::unwrap_used, reason = "a failure is a failed test")]

mod agents;
mod approvals;
mod checkpoints;
mod harness;
mod jobs;
mod layers;
mod leases;
mod lifecycle;
mod pausing;
mod random_histories;
mod search;
mod vault;
mod work;
