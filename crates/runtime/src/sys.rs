//! The few system calls that our libraries lack or mark unsafe, each behind a safe function.

#![allow(unsafe_code)]

use std::{
    io,
    mem::MaybeUninit,
    ops::Range,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
};

use rustix::{
    mount::MountAttrFlags,
    process::{Pid, Signal},
    thread::UnshareFlags,
};
use tokio::io::unix::AsyncFd;

const LOOP_GET_STATUS64: libc::Ioctl = 0x4C05;
const LOOP_CONFIGURE: libc::Ioctl = 0x4C0A;
const LOOP_CTL_GET_FREE: libc::Ioctl = 0x4C82;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_DIRECT_IO: u32 = 16;
const FIFREEZE: libc::Ioctl = libc::_IOWR::<libc::c_int>(b'X' as u32, 119);
const FITHAW: libc::Ioctl = libc::_IOWR::<libc::c_int>(b'X' as u32, 120);
const FS_IOC_FIEMAP: libc::Ioctl = libc::_IOWR::<[u64; 4]>(b'f' as u32, 11);
const FIEMAP_FLAG_SYNC: u32 = 1;
const EXTENTS_PER_CALL: usize = 1024;
const FS_IOC_FSGETXATTR: libc::Ioctl = libc::_IOR::<[u32; 7]>(b'X' as u32, 31);
const FS_IOC_FSSETXATTR: libc::Ioctl = libc::_IOW::<[u32; 7]>(b'X' as u32, 32);
const FS_XFLAG_COWEXTSIZE: u32 = 0x1_0000;
const EXT4_IOC_CHECKPOINT: libc::Ioctl = libc::_IOW::<u32>(b'f' as u32, 43);

/// The kernel's `fiemap_extent`, in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent {
    pub logical: u64,
    pub physical: u64,
    pub length: u64,
    _reserved: [u64; 2],
    pub flags: u32,
    _more_reserved: [u32; 3],
}

impl Extent {
    pub const fn new(logical: u64, physical: u64, length: u64, flags: u32) -> Self {
        Self { logical, physical, length, _reserved: [0; 2], flags, _more_reserved: [0; 3] }
    }
}

/// The kernel's `fiemap`, with room for its answer.
#[repr(C)]
struct ExtentMap {
    start: u64,
    length: u64,
    flags: u32,
    found: u32,
    room: u32,
    _reserved: u32,
    extents: [Extent; EXTENTS_PER_CALL],
}

/// The kernel's `loop_info64`.
#[repr(C)]
#[derive(Default)]
struct LoopInfo {
    device: u64,
    inode: u64,
    _placement: [u64; 3],
    _number_and_encryption: [u32; 3],
    flags: u32,
    _names_and_keys: [u64; 22],
}

/// The kernel's `loop_config`.
#[repr(C)]
#[derive(Default)]
struct LoopConfig {
    fd: libc::c_int,
    block_size: u32,
    info: LoopInfo,
    _reserved: [u64; 8],
}

const _: () = assert!(size_of::<LoopInfo>() == 232 && size_of::<LoopConfig>() == 304);

fn checked<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open and the same for as long as the result holds it.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

pub fn free_loop_number(control: impl AsFd) -> io::Result<i32> {
    // SAFETY: this request takes no argument.
    checked(unsafe { libc::ioctl(control.as_fd().as_raw_fd(), LOOP_CTL_GET_FREE, 0) })
}

/// Binds a loop device to a file until the device's last user is gone. Direct I/O keeps the host
/// from caching each page twice; the kernel falls back to buffered I/O where it must.
pub fn bind_loop(device: impl AsFd, file: impl AsFd, block_size: u32) -> io::Result<()> {
    let config = LoopConfig {
        fd: file.as_fd().as_raw_fd(),
        block_size,
        info: LoopInfo { flags: LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO, ..LoopInfo::default() },
        ..LoopConfig::default()
    };
    // SAFETY: `config` has the layout that this request reads.
    checked(unsafe { libc::ioctl(device.as_fd().as_raw_fd(), LOOP_CONFIGURE, &raw const config) }).map(drop)
}

/// The device and inode numbers of the file behind a loop device.
pub fn loop_backing(device: impl AsFd) -> io::Result<(u64, u64)> {
    let mut info = LoopInfo::default();
    // SAFETY: `info` has the layout that this request writes.
    checked(unsafe { libc::ioctl(device.as_fd().as_raw_fd(), LOOP_GET_STATUS64, &raw mut info) })?;
    Ok((info.device, info.inode))
}

