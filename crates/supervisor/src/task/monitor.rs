//! Keeps a running sandbox connected, and its status true.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
};
use pols_api::{Listener, Status, Terminal, limits, text::shortened};
use pols_channel::{Connection, proto};
use pols_driver::{ByteStream, ErrorKind, MachineState, Runtime};
use pols_store::sandboxes::SandboxRow;
use tokio::sync::watch;
use tonic::Streaming;

use super::{RESTART_PAUSE, Task, pause::PAUSE_FAILED};
use crate::{Error, GuestReport, Result, guest, recording::Recorder, sampler, task::configure::Configurator};

/// After this long without a channel, a sandbox that was running is no longer called so.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds how often a guest can make every open page read again.
const REPORT_PAUSE: Duration = Duration::from_millis(100);
/// More than commands can cause in that time, and few enough that a hostile guest costs little.
const REPORTS_PER_PAUSE: usize = 256;
const MAX_REPORTED_ITEMS: usize = 200;
const MAX_PATH_CHARS: usize = 4096;

enum ConnectError {
    NotRunning,
    Waiting(String),
    Silent(Error),
    Broken(Error),
}

impl ConnectError {
    fn of(error: pols_driver::Error, otherwise: fn(Error) -> Self) -> Self {
        match error.kind {
            ErrorKind::NotRunning => Self::NotRunning,
            ErrorKind::Waiting => Self::Waiting(error.message),
            ErrorKind::TimedOut => Self::Silent(error.into()),
            _ => otherwise(error.into()),
        }
    }
}

struct Reports {
    connection: Connection,
    stream: Streaming<proto::GuestState>,
}

impl Drop for Reports {
    /// Ends every command, terminal and tunnel that still uses the channel.
    fn drop(&mut self) {
        self.connection.close();
    }
}

/// The ways into a running machine. Those of one that is paused in memory are kept, so that its commands and
/// connections go on afterwards, and a wake has nothing to set up.
#[derive(Default)]
pub(super) struct Links {
    reports: Option<Reports>,
    /// Ends if the sandbox loses its gateway.
    gateway_lost: Option<BoxFuture<'static, ()>>,
    /// Of the configuration that both had when they were kept.
    pub generation: u64,
}

impl Links {
    pub fn connection(&self) -> Option<&Connection> {
        self.reports.as_ref().map(|reports| &reports.connection)
    }
}

impl Task {
    /// Returns once the machine has ended, or is to pause, stop or go.
    pub(super) async fn monitor(
        &self,
        driver: &dyn Runtime,
        row: &mut SandboxRow,
        wakeups: watch::Receiver<()>,
    ) -> Result<()> {
        let Self { supervisor, handle, .. } = self;
        let configurator = Configurator::new(supervisor, handle, driver);
        let recorder = Recorder { recordings: &supervisor.recordings, handle };
        self.was_up.store(true, Ordering::Relaxed);
        handle.hold_privacy(row);
        if row.status != Status::Creating {
            handle.adopt_commands().await?;
        }
        let (first, mut links) = (row.clone(), self.take_kept_links(row));
        let until_left = async {
            let status = self.until_change_is_due(driver, Some(&first), wakeups).await;
            if !status.is_within_pause() {
                tokio::join!(recorder.record_last_action(), handle.poll_commands_once());
            }
            status.is_within_pause()
        };
        let is_pausing = tokio::select! {
            never = configurator.converge(first.config_generation, first.booted.is_some()) => match never {},
            never = handle.maintain_lease() => match never {},
            never = recorder.run() => match never {},
            never = handle.announce_output() => match never {},
            outcome = self.stay_connected(driver, row, &configurator, &mut links) => outcome.map(|()| false),
            is_pausing = until_left => Ok(is_pausing),
        };
        if !matches!(is_pausing, Ok(true)) {
            drop(links);
            handle.forget_boot();
            supervisor.gateway.detach(&handle.id);
            return is_pausing.map(drop);
        }
        handle.begin_pause();
        let generation = configurator.applied().filter(|_| driver.capabilities(row.runtime).pauses_in_memory);
        match links.connection().zip(generation) {
            Some((connection, generation)) => {
                connection.set_paused(true);
                *self.kept_links.lock() = Some(Links { generation, ..links });
            }
            None => supervisor.gateway.detach(&handle.id),
        }
        Ok(())
    }

