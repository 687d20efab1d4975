//! The data folder's format, which is checked before anything else in the folder is touched.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, bail, ensure};

/// Rises with every change that an older pols could not read, a new migration included.
pub const FORMAT: u32 = 9;
const FIRST_RELEASED: u32 = 2;
const FILE: &str = "format";
const PREFIX: &str = "pols data ";
const RESTORING: &str = "restoring";

/// Refuses a folder that this version cannot use. Returns its format, if it has one yet.
pub fn check(data_dir: &Path) -> Result<Option<u32>> {
    let (path, shown) = (data_dir.join(FILE), data_dir.display());
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let word = text.trim().strip_prefix(PREFIX).unwrap_or_default();
    match word.parse() {
        Ok(format @ FIRST_RELEASED..=FORMAT) => Ok(Some(format)),
        Ok(format @ FIRST_RELEASED..) => bail!(
            "{shown} is in format {format}, from a newer pols; this one reads up to {FORMAT}. Nothing was changed. \
             Upgrade pols-server, or restore a backup from before the upgrade."
        ),
        _ if word == RESTORING => bail!(
            "a restore into {shown} has not finished. If it was cut off, remove the folder and restore again."
        ),
        _ => bail!("{} is not pols's own. Give another folder as --data-dir.", path.display()),
    }
}

/// Checks the folder, making it if need be, and marks it as this version's.
pub fn claim(data_dir: &Path) -> Result<()> {
    if check(data_dir)? == Some(FORMAT) {
        return Ok(());
    }
    mark(data_dir, FORMAT)
}

/// For the commands that have nothing to do in a new folder.
pub fn check_in_use(data_dir: &Path) -> Result<u32> {
    let format = check(data_dir)?.filter(|_| data_dir.join("state").exists());
    format.with_context(|| {
        format!("{} holds no pols data. Give the server's folder as --data-dir.", data_dir.display())
    })
}

/// Has `fill` put data of this format into an empty folder, which no server takes until that is done.
pub fn restore_into(data_dir: &Path, format: u32, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    // The root of a file system of its own counts as empty.
    let mut entries = fs::read_dir(data_dir).into_iter().flatten().flatten();
    ensure!(
        entries.all(|entry| entry.file_name() == "lost+found"),
        "{} is not empty, and a restore overwrites nothing. Give a new folder as --data-dir, or move this one away.",
        data_dir.display()
    );
    mark(data_dir, RESTORING)?;
    fill()?;
    rustix::fs::syncfs(fs::File::open(data_dir)?)?;
    mark(data_dir, format)
}

fn mark(data_dir: &Path, format: impl std::fmt::Display) -> Result<()> {
    fs::create_dir_all(data_dir).with_context(|| format!("cannot create {}", data_dir.display()))?;
    write_whole(&data_dir.join(FILE), &format!("{PREFIX}{format}\n"))
}

pub fn write_whole(path: &Path, content: &str) -> Result<()> {
    pols_store::replace_file(path, content.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}
