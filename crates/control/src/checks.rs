//! Checks that a transaction makes before it writes, since the row may have changed after the permit.

use pols_api::{DesiredState, ErrorCode, NextOperation, SandboxId, text::shortened};
use pols_store as store;
use pols_store::{Transaction, sandboxes::SandboxRow};

use crate::{Error, Result};

/// Refuses a save whose form was filled in from settings that have changed since. `describe` gives them as they are.
pub(crate) fn check_unchanged<T: PartialEq>(
    seen: Option<&T>,
    stored: &T,
    describe: impl FnOnce(&T) -> String,
) -> Result<()> {
    if seen.is_none_or(|seen| seen == stored) {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "Someone else changed this while you were editing, so nothing was saved. It is now: {}. Load their \
         version, then make your change again.",
        shortened(&describe(stored), 500)
    )))
}

/// The row as it is now, unless its deletion has been asked for.
pub(crate) async fn undeleted(tx: &mut Transaction, id: &SandboxId) -> Result<SandboxRow> {
    let sandbox = store::sandboxes::get(tx, id).await?;
    if sandbox.desired_state == DesiredState::Deleted {
        return Err(Error::conflict(format!("The sandbox {} was deleted. Create another.", sandbox.name))
            .next(NextOperation::CreateSandbox));
    }
    Ok(sandbox)
}

/// The row as it is now, if it has a disk that can be copied.
pub(crate) async fn copyable(tx: &mut Transaction, id: &SandboxId) -> Result<SandboxRow> {
    let sandbox = undeleted(tx, id).await?;
    if !sandbox.disk_made {
        let name = &sandbox.name;
        return Err(Error::conflict(format!(
            "The sandbox {name} has no disk yet. Try again once it has started."
        )));
    }
    Ok(sandbox)
}

pub(crate) fn name_taken(noun: &str, name: &str) -> Error {
    Error::new(
        ErrorCode::NameTaken,
        format!("A {noun} named {name} already exists. Choose another name, or delete it first."),
    )
}
