//! `Configure`: makes this machine the sandbox that the host says it is.

use std::fs;
use std::process::Stdio;

use pols_channel::proto::Configuration;
use tonic::Status;

use crate::error::{Context, Result, log_failure, quoted};
use crate::machine::{Machine, Owner};
use crate::{account, environment, secrets, trust};

pub const OWNER_FILE: &str = "/var/lib/pols/sandbox-id";
const MACHINE_ID_FILE: &str = "/etc/machine-id";
/// Debian's address for a machine's own name. Without it, every sudo waits on DNS.
const OWN_ADDRESS: &str = "127.0.1.1";

pub fn configure(machine: &Machine, configuration: Configuration) -> Result<()> {
    let Configuration { sandbox_id, hostname, nameserver, trusted_cas, env, files, no_root, .. } =
        configuration;
    if no_root {
        machine.forbid_root();
    }
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
    if !(1..=64).contains(&hostname.len()) || !hostname.bytes().all(is_name_byte) {
        return Err(Status::invalid_argument(format!("{} is not a host name", quoted(hostname))));
    }
    let mut variables = environment::checked(env)?;
    secrets::check(&files)?;
    // A sandbox with a full or damaged disk must still come up, so that its owner can mend it.
    log_failure(account::ensure_user(machine));
    log_failure(set_hostname(machine, &hostname));
    log_failure(claim_disk(machine, &sandbox_id));
    log_failure(trust::use_nameserver(machine, &nameserver));
    log_failure(trust::install_cas(machine, &trusted_cas, &mut variables));
    log_failure(environment::publish(machine, variables));
    log_failure(secrets::publish(machine, &files));
    Ok(())
}

fn set_hostname(machine: &Machine, hostname: &str) -> Result<()> {
    if machine.is_real() {
        rustix::system::sethostname(hostname.as_bytes()).cannot("set the host name")?;
    }
    let previous = machine.read("/etc/hostname")?;
    let hosts = with_own_name(&machine.read("/etc/hosts")?, previous.trim(), hostname);
    machine.write("/etc/hosts", &hosts, 0o644, Owner::Root)?;
    machine.write("/etc/hostname", format!("{hostname}\n"), 0o644, Owner::Root)
}

/// Keeps whatever else the user has put there.
fn with_own_name(hosts: &str, previous: &str, hostname: &str) -> String {
    let is_own =
        |line: &str| [previous, hostname].iter().any(|name| line.split_whitespace().eq([OWN_ADDRESS, name]));
    let own = format!("{OWN_ADDRESS}\t{hostname}");
    let mut lines: Vec<_> = hosts.lines().map(|line| if is_own(line) { &own } else { line }).collect();
    if !hosts.split_whitespace().any(|word| word == "localhost") {
        lines.splice(..0, ["127.0.0.1\tlocalhost", "::1\tlocalhost"]);
    }
    if !lines.contains(&own.as_str()) {
        lines.push(&own);
    }
    lines.join("\n") + "\n"
}

/// Drops whatever identifies the sandbox or image that this disk was copied from.
fn claim_disk(machine: &Machine, sandbox_id: &str) -> Result<()> {
    let owner = machine.read(OWNER_FILE)?;
    if owner.trim() == sandbox_id {
        return Ok(());
    }
    for entry in fs::read_dir(machine.path("/etc/ssh")).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"ssh_host_") {
            fs::remove_file(entry.path()).cannot_on("remove", entry.path())?;
        }
    }
    crate::computer::unlock_browser_profiles(machine);
    // On a new disk, systemd has just made the id.
    if !owner.is_empty() || machine.read(MACHINE_ID_FILE)?.trim().len() != 32 {
        renew_machine_id(machine)?;
    }
    log_failure(give_user_the_way_to_volumes(machine));
    machine.write(OWNER_FILE, format!("{sandbox_id}\n"), 0o644, Owner::Root)
}

/// The runtime makes the folders above a mount as root, so a volume at ~/.cache/pip would lock the user
/// out of ~/.cache.
fn give_user_the_way_to_volumes(machine: &Machine) -> Result<()> {
    let user = account::Account::user(machine)?;
    let mounts = machine.read("/proc/self/mountinfo")?;
    for mount_point in mounts.lines().filter_map(|mount| mount.split(' ').nth(4)) {
        let mount_point = machine.path(&mount_point.replace("\\040", " "));
        for folder in
            mount_point.ancestors().skip(1).take_while(|folder| folder.starts_with(account::USER_HOME))
        {
            rustix::fs::chown(folder, Some(user.uid), Some(user.gid))
                .cannot_on("change the owner of", folder)?;
        }
    }
    Ok(())
}

fn renew_machine_id(machine: &Machine) -> Result<()> {
    let id = fs::read_to_string("/proc/sys/kernel/random/uuid").cannot("make a machine id")?.replace('-', "");
    machine.write(MACHINE_ID_FILE, &id, 0o444, Owner::Root)?;
    let dbus_copy = "/var/lib/dbus/machine-id";
    if fs::symlink_metadata(machine.path(dbus_copy)).is_ok_and(|copy| copy.is_file()) {
        machine.write(dbus_copy, &id, 0o444, Owner::Root)?;
    }
    if machine.is_real() && machine.path("/run/systemd/system").exists() {
        // It files entries under the id that it started with, where journalctl no longer looks.
        let mut restart = tokio::process::Command::new("systemctl");
        restart.args(["try-restart", "--no-block", "systemd-journald.service"]).stdin(Stdio::null());
        tokio::spawn(async move { log_failure(restart.status().await.cannot("restart the journal")) });
    }
    Ok(())
}
