//! Runs sandboxes and image imports in pols's own AppArmor profile, on hosts that need it.
//!
//! Ubuntu from 24.04 on withholds user namespaces from unconfined programs, which breaks bwrap and
//! Chromium's sandbox inside a sandbox. A host's profile for bwrap denies every capability to what
//! bwrap runs, which breaks imports.

use std::{
    ffi::OsStr,
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};

use crate::support::{Tool, read_number, read_text, run};

pub const NAME: &str = "pols";
const PROFILE: &str = include_str!("../../../deploy/apparmor/pols");
const PARSER: Tool = Tool { name: "apparmor_parser", package: "apparmor" };
const EXEC: Tool = Tool { name: "aa-exec", package: "apparmor" };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Unneeded,
    Loaded,
    /// It is loaded at its first use.
    Loadable,
    /// The host needs it, but lacks AppArmor's tools or its file system, as a container does.
    Unavailable,
}

impl Profile {
    pub fn on_this_host() -> Self {
        Self::judge(
            read_number("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == Some(1),
            read_text("/sys/kernel/security/apparmor/profiles").ok().as_deref(),
            || PARSER.find().is_some() && EXEC.find().is_some(),
        )
    }

    /// `loaded` is the kernel's list, with a line `NAME (MODE)` for each profile.
    fn judge(restricts_user_namespaces: bool, loaded: Option<&str>, has_tools: impl Fn() -> bool) -> Self {
        let has = |name| loaded.unwrap_or_default().lines().any(|line| line.split(" (").next() == Some(name));
        if !restricts_user_namespaces && !has("unpriv_bwrap") {
            Self::Unneeded
        } else if loaded.is_none() || !has_tools() {
            Self::Unavailable
        } else if has(NAME) {
            Self::Loaded
        } else {
            Self::Loadable
        }
    }
}

/// A command for `program`, which runs in the profile where the host needs and can load it.
///
/// The profile is entered here, as the host's root. From inside a user namespace, where runc would
/// enter it, the kernel may only stack it on the restriction.
pub fn command(program: impl AsRef<OsStr>) -> Result<Command> {
    match Profile::on_this_host() {
        Profile::Unneeded | Profile::Unavailable => return Ok(Command::new(program)),
        Profile::Loadable => load().context("cannot load pols's AppArmor profile")?,
        Profile::Loaded => {}
    }
    let mut command = EXEC.command()?;
    command.args(["--profile", NAME, "--"]).arg(program);
    Ok(command)
}

fn load() -> Result<()> {
    let (reader, mut writer) = std::io::pipe()?;
    // It is far smaller than a pipe's buffer.
    writer.write_all(PROFILE.as_bytes())?;
    drop(writer);
    run(PARSER.command()?.args(["--replace", "--skip-cache"]).stdin(Stdio::from(reader)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_is_used_only_where_user_namespaces_or_bwrap_are_restricted() {
        let judge = |restricts, loaded| Profile::judge(restricts, loaded, || true);
        assert_eq!(judge(false, None), Profile::Unneeded);
        assert_eq!(judge(false, Some("runc (unconfined)\npols (unconfined)\n")), Profile::Unneeded);
        assert_eq!(judge(false, Some("bwrap (enforce)\nunpriv_bwrap (enforce)\n")), Profile::Loadable);
        assert_eq!(judge(true, Some("pols-other (enforce)\n")), Profile::Loadable);
        assert_eq!(judge(true, Some("runc (unconfined)\npols (unconfined)\n")), Profile::Loaded);
        assert_eq!(judge(true, None), Profile::Unavailable);
        assert_eq!(Profile::judge(true, Some(""), || false), Profile::Unavailable);
    }

    #[test]
    fn the_profile_attaches_to_no_program() {
        let headers: Vec<_> = PROFILE.lines().filter(|line| line.ends_with('{')).collect();
        assert_eq!(headers, [format!("profile {NAME} flags=(unconfined) {{")]);
    }
}
