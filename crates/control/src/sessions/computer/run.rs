//! Does the steps of one call in turn, and puts each on the timeline.

use base64::{Engine, prelude::BASE64_STANDARD};
use pols_api::{ActionResult, ErrorCode, Picture, PictureFormat, Point, limits};
use pols_channel::{Client, proto};
use pols_store::{Store, events::NewEvent, sandboxes::SandboxRow};
use pols_supervisor::{Handle, guest, lease::Hold};

use super::{
    ACTION_TIMEOUT, Outcome,
    plan::{Input, Step},
    scale::Mapping,
};
use crate::{
    Error, Result,
    authz::{operations::Operation, permit::Permit},
    sessions::{browser, desktop::Desktops, takeover::agent_acts},
};

pub(super) struct Run<'a> {
    pub desktops: &'a Desktops,
    pub permit: Permit<'a>,
    pub sandbox: SandboxRow,
    pub handle: Handle,
    pub client: Client,
    pub mapping: Mapping,
}

impl Run<'_> {
    pub async fn all(mut self, steps: Vec<Step>) -> Result<Outcome> {
        let mut ended = self.permit.watch_revocation()?;
        let holds_down = steps.iter().any(|step| matches!(step, Step::Input(input) if input.holds_down()));
        let mut release = ReleaseOnDrop(holds_down.then(|| self.handle.clone()));
        let (mut results, deadline) = (Vec::new(), tokio::time::Instant::now() + ACTION_TIMEOUT);
        for step in steps {
            let done = tokio::select! {
                biased;
                reason = &mut ended => Err(reason),
                () = tokio::time::sleep_until(deadline) => Err(too_slow()),
                done = self.step(step, &results) => done,
            };
            match done {
                Ok(result) => results.push(result),
                Err(error) => return Ok(Outcome { failure: Some((results.len(), error)), results }),
            }
        }
        release.0 = None;
        Ok(Outcome { results, failure: None })
    }

    async fn step(&mut self, step: Step, earlier: &[ActionResult]) -> Result<ActionResult> {
        let mut result = ActionResult::default();
        match step {
            Step::Input(input) => self.input(input).await?,
            Step::Wait(time) => tokio::time::sleep(time).await,
            Step::Position => {
                result.position = Some(self.pointer().await?).map(|at| self.mapping.to_caller(at))
            }
            Step::Picture(request, format) => {
                result.picture = Some(self.picture(request, format, earlier).await?)
            }
            Step::Browser(action) => {
                agent_acts(&self.handle, self.permit.actor)?;
                let done = browser::perform(&self.handle, action).await?;
                self.permit.record_as(Operation::BrowserInput, &done.words).await?;
                result.url = done.result.tabs.into_iter().next().map(|tab| tab.url);
            }
            Step::OpenBrowser => {
                agent_acts(&self.handle, self.permit.actor)?;
                guest::reply_within(ACTION_TIMEOUT, self.client.open_browser(proto::Empty {})).await?;
                self.permit.record_as(Operation::BrowserInput, "open the browser").await?;
            }
            Step::PageUrl => result.url = browser::front_url(&self.handle).await?,
        }
        Ok(result)
    }

    async fn pointer(&mut self) -> Result<proto::Point> {
        guest::reply(self.client.read_screen(proto::Empty {})).await?.pointer.ok_or_else(guest::malformed)
    }

    async fn input(&mut self, Input { action, end, words, point }: Input) -> Result<()> {
        agent_acts(&self.handle, self.permit.actor)?;
        let point = match action.action {
            Some(proto::computer_action::Action::Click(_)) if point.is_none() => Some(self.pointer().await?),
            _ => point,
        };
        let event =
            NewEvent { point: point.map(|at| Point { x: at.x, y: at.y }), ..self.permit.event(&words) };
        let cut_short = NewEvent { detail: format!("{} (cut short)", event.detail), ..event.clone() };
        let mut unfinished = Unfinished { store: &self.desktops.store, event: Some(cut_short) };
        // The guest checks an action whole before it begins.
        let was_refused = |error: &Error| error.code == ErrorCode::InvalidRequest;
        let acted = guest::reply_within(ACTION_TIMEOUT, self.client.act(action)).await;
        acted.inspect_err(|error| drop(unfinished.event.take_if(|_| was_refused(error))))?;
        if let Some((time, end)) = end {
            tokio::time::sleep(time).await;
            guest::reply(self.client.act(end)).await?;
        }
        unfinished.event = None;
        self.permit.commit_event(self.desktops.store.begin().await?, event).await.map(drop)
    }

    async fn picture(
        &mut self,
        request: proto::ScreenshotRequest,
        format: PictureFormat,
        earlier: &[ActionResult],
    ) -> Result<Picture> {
        let taken = earlier.iter().filter_map(|result| result.picture.as_ref());
        if taken.map(|picture| picture.data.len()).sum::<usize>() > limits::PICTURE_BYTES_PER_CALL {
            let most = limits::PICTURE_BYTES_PER_CALL >> 20;
            return Err(Error::invalid(format!(
                "This call's pictures are past {most} MiB. Ask for fewer or smaller ones."
            )));
        }
        let mut lease = self.handle.watch_lease();
        let hidden = async {
            loop {
                self.desktops.authz.check_hold(self.permit.actor, Some(Hold::Privacy), &self.sandbox)?;
                lease.changed().await.map_err(|_| guest::lost())?;
            }
        };
        let bytes = tokio::select! {
            biased;
            hidden = hidden => return hidden,
            taken = guest::screenshot(self.client.clone(), request) => taken?,
        };
        self.permit
            .record_as(Operation::Screenshot, if request.area.is_some() { "zoomed" } else { "" })
            .await?;
        let proto::PictureSize { width, height } = request.size.unwrap_or_default();
        let scale =
            f64::from(request.area.map_or(self.mapping.screen.width, |area| area.width)) / f64::from(width);
        Ok(Picture { format, width, height, scale, data: BASE64_STANDARD.encode(bytes) })
    }
}

fn too_slow() -> Error {
    let most = ACTION_TIMEOUT.as_secs();
    Error::new(
        ErrorCode::GuestFailed,
        format!("The call was not done after {most} seconds. Send fewer actions."),
    )
}

/// Lets go of what an agent holds down. If this fails, the guest does so by itself a little later.
pub(crate) async fn release_input(handle: Handle) {
    if let Ok(connection) = handle.connection().await {
        let _ = guest::reply(connection.client().release_input(proto::Empty {})).await;
    }
}

/// For a call that fails midway, or whose caller hangs up.
struct ReleaseOnDrop(Option<Handle>);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|handle| drop(tokio::spawn(release_input(handle))));
    }
}

/// Input that fails midway, or whose caller hangs up, has happened in part, so it goes on the timeline too.
pub(crate) struct Unfinished<'a> {
    pub store: &'a Store,
    pub event: Option<NewEvent>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.event.take().into_iter().for_each(|event| self.store.queue_event(event));
    }
}