    /// None are left if the channel has closed or the configuration has changed during the pause.
    fn take_kept_links(&self, row: &SandboxRow) -> Links {
        let are_current = |links: &mut Links| {
            links.generation == row.config_generation
                && links.connection().is_some_and(|open| !open.is_closed())
        };
        let links = self.kept_links.lock().take_if(are_current);
        self.drop_kept_links();
        links.unwrap_or_default()
    }

    /// A silent guest is never killed for it, since the user's programs may still be at work.
    async fn stay_connected(
        &self,
        driver: &dyn Runtime,
        row: &mut SandboxRow,
        configurator: &Configurator<'_>,
        Links { reports, gateway_lost, .. }: &mut Links,
    ) -> Result<()> {
        let mut silent_since = Instant::now();
        loop {
            let connected = match reports.take() {
                Some(kept) => Ok(self.reopen(kept)),
                None => self.connect(driver, configurator, gateway_lost).await,
            };
            match connected {
                Ok(opened) => {
                    let opened = reports.insert(opened);
                    // Also after a restart of the server, which cannot know what came before.
                    self.handle.note_activity(if self.handle.is_paused() {
                        "Waking up"
                    } else {
                        "Starting up"
                    });
                    self.handle.end_pause();
                    let failed_pause = row.last_error.clone().filter(|error| error.starts_with(PAUSE_FAILED));
                    self.advance(row, Status::Running, failed_pause).await?;
                    tokio::select! {
                        () = self.follow(opened) => {}
                        _ = OptionFuture::from(gateway_lost.as_mut()) => *gateway_lost = None,
                    }
                    *reports = None;
                    self.handle.disconnect();
                    silent_since = Instant::now();
                }
                Err(ConnectError::NotRunning) => {
                    // A driver can say so for a moment while the machine still counts as running.
                    if driver.state(&row.id).await? != MachineState::Running {
                        return Ok(());
                    }
                    *gateway_lost = None;
                }
                Err(ConnectError::Waiting(reason)) => {
                    self.advance(row, Status::Starting, Some(reason)).await?;
                    silent_since = Instant::now();
                }
                Err(ConnectError::Silent(error)) => {
                    tracing::debug!(sandbox = %row.id, "no channel yet: {error:#}");
                    self.record_silence(
                        row,
                        silent_since.elapsed(),
                        driver.capabilities(row.runtime).boot_timeout,
                    )
                    .await?;
                }
                Err(ConnectError::Broken(error)) => {
                    return self
                        .advance(row, Status::Failed, Some(error.detail.clone()))
                        .await
                        .and(Err(error));
                }
            }
            tokio::time::sleep(RESTART_PAUSE).await;
        }
    }

    fn reopen(&self, kept: Reports) -> Reports {
        kept.connection.set_paused(false);
        self.handle.channel.send_replace(Some(kept.connection.clone()));
        kept
    }

    /// Gives the sandbox a gateway unless it has one, and opens the channel.
    async fn connect(
        &self,
        driver: &dyn Runtime,
        configurator: &Configurator<'_>,
        gateway_lost: &mut Option<BoxFuture<'static, ()>>,
    ) -> Result<Reports, ConnectError> {
        let id = &self.handle.id;
        gateway_lost.take_if(|lost| lost.now_or_never().is_some());
        if gateway_lost.is_none() {
            let network =
                driver.network(id).await.map_err(|error| ConnectError::of(error, ConnectError::Broken))?;
            *gateway_lost = Some(configurator.attach_network(network).await.map_err(ConnectError::Silent)?);
        }
        let stream =
            driver.connect(id).await.map_err(|error| ConnectError::of(error, ConnectError::Silent))?;
        self.open_channel(driver, stream, configurator).await.map_err(ConnectError::Silent)
    }

