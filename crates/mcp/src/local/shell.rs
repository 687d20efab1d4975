use std::{
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use pols_api::{ExecResult, limits, text::CappedOutput};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use super::Folder;
use crate::{
    call::{Call, Failure, Result},
    content,
    tool::{Hint, Tool, arguments},
};

const TIMEOUT: Duration = Duration::from_secs(limits::EXEC_DEFAULT_TIMEOUT_SECONDS);
const TIMEOUT_EXIT_CODE: i32 = 124;
/// A process left in the background may hold the pipes open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);

arguments! {
    struct Execute {
        /// Read by `sh`, or by PowerShell on Windows.
        command: String,
    }
}

pub fn tool(folder: Arc<Folder>) -> Tool {
    let description =
        "Run a shell command on the user's own computer, with no isolation, for up to 10 minutes.";
    Tool::new("execute_local_command", Hint::OpenWorld, description, move |call, args| {
        run(call, folder.clone(), args)
    })
}

async fn run(call: Call, folder: Arc<Folder>, args: Execute) -> Result<ExecResult> {
    let shell = if cfg!(windows) { ["powershell", "-NoProfile", "-Command"] } else { ["sh", "-c", "--"] };
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).arg(args.command).current_dir(folder.path()).env_remove("POLS_API_KEY");
    // This process's own streams carry the protocol.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    #[cfg(unix)]
    command.process_group(0);
    let failed = |error| Failure::new(format!("Cannot run {}: {error}.", shell[0]));
    let (started, mut child) = (Instant::now(), command.spawn().map_err(failed)?);
    let mut group = Group(child.id());
    call.say("The command is running");

    let (mut stdout, mut stderr) = (CappedOutput::default(), CappedOutput::default());
    let status = {
        let reading = futures::future::join(
            read_all(child.stdout.take(), &mut stdout),
            read_all(child.stderr.take(), &mut stderr),
        );
        let mut reading = std::pin::pin!(reading);
        let mut ending = std::pin::pin!(tokio::time::timeout(TIMEOUT, child.wait()));
        tokio::select! {
            _ = &mut reading => ending.await,
            status = &mut ending => {
                tokio::time::timeout(LAST_OUTPUT_WAIT, reading).await.ok();
                status
            }
        }
    };
    let status = status.ok().transpose().map_err(failed)?;
    if status.is_some() {
        group.spare();
    }
    let result =
        ExecResult::new(status.map_or(TIMEOUT_EXIT_CODE, exit_code), stdout, stderr, started.elapsed());
    Ok(content::fitted(ExecResult { timed_out: status.is_none(), ..result }))
}

/// Reads to the end, so that the command never blocks.
async fn read_all(pipe: Option<impl AsyncRead + Unpin>, kept: &mut CappedOutput) {
    let Some(mut pipe) = pipe else { return };
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        kept.push(&chunk[..length]);
    }
}

fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}

/// Kills a command's process group when its call is cancelled or times out.
struct Group(Option<u32>);

impl Group {
    fn spare(&mut self) {
        self.0 = None;
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        if let Some(leader) = self.0.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}
