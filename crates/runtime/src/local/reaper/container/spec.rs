//! The OCI configuration of a container. It holds nothing of the user's: names, variables and secrets
//! arrive over the channel.

use anyhow::Result;
use oci_spec::runtime::{
    Arch, LinuxSeccomp, LinuxSeccompAction, LinuxSeccompArgBuilder, LinuxSeccompBuilder,
    LinuxSeccompOperator, LinuxSyscallBuilder, Mount,
};

use super::{ContainerPlan, devices, mounts::NETWORK_NAMESPACE};
use crate::{
    guest_system::init_command,
    local::limits::cpuset,
    local::reaper::{
        Plan,
        ids::IdRange,
        oci::{Config, kernel_mount, mount},
        stage::staged,
    },
    support::SYSTEM_PATH,
};

/// All of them, but they count only inside the sandbox's user namespace.
const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP \
    LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO \
    SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE \
    AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON \
    BPF CHECKPOINT_RESTORE";

/// Calls that reach past namespaces, or that kernel exploits favour.
const FORBIDDEN_CALLS: &str = "acct bpf delete_module finit_module init_module ioperm iopl kexec_file_load \
    kexec_load open_by_handle_at perf_event_open quotactl quotactl_fd swapoff swapon syslog uselib userfaultfd";
/// The same, but programs do without these only if the kernel seems to lack them.
const ABSENT_CALLS: &str = "add_key keyctl request_key io_uring_enter io_uring_register io_uring_setup";
/// vsock leads to the host's hypervisor from any network namespace; AF_ALG opens up the kernel's ciphers.
const ABSENT_SOCKET_FAMILIES: [i32; 2] = [libc::AF_VSOCK, libc::AF_ALG];
/// The first argument of `socketcall` that makes a socket.
const SOCKETCALL_SOCKET: u32 = 1;

pub fn config(plan: &Plan, own: &ContainerPlan, ids: &IdRange, further_mounts: Vec<Mount>) -> Result<Config> {
    let mut mounts = system_mounts(plan.limits.memory_bytes);
    mounts.extend(further_mounts);
    Ok(Config {
        arguments: init_command(&staged("image"))?.iter().copied().map(String::from).collect(),
        variables: vec!["container=pols".into(), format!("PATH={SYSTEM_PATH}")],
        user: 0,
        capabilities: CAPABILITIES.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        no_new_privileges: plan.limits.no_root,
        mounts,
        devices: devices::offered(plan).iter().map(|device| device.number).collect(),
        network_namespace: Some(NETWORK_NAMESPACE),
        seccomp: Some(seccomp()?),
        limits: plan.limits.clone(),
        cpuset: own.can_pin_cpus.then(|| cpuset(plan.limits.cpus, ids.first)).transpose()?,
    })
}

fn system_mounts(memory_bytes: u64) -> Vec<Mount> {
    // What is kept in a tmpfs counts against the memory limit and cannot be dropped.
    let tmpfs =
        |path, mode, bytes: u64| mount("tmpfs", path, &format!("nosuid,nodev,mode={mode},size={bytes}"));
    vec![
        kernel_mount("proc", "/proc"),
        mount("tmpfs", "/dev", "nosuid,mode=755,size=4m"),
        mount("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5,max=1024"),
        tmpfs("/dev/shm", "1777", memory_bytes / 2),
        kernel_mount("mqueue", "/dev/mqueue"),
        // Read-only, which tells systemd not to start udev.
        mount("sysfs", "/sys", "nosuid,nodev,noexec,ro"),
        kernel_mount("cgroup2", "/sys/fs/cgroup"),
        tmpfs("/run", "755", memory_bytes / 4),
    ]
}

/// The rules hold for 64-bit and 32-bit programs. One with any other kind of system call, such as x32, is killed.
pub fn seccomp() -> Result<LinuxSeccomp> {
    let refuse = |names: &str, errno: i32| {
        LinuxSyscallBuilder::default()
            .names(Vec::from_iter(names.split_whitespace().map(String::from)))
            .action(LinuxSeccompAction::ScmpActErrno)
            .errno_ret(errno.unsigned_abs())
    };
    let mut rules =
        vec![refuse(FORBIDDEN_CALLS, libc::EPERM).build()?, refuse(ABSENT_CALLS, libc::ENOSYS).build()?];
    let sockets = ABSENT_SOCKET_FAMILIES.map(|family| ("socket", family.unsigned_abs()));
    // This older call of 32-bit x86 has the family in memory, where a filter cannot look.
    for (call, first_argument) in sockets.into_iter().chain([("socketcall", SOCKETCALL_SOCKET)]) {
        // The kernel ignores the argument's upper half, so the filter must too.
        let fits = LinuxSeccompArgBuilder::default()
            .index(0_usize)
            .op(LinuxSeccompOperator::ScmpCmpMaskedEq)
            .value(u32::MAX)
            .value_two(first_argument);
        rules.push(refuse(call, libc::EAFNOSUPPORT).args([fits.build()?]).build()?);
    }
    let architectures = match std::env::consts::ARCH {
        "x86_64" => vec![Arch::ScmpArchX86_64, Arch::ScmpArchX86],
        "aarch64" => vec![Arch::ScmpArchAarch64, Arch::ScmpArchArm],
        _ => Vec::new(),
    };
    Ok(LinuxSeccompBuilder::default()
        .architectures(architectures)
        .default_action(LinuxSeccompAction::ScmpActAllow)
        .syscalls(rules)
        .build()?)
}