pub fn set_frozen(filesystem: impl AsFd, frozen: bool) -> io::Result<()> {
    let request = if frozen { FIFREEZE } else { FITHAW };
    // SAFETY: both requests ignore their argument.
    checked(unsafe { libc::ioctl(filesystem.as_fd().as_raw_fd(), request, 0) }).map(drop)
}

/// The first extents that lie in this range of a file, once its cache is written out.
pub fn extents(file: impl AsFd, range: Range<u64>) -> io::Result<Vec<Extent>> {
    let mut map = ExtentMap {
        start: range.start,
        length: range.end - range.start,
        flags: FIEMAP_FLAG_SYNC,
        found: 0,
        room: EXTENTS_PER_CALL as u32,
        _reserved: 0,
        extents: [Extent::new(0, 0, 0, 0); EXTENTS_PER_CALL],
    };
    // SAFETY: `map` has the layout that this request reads, and room for as many extents as it says.
    checked(unsafe { libc::ioctl(file.as_fd().as_raw_fd(), FS_IOC_FIEMAP, &raw mut map) })?;
    Ok(map.extents.iter().take(map.found as usize).copied().collect())
}

/// Has `copy` share this range of `source`, holes included.
pub fn clone_range(copy: impl AsFd, source: impl AsFd, range: Range<u64>) -> io::Result<()> {
    let request = libc::file_clone_range {
        src_fd: source.as_fd().as_raw_fd().into(),
        src_offset: range.start,
        src_length: range.end - range.start,
        dest_offset: range.start,
    };
    // SAFETY: this request reads one `file_clone_range`.
    checked(unsafe { libc::ioctl(copy.as_fd().as_raw_fd(), libc::FICLONERANGE, &raw const request) })
        .map(drop)
}

/// How much XFS sets aside when a shared block of this file is written to.
pub fn set_copy_on_write_size(file: impl AsFd, bytes: u32) -> io::Result<()> {
    // The kernel's `fsxattr`, whose first field has the flags and whose fifth this size.
    let (file, mut attributes) = (file.as_fd().as_raw_fd(), [0_u32; 7]);
    // SAFETY: this request writes one `fsxattr`.
    checked(unsafe { libc::ioctl(file, FS_IOC_FSGETXATTR, &raw mut attributes) })?;
    if attributes[4] == bytes {
        return Ok(());
    }
    (attributes[0], attributes[4]) = (attributes[0] | FS_XFLAG_COWEXTSIZE, bytes);
    // SAFETY: this request reads one `fsxattr`.
    checked(unsafe { libc::ioctl(file, FS_IOC_FSSETXATTR, &raw const attributes) }).map(drop)
}

/// Has ext4 write all that is in its journal to where it belongs.
pub fn empty_journal(filesystem: impl AsFd) -> io::Result<()> {
    let flags = 0_u32;
    // SAFETY: this request reads one 32-bit number.
    checked(unsafe { libc::ioctl(filesystem.as_fd().as_raw_fd(), EXT4_IOC_CHECKPOINT, &raw const flags) })
        .map(drop)
}

/// Changes a mount's flags and, given a user namespace, shifts its owners into that namespace's range.
pub fn change_mount(
    mount: impl AsFd,
    set: MountAttrFlags,
    clear: MountAttrFlags,
    id_map: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let set = if id_map.is_some() { set | MountAttrFlags::MOUNT_ATTR_IDMAP } else { set };
    let namespace = id_map.map_or(0, |fd| fd.as_raw_fd().unsigned_abs());
    let attributes = [set.bits(), clear.bits(), 0, namespace].map(u64::from);
    // SAFETY: `mount_attr` is these four 64-bit fields, and the path is a C string.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_fd().as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH,
            attributes.as_ptr(),
            size_of_val(&attributes),
        )
    })
    .map(drop)
}

