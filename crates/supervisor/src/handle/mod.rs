//! The only way to what is known in memory about a sandbox that is running or on its way somewhere.

mod activity;
mod control;
mod pause;

use std::{
    collections::{HashMap, VecDeque},
    ops::Deref,
    sync::{Arc, Weak, atomic::AtomicBool},
    time::{Duration, Instant},
};

pub use activity::InUse;
use activity::Uses;
use bytes::Bytes;
use parking_lot::Mutex;
use pols_api::{Change, EventType, Listener, OrgId, Resources, Sample, SandboxId, Terminal, TerminalId};
use pols_channel::{Connection, proto};
use pols_gateway::Gateway;
use pols_masking::Masks;
use pols_store::{Store, events::NewEvent, leases::StoredLease, sandboxes::SandboxRow};
use tokio::sync::watch;

use crate::{
    Result, Supervisor,
    checkpoints::Checkpoints,
    commands::{LimitCounts, RunningCommands},
    guest,
    lease::Lease,
    video,
};

/// Covers the moments after a restart of the server or of pols-guest.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// How many samples the list's sparklines show.
const RECENT_SAMPLES: usize = 24;
/// However many people watch the wall, a desktop is pictured at most this often.
const THUMBNAIL_LIFE: Duration = Duration::from_secs(1);
const THUMBNAIL_WIDTH: u32 = 640;

#[derive(Clone)]
pub struct Handle(Arc<State>);

/// No lock here is held across an await, except those of tokio's type.
pub struct State {
    pub id: SandboxId,
    pub org: OrgId,
    /// Those that its machine has.
    pub(crate) resources: Mutex<Resources>,
    pub(crate) store: Store,
    pub(crate) gateway: Gateway,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) limit_counts: Mutex<LimitCounts>,
    /// Wakes the sandbox's task.
    pub(crate) wakeups: watch::Sender<()>,
    /// Set while the guest is configured and answering.
    pub(crate) channel: watch::Sender<Option<Connection>>,
    pub(crate) generations: Generations,
    pub(crate) commands: RunningCommands,
    /// `None` until they are read.
    pub(crate) masks: Mutex<Option<Masks>>,
    /// Held while they are read, so that older ones never replace newer.
    pub(crate) loading_masks: tokio::sync::Mutex<()>,
    pub(crate) paused_for_disk: AtomicBool,
    /// From when a pause is decided until the guest can be used again.
    is_paused: watch::Sender<bool>,
    /// Its CPU time has not been sampled since before a pause.
    pub(crate) has_resumed: AtomicBool,
    pub(crate) video: Mutex<Weak<video::Stream>>,
    report: watch::Sender<GuestReport>,
    lease: watch::Sender<Lease>,
    uses: Mutex<Uses>,
    /// Oldest first.
    samples: Mutex<VecDeque<Sample>>,
    /// The latest, and when it was taken.
    thumbnail: tokio::sync::Mutex<Option<(Instant, Bytes)>>,
}

/// Values of the row's `config_generation`.
#[derive(Default)]
pub(crate) struct Generations {
    /// The latest that the task has read.
    pub stored: watch::Sender<u64>,
    /// Those that are applied. `None` while the task is not connected, since it reads the rows when it connects.
    pub gateway: watch::Sender<Option<u64>>,
    pub guest: watch::Sender<Option<u64>>,
    pub machine: watch::Sender<Option<u64>>,
}

/// What the guest says of itself, within bounds.
#[derive(Clone, Default, PartialEq)]
pub struct GuestReport {
    pub listeners: Vec<Listener>,
    pub(crate) listener_inodes: HashMap<u32, u32>,
    pub terminals: Vec<Terminal>,
    pub services: Vec<proto::ServiceStatus>,
    pub agent_terminal: Option<TerminalId>,
    pub desktop_running: bool,
    pub running_commands: bool,
    pub has_video_encoder: bool,
    pub revision: u32,
    /// Empty unless the image names one.
    pub(crate) working_directory: String,
}

impl Deref for Handle {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Handle {
    pub(crate) fn new(supervisor: &Supervisor, row: &SandboxRow, lease: StoredLease) -> Self {
        Self(Arc::new(State {
            id: row.id.clone(),
            org: row.org_id.clone(),
            resources: row.resources_in_force().into(),
            store: supervisor.store.clone(),
            gateway: supervisor.gateway.clone(),
            checkpoints: supervisor.checkpoints.clone(),
            limit_counts: Default::default(),
            lease: watch::Sender::new(Lease::restored(lease, Instant::now())),
            wakeups: Default::default(),
            channel: Default::default(),
            generations: Default::default(),
            commands: Default::default(),
            masks: Default::default(),
            loading_masks: Default::default(),
            paused_for_disk: Default::default(),
            is_paused: watch::Sender::new(row.status.is_within_pause()),
            has_resumed: Default::default(),
            video: Default::default(),
            report: Default::default(),
            uses: Default::default(),
            samples: Default::default(),
            thumbnail: Default::default(),
        }))
    }

