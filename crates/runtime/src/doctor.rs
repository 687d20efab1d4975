//! What a host needs in order to run sandboxes. The checks change nothing and start no process.

mod kernel;

use std::{fs, path::Path};

use pols_api::{Check, CheckStatus};
use rustix::mount::FsOpenFlags;

use crate::{
    Config, VmSupport,
    apparmor::{self, Profile},
    disk::{LOOP_CONTROL, Space},
    image::Store,
    local::{
        cgroup::{self, Cgroup},
        reaper,
    },
    support::{GIB, Tool, gib, read_number, read_text},
    vm::Hypervisor,
};

const ENOUGH_INOTIFY_INSTANCES: u64 = 128;
/// systemd's default.
const ENOUGH_PROCESS_IDS: u64 = 4_194_304;
/// Room to build the image and start working.
const ENOUGH_DISK_BYTES: u64 = 10 * GIB;
const WITHOUT_IDMAPS: [(u32, &str); 4] =
    [(0x794C_7630, "overlayfs"), (0x6969, "NFS"), (0x0102_1997, "9p"), (0x6573_5546, "FUSE")];

type Finding = (CheckStatus, String, Option<String>);

fn ok(detail: impl Into<String>) -> Finding {
    (CheckStatus::Ok, detail.into(), None)
}

fn warn(detail: impl Into<String>, fix: impl Into<String>) -> Finding {
    (CheckStatus::Warn, detail.into(), Some(fix.into()))
}

fn fail(detail: impl Into<String>, fix: impl Into<String>) -> Finding {
    (CheckStatus::Fail, detail.into(), Some(fix.into()))
}