/// Locks one byte of a file until the file is closed. False if another holder has it.
pub fn try_lock_byte(file: impl AsFd, offset: u32) -> io::Result<bool> {
    let lock = libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: offset.into(),
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: this command reads one `flock`.
    match checked(unsafe { libc::fcntl(file.as_fd().as_raw_fd(), libc::F_OFD_SETLK, &raw const lock) }) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: only a split descriptor table can break other threads, and that is ruled out above.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Forks a child that enters a new user namespace and stops itself, or else exits with the errno.
pub fn fork_into_user_namespace() -> io::Result<Pid> {
    // SAFETY: the child makes only async-signal-safe calls and never returns.
    let pid = checked(unsafe { libc::fork() })?;
    if let Some(child) = Pid::from_raw(pid) {
        return Ok(child);
    }
    // SAFETY: these calls take no pointers, and errno's address is always valid.
    unsafe {
        if libc::unshare(libc::CLONE_NEWUSER) == 0 {
            libc::kill(libc::getpid(), libc::SIGSTOP);
        }
        libc::_exit(*libc::__errno_location())
    }
}

/// Has the program start as the user namespace's root, in a new network namespace that belongs to it.
pub fn start_in_new_network(command: &mut Command, user_namespace: OwnedFd) {
    let enter = move || {
        // SAFETY: these calls take no pointers.
        unsafe {
            checked(libc::setns(user_namespace.as_raw_fd(), libc::CLONE_NEWUSER))?;
            checked(libc::setgid(0))?;
            checked(libc::setuid(0))?;
            checked(libc::unshare(libc::CLONE_NEWNET)).map(drop)
        }
    };
    // SAFETY: `enter` makes only async-signal-safe calls.
    unsafe { command.pre_exec(enter) };
}

/// Has the program find `descriptors` at 3 and up. Keep the result until it has started.
pub fn pass_descriptors(command: &mut Command, descriptors: &[OwnedFd]) -> io::Result<Vec<OwnedFd>> {
    let copy_all = || descriptors.iter().map(OwnedFd::try_clone).collect::<io::Result<Vec<_>>>();
    // These take the lowest free numbers, so nothing that the child still needs can lie where it is to write.
    let placeholders = copy_all()?;
    let sources = copy_all()?;
    let place = move || {
        // SAFETY: this call takes no pointers.
        let place =
            |(source, number): (&OwnedFd, _)| checked(unsafe { libc::dup2(source.as_raw_fd(), number) });
        sources.iter().zip(3..).try_for_each(|pair| place(pair).map(drop))
    };
    // SAFETY: `place` makes only async-signal-safe calls.
    unsafe { command.pre_exec(place) };
    Ok(placeholders)
}

/// The time-stamp counter, which an emulated machine shares with its host.
#[cfg(target_arch = "x86_64")]
pub fn cycle_count() -> u64 {
    // SAFETY: every x86-64 processor has this instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Binds an open /dev/net/tun to a device, whose packets it then carries bare.
pub fn attach_tun(tun: impl AsFd, name: &str) -> io::Result<()> {
    attach_network_device(tun, name, libc::IFF_TUN)
}

/// Makes an Ethernet device that lasts as long as the open /dev/net/tun, and whose frames have virtio's header.
pub fn attach_tap(tun: impl AsFd, name: &str) -> io::Result<()> {
    attach_network_device(tun, name, libc::IFF_TAP | libc::IFF_VNET_HDR)
}

fn attach_network_device(tun: impl AsFd, name: &str, flags: libc::c_int) -> io::Result<()> {
    // SAFETY: zeros are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    request.ifr_ifru.ifru_flags = (flags | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: this request reads and writes one `ifreq`.
    checked(unsafe { libc::ioctl(tun.as_fd().as_raw_fd(), libc::TUNSETIFF, &raw mut request) }).map(drop)
}

/// Lets a listener take connections that were meant for addresses that are not its own.
pub fn accept_any_address(socket: impl AsFd) -> io::Result<()> {
    let (socket, on): (_, libc::c_int) = (socket.as_fd().as_raw_fd(), 1);
    let (value, size) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
    // SAFETY: this option reads one `int`.
    checked(unsafe { libc::setsockopt(socket, libc::SOL_IP, libc::IP_TRANSPARENT, value, size) }).map(drop)
}

/// Closes every descriptor but the standard three. Call it before the process opens any.
pub fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: nothing in this process owns a descriptor yet.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) }).map(drop)
}

/// Sends SIGRTMIN+4, on which systemd powers off.
pub fn request_poweroff(init: Pid) -> io::Result<()> {
    // SAFETY: this call takes no pointers.
    checked(unsafe { libc::kill(init.as_raw_nonzero().get(), libc::SIGRTMIN() + 4) }).map(drop)
}

/// Signals that stay pending until the thread asks for them.
pub struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    pub fn new(signals: &[Signal]) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set, and none of these fails on valid signals.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal.as_raw());
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut());
            Self(set.assume_init())
        }
    }

    pub fn wait(&self) -> Option<Signal> {
        let mut signal = 0;
        // SAFETY: both pointers are to live values.
        unsafe { libc::sigwait(&raw const self.0, &raw mut signal) };
        Signal::from_named_raw(signal)
    }
}
