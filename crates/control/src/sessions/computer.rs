//! Computer use: pictures of the desktop, and input to it.

use std::time::Duration;

use bytes::Bytes;
use pols_api::{
    ComputerAction, DESKTOP_WIDTH, ErrorCode, MouseButton, PictureFormat, Point, ScreenshotQuery,
    ScrollDirection, limits,
};
use pols_channel::{proto, proto::computer_action::Action};
use pols_store::{Store, events::NewEvent};
use pols_supervisor::{guest, lease::Hold};

use crate::{
    Actor, Error, Result,
    authz::operations::Operation,
    sessions::{desktop::Desktops, takeover::agent_acts},
};

const MIN_WIDTH: u32 = 16;
pub(crate) const ACTION_TIMEOUT: Duration = Duration::from_secs(limits::DESKTOP_ACTION_SECONDS);

impl Desktops {
    /// Starts the desktop if it is not running.
    pub async fn screenshot(&self, actor: &Actor, sandbox: &str, query: ScreenshotQuery) -> Result<Bytes> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::Screenshot, sandbox).await?;
        let max_width = query.max_width.unwrap_or(DESKTOP_WIDTH);
        if !(MIN_WIDTH..=DESKTOP_WIDTH).contains(&max_width) {
            return Err(Error::invalid(format!("max_width must be from {MIN_WIDTH} to {DESKTOP_WIDTH}.")));
        }
        let request = proto::ScreenshotRequest {
            max_width,
            jpeg: query.format == Some(PictureFormat::Jpeg),
            start_desktop: true,
        };
        let picture = guest::screenshot(permit.client(&sandbox).await?, request).await?;
        // A private entry may have begun while it was taken.
        self.authz.check_hold(actor, Some(Hold::Privacy), &sandbox)?;
        permit.record("").await?;
        Ok(picture)
    }

    /// A small JPEG, if the desktop is running and not private. It neither starts a desktop nor keeps a sandbox awake.
    pub async fn thumbnail(&self, actor: &Actor, sandbox: &str) -> Result<Option<Bytes>> {
        let sandbox = match self.authz.permit_on(actor, Operation::WatchDesktop, sandbox).await {
            Err(error) if error.code == ErrorCode::HumanInControl => return Ok(None),
            permitted => permitted?.1,
        };
        match self.supervisor.running(&sandbox) {
            Ok(handle) => handle.thumbnail().await,
            Err(_) => Ok(None),
        }
    }

    pub async fn act(&self, actor: &Actor, sandbox: &str, action: ComputerAction) -> Result<()> {
        let actor = &actor.with_action(&action);
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ComputerInput, sandbox).await?;
        let point = match action {
            ComputerAction::Click { x, y, .. }
            | ComputerAction::DoubleClick { x, y, .. }
            | ComputerAction::Drag { x, y, .. }
            | ComputerAction::Scroll { x, y, .. } => Some(Point { x, y }),
            ComputerAction::Type { .. } | ComputerAction::Key { .. } => None,
        };
        let (action, described) = for_guest(action)?;
        let mut guest = permit.client(&sandbox).await?;
        let ended = permit.watch_revocation()?;
        agent_acts(&self.supervisor.running(&sandbox)?, actor)?;
        let acting =
            guest::reply_within(ACTION_TIMEOUT, guest.act(proto::ComputerAction { action: Some(action) }));
        let event = NewEvent { point, ..permit.event(&described) };
        let cut_short = NewEvent { detail: format!("{} (cut short)", event.detail), ..event.clone() };
        let mut unfinished = Unfinished { store: &self.store, event: Some(cut_short) };
        let acted = tokio::select! {
            acted = acting => acted,
            reason = ended => Err(reason),
        };
        // The guest checks an action whole before it begins.
        if acted.as_ref().err().is_none_or(|error| error.code == ErrorCode::InvalidRequest) {
            unfinished.event = None;
        }
        acted?;
        permit.commit_event(self.store.begin().await?, event).await.map(drop)
    }
}

/// Input that fails midway, or whose caller hangs up, has happened in part, so it goes on the timeline too.
struct Unfinished<'a> {
    store: &'a Store,
    event: Option<NewEvent>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.event.take().into_iter().for_each(|event| self.store.queue_event(event));
    }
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
