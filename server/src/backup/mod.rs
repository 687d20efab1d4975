//! `backup` and `restore`. A backup is a folder of plain tar archives and a manifest.

mod manifest;
pub mod state;

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use pols_api::Timestamp;
use pols_runtime::{
    backup::{DiskCopy, LiveDisks, NewDisks, ensure_room},
    image::{Flavour, Store},
};
use pols_store::SnapshotNeeds;

use self::manifest::{Manifest, STATE_ARCHIVE, disk_archive, image_archive};
use crate::{data_folder, privileges::require_root, settings::Settings};

/// Each time, a disk was deleted between the copy of the database and its own.
const ATTEMPTS: usize = 3;

pub fn back_up(settings: &Settings, folder: &Path) -> Result<()> {
    require_root("backup")?;
    let format = data_folder::check_in_use(&settings.data_dir)?;
    let shown = folder.display();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot create {shown}"))?;
    ensure!(fs::read_dir(folder)?.next().is_none(), "{shown} is not empty. Give each backup a new folder.");
    ensure!(
        !folder.canonicalize()?.starts_with(settings.data_dir.canonicalize()?),
        "{shown} is inside the data folder, and would be lost with it. Give a folder elsewhere."
    );
    let written = write(settings, folder, format);
    if written.is_err() {
        // Most often the disk is full, and half a backup would keep it so.
        fs::read_dir(folder)?.try_for_each(|entry| fs::remove_file(entry?.path()))?;
    }
    let lost = written.context("the backup failed")?;
    ensure!(
        lost.is_empty(),
        "the data folder has no disk for {}. The backup holds all else, and can be restored. Bring the disk back from an \
         earlier backup, or delete what it belonged to.",
        lost.join(", ")
    );
    eprintln!("The backup in {shown} is whole. It holds the vault's key, so keep it private.");
    Ok(())
}

/// Returns the owners of the disks that the data folder has lost.
fn write(settings: &Settings, folder: &Path, format: u32) -> Result<Vec<String>> {
    let made_at = Timestamp::now();
    let mut manifest =
        Manifest { format, made_at, disks: Vec::new(), images: Vec::new(), sha256: Default::default() };
    ensure_room(&settings.data_dir, folder, 0)?;
    let Copies { disks, missing, default_image } = copy_state_and_disks(&settings.data_dir, folder)?;

    let store = Store::open(&settings.image_dir)?;
    let mut digests: BTreeSet<_> =
        disks.iter().filter_map(|disk| Some(disk.saved.spec.as_ref()?.image_digest.clone())).collect();
    // The server can build a flavour again by itself.
    let imported = default_image.filter(|name| Flavour::ALL.iter().all(|flavour| flavour.name() != name));
    digests.extend(imported.and_then(|name| store.find(&name).ok()).map(|image| image.digest));
    let image_bytes = digests.iter().map(|digest| Ok(store.find(digest)?.size_bytes));
    let bytes = disks.iter().map(DiskCopy::size_bytes).chain(image_bytes).sum::<Result<u64>>()?;
    ensure_room(&settings.data_dir, folder, bytes)?;

    for copy in disks {
        eprintln!("Saving the disk of {}", copy.saved.owner.as_str());
        manifest.disks.push(copy.pack(|id| create(&folder.join(disk_archive(id))))?);
    }
    for digest in &digests {
        eprintln!("Saving the image {digest:.19}");
        let image = store.describe(digest)?;
        store.pack(digest, create(&folder.join(image_archive(&image)))?)?;
        manifest.images.push(image);
    }
    eprintln!("Saved {} MiB", manifest.seal(folder)?.div_ceil(1 << 20));
    Ok(missing)
}

struct Copies {
    disks: Vec<DiskCopy>,
    missing: Vec<String>,
    default_image: Option<String>,
}

/// The disks are copied by reference, all within moments of the database.
fn copy_state_and_disks(data_dir: &Path, folder: &Path) -> Result<Copies> {
    let copy =
        || state::pack(data_dir, create(&folder.join(STATE_ARCHIVE))?, |needs| copy_disks(data_dir, needs));
    let mut copies = copy()?;
    for _ in 1..ATTEMPTS {
        if copies.missing.is_empty() {
            break;
        }
        let missed_before = copies.missing;
        copies = copy()?;
        // A disk that was only being deleted is not asked for twice.
        if copies.missing.iter().any(|owner| missed_before.contains(owner)) {
            copies.missing.retain(|owner| missed_before.contains(owner));
            return Ok(copies);
        }
    }
    for owner in copies.missing.drain(..) {
        eprintln!("Warning: {owner} was deleted meanwhile, and would be restored without its disk");
    }
    Ok(copies)
}

fn copy_disks(data_dir: &Path, needs: SnapshotNeeds) -> Result<Copies> {
    let live = LiveDisks::open(data_dir)?;
    let mut copies = Copies { disks: Vec::new(), missing: Vec::new(), default_image: needs.image };
    if needs.cluster_disks > 0 {
        eprintln!(
            "{} disks lie in the cluster, and are left out. Back their claims up there.",
            needs.cluster_disks
        );
    }
    for id in needs.disks {
        match live.copy(&serde_json::from_value(id.as_str().into())?)? {
            Some(mut copy) => {
                let checkpoints = needs.checkpoints.get(&id).map_or(&[][..], Vec::as_slice);
                copies
                    .missing
                    .extend(live.add_checkpoints(&mut copy, checkpoints)?.iter().map(ToString::to_string));
                copies.disks.push(copy);
            }
            None => copies.missing.push(id),
        }
    }
    Ok(copies)
}

fn create(path: &Path) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot create {}", path.display()))
}

pub fn restore(settings: &Settings, folder: &Path) -> Result<()> {
    require_root("restore")?;
    let manifest = Manifest::open(folder)?;
    data_folder::restore_into(&settings.data_dir, manifest.format, || {
        // Only now, since it may lie inside the data folder.
        let store = Store::open(&settings.image_dir)?;
        for image in &manifest.images {
            eprintln!("Restoring the image {:.19}", image.digest);
            store.restore(image, File::open(folder.join(image_archive(image)))?)?;
        }
        let disks = NewDisks::open(&settings.data_dir, &store)?;
        for disk in &manifest.disks {
            eprintln!("Restoring the disk of {}", disk.owner.as_str());
            disks.restore(disk, |id| Ok(File::open(folder.join(disk_archive(id)))?))?;
        }
        disks.close()?;
        state::unpack(&settings.data_dir, File::open(folder.join(STATE_ARCHIVE))?)
    })?;
    eprintln!(
        "{} is as it was at {}. `serve` starts the sandboxes that were running then.",
        settings.data_dir.display(),
        manifest.made_at
    );
    Ok(())
}
