//! The vault's files. Their content stays on a tmpfs; the disk, which gets copied, holds only links.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, lchown, symlink};
use std::path::{Path, PathBuf};

use pols_channel::proto::SecretFile;
use tonic::Status;

use crate::account::{self, Account};
use crate::error::{Context, Result, log_failure, quoted};
use crate::machine::{Machine, Owner};

const DIRECTORY: &str = "/run/pols-guest/secrets";
/// The paths of the links, each ended by NUL, so that a later boot or a copy can remove them.
const LINKS_FILE: &str = "/var/lib/pols/secret-links";

pub fn check(files: &[SecretFile]) -> Result<()> {
    let is_bad = |file: &&SecretFile| {
        matches!(&*file.name, "" | "." | "..") || file.name.contains(['/', '\0']) || file.path.contains('\0')
    };
    files.iter().find(is_bad).map_or(Ok(()), |file| {
        Err(Status::invalid_argument(format!(
            "the secret {} has an unusable name or path",
            quoted(&file.name)
        )))
    })
}

/// One file's failure does not keep the others from being placed or withdrawn.
pub fn publish(machine: &Machine, files: &[SecretFile]) -> Result<()> {
    let directory = machine.path(DIRECTORY);
    for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
        if !files.iter().any(|file| entry.file_name() == *file.name) {
            log_failure(fs::remove_file(entry.path()).cannot_on("withdraw", entry.path()));
        }
    }
    let user = Account::user(machine)?;
    for file in files {
        log_failure(machine.write(
            &format!("{DIRECTORY}/{}", file.name),
            &file.data,
            0o400,
            Owner::User(user.uid),
        ));
    }

    // Root would follow the user's symlinks, and could be led to hand over a system folder.
    let maker = Account::user_or_root(machine, machine.allows_root())?;
    let home = account::home(machine);
    let linked = files.iter().filter(|file| !file.path.is_empty());
    let links: Vec<(PathBuf, PathBuf)> =
        linked.map(|file| (account::resolve(&home, &file.path), directory.join(&file.name))).collect();
    let recorded = machine.read(LINKS_FILE)?;
    for path in recorded.split_terminator('\0').map(Path::new) {
        if let Ok(target) = fs::read_link(path)
            && target.starts_with(&directory)
            && !links.contains(&(path.into(), target))
        {
            log_failure(maker.acting(|| fs::remove_file(path)).cannot_on("remove the link", path));
        }
    }
    let record: String = links.iter().map(|(path, _)| format!("{}\0", path.display())).collect();
    if record != recorded {
        machine.write(LINKS_FILE, record, 0o600, Owner::Root)?;
    }
    for (path, target) in
        links.iter().filter(|(path, target)| fs::read_link(path).ok().as_ref() != Some(target))
    {
        log_failure(maker.acting(|| link(path, target, &user)).cannot_on("link a secret at", path));
    }
    Ok(())
}

/// What is made in the home directory is the user's, and private, as ~/.ssh must be.
fn link(path: &Path, target: &Path, user: &Account) -> io::Result<()> {
    let is_own = |path: &Path| path.starts_with(&user.home);
    let hand_over = |path: &Path| match is_own(path) {
        true => lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())),
        false => Ok(()),
    };
    let missing: Vec<_> = path.ancestors().skip(1).take_while(|parent| !parent.exists()).collect();
    for parent in missing.into_iter().rev() {
        DirBuilder::new().mode(if is_own(parent) { 0o700 } else { 0o755 }).create(parent)?;
        hand_over(parent)?;
    }
    symlink(target, path)?;
    hand_over(path)
}
