//! A host with room for anything, and one image that is already built.

use std::collections::BTreeMap;

use async_trait::async_trait;
use pols_api::{Check, HostCapacity, ImageStatus, Recipe};

use super::FakeDriver;
use crate::{Error, ErrorKind, HostDriver, Image, ImageJob, Result, VmSupport};

const IMAGE: &str = "pols-debian";
const DIGEST: &str = "sha256:fake";

#[async_trait]
impl HostDriver for FakeDriver {
    fn recipes(&self) -> Vec<Recipe> {
        vec![Recipe { name: IMAGE.into(), title: "A fake image".into(), tested: true }]
    }

    async fn image_status(&self, name: &str) -> Result<ImageStatus> {
        let is_known = [IMAGE, DIGEST].contains(&name);
        Ok(if is_known { ImageStatus::Ready { digest: DIGEST.into() } } else { ImageStatus::Missing })
    }

    async fn image_job_status(&self, _: &str) -> Result<Option<ImageStatus>> {
        Ok(None)
    }

    async fn start_image_job(&self, _: &ImageJob) -> Result<()> {
        Ok(())
    }

    async fn images(&self) -> Result<Vec<Image>> {
        let names = vec![IMAGE.into()];
        Ok(vec![Image { digest: DIGEST.into(), names, created_at: 0, size_bytes: 0, systemd: true }])
    }

    async fn image_pin_counts(&self) -> Result<BTreeMap<String, usize>> {
        Ok(BTreeMap::from([(DIGEST.into(), self.disks.lock().machines.len())]))
    }

    async fn remove_image(&self, _: &str) -> Result<()> {
        Err(Error::new(ErrorKind::InUse, "the fake driver keeps its one image"))
    }

    async fn checks(&self) -> Result<Vec<Check>> {
        Ok(Vec::new())
    }

    async fn capacity(&self) -> Result<HostCapacity> {
        Ok(HostCapacity {
            cpus: 2,
            memory_bytes: 1 << 40,
            memory_available_bytes: 1 << 40,
            disk_bytes: 1 << 40,
            disk_available_bytes: self.available_disk_bytes.lock().unwrap_or(1 << 40),
        })
    }

    async fn vm_support(&self) -> Result<VmSupport> {
        Ok(VmSupport::Kvm)
    }
}
