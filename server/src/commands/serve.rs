//! `serve`: this process stays root and runs the sandboxes. Its child, which is not, does all else.

use std::{
    io::ErrorKind,
    net::{SocketAddr, TcpListener},
    process::{ExitCode, ExitStatus},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use pols_api::RuntimeKind;
use pols_driver::VmSupport;
use pols_runtime::Host;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

use crate::{data_folder, drain, privileges::require_root, settings::Settings};

/// The processes of a server that was just killed hold its port for a moment.
const BIND_TIMEOUT: Duration = Duration::from_secs(1);
const BIND_PAUSE: Duration = Duration::from_millis(10);

pub fn run(settings: &Settings) -> Result<ExitCode> {
    // What can be refused is refused before anything is made.
    settings.control_options(settings.listen_address().port())?;
    require_root("serve")?;
    settings.gateway_config()?;
    settings.certificate_source()?;
    settings.cluster()?;
    drop(listen(settings.listen_address(), "--listen")?);
    if settings.fixed_runtime() == Some(RuntimeKind::Vm)
        && let VmSupport::Unavailable(reason) = super::image::prepare_for_vms(settings)?
    {
        return Err(anyhow!(VmSupport::refusal(&reason)));
    }
    data_folder::claim(&settings.data_dir)?;
    // Only the exported image sets this. Any other container is not the server's to rearrange.
    if std::env::var_os("POLS_OWNS_CONTAINER").is_some() {
        pols_runtime::take_over_container()?;
    }
    pols_runtime::enter_delegated_cgroup()?;
    super::block_on(supervise(settings))
}

pub fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let deadline = Instant::now() + BIND_TIMEOUT;
    let mut bound = TcpListener::bind(address);
    while bound.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) && Instant::now() < deadline
    {
        std::thread::sleep(BIND_PAUSE);
        bound = TcpListener::bind(address);
    }
    let listener = bound.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}. Stop what uses it, or choose another with {flag}.")
    })?;
    // The standard library's queue of 128 overflows when every open tab comes back after a restart.
    rustix::net::listen(&listener, 4096)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

async fn supervise(settings: &Settings) -> Result<ExitCode> {
    let host = Host::open(settings.runtime_config()).await?;
    // Not an argument, which every user could read: a proxy's URL may hold a password.
    let variables = [("POLS_WEB_SETTINGS", serde_json::to_string(settings)?)];
    let exit = serve_child(host, "web", &variables).await?;
    match exit {
        None => tracing::info!("stopped; sandboxes keep running, and `pols-server teardown` stops them"),
        // With an exit code, it has said why.
        Some(status) if status.code().is_some() => return Ok(ExitCode::FAILURE),
        Some(status) => return Err(anyhow!("the web process ended ({status}). Start the server again.")),
    }
    Ok(ExitCode::SUCCESS)
}

/// Starts the unprivileged process and answers it until it exits, or until a signal, which gives `None`.
pub async fn serve_child(
    host: Host,
    command: &str,
    variables: &[(&str, String)],
) -> Result<Option<ExitStatus>> {
    let stop_signal = stop_signal()?;
    let (ours, theirs) = pols_runtime::socket_pair()?;
    let mut child = Command::new("/proc/self/exe")
        .arg0("pols-server")
        .arg(command)
        .envs(variables.iter().cloned())
        // glibc then reuses the buffers of streams, and gives back those of password hashes.
        .envs([("MALLOC_MMAP_THRESHOLD_", "1048576"), ("MALLOC_TRIM_THRESHOLD_", "2097152")])
        .stdin(theirs)
        .kill_on_drop(true)
        .spawn()
        .context("cannot start the unprivileged process")?;
    let serving = tokio::spawn(host.serve(ours));

    let exit = tokio::select! {
        // Ctrl-C reaches both processes, and is no failure.
        biased;
        () = stop_signal => None,
        status = child.wait() => Some(status?),
    };
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // It lets its requests end first. Nothing is lost if it is killed before that.
        kill_process(pid, Signal::TERM)?;
        let _ = tokio::time::timeout(drain::EXIT_TIMEOUT, child.wait()).await;
    }
    child.kill().await?;
    serving.await??;
    Ok(exit)
}

/// Resolves at SIGTERM or Ctrl-C, neither of which ends the process from this call on.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