/// The server refuses to start while one fails.
pub fn doctor(config: &Config) -> Vec<Check> {
    let findings = [
        ("root", root()),
        ("tools", tools()),
        ("image tools", image_tools()),
        ("kernel", kernel::check()),
        ("user namespaces", user_namespaces()),
        ("filesystems", filesystems()),
        ("network", network()),
        ("cgroups", cgroups()),
        ("lxcfs", lxcfs()),
        ("inotify", inotify()),
        ("process ids", process_ids(read_number("/proc/sys/kernel/pid_max").unwrap_or(0))),
        ("AppArmor", apparmor()),
        ("virtual machines", virtual_machines(config)),
        ("image store", image_store(&config.image_dir)),
        ("disk", disk(&config.data_dir)),
    ];
    findings.map(|(name, (status, detail, fix))| Check { name: name.into(), status, detail, fix }).into()
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn root() -> Finding {
    if !is_root() {
        return fail("pols-server needs root to mount disks and create sandboxes", "run it with sudo");
    }
    let capabilities = rustix::thread::capabilities(None).map(|sets| sets.effective);
    if !capabilities.is_ok_and(|set| set.contains(rustix::thread::CapabilitySet::SYS_ADMIN)) {
        return fail(
            "root lacks CAP_SYS_ADMIN here",
            "run pols-server on a host or VM, not in a plain container",
        );
    }
    ok("running as root")
}

fn tools() -> Finding {
    let tools = [Tool::RUNC, Tool::MKFS_EXT4, Tool::RESIZE2FS, Tool::MKFS_XFS, Tool::IP, Tool::NFT];
    let names = |tools: &[Tool]| tools.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
    let missing: Vec<Tool> = tools.into_iter().filter(|tool| tool.find().is_none()).collect();
    if missing.is_empty() {
        return ok(names(&tools));
    }
    let mut packages: Vec<&str> = missing.iter().map(|tool| tool.package).collect();
    packages.dedup();
    fail(
        format!("missing: {}", names(&missing)),
        format!("run `sudo apt-get install {}`", packages.join(" ")),
    )
}

/// Only a warning, since the images in the store work without them.
fn image_tools() -> Finding {
    let tools =
        [("mmdebstrap", "mmdebstrap"), ("bwrap", "bubblewrap"), ("skopeo", "skopeo"), ("umoci", "umoci")];
    let tools = tools.map(|(name, package)| Tool { name, package });
    let missing: Vec<&str> =
        tools.iter().filter(|tool| tool.find().is_none()).map(|tool| tool.package).collect();
    if missing.is_empty() {
        return ok("images can be built and imported");
    }
    warn(
        format!("building or importing images needs {}", missing.join(", ")),
        format!("run `sudo apt-get install {}`", missing.join(" ")),
    )
}

fn network() -> Finding {
    let device = crate::network::TUN_CONTROL;
    if !Path::new(device).exists() {
        return fail(format!("{device} is missing"), "run `sudo modprobe tun`");
    }
    ok(format!("{device} is present"))
}

/// Containers need none of this, so only emulation earns a warning.
fn virtual_machines(config: &Config) -> Finding {
    let store = is_root().then(|| Store::existing(&config.image_dir)).flatten();
    match Hypervisor::known_support_in(store.as_ref(), config.allow_emulation) {
        Some(VmSupport::Kvm) => ok("a guest booted with KVM, so `--runtime vm` is recommended"),
        Some(VmSupport::Emulated(reason)) => warn(
            format!("they are emulated, slowly, as {reason}"),
            "use emulation only for tests: QEMU does not count it as a security boundary",
        ),
        Some(VmSupport::Unavailable(reason)) => ok(format!("not offered, as {reason}")),
        Some(VmSupport::Checking) | None => {
            ok("KVM is present but untried; `pols-server image build --vm` tries it")
        }
    }
}

fn user_namespaces() -> Finding {
    if read_number("/proc/sys/user/max_user_namespaces").unwrap_or(0) == 0 {
        return fail(
            "user namespaces are turned off (user.max_user_namespaces is 0)",
            "run pols in a VM of its own, since turning them on would offer them to every user of this host",
        );
    }
    if !read_text("/proc/self/uid_map").is_ok_and(|map| map.split_whitespace().eq(["0", "0", "4294967295"])) {
        return fail("this is itself a user namespace, with too few uids to share out", "use a host or a VM");
    }
    match reaper::free_range_count() {
        0 => fail(
            "/etc/subuid or /etc/subgid claims all of the sandboxes' ids",
            "end their ranges below 1878982656",
        ),
        count => ok(format!("uids for {count} running sandboxes")),
    }
}

fn filesystems() -> Finding {
    if !is_root() {
        return warn("not checked", "run the check with sudo");
    }
    if let Err(error) = fs::File::open(LOOP_CONTROL) {
        return fail(format!("cannot open {LOOP_CONTROL}: {error}"), "run `sudo modprobe loop`");
    }
    for name in ["overlay", "ext4", "xfs"] {
        if let Err(error) = rustix::mount::fsopen(name, FsOpenFlags::FSOPEN_CLOEXEC) {
            return fail(format!("cannot use {name}: {error}"), format!("run `sudo modprobe {name}`"));
        }
    }
    ok("loop devices, overlay, ext4, xfs")
}

fn cgroups() -> Finding {
    let Some(own) = Cgroup::own().ok().filter(|own| own.unified().is_ok()) else {
        return fail("cgroup v2 is not mounted", "boot with systemd.unified_cgroup_hierarchy=1");
    };
    let unified = read_text(Path::new(cgroup::MOUNT).join("cgroup.controllers")).unwrap_or_default();
    let has = |name: &str| match own.is_pure_v2() {
        true => name == "freezer" || unified.split_whitespace().any(|offered| offered == name),
        false => own.offers(name),
    };
    if let Some(name) = ["cpu", "memory", "pids", "freezer"].into_iter().find(|name| !has(name)) {
        return fail(
            format!("the {name} cgroup controller is missing"),
            format!("boot with cgroup_enable={name}"),
        );
    }
    if !has("cpuset") {
        return warn(
            "without the cpuset controller, `nproc` shows the host's CPUs",
            "boot with cgroup_enable=cpuset",
        );
    }
    ok(if own.is_pure_v2() { "cgroup v2" } else { "hybrid cgroup v1 and v2" })
}

fn lxcfs() -> Finding {
    let drawback = "`free` in a sandbox shows the host's memory";
    match (Tool::LXCFS.find(), Path::new("/dev/fuse").exists()) {
        (None, _) => warn(format!("without lxcfs, {drawback}"), "run `sudo apt-get install lxcfs`"),
        (_, false) => warn(format!("without /dev/fuse, {drawback}"), "run `sudo modprobe fuse`"),
        _ => ok("sandboxes see their own size"),
    }
}

fn inotify() -> Finding {
    let instances = read_number("/proc/sys/fs/inotify/max_user_instances").unwrap_or(0);
    let detail = format!("{instances} instances for each sandbox");
    if instances >= ENOUGH_INOTIFY_INSTANCES {
        return ok(detail);
    }
    warn(detail, format!("run `sudo sysctl fs.inotify.max_user_instances={ENOUGH_INOTIFY_INSTANCES}`"))
}

/// Containers draw on the host's ids, each up to its own limit.
fn process_ids(pid_max: u64) -> Finding {
    if pid_max >= ENOUGH_PROCESS_IDS {
        return ok(format!("pid_max is {pid_max}"));
    }
    let cpus = pid_max / u64::from(pols_api::limits::PROCESSES_PER_CPU);
    warn(
        format!("pid_max is {pid_max}, which sandboxes with {cpus} CPUs in all could use up"),
        format!("run `sudo sysctl kernel.pid_max={ENOUGH_PROCESS_IDS}`"),
    )
}

fn apparmor() -> Finding {
    if !read_text("/sys/module/apparmor/parameters/enabled").is_ok_and(|flag| flag.trim() == "Y") {
        return ok("not enabled");
    }
    let profile = read_text("/proc/self/attr/apparmor/current").unwrap_or_default();
    if profile.trim().ends_with("(enforce)") {
        let detail = format!("the profile {} may forbid the mounts that sandboxes need", profile.trim());
        return warn(detail, "start pols-server outside that profile, as the package's pols.service does");
    }
    if !is_root() {
        return warn("not checked", "run the check with sudo");
    }
    apparmor_profile(Profile::on_this_host())
}

fn apparmor_profile(profile: Profile) -> Finding {
    match profile {
        Profile::Unneeded => ok("enabled, and not in the way"),
        Profile::Loaded => ok(format!("sandboxes and imports run in the profile {}", apparmor::NAME)),
        Profile::Loadable => {
            ok(format!("the first sandbox or import will load the profile {}", apparmor::NAME))
        }
        Profile::Unavailable => warn(
            "pols cannot load its profile, so bwrap and the browser's own sandbox may fail in sandboxes",
            "run `sudo apt-get install apparmor`, and run pols-server on the host itself",
        ),
    }
}

/// The folder itself or, if it has yet to be made, the one that will hold it.
fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."))
}

