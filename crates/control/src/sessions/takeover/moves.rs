//! What a person can do with control, and how everyone sees it.

use std::time::Instant;

use pols_api::{
    Contender, ControlHolder, ControlState, EventType, HandBack, HelpId, HelpStatus, SandboxId, Timestamp,
};
use pols_store as store;
use pols_store::{Transaction, events::NewEvent, sandboxes::SandboxRow};
use pols_supervisor::lease::{Lease, LeaseError, Party};

use crate::{
    Actor, Error, Result, WaitTime,
    authz::{operations::Operation, permit::Permit},
    detached::detached,
    sessions::computer::release_input,
    sessions::takeover::{Takeover, help},
};

pub enum Move {
    Take,
    /// From someone who will not hand back. A link's holder cannot.
    Seize,
    Ask,
    /// To someone who has asked.
    Pass {
        to: String,
    },
    /// With a request that came after they took control.
    Help {
        request: HelpId,
    },
    /// It also ends their private entry, and answers the request that they were helping with.
    HandBack {
        note: String,
    },
    HoldCommands(bool),
    /// An admin can also end another's.
    Private(bool),
}

impl Takeover {
    /// With a wait, it waits until no person has control.
    pub async fn control_state(&self, actor: &Actor, sandbox: &str, wait: WaitTime) -> Result<ControlState> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadControl, sandbox).await?;
        permit.wait_for(wait, || self.state_for(actor, &sandbox.id), |state| state.holder.is_none()).await
    }

    pub async fn move_control(&self, actor: &Actor, sandbox: &str, wanted: Move) -> Result<()> {
        let (takeover, actor, sandbox) = (self.clone(), actor.clone(), sandbox.to_owned());
        // A change of the lease must get its event.
        detached(async move { takeover.make_move(&actor, &sandbox, wanted).await }).await
    }

    async fn make_move(&self, actor: &Actor, sandbox: &str, wanted: Move) -> Result<()> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::MoveControl, sandbox).await?;
        if actor.is_agent() || (matches!(wanted, Move::Seize) && actor.holder().is_some()) {
            return Err(Error::forbidden(
                "Only a member who is logged in can do that. Ask for control instead.",
            ));
        }
        let others_entry = sandbox.private_entry.clone().filter(|entry| entry.holder_id != actor.identity());
        let me = Party::from(actor);
        let (operation, detail) = match (wanted, others_entry) {
            (Move::Private(false), _) => return self.end_private_entry(actor, &sandbox).await,
            (_, Some(entry)) => return Err(LeaseError::HeldBy(entry.holder_name).into()),
            (Move::Private(true), _) => return self.begin_private_entry(actor, &sandbox).await,
            (Move::HandBack { note }, _) => return self.hand_back(&permit, &sandbox, &note).await,
            (Move::Help { request }, _) => return self.help_with(&permit, &sandbox, request).await,
            (Move::Take, _) => {
                self.change_lease(&sandbox, |lease, now| lease.take(&me, false, now)).await?;
                (EventType::ControlTake, String::new())
            }
            (Move::Seize, _) => {
                let seize = |lease: &mut Lease, now| {
                    let from =
                        lease.state().holder.as_ref().map(|holder| format!("from {}", holder.party.name));
                    lease.take(&me, true, now).map(|()| from.unwrap_or_default())
                };
                (EventType::ControlTake, self.change_lease(&sandbox, seize).await?.0)
            }
            (Move::Ask, _) => {
                let ask = |lease: &mut Lease, now| {
                    lease.ask(&me, now);
                    Ok(if lease.is_held_by(&me.id) { EventType::ControlTake } else { EventType::ControlAsk })
                };
                (self.change_lease(&sandbox, ask).await?.0, String::new())
            }
            (Move::Pass { to }, _) => (
                EventType::ControlPass,
                self.change_lease(&sandbox, |lease, now| lease.pass(&me.id, &to, now)).await?.0.name,
            ),
            (Move::HoldCommands(on), _) => {
                let hold = |lease: &mut Lease, _| lease.choose(&me.id, |holder| holder.holds_commands = on);
                self.change_lease(&sandbox, hold).await?;
                (
                    if on { EventType::ControlHoldCommands } else { EventType::ControlAllowCommands },
                    String::new(),
                )
            }
        };
        self.commit_move(&permit, self.store.begin().await?, operation, &detail).await
    }

    /// Whoever gets lasting control by this change is helping with the request that is open now. Also
    /// returns the request that the holder is helping with.
    pub(super) async fn change_lease<T>(
        &self,
        sandbox: &SandboxRow,
        change: impl FnOnce(&mut Lease, Instant) -> Result<T, LeaseError>,
    ) -> Result<(T, Option<HelpId>)> {
        let handle = self.supervisor.running(sandbox)?;
        let open = self.open_help(sandbox).await?.map(|help| help.id);
        let lasting = |lease: &Lease| lease.state().holder.clone().filter(|holder| !holder.is_brief);
        handle.change_lease(|lease, now| {
            let before = lasting(lease).map(|holder| holder.party);
            let changed = change(lease, now)?;
            if let Some(holder) = lasting(lease).filter(|holder| before.as_ref() != Some(&holder.party)) {
                if lease.agent_acted_at().is_some() {
                    tokio::spawn(release_input(handle.clone()));
                }
                lease.choose(&holder.party.id, |holder| holder.help = open)?;
            }
            Ok((changed, lasting(lease).and_then(|holder| holder.help)))
        })
    }

    async fn help_with(&self, permit: &Permit<'_>, sandbox: &SandboxRow, request: HelpId) -> Result<()> {
        let (handle, mut tx) = (self.supervisor.running(sandbox)?, self.store.begin().await?);
        let open = self.open_help(sandbox).await?.filter(|open| open.id == request);
        let open =
            open.ok_or_else(|| Error::conflict("That request is no longer open. Read the present one."))?;
        handle.change_lease(|lease, _| {
            lease.choose(permit.actor.identity(), |holder| holder.help = Some(request))
        })?;
        store::leases::set_help_of_private_entry(&mut tx, &sandbox.id, &open.id).await?;
        self.commit_move(permit, tx, EventType::ControlHelp, open.id.as_str()).await
    }

    async fn hand_back(&self, permit: &Permit<'_>, sandbox: &SandboxRow, note: &str) -> Result<()> {
        let (me, note) = (
            Party::from(permit.actor),
            self.supervisor.known_masks(&sandbox.id).apply(&help::checked_note("A note", note)?),
        );
        let entry = sandbox.private_entry.clone();
        self.end_private_entry(permit.actor, sandbox).await?;
        let mut tx = self.store.begin().await?;
        let handed_back = self.supervisor.running(sandbox).and_then(|handle| {
            handle.change_lease(|lease, _| {
                let helped = lease.state().holder.as_ref().and_then(|holder| holder.help.clone());
                lease.hand_back(
                    &me.id,
                    HandBack { by: me.name.clone(), note: note.clone(), at: Timestamp::now() },
                )?;
                Ok(helped)
            })
        });
        // The end of a private entry has already ended the control of a holder who was away.
        let helped = handed_back.or_else(|error| entry.map(|entry| entry.help_id).ok_or(error))?;
        if let Some(request) = helped {
            store::help::answer(&mut tx, &request, HelpStatus::Done, &me.name, &note).await?;
        }
        self.commit_move(permit, tx, EventType::ControlHandBack, &note).await
    }

    /// Stores the lease with the event.
    async fn commit_move(
        &self,
        permit: &Permit<'_>,
        mut tx: Transaction,
        operation: EventType,
        detail: &str,
    ) -> Result<()> {
        if let Some(handle) = permit.sandbox.as_ref().and_then(|id| self.supervisor.handle(id)) {
            handle.save_lease(&mut tx).await?;
        }
        permit.commit_event(tx, NewEvent { operation, ..permit.event(detail) }).await.map(drop)
    }

    async fn state_for(&self, actor: &Actor, sandbox: &SandboxId) -> Result<ControlState> {
        let sandbox = store::sandboxes::get(&mut self.store.read(), sandbox).await?;
        let lease = self
            .supervisor
            .handle(&sandbox.id)
            .map(|handle| handle.lease().state().clone())
            .unwrap_or_default();
        let contender = |Party { id, name }| Contender { is_you: id == actor.identity(), id, name };
        let stored = sandbox.private_entry.clone().map(|entry| ControlHolder {
            person: contender(Party::from(&entry)),
            brief: false,
            holds_commands: false,
            private: true,
        });
        // What agent and helper say to each other is not for a link that shows only charts.
        let sees_desktop = Operation::ReadHelp.check(actor, Some(&sandbox.owner_id)).is_ok();
        Ok(ControlState {
            holder: lease
                .holder
                .map(|holder| ControlHolder {
                    // Its holder waits for this before they type.
                    private: holder.is_private
                        && !(holder.is_freezing && holder.party.id == actor.identity()),
                    person: contender(holder.party),
                    brief: holder.is_brief,
                    holds_commands: holder.holds_commands,
                })
                .or(stored),
            waiting: lease.waiting.into_iter().map(contender).collect(),
            agent_active: lease.agent_is_active,
            last_hand_back: lease.last_hand_back.filter(|_| sees_desktop),
            help: self.open_help(&sandbox).await?.filter(|_| sees_desktop),
            recorded: store::orgs::recording(&mut self.store.read(), &sandbox.org_id).await?.enabled,
        })
    }
}
