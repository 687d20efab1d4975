//! Tests of a real `pols-server serve` with real sandboxes, through the CLI and HTTP.
//!
//! They need root and a network namespace with no outside route, which `scripts/test` provides.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail the test, as tests do")]

mod harness;

mod accounts;

mod administration;
mod answers;
mod authorization;
mod backup;
mod checkpoints;
mod cli;
mod compatibility;
mod copies;
mod crashes;
mod desktop;
mod editing;
mod egress;
mod exec;
mod faults;
mod files;

mod host_router;
mod hostile_guest;
mod https;
mod images;
mod installer;
mod isolation;
mod labels;
mod lifecycle;
mod machine;
mod manual;
mod masking;
mod monitoring;
mod notices;
mod operating;
mod pausing;
mod policy;
mod ports;
mod rate_limits;
mod recordings;
mod rendering;
mod rest;
mod restarts;
mod reverse_proxy;
mod runtimes;
mod schemathesis;
mod services;
mod takeover;
mod teams;
mod terminals;
mod timeline;
mod timers;
mod tunnels;
mod upgrade;
mod vault;
mod warm_pool;
mod workspaces;
