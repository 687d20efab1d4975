//! Checks that a transaction makes before it writes, since the row may have changed after the permit.

use pols_api::{
    CREATION, CheckpointKind, DesiredState, ErrorCode, NextOperation, SandboxId,
    text::{quoted, shortened},
};
use pols_store as store;
use pols_store::{Db, Transaction, checkpoints::CheckpointRow, sandboxes::SandboxRow};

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
    check_undeleted(&sandbox).map(|()| sandbox)
}

fn check_undeleted(sandbox: &SandboxRow) -> Result<()> {
    if sandbox.desired_state == DesiredState::Deleted {
        return Err(Error::conflict(format!("The sandbox {} was deleted. Create another.", sandbox.name))
            .next(NextOperation::CreateSandbox));
    }
    Ok(())
}

/// The row as it is now, if it has a disk that can be copied.
pub(crate) async fn copyable(tx: &mut Transaction, id: &SandboxId) -> Result<SandboxRow> {
    let sandbox = store::sandboxes::get(tx, id).await?;
    has_disk(&sandbox).map(|()| sandbox)
}

pub(crate) fn has_disk(sandbox: &SandboxRow) -> Result<()> {
    check_undeleted(sandbox)?;
    if !sandbox.disk_made {
        let name = &sandbox.name;
        return Err(Error::conflict(format!(
            "The sandbox {name} has no disk yet. Try again once it has started."
        )));
    }
    Ok(())
}

pub(crate) async fn find_checkpoint(
    db: &mut Db,
    sandbox: &SandboxRow,
    id_or_name: &str,
) -> Result<CheckpointRow> {
    checkpoint_among(&store::checkpoints::list(db, &sandbox.id).await?, sandbox, id_or_name).cloned()
}

pub(crate) fn checkpoint_among<'a>(
    rows: &'a [CheckpointRow],
    sandbox: &SandboxRow,
    id_or_name: &str,
) -> Result<&'a CheckpointRow> {
    let named =
        rows.iter().find(|row| row.id.as_str() == id_or_name || row.name.as_deref() == Some(id_or_name));
    let creation = || rows.iter().find(|row| row.kind == CheckpointKind::Creation && id_or_name == CREATION);
    named.or_else(creation).ok_or_else(|| {
        Error::not_found(format!(
            "{} has no checkpoint {}. Check the name or id; automatic ones thin out with age.",
            sandbox.name,
            quoted(id_or_name)
        ))
        .next_on(NextOperation::ListCheckpoints, &sandbox.name)
    })
}

pub(crate) fn name_taken(noun: &str, name: &str) -> Error {
    Error::new(
        ErrorCode::NameTaken,
        format!("A {noun} named {name} already exists. Choose another name, or delete it first."),
    )
}
