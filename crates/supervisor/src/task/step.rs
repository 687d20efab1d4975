//! What to do next for a sandbox. No clock and no I/O.
//!
//! ```text
//!                         running ─► pausing ─► paused ─► resuming ─► running …
//! creating ─► starting ─► running ─► stopping ─► stopped ─► starting …
//!                 └─► failed ◄─┘                 any state ─► deleting ─► deleted
//! ```
//!
//! A request stores `pausing`, `resuming`, `stopping`, `deleting`, or `starting` after a stop. The task stores every other status.
//! A restore is a `stopping` whose row names a checkpoint.

use pols_api::{DesiredState, Status};
use pols_driver::{Exit, MachineState};

/// What the sandbox's row says.
#[derive(Debug, Clone, Copy)]
pub(super) struct Desired {
    pub state: DesiredState,
    pub status: Status,
    pub disk_made: bool,
    pub is_uncopied_fork: bool,
    pub has_restore: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Observed {
    /// `None` if the driver could not say.
    pub machine: Option<MachineState>,
    /// This task has started the machine or seen it run, and has not yet recorded its end.
    pub was_up: bool,
    /// Its running time is being metered.
    pub run_is_open: bool,
    /// A fork or a template is waiting for a copy of its disk.
    pub is_being_copied: bool,
}

/// Each can be repeated, or cut off at any point.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Action {
    /// Nothing is left to do until a request changes the row.
    Idle,
    ObserveAgain,
    MakeDisk,
    Start,
    /// Keep the guest connected and configured for as long as the machine runs.
    Monitor,
    Pause,
    /// Keep its time limits for as long as it is paused.
    WaitWhilePaused,
    /// Let it go on, and then monitor it.
    Resume,
    EndRun,
    Record(Transition),
    Stop {
        then: Status,
    },
    /// End its processes, and put its disk back to a checkpoint.
    Restore,
    WaitForCopy,
    Delete,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Transition {
    pub desired: DesiredState,
    pub status: Status,
    /// For the timeline.
    pub reason: String,
    /// The reason is also the sandbox's `last_error`.
    pub is_error: bool,
}

pub(super) fn next(desired: Desired, observed: &Observed) -> Action {
    match desired.status {
        Status::Stopped | Status::Deleted => Action::Idle,
        Status::Deleting if observed.is_being_copied => Action::WaitForCopy,
        Status::Deleting => Action::Delete,
        // A later copy would hold what its source wrote after the fork.
        Status::Stopping if desired.is_uncopied_fork => Action::MakeDisk,
        Status::Stopping if desired.has_restore => Action::Restore,
        Status::Stopping if desired.state == DesiredState::Running => Action::Stop { then: Status::Starting },
        Status::Stopping => Action::Stop { then: Status::Stopped },
        Status::Pausing | Status::Paused | Status::Resuming => match (&observed.machine, desired.status) {
            (None, _) => Action::ObserveAgain,
            (Some(MachineState::Running), Status::Pausing) => Action::Pause,
            (Some(MachineState::Running), Status::Paused) => Action::WaitWhilePaused,
            (Some(MachineState::Running), _) => Action::Resume,
            (Some(_), _) if observed.run_is_open => Action::EndRun,
            (Some(machine), _) => Action::Record(after_loss_in_pause(machine, desired.state)),
        },
        Status::Creating | Status::Starting | Status::Running | Status::Failed => match &observed.machine {
            None => Action::ObserveAgain,
            Some(MachineState::Running) => Action::Monitor,
            Some(_) if observed.run_is_open => Action::EndRun,
            Some(MachineState::Stopped(exit)) if observed.was_up || desired.status == Status::Running => {
                Action::Record(after_exit(exit))
            }
            Some(_) if desired.status == Status::Failed => Action::Idle,
            Some(_) if !desired.disk_made => Action::MakeDisk,
            Some(MachineState::Absent) => Action::Record(Transition::failed(
                "This sandbox's disk is missing from the data folder. Restore the folder, or delete the sandbox.",
            )),
            Some(MachineState::Stopped(_)) => Action::Start,
        },
    }
}

/// Only one that is wanted boots again, since a boot cannot bring its processes back.
fn after_loss_in_pause(machine: &MachineState, wanted: DesiredState) -> Transition {
    let cause = match machine {
        MachineState::Stopped(Exit::Halted) => "The host restarted or stopped it",
        MachineState::Stopped(Exit::Evicted(_)) => "The cluster removed its Pod",
        _ => "Its machine ended",
    };
    let reason = format!("{cause} while it was paused, so its processes are gone. Its disk is kept.");
    let desired = if wanted == DesiredState::Running { wanted } else { DesiredState::Stopped };
    Transition::to(desired, Status::Stopping, &reason)
}

fn after_exit(exit: &Exit) -> Transition {
    let restart = |reason: &str| Transition::to(DesiredState::Running, Status::Starting, reason);
    match exit {
        Exit::Rebooted => restart("It was rebooted from inside."),
        Exit::Halted => restart("The host had stopped it."),
        Exit::Evicted(cause) => {
            Transition { is_error: true, ..restart(&format!("{cause} It is starting again, with its disk.")) }
        }
        Exit::PoweredOff => {
            Transition::to(DesiredState::Stopped, Status::Stopping, "It was powered off from inside.")
        }
        Exit::Crashed => Transition::failed(
            "The sandbox's init process died. Its disk is kept; resume it to boot it again.",
        ),
        Exit::Failed(cause) => Transition::failed(&format!(
            "The sandbox ended: {cause}. Its disk is kept; resume it to boot it again."
        )),
    }
}

impl Action {
    /// Whether the sandbox's processes are still there after it, and so its commands and its lease.
    pub fn keeps_processes(&self) -> bool {
        matches!(
            self,
            Self::Monitor | Self::ObserveAgain | Self::Pause | Self::WaitWhilePaused | Self::Resume
        )
    }
}

impl Transition {
    pub fn to(desired: DesiredState, status: Status, reason: &str) -> Self {
        Self { desired, status, reason: reason.to_owned(), is_error: false }
    }

