use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pols_channel::proto::exec_input::Input;
use pols_channel::proto::exec_output::Output;
use pols_channel::proto::*;
use pols_channel::{Client, Connection};
use pols_guest::Agent;
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

/// Nobody's on an ordinary machine.
pub const UID: u32 = 61_000;
pub const EXTRA_GID: u32 = 61_001;
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub struct Guest {
    pub connection: Connection,
    pub home: PathBuf,
    agent: Arc<Agent>,
    root: TempDir,
}

impl Guest {
    pub async fn new() -> Self {
        assert!(rustix::process::geteuid().is_root(), "these tests need root");
        let root = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
        let agent = Arc::new(Agent::beneath(root.path().into()));
        let guest =
            Self { connection: connect(&agent).await, home: root.path().join("home/user"), agent, root };
        fs::create_dir_all(&guest.home).unwrap();
        chown(&guest.home, Some(UID), Some(UID)).unwrap();
        guest.put("etc/group", format!("user:x:{UID}:\ndocker:x:{EXTRA_GID}:other,user\nstaff:x:50:users\n"));
        guest.set_shell("/bin/sh");
        guest
    }

    pub fn set_shell(&self, shell: &str) {
        let home = self.home.display();
        self.put("etc/passwd", format!("root:x:0:0::/root:/bin/sh\nuser:x:{UID}:{UID}::{home}:{shell}\n"));
    }

    /// As when the server restarts.
    pub async fn reconnect(&mut self) {
        self.connection.close();
        self.connection = connect(&self.agent).await;
    }

    pub fn client(&self) -> Client {
        self.connection.client()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn put(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn get(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub async fn start(&self, start: ExecStart) -> Result<Running, Status> {
        Running::start(&self.connection, start).await
    }

    pub async fn exec(&self, first: Input) -> Result<Running, Status> {
        Running::open(&self.connection, first).await
    }

    pub async fn run(&self, start: ExecStart) -> Finished {
        self.start(start).await.unwrap().finish().await
    }

    /// The output of a script that must succeed.
    pub async fn sh(&self, script: &str) -> String {
        let finished = self.run(shell(script)).await;
        assert_eq!(finished.exit.code, 0, "{script}: {}", String::from_utf8_lossy(&finished.stderr));
        finished.text()
    }

    pub async fn wait_for_state(&self, holds: impl Fn(&GuestState) -> bool) -> GuestState {
        let states = self.client().watch(Empty {}).await.unwrap().into_inner();
        in_time(states.map(Result::unwrap).filter(holds).next()).await.unwrap()
    }
}

async fn connect(agent: &Arc<Agent>) -> Connection {
    let (host, guest) = UnixStream::pair().unwrap();
    tokio::spawn(pols_channel::serve(guest, agent.clone()));
    pols_channel::connect(host).await.unwrap()
}

pub struct Running {
    pub input: mpsc::Sender<Input>,
    pub output: Streaming<ExecOutput>,
}

#[derive(Debug, Default)]
pub struct Finished {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit: ExecExit,
}

impl Running {
    pub async fn start(connection: &Connection, start: ExecStart) -> Result<Self, Status> {
        Self::open(connection, Input::Start(start)).await
    }

    async fn open(connection: &Connection, first: Input) -> Result<Self, Status> {
        let (input, queued) = mpsc::channel(1);
        let messages = tokio_stream::once(first).chain(ReceiverStream::new(queued));
        let reply = connection.client().exec(messages.map(|input| ExecInput { input: Some(input) })).await?;
        Ok(Self { input, output: reply.into_inner() })
    }

    pub async fn first_line(&mut self) -> String {
        let first = in_time(self.output.message()).await.unwrap().unwrap().output;
        let Some(Output::Stdout(data)) = first else { panic!("{first:?}") };
        String::from_utf8_lossy(&data).lines().next().unwrap().into()
    }

    pub async fn finish(self) -> Finished {
        let Self { input, mut output } = self;
        drop(input);
        let mut finished = Finished::default();
        loop {
            match in_time(output.message()).await.unwrap().unwrap().output.unwrap() {
                Output::Stdout(data) => finished.stdout.extend(data),
                Output::Stderr(data) => finished.stderr.extend(data),
                Output::StdinOffset(_) => {}
                Output::Exit(exit) => return Finished { exit, ..finished },
            }
        }
    }
}

impl Finished {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim().into()
    }
}

pub fn command(words: &[&str]) -> ExecStart {
    ExecStart { command: words.iter().map(|&word| word.into()).collect(), ..ExecStart::default() }
}

pub fn shell(script: &str) -> ExecStart {
    command(&["bash", "-c", script])
}

pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Bytes with no short period, so that a lost or repeated piece shows.
pub fn noise(length: u32) -> Vec<u8> {
    (0..length).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    timeout(TIME_LIMIT, future).await.expect("it never happened")
}

pub async fn eventually(mut holds: impl FnMut() -> bool) {
    in_time(async {
        while !holds() {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, Status>, code: Code, cause: &str) {
    let status = outcome.err().expect("it was not refused");
    assert!(status.code() == code && status.message().contains(cause), "{status:?}");
}
