//! A sandbox's cgroups, on pure cgroup v2 and on hybrid hosts. runc sets the first limits; this places,
//! delegates, reads, freezes and removes them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::support::{if_present, make_dir, read_number, read_text, table_value, write_text};

pub const MOUNT: &str = "/sys/fs/cgroup";
/// The name that /proc/self/cgroup gives the v2 hierarchy.
const UNIFIED: &str = "";
const MAX_DESCENDANTS: &str = "4096";
const MAX_DEPTH: &str = "32";

/// One cgroup's folder in each hierarchy, by controller.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cgroup(BTreeMap<String, PathBuf>);

impl Cgroup {
    pub fn own() -> Result<Self> {
        let mounts = fs::read("/proc/self/mountinfo").context("cannot read /proc/self/mountinfo")?;
        Ok(Self::locate(&read_text("/proc/self/cgroup")?, &String::from_utf8_lossy(&mounts)))
    }

    fn locate(memberships: &str, mountinfo: &str) -> Self {
        let folder = |controller: &str, path: &str| {
            mountinfo.lines().rev().find_map(|line| {
                let (mount, filesystem) = line.split_once(" - ")?;
                let mut mount = mount.split(' ').skip(3);
                let (root, mount_point) = (mount.next()?, Path::new(mount.next()?));
                let mut filesystem = filesystem.split(' ');
                let matches = match (filesystem.next()?, filesystem.nth(1)?) {
                    ("cgroup2", _) => controller == UNIFIED,
                    ("cgroup", options) => options.split(',').any(|option| option == controller),
                    _ => false,
                };
                let within = Path::new(path).strip_prefix(root).ok()?;
                (matches && mount_point.starts_with(MOUNT))
                    .then(|| mount_point.iter().chain(within).collect())
            })
        };
        let memberships = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let by_controller =
            memberships.flat_map(|(list, path)| list.split(',').map(move |name| (name, path)));
        Self(by_controller.filter_map(|(name, path)| Some((name.to_owned(), folder(name, path)?))).collect())
    }

