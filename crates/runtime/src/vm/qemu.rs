//! QEMU's command line, and the descriptors that it refers to. It holds nothing of the user's.

use std::{
    fs::File,
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
};

use anyhow::{Context, Result};

use super::Accelerator;
use crate::{disk::BLOCK_BYTES, network::SANDBOX_MAC, support::MIB};

pub const KVM_DEVICE: &str = "/dev/kvm";
/// The character device that keeps the end of what the guest's kernel printed.
pub const CONSOLE: &str = "console";
const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

#[cfg(target_arch = "x86_64")]
mod machine {
    use std::time::{Duration, Instant};

    pub const ARGUMENTS: [&str; 3] = ["/usr/bin/qemu-system-x86_64", "-machine", "microvm,rtc=on"];
    pub const SERIAL_PORT: &str = "ttyS0";
    /// Emulating the newer vector instructions is slower than doing without.
    pub const EMULATED_CPU: &str = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand";

    /// An emulated kernel is too slow to measure its own clock, and would hang trying.
    pub fn emulated_clock() -> String {
        let (began, cycles) = (Instant::now(), crate::sys::cycle_count());
        std::thread::sleep(Duration::from_millis(100));
        let (elapsed, cycles) = (began.elapsed(), crate::sys::cycle_count().wrapping_sub(cycles));
        let khz = u128::from(cycles) * 1_000_000 / elapsed.as_nanos();
        format!("tsc_early_khz={khz} tsc=reliable no_timer_check")
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub const ARGUMENTS: [&str; 3] = ["/usr/bin/qemu-system-aarch64", "-machine", "virt,gic-version=max"];
    pub const SERIAL_PORT: &str = "ttyAMA0";
    pub const EMULATED_CPU: &str = "cortex-a72";

    pub fn emulated_clock() -> String {
        String::new()
    }
}

/// Paths are those within the kit.
pub struct Qemu {
    pub arguments: Vec<String>,
    /// QEMU must find them at 3 and up.
    pub descriptors: Vec<OwnedFd>,
    kernel_options: String,
    memory_bytes: u64,
}

impl Qemu {
    pub fn new(accelerator: Accelerator, cpus: u32, memory_bytes: u64) -> Result<Self> {
        let mut qemu = Self {
            arguments: machine::ARGUMENTS.map(String::from).into(),
            descriptors: Vec::new(),
            memory_bytes,
            // A panic resets the machine, as Debian's arm64 kernels have no driver for reporting one.
            kernel_options: format!("console={} panic=-1 quiet cryptomgr.notests", machine::SERIAL_PORT),
        };
        qemu.add([
            "-nodefaults",
            "-no-user-config",
            "-display",
            "none",
            "-sandbox",
            SANDBOX,
            "-kernel",
            "/kernel",
        ]);
        qemu.add(["-smp", &cpus.to_string(), "-m", &format!("{}M", memory_bytes / MIB)]);
        qemu.add(["-global", "virtio-mmio.force-legacy=false"]);
        match accelerator {
            Accelerator::Kvm => {
                let device = File::options().read(true).write(true).open(KVM_DEVICE);
                let device = qemu.add_file(device.with_context(|| format!("cannot open {KVM_DEVICE}"))?);
                qemu.add(["-accel", &format!("kvm,device={device}"), "-cpu", "host"]);
            }
            Accelerator::Emulation => {
                qemu.add(["-accel", "tcg,tb-size=256", "-cpu", machine::EMULATED_CPU]);
                // An emulated processor does not speculate.
                qemu.kernel_options += &format!(" mitigations=off {}", machine::emulated_clock());
            }
        }
        Ok(qemu)
    }

    fn add<'a>(&mut self, arguments: impl IntoIterator<Item = &'a str>) {
        self.arguments.extend(arguments.into_iter().map(String::from));
    }

    fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> usize {
        self.descriptors.push(descriptor.into());
        self.descriptors.len() + 2
    }

    /// Returns the path by which QEMU opens it.
    fn add_file(&mut self, file: impl Into<OwnedFd>) -> String {
        let number = self.pass(file);
        self.add(["-add-fd", &format!("fd={number},set={number}")]);
        format!("/dev/fdset/{number}")
    }

