//! Checkpoints: listing, taking and deleting them. `restore` goes back to one, and `diff` compares two.

pub(crate) mod diff;
mod restore;

use std::collections::HashMap;

use pols_api::{Checkpoint, CheckpointId, CheckpointKind, CreateCheckpoint, limits, text::quoted};
use pols_store as store;
use pols_store::{Db, Store, checkpoints::CheckpointRow, jobs::Job, sandboxes::SandboxRow};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    admission::{Claim, check_quota},
    authz::{Authz, operations::Operation},
    checks::{find_checkpoint, name_taken},
    detached::detached,
    sandboxes::lifecycle::Sandboxes,
};

#[derive(Clone)]
pub struct Checkpoints {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) sandboxes: Sandboxes,
}

impl Checkpoints {
    /// Oldest first.
    pub async fn list_checkpoints(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Checkpoint>> {
        let either = [Operation::ListCheckpoints, Operation::WatchChanges];
        let operation = either[usize::from(actor.linked_sandbox().is_some())];
        let (_, sandbox) = self.authz.permit_on(actor, operation, sandbox).await?;
        let rows = store::checkpoints::list(&mut self.store.read(), &sandbox.id).await?;
        self.shown(actor, &sandbox, rows).await
    }

    /// With what the timeline says of each, for those who may read that.
    async fn shown(
        &self,
        actor: &Actor,
        sandbox: &SandboxRow,
        rows: Vec<CheckpointRow>,
    ) -> Result<Vec<Checkpoint>> {
        let sees_timeline = Operation::ReadTimeline.check(actor, Some(&sandbox.owner_id)).is_ok()
            && !actor.is_denied(Operation::ReadTimeline);
        let mut steps = HashMap::new();
        if sees_timeline {
            steps.extend(store::checkpoints::last_steps(&mut self.store.read(), &sandbox.id).await?);
        }
        let shown = |row: CheckpointRow| {
            let checkpoint = Checkpoint::from(row);
            let created_by = checkpoint.created_by.clone().filter(|_| sees_timeline);
            Checkpoint { last_step: steps.remove(&checkpoint.id), created_by, ..checkpoint }
        };
        Ok(rows.into_iter().map(shown).collect())
    }

    pub async fn create_checkpoint(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: CreateCheckpoint,
    ) -> Result<Checkpoint> {
        let (checkpoints, actor, sandbox) = (self.clone(), actor.clone(), sandbox.to_owned());
        // Between its disk and its row, a hang-up would leave the disk behind.
        detached(async move { checkpoints.take(&actor, &sandbox, request.name.as_deref()).await }).await
    }

    async fn take(&self, actor: &Actor, sandbox: &str, name: Option<&str>) -> Result<Checkpoint> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::CreateCheckpoint, sandbox).await?;
        name.map(check_name).transpose()?;
        let locked = self.supervisor.checkpoints.lock(&sandbox.id).await;
        check_room(&mut self.store.read(), &sandbox, name).await?;
        let has_quota = store::orgs::quota(&mut self.store.read(), &actor.org).await?.disk_bytes.is_some();
        if has_quota {
            locked.measure().await?;
        }
        let taken = locked.take().await?;
        let stored = async {
            let mut tx = self.store.begin().await?;
            let row = taken
                .insert(&mut tx, &sandbox.id, CheckpointKind::Manual, name, Some(&actor.label()))
                .await?;
            check_quota(&mut tx, &actor.org, &self.supervisor.prices, Claim::Disk).await?;
            permit.commit(tx, &in_words(&row)).await.map(|()| row)
        };
        let row = locked.or_prune(stored.await).await?;
        tokio::spawn(async move { locked.measure().await });
        Ok(row.into())
    }

    pub async fn delete_checkpoint(&self, actor: &Actor, sandbox: &str, checkpoint: &str) -> Result<()> {
        let row = self.find(actor, Operation::DeleteCheckpoint, sandbox, checkpoint).await?;
        let actor = &actor.with_object(in_words(&row));
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::DeleteCheckpoint, sandbox).await?;
        let mut tx = self.store.begin().await?;
        if find_checkpoint(&mut tx, &sandbox, row.id.as_str()).await?.is_awaited {
            return Err(Error::conflict(
                "A fork or a restore is copying this checkpoint. Try again in a moment.",
            ));
        }
        store::checkpoints::delete(&mut tx, &sandbox, &row.id).await?;
        store::jobs::enqueue(&mut tx, &actor.org, &Job::PruneCheckpoints { sandbox: sandbox.id.clone() })
            .await?;
        permit.commit(tx, &in_words(&row)).await?;
        self.supervisor.jobs.until_done(&actor.org, sandbox.id.as_str()).await
    }

    /// Before the permit, so that whoever must approve the call is told which one it is.
    async fn find(
        &self,
        actor: &Actor,
        operation: Operation,
        sandbox: &str,
        checkpoint: &str,
    ) -> Result<CheckpointRow> {
        let sandbox = self.authz.find_for(actor, sandbox).await?;
        operation.check(actor, Some(&sandbox.owner_id))?;
        find_checkpoint(&mut self.store.read(), &sandbox, checkpoint).await
    }
}

