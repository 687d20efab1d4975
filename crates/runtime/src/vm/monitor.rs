//! QMP, QEMU's control protocol. A guest may have taken QEMU over, so every read is bounded.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{printable, qemu::CONSOLE};
use crate::Exit;

const MAX_MESSAGE_BYTES: u64 = 256 << 10;
const MAX_EVENTS_BEFORE_ANSWER: usize = 1000;
const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Monitor(BufReader<UnixStream>);

impl Monitor {
    pub fn greet(stream: UnixStream, timeout: Duration) -> Result<Self> {
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let mut monitor = Self(BufReader::new(stream));
        monitor.execute("qmp_capabilities", json!({}))?;
        Ok(monitor)
    }

    pub fn start_machine(stream: UnixStream) -> Result<Self> {
        let mut monitor = Self::greet(stream, START_LIMIT)?;
        monitor.execute("cont", json!({}))?;
        monitor.0.get_ref().set_read_timeout(None)?;
        Ok(monitor)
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
        let request = json!({ "execute": command, "arguments": arguments });
        self.0.get_ref().write_all(format!("{request}\n").as_bytes()).context("QEMU has exited")?;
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
                (Some("STOP"), _) => break,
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
