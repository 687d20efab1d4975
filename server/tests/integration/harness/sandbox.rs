use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use pols_api::{Event, Status};

use super::{Program, Server, eventually, host, until};

/// A sandbox to run things in. It does not borrow its server, which a test may restart.
pub struct Sandbox {
    pub id: String,
    pols: OsString,
    env: Vec<(String, OsString)>,
}

impl Sandbox {
    pub fn new(server: &Server, sandbox: pols_api::Sandbox) -> Self {
        Self::with_id(server, sandbox.id.as_str())
    }

    pub fn with_id(server: &Server, id: &str) -> Self {
        let pols = server.pols(&[]).command;
        let env = pols.get_envs().map(|(name, value)| (name.display().to_string(), value.unwrap().into()));
        Self { id: id.to_owned(), pols: pols.get_program().into(), env: env.collect() }
    }

    /// `pols SUBCOMMAND ID`.
    pub fn pols(&self, subcommand: &str) -> Program {
        self.cli().args(&[subcommand, &self.id])
    }

    /// `pols GROUP SUBCOMMAND ID`.
    pub fn pols_in(&self, group: &str, subcommand: &str) -> Program {
        self.cli().args(&[group, subcommand, &self.id])
    }

    pub fn cli(&self) -> Program {
        let program = Program::new(&self.pols);
        self.env.iter().fold(program, |program, (name, value)| program.env(name, value))
    }

    /// `pols exec ID ARGS`.
    pub fn exec(&self, args: &[impl AsRef<OsStr>]) -> Program {
        self.pols("exec").args(args)
    }

    pub fn bash(&self, script: &str) -> Program {
        self.exec(&["--", "bash", "-c", script])
    }

    /// The output of a script in which every command must succeed.
    pub async fn sh(&self, script: &str) -> String {
        self.exec(&["--", "bash", "-ec", script]).ok().await
    }

    /// Waits until a script succeeds.
    pub async fn until(&self, script: &str) {
        until(script, async || self.bash(script).run().await.code == 0).await;
    }

    pub async fn write(&self, path: &str, content: &str) {
        self.bash(&format!("cat > {path}")).stdin(content).ok().await;
    }

    /// Starts a command that outlives this call.
    pub async fn launch(&self, command: &str) {
        self.sh(&format!("setsid {command} >>/tmp/launched.log 2>&1 </dev/null &")).await;
    }

    /// Waits until the sandbox has this status.
    pub async fn reaches(&self, status: Status) -> pols_api::Sandbox {
        eventually(&format!("the sandbox to be {status}"), async || {
            Some(self.state().await).filter(|now| now.status == status)
        })
        .await
    }

    /// The first of these files that any of the sandbox's cgroups has; v1 and v2 name them differently.
    pub fn cgroup_file(&self, names: &[&str]) -> PathBuf {
        let folders = host::cgroups_named(&self.id);
        let mut files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        files.find(|file| file.exists()).unwrap()
    }

    /// Its timeline, oldest first.
    pub async fn events(&self) -> Vec<Event> {
        self.pols("events").args(&["--limit", "500"]).json().await
    }

    /// Waits for an event whose detail or notices hold `part`, and returns the latest such.
    pub async fn event(&self, operation: &str, part: &str) -> Event {
        let is_it = |event: &Event| {
            event.operation == operation
                && event.notices.iter().chain([&event.detail]).any(|text| text.contains(part))
        };
        eventually(&format!("a {operation} with {part:?}"), async || {
            self.events().await.into_iter().rfind(is_it)
        })
        .await
    }

    pub async fn state(&self) -> pols_api::Sandbox {
        self.pols("get").json().await
    }
}
