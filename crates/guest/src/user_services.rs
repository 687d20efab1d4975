//! Starts the user's service manager when something first asks for it, so that other sandboxes do not pay for it.
//!
//! Until then this process listens on the manager's two sockets. The manager replaces them as it starts, and the
//! connections that were waiting are relayed to it.

use std::fs;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::mount::MountFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use tokio::net::UnixListener;

use crate::account::Account;
use crate::error::{Context, Result, log_failure};
use crate::machine::Machine;

const SOCKETS: [&str; 2] = ["systemd/private", "bus"];
const UNIT: &str = "/usr/lib/systemd/system/user@.service";
/// The most that Linux passes in one message.
const DESCRIPTORS_BYTES: usize = rustix::cmsg_space!(ScmRights(253));

pub fn runtime_folder(account: &Account) -> String {
    format!("/run/user/{}", account.uid.as_raw())
}

/// A sandbox without root gets none, since a service would outlast the command that started it.
pub fn offer(machine: &Machine) -> Result<()> {
    let has_systemd =
        machine.is_real() && ["/run/systemd/system", UNIT].iter().all(|path| Path::new(path).exists());
    if !has_systemd || !machine.allows_root() {
        return Ok(());
    }
    let user = Account::user(machine)?;
    let folder = PathBuf::from(runtime_folder(&user));
    if UnixStream::connect(folder.join(SOCKETS[0])).is_ok() {
        return Ok(());
    }
    mount_runtime_folder(&folder, &user).cannot_on("make", &folder)?;
    for path in SOCKETS.map(|name| folder.join(name)) {
        let bind = || {
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            let _ = fs::remove_file(&path);
            std::os::unix::net::UnixListener::bind(&path)
        };
        let listener =
            user.acting(bind).and_then(|bound| bound.set_nonblocking(true).and_then(|()| bound.try_into()));
        tokio::spawn(serve(listener.cannot_on("listen on", &path)?, path, user.clone()));
    }
    let mut units = fs::read_dir(user.home.join(".config/systemd/user")).into_iter().flatten().flatten();
    if units.any(|entry| entry.path().extension().is_some_and(|extension| extension == "wants")) {
        tokio::spawn(
            async move { log_failure(start_manager(&user).await.cannot("start the user's services")) },
        );
    }
    Ok(())
}

/// As logind would, which then leaves it alone and so hides no file in it.
fn mount_runtime_folder(folder: &Path, user: &Account) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    if folder.metadata()?.dev() == Path::new("/run").metadata()?.dev() {
        rustix::mount::mount(
            "tmpfs",
            folder,
            "tmpfs",
            MountFlags::NOSUID | MountFlags::NODEV,
            c"mode=0700,size=128m",
        )?;
    }
    chown(folder, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
}

async fn start_manager(user: &Account) -> io::Result<()> {
    // Without lingering, logind would stop it again, since commands are not login sessions.
    let unit = format!("user@{}.service", user.uid.as_raw());
    for words in [["loginctl", "enable-linger", &user.name], ["systemctl", "start", &unit]] {
        let status =
            tokio::process::Command::new(words[0]).args(&words[1..]).stdin(Stdio::null()).status().await?;
        if !status.success() {
            return Err(io::Error::other(format!("`{}` failed", words.join(" "))));
        }
    }
    Ok(())
}

async fn serve(listener: UnixListener, path: PathBuf, user: Account) {
    let own_inode = path.metadata().map(|socket| socket.ino()).ok();
    while let Ok((client, _)) = listener.accept().await {
        let relayed = async {
            start_manager(&user).await?;
            if path.metadata().map(|socket| socket.ino()).ok() == own_inode {
                return Err(io::Error::other("the manager does not listen there"));
            }
            // It asks the kernel who is calling.
            let (manager, client) = (user.acting(|| UnixStream::connect(&path))?, client.into_std()?);
            client.set_nonblocking(false)?;
            for (from, to) in [(client.try_clone()?, manager.try_clone()?), (manager, client)] {
                std::thread::Builder::new()
                    .spawn(move || drop(relay(&from, &to).and(to.shutdown(Shutdown::Both))))?;
            }
            Ok(())
        };
        log_failure(relayed.await.cannot_on("connect to", &path));
    }
}

/// With the descriptors that D-Bus messages carry.
fn relay(from: &UnixStream, mut to: &UnixStream) -> io::Result<()> {
    let mut data = vec![0; 16 << 10];
    let mut spaces = [[MaybeUninit::uninit(); DESCRIPTORS_BYTES]; 2];
    loop {
        let [received, sent] = &mut spaces;
        let (mut received, mut sent) = (RecvAncillaryBuffer::new(received), SendAncillaryBuffer::new(sent));
        let length =
            recvmsg(from, &mut [IoSliceMut::new(&mut data)], &mut received, RecvFlags::CMSG_CLOEXEC)?.bytes;
        if length == 0 {
            return Ok(());
        }
        let mut descriptors: Vec<OwnedFd> = Vec::new();
        for message in received.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        let borrowed: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        if !borrowed.is_empty() {
            sent.push(SendAncillaryMessage::ScmRights(&borrowed));
        }
        let written = sendmsg(to, &[IoSlice::new(&data[..length])], &mut sent, SendFlags::NOSIGNAL)?;
        to.write_all(&data[written..length])?;
    }
}
