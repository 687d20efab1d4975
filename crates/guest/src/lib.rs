//! The agent that runs inside every sandbox, and does there whatever the host asks over the channel.
//!
//! It is one static binary that must work in any image, so it reads /etc/passwd itself and runs no
//! other program that it can do without. Terminals and commands belong to the [`Agent`],
//! which outlives each connection.

mod account;
mod agent;
mod agents;
mod changes;
mod clock;
mod commands;
mod computer;
mod dial;
mod environment;
mod error;

mod files;
mod identity;
mod init;
mod inside;
mod limits;
mod listeners;
mod machine;
mod privacy;
mod process;
mod secrets;
mod ssh;
mod terminal;
mod trust;
mod user_services;
mod utf8;
mod vm;
mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use agent::Agent;
pub use changes::{Reader, read};
pub use computer::{browser_command, computer_command};
pub use init::init;
pub use inside::{hook_command, pols_command};
use pols_channel::PICTURE_CHUNK_BYTES;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
pub use vm::boot;

/// This binary, as the runtime mounts it.
const PROGRAM: &str = "/run/pols/bin/pols-guest";
const HOST_SOCKET: &str = "/run/pols/channel/host.sock";
const FIRST_REDIAL: Duration = Duration::from_millis(10);
const SLOWEST_REDIAL: Duration = Duration::from_millis(250);
/// Every tunnel, command and terminal takes a few. Commands inherit the limit.
const OPEN_FILES: u64 = 65_536;

/// Answers the host for as long as the sandbox runs, across restarts of the server.
pub async fn serve() -> anyhow::Result<()> {
    anyhow::ensure!(std::path::Path::new("/run/pols/channel").is_dir(), "this machine is not a pols sandbox");
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = Some(open_files.maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES));
    setrlimit(Resource::Nofile, open_files)?;

    return_large_buffers();
    // Lets every account ping. It is a setting of the sandbox's own network namespace.
    let _ = std::fs::write("/proc/sys/net/ipv4/ping_group_range", "0 65535");

    let agent = Arc::new(Agent::for_this_machine());
    if vm::is_vm() {
        vm::obey_host()?;
        return answer(agent, async || vm::Port::open()).await;
    }
    answer(agent, async || {
        let stream = UnixStream::connect(HOST_SOCKET).await?;
        // Room for a whole piece of picture, as far as the host allows.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&stream, 2 * PICTURE_CHUNK_BYTES);
        Ok(stream)
    })
    .await
}

async fn answer<S>(agent: Arc<Agent>, dial: impl AsyncFn() -> std::io::Result<S>) -> anyhow::Result<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut delay = FIRST_REDIAL;
    loop {
        if let Ok(stream) = dial().await {
            // However the session ends, the answer is to dial again.
            let _ = pols_channel::serve(stream, agent.clone()).await;
            delay = FIRST_REDIAL;
        }
        tokio::time::sleep(delay).await;
        delay = SLOWEST_REDIAL.min(delay * 2);
    }
}

/// Left to itself, glibc would keep a screenshot's megabytes for as long as the sandbox runs.
#[allow(unsafe_code)]
fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes plain numbers, and there is no other thread yet.
        unsafe { libc::mallopt(setting, 1 << 20) };
    }
}

/// A panic in one call must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
