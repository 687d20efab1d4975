//! Terminals. Their shells and screens live in the guest, so they outlast viewers and the server.

use bytes::Bytes;
use futures::StreamExt;
use pols_api::{OpenTerminal, Terminal, TerminalControl, TerminalEvent, TerminalId, Timestamp, WindowSize};
use pols_channel::{
    proto,
    proto::{terminal_input::Input, terminal_output::Output},
};
use pols_store::{Store, events::NewEvent, sandboxes::SandboxRow, tokens};
use pols_supervisor::{Supervisor, guest, guest::pieces};

use crate::{
    Actor, Result,
    authz::{Authz, operations::Operation},
    sessions::session::Session,
    sharing::viewers::Viewers,
    validate,
};

const FIRST_SIZE: WindowSize = WindowSize { cols: 80, rows: 24 };

pub enum TerminalInput {
    Keys(Bytes),
    Control(TerminalControl),
}

pub enum TerminalOutput {
    Data(Bytes),
    Event(TerminalEvent),
}

#[derive(Clone)]
pub struct Terminals {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) viewers: Viewers,
}

impl Terminals {
    /// Oldest first. A sandbox that is not running has none.
    pub async fn list_terminals(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Terminal>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::WatchTerminal, sandbox).await?;
        self.terminals_of(&sandbox).await
    }

    pub async fn open_terminal(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: OpenTerminal,
    ) -> Result<Terminal> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::OpenTerminal, sandbox).await?;
        let name = match &request.name {
            Some(name) => validate::label("The terminal's name", name)?.to_owned(),
            None => unused_name(&self.terminals_of(&sandbox).await?),
        };
        let guest = self.supervisor.connection(&sandbox).await?;
        let terminal = Terminal { id: TerminalId::from_entropy(tokens::random()), name };
        let size = Some(validate::window(request.size.unwrap_or(FIRST_SIZE)));
        let by_agent = actor.key_id().is_some();
        let new =
            proto::NewTerminal { id: terminal.id.to_string(), name: terminal.name.clone(), size, by_agent };
        let opening = async move { guest::reply(guest.client().open_terminal(new)).await };
        permit.perform(opening, guest::if_done(terminal.name.clone())).await?;
        self.supervisor
            .running(&sandbox)?
            .until_reported(|report| report.terminals.contains(&terminal))
            .await;
        Ok(terminal)
    }

    pub async fn rename_terminal(
        &self,
        actor: &Actor,
        sandbox: &str,
        id: &TerminalId,
        name: &str,
    ) -> Result<Terminal> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::RenameTerminal, sandbox).await?;
        let terminal =
            Terminal { id: id.clone(), name: validate::label("The terminal's name", name)?.to_owned() };
        let renamed = proto::Terminal { id: id.to_string(), name: terminal.name.clone() };
        let mut guest = self.supervisor.connection(&sandbox).await?.client();
        let renaming = async move { guest::reply(guest.rename_terminal(renamed)).await };
        permit.perform(renaming, guest::if_done(terminal.name.clone())).await?;
        self.supervisor
            .running(&sandbox)?
            .until_reported(|report| report.terminals.contains(&terminal))
            .await;
        Ok(terminal)
    }

    pub async fn close_terminal(&self, actor: &Actor, sandbox: &str, id: &TerminalId) -> Result<()> {
        let name = self.terminal_name(&self.authz.find_for(actor, sandbox).await?, id);
        let actor = &actor.with_object(&name);
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::CloseTerminal, sandbox).await?;
        let closed = proto::TerminalRef { id: id.to_string() };
        let mut guest = self.supervisor.connection(&sandbox).await?.client();
        let closing = async move { guest::reply(guest.close_terminal(closed)).await };
        permit.perform(closing, guest::if_done(name)).await?;
        self.supervisor
            .running(&sandbox)?
            .until_reported(|report| report.terminals.iter().all(|terminal| terminal.id != *id))
            .await;
        Ok(())
    }

    /// Keys and resizes from an actor who may only watch are dropped.
    pub async fn attach_terminal(
        &self,
        actor: &Actor,
        sandbox: &str,
        id: &TerminalId,
    ) -> Result<Session<TerminalInput, TerminalOutput>> {
        let (permit, sandbox) = self
            .authz
            .permit_either(actor, [Operation::ControlTerminal, Operation::WatchTerminal], sandbox)
            .await?;
        let controls = permit.operation == Operation::ControlTerminal;
        let guest = self.supervisor.connection(&sandbox).await?;

        let name = self.terminal_name(&sandbox, id);
        let (database, first_keys) = (self.store.clone(), parking_lot::Mutex::new(Some(permit.event(&name))));
        let attach = Input::Attach(proto::TerminalRef { id: id.to_string() });
        let (input, requests) = guest::requests(vec![attach], move |input| match input {
            TerminalInput::Control(TerminalControl::Ack { bytes }) => vec![Input::AckBytes(bytes)],
            _ if !controls => vec![],
            TerminalInput::Control(TerminalControl::Resize(size)) => {
                vec![Input::Resize(validate::window(size))]
            }
            TerminalInput::Keys(data) => {
                if let Some(event) = first_keys.lock().take_if(|_| pols_channel::is_typing(&data)) {
                    database.queue_event(NewEvent { at: Timestamp::now(), ..event });
                }
                pieces(data).map(Input::Data).collect()
            }
        });
        let requests = requests.map(|input| proto::TerminalInput { input: Some(input) });
        let replies = guest::reply(guest.client().attach_terminal(requests)).await?;
        permit.record_as(Operation::WatchTerminal, &name).await?;

        let presence = self.viewers.presence(actor, &sandbox.id);
        let output = replies.filter_map(move |reply| {
            let _while_attached = &presence;
            std::future::ready(
                reply.map(|reply| reply.output.map(for_viewer)).map_err(Into::into).transpose(),
            )
        });
        Ok(Session { input, output: output.boxed(), ended: permit.watch_revocation_and_pause(&sandbox)? })
    }

    async fn terminals_of(&self, sandbox: &SandboxRow) -> Result<Vec<Terminal>> {
        Ok(self.supervisor.report(sandbox).await?.terminals)
    }

    fn terminal_name(&self, sandbox: &SandboxRow, id: &TerminalId) -> String {
        let terminals =
            self.supervisor.handle(&sandbox.id).map(|handle| handle.report().terminals).unwrap_or_default();
        terminals
            .into_iter()
            .find(|terminal| terminal.id == *id)
            .map_or_else(|| id.to_string(), |terminal| terminal.name)
    }
}

fn unused_name(taken: &[Terminal]) -> String {
    let mut names = (1..=taken.len() + 1).map(|number| format!("Terminal {number}"));
    names.find(|name| taken.iter().all(|terminal| terminal.name != *name)).unwrap_or_default()
}

fn for_viewer(output: Output) -> TerminalOutput {
    match output {
        Output::Data(data) => TerminalOutput::Data(data),
        Output::Reset(to) => TerminalOutput::Event(TerminalEvent::Reset(guest::bounded_size(to))),
        Output::Resized(to) => TerminalOutput::Event(TerminalEvent::Resized(guest::bounded_size(to))),
        Output::ExitCode(exit_code) => TerminalOutput::Event(TerminalEvent::Exit { exit_code }),
    }
}
