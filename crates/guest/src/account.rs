//! Accounts, straight from /etc/passwd and /etc/group: a static binary has no NSS.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use tonic::Status;

use crate::error::{Context, Result};
use crate::machine::{Machine, Owner};

pub const USER: &str = "user";
const USER_ID: u32 = 1000;
pub const USER_HOME: &str = "/home/user";
/// The USER and WORKDIR of an imported image.
const IMAGE_USER: &str = "/etc/pols/image/user";
const IMAGE_FOLDER: &str = "/etc/pols/image/folder";
/// The comment of a `user` that is another name for the image's user.
const ALIAS_MARK: &str = "the image's user";
const LOGIN_HOOK: &str = "[ ! -r /run/pols-guest/env.sh ] || . /run/pols-guest/env.sh\n";

#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Account {
    /// Whoever commands run as: an imported image's own user, or else `user`. It is read afresh each time, so
    /// that `usermod` and `chsh` count from the next command on.
    pub fn user(machine: &Machine) -> Result<Self> {
        let account = match Self::of_image(machine)? {
            None => Self::find(machine, USER)?,
            own => own,
        };
        account.filter(|account| !account.uid.is_root() || machine.allows_root()).ok_or_else(|| {
            Status::failed_precondition("/etc/passwd has no account named user; stop and resume the sandbox")
        })
    }

    /// USER is a name or an id, and perhaps a group after a colon. One that this sandbox cannot have is passed over.
    fn of_image(machine: &Machine) -> Result<Option<Self>> {
        let setting = machine.read(IMAGE_USER)?;
        let (user, group) = setting.trim().split_once(':').unwrap_or((setting.trim(), ""));
        if user.is_empty() {
            return Ok(None);
        }
        let passwd = machine.read("/etc/passwd")?;
        let own_rows = || rows(&passwd).filter(|[_, _, _, _, comment, _, _]| *comment != ALIAS_MARK);
        let name = own_rows().find(|[name, _, uid, ..]| [*name, *uid].contains(&user)).map(|row| row[0]);
        let unlisted = |uid| Self {
            name: USER.into(),
            uid: Uid::from_raw(uid),
            gid: Gid::ROOT,
            groups: vec![Gid::ROOT],
            home: machine.path(USER_HOME),
            shell: default_shell(machine).into(),
        };
        let found = match name {
            Some(name) => Self::find(machine, name)?,
            None => parse_id(if user == "root" { "0" } else { user }).map(unlisted),
        };
        let Some(mut account) = found else { return Ok(None) };
        let groups = machine.read("/etc/group")?;
        let named = rows(&groups).find_map(|[name, _, id, _]| (name == group).then_some(id));
        if let Some(gid) = parse_id(named.unwrap_or(group)).map(Gid::from_raw) {
            (account.gid, account.groups) = (gid, vec![gid]);
        }
        // A service's account has no shell, but its terminals need one.
        if ["nologin", "false"].iter().any(|name| account.shell.ends_with(name)) {
            account.shell = default_shell(machine).into();
        }
        let ids = account.groups.iter().map(|gid| gid.as_raw()).chain([account.uid.as_raw()]);
        let is_usable = ids.max().is_some_and(is_mapped) && (machine.allows_root() || !account.uid.is_root());
        Ok(is_usable.then_some(account))
    }

    /// Root needs no entry, so it can repair a ruined /etc/passwd.
    pub fn root(machine: &Machine) -> Self {
        Self::find(machine, "root").ok().flatten().unwrap_or_else(|| Self {
            name: "root".into(),
            uid: Uid::ROOT,
            gid: Gid::ROOT,
            groups: vec![Gid::ROOT],
            home: "/root".into(),
            shell: "/bin/sh".into(),
        })
    }

    pub fn user_or_root(machine: &Machine, root: bool) -> Result<Self> {
        match root {
            false => Self::user(machine),
            true if machine.allows_root() => Ok(Self::root(machine)),
            true => Err(Status::permission_denied(
                "this sandbox was made without root; work as user, or use a sandbox that has root",
            )),
        }
    }

    /// Runs `work` on a thread that has only this account's rights to files.
    pub fn acting<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().spawn_scoped(scope, || self.take_ids().and_then(|()| work()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// For this thread. Only the effective ids change, so `user` cannot signal it.
    pub fn take_ids(&self) -> io::Result<()> {
        if self.uid != geteuid() {
            set_thread_groups(&self.groups)?;
            set_thread_res_gid(None, self.gid, None)?;
            set_thread_res_uid(None, self.uid, None)?;
        }
        Ok(())
    }

    fn find(machine: &Machine, wanted: &str) -> Result<Option<Self>> {
        let (passwd, group) = (machine.read("/etc/passwd")?, machine.read("/etc/group")?);
        Ok(rows(&passwd).find_map(|[name, _, uid, gid, _, home, shell]| {
            let (uid, gid) = (parse_id(uid).filter(|_| name == wanted)?, parse_id(gid)?);
            let memberships = rows(&group)
                .filter(|[_, _, _, members]| members.split(',').any(|member| member == name))
                .filter_map(|[_, _, id, _]| parse_id(id).filter(|&id| id != gid));
            Some(Self {
                name: name.into(),
                uid: Uid::from_raw(uid),
                gid: Gid::from_raw(gid),
                groups: [gid].into_iter().chain(memberships).map(Gid::from_raw).collect(),
                home: home.into(),
                shell: if Path::new(shell).is_file() { shell } else { default_shell(machine) }.into(),
            })
        }))
    }
}

/// Where relative paths begin, for root too.
pub fn home(machine: &Machine) -> PathBuf {
    Account::find(machine, USER).ok().flatten().map_or_else(|| USER_HOME.into(), |user| user.home)
}

/// Where commands, terminals and SSH sessions start. They must still work after it is removed.
pub fn working_directory(machine: &Machine) -> PathBuf {
    let folder = image_folder(machine).unwrap_or_else(|| home(machine));
    if folder.is_dir() { folder } else { "/".into() }
}

pub fn image_folder(machine: &Machine) -> Option<PathBuf> {
    let folder = machine.read(IMAGE_FOLDER).ok()?;
    (!folder.is_empty()).then(|| machine.path(folder.trim_end_matches('\n')))
}

fn default_shell(machine: &Machine) -> &'static str {
    if machine.path("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// A container has only some ids, which follow each other from zero.
fn is_mapped(id: u32) -> bool {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    u64::from(id) < map.lines().filter_map(|line| line.split_whitespace().nth(2)?.parse::<u64>().ok()).sum()
}

/// Makes a user's path absolute. `..` is left to the kernel, which knows the symlinks.
pub fn resolve(home: &Path, path: &str) -> PathBuf {
    let path = PathBuf::from(OsString::from_vec(crate::files::name::decode(path)));
    home.join(path.strip_prefix("~").unwrap_or(&path)).components().collect()
}

pub fn names_by_uid(machine: &Machine) -> HashMap<u32, String> {
    let mut names = HashMap::new();
    for [name, _, uid, _, _, _, _] in rows(&machine.read("/etc/passwd").unwrap_or_default()) {
        if let Some(uid) = parse_id(uid) {
            names.entry(uid).or_insert_with(|| name.into());
        }
    }
    names
}

/// Gives an imported image its `user`.
pub fn ensure_user(machine: &Machine) -> Result<()> {
    let passwd = machine.read("/etc/passwd")?;
    let is_alias = |line: &&str| line.split(':').nth(4) == Some(ALIAS_MARK);
    let alias = passwd.lines().find(is_alias);
    if alias.is_some() || Account::find(machine, USER)?.is_none() {
        let (shell, home) = (default_shell(machine), machine.path(USER_HOME));
        add_row(machine, "/etc/group", &format!("{USER}:x:{USER_ID}:"))?;
        if machine.path("/etc/shadow").exists() {
            add_row(machine, "/etc/shadow", &format!("{USER}:*:::::::"))?;
        }
        machine.write("/etc/sudoers.d/pols", "user ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440, Owner::Root)?;
        machine.write("/etc/profile.d/pols-env.sh", LOGIN_HOOK, 0o644, Owner::Root)?;
        let own = Account::of_image(machine)?;
        if own.is_none() && alias.is_none() {
            add_row(
                machine,
                "/etc/passwd",
                &format!("{USER}:x:{USER_ID}:{USER_ID}::{}:{shell}", home.display()),
            )?;
        } else {
            // SSH logs in by this name. It goes last, so that lookups give the image's own. A copy of this disk
            // without root can no longer have the ids of root.
            let (uid, gid) =
                own.as_ref().map_or((USER_ID, USER_ID), |own| (own.uid.as_raw(), own.gid.as_raw()));
            let row = format!("{USER}:x:{uid}:{gid}:{ALIAS_MARK}:{}:{shell}", home.display());
            if alias != Some(&row) {
                let others: String =
                    passwd.lines().filter(|line| !is_alias(line)).map(|line| format!("{line}\n")).collect();
                machine.write("/etc/passwd", format!("{others}{row}\n"), 0o644, Owner::Root)?;
                join_groups(machine, own.as_ref().map_or(&[], |own| &own.groups))?;
                make_folder(&home, uid, gid)?;
            }
        }
    }
    let Account { uid, gid, .. } = Account::user(machine)?;
    let missing =
        [Some(home(machine)), image_folder(machine)].into_iter().flatten().filter(|folder| !folder.exists());
    missing.into_iter().try_for_each(|folder| make_folder(&folder, uid.as_raw(), gid.as_raw()))
}

fn make_folder(path: &Path, uid: u32, gid: u32) -> Result<()> {
    fs::create_dir_all(path).and_then(|()| lchown(path, Some(uid), Some(gid))).cannot_on("create", path)
}

/// Makes `user` a member of these groups and of no other.
fn join_groups(machine: &Machine, groups: &[Gid]) -> Result<()> {
    let line = |[name, password, id, members]: [&str; 4]| {
        let joins = parse_id(id).is_some_and(|id| groups.contains(&Gid::from_raw(id)));
        let others = members.split(',').filter(|member| !["", USER].contains(member));
        format!(
            "{name}:{password}:{id}:{}\n",
            others.chain(joins.then_some(USER)).collect::<Vec<_>>().join(",")
        )
    };
    machine.write(
        "/etc/group",
        rows(&machine.read("/etc/group")?).map(line).collect::<String>(),
        0o644,
        Owner::Root,
    )
}

/// Many images have given id 1000 to someone else. Ours goes first, so that lookups name `user`.
fn add_row(machine: &Machine, file: &str, row: &str) -> Result<()> {
    let old = machine.read(file)?;
    let mut lines: Vec<_> = old.lines().collect();
    if lines.iter().any(|line| line.split(':').next() == Some(USER)) {
        return Ok(());
    }
    let rival = lines.iter().position(|line| line.split(':').nth(2).and_then(parse_id) == Some(USER_ID));
    lines.insert(rival.unwrap_or(lines.len()), row);
    let (mode, owner) = fs::metadata(machine.path(file))
        .map_or((0o644, Owner::Root), |old| (old.mode(), Owner::RootAndGroup(Gid::from_raw(old.gid()))));
    machine.write(file, lines.join("\n") + "\n", mode, owner)
}

fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table.lines().filter_map(|line| line.split(':').collect::<Vec<_>>().try_into().ok())
}

/// To the kernel, the largest id means "leave as it is".
fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}
