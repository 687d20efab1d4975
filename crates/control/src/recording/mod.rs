//! Recordings of desktops and terminals, made and kept outside the guest.
//!
//! They are files alone, in `state/recordings/ORG/SANDBOX`, so that nothing has to agree with the
//! database after a crash. A file's name holds its start and it is only appended to.

mod cast;
mod frames;
mod recorder;
mod retention;
mod segment;

use std::{
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use bytes::Bytes;
pub use frames::Frame;
use pols_api::{OrgId, Recording, RecordingKind, SandboxId, Timestamp};
pub(crate) use retention::settings_of;
use segment::Stored;
use tokio::sync::Notify;

use crate::{Actor, Control, Error, Result, access::Operation, validate::quoted};

pub(crate) struct Recordings {
    root: PathBuf,
    sweep_wanted: Notify,
    /// False while the disk is short even without any recordings.
    has_room: AtomicBool,
}

impl Recordings {
    pub fn new(state_dir: &Path) -> Self {
        Self { root: state_dir.join("recordings"), sweep_wanted: Notify::new(), has_room: true.into() }
    }

    fn folder(&self, org: &OrgId, sandbox: &SandboxId) -> PathBuf {
        self.root.join(org.as_str()).join(sandbox.as_str())
    }
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await.map_err(Error::internal)?;
    done.map_err(|error| Error::internal(format_args!("recordings: {error}")))
}

impl Control {
    /// Oldest first. They outlive their sandbox.
    pub async fn list_recordings(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Recording>> {
        let folder = self.recordings_of(actor, sandbox, Operation::ReadRecordings).await?;
        let described = |stored: Stored| Recording {
            name: if stored.kind == RecordingKind::Terminal {
                cast::title(&stored.path)
            } else {
                "Desktop".to_owned()
            },
            id: stored.name,
            kind: stored.kind,
            started_at: stored.started_at,
            ended_at: stored.changed_at,
            size_bytes: stored.size_bytes,
        };
        // A new file is empty until its first write, which a crash can keep from coming.
        let is_begun = |stored: &Stored| stored.size_bytes > 0;
        on_disk(move || Ok(segment::list(&folder).into_iter().filter(is_begun).map(described).collect()))
            .await
    }

    /// The desktop as it was at that moment.
    pub async fn recorded_frame(&self, actor: &Actor, sandbox: &str, at: Timestamp) -> Result<Frame> {
        let folder = self.recordings_of(actor, sandbox, Operation::WatchDesktop).await?;
        on_disk(move || Ok(frames::at(&folder, at))).await
    }

    /// A terminal's recording, as asciicast.
    pub async fn recorded_terminal(&self, actor: &Actor, sandbox: &str, id: &str) -> Result<Bytes> {
        let (folder, name) =
            (self.recordings_of(actor, sandbox, Operation::WatchTerminal).await?, id.to_owned());
        let is_it = move |stored: &Stored| stored.name == name && stored.kind == RecordingKind::Terminal;
        let read = on_disk(move || {
            Ok(segment::list(&folder).into_iter().find(is_it).and_then(|found| cast::read(&found.path)))
        });
        read.await?.map(Bytes::from).ok_or_else(|| {
            Error::not_found(format!(
                "There is no terminal recording {}. `pols replay ls` lists them.",
                quoted(id)
            ))
        })
    }

    /// For when something was recorded that should not have been.
    pub async fn erase_recordings(&self, actor: &Actor, sandbox: &str) -> Result<()> {
        let (permit, sandbox) = self.permit_on(actor, Operation::EraseRecordings, sandbox).await?;
        let folder = self.recordings.folder(&actor.org, &sandbox.id);
        let erasing = on_disk(move || segment::list(&folder).iter().try_for_each(Stored::remove));
        permit.perform(erasing, |erased| Some(if erased.is_ok() { "" } else { "in part" }.to_owned())).await
    }

    /// A recording is for those who could also have watched it `live`.
    async fn recordings_of(&self, actor: &Actor, sandbox: &str, live: Operation) -> Result<PathBuf> {
        let (_, sandbox) = self.permit_on(actor, Operation::ReadRecordings, sandbox).await?;
        live.check(actor, Some(&sandbox.owner_id))?;
        actor.check_not_denied(live)?;
        Ok(self.recordings.folder(&actor.org, &sandbox.id))
    }
}
