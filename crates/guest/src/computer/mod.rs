//! Computer use: screenshots, the mouse, the keyboard and the browser, spoken straight to the X server.

mod browser;
mod changes;
mod commands;
pub mod desktop;
mod display;
mod focus;
mod keyboard;
mod keys;
mod mouse;
mod recorder;
mod screenshot;

use std::sync::Arc;

pub use browser::unlock_browser_profiles;
pub use commands::{browser_command, computer_command, link_commands};
use pols_channel::proto::computer_action::Action;
use pols_channel::proto::{Browser, ScreenshotRequest};
pub use recorder::record;
use tokio::sync::Mutex;
use tonic::Status;

use crate::error::Result;
use crate::machine::{Machine, VNC_SOCKET};

/// Each lock is held until the work itself ends, which can be after its call was dropped.
#[derive(Default)]
pub struct Computer {
    /// A screenshot takes some 15 MB.
    camera: Arc<Mutex<()>>,
    hands: Arc<Mutex<()>>,
    opening_browser: Mutex<()>,
}

impl Computer {
    pub async fn screenshot(&self, machine: &Machine, request: ScreenshotRequest) -> Result<Vec<u8>> {
        if !request.start_desktop && !machine.path(VNC_SOCKET).exists() {
            return Err(Status::unavailable("the desktop is not running"));
        }
        display::run(machine, &self.camera, move |display| screenshot::take(display, request)).await
    }

    pub async fn act(&self, machine: &Machine, action: Action) -> Result<()> {
        let chords = match &action {
            Action::Text(text) => keys::for_text(text)?,
            Action::Keys(names) => keys::for_names(names)?,
            _ => Vec::new(),
        };
        let work = move |display: &_| match action {
            Action::Click(click) => mouse::click(display, click),
            Action::Drag(drag) => mouse::drag(display, drag),
            Action::Scroll(scroll) => mouse::scroll(display, scroll),
            Action::Text(_) | Action::Keys(_) => keyboard::press(display, &chords),
        };
        display::run(machine, &self.hands, work).await
    }

    pub async fn open_browser(&self, machine: &Machine) -> Result<Browser> {
        let _only_opener = self.opening_browser.lock().await;
        browser::open(machine, &[]).await
    }
}
