//! Makes a sandbox's link and the gateway namespace at its far end, before it boots.

use std::{
    fs::{self, File},
    io::Write,
    os::fd::AsFd,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::thread::UnshareFlags;

use super::{LISTENER, TUN_CONTROL, TUN_DEVICE};
use crate::{
    support::{Tool, path_of, write_text},
    sys,
};

// The same for every sandbox, since no two share a network. The range is never routed on the
// internet, and Docker and Kubernetes do not pick it.
const GATEWAY: &str = "198.19.0.2";
const SANDBOX: &str = "198.19.0.3";
const GATEWAY_MAC: &str = "02:00:c6:13:00:02";
pub const SANDBOX_MAC: &str = "02:00:c6:13:00:03";

/// A new namespace takes these from the host, which may have set them otherwise.
const SETTINGS: [(&str, &str); 6] = [
    ("forwarding", "1"),
    ("rp_filter", "0"),
    ("src_valid_mark", "0"),
    ("route_localnet", "0"),
    ("proxy_arp", "0"),
    // The neighbour table is the whole host's, so a sandbox must not be able to add to it.
    ("arp_ignore", "2"),
];

pub struct Wiring {
    /// The network namespace for the sandbox.
    namespace: File,
    /// They have had their input, and finish while the sandbox's disks are mounted.
    pending: [(Tool, Child); 2],
}

impl Wiring {
    /// Moves this process into a new gateway namespace, and links that to a new one in `user_namespace`.
    pub fn begin(user_namespace: &File) -> Result<Self> {
        let nft = enter_gateway_namespace()?;
        let mut command = Tool::IP.command()?;
        sys::start_in_new_network(&mut command, user_namespace.as_fd().try_clone_to_owned()?);
        let mut inner = spawn(command.args(["-batch", "-"]))?;
        let namespace = File::open(format!("/proc/{}/ns/net", inner.id()))?;
        let mut outer = spawn(Tool::IP.command()?.args(["-batch", "-"]))?;
        let peer = format!("name eth0 address {SANDBOX_MAC} netns {}", inner.id());
        // Where both ends have the same index, the kernel reports the link as down for up to a second.
        let link = format!("link add sandbox index 1000 address {GATEWAY_MAC} type veth peer {peer}");
        feed(&mut outer, &gateway_side(&link));
        wait(Tool::IP, outer)?;
        let neighbour = format!("neighbour replace {GATEWAY} lladdr {GATEWAY_MAC} dev eth0 nud permanent\n");
        feed(&mut inner, &format!("{}{}{neighbour}", no_link_local_address(), sandbox_side()));
        Ok(Self { namespace, pending: [(Tool::NFT, nft), (Tool::IP, inner)] })
    }

    /// Mounts the sandbox's namespace at `path`, where runc can join it.
    pub fn finish(self, path: &str) -> Result<()> {
        self.pending.into_iter().try_for_each(|(tool, child)| wait(tool, child))?;
        fs::write(path, "")?;
        rustix::mount::mount_bind(path_of(&self.namespace), path)
            .context("cannot mount the network namespace")
    }
}

/// Moves this process into a new gateway namespace, and returns the far end of its link: a TAP device.
pub fn wire_vm() -> Result<File> {
    let nft = enter_gateway_namespace()?;
    let tap = File::options().read(true).write(true).open(TUN_CONTROL)?;
    sys::attach_tap(&tap, "sandbox").context("cannot create a TAP device")?;
    let mut ip = spawn(Tool::IP.command()?.args(["-batch", "-"]))?;
    feed(&mut ip, &gateway_side(&format!("link set sandbox address {GATEWAY_MAC}")));
    wait(Tool::IP, ip).and(wait(Tool::NFT, nft))?;
    Ok(tap)
}

/// Returns nft, which is still loading the rules.
fn enter_gateway_namespace() -> Result<Child> {
    sys::unshare(UnshareFlags::NEWNET).context("cannot create a network namespace")?;
    for (name, value) in SETTINGS {
        for devices in ["all", "default"] {
            write_text(format!("/proc/sys/net/ipv4/conf/{devices}/{name}"), value)?;
        }
    }
    // The link loses nothing, and the pacing of a host's BBR would halve its speed. Every kernel has Reno.
    write_text("/proc/sys/net/ipv4/tcp_congestion_control", "reno")?;
    // It fails only on a kernel that has no IPv6 to turn off.
    let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");

    let mut nft = spawn(Tool::NFT.command()?.args(["-f", "-"]))?;
    feed(&mut nft, &ruleset());
    Ok(nft)
}

fn ruleset() -> String {
    format!(
        "table ip pols {{
            chain divert {{
                type filter hook prerouting priority mangle;
                iifname sandbox ip saddr != {SANDBOX} drop
                iifname sandbox tcp flags & (syn | ack) == syn accept
                ip saddr {SANDBOX} meta l4proto tcp tproxy to {LISTENER} meta mark set 1
            }}
        }}\n"
    )
}

fn gateway_side(link: &str) -> String {
    format!(
        "link set lo up
        {link}
        address add {GATEWAY}/31 dev sandbox
        link set sandbox up
        neighbour replace {SANDBOX} lladdr {SANDBOX_MAC} dev sandbox nud permanent
        tuntap add dev {TUN_DEVICE} mode tun
        link set {TUN_DEVICE} txqueuelen 2000 up
        route add default dev {TUN_DEVICE}
        rule add fwmark 1 lookup 1
        route add local default dev lo table 1\n"
    )
}

/// Arguments for `ip`, a line for each run.
pub fn sandbox_side() -> String {
    format!(
        "link set lo up
        address add {SANDBOX}/31 dev eth0
        link set eth0 up
        route add default via {GATEWAY}\n"
    )
}

/// That address would appear seconds after boot, and Chromium drops its requests when one does.
fn no_link_local_address() -> &'static str {
    if Path::new("/proc/sys/net/ipv6").exists() { "link set eth0 addrgenmode none\n" } else { "" }
}

fn spawn(command: &mut Command) -> Result<Child> {
    let spawned = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    spawned.with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn feed(child: &mut Child, script: &str) {
    // A program that has stopped reading says why when it is waited for.
    let _ = child.stdin.take().map(|mut input| input.write_all(script.as_bytes()));
}

fn wait(tool: Tool, child: Child) -> Result<()> {
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{} cannot set up the sandbox's network, which needs the kernel modules veth, tun and nft_tproxy: {}",
        tool.name,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
