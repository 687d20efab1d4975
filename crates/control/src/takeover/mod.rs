//! People and agents on one desktop: the lease on control, private entry, and asking for help.

mod desk;
mod help;
mod lease;
mod moves;
mod privacy;

pub(crate) use desk::Desk;
pub use desk::Seat;
use futures::FutureExt;
pub(crate) use help::{cancel_help, cancel_help_of_revoked_keys};
use lease::Holder;
pub(crate) use lease::{Lease, Restraint};
pub use moves::Move;
use pols_api::ErrorCode;
pub(crate) use privacy::StoredEntry;

use crate::{Actor, Control, Ended, Error, Result, access::Permit, sandboxes::SandboxRow};

const IN_PRIVATE: &str = "is entering something in private";

impl Control {
    pub(crate) fn check_unrestrained(
        &self,
        actor: &Actor,
        by: Option<Restraint>,
        sandbox: &SandboxRow,
    ) -> Result<()> {
        // The row holds also while the sandbox is stopped, and before its task has read it.
        if let Some(entry) = sandbox.private_entry().filter(|entry| by.is_some() && !entry.is_held_by(actor))
        {
            return Err(human_in_control(actor, &entry.holder_name, IN_PRIVATE));
        }
        let refused = by
            .zip(self.live.get(&sandbox.id))
            .and_then(|(by, live)| refusal(&live.lease.borrow(), actor, by));
        refused.map_or(Ok(()), Err)
    }

    /// `None` for an operation that no holder cuts off.
    pub(crate) fn until_cut_off(&self, permit: &Permit<'_>) -> Option<Ended> {
        let (by, actor) = (permit.operation.cut_off_by()?, permit.actor.clone());
        let live = self.live.get(permit.sandbox.as_ref()?)?;
        let cut_off = async move {
            let mut lease = live.lease.subscribe();
            loop {
                if let Some(refusal) = refusal(&lease.borrow_and_update(), &actor, by) {
                    return refusal;
                }
                let _ = lease.changed().await;
            }
        };
        Some(cut_off.boxed())
    }
}

fn refusal(lease: &Lease, actor: &Actor, by: Restraint) -> Option<Error> {
    let is_agent = actor.key_id().is_some();
    let Holder { party, is_private, .. } = lease.restrains(actor.identity(), is_agent, by)?;
    let state = match by {
        _ if *is_private => IN_PRIVATE,
        Restraint::HeldCommands => "has control and is holding back commands",
        Restraint::Control | Restraint::Privacy => "has control of the desktop",
    };
    Some(human_in_control(actor, &party.name, state))
}

fn human_in_control(actor: &Actor, holder: &str, state: &str) -> Error {
    let next = if actor.key_id().is_some() {
        "Wait for them with control_wait or `pols control --wait`, look at the screen, then try again (human_in_control)."
    } else {
        "This comes back when they are done."
    };
    Error::new(ErrorCode::HumanInControl, format!("{holder} {state}. {next}"))
}
