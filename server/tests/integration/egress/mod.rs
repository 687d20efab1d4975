//! The gateway, between real sandboxes and an internet that each test makes for itself.

mod agents;
mod clients;
mod hanging_up;
mod limits;
mod policies;
mod presets;
mod secrets;

use std::{fs, path::PathBuf};

use http::Method;
use pols_api::{EgressConnection, Page, RuntimeKind};
use rustix::thread::UnshareFlags;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Program, Request, Running, Sandbox, Server, eventually, runtime, test_file};

/// The servers of internet.py.
struct Internet {
    _servers: Running,
    folder: TempDir,
}

impl Internet {
    /// Moves the test's thread, and so all that it starts, to a host of its own on that internet.
    async fn join() -> Self {
        // The cluster's nodes reach the internet through the namespace that the tests run in.
        let network =
            if runtime() == RuntimeKind::Kubernetes { UnshareFlags::empty() } else { UnshareFlags::NEWNET };
        #[expect(unsafe_code)]
        // SAFETY: only the file table is unsafe to unshare, and it stays shared.
        unsafe { rustix::thread::unshare_unsafe(network | UnshareFlags::NEWNS) }.unwrap();
        // There, the last test's link may not have gone yet.
        Program::new("ip").args(&["link", "delete", "uplink"]).run().await;
        let folder = TempDir::new().unwrap();
        std::env::set_current_dir(&folder).unwrap();
        let script = test_file("egress/internet.sh");
        let mut servers = Program::new(script).spawn();
        servers.line_with("ready").await;
        Self { _servers: servers, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// One that trusts this internet's CA.
    async fn server(&self, flags: &[&str]) -> Server {
        Server::start_with(&[&["--egress-ca", self.path("ca.pem").to_str().unwrap()], flags].concat()).await
    }

    /// What has reached its servers: `dns`, `http` or `proxy`.
    fn seen(&self, kind: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.path("seen.jsonl")).unwrap();
        let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["kind"] == kind).collect()
    }

    /// Sorted, each once.
    fn hosts_seen(&self, kind: &str) -> Vec<String> {
        let hosts = self.seen(kind).into_iter().map(|entry| entry["host"].as_str().unwrap().to_owned());
        hosts.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The last request for a path.
    fn request(&self, path: &str) -> Value {
        let request = self.seen("http").into_iter().rfind(|entry| entry["path"] == path);
        request.unwrap_or_else(|| panic!("nobody asked for {path}"))
    }
}

async fn sandbox_under(server: &Server, policy: &str) -> Sandbox {
    create(server, json!({ "size": "small", "egress": policy })).await
}

async fn create(server: &Server, request: Value) -> Sandbox {
    let reply = server.api(Method::POST, "/sandboxes?wait_seconds=90").json(request).send().await;
    Sandbox::new(server, reply.expect(201).json())
}

fn policy_request(server: &Server, sandbox: &Sandbox, policy: &str) -> Request {
    server.api(Method::PUT, &format!("/sandboxes/{}/egress", sandbox.id)).json(json!({ "policy": policy }))
}

async fn set_policy(server: &Server, sandbox: &Sandbox, policy: &str) {
    policy_request(server, sandbox, policy).send().await.expect(200);
}

async fn connections(server: &Server, sandbox: &Sandbox) -> Vec<EgressConnection> {
    let reply =
        server.api(Method::GET, &format!("/sandboxes/{}/egress/connections", sandbox.id)).send().await;
    reply.expect(200).json::<Page<EgressConnection>>().items
}

/// The latest connection to a host and port, once it has closed.
async fn closed(server: &Server, sandbox: &Sandbox, host: &str, port: u16) -> EgressConnection {
    eventually(&format!("a closed connection to {host}:{port}"), async || {
        let mut all = connections(server, sandbox).await.into_iter();
        all.find(|each| each.host == host && each.port == port).filter(|latest| !latest.open)
    })
    .await
}

/// What `connect` gives: `connected`, or the name of its error.
async fn connect(sandbox: &Sandbox, host: &str, port: u16) -> String {
    let code = format!("socket.socket().connect_ex(('{host}', {port}))");
    sandbox
        .sh(&format!("python3 -c \"import errno, socket; print(errno.errorcode.get({code}, 'connected'))\""))
        .await
}

/// Has the browser load a page, and returns the page's HTML.
async fn browse(sandbox: &Sandbox, url: &str) -> String {
    let ran = sandbox.bash(&format!("x-www-browser --headless --dump-dom {url}")).run().await;
    // It exits with 0 when a page does not load.
    assert!(!ran.stdout.is_empty(), "{url} did not load: {}", ran.stderr);
    ran.ok()
}
