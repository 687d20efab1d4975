//! The state folder as one archive. The unprivileged process can write that folder, so root has a
//! child of the same user pack and unpack it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::{fd::AsFd, unix::process::CommandExt},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use pols_store::SnapshotNeeds;

use crate::{commands::block_on, privileges};

const SNAPSHOT_FOLDER: &str = "snapshot";
/// The exit code of tar when a recording grew or went while it was read.
const SOME_FILES_CHANGED: i32 = 1;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Way {
    Pack,
    Unpack,
}

/// Calls `meanwhile` as soon as the database is copied, since recordings can take minutes more.
pub fn pack<T>(
    data_dir: &Path,
    archive: File,
    meanwhile: impl FnOnce(SnapshotNeeds) -> Result<T>,
) -> Result<T> {
    let mut packer = child("pack", data_dir, archive).stdout(Stdio::piped()).spawn()?;
    let told = BufReader::new(packer.stdout.take().context("the packer has no output")?).lines().next();
    let outcome =
        told.context("the packer said nothing").and_then(|line| meanwhile(serde_json::from_str(&line?)?));
    ensure!(packer.wait()?.success(), "cannot pack the database and keys, for the reason above");
    outcome
}

pub fn unpack(data_dir: &Path, archive: File) -> Result<()> {
    let status = child("unpack", data_dir, archive).status()?;
    ensure!(status.success(), "cannot unpack the database and keys, for the reason above");
    Ok(())
}

/// The archive is the child's stdin, whichever way it goes.
fn child(way: &str, data_dir: &Path, archive: File) -> Command {
    let mut child = Command::new("/proc/self/exe");
    child.arg0("pols-server").args(["state", way, "--data-dir"]).arg(data_dir);
    child.env_remove("POLS_CONFIG").stdin(archive);
    child
}

pub fn run_child(data_dir: &Path, way: Way) -> Result<()> {
    let state_dir = privileges::give_up_root(data_dir)?;
    let mut tar = Command::new("tar");
    tar.env_clear().env("PATH", "/usr/bin:/bin").current_dir(state_dir);
    match way {
        Way::Unpack => Err(tar.args(["--extract", "--file=-"]).exec()).context("cannot run tar"),
        Way::Pack => pack_here(state_dir, tar),
    }
}

fn pack_here(state_dir: &Path, mut tar: Command) -> Result<()> {
    let one_at_a_time = File::open(state_dir)?;
    one_at_a_time.lock()?;
    let snapshot = state_dir.join(SNAPSHOT_FOLDER);
    if snapshot.exists() {
        fs::remove_dir_all(&snapshot)?;
    }
    fs::create_dir(&snapshot)?;
    let mut pack = || {
        let needs = block_on(async { Ok(pols_store::snapshot(state_dir, &snapshot).await?) })?;
        println!("{}", serde_json::to_string(&needs)?);
        tar.args([
            "--create",
            "--file=-",
            "--format=posix",
            "--anchored",
            "--warning=no-file-changed",
            "--warning=no-file-removed",
        ]);
        // The live files, with SQLite's beside the database, give way to the snapshot's.
        for copied in fs::read_dir(&snapshot)? {
            tar.arg(format!("--exclude=./{}*", copied?.file_name().display()));
        }
        tar.args([&format!("--transform=s,^./{SNAPSHOT_FOLDER},.,"), "."]);
        let status =
            tar.stdout(std::io::stdin().as_fd().try_clone_to_owned()?).status().context("cannot run tar")?;
        ensure!(matches!(status.code(), Some(0 | SOME_FILES_CHANGED)), "tar failed ({status})");
        Ok(())
    };
    let packed = pack();
    fs::remove_dir_all(&snapshot)?;
    packed
}
