//! Taking disks out of a data folder that a server may be using, and putting them into a new one.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use pols_api::{CheckpointId, RuntimeKind, SandboxId, TemplateId, VolumeId};
use serde::{Deserialize, Serialize};

use super::{
    home::{CHANNEL_FOLDER, DISK_RECORD, Home},
    lifecycle::last_boot,
};
use crate::{
    DiskSpec,
    disk::{self, Extents, Pool, Space},
    image::Store,
    support::{Durability, gib, make_dir, read_json, write_json},
    sys,
    vm::Ports,
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum DiskOwner {
    Sandbox(SandboxId),
    Template(TemplateId),
    Volume(VolumeId),
}

impl DiskOwner {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Sandbox(id) => id.as_str(),
            Self::Template(id) => id.as_str(),
            Self::Volume(id) => id.as_str(),
        }
    }

    /// Where its record lies. A volume has none.
    fn folder(&self, home: &Path) -> Option<PathBuf> {
        match self {
            Self::Sandbox(id) => Some(Home::sandbox_in(home, id)),
            Self::Template(id) => Some(Home::template_in(home, id)),
            Self::Volume(_) => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SavedDisk {
    pub owner: DiskOwner,
    /// A volume has none.
    pub spec: Option<DiskSpec>,
    #[serde(default)]
    pub runtime: RuntimeKind,
    /// Newest first.
    #[serde(default)]
    pub checkpoints: Vec<SavedCheckpoint>,
}

/// Its archive holds only where it differs from the one before it in the list, or the first from the disk.
#[derive(Serialize, Deserialize)]
pub struct SavedCheckpoint {
    pub id: CheckpointId,
    /// The start and the end of each such range, in bytes.
    differences: Vec<(u64, u64)>,
}

impl SavedDisk {
    /// Its owner's, and then those of its checkpoints. Each has an archive.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        [self.owner.as_str()].into_iter().chain(self.checkpoints.iter().map(|saved| saved.id.as_str()))
    }
}

/// A disk as it was at one instant. It has no name, and is gone when dropped.
pub struct DiskCopy {
    pub saved: SavedDisk,
    file: File,
    /// For each of `saved.checkpoints`, a file that has nothing but its differences.
    differences: Vec<File>,
}

impl DiskCopy {
    /// Without its holes.
    pub fn size_bytes(&self) -> Result<u64> {
        self.differences.iter().chain([&self.file]).map(|file| Ok(file.metadata()?.blocks() * 512)).sum()
    }

    /// `create` makes the archive for the disk's or a checkpoint's id.
    pub fn pack(self, create: impl Fn(&str) -> Result<File>) -> Result<SavedDisk> {
        for (id, file) in self.saved.ids().zip([self.file].into_iter().chain(self.differences)) {
            disk::pack(file, create(id)?)?;
        }
        Ok(self.saved)
    }
}

/// Takes no lock, and changes nothing that a server can see.
pub struct LiveDisks {
    home: PathBuf,
    pool: Option<Pool>,
}

impl LiveDisks {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let home = Home::path_in(data_dir);
        Ok(Self { pool: Pool::exists(&home).then(|| Pool::open(&home)).transpose()?, home })
    }

    /// `None` if there is no such disk.
    pub fn copy(&self, owner: &DiskOwner) -> Result<Option<DiskCopy>> {
        let Some(pool) = &self.pool else { return Ok(None) };
        let disk = pool.disk(owner.as_str());
        let runtime = if disk.is_for_vm() { RuntimeKind::Vm } else { RuntimeKind::Container };
        if disk.is_for_vm() && disk.is_attached()? {
            self.flush_vm_that_has(owner)?;
        }
        let file = disk.copy_without_pause();
        let file = file.with_context(|| format!("cannot copy the disk of {}", owner.as_str()))?;
        // Read last, since a delete removes the record first.
        let spec =
            match owner.folder(&self.home).map(|folder| read_json(&folder.join(DISK_RECORD))).transpose()? {
                Some(None) => return Ok(None),
                spec => spec.flatten(),
            };
        let saved = SavedDisk { owner: owner.clone(), spec, runtime, checkpoints: Vec::new() };
        Ok(file.map(|file| DiskCopy { saved, file, differences: Vec::new() }))
    }

    /// Adds these checkpoints, which come newest first, and returns those that have no disk.
    pub fn add_checkpoints(&self, copy: &mut DiskCopy, ids: &[CheckpointId]) -> Result<Vec<CheckpointId>> {
        let pool = self.pool.as_ref().context("there is no pool")?;
        let (mut newer, mut missing) = (copy.file.try_clone()?, Vec::new());
        for id in ids {
            let Some(whole) = pool.disk(copy.saved.owner.as_str()).checkpoint(id).copy_without_pause()?
            else {
                missing.push(id.clone());
                continue;
            };
            let length = whole.metadata()?.len();
            let mut ranges = match Extents::of(&whole)?.zip(Extents::of(&newer)?) {
                Some((own, newer)) => own.differences(&newer),
                None => vec![Range { start: 0, end: length }],
            };
            // The disk may have grown since.
            ranges.retain(|range| range.start < length);
            ranges.iter_mut().for_each(|range| range.end = range.end.min(length));
            let file = pool.nameless_file()?;
            file.set_len(length)?;
            ranges.iter().try_for_each(|range| sys::clone_range(&file, &whole, range.clone()))?;
            let differences = ranges.into_iter().map(|range| (range.start, range.end)).collect();
            copy.saved.checkpoints.push(SavedCheckpoint { id: id.clone(), differences });
            copy.differences.push(file);
            newer = whole;
        }
        Ok(missing)
    }

    fn flush_vm_that_has(&self, owner: &DiskOwner) -> Result<()> {
        for id in Home::sandboxes_in(&self.home)? {
            let folder = Home::sandbox_in(&self.home, &id);
            let volumes = last_boot(&folder)?.map(|boot| boot.volumes).unwrap_or_default();
            let has_it =
                id.as_str() == owner.as_str() || volumes.iter().any(|id| id.as_str() == owner.as_str());
            // A guest that does not answer must not keep the others from being backed up.
            if has_it && let Err(error) = Ports::in_folder(folder.join(CHANNEL_FOLDER)).flush() {
                tracing::warn!(%id, "its last writes may be missing from the backup: {error:#}");
            }
        }
        Ok(())
    }
}

