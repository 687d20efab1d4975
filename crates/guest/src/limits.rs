//! How often the sandbox has met its limits, as the kernel counts.

use std::fs;

use pols_channel::proto::Obstacle;

/// File and key. The first that exists counts: on a host with cgroup v1, with v2, and in a virtual machine.
const MEMORY_KILLS: [(&str, &str); 3] = [
    ("/run/pols/limits/memory.oom_control", "oom_kill"),
    ("/sys/fs/cgroup/memory.events.local", "oom"),
    ("/proc/vmstat", "oom_kill"),
];
/// Before Linux 6.11, cgroup v2 counts a refusal only where it happened.
const REFUSED_FORKS: [&str; 3] = [
    "/run/pols/limits/pids.events",
    "/sys/fs/cgroup/pids.events",
    "/sys/fs/cgroup/system.slice/pols-guest.service/pids.events",
];

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub memory_kills: u64,
    pub refused_forks: u64,
}

impl Counters {
    pub fn read(machine: &crate::machine::Machine) -> Self {
        let count = |file: &str, key: &str| {
            let table = fs::read_to_string(machine.path(file)).ok()?;
            table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse::<u64>().ok())
        };
        Self {
            memory_kills: MEMORY_KILLS.iter().find_map(|(file, key)| count(file, key)).unwrap_or(0),
            refused_forks: REFUSED_FORKS.iter().filter_map(|file| count(file, "max")).sum(),
        }
    }

    pub fn met_since(self, before: Self) -> impl Iterator<Item = Obstacle> {
        let memory = (self.memory_kills > before.memory_kills).then_some(Obstacle::MemoryLimit);
        memory
            .into_iter()
            .chain((self.refused_forks > before.refused_forks).then_some(Obstacle::ProcessLimit))
    }
}
