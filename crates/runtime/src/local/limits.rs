//! A sandbox's limits as its cgroups hold them, and changing those of a running container.

use anyhow::{Context, Result, ensure};
use pols_api::SandboxId;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::{Driver, cgroup::Cgroup, machine::Channel, not_running, reaper::IDS_PER_SANDBOX};
use crate::{Error, ErrorKind, Limits, support::gib};

pub const CPU_PERIOD_MICROS: u32 = 100_000;

/// `None` above the server's own quota, which cgroup v1 would refuse and which would not bind anyway.
pub fn cpu_quota_micros(cpus: u32) -> Result<Option<i64>> {
    let binds = cpus as usize <= std::thread::available_parallelism()?.get();
    Ok(binds.then(|| i64::from(CPU_PERIOD_MICROS) * i64::from(cpus)))
}

/// So many of the server's CPUs, so that `nproc` and thread pools see the sandbox's size. Which ones follows
/// from its first uid, to use the host evenly.
pub fn cpuset(cpus: u32, first_id: u32) -> Result<String> {
    let allowed = sched_getaffinity(None)?;
    let allowed: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect();
    Ok(choose_cpus(&allowed, cpus as usize, (first_id / IDS_PER_SANDBOX) as usize))
}

fn choose_cpus(allowed: &[usize], count: usize, spread: usize) -> String {
    let chosen = allowed.iter().cycle().skip(spread % allowed.len().max(1)).take(count.min(allowed.len()));
    chosen.map(usize::to_string).collect::<Vec<_>>().join(",")
}

impl Driver {
    pub(super) fn resize(&self, id: &SandboxId, limits: &Limits) -> Result<()> {
        let machine = self.machines.running(id).ok_or_else(not_running)?;
        let is_container = matches!(machine.channel, Channel::Dials(_));
        ensure!(is_container, Error::new(ErrorKind::Invalid, "a virtual machine is resized by a restart"));
        let cgroup = &machine.cgroup;
        // cgroup v2 would kill processes to make them fit.
        let used_bytes = cgroup.memory_bytes().context("cannot read its memory")?;
        ensure!(used_bytes < limits.memory_bytes, "it uses {} of memory", gib(used_bytes));
        set_memory(cgroup, limits.memory_bytes)?;

        let quota = cpu_quota_micros(limits.cpus)?;
        if cgroup.is_pure_v2() {
            let quota = quota.map_or("max".to_owned(), |quota| quota.to_string());
            cgroup.write("cpu", "cpu.max", format_args!("{quota} {CPU_PERIOD_MICROS}"))?;
        } else {
            cgroup.write("cpu", "cpu.cfs_period_us", CPU_PERIOD_MICROS)?;
            cgroup.write("cpu", "cpu.cfs_quota_us", quota.unwrap_or(-1))?;
        }
        if let Some(first_id) = cgroup.delegate().filter(|_| self.cgroup.offers("cpuset")) {
            cgroup.write("cpuset", "cpuset.cpus", cpuset(limits.cpus, first_id)?)?;
        }
        cgroup.write("pids", "pids.max", limits.pids)
    }
}

fn set_memory(cgroup: &Cgroup, bytes: u64) -> Result<()> {
    if cgroup.is_pure_v2() {
        return cgroup.write("memory", "memory.max", bytes);
    }
    let set = |file| cgroup.write("memory", file, bytes);
    if !cgroup.can_limit_swap() {
        return set("memory.limit_in_bytes");
    }
    // The limit with swap can never be the lower one, so it goes first when both rise and last when both fall.
    let _ = set("memory.memsw.limit_in_bytes");
    set("memory.limit_in_bytes").and_then(|()| set("memory.memsw.limit_in_bytes"))
}

#[cfg(test)]
mod tests {
    use super::choose_cpus;

    #[test]
    fn a_cpuset_wraps_around_the_allowed_cpus_and_names_none_twice() {
        assert_eq!(choose_cpus(&[2, 3, 8, 9], 2, 7), "9,2");
        assert_eq!(choose_cpus(&[0, 1], 4, 6), "0,1");
    }
}
