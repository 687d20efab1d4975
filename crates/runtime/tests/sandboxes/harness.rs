//! A real runtime process on a data folder of its own, and a shell into its sandboxes.

use std::{
    fs,
    io::Read,
    ops::Deref,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{fs::MetadataExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitCode},
    time::{Duration, Instant},
};

use pols_api::SandboxId;
use pols_driver::*;
use pols_runtime::{image, *};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const LIMITS: Limits = Limits { cpus: 2, memory_bytes: GIB, disk_bytes: 0, pids: 1024, no_root: false };
pub const DISK_BYTES: u64 = 2 * GIB;
const TIME_LIMIT: Duration = Duration::from_secs(120);
const HOST_NAME: &str = "pols-test-host";

/// The test harness owns `main`, so the roles in which this program is started again branch off earlier.
#[used]
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = branch_off;

extern "C" fn branch_off() {
    if let Some(code) = helper_main() {
        std::process::exit(i32::from(code != ExitCode::SUCCESS));
    }
    let arguments: Vec<PathBuf> = std::env::args_os().map(PathBuf::from).collect();
    let [name, data_dir, image_dir] = &arguments[..] else { return };
    if name == Path::new(HOST_NAME) {
        enter_delegated_cgroup().unwrap();
        let socket = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
        let serve = async { Host::open(config(data_dir, image_dir)).await?.serve(socket).await };
        let served = tokio::runtime::Runtime::new().unwrap().block_on(serve);
        std::process::exit(i32::from(served.inspect_err(|error| eprintln!("{error:#}")).is_err()));
    }
}

fn config(data_dir: &Path, image_dir: &Path) -> Config {
    Config {
        data_dir: data_dir.into(),
        image_dir: image_dir.into(),
        guest_binary: include_bytes!("guest.py"),
        allow_emulation: false,
        claims_dir: None,
    }
}

pub fn image_dir() -> PathBuf {
    std::env::var_os("POLS_IMAGE_DIR").map_or(image::DEFAULT_DIR.into(), PathBuf::from)
}

/// The default image, or the one that `POLS_TEST_IMAGE` names.
pub fn image_digest() -> String {
    let name = std::env::var("POLS_TEST_IMAGE").unwrap_or(image::Flavour::default().name().into());
    let found = image::Store::open(image_dir()).unwrap().find(&name);
    found.expect("run `pols-server image build` first").digest
}

pub fn entropy() -> [u8; 12] {
    let mut bytes = [0; 12];
    fs::File::open("/dev/urandom").unwrap().read_exact(&mut bytes).unwrap();
    bytes
}

