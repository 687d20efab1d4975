//! `backup.json`, which is written last and says what a whole backup holds.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use pols_api::Timestamp;
use pols_runtime::{backup::SavedDisk, image::SavedImage};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::data_folder::{self, write_whole};

const FILE: &str = "backup.json";
pub const STATE_ARCHIVE: &str = "state.tar";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// That of the data folder.
    pub format: u32,
    pub made_at: Timestamp,
    pub disks: Vec<SavedDisk>,
    pub images: Vec<SavedImage>,
    /// By archive.
    pub sha256: BTreeMap<String, String>,
}

/// For the id of a sandbox, a checkpoint, a template or a volume.
pub fn disk_archive(id: &str) -> String {
    format!("disk-{id}.tar")
}

pub fn image_archive(image: &SavedImage) -> String {
    format!("image-{}.tar", image.digest.replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
}

impl Manifest {
    fn archives(&self) -> Vec<String> {
        let disks = self.disks.iter().flat_map(SavedDisk::ids).map(disk_archive);
        let images = self.images.iter().map(image_archive);
        [STATE_ARCHIVE.to_owned()].into_iter().chain(disks).chain(images).collect()
    }

    /// Adds the checksums, and makes the backup whole and durable. Returns its size in bytes.
    pub fn seal(&mut self, folder: &Path) -> Result<u64> {
        let mut bytes = 0;
        for archive in self.archives() {
            let path = folder.join(&archive);
            File::open(&path)?.sync_all()?;
            bytes += path.metadata()?.len();
            self.sha256.insert(archive, sha256_of(&path)?);
        }
        write_whole(&folder.join(FILE), &serde_json::to_string_pretty(self)?)?;
        File::open(folder)?.sync_all()?;
        Ok(bytes)
    }

    /// Reads every archive, so that a damaged backup is refused before anything is written.
    pub fn open(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct AnyFormat {
            format: u32,
        }
        let path = folder.join(FILE);
        let json = fs::read(&path).with_context(|| {
            format!("cannot read {}, so this is no backup, or one that was cut off", path.display())
        })?;
        let damaged = || format!("{} is damaged; use another copy of the backup", path.display());
        let AnyFormat { format } = serde_json::from_slice(&json).with_context(damaged)?;
        ensure!(
            (1..=data_folder::FORMAT).contains(&format),
            "this backup is in format {format}, and this pols reads 1 to {}. Upgrade pols-server.",
            data_folder::FORMAT
        );
        let manifest: Self = serde_json::from_slice(&json).with_context(damaged)?;
        for archive in manifest.archives() {
            let path = folder.join(&archive);
            ensure!(
                manifest.sha256.get(&archive) == Some(&sha256_of(&path)?),
                "{} does not match its checksum; use another copy of the backup",
                path.display()
            );
        }
        Ok(manifest)
    }
}

fn sha256_of(path: &Path) -> Result<String> {
    let measure = || {
        let (mut file, mut hash, mut piece) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
        while let length @ 1.. = file.read(&mut piece)? {
            hash.update(&piece[..length]);
        }
        std::io::Result::Ok(hex::encode(hash.finalize()))
    };
    measure().with_context(|| format!("cannot read {}", path.display()))
}
