//! The sockets through which a frozen process could learn of the desktop.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::io::{Errno, ioctl_fionread};
use rustix::net::{RecvFlags, Shutdown, SocketAddrUnix, getpeername, recv, shutdown};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::listeners::sockets_of;
use crate::machine::{VNC_SOCKET, X_SOCKET};
use pols_channel::DEVTOOLS_PORT;

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    X,
    Vnc,
    DevTools,
}

pub struct Connection {
    /// A duplicate of the process's own descriptor.
    socket: OwnedFd,
    pub peer: Peer,
}

pub fn of(process: i32) -> io::Result<Vec<Connection>> {
    let pidfd = match pidfd_open(Pid::from_raw(process).ok_or(Errno::INVAL)?, PidfdFlags::empty()) {
        Err(Errno::SRCH) => return Ok(Vec::new()),
        opened => opened?,
    };
    let mut found = Vec::new();
    for (number, _) in sockets_of(&Path::new("/proc").join(process.to_string())) {
        let socket = match pidfd_getfd(&pidfd, number, PidfdGetfdFlags::empty()) {
            // It was killed meanwhile.
            Err(Errno::SRCH | Errno::BADF) => continue,
            duplicate => duplicate?,
        };
        found.extend(peer_of(&socket).map(|peer| Connection { socket, peer }));
    }
    Ok(found)
}

fn peer_of(socket: &OwnedFd) -> Option<Peer> {
    let address = getpeername(socket).ok()??;
    if let Ok(address) = SocketAddr::try_from(address.clone()) {
        return (address.port() == DEVTOOLS_PORT).then_some(Peer::DevTools);
    }
    let address = SocketAddrUnix::try_from(address).ok()?;
    match str::from_utf8(address.path_bytes().or(address.abstract_name())?).ok()? {
        X_SOCKET => Some(Peer::X),
        VNC_SOCKET => Some(Peer::Vnc),
        _ => None,
    }
}

impl Connection {
    pub fn has_unread_data(&self) -> bool {
        ioctl_fionread(&self.socket) != Ok(0)
    }

    /// Returns how many bytes there were.
    pub fn discard_unread(&self) -> usize {
        let mut buffer = [0; 16 << 10];
        let read = || recv(&self.socket, &mut buffer[..], RecvFlags::DONTWAIT).ok().map(|(length, _)| length);
        std::iter::from_fn(read).take_while(|length| *length > 0).sum()
    }

    pub fn close(&self) {
        let _ = shutdown(&self.socket, Shutdown::Both);
    }
}
