//! Each running sandbox's own range of host uids and gids.
//!
//! Files on disk keep the guest's own ids and are shifted as they are mounted, so a range is needed
//! only while the sandbox runs. A lease is a lock on one byte of a file that all servers share.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    ops::Range,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use pols_api::SandboxId;
use rustix::{
    fs::{Gid, Uid},
    process::{Signal, WaitOptions},
    thread::{self, CapabilitiesSecureBits},
};

use super::RUN_FOLDER;
use crate::{support::write_text, sys};

pub const IDS_PER_SANDBOX: u32 = 1 << 16;
/// Beyond those, for the owners in some container images and for /etc/subuid. The host has too few low ids for them.
const MORE_IDS_PER_SANDBOX: u32 = pols_api::limits::CONTAINER_IDS - IDS_PER_SANDBOX;
const FIRST_HIGH_ID: u32 = 0x8000_0000;
/// Between the ids that systemd gives to containers and those that it keeps for foreign images.
const HOST_IDS: Range<u32> = 0x7000_0000..0x7FFE_0000;

pub struct IdRange {
    /// Guest root's uid and gid on the host.
    pub first: u32,
    pub user_namespace: File,
    _lease: File,
}

impl IdRange {
    pub fn lease(id: &SandboxId) -> Result<Self> {
        let path = Path::new(RUN_FOLDER).join("uid-leases");
        let lease = File::options().create(true).append(true).mode(0o600).open(&path);
        let lease = lease.with_context(|| format!("cannot open {}", path.display()))?;
        // Starting from the id keeps a sandbox in one range from boot to boot, as a rule.
        let mut hasher = DefaultHasher::new();
        id.hash(&mut hasher);
        let ranges = free_ranges(&subordinate_ids());
        let (earlier, later) = ranges.split_at(hasher.finish() as usize % ranges.len().max(1));
        for &first in later.iter().chain(earlier) {
            if sys::try_lock_byte(&lease, first / IDS_PER_SANDBOX)? {
                let user_namespace = user_namespace(first).context("cannot create a user namespace")?;
                return Ok(Self { first, user_namespace, _lease: lease });
            }
        }
        bail!(
            "all {} uid ranges for sandboxes are in use; stop a sandbox, or narrow /etc/subuid",
            ranges.len()
        )
    }
}

/// The first guest id, the first host id and the length of each part of the range that starts at `first`.
pub fn extents(first: u32) -> [(u32, u32, u32); 2] {
    let number = first.saturating_sub(HOST_IDS.start) / IDS_PER_SANDBOX;
    [
        (0, first, IDS_PER_SANDBOX),
        (IDS_PER_SANDBOX, FIRST_HIGH_ID + number * MORE_IDS_PER_SANDBOX, MORE_IDS_PER_SANDBOX),
    ]
}

/// How many sandboxes the host has uids for.
pub fn free_range_count() -> usize {
    free_ranges(&subordinate_ids()).len()
}

fn subordinate_ids() -> String {
    ["/etc/subuid", "/etc/subgid"].map(|path| fs::read_to_string(path).unwrap_or_default()).join("\n")
}

/// The first id of each range that no `name:start:count` line touches.
fn free_ranges(subordinate: &str) -> Vec<u32> {
    let parse = |line: &str| {
        let mut numbers = line.trim().split(':').skip(1).map(|field| field.parse::<u64>().ok());
        let start = numbers.next()??;
        Some(start..start.saturating_add(numbers.next()??))
    };
    let taken: Vec<Range<u64>> = subordinate.lines().filter_map(parse).collect();
    let is_free = |first: &u32| {
        extents(*first).into_iter().all(|(_, start, count)| {
            taken.iter().all(|other| other.end <= start.into() || u64::from(start + count) <= other.start)
        })
    };
    HOST_IDS.step_by(IDS_PER_SANDBOX as usize).filter(is_free).collect()
}

/// Runs `work` under another uid and gid, but with all of root's capabilities.
pub fn acting_as<T>(id: u32, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let become_id = |id| {
        thread::set_thread_res_gid(None, Gid::from_raw(id), None)?;
        thread::set_thread_res_uid(None, Uid::from_raw(id), None)
    };
    let bits = thread::capabilities_secure_bits()?;
    thread::set_capabilities_secure_bits(bits | CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
    become_id(id)?;
    let outcome = work();
    become_id(0)?;
    thread::set_capabilities_secure_bits(bits)?;
    outcome
}

/// The kernel counts a namespace's inotify instances, queued signals and the like against its
/// creator. With the range's first uid as creator, a sandbox cannot use up host root's or a neighbour's.
fn user_namespace(first: u32) -> Result<File> {
    let child = acting_as(first, sys::fork_into_user_namespace)?;
    let status = rustix::process::waitpid(Some(child), WaitOptions::UNTRACED)?;
    if let Some(errno) = status.and_then(|(_, status)| status.exit_status()) {
        return Err(io::Error::from_raw_os_error(errno).into());
    }
    let process = Path::new("/proc").join(child.as_raw_nonzero().to_string());
    let lines = extents(first).map(|(guest, host, count)| format!("{guest} {host} {count}\n")).concat();
    for map in ["uid_map", "gid_map"] {
        write_text(process.join(map), &lines)?;
    }
    let namespace = File::open(process.join("ns/user"))?;
    rustix::process::kill_process(child, Signal::KILL)?;
    Ok(namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_clear_of_subordinate_ids_and_the_server() {
        let all = free_ranges("someone:100000:65536\n# a comment\nbroken:x:y\n");
        assert_eq!(all.len(), 4094);
        assert!(all[0] > crate::SERVER_UID);
        let straddling = format!("someone:{}:2", all[1] - 1);
        assert_eq!(free_ranges(&straddling), all[2..]);
        assert_eq!(free_ranges(&format!("someone:{}:1", extents(all[0])[1].1)), all[1..]);
        assert_eq!(free_ranges(&format!("someone:1:{}", u64::MAX)).len(), 0);
    }
}
