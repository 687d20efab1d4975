//! Keeps sparse disks from filling the pool, which would give every sandbox I/O errors.
//!
//! Once half of the reserve is gone, the sandboxes that have written most into it and are still
//! writing are paused. All resume when the reserve is whole again.

use std::{collections::HashMap, sync::Weak, time::Duration};

use anyhow::Result;
use pols_api::SandboxId;

use super::Driver;
use crate::support::{MIB, gib, read_text, table_value};

const INTERVAL: Duration = Duration::from_millis(250);
/// Less than this is a boot or a log file, not a threat.
const NOTABLE_BYTES: u64 = 64 * MIB;

/// A sandbox's `write_pressure_bytes` since the reserve was reached.
#[derive(Clone, Copy)]
struct Writer {
    latest: u64,
    growth: u64,
    is_writing: bool,
}

impl Writer {
    fn after(before: Option<&Self>, latest: u64) -> Self {
        let step = before.map_or(0, |before| latest.saturating_sub(before.latest));
        Self { latest, growth: before.map_or(0, |before| before.growth) + step, is_writing: step > 0 }
    }
}

struct Guard {
    writers: HashMap<SandboxId, Writer>,
    /// True at first, since an earlier server may have paused some.
    may_have_paused: bool,
}

pub(super) async fn guard(driver: Weak<Driver>) {
    let mut guard = Guard { writers: HashMap::new(), may_have_paused: true };
    while let Some(driver) = driver.upgrade() {
        let check = move || {
            if let Err(error) = guard.check(&driver) {
                tracing::warn!("cannot guard the disk reserve: {error:#}");
            }
            guard
        };
        let Ok(checked) = tokio::task::spawn_blocking(check).await else { return };
        guard = checked;
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Guard {
    fn check(&mut self, driver: &Driver) -> Result<()> {
        let mut space = driver.pool.space()?;
        // What is still in the page cache will arrive even after a pause. The host's total is a
        // cheap upper bound on it.
        let host_dirty_kib = table_value(&read_text("/proc/meminfo")?, "Dirty:").unwrap_or(0);
        if host_dirty_kib * 1024 >= space.available_bytes() {
            let dirty =
                driver.machines.all().iter().filter_map(|(_, machine)| machine.cgroup.dirty_bytes()).sum();
            space.free_bytes = space.free_bytes.saturating_sub(dirty);
        }
        let before = std::mem::take(&mut self.writers);
        if space.available_bytes() > 0 {
            return self.resume_all(driver);
        }
        let mut machines = driver.machines.all();
        machines.retain(|(_, machine)| !machine.cgroup.is_frozen());
        for (id, machine) in &machines {
            self.writers.insert(id.clone(), Writer::after(before.get(id), machine.write_pressure_bytes()));
        }
        if space.free_bytes < space.reserve_bytes / 2 {
            let heaviest = heaviest(&self.writers);
            for (id, machine) in machines.iter().filter(|(id, _)| heaviest.contains(&id)) {
                self.may_have_paused = true;
                machine.cgroup.set_frozen(true)?;
                tracing::warn!(%id, "paused: it kept writing with {} of disk left", gib(space.free_bytes));
            }
        }
        Ok(())
    }

    fn resume_all(&mut self, driver: &Driver) -> Result<()> {
        if self.may_have_paused {
            for (id, machine) in driver.machines.all() {
                if machine.thaw_unless_paused()? {
                    tracing::info!(%id, "resumed: the host has disk space again");
                }
            }
            self.may_have_paused = false;
        }
        Ok(())
    }
}

/// Of those still writing, the ones that grew at least half as much as the one that grew most.
fn heaviest<Id>(writers: &HashMap<Id, Writer>) -> Vec<&Id> {
    let writing = || writers.iter().filter(|(_, writer)| writer.is_writing);
    let most = writing().map(|(_, writer)| writer.growth).max().unwrap_or(0);
    writing().filter(|(_, writer)| writer.growth >= NOTABLE_BYTES.max(most / 2)).map(|(id, _)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paused(histories_in_mib: &[(&'static str, &[u64])]) -> Vec<&'static str> {
        let replay = |history: &[u64]| {
            history.iter().fold(None, |before, mib| Some(Writer::after(before.as_ref(), mib * MIB))).unwrap()
        };
        let writers = histories_in_mib.iter().map(|(name, history)| (*name, replay(history))).collect();
        heaviest(&writers).into_iter().copied().collect()
    }

    #[test]
    fn only_the_heaviest_of_those_still_writing_are_paused() {
        let histories: [(_, &[u64]); 4] = [
            ("fast", &[0, 200, 400]),
            ("slower", &[0, 50, 100]),
            ("done", &[0, 900, 900]),
            ("large", &[9000, 9001]),
        ];
        assert_eq!(paused(&histories), ["fast"]);
    }

    #[test]
    fn a_small_burst_is_let_through_but_a_slow_leak_adds_up() {
        let leak: Vec<u64> = (0..100).collect();
        assert_eq!(paused(&[("booting", &[0, 20]), ("leak", &leak)]), ["leak"]);
    }
}
