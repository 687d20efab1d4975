//! What the control plane may ask of the server's own host, whichever runtime a sandbox has.

use std::collections::BTreeMap;

use async_trait::async_trait;
use pols_api::{Check, HostCapacity, ImageStatus, Recipe, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Result;

const GIB: u64 = 1 << 30;
const OLD_AFTER_SECONDS: u64 = 30 * 24 * 3600;

#[async_trait]
pub trait HostDriver: Send + Sync + 'static {
    /// The images that the host can build. The first is the default.
    fn recipes(&self) -> Vec<Recipe>;

    /// `Ready` whenever the name or digest has an image, even while a newer one is being made.
    async fn image_status(&self, name: &str) -> Result<ImageStatus>;

    /// The progress of the name's running job, or why its last one failed.
    async fn image_job_status(&self, name: &str) -> Result<Option<ImageStatus>>;

    /// Starts the job unless it is needless or under way, and returns at once.
    async fn start_image_job(&self, job: &ImageJob) -> Result<()>;

    async fn images(&self) -> Result<Vec<Image>>;

    /// How many disks are based on each image, by digest.
    async fn image_pin_counts(&self) -> Result<BTreeMap<String, usize>>;

    /// Fails with `ErrorKind::InUse` while a disk or template is based on the image.
    async fn remove_image(&self, name: &str) -> Result<()>;

    /// What `doctor` finds on the host.
    async fn checks(&self) -> Result<Vec<Check>>;

    async fn capacity(&self) -> Result<HostCapacity>;

    /// The first call starts to find out, in the background.
    async fn vm_support(&self) -> Result<VmSupport>;
}

/// The image jobs that the unprivileged process may start. None names a file on the host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ImageJob {
    Build {
        /// The name of one of [`HostDriver::recipes`].
        recipe: String,
        refresh: bool,
    },
    /// The image takes the reference as its name.
    Pull { reference: String, plain_http: bool },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub digest: String,
    /// Empty once a newer image has taken its name, or when another version of pols built it.
    pub names: Vec<String>,
    /// When its packages were fetched or it was imported, in seconds since 1970.
    pub created_at: u64,
    pub size_bytes: u64,
    /// Without systemd, pols-guest is its init.
    pub systemd: bool,
}

impl Image {
    /// Whether it has probably missed security updates.
    pub fn is_old(&self) -> bool {
        self.built_at().plus_seconds(OLD_AFTER_SECONDS) < Timestamp::now()
    }

    pub fn built_at(&self) -> Timestamp {
        Timestamp::from(0).plus_seconds(self.created_at)
    }

    pub fn is_called(&self, name_or_digest: &str) -> bool {
        self.digest == name_or_digest || self.names.iter().any(|name| name == name_or_digest)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum VmSupport {
    Checking,
    Kvm,
    /// KVM does not work, for this reason, and emulation is allowed.
    Emulated(String),
    /// KVM does not work, for this reason.
    Unavailable(String),
}

impl VmSupport {
    pub fn refusal(reason: &str) -> String {
        format!(
            "Virtual machines need KVM, but {reason}. Turn on virtualization for this host, or start pols-server \
             with --allow-emulation, which is over ten times slower."
        )
    }
}

/// What is held back on a file system of this size.
pub fn disk_reserve_bytes(total_bytes: u64) -> u64 {
    (total_bytes / 20).clamp(GIB, 4 * GIB)
}
