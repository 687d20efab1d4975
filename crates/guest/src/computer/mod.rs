//! Computer use: screenshots, the mouse, the keyboard and the browser, spoken straight to the X server.

mod browser;
mod changes;
mod commands;
mod damage;
pub mod desktop;
mod display;
mod focus;
mod keyboard;
mod mouse;
mod recorder;
mod screen;
mod screenshot;
mod settle;
mod video;
mod viewer_input;

use std::sync::Arc;

pub use browser::unlock_browser_profiles;
pub use commands::{browser_command, computer_command, link_commands};
use display::Display;
use pols_channel::proto::computer_action::Action;
use pols_channel::proto::{Browser, ComputerAction, PictureSize, ScreenState, ScreenshotRequest};
use pols_channel::{HOLD_TIME, keys};
pub use recorder::record;
pub use screen::{apply_screen_size, set_screen_size};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tonic::Status;
pub use video::{has_video_encoder, stream_video};
pub use viewer_input::ViewerInput;

use crate::error::{Result, log_failure};
use crate::lock;
use crate::machine::{Machine, VNC_SOCKET};

/// Each lock is held until the work itself ends, which can be after its call was dropped.
pub struct Computer {
    machine: Arc<Machine>,
    /// A screenshot takes some 15 MB.
    camera: Arc<Mutex<()>>,
    hands: Arc<Mutex<()>>,
    opening_browser: Mutex<()>,
    /// Runs while a key or a button may be down.
    release_timer: std::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Computer {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self {
            machine,
            camera: Arc::default(),
            hands: Arc::default(),
            opening_browser: Mutex::default(),
            release_timer: Default::default(),
        }
    }

    pub async fn screenshot(&self, request: ScreenshotRequest) -> Result<Vec<u8>> {
        if !request.start_desktop && !self.machine.path(VNC_SOCKET).exists() {
            return Err(Status::unavailable("the desktop is not running"));
        }
        self.start_desktop(request.start_desktop).await?;
        display::run(&self.machine, &self.camera, move |display| screenshot::take(display, request)).await
    }

    pub async fn read_screen(&self) -> Result<ScreenState> {
        let read = |display: &Display| {
            let size = PictureSize { width: display.width.into(), height: display.height.into() };
            Ok(ScreenState { size: Some(size), pointer: Some(display.pointer()?.0) })
        };
        self.start_desktop(true).await?;
        display::run(&self.machine, &Arc::default(), read).await
    }

    pub async fn act(&self, ComputerAction { action, hold }: ComputerAction) -> Result<()> {
        let action = action.ok_or_else(|| Status::invalid_argument("there is no action"))?;
        let hold = if hold.is_empty() { Vec::new() } else { keys::for_chord(&hold)? };
        let chords = match &action {
            Action::Text(text) => keys::for_text(text)?,
            Action::Keys(names) => keys::for_names(names)?,
            Action::KeysDown(names) | Action::KeysUp(names) => vec![keys::for_chord(names)?],
            _ => Vec::new(),
        };
        self.restart_release_timer(matches!(action, Action::KeysDown(_) | Action::Button(_)));
        let perform = move |display: &Display| match action {
            Action::Click(click) => mouse::click(display, click),
            Action::Drag(drag) => mouse::drag(display, drag),
            Action::Scroll(scroll) => mouse::scroll(display, scroll),
            Action::Move(point) => mouse::go_to(display, Some(point)),
            Action::Button(change) => mouse::change_button(display, change),
            Action::Text(_) | Action::Keys(_) => keyboard::press(display, &chords),
            Action::KeysDown(_) => keyboard::set_down(display, &chords[0], true),
            Action::KeysUp(_) => keyboard::set_down(display, &chords[0], false),
        };
        let work = move |display: &Display| {
            keyboard::set_down(display, &hold, true)?;
            perform(display).and(keyboard::set_down(display, &hold, false))
        };
        self.start_desktop(true).await?;
        display::run(&self.machine, &self.hands, work).await
    }

    pub async fn release_input(&self) -> Result<()> {
        release(self.machine.clone(), self.hands.clone()).await
    }

    pub fn viewer_input(&self) -> ViewerInput {
        ViewerInput { machine: self.machine.clone(), hands: self.hands.clone() }
    }

    pub async fn open_browser(&self) -> Result<Browser> {
        let _only_opener = self.opening_browser.lock().await;
        browser::open(&self.machine, &[]).await
    }

    /// With its panel and at its size, whoever started it.
    async fn start_desktop(&self, wanted: bool) -> Result<()> {
        if wanted && desktop::is_starting(&self.machine) {
            desktop::wait_until_ready(&self.machine).await?;
            log_failure(apply_screen_size(&self.machine).await);
        }
        Ok(())
    }

    fn restart_release_timer(&self, holds_down: bool) {
        let mut timer = lock(&self.release_timer);
        let was_running =
            timer.take().filter(|timer| !timer.is_finished()).inspect(JoinHandle::abort).is_some();
        if holds_down || was_running {
            let release = release(self.machine.clone(), self.hands.clone());
            *timer = Some(tokio::spawn(async move {
                tokio::time::sleep(HOLD_TIME).await;
                log_failure(release.await);
            }));
        }
    }
}

async fn release(machine: Arc<Machine>, hands: Arc<Mutex<()>>) -> Result<()> {
    if !machine.path(VNC_SOCKET).exists() {
        return Ok(());
    }
    let work = |display: &Display| mouse::release_all(display).and_then(|()| keyboard::release_all(display));
    display::run(&machine, &hands, work).await
}