/// On the data folder's own file system, a backup must leave the reserve that keeps sandboxes from I/O errors.
pub fn ensure_room(data_dir: &Path, folder: &Path, bytes: u64) -> Result<()> {
    let space = Space::of(folder)?;
    ensure!(
        folder.metadata()?.dev() != data_dir.metadata()?.dev() || space.available_bytes() > bytes,
        "it needs {} more, and would fill the disk that sandboxes use, of which {} are free and {} are kept in \
         reserve. Back up to another disk, or free some space",
        gib(bytes),
        gib(space.free_bytes),
        gib(space.reserve_bytes)
    );
    Ok(())
}

pub struct NewDisks<'a> {
    pool: Pool,
    images: &'a Store,
    home: Home,
}

impl<'a> NewDisks<'a> {
    pub fn open(data_dir: &Path, images: &'a Store) -> Result<Self> {
        let home = Home::lock(data_dir)?;
        Ok(Self { pool: Pool::open(&home.path)?, images, home })
    }

    /// `open` gives the archive of the disk's or a checkpoint's id.
    pub fn restore(&self, saved: &SavedDisk, open: impl Fn(&str) -> Result<File>) -> Result<()> {
        let SavedDisk { owner, spec, runtime, checkpoints } = saved;
        let disk = self.pool.disk_for(*runtime, owner.as_str());
        disk.draft().unpack(open(owner.as_str())?).and_then(|()| disk.commit())?;
        let mut newer = disk.open()?;
        for SavedCheckpoint { id, differences } in checkpoints {
            disk.draft().unpack(open(id.as_str())?)?;
            let (file, whole) = (disk.draft().open()?, disk.checkpoint(id).create()?);
            rustix::fs::ioctl_ficlone(&whole, &newer)?;
            whole.set_len(file.metadata()?.len())?;
            differences.iter().try_for_each(|&(start, end)| sys::clone_range(&whole, &file, start..end))?;
            whole.sync_all()?;
            self.pool.remove(&disk.draft())?;
            newer = whole;
        }
        let (Some(folder), Some(spec)) = (owner.folder(&self.home.path), spec) else { return Ok(()) };
        self.images.pin(&spec.image_digest, &self.home.data_dir, owner.as_str())?;
        make_dir(&folder, 0o700)?;
        write_json(&folder.join(DISK_RECORD), spec, Durability::Synced)
    }

    /// Waits until all is in the data folder's own file system.
    pub fn close(self) -> Result<()> {
        drop(self.pool);
        Pool::wait_released(&self.home.path)
    }
}
