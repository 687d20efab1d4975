//! What a person can do with control, and how everyone sees it.

use std::time::Instant;

use pols_api::{
    Contender, ControlHolder, ControlState, ErrorCode, HandBack, HelpId, HelpStatus, SandboxId, Timestamp,
};

use super::{
    desk::party,
    help,
    lease::{Foul, Lease, Party},
};
use crate::{
    Actor, Control, Error, Patience, Result,
    access::{Operation, Permit},
    recording,
    sandboxes::{self, SandboxRow},
    store::run_each,
    timeline::Entry,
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

impl Control {
    /// With patience, it waits until no person has control.
    pub async fn control_state(
        &self,
        actor: &Actor,
        sandbox: &str,
        patience: Patience,
    ) -> Result<ControlState> {
        let (permit, sandbox) = self.permit_on(actor, Operation::ReadControl, sandbox).await?;
        self.wait_for(
            &permit,
            patience,
            || self.state_for(actor, &sandbox.id),
            |state| state.holder.is_none(),
        )
        .await
    }

    pub async fn move_control(&self, actor: &Actor, sandbox: &str, wanted: Move) -> Result<()> {
        let sandbox = sandbox.to_owned();
        self.detached(actor, async move |control, actor| control.make_move(&actor, &sandbox, wanted).await)
            .await
    }

    pub(crate) fn forget_hand_back_note(&self, sandbox: &SandboxId, note: &str) {
        self.live.get(sandbox).inspect(|live| live.lease.send_modify(|lease| lease.forget_note(note)));
    }

    async fn make_move(&self, actor: &Actor, sandbox: &str, wanted: Move) -> Result<()> {
        let (permit, sandbox) = self.permit_on(actor, Operation::MoveControl, sandbox).await?;
        if actor.key_id().is_some() || (matches!(wanted, Move::Seize) && actor.holder().is_some()) {
            return Err(Error::forbidden(
                "Only a member who is logged in can do that. Ask for control instead.",
            ));
        }
        let others_entry = sandbox.private_entry().filter(|entry| !entry.is_held_by(actor));
        let me = party(actor);
        let (operation, detail) = match (wanted, others_entry) {
            (Move::Private(false), _) => return self.end_private_entry(actor, &sandbox).await,
            (_, Some(entry)) => return Err(Foul::HeldBy(entry.holder_name).into()),
            (Move::Private(true), _) => return self.begin_private_entry(actor, &sandbox).await,
            (Move::HandBack { note }, _) => return self.hand_back(&permit, &sandbox, &note).await,
            (Move::Help { request }, _) => return self.help_with(&permit, &sandbox, request).await,
            (Move::Take, _) => {
                self.change_lease(&sandbox, |lease, now| lease.take(&me, false, now)).await?;
                ("control.take", String::new())
            }
            (Move::Seize, _) => {
                let seize = |lease: &mut Lease, now| {
                    let from =
                        lease.standing().holder.as_ref().map(|holder| format!("from {}", holder.party.name));
                    lease.take(&me, true, now).map(|()| from.unwrap_or_default())
                };
                ("control.take", self.change_lease(&sandbox, seize).await?.0)
            }
            (Move::Ask, _) => {
                let ask = |lease: &mut Lease, now| {
                    lease.ask(&me, now);
                    Ok(if lease.is_held_by(&me.id) { "control.take" } else { "control.ask" })
                };
                (self.change_lease(&sandbox, ask).await?.0, String::new())
            }
            (Move::Pass { to }, _) => (
                "control.pass",
                self.change_lease(&sandbox, |lease, now| lease.pass(&me.id, &to, now)).await?.0.name,
            ),
            (Move::HoldCommands(on), _) => {
                let hold = |lease: &mut Lease, _| lease.choose(&me.id, |holder| holder.holds_commands = on);
                self.change_lease(&sandbox, hold).await?;
                (if on { "control.hold_commands" } else { "control.allow_commands" }, String::new())
            }
        };
        permit.commit_entry(self.store.begin().await?, entry_of(&permit, operation, &detail)).await.map(drop)
    }

    /// Whoever gets lasting control by this change is helping with the request that is open now. Also
    /// returns the request that the holder is helping with.
    pub(super) async fn change_lease<T>(
        &self,
        sandbox: &SandboxRow,
        change: impl FnOnce(&mut Lease, Instant) -> Result<T, Foul>,
    ) -> Result<(T, Option<HelpId>)> {
        let desk = self.desk(sandbox)?;
        let open = self.open_help(&sandbox.org_id, Some(&sandbox.id)).await?.pop().map(|help| help.id);
        let lasting = |lease: &Lease| lease.standing().holder.clone().filter(|holder| !holder.is_brief);
        desk.change(|lease, now| {
            let before = lasting(lease).map(|holder| holder.party);
            let changed = change(lease, now)?;
            if let Some(holder) = lasting(lease).filter(|holder| before.as_ref() != Some(&holder.party)) {
                lease.choose(&holder.party.id, |holder| holder.help = open)?;
            }
            Ok((changed, lasting(lease).and_then(|holder| holder.help)))
        })
    }

    async fn help_with(&self, permit: &Permit<'_>, sandbox: &SandboxRow, request: HelpId) -> Result<()> {
        let (desk, mut transaction) = (self.desk(sandbox)?, self.store.begin().await?);
        let open =
            self.open_help(&sandbox.org_id, Some(&sandbox.id)).await?.pop().filter(|open| open.id == request);
        let open =
            open.ok_or_else(|| Error::conflict("That request is no longer open. Read the present one."))?;
        desk.change(|lease, _| lease.choose(permit.actor.identity(), |holder| holder.help = Some(request)))?;
        let update = ["UPDATE private_entries SET help_id = $2 WHERE sandbox_id = $1"];
        run_each(&mut transaction, &update, &[sandbox.id.as_str(), open.id.as_str()]).await?;
        permit.commit_entry(transaction, entry_of(permit, "control.help", open.id.as_str())).await.map(drop)
    }

    async fn hand_back(&self, permit: &Permit<'_>, sandbox: &SandboxRow, note: &str) -> Result<()> {
        let (me, note) =
            (party(permit.actor), self.masked(&sandbox.id, &help::checked_note("A note", note)?));
        let entry = sandbox.private_entry();
        self.end_private_entry(permit.actor, sandbox).await?;
        let mut transaction = self.store.begin().await?;
        let handed_back = self.desk(sandbox).and_then(|desk| {
            desk.change(|lease, _| {
                let helped = lease.standing().holder.as_ref().and_then(|holder| holder.help.clone());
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
            help::answer(&mut transaction, &request, HelpStatus::Done, &me.name, &note).await?;
        }
        permit.commit_entry(transaction, entry_of(permit, "control.hand_back", &note)).await.map(drop)
    }

    async fn state_for(&self, actor: &Actor, sandbox: &SandboxId) -> Result<ControlState> {
        let sandbox = sandboxes::load(self.store.read(), sandbox).await?;
        let standing =
            self.live.get(&sandbox.id).map(|live| live.lease.borrow().standing().clone()).unwrap_or_default();
        let contender = |Party { id, name }| Contender { is_you: id == actor.identity(), id, name };
        let stored = sandbox.private_entry().map(|entry| ControlHolder {
            person: contender(entry.party()),
            brief: false,
            holds_commands: false,
            private: true,
        });
        // What agent and helper say to each other is not for a link that shows only charts.
        let sees_desktop = Operation::ReadHelp.check(actor, Some(&sandbox.owner_id)).is_ok();
        Ok(ControlState {
            holder: standing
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
            waiting: standing.waiting.into_iter().map(contender).collect(),
            agent_active: standing.agent_is_active,
            last_hand_back: standing.last_hand_back.filter(|_| sees_desktop),
            help: self.open_help(&sandbox.org_id, Some(&sandbox.id)).await?.pop().filter(|_| sees_desktop),
            recorded: recording::settings_of(self.store.read(), &sandbox.org_id).await?.enabled,
        })
    }
}

fn entry_of(permit: &Permit<'_>, operation: &str, detail: &str) -> Entry {
    Entry { operation: operation.to_owned(), ..permit.entry(detail) }
}

impl From<Foul> for Error {
    fn from(foul: Foul) -> Self {
        match foul {
            Foul::HeldBy(name) => {
                Self::new(ErrorCode::HumanInControl, format!("{name} has control. Ask them for it."))
            }
            Foul::NotHolder => Self::conflict("You no longer have control. Take it first."),
            Foul::StillPrivate => Self::conflict("Your private entry is still on. End it first."),
            Foul::NotWaiting => Self::conflict("They are no longer asking for control."),
        }
    }
}
