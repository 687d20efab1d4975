//! lxcfs makes /proc report the sandbox's size rather than the host's. Each sandbox has its own,
//! so it outlives the server along with the sandbox, and a guest can stall no other's.

use std::{
    ffi::OsStr,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use oci_spec::runtime::Mount;

use crate::{
    local::reaper::{
        oci::{bind_mount, kernel_mount},
        stage::staged,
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

pub struct Lxcfs(Child);

impl Lxcfs {
    pub fn spawn(program: &OsStr) -> Result<Self> {
        make_dir(staged("lxcfs"), 0o755)?;
        let mut lxcfs = Command::new(program);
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
