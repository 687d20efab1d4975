//! The kernel's version and modules. scripts/check-host gives the same advice before pols is built.

use std::path::Path;

use super::{Finding, fail, ok};
use crate::support::read_text;

/// The first kernel that can put an overlay on idmapped layers.
const OLDEST: (u32, u32) = (5, 19);
const MODULES: [&str; 8] = ["loop", "overlay", "ext4", "xfs", "tun", "veth", "nf_tables", "nft_tproxy"];
const STOCK_KERNEL: &str = "boot your distribution's stock kernel";

pub(super) fn check() -> Finding {
    check_at(Path::new("/"), &rustix::system::uname().release().to_string_lossy())
}

fn check_at(root: &Path, release: &str) -> Finding {
    let text_of = |path: &str| read_text(root.join(path)).unwrap_or_default();
    if version(release).is_some_and(|version| version < OLDEST) {
        return fail(format!("Linux {release} is too old"), upgrade(release, &text_of("etc/os-release")));
    }
    if !text_of("proc/self/status").contains("Seccomp_filters:") {
        return fail(format!("Linux {release} has no seccomp filters"), STOCK_KERNEL);
    }
    let missing = missing_modules(root, release).unwrap_or_default();
    if !missing.is_empty() {
        return fail(format!("Linux {release} lacks the modules {}", missing.join(" ")), STOCK_KERNEL);
    }
    ok(format!("Linux {release}, with seccomp"))
}

fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

fn upgrade(release: &str, os_release: &str) -> String {
    if release.to_lowercase().contains("microsoft") {
        return "run `wsl --update` in Windows, and restart WSL".into();
    }
    if !os_release.replace('"', "").contains("_CODENAME=jammy") {
        let (major, minor) = OLDEST;
        return format!("boot Linux {major}.{minor} or later, as Debian 12 and Ubuntu 24.04 have");
    }
    let cloud = release.rsplit('-').next().filter(|name| ["aws", "azure", "gcp", "oracle"].contains(name));
    let flavour = cloud.unwrap_or("generic-hwe-22.04");
    format!("run `sudo apt-get install linux-{flavour}`, and reboot")
}

/// `None` if the kernel has no list of its modules, as it may then have them all built in.
fn missing_modules(root: &Path, release: &str) -> Option<Vec<&'static str>> {
    let list = |name| read_text(root.join("lib/modules").join(release).join(name)).ok();
    let listed = list("modules.dep")? + &list("modules.builtin")?;
    let is_loaded = |module| root.join("sys/module").join(module).exists();
    let is_missing =
        |module: &&'static str| !listed.contains(&format!("/{module}.ko")) && !is_loaded(*module);
    Some(MODULES.into_iter().filter(is_missing).collect())
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use tempfile::TempDir;

    use super::*;

    /// The files of a host that can run sandboxes, with some of them replaced.
    fn host(release: &str, changes: &[(&str, &str)]) -> TempDir {
        let root = TempDir::new().unwrap();
        let files = [
            ("etc/os-release", "ID=ubuntu\nVERSION_CODENAME=jammy\n"),
            ("proc/sys/kernel/osrelease", release),
            ("proc/sys/user/max_user_namespaces", "63000\n"),
            ("proc/self/status", "CapBnd:\t000001ffffffffff\nSeccomp_filters:\t0\n"),
            ("proc/self/uid_map", "         0          0 4294967295\n"),
            ("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"),
            ("sys/fs/cgroup/cgroup.controllers", "cpuset cpu io memory pids\n"),
        ];
        for (path, content) in files.iter().chain(changes) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        root
    }

    /// What scripts/check-host says, if it fails.
    fn refusal(host: &TempDir) -> Option<String> {
        let script =
            Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../../scripts/check-host");
        let output = Command::new(script).arg(host.path()).output().unwrap();
        (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
    }

    #[test]
    fn the_script_and_the_doctor_refuse_a_kernel_with_the_same_fix_for_its_system() {
        let debian = [("etc/os-release", "ID=debian\nVERSION_CODENAME=bullseye\n")];
        let few_modules = [
            ("lib/modules/6.8.0-1-kvm/modules.dep", "kernel/fs/xfs/xfs.ko.zst:\nkernel/net/nf_tables.ko:\n"),
            ("lib/modules/6.8.0-1-kvm/modules.builtin", "a/loop.ko\na/ext4.ko\na/tun.ko\n"),
            ("sys/module/overlay/refcnt", "1"),
        ];
        let cases: [(&str, &[_], &str); 6] = [
            ("5.15.0-91-generic", &[], "`sudo apt-get install linux-generic-hwe-22.04`"),
            ("5.15.0-1051-aws", &[], "`sudo apt-get install linux-aws`"),
            ("5.15.167.4-microsoft-standard-WSL2", &[], "`wsl --update`"),
            ("5.4.0-33-amd64", &debian, "Linux 5.19 or later"),
            ("6.8.0-1-generic", &[("proc/self/status", "CapBnd:\t000001ffffffffff\n")], "no seccomp"),
            ("6.8.0-1-kvm", &few_modules, "the modules veth nft_tproxy."),
        ];
        for (release, changes, expected) in cases {
            let host = host(release, changes);
            let (_, detail, fix) = check_at(host.path(), release);
            let advice = format!("{detail}.\n  Fix: {}.", fix.unwrap());
            assert!(advice.contains(expected), "{advice}");
            assert!(refusal(&host).unwrap().contains(&advice), "{:?}", refusal(&host));
        }
    }

    #[test]
    fn the_script_and_the_doctor_accept_a_recent_kernel() {
        let hybrid = [
            ("sys/fs/cgroup/cgroup.controllers", ""),
            ("proc/self/cgroup", "3:pids:/\n2:memory:/\n1:cpu,cpuacct:/\n0::/\n"),
        ];
        for (release, changes) in
            [("5.19.0-50-generic", &hybrid[..]), ("6.12+deb13-amd64", &[]), ("10.0", &[])]
        {
            let host = host(release, changes);
            assert_eq!((check_at(host.path(), release).2, refusal(&host)), (None, None));
        }
    }

    #[test]
    fn the_script_refuses_containers_and_hosts_without_user_namespaces_or_cgroups() {
        let cases = [
            ("proc/self/uid_map", "0 100000 65536\n", "itself a user namespace"),
            ("proc/self/status", "CapBnd:\t00000000a80425fb\nSeccomp_filters:\t1\n", "CAP_SYS_ADMIN"),
            ("proc/sys/user/max_user_namespaces", "0\n", "a VM of its own"),
            ("proc/self/mountinfo", "", "systemd.unified_cgroup_hierarchy=1"),
            ("sys/fs/cgroup/cgroup.controllers", "cpuset cpu io pids\n", "cgroup_enable=memory"),
        ];
        for (path, content, expected) in cases {
            let said = refusal(&host("6.8.0-1-generic", &[(path, content)])).unwrap();
            assert!(said.contains(expected) && said.matches("cannot run sandboxes").count() == 1, "{said}");
        }
    }
}
