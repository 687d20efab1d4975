//! Making, copying and deleting the disks of sandboxes, templates and volumes.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use pols_api::{CheckpointId, RuntimeKind, SandboxId, Size, TemplateId, VolumeId};

use super::{Driver, home::DISK_RECORD};
use crate::{
    DiskSpec, Error, ErrorKind, Source,
    disk::Disk,
    image,
    support::{Durability, gib, if_present, make_dir, read_json, write_json},
};

/// A volume that was only just measured or detached may still be unmounting.
const VOLUME_RELEASE_LIMIT: Duration = Duration::from_secs(2);

fn not_found(what: &str, id: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("this host has no disk for {what} {id}"))
}

impl Driver {
    pub(super) fn sandbox_spec(&self, id: &SandboxId) -> Result<DiskSpec> {
        let spec = read_json(&self.home.sandbox(id).join(DISK_RECORD))?;
        Ok(spec.ok_or_else(|| not_found("sandbox", id.as_str()))?)
    }

    fn source_spec(&self, source: &Source) -> Result<DiskSpec> {
        match source {
            Source::Sandbox(id) => self.sandbox_spec(id),
            Source::Checkpoint(id, checkpoint) => {
                let disk_bytes = self.checkpoint(id, checkpoint)?.open()?.metadata()?.len();
                Ok(DiskSpec { disk_bytes, ..self.sandbox_spec(id)? })
            }
            Source::Template(id) => {
                let spec = read_json(&self.home.template(id).join(DISK_RECORD))?;
                Ok(spec.ok_or_else(|| not_found("template", id.as_str()))?)
            }
        }
    }

    pub(super) fn create(&self, id: &SandboxId, spec: &DiskSpec) -> Result<()> {
        let spec = DiskSpec { disk_bytes: crate::local::disk_size(spec.disk_bytes)?, ..spec.clone() };
        // A blank for every size that is ever asked for would pile up.
        let is_common = Size::ALL.iter().any(|size| size.resources().disk_bytes == spec.disk_bytes);
        let fill = |draft: &Disk| match is_common {
            true => draft.copy_from(&self.pool.blank(spec.disk_bytes)?),
            false => draft.format(spec.disk_bytes),
        };
        self.make(&self.home.sandbox(id), id.as_str(), &spec, fill)
    }

    /// For a disk that nothing has mounted. It grows as a copy, so a crash leaves it as it was.
    pub(super) fn grow_disk(&self, id: &SandboxId, spec: DiskSpec, disk_bytes: u64) -> Result<DiskSpec> {
        if disk_bytes <= spec.disk_bytes {
            return Ok(spec);
        }
        let spec = DiskSpec { disk_bytes: crate::local::disk_size(disk_bytes)?, ..spec };
        let disk = self.pool.disk(id.as_str());
        let draft = disk.draft();
        let grown =
            draft.copy_from(&disk).and_then(|()| draft.grow(spec.disk_bytes)).and_then(|()| disk.commit());
        grown.context("cannot grow its disk")?;
        write_json(&self.home.sandbox(id).join(DISK_RECORD), &spec, Durability::Synced).map(|()| spec)
    }

    pub(super) fn create_from(&self, id: &SandboxId, source: &Source, disk_bytes: u64) -> Result<()> {
        self.copy(&self.home.sandbox(id), id.as_str(), source, Some(crate::local::disk_size(disk_bytes)?))
    }

    pub(super) fn save_template(&self, id: &TemplateId, source: &SandboxId) -> Result<()> {
        self.copy(&self.home.template(id), id.as_str(), &Source::Sandbox(source.clone()), None)
    }

