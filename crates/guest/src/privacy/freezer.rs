//! Freezes some processes of a command, by moving them into a frozen cgroup beneath the command's own.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::listeners::{listening_inodes, sockets_of};

const FROZEN: &str = "frozen";
/// The starts of their process names.
const BROWSERS: [&str; 3] = ["chrome", "chromium", "firefox"];
/// They listen for a forwarded port or an editor, which must not exempt all that they have started.
const NOT_SERVERS: [&str; 3] = ["sshd", "claude", "codex"];
const POLL: Duration = Duration::from_millis(2);
/// A process that is stuck in the kernel is not waited for beyond this. It freezes when it returns.
const POLLS: u32 = 500;

/// Leaves browsers and servers running, with their children: the person is about to use them.
pub async fn freeze(group: &Path) -> io::Result<()> {
    let frozen = group.join(FROZEN);
    match fs::create_dir(&frozen) {
        // The command has just ended.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made?,
    }
    fs::write(frozen.join("cgroup.freeze"), "1")?;
    for _ in 0..POLLS {
        // Read first, since a process can fork until it has stopped.
        let has_stopped = fs::read_to_string(frozen.join("cgroup.events"))?.contains("frozen 1");
        let running = to_freeze(group);
        if has_stopped && running.is_empty() {
            break;
        }
        running.into_iter().try_for_each(|process| move_to(&frozen, process))?;
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

pub fn thaw(group: &Path) -> io::Result<()> {
    frozen_processes(group).into_iter().try_for_each(|process| move_to(group, process))?;
    // It stays while a process in it is exiting, and must then hold nobody.
    if fs::remove_dir(group.join(FROZEN)).is_err() && is_frozen(group) {
        fs::write(group.join(FROZEN).join("cgroup.freeze"), "0")?;
    }
    Ok(())
}

pub fn thaw_process(group: &Path, process: i32) -> io::Result<()> {
    move_to(group, process)
}

pub fn is_frozen(group: &Path) -> bool {
    group.join(FROZEN).exists()
}

pub fn frozen_processes(group: &Path) -> Vec<i32> {
    members(&group.join(FROZEN))
}

fn members(group: &Path) -> Vec<i32> {
    let listed = fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
    listed.lines().filter_map(|process| process.parse().ok()).collect()
}

fn move_to(group: &Path, process: i32) -> io::Result<()> {
    match fs::write(group.join("cgroup.procs"), process.to_string()) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
        moved => moved,
    }
}

fn to_freeze(group: &Path) -> Vec<i32> {
    let listening = listening_inodes();
    let (mut parents, mut exempt) = (HashMap::new(), HashSet::new());
    for process in members(group) {
        let Some((name, parent)) = name_and_parent(process) else { continue };
        let folder = Path::new("/proc").join(process.to_string());
        let listens = !NOT_SERVERS.iter().any(|program| name.starts_with(program))
            && sockets_of(&folder).any(|(_, inode)| listening.contains(&inode));
        if listens || BROWSERS.iter().any(|browser| name.starts_with(browser)) {
            exempt.insert(process);
        }
        parents.insert(process, parent);
    }
    let is_exempt = |process: i32| {
        let ancestors = std::iter::successors(Some(process), |child| parents.get(child).copied());
        ancestors.take(parents.len()).any(|ancestor| exempt.contains(&ancestor))
    };
    parents.keys().copied().filter(|process| !is_exempt(*process)).collect()
}

pub fn name_and_parent(process: i32) -> Option<(String, i32)> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name.to_owned(), rest.split_whitespace().nth(1)?.parse().ok()?))
}
