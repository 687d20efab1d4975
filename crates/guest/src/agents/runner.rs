//! Does what an agent's inputs ask for: its login, its code, its program, and its prompts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pols_channel::proto::guest_call::Call;
use pols_channel::proto::{AgentInputKind, Terminal};
use tokio::time::sleep;
use tonic::Status;

use super::home::Home;
use super::{Run, repository};
use crate::account::Account;
use crate::clock::now_unix_millis;
use crate::error::Result;
use crate::process::{Cgroup, Launch, Size};
use crate::terminal::{Opened, Terminals, WhileFrozen};
use crate::{lock, privacy};

/// No service can have this name.
const CGROUP: &str = "coding_agent";
const FIRST_SIZE: Size = Size { cols: 120, rows: 36 };
const POLL: Duration = Duration::from_millis(50);
/// A program that was opened without a prompt would lose what is typed before it has drawn its screen.
const START_TIME: Duration = Duration::from_secs(5);
/// An Enter that comes with a paste counts as a part of it.
const PASTE_TIME: Duration = Duration::from_millis(200);
const SCREEN_POLL: Duration = Duration::from_millis(500);
const LAST_LINES: usize = 8;

struct Runner {
    run: Arc<Run>,
    terminals: Arc<Terminals>,
    is_prepared: bool,
    running: Option<Running>,
    /// A login that has failed is tried again at the next private entry.
    has_tried_login: bool,
}

struct Running {
    opened: Opened,
    is_login: bool,
    ready_at: Instant,
    looked_at: Instant,
}

pub(super) async fn run(run: Arc<Run>, terminals: Arc<Terminals>) {
    let mut runner =
        Runner { is_prepared: run.setup.is_prepared, run, terminals, running: None, has_tried_login: false };
    // What an earlier run, or an earlier pols-guest, has left.
    runner.end_program().await;
    loop {
        if let Err(error) = runner.step().await {
            runner
                .run
                .change(|state| state.progress.fail(&format!("It could not start: {}", error.message())));
        }
        runner.wait().await;
    }
}

impl Runner {
    async fn step(&mut self) -> Result<()> {
        let run = self.run.clone();
        let is_private = privacy::is_on(&run.machine);
        self.has_tried_login &= is_private;
        if !is_private && self.running.as_ref().is_some_and(|running| running.is_login) {
            self.end_program().await;
        }
        if lock(&run.state).progress.wants_stop {
            self.end_program().await;
            run.change(|state| {
                state.progress.wants_stop = false;
                state.progress.stop();
            });
        }
        run.read_transcript();
        self.look_for_dialog();
        match &self.running {
            Some(running) if is_private || running.ready_at > Instant::now() => Ok(()),
            Some(running) => {
                self.type_next_prompt(running).await;
                Ok(())
            }
            None if lock(&run.state).progress.inputs.is_empty() => Ok(()),
            None => self.start(is_private).await,
        }
    }

    fn look_for_dialog(&mut self) {
        if let Some(running) = &mut self.running
            && running.looked_at.elapsed() > SCREEN_POLL
            && lock(&self.run.state).progress.asks_for_permission()
        {
            running.looked_at = Instant::now();
            let shows_dialog = self.run.program.shows_dialog(&running.opened.session.text());
            self.run.change(|state| state.progress.note_screen(shows_dialog));
        }
    }

    async fn wait(&mut self) {
        let is_busy = {
            let progress = &lock(&self.run.state).progress;
            self.running.is_some()
                && (progress.is_in_turn() || (progress.takes_prompt() && !progress.inputs.is_empty()))
        };
        let ended = async {
            match &mut self.running {
                Some(running) => (&mut running.opened.ended).await.unwrap_or(-1),
                None => std::future::pending().await,
            }
        };
        let code = tokio::select! {
            code = ended => code,
            () = self.run.wake_runner.notified() => return,
            () = sleep(POLL), if is_busy => return,
        };
        let Some(Running { opened, is_login, .. }) = self.running.take() else { return };
        self.end_program().await;
        if !is_login {
            let lines = opened.session.text();
            let screen = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
            let reason = format!(
                "{} ended with the exit code {code}. Its last lines:\n{screen}",
                self.run.program.title()
            );
            self.run.read_transcript();
            self.run.change(|state| state.progress.note_exit(&reason));
        }
    }

    async fn type_next_prompt(&self, running: &Running) {
        let session = &running.opened.session;
        if self.run.change(|state| std::mem::take(&mut state.progress.wants_escape)) {
            session.type_in("\x1b");
        }
        if let Some(prompt) = self.take_prompt() {
            session.type_in(&format!("\x1b[200~{prompt}\x1b[201~"));
            sleep(PASTE_TIME).await;
            session.type_in("\r");
        }
    }