    fn copy(&self, folder: &Path, name: &str, source: &Source, disk_bytes: Option<u64>) -> Result<()> {
        // Checked before the source, which may have been deleted since the copy was made.
        if folder.join(DISK_RECORD).try_exists()? {
            return Ok(());
        }
        let original = self.source_spec(source)?;
        let spec = DiskSpec { disk_bytes: disk_bytes.unwrap_or(original.disk_bytes), ..original.clone() };
        if spec.disk_bytes < original.disk_bytes {
            let (asked, needed) = (gib(spec.disk_bytes), gib(original.disk_bytes));
            let message =
                format!("a disk of {asked} cannot hold a copy of one of {needed}; choose a larger size");
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        self.make(folder, name, &spec, |draft| {
            match source {
                Source::Sandbox(id) => drop(self.snapshot(id, &draft.create()?)?),
                Source::Checkpoint(id, checkpoint) => draft.copy_from(&self.checkpoint(id, checkpoint)?)?,
                Source::Template(id) => draft.copy_from(&self.pool.disk(id.as_str()))?,
            }
            if spec.disk_bytes > original.disk_bytes { draft.grow(spec.disk_bytes) } else { Ok(()) }
        })
    }

    /// Makes a template's disk, or a sandbox's with its first checkpoint. The record comes last, and a failure leaves nothing.
    pub(super) fn make(
        &self,
        folder: &Path,
        name: &str,
        spec: &DiskSpec,
        fill: impl FnOnce(&Disk) -> Result<()>,
    ) -> Result<()> {
        let record = folder.join(DISK_RECORD);
        if record.try_exists()? {
            return Ok(());
        }
        self.admit()?;
        self.images.pin(&spec.image_digest, &self.home.data_dir, name).map_err(|error| match error {
            image::Error::NotFound(_) => Error::new(ErrorKind::NotFound, error.to_string()).into(),
            other => anyhow::Error::from(other),
        })?;
        let disk = self.pool.disk_for(spec.runtime, name);
        let first = name.parse().ok().map(|sandbox| disk.checkpoint(&CheckpointId::first_of(&sandbox)));
        let made = make_dir(folder, 0o700)
            .and_then(|()| fill(&disk.draft()))
            .and_then(|()| first.iter().try_for_each(|first| first.copy_from(&disk.draft())))
            .and_then(|()| disk.commit())
            // As a rule, that commit has covered it.
            .and_then(|()| first.iter().try_for_each(|first| Ok(first.open()?.sync_all()?)))
            .and_then(|()| write_json(&record, spec, Durability::Synced));
        if made.is_err()
            && let Err(error) = self.remove(folder, name)
        {
            tracing::warn!(name, "cannot clean up a half-made disk: {error:#}");
        }
        made
    }

    pub(super) fn admit(&self) -> Result<()> {
        let space = self.pool.space()?;
        if space.available_bytes() > 0 {
            return Ok(());
        }
        let (free, reserve) = (gib(space.free_bytes), gib(space.reserve_bytes));
        let message = format!(
            "the host has {free} of disk left, and {reserve} is kept in reserve; delete sandboxes, checkpoints, \
             templates or volumes, or free space on the host"
        );
        Err(Error::new(ErrorKind::NoSpace, message).into())
    }

    pub(super) fn delete(&self, id: &SandboxId) -> Result<()> {
        self.halt(id, Duration::ZERO)?;
        self.remove(&self.home.sandbox(id), id.as_str())
    }

    pub(super) fn delete_template(&self, id: &TemplateId) -> Result<()> {
        self.remove(&self.home.template(id), id.as_str())
    }

    fn remove(&self, folder: &Path, name: &str) -> Result<()> {
        let context = || format!("cannot remove {}", folder.display());
        if_present(fs::remove_file(folder.join(DISK_RECORD))).with_context(context)?;
        self.pool.remove_checkpoints(&self.pool.disk(name), &[])?;
        self.pool.remove(&self.pool.disk(name))?;
        self.images.unpin(&self.home.data_dir, name)?;
        if_present(fs::remove_dir_all(folder)).map(drop).with_context(context)
    }

    fn volume_disk(&self, id: &VolumeId) -> Disk {
        match &self.claims_dir {
            Some(claims) => Disk::in_claim(&claims.join(id.as_str())),
            None => self.pool.disk(id.as_str()),
        }
    }

    pub(super) fn volume(&self, id: &VolumeId) -> Result<Disk> {
        let disk = self.volume_disk(id);
        ensure!(disk.exists()?, not_found("volume", id.as_str()));
        Ok(disk)
    }

    pub(super) fn create_volume(&self, id: &VolumeId, size_bytes: u64, runtime: RuntimeKind) -> Result<()> {
        let (size_bytes, existing) = (crate::local::disk_size(size_bytes)?, self.volume_disk(id));
        if existing.exists()? {
            return Ok(());
        }
        let disk =
            if self.claims_dir.is_some() { existing } else { self.pool.disk_for(runtime, id.as_str()) };
        self.admit()?;
        let made = disk.draft().format(size_bytes).and_then(|()| disk.commit());
        made.or_else(|error| self.pool.remove(&disk).and(Err(error)))
    }

    pub(super) fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        let disk = self.pool.disk(id.as_str());
        ensure!(
            disk.wait_released(VOLUME_RELEASE_LIMIT).is_ok(),
            Error::new(ErrorKind::InUse, "a running sandbox has this volume; stop it first")
        );
        self.pool.remove(&disk)
    }
}
