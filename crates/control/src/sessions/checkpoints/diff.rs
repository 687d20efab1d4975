//! What differs between two states of a sandbox's disk. It wakes nothing, and keeps nothing from being idle.

use std::path::Path;

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use pols_api::{CREATION, CheckpointId, CheckpointKind, Diff, DiffQuery, NOW, PREVIOUS};
use pols_store as store;
use pols_store::{checkpoints::CheckpointRow, sandboxes::SandboxRow};
use pols_supervisor::{
    checkpoints::{Comparison, End, Withheld},
    guest::HOME,
};

use super::{Checkpoints, plain_path};
use crate::{
    Actor, Error, Result,
    authz::{operations::Operation, permit::Permit},
    checks::{checkpoint_among, has_disk},
    sessions::files::withheld,
};

pub(crate) const FROM_WATCHERS: Withheld =
    Withheld { at_any_depth: withheld::AT_ANY_DEPTH, in_home: withheld::IN_HOME };

struct Asked<'a> {
    permit: Permit<'a>,
    sandbox: SandboxRow,
    rows: Vec<CheckpointRow>,
    comparison: Comparison,
}

impl Checkpoints {
    pub async fn diff(&self, actor: &Actor, sandbox: &str, query: DiffQuery) -> Result<Diff> {
        let Asked { permit, sandbox, mut rows, comparison } = self.ask(actor, sandbox, query, "/").await?;
        let list = tokio::select! {
            list = self.supervisor.checkpoints.diff(&sandbox, &comparison) => list?,
            reason = permit.watch_revocation()? => return Err(reason),
        };
        self.check_still_open(actor, &sandbox).await?;
        let is = |end: &End, id: &_| matches!(end, End::Checkpoint(own, _) if own == id);
        rows.retain(|row| is(&comparison.from, &row.id) || is(&comparison.to, &row.id));
        let ends = self.shown(actor, &sandbox, rows).await?;
        let shown = |end: &End| ends.iter().find(|checkpoint| is(end, &checkpoint.id)).cloned();
        Ok(Diff {
            from: shown(&comparison.from),
            to: shown(&comparison.to),
            items: list.items.clone(),
            withheld_items: list.withheld_items,
            complete: list.is_complete,
        })
    }

    /// With the sandbox's name. The stream fails, rather than ends, if the patch is cut short.
    pub async fn patch(
        &self,
        actor: &Actor,
        sandbox: &str,
        query: DiffQuery,
    ) -> Result<(String, BoxStream<'static, Result<Bytes>>)> {
        let Asked { permit, sandbox, comparison, .. } = self.ask(actor, sandbox, query, HOME).await?;
        let pieces = self.supervisor.checkpoints.patch(&sandbox, &comparison).await?;
        self.check_still_open(actor, &sandbox).await?;
        permit.record(&format!("A patch of {}", comparison.path)).await?;
        let until_ended = futures::stream::try_unfold(
            (pieces, permit.watch_revocation()?),
            async |(mut pieces, mut ended)| {
                tokio::select! {
                    biased;
                    reason = &mut ended => Err(reason),
                    piece = pieces.next() => Ok(piece.transpose()?.map(|piece| (piece, (pieces, ended)))),
                }
            },
        );
        Ok((sandbox.name, until_ended.boxed()))
    }

    /// A private entry may have begun before the disk was copied.
    async fn check_still_open(&self, actor: &Actor, sandbox: &SandboxRow) -> Result<()> {
        let now = self.authz.find_for(actor, sandbox.id.as_str()).await?;
        self.authz.check_hold(actor, Operation::ReadChanges.refused_by(), &now)
    }

    async fn ask<'a>(
        &'a self,
        actor: &'a Actor,
        sandbox: &str,
        query: DiffQuery,
        default_path: &str,
    ) -> Result<Asked<'a>> {
        let either = [Operation::ReadChanges, Operation::WatchChanges];
        let (permit, sandbox) = self.authz.permit_either(actor, either, sandbox).await?;
        has_disk(&sandbox)?;
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let path = plain_path(given(query.path).as_deref().unwrap_or(default_path).as_bytes())?;
        let mut path = String::from_utf8(path).map_err(Error::internal)?;
        let is_watcher = permit.operation == Operation::WatchChanges;
        if is_watcher && !Path::new(&path).starts_with(HOME) {
            if !Path::new(HOME).starts_with(&path) {
                return Err(Error::forbidden(format!(
                    "Watchers see only what is in {HOME}. Give a path in there."
                )));
            }
            HOME.clone_into(&mut path);
        }
        let rows = store::checkpoints::list(&mut self.store.read(), &sandbox.id).await?;
        let (from, to) = (given(query.from), given(query.to));
        let to = end_named(&rows, &sandbox, to.as_deref(), End::Now)?;
        let is_previous =
            from.as_deref() == Some(PREVIOUS) && checkpoint_among(&rows, &sandbox, PREVIOUS).is_err();
        let from = if is_previous {
            previous(&rows, &to)
        } else {
            let agent = store::agents::find(&mut self.store.read(), &sandbox.id).await?;
            end_named(
                &rows,
                &sandbox,
                from.as_deref(),
                start(&rows, agent.and_then(|agent| agent.base_checkpoint)),
            )?
        };
        let comparison = Comparison {
            from,
            to,
            path,
            all: query.all == Some(true),
            only_fold: query.fold,
            hunks: query.hunks == Some(true),
            withheld: is_watcher.then_some(FROM_WATCHERS),
        };
        Ok(Asked { permit, sandbox, rows, comparison })
    }
}

fn end_at(row: &CheckpointRow) -> End {
    End::Checkpoint(row.id.clone(), row.created_at)
}

/// Where the work began: before an agent's first prompt, or else at the creation.
pub(crate) fn start(rows: &[CheckpointRow], base: Option<CheckpointId>) -> End {
    let is_start =
        |row: &&CheckpointRow| row.kind == CheckpointKind::Creation || Some(&row.id) == base.as_ref();
    rows.iter().rfind(is_start).map_or(End::Image, end_at)
}

fn end_named(rows: &[CheckpointRow], sandbox: &SandboxRow, name: Option<&str>, default: End) -> Result<End> {
    let Some(name) = name else { return Ok(default) };
    match (checkpoint_among(rows, sandbox, name), name) {
        (Err(_), NOW) => Ok(End::Now),
        (Err(_), CREATION) => Ok(End::Image),
        (found, _) => found.map(end_at),
    }
}

/// After a restore, the disk went on from the checkpoint that was restored.
pub(crate) fn previous(rows: &[CheckpointRow], to: &End) -> End {
    let earlier = rows.iter().take_while(|row| !matches!(to, End::Checkpoint(id, _) if *id == row.id));
    let Some(last) = earlier.last() else { return End::Image };
    end_at(rows.iter().find(|row| Some(&row.id) == last.restored_to.as_ref()).unwrap_or(last))
}
