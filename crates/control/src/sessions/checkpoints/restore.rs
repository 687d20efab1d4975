//! Going back to a checkpoint. Only the disk does: every row, and so each secret and policy, stays as it is.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, time::Duration};

use bytes::Bytes;
use pols_api::{
    CheckpointId, DesiredState, ErrorCode, NextOperation, RestoreSandbox, Restored, Status, limits,
    restore_notices, text::shortened,
};
use pols_store as store;
use pols_store::{checkpoints::CheckpointRow, sandboxes::SandboxRow, tokens};
use pols_supervisor::checkpoints::{UNRESTORED_PATHS, check_can_be_taken};

use super::{Checkpoints, in_words, plain_path};
use crate::{
    Actor, Error, Result, admission,
    authz::{operations::Operation, wake::check_not_held_by_person},
    checks::find_checkpoint,
    detached::detached,
};

const RESTORE_TIMEOUT: Duration = Duration::from_secs(limits::WAIT_MAX_SECONDS);
const DETAIL_CHARS: usize = 2000;

impl Checkpoints {
    /// It returns once the disk is restored, which may be before the sandbox runs again.
    pub async fn restore_sandbox(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: RestoreSandbox,
    ) -> Result<Restored> {
        let is_whole = request.paths.is_empty() && request.paths_hex.is_empty();
        let operation = if is_whole { Operation::RestoreSandbox } else { Operation::RestorePaths };
        let wanted = self.find(actor, operation, sandbox, &request.checkpoint).await?;
        let (sandbox, undo, files) = if is_whole {
            self.restore_whole(actor, sandbox, &wanted).await?
        } else {
            let (checkpoints, paths) = (self.clone(), paths_of(&request)?);
            let (actor, sandbox, wanted) = (actor.clone(), sandbox.to_owned(), wanted.clone());
            // The guest carries it out whether or not the caller waits, so it must be recorded in any case.
            detached(async move { checkpoints.restore_paths(&actor, &sandbox, &wanted, paths).await }).await?
        };
        let sandbox = self.sandboxes.shown(sandbox);
        let notices = restore_notices(&sandbox, is_whole);
        Ok(Restored { sandbox, checkpoint: wanted.into(), undo: undo.into(), files, notices })
    }

    async fn restore_whole(
        &self,
        actor: &Actor,
        sandbox: &str,
        wanted: &CheckpointRow,
    ) -> Result<(SandboxRow, CheckpointRow, Option<u64>)> {
        let actor = &actor.amounting_to([Operation::StopSandbox]).with_object(in_words(wanted));
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::RestoreSandbox, sandbox).await?;
        let host = admission::host_for(&self.supervisor, &sandbox).await?;
        let undo = CheckpointId::from_entropy(tokens::random());

        let mut tx = self.store.begin().await?;
        let mut sandbox = store::sandboxes::get(&mut tx, &sandbox.id).await?;
        check_can_be_taken(&sandbox)?;
        check_not_held_by_person(&mut tx, &sandbox, Some(actor)).await?;
        find_checkpoint(&mut tx, &sandbox, wanted.id.as_str()).await?;
        if sandbox.desired_state == DesiredState::Paused {
            actor.check_not_denied(Operation::ResumeSandbox)?;
            admission::request_start(&mut tx, &self.supervisor, host.as_ref(), &mut sandbox).await?;
        }
        let desired = sandbox.desired_state;
        store::checkpoints::set_restore(&mut tx, &sandbox.id, Some((&wanted.id, &undo))).await?;
        store::sandboxes::request_state(&mut tx, &mut sandbox, desired, Status::Stopping).await?;
        permit.commit(tx, &in_words(wanted)).await?;

