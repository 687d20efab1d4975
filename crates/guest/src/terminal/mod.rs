//! Terminals: login shells that outlive their viewers and the server.
//!
//! ```text
//! PTY -> scanner -> screen (model, answers to queries) -> each viewer's backlog -> window -> host
//!                                                      \-> tap -> host's recorder
//! ```
//!
//! A viewer that joins or falls behind gets a replay of the screen, never a log of bytes.

mod flood;
mod modes;
mod queries;
mod replay;
mod scanner;
mod screen;
mod session;
mod stand_ins;
mod tap;
mod viewer;
mod window;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pols_channel::proto::terminal_input::Input;
use pols_channel::proto::{NewTerminal, Terminal, TerminalActivity, TerminalInput, TerminalOutput};
pub use session::Session;
use tap::Tap;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tonic::{Status, Streaming};

use crate::account::{self, Account};
use crate::error::{Result, log_failure, quoted};
use crate::machine::Machine;
use crate::process::{Launch, Size};
use crate::{environment, lock, privacy};

const MAX_TERMINALS: usize = 32;
const MAX_LABEL_BYTES: usize = 512;

pub struct Terminals {
    /// Its `activity` holds the terminals' names and order, and changes only under the lock below.
    machine: Arc<Machine>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    tap: Arc<Tap>,
}

/// What typing does while a private entry has frozen a terminal's program.
#[derive(Clone, Copy, PartialEq)]
pub enum WhileFrozen {
    Thaw,
    DropKeys,
}

pub struct Opened {
    pub session: Arc<Session>,
    pub process: i32,
    /// Gives the exit code.
    pub ended: JoinHandle<i32>,
}

impl Terminals {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self { machine, sessions: Mutex::default(), tap: Arc::default() }
    }

    pub fn open(self: &Arc<Self>, NewTerminal { id, name, size, by_agent }: NewTerminal) -> Result<Terminal> {
        if by_agent {
            privacy::refuse_during_entry(&self.machine)?;
        }
        let terminal = checked(Terminal { id, name })?;
        let cgroup = by_agent.then(|| self.machine.new_cgroup()).flatten();
        let launch = Launch { cgroup, ..self.login_shell()? };
        self.run(&terminal, size.unwrap_or_default().into(), launch, WhileFrozen::Thaw).map(|_| terminal)
    }

    pub fn run(
        self: &Arc<Self>,
        terminal: &Terminal,
        size: Size,
        launch: Launch,
        frozen: WhileFrozen,
    ) -> Result<Opened> {
        let mut sessions = lock(&self.sessions);
        if sessions.contains_key(&terminal.id) {
            return Err(Status::already_exists(format!(
                "there is already a terminal {}",
                quoted(&terminal.id)
            )));
        }
        if sessions.len() >= MAX_TERMINALS {
            return Err(Status::resource_exhausted(format!(
                "a sandbox has at most {MAX_TERMINALS} terminals; close one first"
            )));
        }
        let group = launch.cgroup.as_ref().map(|cgroup| cgroup.path().to_owned());
        let (shell, streams) = launch.on_pty(size)?;
        let process = shell.id();
        let machine = self.machine.clone();
        let admits_keys = move || {
            let (machine, group) = (machine.clone(), group.clone());
            async move {
                if frozen == WhileFrozen::DropKeys {
                    return !privacy::is_on(&machine);
                }
                if let Some(group) = group {
                    log_failure(privacy::thaw_early(&machine, &group).await);
                }
                true
            }
        };
        let (session, running) =
            Session::start(shell, streams.output, size, self.tap.feed(&terminal.id), admits_keys);
        sessions.insert(terminal.id.clone(), session.clone());
        self.machine.activity.send_modify(|state| state.terminals.push(terminal.clone()));
        let (terminals, id, opened) = (self.clone(), terminal.id.clone(), session.clone());
        let ended = tokio::spawn(async move {
            // A task of its own, so that even a panic in it ends the terminal properly.
            let exit_code = tokio::spawn(running).await.unwrap_or(255);
            terminals.forget(&id, &session);
            session.finish(exit_code);
            exit_code
        });
        Ok(Opened { session: opened, process, ended })
    }

    pub fn login_shell(&self) -> Result<Launch> {
        let account = Account::user(&self.machine)?;
        let program = account.shell.display().to_string();
        let arguments = vec![format!("-{}", account.shell.file_name().unwrap_or_default().display())];
        let mut variables = environment::for_account(&self.machine, &account);
        variables.insert("TERM".into(), "xterm-256color".into());
        variables.insert("COLORTERM".into(), "truecolor".into());
        let cwd = account::working_directory(&self.machine);
        Ok(Launch { program, arguments, variables, account, cwd, cgroup: None })
    }

    pub fn rename(&self, terminal: Terminal) -> Result<Terminal> {
        let terminal = checked(terminal)?;
        let sessions = lock(&self.sessions);
        sessions.get(&terminal.id).ok_or_else(|| missing(&terminal.id))?;
        self.machine.activity.send_modify(|state| {
            state
                .terminals
                .iter_mut()
                .filter(|old| old.id == terminal.id)
                .for_each(|old| old.clone_from(&terminal));
        });
        Ok(terminal)
    }

    pub fn close(&self, id: &str) -> Result<()> {
        let session = self.find(id)?;
        self.forget(id, &session);
        session.hang_up();
        Ok(())
    }

    pub async fn attach(
        &self,
        mut input: Streaming<TerminalInput>,
    ) -> Result<mpsc::Receiver<Result<TerminalOutput>>> {
        let Some(Input::Attach(terminal)) = input.message().await?.and_then(|first| first.input) else {
            return Err(Status::invalid_argument("the first message must be attach"));
        };
        self.find(&terminal.id)?.attach(input)
    }

    pub fn record(&self) -> mpsc::Receiver<Result<TerminalActivity>> {
        self.tap.record(self.machine.clone())
    }

    fn find(&self, id: &str) -> Result<Arc<Session>> {
        lock(&self.sessions).get(id).cloned().ok_or_else(|| missing(id))
    }

    /// By the time that a closed terminal's shell ends, its id may belong to a new one.
    fn forget(&self, id: &str, session: &Arc<Session>) {
        let mut sessions = lock(&self.sessions);
        if sessions.get(id).is_some_and(|listed| Arc::ptr_eq(listed, session)) {
            sessions.remove(id);
            self.machine.activity.send_modify(|state| state.terminals.retain(|terminal| terminal.id != id));
        }
    }
}

fn checked(terminal: Terminal) -> Result<Terminal> {
    if terminal.id.len().max(terminal.name.len()) > MAX_LABEL_BYTES {
        return Err(Status::invalid_argument(format!(
            "a terminal's name is at most {MAX_LABEL_BYTES} bytes"
        )));
    }
    Ok(terminal)
}

fn missing(id: &str) -> Status {
    Status::not_found(format!("there is no terminal {}; its shell may have exited", quoted(id)))
}