fn image_store(image_dir: &Path) -> Finding {
    let kind = rustix::fs::statfs(nearest_existing(image_dir)).map(|stats| u32::try_from(stats.f_type));
    match WITHOUT_IDMAPS.into_iter().find(|(magic, _)| kind == Ok(Ok(*magic))) {
        Some((_, name)) => fail(
            format!("{} is on {name}, which cannot be idmapped", image_dir.display()),
            "set POLS_IMAGE_DIR to a folder on ext4, XFS or btrfs",
        ),
        None => ok(image_dir.display().to_string()),
    }
}

fn disk(data_dir: &Path) -> Finding {
    let fix = "free some space, or choose another --data-dir";
    let space = match Space::of(nearest_existing(data_dir)) {
        Ok(space) => space,
        Err(error) => return fail(format!("{error:#}"), "choose another --data-dir"),
    };
    let (free, reserve) = (gib(space.free_bytes), gib(space.reserve_bytes));
    let detail = format!("{free} free for {}, with a reserve of {reserve}", data_dir.display());
    // Never a failure: the server must run for sandboxes to be deleted.
    if space.available_bytes() < ENOUGH_DISK_BYTES { warn(detail, fix) } else { ok(detail) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_pid_max_gets_a_warning_with_its_fix() {
        let (status, detail, fix) = process_ids(32_768);
        assert!(
            status == CheckStatus::Warn
                && detail.contains("16 CPUs")
                && fix.unwrap().contains("kernel.pid_max")
        );
        assert_eq!(process_ids(ENOUGH_PROCESS_IDS).0, CheckStatus::Ok);
    }

    #[test]
    fn no_advice_about_apparmor_turns_a_protection_off() {
        for profile in [Profile::Unneeded, Profile::Loaded, Profile::Loadable] {
            assert_eq!(apparmor_profile(profile).0, CheckStatus::Ok);
        }
        let (status, _, fix) = apparmor_profile(Profile::Unavailable);
        assert_eq!(status, CheckStatus::Warn);
        assert!(fix.is_some_and(|fix| fix.contains("install apparmor") && !fix.contains("sysctl")));
    }
}