        let is_done =
            |row: &SandboxRow| row.restore().is_none() || row.desired_state == DesiredState::Deleted;
        let now = self.sandboxes.wait_until(actor, sandbox.id.as_str(), RESTORE_TIMEOUT, is_done).await?;
        let sandbox = store::sandboxes::get(&mut self.store.read(), &sandbox.id).await?;
        match find_checkpoint(&mut self.store.read(), &sandbox, undo.as_str()).await {
            Ok(undo) => Ok((sandbox, undo, None)),
            Err(_) => {
                let detail = now
                    .last_error
                    .unwrap_or_else(|| "The restore has not happened. The timeline says why.".into());
                Err(Error::new(ErrorCode::Unavailable, detail)
                    .next_on(NextOperation::GetSandbox, &sandbox.name))
            }
        }
    }

    async fn restore_paths(
        &self,
        actor: &Actor,
        sandbox: &str,
        wanted: &CheckpointRow,
        paths: Vec<Bytes>,
    ) -> Result<(SandboxRow, CheckpointRow, Option<u64>)> {
        let listed = paths.iter().map(|path| String::from_utf8_lossy(path)).collect::<Vec<_>>().join(", ");
        let object = format!("{} to {}", shortened(&listed, DETAIL_CHARS), in_words(wanted));
        let actor = &actor.amounting_to([Operation::WriteFile, Operation::RemoveFile]).with_object(&object);
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::RestorePaths, sandbox).await?;
        Operation::WriteFile.check(actor, Some(&sandbox.owner_id))?;
        paths.iter().try_for_each(|path| check_on_disk(&sandbox, Path::new(OsStr::from_bytes(path))))?;
        let guest = match sandbox.status {
            Status::Stopped => None,
            _ => Some(self.supervisor.connection(&sandbox).await?),
        };
        let _in_use = self.supervisor.begin_use(&sandbox.id, format!("A restore, by {}", actor.label()));

        let locked = self.supervisor.checkpoints.lock(&sandbox.id).await;
        let undo = locked.take_automatic().await?;
        let restored = locked.restore_paths(&sandbox, [&undo, wanted], paths, guest).await;
        let undone_by = format!("Restoring {} undoes it.", undo.id);
        if let Some(detail) = pols_supervisor::guest::if_done(format!("{object}. {undone_by}"))(&restored) {
            let mut tx = self.store.begin().await?;
            store::checkpoints::mark_before_restore(&mut tx, &undo.id).await?;
            permit.commit(tx, &detail).await?;
        }
        let files = restored?;
        let undo = find_checkpoint(&mut self.store.read(), &sandbox, undo.id.as_str()).await?;
        Ok((sandbox, undo, Some(files)))
    }
}

fn paths_of(request: &RestoreSandbox) -> Result<Vec<Bytes>> {
    if request.paths.len() + request.paths_hex.len() > limits::RESTORED_PATHS {
        let most = limits::RESTORED_PATHS;
        return Err(Error::invalid(format!(
            "One restore takes {most} paths. Give the folder that holds them."
        )));
    }
    let decode = |path: &String| {
        hex::decode(path).map_err(|_| Error::invalid("paths_hex takes two hex digits for each byte."))
    };
    let all = request
        .paths
        .iter()
        .map(|path| Ok(path.clone().into_bytes()))
        .chain(request.paths_hex.iter().map(decode));
    all.map(|path| Ok(plain_path(&path?)?.into())).collect()
}

fn check_on_disk(sandbox: &SandboxRow, path: &Path) -> Result<()> {
    let mut mounts = sandbox.booted.iter().flat_map(|booted| &booted.mounts).chain(&sandbox.mounts);
    let shown = pols_api::text::quoted(&path.to_string_lossy());
    if let Some(mount) = mounts.find(|mount| path.starts_with(&mount.path)) {
        return Err(Error::invalid(format!(
            "{shown} is in the volume {}, and checkpoints hold no volumes.",
            mount.name
        )));
    }
    UNRESTORED_PATHS.iter().find(|folder| path.starts_with(folder)).map_or(Ok(()), |folder| {
        Err(Error::invalid(format!(
            "Nothing in {folder} can be restored by its path. Restore the whole sandbox instead."
        )))
    })
}
