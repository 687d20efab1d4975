//! The desktop's Chrome, with DevTools.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use pols_channel::DEVTOOLS_PORT;
use pols_channel::proto::Browser;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use crate::account::Account;
use crate::environment::{self, Variables};
use crate::error::Result;
use crate::machine::Machine;
use crate::process::{Launch, Process};

/// Chrome refuses DevTools on its default profile. The image's browser.sh has the same profile and port.
const PROFILE: &str = ".config/pols-browser";
const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);
const MAX_REPLY_BYTES: u64 = 16 << 10;

pub async fn open(machine: &Machine, urls: &[&str]) -> Result<Browser> {
    let opening = async {
        if let Some(browser) = find().await? {
            if !urls.is_empty() {
                // It hands them to the running one, and exits.
                launch(machine, urls)?.wait().await;
            }
            return Ok(browser);
        }
        let mut process = launch(machine, if urls.is_empty() { &["about:blank"] } else { urls })?;
        let (exited, exit) = watch::channel(None);
        tokio::spawn(async move { exited.send_replace(Some(process.wait().await)) });
        loop {
            sleep(POLL).await;
            let exit = *exit.borrow();
            if let Some(browser) = find().await? {
                return Ok(browser);
            }
            // With zero, it has handed over to one that is still starting.
            if let Some(code) = exit.filter(|code| *code != 0) {
                return Err(Status::unavailable(format!(
                    "the browser exited with code {code}; run x-www-browser in the sandbox to see why"
                )));
            }
        }
    };
    let late = || {
        Status::deadline_exceeded(format!(
            "the browser did not answer on port {DEVTOOLS_PORT} in time; close any that is open, and try again"
        ))
    };
    timeout(START_TIMEOUT, opening).await.map_err(|_| late())?
}

fn launch(machine: &Machine, urls: &[&str]) -> Result<Process> {
    let account = Account::user(machine)?;
    let program = "x-www-browser".to_owned();
    let mut arguments = vec![
        program.clone(),
        format!("--remote-debugging-port={DEVTOOLS_PORT}"),
        format!("--user-data-dir={}", account.home.join(PROFILE).display()),
        "--".into(),
    ];
    arguments.extend(urls.iter().map(ToString::to_string));
    let inherited =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut variables: Variables = inherited.chain(environment::for_account(machine, &account)).collect();
    // As when the panel starts it. It would otherwise wait for the user's service manager to start.
    variables.remove("XDG_RUNTIME_DIR");
    let cwd = account.home.clone();
    Launch { program, arguments, variables, account, cwd, cgroup: None }.detached().map_err(|status| {
        match status.code() {
            Code::NotFound => {
                Status::failed_precondition(format!("this sandbox has no browser: {}", status.message()))
            }
            _ => status,
        }
    })
}

async fn find() -> Result<Option<Browser>> {
    let Ok(mut stream) = TcpStream::connect((Ipv4Addr::LOCALHOST, DEVTOOLS_PORT)).await else {
        return Ok(None);
    };
    let _ =
        stream.write_all(b"GET /json/version HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await;
    // Chrome keeps the connection open regardless, so the reply ends with its JSON.
    let (mut stream, mut reply) = (stream.take(MAX_REPLY_BYTES), Vec::new());
    while !reply.contains(&b'}') && stream.read_buf(&mut reply).await.is_ok_and(|length| length > 0) {}
    let reply = String::from_utf8_lossy(&reply);
    let path = reply.find("/devtools/browser/").and_then(|start| reply[start..].split('"').next());
    match path.filter(|_| !reply.contains("HeadlessChrome")) {
        Some(path) => Ok(Some(Browser { port: DEVTOOLS_PORT.into(), websocket_path: path.into() })),
        // One that is just closing.
        None if reply.is_empty() => Ok(None),
        None => Err(Status::failed_precondition(format!(
            "something other than the desktop's browser listens on port {DEVTOOLS_PORT}; stop it first"
        ))),
    }
}

/// On a copied disk the locks name another host, and Chrome would refuse to start.
pub fn unlock_browser_profiles(machine: &Machine) {
    let Ok(user) = Account::user(machine) else { return };
    for profile in [PROFILE, ".config/chromium", ".config/google-chrome"] {
        for lock in ["SingletonLock", "SingletonSocket", "SingletonCookie"] {
            let _ = user.acting(|| fs::remove_file(user.home.join(profile).join(lock)));
        }
    }
}
