//! Terminals. Their shells and screens live in the guest, so they outlast viewers and the server.

use bytes::Bytes;
use futures::StreamExt;
use pols_api::{
    OpenTerminal, Terminal, TerminalControl, TerminalEvent, TerminalId, Timestamp, WindowSize, limits,
};
use pols_channel::proto::{self, terminal_input::Input, terminal_output::Output};

use crate::{
    Actor, Control, Result, Session,
    access::Operation,
    guest::{self, pieces},
    sandboxes::SandboxRow,
    secrets,
    timeline::Entry,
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

impl Control {
    /// Oldest first. A sandbox that is not running has none.
    pub async fn list_terminals(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Terminal>> {
        let (_, sandbox) = self.permit_on(actor, Operation::WatchTerminal, sandbox).await?;
        self.terminals_of(&sandbox).await
    }

    pub async fn open_terminal(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: OpenTerminal,
    ) -> Result<Terminal> {
        let (permit, sandbox) = self.permit_on(actor, Operation::OpenTerminal, sandbox).await?;
        let name = match &request.name {
            Some(name) => validate::label("The terminal's name", name)?.to_owned(),
            None => unused_name(&self.terminals_of(&sandbox).await?),
        };
        let guest = self.guest(&sandbox).await?;
        let terminal = Terminal { id: TerminalId::from_entropy(secrets::random()?), name };
        let size = Some(validate::window(request.size.unwrap_or(FIRST_SIZE)));
        let by_agent = actor.key_id().is_some();
        let new =
            proto::NewTerminal { id: terminal.id.to_string(), name: terminal.name.clone(), size, by_agent };
        let opening = async move { guest::reply(guest.client().open_terminal(new)).await };
        permit.perform(opening, guest::if_done(terminal.name.clone())).await?;
        self.until_reported(&sandbox, |report| report.terminals.contains(&terminal)).await;
        Ok(terminal)
    }

    pub async fn rename_terminal(
        &self,
        actor: &Actor,
        sandbox: &str,
        id: &TerminalId,
        name: &str,
    ) -> Result<Terminal> {
        let (permit, sandbox) = self.permit_on(actor, Operation::RenameTerminal, sandbox).await?;
        let terminal =
            Terminal { id: id.clone(), name: validate::label("The terminal's name", name)?.to_owned() };
        let renamed = proto::Terminal { id: id.to_string(), name: terminal.name.clone() };
        let mut guest = self.guest(&sandbox).await?.client();
        let renaming = async move { guest::reply(guest.rename_terminal(renamed)).await };
        permit.perform(renaming, guest::if_done(terminal.name.clone())).await?;
        self.until_reported(&sandbox, |report| report.terminals.contains(&terminal)).await;
        Ok(terminal)
    }

    pub async fn close_terminal(&self, actor: &Actor, sandbox: &str, id: &TerminalId) -> Result<()> {
        let name = self.terminal_name(&self.find_for(actor, sandbox).await?, id);
        let actor = &actor.about(&name);
        let (permit, sandbox) = self.permit_on(actor, Operation::CloseTerminal, sandbox).await?;
        let closed = proto::TerminalRef { id: id.to_string() };
        let mut guest = self.guest(&sandbox).await?.client();
        let closing = async move { guest::reply(guest.close_terminal(closed)).await };
        permit.perform(closing, guest::if_done(name)).await?;
        self.until_reported(&sandbox, |report| report.terminals.iter().all(|terminal| terminal.id != *id))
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
            .permit_either(actor, [Operation::ControlTerminal, Operation::WatchTerminal], sandbox)
            .await?;
        let controls = permit.operation == Operation::ControlTerminal;
        let guest = self.guest(&sandbox).await?;

        let name = self.terminal_name(&sandbox, id);
        let (control, first_keys) = (self.clone(), parking_lot::Mutex::new(Some(permit.entry(&name))));
        let attach = Input::Attach(proto::TerminalRef { id: id.to_string() });
        let (input, requests) = guest::requests(vec![attach], move |input| match input {
            TerminalInput::Control(TerminalControl::Ack { bytes }) => vec![Input::AckBytes(bytes)],
            _ if !controls => vec![],
            TerminalInput::Control(TerminalControl::Resize(size)) => {
                vec![Input::Resize(validate::window(size))]
            }
            TerminalInput::Keys(data) => {
                if let Some(entry) = first_keys.lock().take_if(|_| pols_channel::is_typing(&data)) {
                    control.note(Entry { at: Timestamp::now(), ..entry });
                }
                pieces(data).map(Input::Data).collect()
            }
        });
        let requests = requests.map(|input| proto::TerminalInput { input: Some(input) });
        let replies = guest::reply(guest.client().attach_terminal(requests)).await?;
        permit.record_as(Operation::WatchTerminal, &name).await?;

        let presence = self.presence(actor, &sandbox.id);
        let output = replies.filter_map(move |reply| {
            let _while_attached = &presence;
            std::future::ready(
                reply.map(|reply| reply.output.map(for_viewer)).map_err(Into::into).transpose(),
            )
        });
        Ok(Session { input, output: output.boxed(), ended: self.tether(&permit)? })
    }

    async fn terminals_of(&self, sandbox: &SandboxRow) -> Result<Vec<Terminal>> {
        self.reported(sandbox, |report| report.terminals.clone()).await
    }

    fn terminal_name(&self, sandbox: &SandboxRow, id: &TerminalId) -> String {
        self.live.read(&sandbox.id, |observed| {
            let terminal = observed.guest.terminals.iter().find(|terminal| terminal.id == *id);
            terminal.map_or_else(|| id.to_string(), |terminal| terminal.name.clone())
        })
    }
}

fn unused_name(taken: &[Terminal]) -> String {
    let mut names = (1..=taken.len() + 1).map(|number| format!("Terminal {number}"));
    names.find(|name| taken.iter().all(|terminal| terminal.name != *name)).unwrap_or_default()
}

/// A viewer allocates a screen of whatever size it is told.
pub(crate) fn bounded_size(size: proto::WindowSize) -> WindowSize {
    let side =
        |cells: u32| u16::try_from(cells).unwrap_or(u16::MAX).clamp(1, limits::TERMINAL_MAX_CELLS_A_SIDE);
    WindowSize { cols: side(size.cols), rows: side(size.rows) }
}

fn for_viewer(output: Output) -> TerminalOutput {
    match output {
        Output::Data(data) => TerminalOutput::Data(data),
        Output::Reset(to) => TerminalOutput::Event(TerminalEvent::Reset(bounded_size(to))),
        Output::Resized(to) => TerminalOutput::Event(TerminalEvent::Resized(bounded_size(to))),
        Output::ExitCode(exit_code) => TerminalOutput::Event(TerminalEvent::Exit { exit_code }),
    }
}
