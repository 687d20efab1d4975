//! lxcfs makes /proc report the sandbox's size rather than the host's. Each sandbox has its own,
//! so it outlives the server along with the sandbox, and a guest can stall no other's.

use std::{
    ffi::OsStr,
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use oci_spec::runtime::Mount;

use crate::{
    local::{
        cgroup::{self, Cgroup},
        reaper::{
            oci::{bind_mount, kernel_mount},
            stage::staged,
        },
    },
    support::{make_dir, retry},
};

const FILES: [&str; 6] = [
    "proc/meminfo",
    "proc/cpuinfo",
    "proc/stat",
    "proc/swaps",
    "proc/uptime",
    "sys/devices/system/cpu/online",
];
const START_LIMIT: Duration = Duration::from_secs(20);
/// The inode that the kernel gives the host's own cgroup namespace.
const INITIAL_CGROUP_NAMESPACE: u64 = 0xEFFF_FFFB;
/// Arguments: the cgroup at which to root a new namespace, the cgroup to run in, and a command.
const IN_CGROUP_NAMESPACE: &str = r#"echo 0 >"$0/cgroup.procs" &&
    exec unshare --cgroup sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"' "$@""#;

pub struct Lxcfs(Child);

impl Lxcfs {
    pub fn spawn(program: &OsStr) -> Result<Self> {
        make_dir(staged("lxcfs"), 0o755)?;
        let mut lxcfs = command(program)?;
        lxcfs
            .args(["--foreground", "--enable-cfs", "--pidfile"])
            .arg(staged("lxcfs.pid"))
            .arg(staged("lxcfs"));
        Ok(Self(lxcfs.stdin(Stdio::null()).spawn().context("cannot run lxcfs")?))
    }

    pub fn wait_for_files(mut self) -> Result<Vec<Mount>> {
        let root = staged("lxcfs");
        let mounted = retry(START_LIMIT, || match self.0.try_wait()? {
            Some(status) => bail!("lxcfs failed ({status}); check that /dev/fuse works"),
            None => Ok(root.join(FILES[0]).exists().then_some(())),
        })?;
        mounted.context("lxcfs did not start in time")?;
        let present = FILES.into_iter().filter(|file| root.join(file).exists());
        let mut mounts: Vec<Mount> =
            present.map(|file| bind_mount(root.join(file), &format!("/{file}"))).collect();
        // A nested user namespace may mount proc or sysfs only while one with nothing on top is in view.
        mounts.push(kernel_mount("proc", "/run/pols/.plain/proc"));
        mounts.push(kernel_mount("sysfs", "/run/pols/.plain/sys"));
        Ok(mounts)
    }
}

/// lxcfs before 6.0.6 mounts cgroup2 without options, which clears the host's, such as `nsdelegate`.
/// The kernel takes options only from the initial cgroup namespace, so lxcfs gets another.
fn command(program: &OsStr) -> Result<Command> {
    let is_initial = std::fs::metadata("/proc/self/ns/cgroup")?.ino() == INITIAL_CGROUP_NAMESPACE;
    let mounts = std::fs::read("/proc/self/mountinfo")?;
    if !is_initial || !cgroup2_has_options(&String::from_utf8_lossy(&mounts)) {
        return Ok(Command::new(program));
    }
    // lxcfs must see the sandbox's cgroup. On a hybrid host that lies beneath this process's own. On
    // pure v2 it is a sibling, and the root is the only cgroup above both that a process may enter.
    let own = Cgroup::own()?;
    let root = if own.is_pure_v2() { Path::new(cgroup::MOUNT) } else { own.unified()? };
    let mut command = Command::new("sh");
    command.args(["-c", IN_CGROUP_NAMESPACE]).arg(root).arg(own.unified()?).arg(program);
    Ok(command)
}

fn cgroup2_has_options(mountinfo: &str) -> bool {
    let mut options =
        mountinfo.lines().filter_map(|line| line.split_once(" - cgroup2 ")?.1.split(' ').nth(1));
    options.any(|options| options.contains(','))
}

#[cfg(test)]
mod tests {
    use super::cgroup2_has_options;

    #[test]
    fn only_the_options_of_the_cgroup2_file_system_itself_count() {
        let others = "1 0 0:1 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n";
        let with = |options| format!("{others}2 0 0:2 / /sys/fs/cgroup rw,nosuid - cgroup2 none {options}\n");
        assert!(cgroup2_has_options(&with("rw,nsdelegate,memory_recursiveprot")));
        assert!(!cgroup2_has_options(&with("rw")));
    }
}
