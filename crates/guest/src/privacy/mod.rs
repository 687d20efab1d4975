//! Keeps what agents started from seeing a private entry, then or afterwards.
//!
//! Freezing alone would not do: the X server goes on queueing key events in a frozen client's socket,
//! and the client would read them once it is thawed. So that queue is discarded first.

mod connections;
mod freezer;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use connections::{Connection, Peer};
pub use freezer::name_and_parent;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::computer::desktop;
use crate::error::{Context, Result};
use crate::machine::{Machine, Owner};

/// Exists during an entry, so that a restart of pols-guest does not forget it.
const STATE_FILE: &str = "/run/pols-guest/private-entry";
const STARTING: &str = "starting";
const FROZEN: &str = "frozen";
const FREEZE_ATTEMPTS: u32 = 16;
const FREEZE_WAIT: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(7);
const X_SERVER_WAIT: Duration = Duration::from_secs(2);
/// A backlog arrives in larger pieces. It cannot be zero, since a client may be recording our own requests.
const QUIET_BYTES: usize = 4 << 10;
const QUIET_ROUNDS: u32 = 3;

pub fn is_on(machine: &Machine) -> bool {
    machine.path(STATE_FILE).exists()
}

/// The host refuses these too, but a call can be on its way when the entry begins.
pub fn refuse_during_entry(machine: &Machine) -> Result<()> {
    if is_on(machine) {
        return Err(Status::aborted("a person is entering something in private; try again afterwards"));
    }
    Ok(())
}

/// It can be repeated, also after it was cut short.
pub async fn set(machine: &Machine, private: bool) -> Result<()> {
    let _alone = machine.privacy_change.lock().await;
    match (private, machine.read(STATE_FILE)?.as_str()) {
        (true, FROZEN) | (false, "") => Ok(()),
        (true, _) => begin(machine).await,
        (false, _) => end(machine).await,
    }
}

/// For a terminal that the entry's holder types into.
pub async fn thaw_early(machine: &Machine, group: &Path) -> Result<()> {
    let _alone = machine.privacy_change.lock().await;
    if freezer::is_frozen(group) { thaw(machine, &[group.to_owned()]).await } else { Ok(()) }
}

/// A client that awaits a reply could not go on once its queue is discarded. So it is thawed and frozen again,
/// while the others stay frozen: many clients are seldom all between requests at once.
async fn begin(machine: &Machine) -> Result<()> {
    machine.write(STATE_FILE, STARTING, 0o644, Owner::Root)?;
    let (groups, started) = (groups(machine), Instant::now());
    let mut staying_frozen = HashSet::new();
    for attempt in 1..=FREEZE_ATTEMPTS {
        for group in &groups {
            freezer::freeze(group).await.cannot("freeze the running commands")?;
        }
        // It does not answer while a frozen client has grabbed it.
        let x_answers = matches!(timeout(X_SERVER_WAIT, desktop::round_trip(machine)).await, Ok(Ok(())));
        let is_busy = |one: &Connection| one.peer == Peer::X && (!x_answers || one.has_unread_data());
        let may_retry = attempt < FREEZE_ATTEMPTS && started.elapsed() < FREEZE_WAIT;
        let mut has_thawed = false;
        for group in &groups {
            for process in freezer::frozen_processes(group) {
                if staying_frozen.contains(&process) {
                    continue;
                }
                let connections = connections_of_process(process)?;
                let (busy, idle): (Vec<_>, Vec<_>) = connections.into_iter().partition(is_busy);
                if may_retry && !busy.is_empty() {
                    freezer::thaw_process(group, process).cannot("thaw a running program")?;
                    has_thawed = true;
                } else {
                    let watching = idle.iter().filter(|one| one.peer != Peer::X);
                    busy.iter().chain(watching).for_each(Connection::close);
                    staying_frozen.insert(process);
                }
            }
        }
        if !has_thawed {
            break;
        }
        // It grows, so as not to keep step with a program that polls.
        sleep(RETRY_PAUSE * attempt).await;
    }
    machine.write(STATE_FILE, FROZEN, 0o644, Owner::Root)
}

async fn end(machine: &Machine) -> Result<()> {
    desktop::clear_selections(machine).await?;
    thaw(machine, &groups(machine)).await?;
    fs::remove_file(machine.path(STATE_FILE)).cannot_on("remove", STATE_FILE)
}

async fn thaw(machine: &Machine, groups: &[PathBuf]) -> Result<()> {
    let connections = connections_of(groups)?;
    // The X server refills a socket from its own buffer, a turn of its loop after there is room.
    let mut quiet_rounds = 0;
    while !connections.is_empty() && quiet_rounds < QUIET_ROUNDS {
        let discarded_bytes: usize = connections.iter().map(Connection::discard_unread).sum();
        quiet_rounds = if discarded_bytes < QUIET_BYTES { quiet_rounds + 1 } else { 0 };
        desktop::round_trip(machine).await?;
    }
    groups.iter().try_for_each(|group| freezer::thaw(group)).cannot("thaw the running commands")?;
    // Requests to redraw were among what was discarded.
    if connections.is_empty() { Ok(()) } else { desktop::repaint(machine).await }
}

fn groups(machine: &Machine) -> Vec<PathBuf> {
    let commands = machine.cgroups.as_ref().map(|cgroups| cgroups.all()).unwrap_or_default();
    commands.into_iter().chain(transient_services(machine)).collect()
}

/// What commands have started with `systemd-run`, as `pols-record` does.
fn transient_services(machine: &Machine) -> impl Iterator<Item = PathBuf> {
    let units = fs::read_dir(machine.path("/run/systemd/transient")).into_iter().flatten().flatten();
    let groups = units.map(|unit| machine.path("/sys/fs/cgroup/system.slice").join(unit.file_name()));
    groups.filter(|group| group.extension().is_some_and(|kind| kind == "service"))
}

fn connections_of(groups: &[PathBuf]) -> Result<Vec<Connection>> {
    let mut found = Vec::new();
    for process in groups.iter().flat_map(|group| freezer::frozen_processes(group)) {
        found.extend(connections_of_process(process)?);
    }
    Ok(found)
}

fn connections_of_process(process: i32) -> Result<Vec<Connection>> {
    connections::of(process).cannot("look at a frozen program's connections")
}
