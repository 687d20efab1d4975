//! Who may see and erase recordings, and how much an org keeps. The supervisor makes them.

use bytes::Bytes;
use pols_api::{
    NextOperation, Recording, RecordingSettings, RecordingStatus, Timestamp, limits, text::quoted,
};
use pols_store as store;
use pols_store::{Store, sandboxes::SandboxRow};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Frame, Result,
    authz::{Authz, operations::Operation},
    checks::check_unchanged,
};

#[derive(Clone)]
pub struct Recordings {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Recordings {
    /// Oldest first. They outlive their sandbox.
    pub async fn list_recordings(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Recording>> {
        self.supervisor.recordings.list(&self.find(actor, sandbox, Operation::ReadRecordings).await?).await
    }

    /// The desktop as it was at that moment.
    pub async fn recorded_frame(&self, actor: &Actor, sandbox: &str, at: Timestamp) -> Result<Frame> {
        self.supervisor.recordings.frame(&self.find(actor, sandbox, Operation::WatchDesktop).await?, at).await
    }

    /// A terminal's recording, as asciicast.
    pub async fn recorded_terminal(&self, actor: &Actor, sandbox: &str, id: &str) -> Result<Bytes> {
        let sandbox = self.find(actor, sandbox, Operation::WatchTerminal).await?;
        self.supervisor.recordings.terminal(&sandbox, id).await?.map(Bytes::from).ok_or_else(|| {
            Error::not_found(format!("There is no terminal recording {}. Check the id.", quoted(id)))
                .next(NextOperation::ListRecordings)
        })
    }

    /// For when something was recorded that should not have been.
    pub async fn erase_recordings(&self, actor: &Actor, sandbox: &str) -> Result<()> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::EraseRecordings, sandbox).await?;
        let recordings = self.supervisor.recordings.clone();
        let erasing = async move { recordings.erase(&sandbox).await };
        permit.perform(erasing, |erased| Some(if erased.is_ok() { "" } else { "in part" }.to_owned())).await
    }

    pub async fn recording_status(&self, actor: &Actor) -> Result<RecordingStatus> {
        self.authz.permit(actor, Operation::ReadRecordings).await?;
        let settings = store::orgs::recording(&mut self.store.read(), &actor.org).await?;
        Ok(RecordingStatus { settings, used_bytes: self.supervisor.recordings.used_bytes(&actor.org).await? })
    }

    /// Turning it off keeps what was recorded, until that is too old.
    pub async fn set_recording(
        &self,
        actor: &Actor,
        settings: RecordingSettings,
        seen: Option<&RecordingSettings>,
    ) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::SetRecording).await?;
        let RecordingSettings { max_days, max_bytes, .. } = settings;
        if !(1..=limits::RECORDING_MAX_DAYS).contains(&max_days) || max_bytes < limits::RECORDING_MIN_BYTES {
            let (days, mib) = (limits::RECORDING_MAX_DAYS, limits::RECORDING_MIN_BYTES >> 20);
            return Err(Error::invalid(format!(
                "Recordings are kept from 1 to {days} days, in at least {mib} MiB."
            )));
        }
        let mut tx = self.store.begin().await?;
        check_unchanged(seen, &store::orgs::recording(&mut tx, &actor.org).await?, in_words)?;
        store::orgs::set_recording(&mut tx, &actor.org, settings).await?;
        permit.commit(tx, &in_words(&settings)).await
    }

    /// A recording is for those who could also have watched it `live`.
    async fn find(&self, actor: &Actor, sandbox: &str, live: Operation) -> Result<SandboxRow> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadRecordings, sandbox).await?;
        live.check(actor, Some(&sandbox.owner_id))?;
        actor.check_not_denied(live)?;
        Ok(sandbox)
    }
}

fn in_words(RecordingSettings { enabled, max_days, max_bytes }: &RecordingSettings) -> String {
    format!("{}, {max_days} days, {} MiB", if *enabled { "on" } else { "off" }, max_bytes >> 20)
}
