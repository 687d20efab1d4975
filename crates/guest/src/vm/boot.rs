//! The first process of a virtual machine. It gives the image what a container gets from its
//! runtime, and then becomes the image's init.
//!
//! The initrd holds BusyBox, `/modules` to load in order, all that is to be in `/run`, and `/settings`.

use std::convert::Infallible;
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, chown, chroot, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::mount::{self, MountFlags, UnmountFlags};

const NEW_ROOT: &str = "/root";
/// Beneath /run, so that it comes along into the new root.
const STAGE: &str = "/run/pols/stage";
const MODULES: &str = "/lib/modules";
const GUEST_USER: u32 = 1000;
const BLOCK_BYTES: u64 = 4096;
const DEVICE_LIMIT: Duration = Duration::from_secs(30);
/// The kernel's own threads count against its limit.
const KERNEL_THREADS: u32 = 128;
const EXT4_IOC_RESIZE_FS: libc::Ioctl = libc::_IOW::<u64>(b'f' as u32, 16);

pub fn boot() -> Result<Infallible> {
    ensure!(rustix::process::getpid().is_init(), "pols-guest boot runs only as a virtual machine's PID 1");
    if Path::new("/settings/reader").exists() { start_reader() } else { start_init() }.context("cannot boot")
}

/// The setting has a line for each disk: its serial, or `image` for the image alone.
fn start_reader() -> Result<Infallible> {
    mount_kernel_filesystems()?;
    load_modules()?;
    link_port(super::CHANNEL_PORT)?;
    let image = mount_image()?;
    for (place, serial) in setting("reader")?.iter().enumerate() {
        let folder = format!("{}/{place}", crate::changes::DISKS);
        match serial.as_str() {
            "image" => bind(&image, &format!("{folder}/root"))?,
            _ => bind(&mount_root(&image, serial, &format!("{folder}/root"))?, &format!("{folder}/disk"))?,
        }
    }
    Err(Command::new("/run/pols/bin/pols-guest").arg("read").exec()).context("cannot run the reader")
}

fn link_port(link: &str) -> Result<()> {
    let name = link.rsplit('/').next().unwrap_or_default();
    Ok(symlink(find_device("/sys/class/virtio-ports", "name", name)?, link)?)
}

fn start_init() -> Result<Infallible> {
    let (init, volumes, pids) = (setting("init")?, setting("volumes")?, setting("pids")?.concat());
    let no_root = Path::new("/settings/no-root").exists();
    mount_kernel_filesystems()?;
    load_modules()?;
    if !no_root {
        make_fuse_and_tun()?;
    }
    // No link-local address: it would appear seconds later, and Chromium drops its requests when one does.
    fs::write("/proc/sys/net/ipv6/conf/eth0/addr_gen_mode", "1").context("cannot set up eth0")?;
    for arguments in setting("network")? {
        let mut ip = Command::new("/busybox");
        ensure!(
            ip.arg("ip").args(arguments.split_whitespace()).status()?.success(),
            "`ip {arguments}` failed"
        );
    }
    [super::CHANNEL_PORT, super::CONTROL_PORT].into_iter().try_for_each(link_port)?;
    mount_root(&mount_image()?, "disk", NEW_ROOT)?;
    switch_root()?;

    // From here on, links in the guest's paths lead where the guest would see them lead.
    for store in ["docker", "containerd"] {
        bind(&format!("{STAGE}/disk/{store}"), &format!("/var/lib/{store}"))?;
    }
    mount_at(find_disk("modules")?, MODULES, "ext4", MountFlags::RDONLY, "")?;
    for (index, path) in volumes.iter().enumerate() {
        let volume = mount_disk(&format!("volume{index}"), &[("data", 0o755)], GUEST_USER)?;
        bind(&format!("{volume}/data"), path)?;
    }
    for staged in entries(STAGE)? {
        mount::unmount(&staged, UnmountFlags::DETACH)?;
        fs::remove_dir(staged)?;
    }
    fs::remove_dir(STAGE)?;

    fs::write("/proc/sys/kernel/modprobe", format!("{MODULES}/modprobe"))?;
    fs::write("/proc/sys/kernel/threads-max", (pids.parse::<u32>()? + KERNEL_THREADS).to_string())?;
    rustix::system::sethostname(b"sandbox")?;
    if no_root {
        rustix::thread::set_no_new_privs(true)?;
    }
    let (program, arguments) = init.split_first().context("no init is set")?;
    let path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    Err(Command::new(program).args(arguments).env_clear().env("PATH", path).exec())
        .with_context(|| format!("cannot run {program}"))
}

fn setting(name: &str) -> Result<Vec<String>> {
    let text =
        fs::read_to_string(format!("/settings/{name}")).with_context(|| format!("{name} is not set"))?;
    Ok(text.lines().map(String::from).collect())
}

