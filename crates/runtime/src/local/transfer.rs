//! Images and disks on their way to a cluster's nodes, and from one Pod to another.

use std::fs::File;

use anyhow::{Context, ensure};
use pols_api::{CheckpointId, SandboxId};

use super::{Driver, LocalRuntime, backup::DiskOwner};
use crate::{DiskSpec, Error, ErrorKind, Result, disk, image::SavedImage};

impl LocalRuntime {
    pub async fn pin_image(&self, owner: DiskOwner, digest: Option<String>) -> Result<()> {
        self.run(&[], move |Driver { images, home, .. }| match digest {
            Some(digest) => Ok(images.pin(&digest, &home.data_dir, owner.as_str()).map(drop)?),
            None => Ok(images.unpin(&home.data_dir, owner.as_str())?),
        })
        .await
    }

    pub async fn describe_image(&self, digest: String) -> Result<SavedImage> {
        self.run(&[], move |driver| Ok(driver.images.describe(&digest)?)).await
    }

    pub async fn pack_image(&self, digest: String, archive: File) -> Result<()> {
        self.run(&[], move |driver| Ok(driver.images.pack(&digest, archive)?)).await
    }

    pub async fn unpack_image(&self, image: SavedImage, archive: File) -> Result<()> {
        self.run(&[], move |driver| {
            driver.ensure_in_pod()?;
            Ok(driver.images.restore(&image, archive)?)
        })
        .await
    }

    pub async fn pack_disk(&self, id: SandboxId, at: Option<CheckpointId>, archive: File) -> Result<()> {
        self.run(&[], move |driver| {
            driver.ensure_in_pod()?;
            driver.sandbox_spec(&id)?;
            let disk =
                at.map_or_else(|| Ok(driver.pool.disk(id.as_str())), |at| driver.checkpoint(&id, &at))?;
            let copy = disk.copy_without_pause()?;
            disk::pack(copy.context("the disk was deleted")?, archive)
        })
        .await
    }

    pub async fn unpack_disk(&self, id: SandboxId, spec: DiskSpec, archive: File) -> Result<()> {
        let disk_bytes = crate::local::disk_size(spec.disk_bytes)?;
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| {
            driver.ensure_in_pod()?;
            driver.make(&driver.home.sandbox(&sandbox), sandbox.as_str(), &spec, |draft| {
                draft.unpack(archive)?;
                if draft.open()?.metadata()?.len() < disk_bytes { draft.grow(disk_bytes) } else { Ok(()) }
            })
        })
        .await
    }
}

impl Driver {
    /// Whoever supplies a disk or an image decides what root mounts.
    fn ensure_in_pod(&self) -> anyhow::Result<()> {
        ensure!(
            self.claims_dir.is_some(),
            Error::new(ErrorKind::Invalid, "only a sandbox's Pod may do this")
        );
        Ok(())
    }
}
