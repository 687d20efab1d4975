//! Building a recipe: the slow packages stage, which is cached, and then the quick configure stage.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::files::{self, Lock};
use super::progress::{self, Progress};
use super::store::Draft;
use super::{DAY_SECONDS, Flavour, Store, now, recipe};

/// A new recipe does not inherit packages older than this.
const PACKAGES_REUSED_SECONDS: u64 = 7 * DAY_SECONDS;
/// The image, its downloads and room to unpack them.
const FREE_GIB_NEEDED: u64 = 6;

#[derive(Serialize, Deserialize)]
struct Stage {
    hash: String,
    created_at: u64,
}

pub fn build(
    store: &Store,
    flavour: Flavour,
    refresh: bool,
    scratch: &Path,
    report: &mut dyn FnMut(&Progress),
) -> Result<Draft> {
    let _cache_lock = match Lock::try_take(&store.cache_lock(flavour))? {
        Some(lock) => lock,
        None => {
            report(&Progress::at("Waiting for another build", 0));
            Lock::wait(&store.cache_lock(flavour))?
        }
    };
    let cache = store.cache_folder(flavour);
    let downloads = cache.join("downloads");
    files::create_folder(&downloads)?;
    let recipe = scratch.join("recipe");
    recipe::write_to(&recipe)?;
    let script = |path: &str| {
        let mut command = progress::contained("bash");
        command.arg(recipe.join(path)).arg(flavour.distribution()).current_dir(scratch);
        command
    };

    let packages = cache.join("packages");
    let cached = files::read_record::<Stage>(&packages.join("stage.json"))?.filter(|stage| {
        stage.hash == flavour.packages_hash()
            && now().saturating_sub(stage.created_at) < PACKAGES_REUSED_SECONDS
    });
    let stage = match cached {
        Some(stage) if !refresh => stage,
        _ => {
            progress::require("mmdebstrap", "mmdebstrap")?;
            require_space(scratch)?;
            let stage = Stage { hash: flavour.packages_hash(), created_at: now() };
            let fresh = scratch.join("packages");
            files::create_folder(&fresh)?;
            let mut install = script("packages/install.sh");
            install.arg(fresh.join("rootfs")).arg(&downloads);
            progress::follow(install, scratch, Progress::at("Starting", 0), report).context(
                "cannot install the image's packages; check that this host reaches apt's mirrors and npm's registry, then build again",
            )?;
            files::flush(&fresh)?;
            files::write_record(&fresh.join("stage.json"), &stage)?;
            if packages.exists() {
                files::rename(&packages, &scratch.join("replaced"))?;
            }
            files::rename(&fresh, &packages)?;
            stage
        }
    };

    let folder = scratch.join("image");
    files::create_folder(&folder)?;
    let mut configure = script("configure/configure.sh");
    configure.arg(packages.join("rootfs")).arg(folder.join("rootfs"));
    progress::follow(configure, scratch, Progress::at("Configuring the system", 90), report)?;
    Ok(Draft { folder, created_at: stage.created_at })
}

fn require_space(folder: &Path) -> Result<()> {
    let free_gib = files::free_bytes(folder)? >> 30;
    if free_gib < FREE_GIB_NEEDED {
        bail!(
            "building the image needs {FREE_GIB_NEEDED} GiB of free disk and there are {free_gib}; \
             free some, or set POLS_IMAGE_DIR to a folder on a larger disk"
        );
    }
    Ok(())
}
