//! The sockets that a running QEMU listens on, so that any later server finds them.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, PollFlags, Timespec},
    net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
};

use super::{Monitor, Qemu};
use crate::support::{if_present, path_of, retry};

const MONITOR: &str = "monitor";
/// The guest's end of these two is a serial port of the same name.
const CHANNEL: &str = "channel";
const CONTROL: &str = "control";
const FLUSH_LIMIT: Duration = Duration::from_secs(60);
const MAX_CONTROL_BYTES: u64 = 256;

#[derive(Clone)]
pub struct Ports {
    folder: PathBuf,
}

impl Ports {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn offer_to(&self, qemu: &mut Qemu) -> Result<()> {
        let listen = |name| {
            let bound = self
                .at(name, |path| if_present(fs::remove_file(&path)).and_then(|_| UnixListener::bind(path)));
            bound.with_context(|| format!("cannot listen in {}", self.folder.display()))
        };
        qemu.add_monitor_listener(MONITOR, listen(MONITOR)?);
        qemu.add_port(CHANNEL, listen(CHANNEL)?);
        qemu.add_port(CONTROL, listen(CONTROL)?);
        Ok(())
    }

    /// A socket's path may have only 107 bytes.
    fn at<T>(&self, name: &str, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
        let folder = File::open(&self.folder)?;
        act(path_of(&folder).join(name))
    }

    /// Fails rather than waits if QEMU has stopped accepting.
    fn dial(&self, name: &str) -> io::Result<UnixStream> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        self.at(name, |path| Ok(net::connect(&socket, &SocketAddrUnix::new(path)?)?))?;
        rustix::io::ioctl_fionbio(&socket, false)?;
        Ok(socket.into())
    }

    /// QEMU serves one at a time.
    pub fn monitor(&self, timeout: Duration) -> Result<Monitor> {
        Monitor::greet(self.dial(MONITOR).context("QEMU has exited")?, timeout)
    }

    /// A new connection on which the guest has begun to speak, unless `limit` passes first.
    pub fn connect(&self, limit: Duration) -> Result<Option<UnixStream>> {
        let began = Instant::now();
        // A serial port has no connections. The guest closes it after each, which drops what was under way.
        let mut monitor = self.monitor(limit)?;
        if retry(limit, || Ok((!monitor.guest_has_port_open(CHANNEL)?).then_some(())))?.is_none() {
            return Ok(None);
        }
        drop(monitor);
        let stream = self.dial(CHANNEL).context("QEMU has exited")?;
        stream.set_nonblocking(true)?;
        let left = Timespec::try_from(limit.saturating_sub(began.elapsed()))?;
        let mut state = [PollFd::new(&stream, PollFlags::IN)];
        rustix::event::poll(&mut state, Some(&left))?;
        Ok((state[0].revents() == PollFlags::IN).then_some(stream))
    }

    /// Returns once the guest has written out all that it had in memory.
    pub fn flush(&self) -> Result<()> {
        // The answer to an earlier request may still be on its way.
        let request = format!("flush {}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
        let flush = || {
            let stream = self.request(&request)?;
            stream.set_read_timeout(Some(FLUSH_LIMIT))?;
            for line in BufReader::new(stream.take(MAX_CONTROL_BYTES)).lines() {
                if line? == request {
                    return Ok(());
                }
            }
            Err(io::Error::from(io::ErrorKind::UnexpectedEof))
        };
        flush().context("the sandbox does not write out its files when asked; stop it, and try again")
    }

    /// Keep the connection until the machine has stopped.
    pub fn request_poweroff(&self) -> io::Result<UnixStream> {
        self.request("poweroff")
    }

    fn request(&self, request: &str) -> io::Result<UnixStream> {
        let mut stream = self.dial(CONTROL)?;
        stream.write_all(format!("{request}\n").as_bytes()).map(|()| stream)
    }
}
