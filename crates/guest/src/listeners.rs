//! The TCP ports that can be reached on loopback, and who listens there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use pols_channel::proto::Listener;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

use pols_channel::DEVTOOLS_PORT;

/// Opens a port of no use to anyone whenever Docker starts.
const HIDDEN_PROCESS: &str = "containerd";
const MAX_LISTENERS: usize = 256;
const TCP_LISTEN: u32 = 10;

#[derive(Debug, PartialEq)]
struct Socket {
    address: IpAddr,
    port: u16,
    inode: u32,
}

#[derive(Default)]
pub struct Listeners {
    /// By socket inode. Finding one means walking all of /proc.
    process_names: HashMap<u32, String>,
}

impl Listeners {
    pub fn scan(&mut self) -> Vec<Listener> {
        let sockets = from_netlink().unwrap_or_else(from_proc);
        let offered =
            sockets.iter().filter(|socket| socket.port != DEVTOOLS_PORT && is_dialled(socket.address));
        let by_port: BTreeMap<_, _> = offered.map(|socket| (socket.port, socket.inode)).collect();
        let listed = || by_port.iter().take(MAX_LISTENERS);
        if listed().any(|(_, inode)| !self.process_names.contains_key(inode)) {
            self.process_names = listed().map(|(_, &inode)| (inode, String::new())).collect();
            self.find_processes();
        }
        let describe = |(&port, &inode)| Listener {
            port: u32::from(port),
            process: self.process_names[&inode].clone(),
            inode,
        };
        listed().map(describe).filter(|listener| listener.process != HIDDEN_PROCESS).collect()
    }

    fn find_processes(&mut self) {
        for process in entries(Path::new("/proc")) {
            for (_, inode) in sockets_of(&process) {
                if let Some(name) = self.process_names.get_mut(&inode).filter(|name| name.is_empty()) {
                    *name = process_name(&process).unwrap_or_default();
                }
            }
        }
    }
}

/// Of every listening TCP socket, whatever its address.
pub fn listening_inodes() -> HashSet<u32> {
    from_netlink().unwrap_or_else(from_proc).iter().map(|socket| socket.inode).collect()
}

/// The descriptor and the inode of each socket of the process with this folder in /proc.
pub fn sockets_of(process: &Path) -> impl Iterator<Item = (i32, u32)> + use<> {
    entries(&process.join("fd"))
        .filter_map(|fd| Some((fd.file_name()?.to_str()?.parse().ok()?, socket_inode(&fd)?)))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn socket_inode(fd: &Path) -> Option<u32> {
    fs::read_link(fd).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

fn process_name(process: &Path) -> Option<String> {
    let name = String::from_utf8_lossy(&fs::read(process.join("comm")).ok()?).trim().to_owned();
    // Node.js names its first thread, and so the process, this way.
    Some(if name == "MainThread" { "node".into() } else { name })
}

fn is_dialled(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_unspecified() || address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
}

/// Asks for listeners alone, as `ss -l` does. See sock_diag(7) for the layouts.
fn from_netlink() -> Option<Vec<Socket>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    let diag = socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    );
    let diag = diag.ok()?;
    let mut sockets = Vec::new();
    let mut buffer = [0; 8 << 10];
    'families: for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = [0; 72];
        request[..4].copy_from_slice(&72u32.to_ne_bytes());
        request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
        request[16..18].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
        request[20..24].copy_from_slice(&(1u32 << TCP_LISTEN).to_ne_bytes());
        rustix::io::write(&diag, &request).ok()?;
        loop {
            let length = rustix::io::read(&diag, &mut buffer).ok()?;
            let mut replies = &buffer[..length];
            while let Some(length) = field(replies, 0).map(u32::from_ne_bytes) {
                let reply = replies.split_off(..(length as usize).next_multiple_of(4))?;
                match u16::from_ne_bytes(field(reply, 4)?) {
                    SOCK_DIAG_BY_FAMILY => sockets.push(Socket {
                        address: if family == libc::AF_INET {
                            field::<4>(reply, 24)?.into()
                        } else {
                            field::<16>(reply, 24)?.into()
                        },
                        port: u16::from_be_bytes(field(reply, 20)?),
                        inode: u32::from_ne_bytes(field(reply, 84)?),
                    }),
                    kind if i32::from(kind) == libc::NLMSG_DONE && field(reply, 16)? == [0; 4] => {
                        continue 'families;
                    }
                    _ => return None,
                }
            }
        }
    }
    Some(sockets)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// For kernels without sock_diag. Each read walks the host's whole connection table.
fn from_proc() -> Vec<Socket> {
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(parse_proc_row).collect()
}

fn parse_proc_row(row: &str) -> Option<Socket> {
    let columns: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, "0A", _, _, _, _, _, inode, ..] = columns[..] else { return None };
    let (address, port) = local.split_once(':')?;
    // Printed as 32-bit words in the machine's byte order.
    let words = hex::decode(address).ok()?;
    let octets: Vec<_> =
        words.as_chunks().0.iter().flat_map(|&word| u32::from_be_bytes(word).to_ne_bytes()).collect();
    let address = field::<16>(&octets, 0).map(IpAddr::from).or(field::<4>(&octets, 0).map(IpAddr::from))?;
    Some(Socket { address, port: u16::from_str_radix(port, 16).ok()?, inode: inode.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn netlink_and_proc_describe_a_listener_alike() {
        for address in ["127.0.0.1:0", "[::1]:0"] {
            let listener = std::net::TcpListener::bind(address).unwrap();
            let bound = listener.local_addr().unwrap();
            let find = |all: Vec<Socket>| all.into_iter().find(|one| bound == (one.address, one.port).into());
            assert_eq!(find(from_netlink().unwrap()).unwrap(), find(from_proc()).unwrap());
        }
    }
}
