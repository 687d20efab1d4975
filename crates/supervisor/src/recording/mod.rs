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
    sync::{Arc, atomic::AtomicBool},
};

pub use frames::Frame;
use pols_api::{OrgId, Recording, RecordingKind, SandboxId, Timestamp};
use pols_store::{Store, sandboxes::SandboxRow};
pub(crate) use recorder::Recorder;

use crate::{Error, Result, recording::segment::SegmentFile};

#[derive(Clone)]
pub struct Recordings {
    store: Store,
    root: PathBuf,
    /// False while the disk is short even without any recordings.
    has_room: Arc<AtomicBool>,
}

impl Recordings {
    pub(crate) fn new(store: Store, state_dir: &Path) -> Self {
        Self { store, root: state_dir.join("recordings"), has_room: Arc::new(true.into()) }
    }

    /// Oldest first.
    pub async fn list(&self, sandbox: &SandboxRow) -> Result<Vec<Recording>> {
        let folder = self.folder(&sandbox.org_id, &sandbox.id);
        let described = |stored: SegmentFile| Recording {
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
        let is_begun = |stored: &SegmentFile| stored.size_bytes > 0;
        on_disk(move || Ok(segment::list(&folder).into_iter().filter(is_begun).map(described).collect()))
            .await
    }

    /// The desktop as it was at that moment.
    pub async fn frame(&self, sandbox: &SandboxRow, at: Timestamp) -> Result<Frame> {
        let folder = self.folder(&sandbox.org_id, &sandbox.id);
        on_disk(move || Ok(frames::at(&folder, at))).await
    }

    /// A terminal's recording, as asciicast.
    pub async fn terminal(&self, sandbox: &SandboxRow, id: &str) -> Result<Option<Vec<u8>>> {
        let (folder, name) = (self.folder(&sandbox.org_id, &sandbox.id), id.to_owned());
        let is_it = move |file: &SegmentFile| file.name == name && file.kind == RecordingKind::Terminal;
        on_disk(move || {
            Ok(segment::list(&folder).into_iter().find(is_it).and_then(|found| cast::read(&found.path)))
        })
        .await
    }

    pub async fn erase(&self, sandbox: &SandboxRow) -> Result<()> {
        let folder = self.folder(&sandbox.org_id, &sandbox.id);
        on_disk(move || segment::list(&folder).iter().try_for_each(SegmentFile::remove)).await
    }

    fn folder(&self, org: &OrgId, sandbox: &SandboxId) -> PathBuf {
        self.root.join(org.as_str()).join(sandbox.as_str())
    }
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await.map_err(Error::internal)?;
    done.map_err(|error| Error::internal(format!("recordings: {error}")))
}
