//! QMP, QEMU's control protocol. A guest may have taken QEMU over, so every read is bounded.

use std::{
    io::{BufRead, BufReader, IoSlice, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde_json::{Value, json};

use super::{printable, qemu::CONSOLE};
use crate::{Exit, support::retry};

const MAX_MESSAGE_BYTES: u64 = 256 << 10;
const MAX_EVENTS_BEFORE_ANSWER: usize = 1000;
const START_LIMIT: Duration = Duration::from_secs(60);
/// The name by which QEMU knows the socket that a machine's state goes through.
const STATE_SOCKET: &str = "state";
/// The states of a machine that the runtime has stopped, or is saving, or has let go on since.
const STATES_OF_A_PAUSE: [&str; 4] = ["paused", "finish-migrate", "postmigrate", "running"];

pub struct Monitor(BufReader<UnixStream>);

impl Monitor {
    pub fn greet(stream: UnixStream, timeout: Duration) -> Result<Self> {
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let mut monitor = Self(BufReader::new(stream));
        monitor.execute("qmp_capabilities", json!({}))?;
        Ok(monitor)
    }

    /// For the reaper. A machine that is to load saved memory is started by whoever loads it.
    pub fn start_machine(stream: UnixStream, loads_memory: bool) -> Result<Self> {
        let mut monitor = Self::greet(stream, START_LIMIT)?;
        if !loads_memory {
            monitor.execute("cont", json!({}))?;
        }
        monitor.0.get_ref().set_read_timeout(None)?;
        Ok(monitor)
    }

    /// Lets the machine run, from wherever a pause had got to.
    pub fn go_on(&mut self) -> Result<()> {
        self.execute("migrate_cancel", json!({}))?;
        self.until_transferred()?;
        self.execute("cont", json!({})).map(drop)
    }

    /// Stops the machine, and gives `save` all its state to read.
    pub fn save(&mut self, save: impl FnOnce(&UnixStream) -> Result<()>) -> Result<()> {
        self.execute("stop", json!({}))?;
        // The default is made for a network.
        self.execute("migrate-set-parameters", json!({ "max-bandwidth": 1_u64 << 40 }))?;
        self.transfer("migrate", save)
    }

    /// Has `load` write what `save` read. The machine stays stopped.
    pub fn load(&mut self, load: impl FnOnce(&UnixStream) -> Result<()>) -> Result<()> {
        self.transfer("migrate-incoming", load)
    }

    fn transfer(&mut self, command: &str, copy: impl FnOnce(&UnixStream) -> Result<()>) -> Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(START_LIMIT))?;
        ours.set_write_timeout(Some(START_LIMIT))?;
        self.execute_with("getfd", json!({ "fdname": STATE_SOCKET }), &[theirs.as_fd()])?;
        drop(theirs);
        self.execute(command, json!({ "uri": format!("fd:{STATE_SOCKET}") }))?;
        copy(&ours)?;
        let outcome = self.until_transferred()?;
        let cause = printable(outcome["error-desc"].as_str().unwrap_or("no reason is given"));
        ensure!(outcome["status"] == "completed", "QEMU could not transfer the machine's state: {cause}");
        Ok(())
    }

    fn until_transferred(&mut self) -> Result<Value> {
        let has_ended = |state: &Value| {
            matches!(state["status"].as_str(), None | Some("none" | "completed" | "failed" | "cancelled"))
        };
        let ended =
            retry(START_LIMIT, || Ok(Some(self.execute("query-migrate", json!({}))?).filter(has_ended)))?;
        ended.context("QEMU does not finish transferring the machine's state")
    }

    fn read(&mut self) -> Result<Value> {
        let mut line = Vec::new();
        self.0
            .by_ref()
            .take(MAX_MESSAGE_BYTES)
            .read_until(b'\n', &mut line)
            .context("QEMU does not answer")?;
        ensure!(!line.is_empty(), "QEMU has exited");
        serde_json::from_slice(&line).context("QEMU broke its protocol")
    }

    fn execute(&mut self, command: &str, arguments: Value) -> Result<Value> {
        self.execute_with(command, arguments, &[])
    }

    fn send(&self, command: &str, arguments: Value, descriptors: &[BorrowedFd<'_>]) -> Result<()> {
        let request = format!("{}\n", json!({ "execute": command, "arguments": arguments }));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        ensure!(descriptors.is_empty() || attached.push(SendAncillaryMessage::ScmRights(descriptors)));
        let sent = sendmsg(
            self.0.get_ref(),
            &[IoSlice::new(request.as_bytes())],
            &mut attached,
            SendFlags::NOSIGNAL,
        );
        ensure!(sent == Ok(request.len()), "QEMU has exited");
        Ok(())
    }

    fn execute_with(
        &mut self,
        command: &str,
        arguments: Value,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<Value> {
        self.send(command, arguments, descriptors)?;
        for _ in 0..MAX_EVENTS_BEFORE_ANSWER {
            let mut message = self.read()?;
            if let Some(answer) = message.get_mut("return") {
                return Ok(answer.take());
            }
            if let Some(cause) = message["error"]["desc"].as_str() {
                bail!("QEMU refused {command}: {}", printable(cause));
            }
        }
        bail!("QEMU does not answer")
    }

    pub fn guest_has_port_open(&mut self, name: &str) -> Result<bool> {
        let devices = self.execute("query-chardev", json!({}))?;
        let port =
            devices.as_array().and_then(|devices| devices.iter().find(|device| device["label"] == name));
        port.and_then(|port| port["frontend-open"].as_bool()).context("QEMU does not know the port")
    }

    /// Ends QEMU once its machine has stopped.
    pub fn wait_for_exit(mut self) -> Result<Exit> {
        let mut exit = None;
        loop {
            let message = self.read()?;
            match (message["event"].as_str(), message["data"]["reason"].as_str()) {
                (Some("SHUTDOWN"), Some("guest-reset")) => exit = Some(Exit::Rebooted),
                (Some("SHUTDOWN"), Some("guest-shutdown")) => exit = Some(Exit::PoweredOff),
                (Some("STOP"), _) if exit.is_some() => break,
                // Its answer is read here, so that no event before it is missed.
                (Some("STOP"), _) => self.send("query-status", json!({}), &[])?,
                _ if message["return"]["status"]
                    .as_str()
                    .is_some_and(|state| !STATES_OF_A_PAUSE.contains(&state)) =>
                {
                    break;
                }
                _ => {}
            }
        }
        let console = self.execute("ringbuf-read", json!({ "device": CONSOLE, "size": 16384 }));
        let console = console.as_ref().ok().and_then(Value::as_str).unwrap_or_default();
        // A panic resets the machine too.
        let exit = exit.filter(|_| !console.contains("Kernel panic - not syncing"));
        let exit = exit.unwrap_or_else(|| Exit::Failed(cause_in(console)));
        // It may exit before it answers.
        let _ = self.execute("quit", json!({}));
        Ok(exit)
    }
}

fn cause_in(console: &str) -> String {
    let line_from = |start| console.rfind(start).and_then(|at| console[at..].lines().next());
    let cause = line_from("cannot boot: ").or_else(|| line_from("Kernel panic"));
    cause.map_or_else(
        || "its virtual machine stopped".into(),
        |cause| format!("its kernel stopped: {}", printable(cause)),
    )
}

#[cfg(test)]
mod tests {
    use super::cause_in;

    #[test]
    fn the_boots_own_error_is_preferred_to_the_panic_that_follows_from_it() {
        let panic = "[ 4.1] Kernel panic - not syncing: Attempted to kill init!\r\n[ 4.2] CPU: 0\r\n";
        assert_eq!(
            cause_in(panic),
            "its kernel stopped: Kernel panic - not syncing: Attempted to kill init!"
        );
        let failed = format!("cannot boot: cannot mount \x1b/data\r\n{panic}");
        assert_eq!(cause_in(&failed), "its kernel stopped: cannot boot: cannot mount /data");
    }
}