    pub fn after_error(desired: DesiredState, status: Status, error: &str) -> Self {
        Self { is_error: true, ..Self::to(desired, status, error) }
    }

    fn failed(error: &str) -> Self {
        Self::after_error(DesiredState::Running, Status::Failed, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOPPED: MachineState = MachineState::Stopped(Exit::Halted);

    fn action(status: Status, machine: MachineState, was_up: bool) -> Action {
        let desired = Desired {
            state: DesiredState::Running,
            status,
            disk_made: true,
            is_uncopied_fork: false,
            has_restore: false,
        };
        next(
            desired,
            &Observed { machine: Some(machine), was_up, run_is_open: false, is_being_copied: false },
        )
    }

    #[test]
    fn a_machine_that_crashes_as_it_boots_has_failed_and_is_not_started_again() {
        let crashed = MachineState::Stopped(Exit::Crashed);
        let recorded = action(Status::Starting, crashed.clone(), true);
        assert!(matches!(recorded, Action::Record(Transition { status: Status::Failed, .. })));
        assert_eq!(action(Status::Failed, crashed, false), Action::Idle);
    }

    #[test]
    fn a_missing_disk_is_never_replaced_by_an_empty_one() {
        for status in [Status::Starting, Status::Running] {
            let recorded = action(status, MachineState::Absent, false);
            assert!(matches!(recorded, Action::Record(Transition { status: Status::Failed, .. })));
        }
    }

    #[test]
    fn a_sandbox_that_ran_before_the_host_restarted_starts_again() {
        let recorded = action(Status::Running, STOPPED, false);
        assert!(matches!(recorded, Action::Record(Transition { status: Status::Starting, .. })));
        assert_eq!(action(Status::Starting, STOPPED, false), Action::Start);
    }
}
