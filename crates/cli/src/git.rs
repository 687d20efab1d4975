//! Runs this machine's git.

use std::{
    ffi::OsStr,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// What it printed.
pub fn run(folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).stdin(Stdio::null()).output();
    let output = output.context("Cannot run git. Install it")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    String::from_utf8(output.stdout)
        .with_context(|| format!("A name in {} is not UTF-8. Rename it", folder.display()))
}

/// Whether the folder is in a repository, and if so whether it is its top.
pub fn place_of(folder: &Path) -> Option<Place> {
    let prefix = run(folder, ["rev-parse", "--show-prefix"]).ok()?;
    Some(if prefix.trim().is_empty() { Place::Top } else { Place::Within })
}

#[derive(PartialEq)]
pub enum Place {
    Top,
    Within,
}
