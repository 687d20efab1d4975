//! What an imported root file system needs to boot as a sandbox. Its links are resolved as the guest
//! would resolve them, so none leads out to the host.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::Process;
use crate::image::files;
use crate::image::rootfs::{boots_systemd, inode_in_root, open_in_root};

const ENVIRONMENT_BYTES: u64 = 1 << 20;
const GUEST_UNIT: &str = "pols-guest.service";
const GUEST_UNIT_TEXT: &str =
    include_str!("../../../../../image/configure/files/etc/systemd/system/pols-guest.service");

pub(super) fn to_sandboxes(rootfs: &Path, process: &Process) -> Result<()> {
    fs::set_permissions(rootfs, Permissions::from_mode(0o755))?;
    remove_devices(rootfs)?;
    let etc = folder(rootfs, "etc")?;
    let variables = process.env.iter().flatten().filter(|variable| !variable.contains('\0'));
    let (shared, others): (Vec<_>, Vec<_>) =
        variables.filter_map(|variable| variable.split_once('=')).partition(fits_etc_environment);
    replace_file(&etc, "environment", &environment(&etc, &shared))?;
    // pols-guest reads these.
    let settings = folder(rootfs, "etc/pols/image")?;
    let others: String = others.iter().map(|(name, value)| format!("{name}={value}\0")).collect();
    replace_file(&settings, "variables", &others)?;
    replace_file(&settings, "user", process.user.as_deref().unwrap_or_default())?;
    replace_file(&settings, "folder", process.working_dir.as_deref().unwrap_or_default())?;
    // Otherwise every sandbox from this image would share one machine id.
    replace_file(&etc, "machine-id", "")?;
    if inode_in_root(rootfs, "var/lib/dbus/.")?.is_some() {
        remove(&folder(rootfs, "var/lib/dbus")?, "machine-id")?;
    }
    if boots_systemd(rootfs)? {
        replace_file(&folder(rootfs, "etc/systemd/system")?, GUEST_UNIT, GUEST_UNIT_TEXT)?;
        // Every default target needs this one.
        let wants = folder(rootfs, "etc/systemd/system/sysinit.target.wants")?;
        remove(&wants, GUEST_UNIT)?;
        rustix::fs::symlinkat(format!("../{GUEST_UNIT}"), &wants, GUEST_UNIT)?;
    }
    Ok(())
}

/// That file is for every account, takes only a shell's names, and has no way to write several lines.
fn fits_etc_environment((name, value): &(&str, &str)) -> bool {
    !["HOME", "USER", "LOGNAME"].contains(name)
        && !name.starts_with(|first: char| first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !value.contains(['\n', '\r'])
}

/// The image's /etc/environment, which pols-guest and PAM read, followed by its OCI variables.
fn environment(etc: &OwnedFd, variables: &[(&str, &str)]) -> String {
    let mut bytes = Vec::new();
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::openat(etc, "environment", flags, Mode::empty()) {
        let _ = File::from(file).take(ENVIRONMENT_BYTES).read_to_end(&mut bytes);
    }
    let added = variables.iter().map(|(name, value)| format!("{name}=\"{value}\"\n"));
    String::from_utf8_lossy(&bytes).lines().map(|line| format!("{line}\n")).chain(added).collect()
}

fn remove_devices(rootfs: &Path) -> Result<()> {
    let mut pending = vec![rootfs.to_owned()];
    while let Some(path) = pending.pop() {
        let kind = fs::symlink_metadata(&path)?.file_type();
        if kind.is_dir() {
            pending.extend(files::entries(&path)?);
        } else if kind.is_block_device() || kind.is_char_device() {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}

/// Opens a folder of the image, making it and its parents where they are missing.
fn folder(rootfs: &Path, path: &str) -> Result<OwnedFd> {
    let mut reached = std::path::PathBuf::from(".");
    let mut current = open_in_root(rootfs, &reached, OFlags::DIRECTORY)?;
    for name in path.split('/') {
        reached.push(name);
        match rustix::fs::mkdirat(&current, name, Mode::from(0o755)) {
            Ok(()) => rustix::fs::chmodat(&current, name, Mode::from(0o755), AtFlags::empty())?,
            Err(Errno::EXIST) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot make /{path}")),
        }
        current = open_in_root(rootfs, &reached, OFlags::DIRECTORY)
            .with_context(|| format!("/{path} is not a folder"))?;
    }
    Ok(current)
}

fn remove(folder: &OwnedFd, name: &str) -> Result<()> {
    match rustix::fs::unlinkat(folder, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot replace {name}")),
    }
}

fn replace_file(folder: &OwnedFd, name: &str, text: &str) -> Result<()> {
    remove(folder, name)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, Mode::empty())?);
    file.set_permissions(Permissions::from_mode(0o644))?;
    Ok(file.write_all(text.as_bytes())?)
}
