//! Computer use: pictures of the desktop, and input to it.

mod plan;
mod run;
mod scale;

use std::time::Duration;

use bytes::Bytes;
use pols_api::{
    ActionResult, ActionResults, ComputerAction, ComputerActions, ErrorCode, PictureFormat, ScaledTo,
    ScreenshotQuery, limits, tool_names,
};
use pols_channel::proto;
use pols_supervisor::{guest, lease::Hold};
pub(crate) use run::{Unfinished, release_input};
pub use scale::Scale;

use self::{run::Run, scale::Mapping};
use crate::{Actor, Error, Result, authz::operations::Operation, sessions::desktop::Desktops};

pub(crate) const ACTION_TIMEOUT: Duration = Duration::from_secs(limits::DESKTOP_ACTION_SECONDS);

/// How far a list of actions got.
pub struct Outcome {
    /// One for each action that was done.
    pub results: Vec<ActionResult>,
    /// With the index of its action. All are checked before the first is done, so it can be past the results.
    pub failure: Option<(usize, Error)>,
}

impl Desktops {
    /// Starts the desktop if it is not running.
    pub async fn screenshot(&self, actor: &Actor, sandbox: &str, query: ScreenshotQuery) -> Result<Bytes> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::Screenshot, sandbox).await?;
        let request = proto::ScreenshotRequest {
            max_width: query.max_width.map(scale::checked_width).transpose()?.unwrap_or(0),
            ..picture_request(query.format.unwrap_or_default())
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

    pub async fn act(
        &self,
        actor: &Actor,
        sandbox: &str,
        action: ComputerAction,
        query: ScaledTo,
    ) -> Result<()> {
        if action.only_reads() && !matches!(action, ComputerAction::Wait { .. }) {
            return Err(Error::invalid("This action has a result. Send it to /computer/actions."));
        }
        let request = ComputerActions { actions: vec![action], scaled_to: query.scaled_to };
        self.run_actions(actor, sandbox, request).await.map(drop)
    }

    pub async fn run_actions(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: ComputerActions,
    ) -> Result<ActionResults> {
        let (count, scale) = (request.actions.len(), request.scaled_to.map_or(Scale::None, Scale::To));
        let Outcome { results, failure } = self.try_actions(actor, sandbox, request.actions, scale).await?;
        match failure {
            None => Ok(ActionResults { results }),
            Some((_, error)) if count == 1 => Err(error),
            Some((index, error)) => {
                let done = if results.is_empty() { "None was done" } else { "Those before it were done" };
                Err(error.after(&format!("Action {} of {count} failed. {done}.", index + 1)))
            }
        }
    }

    /// For a call that has no action to do.
    pub async fn check_may_act(&self, actor: &Actor, sandbox: &str) -> Result<()> {
        self.authz.check_rights_on(actor, Operation::ComputerInput, sandbox).await
    }

    /// The policy judges them together, so that one approval covers the call.
    pub async fn try_actions(
        &self,
        actor: &Actor,
        sandbox: &str,
        actions: Vec<ComputerAction>,
        scale: Scale,
    ) -> Result<Outcome> {
        let (operation, actor) = judged_as(actor, &actions);
        let (permit, sandbox) = self.authz.permit_on(&actor, operation, sandbox).await?;
        plan::check_amount(&actions)?;
        let (mut client, handle) = (permit.client(&sandbox).await?, self.supervisor.running(&sandbox)?);
        let mapping = if scale == Scale::None && actions.iter().all(plan::is_basic) && actions.len() == 1 {
            Mapping::left_to_guest()
        } else {
            let screen = guest::reply_within(ACTION_TIMEOUT, client.read_screen(proto::Empty {})).await?;
            Mapping::new(screen.size.unwrap_or_default(), scale).ok_or_else(guest::malformed)?
        };
        let steps = actions
            .into_iter()
            .enumerate()
            .map(|(index, action)| plan::step(action, &mapping).map_err(|error| (index, error)));
        match steps.collect() {
            Ok(steps) => Run { desktops: self, permit, sandbox, handle, client, mapping }.all(steps).await,
            Err(failure) => Ok(Outcome { results: Vec::new(), failure: Some(failure) }),
        }
    }
}

fn judged_as(actor: &Actor, actions: &[ComputerAction]) -> (Operation, Actor) {
    let effect = |action: &ComputerAction| match action {
        ComputerAction::Screenshot { .. } | ComputerAction::Zoom { .. } => Some(Operation::Screenshot),
        ComputerAction::OpenBrowser {}
        | ComputerAction::Navigate { .. }
        | ComputerAction::GoBack {}
        | ComputerAction::GoForward {} => Some(Operation::BrowserInput),
        ComputerAction::PageUrl {} => Some(Operation::BrowserRead),
        _ => None,
    };
    let mut effects: Vec<Operation> = Vec::new();
    for effect in actions.iter().filter_map(effect) {
        if !effects.contains(&effect) {
            effects.push(effect);
        }
    }
    let operation = match actions.iter().all(ComputerAction::only_reads) {
        false => Operation::ComputerInput,
        true if effects.contains(&Operation::BrowserRead) => Operation::BrowserRead,
        true => Operation::Screenshot,
    };
    (operation, actor.amounting_to(effects).with_tools(actions.iter().flat_map(tool_names::of_action)))
}

fn picture_request(format: PictureFormat) -> proto::ScreenshotRequest {
    let jpeg = format == PictureFormat::Jpeg;
    proto::ScreenshotRequest { jpeg, start_desktop: true, settle: true, ..Default::default() }
}