pub fn new_id() -> SandboxId {
    SandboxId::from_entropy(entropy())
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < TIME_LIMIT, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub fn on_host(program: &str, arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Tears down when dropped, and fails the test if anything is left on the host.
pub struct Server {
    pub config: Config,
    pub image_digest: String,
    /// Where the next runtime process looks first for the host's programs.
    pub tools: Option<PathBuf>,
    client: Option<RuntimeClient>,
    process: Option<Child>,
    folder: TempDir,
}

impl Deref for Server {
    type Target = RuntimeClient;

    fn deref(&self) -> &RuntimeClient {
        self.client.as_ref().unwrap()
    }
}

impl Server {
    pub fn new() -> Self {
        Self::new_in(&std::env::temp_dir(), &image_dir())
    }

    pub fn new_in(parent: &Path, image_dir: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        let awkward = format!("a folder, with: {}", "a long name ".repeat(10));
        let config = config(&folder.path().join(awkward), image_dir);
        let mut server =
            Self { config, image_digest: image_digest(), tools: None, client: None, process: None, folder };
        server.restart();
        server
    }

    /// Starts the runtime process, and returns the client's end of its socket.
    pub fn spawn(&mut self) -> OwnedFd {
        self.end(Signal::KILL);
        let (ours, theirs) = socket_pair().unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg0(HOST_NAME).arg(&self.config.data_dir).arg(&self.config.image_dir);
        command.envs(self.tools.iter().map(|tools| ("PATH", tools)));
        self.process = Some(command.stdin(theirs).process_group(0).spawn().unwrap());
        ours
    }

    pub fn restart(&mut self) {
        self.client = Some(RuntimeClient::new(self.spawn()).unwrap());
    }

    /// Signals the runtime's whole process group, as a terminal does.
    pub fn end(&mut self, signal: Signal) {
        if let Some(mut process) = self.process.take() {
            rustix::process::kill_process_group(Pid::from_child(&process), signal).unwrap();
            self.client = None;
            process.wait().unwrap();
        }
    }

    /// Closes the socket, and waits for the runtime process to finish.
    pub async fn close(&mut self) -> std::process::ExitStatus {
        self.client = None;
        let mut process = self.process.take().unwrap();
        tokio::task::spawn_blocking(move || process.wait().unwrap()).await.unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn disk_spec(&self, disk_bytes: u64) -> DiskSpec {
        DiskSpec { image_digest: self.image_digest.clone(), disk_bytes, runtime: Default::default() }
    }

    pub async fn created(&self) -> SandboxId {
        let id = new_id();
        self.create(&id, &self.disk_spec(DISK_BYTES)).await.unwrap();
        id
    }

    pub async fn running(&self) -> (SandboxId, Shell) {
        let id = self.created().await;
        let shell = self.boot(&id).await;
        (id, shell)
    }

    pub async fn boot(&self, id: &SandboxId) -> Shell {
        self.boot_with(id, &LIMITS, &[]).await
    }

    pub async fn boot_with(&self, id: &SandboxId, limits: &Limits, volumes: &[VolumeMount]) -> Shell {
        self.start(id, limits, volumes).await.unwrap();
        self.shell(id).await
    }

    pub async fn shell(&self, id: &SandboxId) -> Shell {
        let began = Instant::now();
        loop {
            match self.connect(id).await {
                Err(error) if error.kind == ErrorKind::TimedOut && began.elapsed() < TIME_LIMIT => {}
                connected => return Shell(BufReader::new(connected.unwrap())),
            }
        }
    }

    pub async fn wait_for(&self, id: &SandboxId, state: MachineState) {
        eventually(&format!("{state:?}"), async || self.state(id).await.unwrap() == state).await;
    }

    pub async fn usage_of(&self, id: &SandboxId) -> Usage {
        Runtime::usage_of(&**self, id).await.unwrap().unwrap()
    }

    pub fn home(&self) -> PathBuf {
        self.config.data_dir.join("runtime")
    }

    /// The cgroups, mounts and loop devices on the host that belong to this data folder.
    pub fn footprint(&self) -> Vec<String> {
        let Ok(home) = fs::metadata(self.home()) else { return Vec::new() };
        let pattern = format!("pols-sbx-*-{:x}-{:x}", home.dev(), home.ino());
        // Other tests' cgroups vanish during the search, which `find` counts as failure.
        let found =
            Command::new("find").args(["/sys/fs/cgroup", "-name", &pattern, "-prune"]).output().unwrap();
        let mut found: Vec<String> =
            String::from_utf8_lossy(&found.stdout).lines().map(String::from).collect();
        // A disk on a loop device keeps the pool on its own, so one name covers both.
        let folder = self.folder.path().file_name().unwrap().to_str().unwrap();
        let loops =
            fs::read_dir("/sys/block").unwrap().map(|entry| entry.unwrap().path().join("loop/backing_file"));
        for text in
            loops.chain(["/proc/self/mountinfo".into()]).filter_map(|path| fs::read_to_string(path).ok())
        {
            found.extend(text.lines().filter(|line| line.contains(folder)).map(String::from));
        }
        found
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end(Signal::KILL);
        let config = self.config.clone();
        let run = move || tokio::runtime::Runtime::new().unwrap().block_on(teardown(&config));
        let torn_down = std::thread::spawn(run).join().unwrap();
        // The image store outlives the test, and should not collect its pins.
        let store = image::Store::open(&self.config.image_dir).unwrap();
        let owners = ["sandboxes", "templates"].map(|kind| fs::read_dir(self.home().join(kind)));
        for owner in owners.into_iter().flatten().flatten().flatten() {
            store.unpin(&self.config.data_dir, owner.file_name().to_str().unwrap()).unwrap();
        }
        if !std::thread::panicking() {
            torn_down.unwrap();
            assert_eq!(self.footprint(), [""; 0]);
        }
    }
}

/// The pid of a sandbox's reaper, while it has one.
pub fn reaper_of(id: &SandboxId) -> Option<Pid> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let is_reaper =
            fs::read(entry.path().join("cmdline")).ok()? == format!("pols-reaper\0{id}\0").as_bytes();
        is_reaper.then(|| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))?
    })
}

pub struct Shell(BufReader<pols_driver::ByteStream>);

impl Shell {
    pub async fn send(&mut self, script: &str) {
        self.0.write_all(format!("{}\n", serde_json::json!(script)).as_bytes()).await.unwrap();
    }

    pub async fn reply(&mut self) -> (i32, String) {
        let mut line = String::new();
        tokio::time::timeout(TIME_LIMIT, self.0.read_line(&mut line)).await.expect("no reply").unwrap();
        serde_json::from_str(&line).expect("the guest hung up")
    }

    /// The output of a script that guest root runs, which must succeed.
    pub async fn run(&mut self, script: &str) -> String {
        self.send(script).await;
        let (status, output) = self.reply().await;
        assert_eq!(status, 0, "{script}: {output}");
        output
    }

    /// The output of a script that must fail.
    pub async fn fails(&mut self, script: &str) -> String {
        self.send(script).await;
        let (status, output) = self.reply().await;
        assert_ne!(status, 0, "{script}: {output}");
        output
    }

    pub async fn number(&mut self, script: &str) -> u64 {
        self.run(script).await.parse().unwrap()
    }
}