    /// Also takes the requests to open its terminal.
    fn take_prompt(&self) -> Option<String> {
        self.run.change(|state| {
            let progress = &mut state.progress;
            progress.inputs.retain(|input| input.kind() == AgentInputKind::Prompt);
            let text = progress.takes_prompt().then(|| progress.inputs.pop_front())??.text;
            // The program would take it for a command of its own or of the shell, which no hook sees.
            let prompt = if text.starts_with(['/', '!']) { format!("Task: {text}") } else { text };
            progress.begin_turn(&prompt, Instant::now());
            Some(prompt)
        })
    }

    async fn start(&mut self, is_private: bool) -> Result<()> {
        let run = self.run.clone();
        let (setup, home) = (&run.setup, Home(Account::user(&run.machine)?));
        let (login, login_file) = run.program.login();
        let is_logged_out = setup.key_variable.is_empty() && home.open(login_file).is_err();
        run.change(|state| state.progress.is_logged_out = is_logged_out);
        if is_logged_out && is_private && !std::mem::replace(&mut self.has_tried_login, true) {
            // In no cgroup, so that the private entry does not freeze it.
            let arguments = login.iter().copied().map(String::from).collect();
            return self.open(self.terminals.login_shell()?, arguments, true, Instant::now());
        }
        if is_logged_out || is_private {
            return Ok(());
        }
        home.make_folder(&setup.folder)?;
        let mut launch = self.terminals.login_shell()?;
        run.program.install(&run.machine, &home, setup, &mut launch.variables)?;
        if !self.is_prepared {
            tokio::select! {
                prepared = self.prepare() => prepared?,
                () = self.until_stop_is_wanted() => {
                    run.wake_runner.notify_one();
                    return Ok(());
                }
            }
            self.is_prepared = true;
            // A private entry may have begun meanwhile.
            run.wake_runner.notify_one();
            return Ok(());
        }
        let prompt = self.take_prompt();
        let arguments = run.program.command(setup, run.conversation(&home).as_deref(), prompt.as_deref());
        let ready_at = Instant::now() + if prompt.is_some() { Duration::ZERO } else { START_TIME };
        self.open(
            Launch { cwd: setup.folder.clone().into(), cgroup: self.cgroup(), ..launch },
            arguments,
            false,
            ready_at,
        )
    }

    async fn prepare(&self) -> Result<()> {
        let Run { setup, host, .. } = &*self.run;
        if let Some(repository) = &setup.repository {
            let launch = Launch { cgroup: self.cgroup(), ..self.terminals.login_shell()? };
            repository::clone(launch, &setup.folder, repository).await?;
        }
        host.until_connected().await;
        host.call(Call::Prepared(setup.run)).await.map(drop).map_err(Status::aborted)
    }

    async fn until_stop_is_wanted(&self) {
        while !lock(&self.run.state).progress.wants_stop {
            self.run.wake_runner.notified().await;
        }
    }

    fn open(
        &mut self,
        launch: Launch,
        arguments: Vec<String>,
        is_login: bool,
        ready_at: Instant,
    ) -> Result<()> {
        let title = self.run.program.title();
        let (name, frozen) = match is_login {
            true => (format!("{title} login"), WhileFrozen::Thaw),
            false => (title.into(), WhileFrozen::DropKeys),
        };
        let terminal = Terminal { id: format!("trm-{:012x}", now_unix_millis()), name };
        let launch = Launch { program: arguments.first().cloned().unwrap_or_default(), arguments, ..launch };
        let opened = self.terminals.run(&terminal, FIRST_SIZE, launch, frozen)?;
        lock(&self.run.state).process = Some(opened.process).filter(|_| !is_login);
        self.run.machine.activity.send_modify(|state| state.agent_terminal = terminal.id);
        self.running = Some(Running { opened, is_login, ready_at, looked_at: Instant::now() });
        Ok(())
    }

    /// With all that it has started.
    async fn end_program(&mut self) {
        lock(&self.run.state).process = None;
        self.running.take().inspect(|running| running.opened.session.hang_up());
        self.run.machine.activity.send_modify(|state| state.agent_terminal.clear());
        if let Some(cgroup) = self.cgroup() {
            cgroup.kill().await;
        }
        self.run.wake_runner.notify_one();
    }

    fn cgroup(&self) -> Option<Cgroup> {
        self.run.machine.cgroups.as_ref()?.of_service(CGROUP).ok()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.running.as_ref().inspect(|running| running.opened.session.hang_up());
    }
}
