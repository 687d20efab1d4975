//! Measures each sandbox's CPU, memory and disk from outside, and stops those whose org has spent its budget.

use std::{
    collections::HashMap,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use pols_api::{Change, DesiredState, EventType, SAMPLE_SECONDS, Sample, SandboxId, Status, Timestamp};
use pols_driver::Usage;
use pols_store as store;
use pols_store::{Store, events::NewEvent};
use tokio::time::MissedTickBehavior;

use crate::{Result, Supervisor};

/// Old samples are removed once in this many rounds.
const ROUNDS_PER_PRUNING: u32 = 60;

pub(crate) async fn run(supervisor: Supervisor) {
    let mut ticks = tokio::time::interval(Duration::from_secs(SAMPLE_SECONDS));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut cpu = CpuMeter::default();
    for round in (0..ROUNDS_PER_PRUNING).cycle() {
        ticks.tick().await;
        if let Err(error) = sample_all(&supervisor, &mut cpu, round == 0).await {
            tracing::warn!("cannot sample the sandboxes: {error:#}");
        }
        if let Err(error) = enforce_budgets(&supervisor.store).await {
            tracing::warn!("cannot check the budgets: {error:#}");
        }
    }
}

async fn sample_all(supervisor: &Supervisor, cpu: &mut CpuMeter, prune: bool) -> Result<()> {
    let usages =
        futures::future::try_join_all(supervisor.drivers.all().map(|driver| driver.usage())).await?.concat();
    for (handle, usage) in usages.iter().filter_map(|(id, usage)| Some((supervisor.handle(id)?, usage))) {
        if handle.has_resumed.swap(false, Ordering::Relaxed) {
            // Or all its time since the boot would count as used just now.
            cpu.nanos.entry(handle.id.clone()).or_insert(usage.cpu_nanos);
        }
        if usage.is_short_of_room {
            supervisor.checkpoints.note_short_of_room(&handle.id);
        }
        handle.paused_for_disk.store(usage.paused_for_disk, Ordering::Relaxed);
        // A paused guest cannot answer, so its channel is ended and its task says why.
        if let Some(connection) = handle.channel.borrow().as_ref().filter(|_| usage.paused_for_disk) {
            connection.close();
        }
    }
    let mut samples = cpu.samples(usages, Instant::now());
    samples.retain(|(id, sample)| {
        // Spares have no handle.
        let Some(handle) = supervisor.handle(id).filter(|handle| !handle.is_paused()) else { return false };
        handle.add_sample(*sample);
        handle.note_cpu(sample.cpu_millicores);
        true
    });
    if samples.is_empty() && !prune {
        return Ok(());
    }
    supervisor.store.outbox().publish_to_all(Change::Samples);
    let mut tx = supervisor.store.begin().await?;
    for (id, sample) in samples {
        store::samples::insert(&mut tx, &id, sample).await?;
    }
    if prune {
        store::samples::delete_old(&mut tx).await?;
        store::usage::mark_paused_seen(&mut tx).await?;
    }
    Ok(tx.commit().await?)
}

/// Their disks are kept.
async fn enforce_budgets(database: &Store) -> Result<()> {
    const REASON: &str = "The org has spent its budget for this month.";
    for id in store::usage::over_budget(&mut database.read()).await? {
        let mut tx = database.begin().await?;
        let mut sandbox = store::sandboxes::get(&mut tx, &id).await?;
        if matches!(sandbox.desired_state, DesiredState::Running | DesiredState::Paused) {
            sandbox.stop_reason = Some(REASON.to_owned());
            store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Stopped, Status::Stopping)
                .await?;
            let event = NewEvent::new(&sandbox.org_id, Some(&id), EventType::SandboxStopping, REASON);
            store::events::insert(&mut tx, &event).await?;
            tx.publish(&sandbox.org_id, Change::Everything);
            tx.commit().await?;
        }
    }
    Ok(())
}

pub(crate) fn sample(usage: Usage, cpu_millicores: u32) -> Sample {
    Sample {
        at: Timestamp::now(),
        cpu_millicores,
        memory_bytes: usage.memory_bytes,
        disk_bytes: usage.disk_bytes,
    }
}

/// Turns CPU time since boot into a rate.
#[derive(Default)]
struct CpuMeter {
    read_at: Option<Instant>,
    nanos: HashMap<SandboxId, u64>,
}

impl CpuMeter {
    fn samples(&mut self, usages: Vec<(SandboxId, Usage)>, now: Instant) -> Vec<(SandboxId, Sample)> {
        let nanos = usages.iter().map(|(id, usage)| (id.clone(), usage.cpu_nanos)).collect();
        let before = std::mem::replace(&mut self.nanos, nanos);
        let Some(elapsed) = self.read_at.replace(now).map(|then| now - then) else { return Vec::new() };
        let rate = |(id, usage): (SandboxId, Usage)| {
            // A sandbox that is new or was rebooted has used all of its time since the last reading.
            let used = before
                .get(&id)
                .and_then(|before| usage.cpu_nanos.checked_sub(*before))
                .unwrap_or(usage.cpu_nanos);
            let millicores = u128::from(used) * 1000 / elapsed.as_nanos().max(1);
            (id, sample(usage, u32::try_from(millicores).unwrap_or(u32::MAX)))
        };
        usages.into_iter().map(rate).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_is_a_rate_that_survives_adoption_and_reboots() {
        let (mut meter, start) = (CpuMeter::default(), Instant::now());
        let mut read = |at_seconds, cpu_seconds: u64| {
            let usage = Usage {
                cpu_nanos: cpu_seconds * 1_000_000_000,
                memory_bytes: 0,
                disk_bytes: 0,
                paused_for_disk: false,
                is_short_of_room: false,
            };
            let samples = meter.samples(
                vec![(SandboxId::from_entropy([0; 12]), usage)],
                start + Duration::from_secs(at_seconds),
            );
            samples.first().map(|(_, sample)| sample.cpu_millicores)
        };
        assert_eq!(read(0, 900), None);
        assert_eq!(read(5, 910), Some(2000));
        assert_eq!(read(10, 1), Some(200));
    }
}
