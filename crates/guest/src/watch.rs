//! Tells the host what there is to show: terminals, listening ports and the desktop.

use std::sync::Arc;
use std::time::Duration;

use pols_channel::proto::GuestState;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use crate::computer;
use crate::error::{Result, log_failure};
use crate::listeners::Listeners;
use crate::machine::{Machine, VNC_SOCKET};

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
        let mut listeners = scanner.scan();
        let mut sent: Option<GuestState> = None;
        loop {
            let state = GuestState {
                revision: pols_channel::GUEST_REVISION,
                listeners: listeners.clone(),
                desktop_running: machine.path(VNC_SOCKET).exists(),
                has_video_encoder: computer::has_video_encoder(&machine),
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
                _ = polls.tick() => listeners = scanner.scan(),
                _ = activity.changed() => {}
                () = states.closed() => return,
            }
        }
    });
    receiver
}
