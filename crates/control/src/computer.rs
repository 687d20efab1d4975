//! Computer use: pictures of the desktop, and input to it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use pols_api::{
    ComputerAction, DESKTOP_WIDTH, ErrorCode, MouseButton, PictureFormat, Point, ScreenshotQuery,
    ScrollDirection, limits,
};
use pols_channel::{
    Client,
    proto::{self, computer_action::Action},
};

use crate::{
    Actor, Control, Error, Result, access::Operation, guest, live::Live, takeover::Restraint, timeline::Entry,
};

/// A full-size picture of pure noise is about 6 MiB.
const PICTURE_BYTES: usize = 16 << 20;
const MIN_WIDTH: u32 = 16;
/// However many people watch the wall, a desktop is pictured at most this often.
const THUMBNAIL_LIFE: Duration = Duration::from_secs(1);
const THUMBNAIL_WIDTH: u32 = 640;
/// Covers a cold start of the desktop and the browser, or the longest text.
pub(crate) const ACTION_WAIT: Duration = Duration::from_secs(300);

impl Control {
    /// Starts the desktop if it is not running.
    pub async fn screenshot(&self, actor: &Actor, sandbox: &str, query: ScreenshotQuery) -> Result<Bytes> {
        let (permit, sandbox) = self.permit_on(actor, Operation::Screenshot, sandbox).await?;
        let max_width = query.max_width.unwrap_or(DESKTOP_WIDTH);
        if !(MIN_WIDTH..=DESKTOP_WIDTH).contains(&max_width) {
            return Err(Error::invalid(format!("max_width must be from {MIN_WIDTH} to {DESKTOP_WIDTH}.")));
        }
        let request = proto::ScreenshotRequest {
            max_width,
            jpeg: query.format == Some(PictureFormat::Jpeg),
            start_desktop: true,
        };
        let picture = picture(self.client(&permit, &sandbox).await?, request).await?;
        // A private entry may have begun while it was taken.
        self.check_unrestrained(actor, Some(Restraint::Privacy), &sandbox)?;
        permit.record("").await?;
        Ok(picture)
    }

    /// A small JPEG, if the desktop is running and not private. It neither starts a desktop nor keeps a sandbox awake.
    pub async fn thumbnail(&self, actor: &Actor, sandbox: &str) -> Result<Option<Bytes>> {
        let sandbox = match self.permit_on(actor, Operation::WatchDesktop, sandbox).await {
            Err(error) if error.code == ErrorCode::HumanInControl => return Ok(None),
            permitted => permitted?.1,
        };
        let is_shown = |live: &Arc<Live>| {
            live.observed.lock().guest.desktop_running && !live.lease.borrow().is_private()
        };
        let Some(live) = self.live.get(&sandbox.id).filter(is_shown) else { return Ok(None) };
        let mut latest = live.thumbnail.lock().await;
        if latest.as_ref().is_none_or(|(taken, _)| taken.elapsed() > THUMBNAIL_LIFE) {
            let request =
                proto::ScreenshotRequest { max_width: THUMBNAIL_WIDTH, jpeg: true, start_desktop: false };
            let taken = (Instant::now(), picture(self.guest(&sandbox).await?.client(), request).await?);
            *latest = Some(taken).filter(|_| is_shown(&live));
        }
        Ok(latest.as_ref().map(|(_, picture)| picture.clone()))
    }