    /// The cgroup that holds this server's sandboxes. On v2 a cgroup cannot have both processes and
    /// limited children, so they are siblings of the server's own.
    pub fn of_sandboxes() -> Result<Self> {
        let mut own = Self::own()?;
        if own.is_pure_v2() {
            own.0
                .values_mut()
                .filter(|folder| *folder != Path::new(MOUNT))
                .for_each(|folder| _ = folder.pop());
        }
        Ok(own)
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0.iter().map(|(controller, folder)| (controller.clone(), folder.join(name))).collect())
    }

    pub fn is_pure_v2(&self) -> bool {
        self.0.get(UNIFIED).is_some_and(|folder| folder.starts_with(MOUNT)) && self.0.len() == 1
    }

    pub fn unified(&self) -> Result<&Path> {
        self.0.get(UNIFIED).map(PathBuf::as_path).context("cgroup v2 is not mounted")
    }

    fn folder(&self, controller: &str) -> Option<&Path> {
        self.0.get(if self.is_pure_v2() { UNIFIED } else { controller }).map(PathBuf::as_path)
    }

    fn read(&self, controller: &str, file: &str) -> Option<String> {
        fs::read_to_string(self.folder(controller)?.join(file)).ok()
    }

    pub fn write(&self, controller: &str, file: &str, value: impl std::fmt::Display) -> Result<()> {
        let folder =
            self.folder(controller).with_context(|| format!("the {controller} cgroup is not mounted"))?;
        write_text(folder.join(file), &value.to_string())
    }

    /// Whether this cgroup's children can be limited by `controller`.
    pub fn offers(&self, controller: &str) -> bool {
        if !self.is_pure_v2() {
            return self.0.contains_key(controller);
        }
        let enabled = self.read(UNIFIED, "cgroup.subtree_control").unwrap_or_default();
        enabled.split_whitespace().any(|name| name == controller)
    }

    pub fn can_limit_swap(&self) -> bool {
        self.is_pure_v2() || self.read("memory", "memory.memsw.limit_in_bytes").is_some()
    }

    /// The OCI `cgroupsPath`. On hybrid hosts runc nests a relative one under its own cgroups.
    pub fn oci_path(&self) -> Result<PathBuf> {
        let folder = self.unified()?;
        if self.is_pure_v2() {
            return Ok(Path::new("/").join(folder.strip_prefix(MOUNT)?));
        }
        Ok(folder.file_name().context("a sandbox cannot have the root cgroup")?.into())
    }

    /// Lets the guest make cgroups of its own. The limits stay the host's to write.
    pub fn delegate_to(&self, owner: u32) -> Result<()> {
        let folder = self.unified()?;
        make_dir(folder, 0o755)?;
        write_text(folder.join("cgroup.max.descendants"), MAX_DESCENDANTS)?;
        write_text(folder.join("cgroup.max.depth"), MAX_DEPTH)?;
        for file in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"] {
            let changed = std::os::unix::fs::chown(folder.join(file), Some(owner), Some(owner));
            changed.with_context(|| format!("cannot delegate {}", folder.display()))?;
        }
        Ok(())
    }

    /// The host uid of the guest's root, once the cgroup has been delegated to it.
    pub fn delegate(&self) -> Option<u32> {
        let folder = fs::metadata(self.unified().ok()?).ok()?;
        Some(std::os::unix::fs::MetadataExt::uid(&folder)).filter(|uid| *uid != 0)
    }

    /// The files that count how often a limit was met, with their names. It makes their cgroups ahead of runc.
    pub fn v1_limit_counters(&self) -> Result<Vec<(PathBuf, &'static str)>> {
        let mut files = Vec::new();
        for (controller, name) in [("memory", "memory.oom_control"), ("pids", "pids.events")] {
            if let Some(folder) = self.0.get(controller) {
                make_dir(folder, 0o755)?;
                files.push((folder.join(name), name));
            }
        }
        Ok(files)
    }

    pub fn cpu_nanos(&self) -> Option<u64> {
        // The v2 hierarchy counts time even without the cpu controller.
        Some(table_value(&self.read(UNIFIED, "cpu.stat")?, "usage_usec")?.saturating_mul(1000))
    }

    /// Memory that cannot be dropped: anonymous and shared, without the page cache.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.memory_bytes_in(self.folder("memory")?)
    }

    fn memory_bytes_in(&self, folder: &Path) -> Option<u64> {
        let keys = if self.is_pure_v2() { ["anon", "shmem"] } else { ["total_rss", "total_shmem"] };
        let stats = fs::read_to_string(folder.join("memory.stat")).ok()?;
        keys.into_iter().map(|key| table_value(&stats, key)).sum()
    }

    /// All that the processes directly in it have sent to disks.
    pub fn written_bytes(&self) -> u64 {
        let of = |pid| table_value(&fs::read_to_string(format!("/proc/{pid}/io")).ok()?, "write_bytes:");
        self.read(UNIFIED, "cgroup.procs").unwrap_or_default().lines().filter_map(of).sum()
    }

    /// Written to files, but not yet to their disks.
    pub fn dirty_bytes(&self) -> Option<u64> {
        let key = if self.is_pure_v2() { "file_dirty" } else { "total_dirty" };
        table_value(&self.read("memory", "memory.stat")?, key)
    }

    /// How far this cgroup is from the tightest memory limit on it or above it.
    pub fn memory_headroom_bytes(&self, host_bytes: u64) -> Option<u64> {
        let limit = if self.is_pure_v2() { "memory.max" } else { "memory.limit_in_bytes" };
        let headroom = |folder: &Path| {
            // Usage is slow to read, and a limit beyond the host's memory never binds.
            let limit = read_number(folder.join(limit)).filter(|bytes| *bytes < host_bytes)?;
            Some(limit.saturating_sub(self.memory_bytes_in(folder)?))
        };
        self.folder("memory")?.ancestors().filter_map(headroom).min()
    }

    /// Page cache that no process has mapped.
    pub fn unmapped_cache_bytes(&self) -> Option<u64> {
        let stats = self.read("memory", "memory.stat")?;
        let keys = match self.is_pure_v2() {
            true => ["file", "file_mapped", "shmem"],
            false => ["total_cache", "total_mapped_file", "total_shmem"],
        };
        let [cache, mapped, shared] = keys.map(|key| table_value(&stats, key));
        Some(cache?.saturating_sub(mapped? + shared?))
    }

    /// Has the kernel take back this much cache or, on cgroup v1, all that it can.
    pub fn reclaim(&self, bytes: u64) -> Result<()> {
        self.write("memory", if self.is_pure_v2() { "memory.reclaim" } else { "memory.force_empty" }, bytes)
    }

    pub fn is_frozen(&self) -> bool {
        let (file, _, running) = self.freezer();
        self.read("freezer", file).is_some_and(|state| state.trim() != running)
    }

    /// Whether every process has stopped, which follows `set_frozen` by a moment.
    pub fn has_frozen(&self) -> bool {
        let (file, line) =
            if self.is_pure_v2() { ("cgroup.events", "frozen 1") } else { ("freezer.state", "FROZEN") };
        self.read("freezer", file).is_some_and(|state| state.lines().any(|found| found == line))
    }

    pub fn set_frozen(&self, is_frozen: bool) -> Result<()> {
        let (file, frozen, running) = self.freezer();
        self.write("freezer", file, if is_frozen { frozen } else { running })
    }

    fn freezer(&self) -> (&'static str, &'static str, &'static str) {
        if self.is_pure_v2() { ("cgroup.freeze", "1", "0") } else { ("freezer.state", "FROZEN", "THAWED") }
    }

    /// Removes the cgroup and all that the guest made beneath it. Its processes must be gone.
    pub fn remove(&self) -> Result<()> {
        self.0.values().try_for_each(|folder| {
            let parent = folder.parent().map(fs::File::open).map(if_present).transpose()?.flatten();
            let (Some(parent), Some(name)) = (parent, folder.file_name()) else { return Ok(()) };
            remove_tree(&parent, name).with_context(|| format!("cannot remove {}", folder.display()))
        })
    }
}

