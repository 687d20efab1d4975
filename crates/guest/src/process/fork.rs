//! Makes a child process within a cgroup, which `std::process::Command` cannot do.
//!
//! A process that moves itself there waits for an RCU grace period, 10 to 30 ms, unless another has just moved.

use std::convert::Infallible;
use std::ffi::{CString, c_char};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::null;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitOptions, kill_process, kill_process_group, pidfd_open, waitpid,
};
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;

use super::Cgroup;

/// The child's first byte to its parent. An error number follows if it cannot run the program.
const STARTED: u8 = 1;
const UNKNOWN_CODE: i32 = 255;
/// A child that has ended cannot be reaped until its debugger has let it go.
const TRACED_POLL: Duration = Duration::from_millis(50);

#[expect(unsafe_code)]
unsafe extern "C" {
    static mut environ: *const *const c_char;
}

pub struct Program {
    /// A path, or a name to find on the PATH of `variables`.
    pub file: CString,
    /// The first is the name that the program sees as its own.
    pub arguments: Vec<CString>,
    /// Each as NAME=VALUE.
    pub variables: Vec<CString>,
}

/// It is reaped when it ends, also if this has been dropped.
pub struct Child {
    id: Pid,
    exit_code: watch::Receiver<Option<i32>>,
}

impl Program {
    /// Returns once the program runs. If the cgroup takes no process, the child stays outside it.
    ///
    /// # Safety
    /// `prepare` runs in the child, where it must neither allocate nor take a lock.
    #[expect(unsafe_code)]
    pub unsafe fn spawn(
        &self,
        cgroup: Option<&Cgroup>,
        prepare: impl Fn() -> io::Result<()>,
    ) -> io::Result<Child> {
        let (arguments, variables) = (pointers(&self.arguments), pointers(&self.variables));
        let run = || {
            prepare()?;
            // SAFETY: the child has one thread, and both arrays end with a null pointer.
            unsafe {
                environ = variables.as_ptr();
                libc::execvp(self.file.as_ptr(), arguments.as_ptr());
            }
            Err(io::Error::last_os_error())
        };
        if let Some(folder) = cgroup.and_then(|cgroup| cgroup.folder().ok())
            // SAFETY: `run` makes only system calls, as the caller promises of `prepare`.
            && let Ok(outcome) = unsafe { start(Some(folder.as_fd()), run) }
        {
            return outcome;
        }
        // An outer seccomp filter may refuse clone3. Some kernels also kill its child at once, if the
        // parent's cgroup has ever been killed.
        let entrance = cgroup.and_then(|cgroup| cgroup.entrance().ok());
        let join_and_run = || {
            if let Some(entrance) = &entrance {
                let _ = rustix::io::write(entrance, b"0");
            }
            run()
        };
        // SAFETY: as above.
        unsafe { start(None, join_and_run) }?
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
}

/// The outer error means that `run` never began, so it is safe to try again.
///
/// # Safety
/// `run` must neither allocate nor take a lock.
#[expect(unsafe_code)]
unsafe fn start(
    cgroup: Option<BorrowedFd>,
    run: impl Fn() -> io::Result<Infallible>,
) -> io::Result<io::Result<Child>> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child makes only system calls, and never returns from this function.
    let Some(id) = (unsafe { fork(cgroup) })? else {
        let _ = rustix::io::write(&writer, &[STARTED]);
        let Err(error) = run();
        let _ = rustix::io::write(&writer, &error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
        // SAFETY: it runs none of the parent's exit handlers.
        unsafe { libc::_exit(1) }
    };
    drop(writer);
    // The pipe closes when the program starts.
    let mut report = Vec::new();
    let outcome = match (reader.read_to_end(&mut report), &report[..]) {
        (Err(error), _) => Ok(Err(error)),
        (_, [STARTED]) => Ok(Child::watch(id)),
        (_, &[STARTED, a, b, c, d]) => {
            Ok(Err(io::Error::from_raw_os_error(i32::from_ne_bytes([a, b, c, d]))))
        }
        _ => Err(io::Error::other("the process was killed as it started")),
    };
    if !matches!(outcome, Ok(Ok(_))) {
        let _ = kill_process(id, Signal::KILL);
        let _ = retry_on_intr(|| waitpid(Some(id), WaitOptions::empty()));
    }
    outcome
}

/// Returns `None` in the child.
///
/// # Safety
/// The child must neither allocate nor take a lock.
#[expect(unsafe_code)]
unsafe fn fork(cgroup: Option<BorrowedFd>) -> io::Result<Option<Pid>> {
    let id = match cgroup {
        // SAFETY: the arguments are plain numbers, and without a stack the call acts as `fork` does.
        Some(cgroup) => unsafe {
            let arguments = libc::clone_args {
                flags: libc::CLONE_INTO_CGROUP,
                exit_signal: libc::SIGCHLD.unsigned_abs().into(),
                cgroup: cgroup.as_raw_fd().unsigned_abs().into(),
                ..std::mem::zeroed()
            };
            libc::syscall(libc::SYS_clone3, &raw const arguments, size_of_val(&arguments))
                .try_into()
                .unwrap_or(-1)
        },
        // SAFETY: the caller's promise.
        None => unsafe { libc::fork() },
    };
    if id < 0 { Err(io::Error::last_os_error()) } else { Ok(Pid::from_raw(id)) }
}

/// The exit code as a shell would give it, once the child can be reaped.
fn try_reap(id: Pid) -> Option<i32> {
    let Ok(reaped) = waitpid(Some(id), WaitOptions::NOHANG) else { return Some(UNKNOWN_CODE) };
    let (_, status) = reaped?;
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
}

impl Child {
    #[expect(unsafe_code)]
    fn watch(id: Pid) -> io::Result<Self> {
        let pidfd = pidfd_open(id, PidfdFlags::empty())?;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
        let ended = unsafe { AsyncFd::register(pidfd) }?;
        let (sender, exit_code) = watch::channel(None);
        tokio::spawn(async move {
            let _ = ended.readable().await;
            // Under the lock that `signal_group` takes, since another process can have the id afterwards.
            while !sender.send_if_modified(|code| {
                *code = try_reap(id);
                code.is_some()
            }) {
                tokio::time::sleep(TRACED_POLL).await;
            }
        });
        Ok(Self { id, exit_code })
    }

    /// The exit code as a shell would give it. Cancelling loses nothing.
    pub async fn wait(&mut self) -> i32 {
        self.exit_code.wait_for(Option::is_some).await.ok().and_then(|code| *code).unwrap_or(UNKNOWN_CODE)
    }

    /// For a child that leads its process group. It does nothing once the child has been reaped.
    pub fn id(&self) -> i32 {
        self.id.as_raw_nonzero().get()
    }

    pub fn signal_group(&self, signal: Signal) {
        let exit_code = self.exit_code.borrow();
        if exit_code.is_none() {
            let _ = kill_process_group(self.id, signal);
        }
    }
}