    /// Boots only as far as a program that prints `word` on QEMU's standard output.
    pub fn boot_probe(&mut self, word: &str) {
        let options = format!("{} rdinit=/busybox -- echo {word}", self.kernel_options);
        self.add(["-initrd", "/initrd.cpio", "-append", &options, "-serial", "stdio", "-no-reboot"]);
    }

    /// The machine waits for a monitor to start it, and pauses however it ends, so that none misses why.
    pub fn boot_guest(&mut self, initrd: File) {
        let initrd = format!("/proc/self/fd/{}", self.pass(initrd));
        let options = format!("{} rdinit=/run/pols/bin/pols-guest -- boot", self.kernel_options);
        self.add(["-initrd", &initrd, "-append", &options]);
        // Pages are taken from the host only as the guest touches them.
        let memory = format!("memory-backend-ram,id=ram,size={}M,reserve=off", self.memory_bytes / MIB);
        self.add(["-object", &memory, "-machine", "memory-backend=ram"]);
        self.add(["-S", "-action", "reboot=shutdown,shutdown=pause"]);
        self.add([
            "-chardev",
            &format!("ringbuf,id={CONSOLE},size=16384"),
            "-serial",
            &format!("chardev:{CONSOLE}"),
        ]);
        for device in
            ["virtio-serial-device", "virtio-rng-device", "virtio-balloon-device,free-page-reporting=on"]
        {
            self.add(["-device", device]);
        }
    }

    /// In place of a boot, the machine waits for its saved state.
    pub fn await_saved_state(&mut self) {
        self.add(["-incoming", "defer"]);
    }

    pub fn add_monitor(&mut self, id: &str, connection: UnixStream) {
        let socket = format!("socket,id={id},fd={}", self.pass(connection));
        self.add(["-chardev", &socket, "-mon", &format!("chardev={id},mode=control")]);
    }

    fn add_listener(&mut self, id: &str, listener: UnixListener) {
        let socket = format!("socket,id={id},fd={},server=on,wait=off", self.pass(listener));
        self.add(["-chardev", &socket]);
    }

    pub fn add_monitor_listener(&mut self, id: &str, listener: UnixListener) {
        self.add_listener(id, listener);
        self.add(["-mon", &format!("chardev={id},mode=control")]);
    }

    pub fn add_port(&mut self, name: &str, listener: UnixListener) {
        self.add_listener(name, listener);
        self.add(["-device", &format!("virtserialport,chardev={name},name={name}")]);
    }

    /// A port that has this one connection.
    pub fn add_connected_port(&mut self, name: &str, connection: OwnedFd) {
        let socket = format!("socket,id={name},fd={}", self.pass(connection));
        self.add(["-chardev", &socket, "-device", &format!("virtserialport,chardev={name},name={name}")]);
    }

    pub fn add_network(&mut self, tap: File) {
        let link = format!("tap,id=link,fd={}", self.pass(tap));
        self.add(["-netdev", &link, "-device", &format!("virtio-net-device,netdev=link,mac={SANDBOX_MAC}")]);
    }

    /// Every machine reads these through the host's one page cache.
    pub fn add_base_disks(&mut self, image: File) {
        let image = self.add_file(image);
        self.add_drive("image", &image, "read-only=on");
        self.add_drive("modules", "/modules.ext4", "read-only=on");
    }

    pub fn add_disk(&mut self, serial: &str, file: OwnedFd) {
        let path = self.add_file(file);
        self.add_drive(serial, &path, "cache.direct=on,discard=unmap");
    }

    /// With the driver `file`, QEMU never looks for a format in what the guest wrote.
    fn add_drive(&mut self, serial: &str, path: &str, options: &str) {
        let blocks = format!("logical_block_size={BLOCK_BYTES},physical_block_size={BLOCK_BYTES}");
        self.add([
            "-blockdev",
            &format!("driver=file,node-name={serial},filename={path},locking=off,{options}"),
        ]);
        self.add([
            "-device",
            &format!("virtio-blk-device,drive={serial},serial={serial},werror=report,{blocks}"),
        ]);
    }
}
