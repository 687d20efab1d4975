//! The calls that concern the host as a whole. `RuntimeClient` says what each does.

use std::collections::BTreeMap;

use pols_api::{Check, HostCapacity, ImageStatus};
use pols_driver::VmSupport;

use super::{Driver, LocalRuntime};
use crate::{
    Error, ErrorKind, ImageJob, Result,
    image::{self, Job},
    support::{MIB, read_text, table_value},
};

const MEMORY_RESERVE_BYTES: u64 = 256 * MIB;

impl LocalRuntime {
    pub async fn image_status(&self, name: &str) -> Result<ImageStatus> {
        let name = name.to_owned();
        self.run(&[], move |driver| Ok(driver.images.status(&name)?)).await
    }

    pub async fn image_job_status(&self, name: &str) -> Result<Option<ImageStatus>> {
        let name = name.to_owned();
        self.run(&[], move |driver| Ok(driver.images.job_status(&name)?)).await
    }

    pub async fn start_image_job(&self, job: &ImageJob) -> Result<()> {
        let job = match job.clone() {
            ImageJob::Build { recipe, refresh } => {
                let unknown = || Error::new(ErrorKind::Invalid, format!("there is no recipe {recipe:?}"));
                Job::Build { flavour: image::Flavour::from_name(&recipe).ok_or_else(unknown)?, refresh }
            }
            ImageJob::Pull { reference, plain_http } => Job::pull(reference, plain_http)
                .map_err(|error| Error::new(ErrorKind::Invalid, error.to_string()))?,
        };
        self.run(&[], |driver| Ok(driver.images.start(job)?)).await
    }

    pub async fn images(&self) -> Result<Vec<image::Image>> {
        self.run(&[], |driver| Ok(driver.images.list()?)).await
    }

    pub async fn image_pin_counts(&self) -> Result<BTreeMap<String, usize>> {
        self.run(&[], |driver| Ok(driver.images.pin_counts()?)).await
    }

    pub async fn remove_image(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.run(&[], move |driver| Ok(driver.images.remove(&name)?)).await
    }

    pub async fn checks(&self) -> Result<Vec<Check>> {
        let config = self.config.clone();
        self.run(&[], move |_| Ok(crate::doctor(&config))).await
    }

    pub async fn capacity(&self) -> Result<HostCapacity> {
        let measure = |driver: &Driver| {
            let (memory, disk) = (read_text("/proc/meminfo")?, driver.pool.space()?);
            let bytes = |key| table_value(&memory, key).unwrap_or(0) * 1024;
            let headroom = driver.cgroup.memory_headroom_bytes(bytes("MemTotal:")).unwrap_or(u64::MAX);
            Ok(HostCapacity {
                cpus: std::thread::available_parallelism()?.get().try_into()?,
                memory_bytes: bytes("MemTotal:"),
                memory_available_bytes: bytes("MemAvailable:")
                    .min(headroom)
                    .saturating_sub(MEMORY_RESERVE_BYTES),
                disk_bytes: disk.total_bytes,
                disk_available_bytes: disk.available_bytes(),
            })
        };
        self.run(&[], measure).await
    }

    pub async fn vm_support(&self) -> Result<VmSupport> {
        self.run(&[], |driver| Ok(driver.hypervisor.support())).await
    }
}
