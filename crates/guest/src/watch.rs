//! Tells the host what there is to show: terminals, listening ports and the desktop.

use std::sync::Arc;
use std::time::Duration;

use pols_channel::proto::GuestState;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use crate::error::{Result, log_failure};
use crate::limits::Counters;
use crate::listeners::Listeners;
use crate::machine::{Machine, VNC_SOCKET};
use crate::{account, computer};

/// The kernel announces no new listener, so they are polled.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub fn watch(machine: Arc<Machine>) -> mpsc::Receiver<Result<GuestState>> {
    let (states, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut activity = machine.activity.subscribe();
        let mut scanner = Listeners::default();
        let mut polls = interval(POLL_INTERVAL);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        polls.reset();
        let (mut listeners, mut counters) = (scanner.scan(), Counters::read(&machine));
        let working_directory =
            account::image_folder(&machine).unwrap_or_default().to_string_lossy().into_owned();
        let mut sent: Option<GuestState> = None;
        loop {
            let state = GuestState {
                revision: pols_channel::GUEST_REVISION,
                listeners: listeners.clone(),
                desktop_running: machine.path(VNC_SOCKET).exists(),
                has_video_encoder: computer::has_video_encoder(&machine),
                working_directory: working_directory.clone(),
                memory_kills: counters.memory_kills,
                refused_forks: counters.refused_forks,
                ..activity.borrow_and_update().clone()
            };
            if state.desktop_running && sent.as_ref().is_some_and(|before| !before.desktop_running) {
                let machine = machine.clone();
                tokio::spawn(async move { log_failure(computer::apply_screen_size(&machine).await) });
            }
            if sent.as_ref() != Some(&state) {
                let _ = states.send(Ok(sent.insert(state).clone())).await;
            }
            tokio::select! {
                _ = polls.tick() => (listeners, counters) = (scanner.scan(), Counters::read(&machine)),
                _ = activity.changed() => {}
                () = states.closed() => return,
            }
        }
    });
    receiver
}