    pub async fn act(&self, actor: &Actor, sandbox: &str, action: ComputerAction) -> Result<()> {
        let actor = &actor.acting(&action);
        let (permit, sandbox) = self.permit_on(actor, Operation::ComputerInput, sandbox).await?;
        let point = match action {
            ComputerAction::Click { x, y, .. }
            | ComputerAction::DoubleClick { x, y, .. }
            | ComputerAction::Drag { x, y, .. }
            | ComputerAction::Scroll { x, y, .. } => Some(Point { x, y }),
            ComputerAction::Type { .. } | ComputerAction::Key { .. } => None,
        };
        let (action, described) = for_guest(action)?;
        let mut guest = self.client(&permit, &sandbox).await?;
        let ended = self.tether(&permit)?;
        self.desk(&sandbox)?.agent_acts(actor)?;
        let acting =
            guest::reply_within(ACTION_WAIT, guest.act(proto::ComputerAction { action: Some(action) }));
        let entry = Entry { point, ..permit.entry(&described) };
        let cut_short = Entry { detail: format!("{} (cut short)", entry.detail), ..entry.clone() };
        let mut unfinished = Unfinished { control: self, entry: Some(cut_short) };
        let acted = tokio::select! {
            acted = acting => acted,
            reason = ended => Err(reason),
        };
        // The guest checks an action whole before it begins.
        if acted.as_ref().err().is_none_or(|error| error.code == ErrorCode::InvalidRequest) {
            unfinished.entry = None;
        }
        acted?;
        permit.commit_entry(self.store.begin().await?, entry).await.map(drop)
    }
}

/// Input that fails midway, or whose caller hangs up, has happened in part, so it goes on the timeline too.
struct Unfinished<'a> {
    control: &'a Control,
    entry: Option<Entry>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.entry.take().into_iter().for_each(|entry| self.control.note(entry));
    }
}

async fn picture(mut guest: Client, request: proto::ScreenshotRequest) -> Result<Bytes> {
    let taken = async {
        let (mut chunks, mut picture) = (guest.screenshot(request).await?.into_inner(), BytesMut::new());
        while let Some(chunk) = chunks.message().await? {
            picture.extend_from_slice(&chunk.data);
            if picture.len() > PICTURE_BYTES {
                return Err(guest::malformed());
            }
        }
        Ok(picture.freeze())
    };
    tokio::time::timeout(guest::REPLY_WAIT, taken).await.map_err(|_| guest::silent())?
}

/// Also says it in words, for the timeline. Typed text stays out, since it is often a password.
fn for_guest(action: ComputerAction) -> Result<(Action, String)> {
    let at = |x, y| Some(proto::Point { x, y });
    let click = |x, y, button, count| {
        let button = match button {
            MouseButton::Left => proto::MouseButton::Left,
            MouseButton::Middle => proto::MouseButton::Middle,
            MouseButton::Right => proto::MouseButton::Right,
        };
        Action::Click(proto::Click { at: at(x, y), button: button.into(), count })
    };
    Ok(match action {
        ComputerAction::Click { x, y, button } => {
            (click(x, y, button, 1), format!("{button} click at {x}, {y}"))
        }
        ComputerAction::DoubleClick { x, y, button } => {
            (click(x, y, button, 2), format!("{button} double click at {x}, {y}"))
        }
        ComputerAction::Drag { x, y, to_x, to_y } => (
            Action::Drag(proto::Drag { from: at(x, y), to: at(to_x, to_y) }),
            format!("drag from {x}, {y} to {to_x}, {to_y}"),
        ),
        ComputerAction::Type { text } => {
            let count = text.chars().count();
            if count > limits::TYPED_CHARS {
                let max = limits::TYPED_CHARS;
                return Err(Error::invalid(format!(
                    "The text has {count} characters, and at most {max} can be typed. Nothing was typed; send it in parts."
                )));
            }
            (Action::Text(text), format!("type {count} characters"))
        }
        ComputerAction::Key { keys } => (Action::Keys(keys.clone()), format!("press {keys}")),
        ComputerAction::Scroll { x, y, direction, clicks } => {
            let towards = match direction {
                ScrollDirection::Up => proto::ScrollDirection::Up,
                ScrollDirection::Down => proto::ScrollDirection::Down,
                ScrollDirection::Left => proto::ScrollDirection::Left,
                ScrollDirection::Right => proto::ScrollDirection::Right,
            };
            (
                Action::Scroll(proto::Scroll { at: at(x, y), direction: towards.into(), clicks }),
                format!("scroll {direction} {clicks} at {x}, {y}"),
            )
        }
    })
}
