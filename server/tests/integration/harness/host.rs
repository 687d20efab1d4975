//! What the host's kernel says, whatever the server claims.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    sync::atomic::{AtomicU16, Ordering},
};

use pols_api::RuntimeKind;
use tokio::net::{TcpSocket, TcpStream};

/// Tests start sandboxes and bind ports, so they refuse a place where that could reach a real network.
pub(super) fn assert_fit_for_tests() {
    const FIX: &str = "Run scripts/test, which arranges that.";
    assert!(
        rustix::process::geteuid().is_root(),
        "These tests start real sandboxes, so they need root. {FIX}"
    );
    let table = |name| fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default();
    // The test cluster's namespace has links to its nodes, and to the internet that a test makes.
    let is_ours = |device: &str| {
        device == "lo"
            || super::runtime() == RuntimeKind::Kubernetes
                && ["cluster1", "cluster2", "uplink"].contains(&device)
    };
    let has_route =
        table("route").lines().skip(1).any(|route| !route.split_whitespace().next().is_some_and(is_ours))
            || table("ipv6_route").lines().any(|route| !route.split_whitespace().last().is_some_and(is_ours));
    assert!(!has_route, "These tests need a network namespace with no outside route. {FIX}");
    assert!(std::env::var_os("POLS_IMAGE_DIR").is_some(), "POLS_IMAGE_DIR must name an image store. {FIX}");
}

/// For a program that cannot be told to take port 0. It is below those that the kernel hands out, so that no other
/// test's connection takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub async fn connect_from(address: Ipv4Addr, port: u16) -> std::io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind((address, 0).into())?;
    socket.connect((Ipv4Addr::LOCALHOST, port).into()).await
}

pub fn processes() -> Vec<u32> {
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}

/// A file of /proc/PID, empty once the process has gone.
pub fn process_file(pid: u32, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()).into_owned()
}

/// The first word of a line of /proc/PID/status.
pub fn process_status(pid: u32, field: &str) -> Option<String> {
    let status = process_file(pid, "status");
    let values = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    values.split_whitespace().next().map(String::from)
}

pub fn peak_memory_bytes(pid: u32) -> u64 {
    process_status(pid, "VmHWM").unwrap().parse::<u64>().unwrap() << 10
}

/// Starts the count of `peak_memory_bytes` again from what the process holds now.
pub fn reset_peak_memory(pid: u32) {
    fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
}

/// The processes that hold the socket which listens on this IPv4 port.
pub fn listening_processes(port: u16) -> Vec<u32> {
    const LISTEN: &str = "0A";
    let table = fs::read_to_string("/proc/thread-self/net/tcp").unwrap();
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row[1].ends_with(&format!(":{port:04X}")) && row[3] == LISTEN).unwrap();
    let socket = format!("socket:[{}]", row[9]);
    let holds_it = |pid: &u32| {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors
            .filter_map(|entry| fs::read_link(entry.path()).ok())
            .any(|target| target == Path::new(&socket))
    };
    processes().into_iter().filter(holds_it).collect()
}

/// The folders of every cgroup whose name holds `part`.
pub fn cgroups_named(part: &str) -> Vec<std::path::PathBuf> {
    let (mut folders, mut found) = (vec![std::path::PathBuf::from("/sys/fs/cgroup")], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().contains(part) {
                found.push(entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    found
}

/// The backing files of loop devices whose paths hold `part`.
pub fn loop_files(part: &str) -> Vec<String> {
    let devices = fs::read_dir("/sys/block").unwrap().flatten();
    let files = devices.filter_map(|device| fs::read_to_string(device.path().join("loop/backing_file")).ok());
    files.filter(|file| file.contains(part)).collect()
}

/// The processes that see a mount whose description holds `part`.
pub fn processes_with_mount(part: &str) -> Vec<u32> {
    processes().into_iter().filter(|&pid| process_file(pid, "mountinfo").contains(part)).collect()
}