/// Walks by descriptor, since the guest's names can add up to more than a path may hold.
fn remove_tree(parent: &fs::File, name: &std::ffi::OsStr) -> std::io::Result<()> {
    let path = crate::support::path_of(parent).join(name);
    if if_present(fs::remove_dir(&path)).is_ok() {
        return Ok(());
    }
    let folder = fs::File::open(&path)?;
    for entry in fs::read_dir(&path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&folder, &entry.file_name())?;
        }
    }
    fs::remove_dir(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pure_v2_cgroup_gets_an_absolute_oci_path() {
        let mounts = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
        let cgroup = Cgroup::locate("0::/system.slice/pols.scope\n", mounts);
        assert!(cgroup.is_pure_v2());
        assert_eq!(cgroup.child("a").oci_path().unwrap(), Path::new("/system.slice/pols.scope/a"));
    }

    #[test]
    fn hybrid_hierarchies_are_found_when_joined_or_mounted_from_a_subtree() {
        let mounts = "1 0 0:1 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 /outer /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                      3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
        let cgroup = Cgroup::locate("3:pids:/\n2:cpu,cpuacct:/a\n1:memory:/outer/b\n0::/\n", mounts);
        assert!(!cgroup.is_pure_v2() && !cgroup.offers("pids"));
        assert_eq!(cgroup.folder("cpu").unwrap(), Path::new("/sys/fs/cgroup/cpu,cpuacct/a"));
        assert_eq!(cgroup.folder("memory").unwrap(), Path::new("/sys/fs/cgroup/memory/b"));
        assert_eq!(cgroup.child("c").oci_path().unwrap(), Path::new("c"));
    }
}