fn in_words(row: &CheckpointRow) -> String {
    row.name.as_ref().map_or_else(|| row.id.to_string(), |name| format!("{name} ({})", row.id))
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if starts_well
        && name.len() <= limits::NAME_CHARS
        && name.bytes().all(is_allowed)
        && name.parse::<CheckpointId>().is_err()
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} cannot name a checkpoint. Use up to {} letters, digits, dots, dashes and underscores, such as before-upgrade.",
        quoted(name),
        limits::NAME_CHARS
    )))
}

/// It holds for as long as the sandbox's checkpoints are locked.
pub(crate) async fn check_room(db: &mut Db, sandbox: &SandboxRow, name: Option<&str>) -> Result<()> {
    let rows = store::checkpoints::list(db, &sandbox.id).await?;
    if let Some(name) = name.filter(|name| rows.iter().any(|row| row.name.as_deref() == Some(name))) {
        return Err(name_taken("checkpoint", name));
    }
    if rows.iter().filter(|row| row.kind == CheckpointKind::Manual).count() >= limits::CHECKPOINTS_PER_SANDBOX
    {
        let most = limits::CHECKPOINTS_PER_SANDBOX;
        let detail =
            format!("A sandbox can have {most} checkpoints besides its automatic ones. Delete one first.");
        return Err(Error::new(pols_api::ErrorCode::LimitExceeded, detail)
            .next_on(pols_api::NextOperation::ListCheckpoints, &sandbox.name));
    }
    Ok(())
}

/// An absolute path without `.`, `..` or doubled slashes. A relative one starts at the home.
fn plain_path(path: &[u8]) -> Result<Vec<u8>> {
    if path.is_empty() {
        return Err(Error::invalid("A path is empty. Give one such as /home/user/notes.txt."));
    }
    crate::validate::path("A path", &String::from_utf8_lossy(path))?;
    let within_home = path.strip_prefix(b"~").filter(|rest| rest.is_empty() || rest.starts_with(b"/"));
    let start = if path.starts_with(b"/") { "" } else { pols_supervisor::guest::HOME };
    let mut names = Vec::new();
    for name in [start.as_bytes(), within_home.unwrap_or(path)]
        .into_iter()
        .flat_map(|part| part.split(|byte| *byte == b'/'))
    {
        match name {
            b"" | b"." => {}
            b".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    Ok([b"/".to_vec(), names.join(&b'/')].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_as_people_type_it() {
        for (typed, plain) in [
            ("/", "/"),
            ("~", "/home/user"),
            ("~/a/", "/home/user/a"),
            ("~a", "/home/user/~a"),
            ("./a//b/../c", "/home/user/a/c"),
            ("/../../etc/.", "/etc"),
        ] {
            assert_eq!(plain_path(typed.as_bytes()).unwrap(), plain.as_bytes(), "{typed}");
        }
        assert!(plain_path(b"").is_err() && plain_path(b"a\0").is_err());
    }
}