fn entries(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn mount_at(
    source: impl AsRef<Path>,
    target: &str,
    kind: &str,
    flags: MountFlags,
    options: &str,
) -> Result<()> {
    let options = CString::new(options)?;
    let mount = || {
        fs::create_dir_all(target)?;
        anyhow::Ok(mount::mount(source.as_ref(), target, kind, flags, options.as_c_str())?)
    };
    mount().with_context(|| format!("cannot mount {target}"))
}

fn bind(source: &str, target: &str) -> Result<()> {
    mount_at(source, target, "", MountFlags::BIND, "")
}

fn mount_kernel_filesystems() -> Result<()> {
    let plain = MountFlags::NOSUID | MountFlags::NODEV;
    fs::rename("/run", "/for-run")?;
    for (kind, target, flags, options) in [
        ("proc", "/proc", plain | MountFlags::NOEXEC, ""),
        ("sysfs", "/sys", plain | MountFlags::NOEXEC, ""),
        ("cgroup2", "/sys/fs/cgroup", plain | MountFlags::NOEXEC, "nsdelegate"),
        ("devtmpfs", "/dev", MountFlags::NOSUID, "mode=755"),
        ("devpts", "/dev/pts", MountFlags::NOSUID | MountFlags::NOEXEC, "ptmxmode=0666,mode=0620,gid=5"),
        ("tmpfs", "/dev/shm", plain, "mode=1777"),
        ("tmpfs", "/run", plain, "mode=755,size=25%"),
    ] {
        mount_at(kind, target, kind, flags, options)?;
    }
    for (name, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{target}"), format!("/dev/{name}"))?;
    }
    copy_tree(Path::new("/for-run"), Path::new("/run"))
}

/// There is no udev to make these. The kernel loads each module when its node is first opened.
fn make_fuse_and_tun() -> Result<()> {
    fs::create_dir_all("/dev/net")?;
    for (path, minor) in [("/dev/fuse", 229), ("/dev/net/tun", 200)] {
        if !Path::new(path).exists() {
            mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), makedev(10, minor))?;
        }
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
    }
    Ok(())
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return Ok(fs::copy(from, to).map(drop)?);
    }
    fs::create_dir_all(to)?;
    entries(from)?.iter().try_for_each(|path| copy_tree(path, &to.join(path.strip_prefix(from)?)))
}

fn load_modules() -> Result<()> {
    entries("/modules")?.iter().try_for_each(|path| {
        rustix::system::finit_module(File::open(path)?, c"", 0)
            .with_context(|| format!("cannot load {}", path.display()))
    })
}

/// Drivers find their devices in the background, and in any order.
fn find_device(class: &str, attribute: &str, value: &str) -> Result<PathBuf> {
    let matches =
        |device: &PathBuf| fs::read_to_string(device.join(attribute)).is_ok_and(|text| text.trim() == value);
    let began = Instant::now();
    loop {
        let device = entries(class)?.into_iter().find(matches);
        let node = device.and_then(|device| Some(Path::new("/dev").join(device.file_name()?)));
        if let Some(node) = node.filter(|node| node.exists()) {
            return Ok(node);
        }
        ensure!(began.elapsed() < DEVICE_LIMIT, "the device {value} did not appear");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn find_disk(serial: &str) -> Result<PathBuf> {
    find_device("/sys/block", "serial", serial)
}

/// Mounts a disk on the stage, and gives it the `folders` that it lacks.
fn mount_disk(serial: &str, folders: &[(&str, u32)], owner: u32) -> Result<String> {
    let (device, target) = (find_disk(serial)?, format!("{STAGE}/{serial}"));
    mount_at(&device, &target, "ext4", MountFlags::NODEV, "discard,noinit_itable,no_prefetch_block_bitmaps")?;
    for (folder, mode) in folders {
        let (path, draft) = (Path::new(&target).join(folder), Path::new(&target).join(".new"));
        if !path.exists() {
            fs::create_dir_all(&draft)?;
            chown(&draft, Some(owner), Some(owner))?;
            fs::set_permissions(&draft, Permissions::from_mode(*mode))?;
            fs::rename(draft, path)?;
        }
    }
    if let Err(error) = grow_to_fit(&device, &target) {
        eprintln!("cannot grow the {serial}: {error}");
    }
    Ok(target)
}

/// The host only lengthens the file of a copy that is larger than its source.
#[expect(unsafe_code)]
fn grow_to_fit(device: &Path, mounted: &str) -> std::io::Result<()> {
    let blocks = File::open(device)?.seek(std::io::SeekFrom::End(0))? / BLOCK_BYTES;
    let folder = File::open(mounted)?;
    // SAFETY: this request reads one 64-bit number.
    match unsafe { libc::ioctl(folder.as_raw_fd(), EXT4_IOC_RESIZE_FS, &raw const blocks) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

fn mount_image() -> Result<String> {
    let image = format!("{STAGE}/image");
    mount_at(find_disk("image")?, &image, "ext4", MountFlags::RDONLY, "").map(|()| image)
}

/// Lays a sandbox's disk over the image, and returns where the disk itself is mounted.
fn mount_root(image: &str, serial: &str, target: &str) -> Result<String> {
    let disk = mount_disk(
        serial,
        &[("upper", 0o755), ("work", 0o700), ("docker", 0o710), ("containerd", 0o711)],
        0,
    )?;
    // The index, metacopy and xino would tie the disk to this host's copy of the image.
    let options = format!(
        "lowerdir={image},upperdir={disk}/upper,workdir={disk}/work,index=off,metacopy=off,xino=off,redirect_dir=on"
    );
    // With access times, a step that only reads would write.
    mount_at("overlay", target, "overlay", MountFlags::NOATIME, &options).map(|()| disk)
}

fn switch_root() -> Result<()> {
    for folder in ["/dev", "/proc", "/sys", "/run"] {
        let target = format!("{NEW_ROOT}{folder}");
        fs::create_dir_all(&target)?;
        mount::mount_move(folder, &target).with_context(|| format!("cannot mount {folder}"))?;
    }
    // The initrd's files take memory for as long as they exist.
    ["/for-run", "/modules"].into_iter().try_for_each(fs::remove_dir_all)?;
    fs::remove_file("/busybox")?;
    std::env::set_current_dir(NEW_ROOT)?;
    mount::mount_move(".", "/")?;
    Ok(chroot(".")?)
}
