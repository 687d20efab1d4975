//! Recognises in a failed command's output that the sandbox refused it something.
//!
//! The kernel gives a program only an error number and tells nobody else, so this goes by common programs' words.

use pols_channel::proto::Obstacle::{self, *};

use crate::machine::Machine;

pub const EXAMINED_BYTES: usize = 4 << 10;
const KILLED_BY_SECCOMP: i32 = 128 + libc::SIGSYS;
const FULL_BELOW_BYTES: u64 = 16 << 20;
const NOT_PERMITTED: &str = "not permitted";

/// A line has both texts, in lower case. A virtual machine refuses none of these.
const IN_CONTAINERS: &[(Obstacle, &str, &str)] = &[
    (Kernel, "modprobe:", ""),
    (Kernel, "insmod:", NOT_PERMITTED),
    (Kernel, "swapon", NOT_PERMITTED),
    (Kernel, "dmesg:", NOT_PERMITTED),
    (Kernel, "cannot set date", NOT_PERMITTED),
    (Kernel, "sysctl:", "permission denied"),
    (Kernel, "perf_event", ""),
    (Kernel, "bpf", NOT_PERMITTED),
    (Kernel, "io_uring", "not implemented"),
    (Device, "mknod", NOT_PERMITTED),
    (Device, "loop device", ""),
    (Device, "/dev/kvm", ""),
    (IdRange, "chown", "invalid argument"),
    (IdRange, "cannot change ownership", "invalid argument"),
    (Ulimit, "rlimit", NOT_PERMITTED),
    (Ulimit, "ulimit:", NOT_PERMITTED),
    (SystemCall, "bad system call", ""),
    (SocketFamily, "address family not supported by protocol", ""),
];

pub fn find(machine: &Machine, exit_code: i32, output: &str) -> Vec<Obstacle> {
    let output = output.to_lowercase();
    let mut found = Vec::new();
    if output.contains("no space left on device") && is_disk_full(machine) {
        found.push(DiskLimit);
    }
    if output.contains("\"no new privileges\" flag is set") && !machine.allows_root() {
        found.push(NoRoot);
    }
    if crate::vm::is_vm() {
        // Its limit is the kernel's own on threads, which has no counter.
        found
            .extend(output.contains("fork: retry: resource temporarily unavailable").then_some(ProcessLimit));
        return found;
    }
    let is_said = |first, second| output.lines().any(|line| line.contains(first) && line.contains(second));
    found.extend(IN_CONTAINERS.iter().filter(|(_, first, second)| is_said(first, second)).map(|row| row.0));
    found.extend((exit_code == KILLED_BY_SECCOMP).then_some(SystemCall));
    found
}

/// A volume or a tmpfs can be full too.
fn is_disk_full(machine: &Machine) -> bool {
    rustix::fs::statvfs(machine.path("/"))
        .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < FULL_BELOW_BYTES)
}
