//! The real `claude` and `codex`, with scripted models behind the gateway.

mod code;
mod inside;
mod policy;
mod states;
mod work;

use std::{fs, path::PathBuf};

use pols_api::{Agent, AgentKind, AgentState};
use serde_json::Value;

use super::Internet;
use crate::harness::{Program, Sandbox, Server, eventually};

const KEY: &str = "sk-the-real-model-key-51c9";
const GIT_TOKEN: &str = "the-real-git-token";
const SHOP: &str = "https://github.com/acme/shop.git";
const CART: &str = "def total(prices):\n    return 0\n";

struct Lab {
    server: Server,
    internet: Internet,
}

impl Lab {
    /// The vault has both models' keys, and github.com has `SHOP`.
    async fn start(scripts: Value) -> Self {
        let lab = Self::without_keys(scripts).await;
        for kind in AgentKind::ALL {
            lab.bind(kind.facts().key_names[0], kind.facts().api_host, KEY).await;
        }
        lab
    }

    async fn without_keys(scripts: Value) -> Self {
        let internet = Internet::join().await;
        fs::write(internet.path("scripts.json"), scripts.to_string()).unwrap();
        let lab = Self { server: internet.server(&[]).await, internet };
        fs::create_dir(lab.checkout()).unwrap();
        fs::write(lab.checkout().join("cart.py"), CART).unwrap();
        let copies = "for name in shop private; do git clone -q --bare . $REPOSITORIES/$name.git; done";
        lab.local(&format!(
            "git init -q -b main; echo '*.secret' >.gitignore; git add .; git commit -qm Start; {copies}"
        ))
        .await;
        lab
    }

    async fn bind(&self, name: &str, host: &str, value: &str) {
        self.server.pols(&["vault", "set", name, "--kind", "bound", "--host", host]).stdin(value).ok().await;
    }

    /// The user's own copy of `SHOP`.
    fn checkout(&self) -> PathBuf {
        self.server.path("shop")
    }

    /// Runs a script there, with `pols` on the PATH.
    async fn local(&self, script: &str) -> String {
        self.local_program(script).ok().await
    }

    fn local_program(&self, script: &str) -> Program {
        let mut program = self.server.program("bash").in_folder(self.checkout());
        for who in ["AUTHOR", "COMMITTER"] {
            program = program
                .env(&format!("GIT_{who}_NAME"), "Owner")
                .env(&format!("GIT_{who}_EMAIL"), "owner@example.com");
        }
        let script = format!("PATH={}:$PATH; {script}", self.server.binary.parent().unwrap().display());
        program
            .env("REPOSITORIES", self.internet.path("repositories"))
            .args(&["-eo", "pipefail", "-c", &script])
    }

    fn start_command(&self, kind: AgentKind, args: &[&str]) -> Program {
        self.server.pols(&["agent", "start", kind.as_str(), "--size", "small"]).args(args)
    }

    async fn agent(&self, kind: AgentKind, args: &[&str]) -> Sandbox {
        self.sandbox_of(&self.start_command(kind, args).json().await)
    }

    fn sandbox_of(&self, agent: &Agent) -> Sandbox {
        Sandbox::with_id(&self.server, agent.sandbox_id.as_str())
    }

    /// The requests that have reached the agent's model.
    fn model_requests(&self, kind: AgentKind) -> Vec<Value> {
        let is_for_model =
            |request: &Value| ["/v1/messages", "/v1/responses"].iter().any(|path| request["path"] == *path);
        self.internet
            .seen("http")
            .into_iter()
            .filter(|request| request["host"] == kind.facts().api_host && is_for_model(request))
            .collect()
    }
}

/// Waits until it is not working, and checks its state and the exit code for that.
async fn settles(sandbox: &Sandbox, state: AgentState) -> Agent {
    let ran = sandbox.pols_in("agent", "wait").args(&["--json"]).run().await;
    let agent: Agent = serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    assert_eq!(agent.state, state, "{}\n{:#?}", agent.detail, steps(sandbox).await);
    assert_eq!(
        ran.code,
        [AgentState::Done, AgentState::Failed, AgentState::NeedsYou]
            .iter()
            .position(|known| *known == state)
            .unwrap() as i32
    );
    agent
}

async fn now(sandbox: &Sandbox) -> Agent {
    let all: Vec<Agent> = sandbox.cli().args(&["agent", "ls"]).json().await;
    all.into_iter().find(|agent| agent.sandbox_id.as_str() == sandbox.id).unwrap()
}

async fn reaches(sandbox: &Sandbox, state: AgentState) -> Agent {
    eventually(&format!("the agent to be {state}"), async || {
        Some(now(sandbox).await).filter(|agent| agent.state == state)
    })
    .await
}

async fn send(sandbox: &Sandbox, text: &str) {
    sandbox.pols_in("agent", "send").args(&["--", text]).ok().await;
}

/// What the agent was told and has done, each as its operation and detail.
async fn steps(sandbox: &Sandbox) -> Vec<String> {
    let events = sandbox
        .events()
        .await
        .into_iter()
        .filter(|event| event.reported || event.operation.starts_with("agent."));
    events.map(|event| format!("{} {}", event.operation, event.detail)).collect()
}

/// The sandbox's root reads every file outside /usr, and every process's variables.
async fn files_with(sandbox: &Sandbox, text: &str) -> String {
    // Given on stdin, so that the search does not find itself.
    let search = "cat >/dev/shm/sought; sudo find /etc /run /home /root /tmp /var/log /var/lib/pols /proc/[0-9]*/environ \
                  -xdev -type f -exec grep -lsFf /dev/shm/sought {} +";
    sandbox.bash(search).stdin(text).run().await.text()
}

async fn manager_key(server: &Server) -> String {
    server.form_value(&server.log_in().await, "create_key", &[("name", "admin"), ("access", "manage")]).await
}

async fn key_with_rules(server: &Server, rules: &str) -> String {
    let request = server.api(http::Method::POST, "/keys").bearer(&manager_key(server).await);
    let made: Value =
        request.json(serde_json::json!({ "name": "bound", "rules": rules })).send().await.expect(201).json();
    made["secret"].as_str().unwrap().to_owned()
}
