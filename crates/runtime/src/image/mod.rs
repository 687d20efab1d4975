//! The image store: immutable root file systems, named by their content and shared by every
//! server on the host. All calls block. A lock on the folder itself is held briefly around each change.
//!
//! ```text
//! format        marks the folder as a store
//! auth.json     logins to registries, if the operator keeps any
//! images/HEX/   rootfs/, image.json and, once a VM has needed it, rootfs.ext4; arrives and leaves by one rename
//! names/        a recipe's hash or an import's name -> a digest
//! pins/         a data folder and an owner in it -> a digest
//! jobs/         per name: a lock held while it is built, and that job's progress
//! work/         scratch folders, each locked by its maker and swept once that lock is free
//! cache/        per flavour: downloads and the last installed set of packages
//! vm/           per recipe: QEMU and the guests' kernel, and whether KVM worked with them
//! ```

mod archive;
mod build;
mod digest;
mod files;
mod import;
mod job;
mod oci;
mod progress;
mod recipe;
mod reference;
mod rootfs;
mod store;
#[cfg(test)]
mod tests;
mod vm;

use std::time::{SystemTime, UNIX_EPOCH};

pub use pols_driver::{Image, ImageError as Error};

pub use archive::SavedImage;
pub use import::Source;
pub use job::Job;
pub use progress::Progress;
pub use recipe::Flavour;
use reference::Reference;
pub(crate) use rootfs::inode_in_root;
pub use store::Store;

/// Where the store lies unless `POLS_IMAGE_DIR` says otherwise.
pub const DEFAULT_DIR: &str = "/var/lib/pols-images";

const DAY_SECONDS: u64 = 24 * 60 * 60;

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}
