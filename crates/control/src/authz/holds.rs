//! What a person who has control of a sandbox keeps others from.

use futures::FutureExt;
use pols_api::{ErrorCode, NextOperation};
use pols_store::sandboxes::SandboxRow;
use pols_supervisor::{
    guest,
    lease::{Hold, Holder, Lease},
};

use super::operations::Operation;
use crate::{
    Actor, Ended, Error, Result,
    authz::{Authz, permit::Permit},
};

const IN_PRIVATE: &str = "is entering something in private";

impl Authz {
    pub(crate) fn check_hold(&self, actor: &Actor, by: Option<Hold>, sandbox: &SandboxRow) -> Result<()> {
        // The row holds also while the sandbox is stopped, and before its task has read it.
        if let Some(entry) =
            sandbox.private_entry.as_ref().filter(|entry| by.is_some() && entry.holder_id != actor.identity())
        {
            return Err(human_in_control(actor, &entry.holder_name, IN_PRIVATE));
        }
        let refused = by
            .zip(self.supervisor.handle(&sandbox.id))
            .and_then(|(by, handle)| hold_refusal(&handle.lease(), actor, by));
        refused.map_or(Ok(()), Err)
    }

    /// `None` for an operation that no holder cuts off.
    pub(crate) fn until_cut_off(&self, permit: &Permit<'_>) -> Option<Ended> {
        let (by, actor) = (permit.operation.row().cut_off_by?, permit.actor.clone());
        let mut lease = self.supervisor.handle(permit.sandbox.as_ref()?)?.watch_lease();
        // These read a copy of the disk.
        let outlasts_stop = matches!(permit.operation, Operation::ReadChanges | Operation::WatchChanges);
        let cut_off = async move {
            loop {
                if let Some(refusal) = hold_refusal(&lease.borrow_and_update(), &actor, by) {
                    return refusal;
                }
                if lease.changed().await.is_err() {
                    return if outlasts_stop { std::future::pending().await } else { guest::lost() };
                }
            }
        };
        Some(cut_off.boxed())
    }
}

pub(crate) fn hold_refusal(lease: &Lease, actor: &Actor, by: Hold) -> Option<Error> {
    let Holder { party, is_private, .. } = lease.blocks(actor.identity(), actor.is_agent(), by)?;
    let state = match by {
        _ if *is_private => IN_PRIVATE,
        Hold::HeldCommands => "has control and is holding back commands",
        Hold::Control | Hold::Privacy => "has control of the desktop",
    };
    Some(human_in_control(actor, &party.name, state))
}

fn human_in_control(actor: &Actor, holder: &str, state: &str) -> Error {
    let refusal = |advice: &str| Error::new(ErrorCode::HumanInControl, format!("{holder} {state}. {advice}"));
    match actor.is_agent() {
        true => refusal("Wait until they hand back, look at the screen, then try again (human_in_control).")
            .next(NextOperation::GetControl),
        false => refusal("It is available again when they finish."),
    }
}
