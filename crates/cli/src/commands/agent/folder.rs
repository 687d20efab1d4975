//! Brings a local folder into a sandbox: with uncommitted work, and without what git ignores.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use pols_client::Client;
use tempfile::TempDir;

use crate::{
    copy::{self, Remote},
    git::{self, Place},
};

/// Enough for an agent to see how the project works, and quick to copy.
const COMMITS: &str = "--depth=100";

/// All that is to be copied. It is read before anything is created.
pub struct Folder {
    top: PathBuf,
    files: Vec<PathBuf>,
    /// A fresh clone: the repository's own settings, hooks, stashes and other branches may hold credentials.
    history: Option<TempDir>,
}

impl Folder {
    pub fn read(path: &Path) -> Result<Self> {
        let top = path.canonicalize().with_context(|| format!("Cannot read {}", path.display()))?;
        ensure!(top.is_dir(), "{} is not a folder. Give the one that holds the code.", path.display());
        let is_repository = git::place_of(&top) == Some(Place::Top);
        Ok(Self {
            files: files_of(&top)?,
            history: is_repository.then(|| history_of(&top)).transpose()?,
            top,
        })
    }

    /// For its copy, beneath the home.
    pub fn name(&self) -> String {
        let name = self.top.file_name().unwrap_or_default().to_string_lossy();
        Some(name.trim_start_matches(['.', '~'])).filter(|name| !name.is_empty()).unwrap_or("work").into()
    }

    pub async fn upload(&self, client: &Client, sandbox: &str, path: &str) -> Result<()> {
        let destination = Remote { client, sandbox, path, root: false };
        let mut failures = copy::upload_chosen(&self.top, &self.files, &destination).await?.failures;
        if let Some(history) = &self.history {
            failures += copy::upload(&history.path().join(".git").to_string_lossy(), &destination, true)
                .await?
                .failures;
        }
        ensure!(failures == 0, "{failures} files could not be copied, so the agent was not started.");
        Ok(())
    }
}

/// By their paths from `top`, with those of submodules and other repositories inside.
fn files_of(top: &Path) -> Result<Vec<PathBuf>> {
    let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"].map(OsString::from);
    // One that its repository ignores as a whole was asked for all the same.
    let is_tracked = git::place_of(top).is_some() && git::run(top, ["check-ignore", "--quiet", "."]).is_err();
    let listed = if is_tracked {
        git::run(top, list)?
    } else {
        // An empty repository elsewhere makes git apply the folder's .gitignore files.
        let scratch = tempfile::tempdir()?;
        git::run(scratch.path(), ["init", "--quiet", "--bare"])?;
        git::run(
            top,
            ["--git-dir".into(), scratch.path().into(), "--work-tree=.".into()].into_iter().chain(list),
        )?
    };
    let mut files = Vec::new();
    for path in listed.split_terminator('\0').map(Path::new) {
        // A link may have replaced a tracked folder, and would lead out of `top`.
        let is_behind_link = path.ancestors().skip(1).any(|folder| top.join(folder).is_symlink());
        match top.join(path).symlink_metadata() {
            _ if is_behind_link => {}
            Ok(found) if found.is_dir() && top.join(path).join(".git").exists() => {
                files.push(path.to_owned());
                files.extend(files_of(&top.join(path))?.into_iter().map(|inner| path.join(inner)));
            }
            // Its deletion is not committed yet.
            Err(error)
                if matches!(
                    error.kind(),
                    std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory
                ) => {}
            _ => files.push(path.to_owned()),
        }
    }
    Ok(files)
}

fn history_of(top: &Path) -> Result<TempDir> {
    let scratch = tempfile::tempdir()?;
    let clone =
        ["clone", "--quiet", "--no-local", "--no-checkout", "--no-tags", "--template=", COMMITS, "--"];
    git::run(scratch.path(), clone.iter().map(Path::new).chain([top, Path::new(".")]))?;
    git::run(scratch.path(), ["remote", "remove", "origin"])?;
    // They describe this machine's file system, and not the sandbox's.
    for setting in ["core.ignorecase", "core.symlinks", "core.precomposeunicode"] {
        git::run(scratch.path(), ["config", "--local", "--unset", setting]).ok();
    }
    if git::run(scratch.path(), ["rev-parse", "--verify", "--quiet", "HEAD"]).is_ok() {
        git::run(scratch.path(), ["read-tree", "HEAD"])?;
    }
    Ok(scratch)
}
