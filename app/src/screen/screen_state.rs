//! What goes on around a screen: who has control, whether it is recorded, and what the agent is doing.

use futures::{StreamExt, channel::mpsc};
use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Change, ControlState, Feed, LinkId};
use serde::{Deserialize, Serialize};

use super::run_while_mounted;
use crate::{error::Error, live::use_live, target::Target};

#[derive(Default, Serialize, Deserialize)]
pub struct ScreenState {
    pub control: ControlState,
    /// `None` until it is read, and unless it is wanted.
    pub feed: Option<Feed>,
}

#[server(prefix = "/fn", endpoint = "read_screen_state", input = Json)]
async fn read_screen_state(
    sandbox: String,
    link: Option<LinkId>,
    with_feed: bool,
) -> Result<ScreenState, Error> {
    crate::server::run_by(link, |control, actor| async move {
        Ok(ScreenState {
            control: control.takeover.control_state(&actor, &sandbox, pols_control::WaitTime::NONE).await?,
            feed: if with_feed { Some(control.timeline.feed(&actor, &sandbox).await?) } else { None },
        })
    })
    .await
}

/// Keeps it fresh for as long as the calling component lives. `target` names its sandbox by id.
pub fn follow_screen_state(target: Target, with_feed: bool, first: ScreenState) -> ReadSignal<ScreenState> {
    let (screen_state, live) = (RwSignal::new(first), use_live());
    Effect::new(move || {
        // It holds one wish, so that changes during a read lead to one more.
        let (wish, mut wishes) = mpsc::channel(0);
        let (wish, Target { sandbox, link }) = (std::sync::Mutex::new(wish), target.clone());
        let ours = sandbox.clone();
        if let Some(live) = live {
            live.on_change(move |change| {
                if matches!(change, Change::Feed { id } if id.as_str() == ours)
                    || *change == Change::Everything
                {
                    _ = wish.lock().map(|mut wish| wish.try_send(()));
                }
            });
        }
        run_while_mounted(async move {
            loop {
                // A failure also ends the screen's own connection, which says why.
                if let Ok(fresh) = read_screen_state(sandbox.clone(), link.clone(), with_feed).await {
                    screen_state.try_set(fresh);
                }
                if wishes.next().await.is_none() {
                    return;
                }
                if with_feed {
                    crate::browser::until_pointer_rests().await;
                }
            }
        });
    });
    screen_state.read_only()
}
