use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use http::Method;
use pols_api::RuntimeKind;
use rustix::process::Signal;
use tempfile::TempDir;

use super::{
    Program, Request, Sandbox, eventually, host, in_process::InProcess, program::send_signal, runtime,
    time_limit, until,
};

pub const EMAIL: &str = "owner@example.com";
pub const PASSWORD: &str = "correct horse battery";

const SERVER_BINARY: &str = env!("CARGO_BIN_EXE_pols-server");

/// `pols-server serve` on a data folder of its own. Dropping it tears everything down, fails the test
/// if the server panicked anywhere, and after a failure prints the server's log.
pub struct Server {
    in_process: Option<InProcess>,
    folder: TempDir,
    pub flags: Vec<String>,
    /// The `pols-server` of its next start, beside which is the CLI.
    pub binary: PathBuf,
    process: Option<Child>,
    /// The shared store, unless a test sets another.
    pub image_dir: PathBuf,
    /// Zero until it first listens, and the same after each restart.
    pub port: u16,
    /// The owner's API key, once there is an account.
    pub key: String,
}

impl Server {
    /// Has an account and is ready for sandboxes.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub async fn start_with(flags: &[&str]) -> Self {
        let mut server = Self::unstarted(flags);
        server.bootstrap().await;
        server.serve().await;
        server
    }

    /// Needs neither root nor an image. Its sandboxes only print their commands, and it has no process to
    /// signal. A test that uses it stands in a module `on_fake_driver`.
    pub async fn fake(flags: &[&str]) -> Self {
        let mut server = Self::new(flags, PathBuf::new());
        server.key = InProcess::bootstrap(&server.data_dir()).await;
        server.restart_fake().await;
        server
    }

    /// As after a restart of the host: its data stays, and its machines and its port do not.
    pub async fn restart_fake(&mut self) {
        self.in_process = None;
        let in_process = InProcess::start(&self.data_dir(), &self.flags).await;
        self.port = in_process.port;
        self.in_process = Some(in_process);
    }

    /// Has no account and no process yet.
    pub fn unstarted(flags: &[&str]) -> Self {
        host::assert_fit_for_tests();
        Self::new(flags, std::env::var_os("POLS_IMAGE_DIR").unwrap().into())
    }

    fn new(flags: &[&str], image_dir: PathBuf) -> Self {
        // Open to all, so that whatever keeps other users out is the server's doing.
        let folder = tempfile::Builder::new()
            .prefix("pols-test-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .unwrap();
        let flags = flags.iter().map(ToString::to_string).collect();

        let binary = SERVER_BINARY.into();
        Self {
            in_process: None,
            folder,
            flags,
            binary,
            image_dir,
            process: None,
            port: 0,
            key: String::new(),
        }
    }

    pub async fn bootstrap(&mut self) {
        let bootstrap = self.command("bootstrap").args(&["--email", EMAIL, "--org", "Example"]);
        self.key = bootstrap.stdin(format!("{PASSWORD}\n")).ok().await;
    }

    /// Starts the process and waits until it is ready.
    pub async fn serve(&mut self) {
        self.listen().await;
        until("/readyz (is the image built?)", async || self.get("/readyz").send().await.status == 200).await;
    }

    /// Starts the process and waits only until it listens.
    pub async fn listen(&mut self) {
        let listen = format!("127.0.0.1:{}", self.port);
        let mut command = self.command("serve").args(&["--listen", &listen]).args(&self.flags).command;
        let log = File::options().create(true).append(true).open(self.path("stderr")).unwrap();
        command.stdin(Stdio::null()).stdout(File::create(self.path("stdout")).unwrap()).stderr(log);
        self.process = Some(command.spawn().unwrap());
        self.port = eventually("the server to listen", async || {
            assert_eq!(self.process.as_mut().unwrap().try_wait().unwrap(), None, "the server exited");
            let printed = self.printed();
            printed.split_once("://127.0.0.1:")?.1.split_once('\n')?.0.parse().ok()
        })
        .await;
    }

    /// Signals the process that `serve` started, and waits until nothing listens.
    pub async fn stop(&mut self, signal: Signal) {
        send_signal(self.root_process(), signal);
        self.exited().await;
    }

    pub async fn exited(&mut self) {
        let process = self.process.as_mut().unwrap();
        eventually("the server to exit", async || process.try_wait().unwrap()).await;
        self.process = None;
        until("the port to close", async || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_err())
            .await;
    }

    pub async fn restart(&mut self, signal: Signal) {
        self.stop(signal).await;
        self.serve().await;
    }

    /// A place for the test's own files.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path("data")
    }

    /// What the present process wrote to stdout.
    pub fn printed(&self) -> String {
        fs::read_to_string(self.path("stdout")).unwrap_or_default()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("stderr")).unwrap_or_default()
    }

    pub fn root_process(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn http_process(&self) -> u32 {
        let holders = host::listening_processes(self.port);
        assert_eq!(holders.len(), 1, "one process should hold the listener: {holders:?}");
        holders[0]
    }

    /// `pols-server SUBCOMMAND` on this data folder.
    pub fn command(&self, subcommand: &str) -> Program {
        let program = Program::new(&self.binary).env("POLS_IMAGE_DIR", &self.image_dir);
        let program = match runtime() {
            RuntimeKind::Container => program,
            RuntimeKind::Vm => program.env("POLS_RUNTIME", "vm").env("POLS_ALLOW_EMULATION", "true"),
            // The nodes have few CPUs to set aside.
            RuntimeKind::Kubernetes => ["POLS_KUBECONFIG", "POLS_KUBERNETES_IMAGE"].into_iter().fold(
                program.env("POLS_RUNTIME", "kubernetes").env("POLS_KUBERNETES_RESERVE", "5"),
                |program, name| program.env(name, std::env::var(name).unwrap()),
            ),
        };
        // Whether a sandbox came from the pool would be chance. A test that wants one gives the flag.
        program.env("POLS_WARM_POOL", "0").args(&[subcommand, "--data-dir"]).args(&[self.data_dir()])
    }

    /// The CLI, as the owner.
    pub fn pols(&self, args: &[&str]) -> Program {
        let binary = self.binary.with_file_name("pols");
        assert!(binary.exists(), "{} is missing. Run `cargo build -p pols`.", binary.display());
        self.program(binary).args(args)
    }

    /// A program of the owner's, such as one that runs the CLI. It starts in the folder of `path`.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Program {
        let program = Program::new(program).in_folder(self.path("")).env("HOME", self.path("home"));
        program.env("POLS_URL", self.direct_url()).env("POLS_API_KEY", &self.key)
    }

    /// Creates a small sandbox and waits until it runs.
    pub async fn sandbox(&self, name: &str) -> Sandbox {
        self.sandbox_with(&[name, "--size", "small"]).await
    }

    /// The same, for any arguments of `pols new`.
    pub async fn sandbox_with(&self, args: &[&str]) -> Sandbox {
        Sandbox::new(self, self.pols(&["new"]).args(args).json().await)
    }

    /// The server's address whatever its public URL.
    pub fn direct_url(&self) -> String {
        format!("http://localhost:{}", self.port)
    }

    /// The public URL.
    pub fn origin(&self) -> String {
        let mut flags = self.flags.iter().skip_while(|flag| *flag != "--public-url");
        flags.nth(1).cloned().unwrap_or_else(|| self.direct_url())
    }

    /// A request with no credential, for a path of the console or a whole URL. It goes to this server's
    /// listener, and the URL only supplies the Host header.
    pub fn request(&self, method: Method, target: &str) -> Request {
        let url =
            if target.starts_with('/') { format!("{}{target}", self.origin()) } else { target.to_owned() };
        Request::new(self.port, method, &url)
    }

    pub fn get(&self, target: &str) -> Request {
        self.request(Method::GET, target)
    }

    /// A request with the owner's key, for a path beneath /api/v1.
    pub fn api(&self, method: Method, path: &str) -> Request {
        self.request(method, &format!("/api/v1{path}")).bearer(&self.key)
    }

    /// Posts a form to a server function, as the console's own pages do.
    pub fn submit(&self, function: &str, fields: &[(&str, &str)]) -> Request {
        self.request(Method::POST, &format!("/fn/{function}")).header("origin", &self.origin()).form(fields)
    }

    /// Logs the owner in, and returns a value for the Cookie header.
    pub async fn log_in(&self) -> String {
        self.submit("log_in", &[("email", EMAIL), ("password", PASSWORD)]).send().await.expect(200).cookie()
    }

    /// Ends the process, and tears down.
    pub fn release(&mut self) -> Result<(), String> {
        if self.in_process.take().is_some() {
            return Ok(());
        }
        if let Some(mut process) = self.process.take() {
            if process.try_wait().unwrap().is_none() {
                send_signal(process.id(), Signal::TERM);
            }
            wait_or_kill(&mut process);
        }
        if runtime() == RuntimeKind::Kubernetes {
            // Those tests run one at a time. The Pods and Secrets go with the claims.
            let delete =
                ["delete", "pods,persistentvolumeclaims", "--selector=pols/server", "--grace-period=1"];
            let deleted = std::process::Command::new("kubectl").args(delete).stdout(Stdio::null()).spawn();
            wait_or_kill(&mut deleted.unwrap());
        }
        if !self.data_dir().exists() {
            return Ok(());
        }
        let log = File::options().create(true).append(true).open(self.path("stderr")).unwrap();
        let mut command = self.command("teardown").command;
        let mut teardown = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        if wait_or_kill(&mut teardown) { Ok(()) } else { Err("teardown failed".to_owned()) }
    }
}

/// Whether the process succeeded in time.
fn wait_or_kill(process: &mut Child) -> bool {
    let deadline = Instant::now() + time_limit();
    while process.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    process.kill().ok();
    process.wait().unwrap().success()
}

impl Drop for Server {
    fn drop(&mut self) {
        let released = self.release();
        let log = self.log();
        let has_panicked = log.contains(" panicked at ");
        if std::thread::panicking() || released.is_err() || has_panicked {
            eprintln!("--- the server's log ---\n{log}");
        }
        if let Err(error) = released {
            // Without its data folder, what is left over could never be torn down.
            self.folder.disable_cleanup(true);
            assert!(std::thread::panicking(), "{error}; {} is kept", self.folder.path().display());
        }
        assert!(std::thread::panicking() || !has_panicked, "the server panicked");
    }
}
