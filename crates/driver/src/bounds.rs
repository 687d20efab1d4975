//! Bounds on what a driver may be asked for. The root process checks them again, since it trusts no caller.

use std::{fmt::Display, ops::RangeInclusive, path::Path};

use crate::{Error, ErrorKind, Limits, Result, VolumeMount};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

pub const MAX_VOLUMES: usize = pols_api::limits::VOLUMES_PER_SANDBOX;
const MAX_GUEST_PATH_BYTES: usize = 1024;
/// The guest cannot boot with a volume on or in one of these.
const RESERVED_GUEST_PATHS: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];

fn invalid<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Invalid, message))
}

fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    invalid(format!("{what} must be between {} and {}, not {value}", range.start(), range.end()))
}

pub fn disk_bytes(bytes: u64) -> Result<()> {
    within("a disk's size in bytes", bytes, 16 * MIB..=8 * 1024 * GIB)
}

pub fn limits(limits: &Limits) -> Result<()> {
    within("the number of CPUs", limits.cpus, 1..=4096)?;
    within("memory in bytes", limits.memory_bytes, 64 * MIB..=64 * 1024 * GIB)?;
    within("the process limit", limits.pids, 64..=4_000_000)
}

pub fn volume_mounts(mounts: &[VolumeMount]) -> Result<()> {
    within("the number of volumes", mounts.len(), 0..=MAX_VOLUMES)?;
    for (index, VolumeMount { guest_path: path, .. }) in mounts.iter().enumerate() {
        within("the length of a volume's path", path.len(), 1..=MAX_GUEST_PATH_BYTES)?;
        let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
        if !path.strip_prefix('/').is_some_and(|names| names.split('/').all(is_name)) {
            return invalid(format!(
                "a volume's path must be absolute and plain, such as /data, not {path:?}"
            ));
        }
        let earlier = mounts[..index].iter().map(|mount| mount.guest_path.as_str());
        let overlaps =
            |other: &&str| Path::new(path).starts_with(other) || Path::new(other).starts_with(path);
        if let Some(other) = earlier.chain(RESERVED_GUEST_PATHS).find(overlaps) {
            return invalid(format!("a volume at {path} would overlap {other}; choose another path"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(paths: &[&str]) -> Result<()> {
        let volume = pols_api::VolumeId::from_entropy([0; 12]);
        let mount = |path: &&str| VolumeMount { volume: volume.clone(), guest_path: (*path).into() };
        volume_mounts(&paths.iter().map(mount).collect::<Vec<_>>())
    }

    #[test]
    fn volume_paths_must_be_plain_and_apart() {
        check(&["/data", "/database", "/home/user/my files", "/running"]).unwrap();
        for path in ["", "/", "data", "/a/../b", "/a//b", "/a/", "/a\0", "/proc", "/run/pols/bin"] {
            assert_eq!(check(&[path]).unwrap_err().kind, ErrorKind::Invalid, "{path:?}");
        }
        for paths in [["/a", "/a"], ["/a", "/a/b"], ["/a/b", "/a"]] {
            assert!(check(&paths).unwrap_err().message.contains("overlap"), "{paths:?}");
        }
    }
}
