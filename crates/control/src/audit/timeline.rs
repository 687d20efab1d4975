//! Pages of the timeline, and the feed of a sandbox's latest steps.

use pols_api::{Event, EventKind, EventQuery, EventType, Feed, Page, RunningCommand, TimelineSpan, UserId};
use pols_store as store;
use pols_store::{Store, events::EventRow, sandboxes::SandboxRow};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, permit::Permit},
    paging::{PageSize, parse_cursor},
};

const FEED_EVENTS: usize = 40;
const LOOKS: [EventType; 4] =
    [EventType::TerminalAttach, EventType::TerminalWatch, EventType::FileWatch, EventType::FileDiff];
const SEARCH_CHARS: usize = 200;

/// A command's input can be a credential, so it is for those who could have run the command.
fn sees_input(actor: &Actor, owner: &UserId) -> bool {
    Operation::ReadCommands.check(actor, Some(owner)).is_ok() && !actor.is_denied(Operation::ReadCommands)
}

#[derive(Clone)]
pub struct Timeline {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Timeline {
    pub async fn list_events(&self, actor: &Actor, query: EventQuery) -> Result<Page<Event>> {
        self.events(&self.permit_timeline(actor, &query).await?, &query, false).await
    }

    /// Whoever may watch the desktop sees what is done to it. The rest needs the timeline.
    pub async fn feed(&self, actor: &Actor, sandbox: &str) -> Result<Feed> {
        use EventKind::{Agent, Approval, Command, Computer, File, Takeover};
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadFeed, sandbox).await?;
        let sees_all = Operation::ReadTimeline.check(actor, Some(&sandbox.owner_id)).is_ok();
        let kinds: &[_] = if sees_all {
            &[Computer, Takeover, Command, File, Approval, Agent]
        } else {
            &[Computer, Takeover]
        };
        let mut feed = Feed::default();
        for kind in kinds {
            let query = EventQuery { kind: Some(*kind), merge_commands: Some(true), ..EventQuery::default() };
            feed.events.extend(self.events(&permit, &query, true).await?.items);
        }
        // A person causes these by opening the page.
        feed.events.retain(|event| !LOOKS.iter().any(|look| look.as_str() == event.operation));
        feed.events.sort_by_key(|event| std::cmp::Reverse(event.id));
        feed.events.truncate(FEED_EVENTS);
        if sees_all {
            feed.running = self.running(actor, &sandbox).await?;
        }
        Ok(feed)
    }

    /// The commands that have not ended. Those of an agent inside have no output until then.
    pub async fn running_commands(&self, actor: &Actor, sandbox: &str) -> Result<Vec<RunningCommand>> {
        self.running(actor, &self.authz.permit_on(actor, Operation::ReadTimeline, sandbox).await?.1).await
    }

    /// A list that merges commands has one that has ended under the id of its end.
    pub async fn merged_id(&self, actor: &Actor, sandbox: &str, event: u64) -> Result<u64> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadTimeline, sandbox).await?;
        Ok(store::events::steps::end_of(&mut self.store.read(), &sandbox.id, event).await?.unwrap_or(event))
    }

    pub async fn span(&self, actor: &Actor, sandbox: &str) -> Result<TimelineSpan> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadTimeline, sandbox).await?;
        Ok(store::events::steps::span(&mut self.store.read(), &sandbox.id).await?)
    }

    async fn running(&self, actor: &Actor, sandbox: &SandboxRow) -> Result<Vec<RunningCommand>> {
        let handle = self.supervisor.handle(&sandbox.id);
        let followed = handle.map(|handle| handle.running_commands(sees_input(actor, &sandbox.owner_id)));
        let with_output = |event_id| {
            let known = followed.iter().flatten().find(|command| command.event_id == event_id);
            RunningCommand {
                event_id,
                output: known.map(|command| command.output.clone()).unwrap_or_default(),
            }
        };
        Ok(store::events::steps::running(&mut self.store.read(), &sandbox.id)
            .await?
            .into_iter()
            .map(with_output)
            .collect())
    }

    pub(super) async fn permit_timeline<'a>(
        &'a self,
        actor: &'a Actor,
        query: &EventQuery,
    ) -> Result<Permit<'a>> {
        match &query.sandbox {
            Some(sandbox) => Ok(self.authz.permit_on(actor, Operation::ReadTimeline, sandbox).await?.0),
            None => self.authz.permit(actor, Operation::ReadTimeline).await,
        }
    }

    async fn events(&self, permit: &Permit<'_>, query: &EventQuery, brief: bool) -> Result<Page<Event>> {
        let search = query.search.as_deref().unwrap_or_default().trim();
        if search.chars().count() > SEARCH_CHARS || search.contains('\0') {
            return Err(Error::invalid(format!("A search can have {SEARCH_CHARS} characters, and no NUL.")));
        }
        let filter = store::events::Filter {
            org: &permit.actor.org,
            sandbox: permit.sandbox.as_ref(),
            label: query.label.as_ref(),
            kind: query.kind,
            by_agent: query.by_agent,
            merge_commands: query.merge_commands == Some(true),
            search,
            since: query.since,
            until: query.until,
            oldest_first: query.oldest_first == Some(true),
            cursor: parse_cursor(query.cursor.as_deref())?,
            limit: PageSize::new(query.limit)?.0,
            brief,
        };
        let Page { items, next_cursor } = store::events::list(&mut self.store.read(), &filter).await?;
        let event = |row: EventRow| row.into_event(&self.store, |owner| sees_input(permit.actor, owner));
        Ok(Page { items: items.into_iter().map(event).collect(), next_cursor })
    }
}
