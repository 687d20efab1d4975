//! A server for each test, and the clients that talk to it.

mod certificate;
mod database;
mod hang_up;
pub mod host;
mod http;
mod image;
mod in_process;
pub mod interfaces;
mod mcp;
mod member;
mod program;
mod pty;
mod sandbox;
mod server;
mod socket;
mod viewer;

use std::{fmt::Debug, path::PathBuf, time::Duration};

pub use certificate::make_certificate;
pub use database::Database;
pub use hang_up::{HangUps, ROUNDS};
pub use http::{Reply, Request};
pub use image::{save_empty_image, save_image, save_tiny_image};
pub use mcp::McpClient;
use pols_api::RuntimeKind;
pub use program::{Program, Running, send_signal};
pub use pty::Pty;
pub use sandbox::Sandbox;
pub use server::{EMAIL, PASSWORD, Server};
pub use socket::Socket;
pub use viewer::{PICTURE_REQUEST, Viewer};

/// Read at run time, since a target folder can be shared by checkouts at different paths.
pub fn checkout() -> PathBuf {
    PathBuf::from(std::env::var("CARGO_MANIFEST_DIR").unwrap()).parent().unwrap().to_owned()
}

/// The path of a file beneath the folder of these tests.
pub fn test_file(name: &str) -> String {
    format!("{}/server/tests/integration/{name}", checkout().display())
}

/// How long anything may take. It only bounds a failure, so it is generous.
pub fn time_limit() -> Duration {
    Duration::from_secs(if runtime() == RuntimeKind::Container { 90 } else { 400 })
}

/// What runs the sandboxes of every server whose test does not choose. The conformance suites set it.
pub fn runtime() -> RuntimeKind {
    std::env::var("POLS_TEST_RUNTIME").map_or(RuntimeKind::Container, |name| name.parse().unwrap())
}

/// Fails the test if `future` hangs.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(time_limit(), future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Tries until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(what, async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    })
    .await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str> + Debug, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in {text:?}");
}

/// Bytes of every value, in an order that shows a lost, repeated or swapped piece.
pub fn noise(length: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1_u32), |state| {
        Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    });
    states.map(|state| state.to_be_bytes()[0]).take(length).collect()
}
