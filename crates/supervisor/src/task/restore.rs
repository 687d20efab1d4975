//! Puts a sandbox's whole disk back to a checkpoint.

use std::sync::atomic::Ordering;

use pols_api::{CheckpointKind, DesiredState, EventType, Status, Timestamp};
use pols_driver::{ErrorKind, Runtime};
use pols_store as store;
use pols_store::{
    checkpoints::NewCheckpoint,
    events::NewEvent,
    sandboxes::{SandboxRow, State},
};

use super::Task;
use crate::Result;

impl Task {
    /// Until its one transaction, the row still asks for the restore, which the driver can repeat.
    pub(super) async fn restore(&self, driver: &dyn Runtime, row: &mut SandboxRow) -> Result<()> {
        let Some((to, undo)) = row.restore().map(|(to, undo)| (to.clone(), undo.clone())) else {
            return Ok(());
        };
        let _locked = self.supervisor.checkpoints.lock(&row.id).await;
        let began = Timestamp::now();
        let restored = driver.restore(&row.id, &to, &undo).await;
        self.was_up.store(false, Ordering::Relaxed);
        if let Err(error) = &restored
            && matches!(error.kind, ErrorKind::Waiting | ErrorKind::TimedOut)
        {
            self.advance(row, row.status, Some(error.message.clone())).await?;
            return Err(error.clone().into());
        }

        let mut tx = self.supervisor.store.begin().await?;
        let mut sandbox = store::sandboxes::get(&mut tx, &row.id).await?;
        store::checkpoints::set_restore(&mut tx, &row.id, None).await?;
        let (operation, detail) = match &restored {
            Ok(()) => {
                let new = NewCheckpoint {
                    id: &undo,
                    kind: CheckpointKind::BeforeRestore,
                    name: None,
                    created_at: began,
                    created_by: None,
                    last_event: store::checkpoints::latest_event(&mut tx, &row.id).await?,
                    restored_to: Some(&to),
                    disk_version: None,
                };
                store::checkpoints::insert(&mut tx, &sandbox, new).await?;
                (EventType::SandboxRestored, format!("To {to}. Restoring {undo} undoes it."))
            }
            Err(error) => (
                EventType::SandboxFailed,
                format!("It could not be restored, and has the disk that it had: {error}."),
            ),
        };
        store::events::insert(&mut tx, &NewEvent::new(&row.org_id, Some(&row.id), operation, &detail))
            .await?;
        if sandbox.status == Status::Stopping {
            let status = match (sandbox.desired_state, &restored) {
                (DesiredState::Running, Ok(())) => Status::Starting,
                (DesiredState::Running, Err(_)) => Status::Failed,
                // Its processes may still be there.
                (_, Err(_)) => Status::Stopping,
                (_, Ok(())) => Status::Stopped,
            };
            let state = State {
                desired: sandbox.desired_state,
                status,
                last_error: restored.is_err().then_some(detail),
            };
            store::sandboxes::set_state(&mut tx, &mut sandbox, state).await?;
        }
        Ok(tx.commit().await?)
    }
}