    /// Waits briefly for a guest that is reconnecting.
    pub async fn connection(&self) -> Result<Connection> {
        let mut channels = self.channel.subscribe();
        let open = channels.wait_for(|channel| channel.as_ref().is_some_and(|open| !open.is_closed()));
        let connection =
            tokio::time::timeout(RECONNECT_TIMEOUT, open).await.ok().and_then(|found| found.ok()?.clone());
        connection.ok_or_else(guest::silent)
    }

    /// Refuses a guest that an earlier version started, which would ignore a safeguard that it does not know.
    pub async fn require_current_guest(&self) -> Result<()> {
        self.connection().await?;
        if self.has_current_guest() { Ok(()) } else { Err(guest::outdated()) }
    }

    /// False while the guest is not connected.
    pub fn has_current_guest(&self) -> bool {
        self.report.borrow().revision >= pols_channel::GUEST_REVISION
    }

    pub fn report(&self) -> GuestReport {
        self.report.borrow().clone()
    }

    /// The folder that a command with this `cwd` runs in.
    pub fn folder_of(&self, cwd: &str) -> String {
        let report = self.report.borrow();
        guest::absolute_path(if cwd.is_empty() { &report.working_directory } else { cwd })
    }

    /// A number that changes, within a second, when another process takes the port.
    pub fn listener_on(&self, port: u16) -> Option<u32> {
        self.report.borrow().listener_inodes.get(&port.into()).copied()
    }

    pub fn agent_terminal(&self) -> Option<TerminalId> {
        self.report.borrow().agent_terminal.clone()
    }

    pub fn is_desktop_running(&self) -> bool {
        self.report.borrow().desktop_running
    }

    /// Waits briefly for the guest's report to show a change, so that the next read finds it.
    pub async fn until_reported(&self, shows: impl Fn(&GuestReport) -> bool) {
        self.until_reported_within(REPORT_TIMEOUT, shows).await;
    }

    pub async fn until_reported_within(&self, wait: Duration, shows: impl Fn(&GuestReport) -> bool) {
        let _ = tokio::time::timeout(wait, self.report.subscribe().wait_for(shows)).await;
    }

    /// Oldest first.
    pub fn recent_samples(&self) -> Vec<Sample> {
        self.samples.lock().iter().copied().collect()
    }

    /// A small JPEG, if the desktop is running and not private.
    pub async fn thumbnail(&self) -> Result<Option<Bytes>> {
        let is_shown = || self.is_desktop_running() && !self.lease().is_private();
        if !is_shown() {
            return Ok(None);
        }
        let mut latest = self.thumbnail.lock().await;
        if latest.as_ref().is_none_or(|(taken, _)| taken.elapsed() > THUMBNAIL_LIFE) {
            let request =
                proto::ScreenshotRequest { max_width: THUMBNAIL_WIDTH, jpeg: true, ..Default::default() };
            let taken =
                (Instant::now(), guest::screenshot(self.connection().await?.client(), request).await?);
            *latest = Some(taken).filter(|_| is_shown());
        }
        Ok(latest.as_ref().map(|(_, picture)| picture.clone()))
    }

    /// An event of this sandbox, with credentials masked.
    pub fn event(&self, operation: EventType, detail: &str) -> NewEvent {
        NewEvent::new(&self.org, Some(&self.id), operation, &self.known_masks().apply(detail))
    }

    pub fn known_masks(&self) -> Masks {
        self.masks.lock().clone().unwrap_or_default()
    }

    pub(crate) fn publish(&self, change: Change) {
        self.store.outbox().publish(&self.org, change);
    }

    pub(crate) fn wake(&self) {
        self.wakeups.send_replace(());
    }

    pub(crate) async fn until_applied(&self, generation: u64) {
        for part in [&self.generations.gateway, &self.generations.guest, &self.generations.machine] {
            let _ = part.subscribe().wait_for(|applied| applied.is_none_or(|at| at >= generation)).await;
        }
    }

    pub(crate) fn add_sample(&self, sample: Sample) {
        let mut samples = self.samples.lock();
        if samples.len() == RECENT_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    pub(crate) fn set_report(&self, report: GuestReport) {
        let before = self.report();
        if before == report {
            return;
        }
        if before.running_commands && !report.running_commands {
            self.uses.lock().command_ended();
        }
        let is_only_work = GuestReport { running_commands: report.running_commands, ..before } == report;
        self.report.send_replace(report);
        let id = self.id.clone();
        self.publish(if is_only_work { Change::Work { id } } else { Change::Sandbox { id } });
    }

    pub(crate) fn disconnect(&self) {
        self.channel.send_replace(None);
        self.report.send_replace(GuestReport::default());
    }

    /// Drops what was true only of the boot that has ended.
    pub(crate) fn forget_boot(&self) {
        self.disconnect();
        self.samples.lock().clear();
        *self.limit_counts.lock() = LimitCounts::default();
        *self.uses.lock() = Uses::default();
        self.end_pause();
    }
}
