//! The variables that commands, terminals and login shells get.

use std::collections::{BTreeMap, HashMap};

use tonic::Status;

use crate::account::Account;
use crate::error::{Result, quoted};
use crate::machine::{Machine, Owner, X_SOCKET};
use crate::{lock, user_services};

pub type Variables = BTreeMap<String, String>;

/// On a tmpfs, since values can be secret and disks get copied.
const LOGIN_SCRIPT: &str = "/run/pols-guest/env.sh";
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// What an imported image sets that /etc/environment cannot hold, each ended by a NUL.
const IMAGE_VARIABLES: &str = "/etc/pols/image/variables";
const OF_THE_ACCOUNT: [&str; 3] = ["HOME", "USER", "LOGNAME"];
/// /etc/profile replaces the PATH. This gives it back, ahead of the scripts that add to it.
const PATH_HOOK: (&str, &str) =
    ("/etc/profile.d/00-pols-path.sh", "[ -z \"${POLS_PATH-}\" ] || export PATH=\"$POLS_PATH\"\n");
/// The names that one command was given, which its login shell must leave as they are.
const OWN_NAMES: &str = "POLS_OWN_VARIABLES";
/// The kernel's limit for one variable. A longer one would make every command fail.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 2;

pub fn checked(variables: HashMap<String, String>) -> Result<Variables> {
    for (name, value) in &variables {
        let fault = if name.is_empty() || name.contains(['=', '\0']) {
            "has a name that is empty or holds = or NUL"
        } else if value.contains('\0') {
            "holds a NUL byte"
        } else if name.len() + value.len() > MAX_VARIABLE_BYTES {
            "is longer than 128 KiB"
        } else {
            continue;
        };
        return Err(Status::invalid_argument(format!("the environment variable {} {fault}", quoted(name))));
    }
    Ok(variables.into_iter().collect())
}

pub fn publish(machine: &Machine, variables: Variables) -> Result<()> {
    let unless_own =
        |(name, line)| format!("case \" ${{{OWN_NAMES}-}} \" in *' {name} '*) ;; *) {line} ;; esac\n");
    let script: String = exports(&variables).map(unless_own).collect();
    *lock(&machine.variables) = variables;
    machine.write(LOGIN_SCRIPT, &script, 0o640, Owner::RootAndGroup(Account::user(machine)?.gid))?;
    machine.write(PATH_HOOK.0, PATH_HOOK.1, 0o644, Owner::Root)
}

/// Adds those of one command.
pub fn add_own(variables: &mut Variables, own: Variables) {
    let replaced: Vec<_> = own.keys().filter(|name| variables.contains_key(*name)).cloned().collect();
    variables.extend(own.get("PATH").map(|path| ("POLS_PATH".into(), path.clone())));
    variables.extend((!replaced.is_empty()).then(|| (OWN_NAMES.into(), replaced.join(" "))));
    variables.extend(own);
}

/// Defaults, then /etc/environment and the image's other variables, then the sandbox's own.
pub fn for_account(machine: &Machine, account: &Account) -> Variables {
    let home = account.home.to_string_lossy();
    let path = if account.uid.is_root() {
        SYSTEM_PATH.into()
    } else {
        format!("{home}/.local/bin:{home}/.npm-global/bin:{SYSTEM_PATH}")
    };
    let defaults = [
        ("PATH", &*path),
        ("HOME", &home),
        ("USER", &account.name),
        ("LOGNAME", &account.name),
        ("SHELL", &account.shell.to_string_lossy()),
        ("LANG", "C.UTF-8"),
    ];
    let display = machine.path(X_SOCKET).exists().then_some(("DISPLAY", ":1"));
    let system = machine.read("/etc/environment").unwrap_or_default();
    let runtime_folder = user_services::runtime_folder(account);
    let runtime = machine.path(&runtime_folder).exists().then_some(("XDG_RUNTIME_DIR", &*runtime_folder));
    let image = machine.read(IMAGE_VARIABLES).unwrap_or_default();
    let is_images_user = || Account::user(machine).is_ok_and(|user| user.uid == account.uid);
    let image = image.split('\0').filter_map(|variable| variable.split_once('='));
    let image = image.filter(|(name, _)| !OF_THE_ACCOUNT.contains(name) || is_images_user());
    let system = system.lines().filter_map(parse_assignment);
    let all = defaults.into_iter().chain(display).chain(runtime).chain(system).chain(image);
    let mut variables: Variables = all.map(|(name, value)| (name.into(), value.into())).collect();
    variables.extend(lock(&machine.variables).clone());
    variables.extend(variables.get("PATH").cloned().map(|path| ("POLS_PATH".into(), path)));
    variables
}

fn parse_assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    (is_shell_name(name) && !value.contains('\0')).then_some((name, unquoted.unwrap_or(value)))
}

pub fn as_script(variables: &Variables) -> String {
    exports(variables).map(|(_, line)| line + "\n").collect()
}

/// Each name, and the command that sets it. Leaves out the names that a shell cannot set.
fn exports(variables: &Variables) -> impl Iterator<Item = (&String, String)> {
    let settable = variables.iter().filter(|(name, _)| is_shell_name(name));
    settable.map(|(name, value)| (name, format!("export {name}={}", shell_quoted(value))))
}

pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn is_shell_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
