use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, chdir, geteuid, ioctl_tiocsctty, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};
use tonic::Status;

use super::fork::{Child, Program};
use super::{Cgroup, Pipe, Size, pty};
use crate::account::Account;
use crate::environment::Variables;
use crate::error::{Context, Result, quoted};

/// pols-guest may not lower its own score, so it raises its children's and they are killed first.
const OOM_SCORE_ADJUSTMENT: &[u8] = b"200";
/// An error number is all that a child can report. Adding this marks a failure of `chdir`.
const CHDIR_FAILED: i32 = 1 << 16;

pub struct Launch {
    /// A path, or a name to find on the PATH of `variables`.
    pub program: String,
    /// The first is the name that the program sees as its own.
    pub arguments: Vec<String>,
    pub variables: Variables,
    pub account: Account,
    pub cwd: PathBuf,
    pub cgroup: Option<Cgroup>,
}

/// On a PTY, `input` and `output` are the same and there is no `errors`.
pub struct Streams {
    pub input: Arc<Pipe>,
    pub output: Arc<Pipe>,
    pub errors: Option<Arc<Pipe>>,
}

/// The leader of a session of its own.
pub struct Process {
    child: Child,
    cgroup: Option<Cgroup>,
}

impl Launch {
    pub fn on_pipes(self) -> Result<(Process, Streams)> {
        let connect = || {
            let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
            let theirs: [OwnedFd; 3] = [input.0.into(), output.1.into(), errors.1.into()];
            for fd in &theirs {
                // Or `echo > /dev/stderr` is refused.
                rustix::fs::fchown(fd, Some(self.account.uid), None)?;
            }
            let ours = |fd: OwnedFd| Pipe::new(fd).map(Arc::new);
            let (input, output, errors) =
                (ours(input.1.into())?, ours(output.0.into())?, ours(errors.0.into())?);
            io::Result::Ok((theirs, Streams { input, output, errors: Some(errors) }))
        };
        let (theirs, streams) = connect().cannot("make pipes")?;
        Ok((self.spawn(theirs, false)?, streams))
    }

    /// For a program that must not depend on this process to read its output.
    pub fn detached(self) -> Result<Process> {
        let null = || {
            File::options()
                .read(true)
                .write(true)
                .open("/dev/null")
                .map(OwnedFd::from)
                .cannot("open /dev/null")
        };
        self.spawn([null()?, null()?, null()?], false)
    }

    pub fn on_pty(self, size: Size) -> Result<(Process, Streams)> {
        let connect = || {
            let (ours, theirs) = pty::open(size, self.account.uid)?;
            io::Result::Ok((Arc::new(ours), [theirs.try_clone()?, theirs.try_clone()?, theirs]))
        };
        let (pty, theirs) = connect().cannot("open a terminal")?;
        Ok((self.spawn(theirs, true)?, Streams { input: pty.clone(), output: pty, errors: None }))
    }

    #[expect(unsafe_code)]
    fn spawn(self, streams: [OwnedFd; 3], on_pty: bool) -> Result<Process> {
        let Self { program: name, arguments, variables, account, cwd, cgroup } = self;
        let setup = ChildSetup {
            streams,
            on_pty,
            account: Some(account).filter(|account| account.uid != geteuid()),
            cwd: CString::new(cwd.as_os_str().as_bytes()).cannot_on("enter", &cwd)?,
        };
        let c_string = |text: String| CString::new(text).cannot_on("run", &name);
        let variables = variables.iter().map(|(name, value)| format!("{name}={value}"));
        let program = Program {
            file: c_string(name.clone())?,
            arguments: arguments.into_iter().map(c_string).collect::<Result<_>>()?,
            variables: variables.map(c_string).collect::<Result<_>>()?,
        };
        // SAFETY: `apply` makes only system calls; it neither allocates nor takes a lock.
        let error = match unsafe { program.spawn(cgroup.as_ref(), || setup.apply()) } {
            Ok(child) => return Ok(Process { child, cgroup }),
            Err(error) => error,
        };
        match error.raw_os_error() {
            Some(number @ CHDIR_FAILED..) => Err(io::Error::from_raw_os_error(number - CHDIR_FAILED))
                .cannot_on("enter the directory", &cwd),
            Some(libc::ENOENT) if !name.contains('/') => {
                Err(Status::not_found(format!("cannot run {}: not found on the PATH", quoted(&name))))
            }
            _ => Err(error).cannot_on("run", &name),
        }
    }
}

struct ChildSetup {
    streams: [OwnedFd; 3],
    on_pty: bool,
    account: Option<Account>,
    cwd: CString,
}

impl ChildSetup {
    /// Runs between fork and exec, where the one thread is the whole process.
    #[expect(unsafe_code)]
    fn apply(&self) -> io::Result<()> {
        let [stdin, stdout, stderr] = &self.streams;
        dup2_stdin(stdin)?;
        dup2_stdout(stdout)?;
        dup2_stderr(stderr)?;
        if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty()) {
            let _ = rustix::io::write(score, OOM_SCORE_ADJUSTMENT);
        }
        // An ignored signal stays ignored across exec, and Ctrl-C would then do nothing.
        for signal in 1..=libc::SIGSYS {
            // SAFETY: the default action runs no code of ours. It fails, harmlessly, for KILL and STOP.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        setsid()?;
        if self.on_pty {
            ioctl_tiocsctty(stdin)?;
        }
        if let Some(account) = &self.account {
            set_thread_groups(&account.groups)?;
            set_thread_gid(account.gid)?;
            set_thread_uid(account.uid)?;
        }
        chdir(self.cwd.as_c_str())
            .map_err(|error| io::Error::from_raw_os_error(CHDIR_FAILED + error.raw_os_error()))
    }
}

impl Process {
    /// The exit code as a shell would give it. Cancelling loses nothing.
    pub async fn wait(&mut self) -> i32 {
        self.child.wait().await
    }

    pub fn id(&self) -> i32 {
        self.child.id()
    }

    pub fn signal_group(&self, signal: Signal) {
        self.child.signal_group(signal);
    }

    /// Kills it and all that it started.
    pub async fn kill(&mut self) -> i32 {
        self.signal_group(Signal::KILL);
        if let Some(cgroup) = &self.cgroup {
            cgroup.kill().await;
        }
        self.wait().await
    }
}