    /// Once this returns, the sandbox is usable.
    async fn open_channel(
        &self,
        driver: &dyn Runtime,
        stream: ByteStream,
        configurator: &Configurator<'_>,
    ) -> Result<Reports> {
        let connection = guest::connect(stream).await?;
        let _until_published = configurator.configure_new(&connection).await?;
        let (reports, usage) = tokio::join!(self.first_report(connection), driver.usage_of(&self.handle.id));
        let reports = reports?;
        // So that a sandbox is never running without a sample.
        if let Some(usage) = usage? {
            self.handle.add_sample(sampler::sample(usage, 0));
        }
        self.handle.channel.send_replace(Some(reports.connection.clone()));
        let _ = self.supervisor.connected.send((self.handle.clone(), reports.connection.clone()));
        Ok(reports)
    }

    async fn first_report(&self, connection: Connection) -> Result<Reports> {
        let stream = guest::reply(connection.client().watch(proto::Empty {})).await?;
        let mut reports = Reports { connection, stream };
        let first = tokio::time::timeout(FIRST_REPORT_TIMEOUT, reports.stream.message()).await;
        self.take_report(first.map_err(|_| guest::lost())??.ok_or_else(guest::lost)?);
        Ok(reports)
    }

    /// Returns when the channel ends.
    async fn follow(&self, reports: &mut Reports) {
        // Each report replaces those before it. One that waited its turn would be stale, and hold a buffer.
        let mut batches = reports.stream.by_ref().ready_chunks(REPORTS_PER_PAUSE);
        while let Some(Ok(state)) = batches.next().await.and_then(|mut batch| batch.pop()) {
            self.take_report(state);
            tokio::time::sleep(REPORT_PAUSE).await;
        }
    }

    fn take_report(&self, state: proto::GuestState) {
        self.handle.record_limits(&state);
        self.handle.set_report(bounded(state));
    }

    async fn record_silence(
        &self,
        sandbox: &mut SandboxRow,
        silence: Duration,
        boot_timeout: Duration,
    ) -> Result<()> {
        if self.handle.paused_for_disk.load(Ordering::Relaxed) {
            let error = "The host's disk is nearly full and this sandbox kept writing, so it is paused. It goes on \
                         once there is room: delete a sandbox, or free space on the host.";
            self.advance(sandbox, Status::Failed, Some(error.to_owned())).await
        } else if silence >= boot_timeout {
            let error = format!(
                "The sandbox has not answered for {} seconds: its boot hangs, or pols-guest was stopped inside it. \
                 Resume it to restart it, or delete it.",
                boot_timeout.as_secs()
            );
            self.advance(sandbox, Status::Failed, Some(error)).await
        } else if silence >= RECONNECT_TIMEOUT && sandbox.status == Status::Running {
            let error = "The sandbox has stopped answering. pols is waiting for it to come back.";
            self.advance(sandbox, Status::Starting, Some(error.to_owned())).await
        } else {
            Ok(())
        }
    }
}

fn bounded(state: proto::GuestState) -> GuestReport {
    let text = |text: &str| shortened(text, limits::LABEL_CHARS);
    let listener = |listener: &proto::Listener| {
        let port = u16::try_from(listener.port)
            .ok()
            .filter(|port| *port != 0 && *port != pols_channel::DEVTOOLS_PORT)?;
        Some(Listener { port, process: text(&listener.process) })
    };
    let terminal = |terminal: &proto::Terminal| {
        Some(Terminal { id: terminal.id.parse().ok()?, name: text(&terminal.name) })
    };
    GuestReport {
        listeners: state.listeners.iter().filter_map(listener).take(MAX_REPORTED_ITEMS).collect(),
        listener_inodes: state
            .listeners
            .iter()
            .map(|one| (one.port, one.inode))
            .take(MAX_REPORTED_ITEMS)
            .collect(),
        terminals: state.terminals.iter().filter_map(terminal).take(MAX_REPORTED_ITEMS).collect(),
        services: state
            .services
            .iter()
            .map(|service| proto::ServiceStatus { name: text(&service.name), ..*service })
            .take(MAX_REPORTED_ITEMS)
            .collect(),
        agent_terminal: state.agent_terminal.parse().ok(),
        desktop_running: state.desktop_running,
        running_commands: state.running_commands > 0,
        has_video_encoder: state.has_video_encoder,
        revision: state.revision,
        working_directory: shortened(&state.working_directory, MAX_PATH_CHARS),
    }
}
