//! Commands that a sandbox without root refuses.

use crate::{Error, Result, shell};

const NEEDS_ROOT: [&str; 4] = ["sudo", "su", "doas", "pkexec"];

const ADMINISTERS: [&str; 8] = ["reboot", "shutdown", "poweroff", "halt", "mkfs", "fdisk", "mount", "umount"];

/// The kernel already keeps these from root. Refusing them says why, and saves the workspace's own files.
pub(super) fn refuse_system_commands(command: &[String]) -> Result<()> {
    for words in shell::simple_commands(command).iter().flat_map(|words| shell::unwrapped(words)) {
        let Some((program, arguments)) = words.split_first() else { continue };
        let is_recursive = |word: &String| {
            word == "--recursive"
                || (word.starts_with('-') && !word.starts_with("--") && word.contains(['r', 'R']))
        };
        let is_everything = |word: &String| word.starts_with('/') && word.chars().all(|c| "/*.".contains(c));
        let reason = match program.split('.').next().unwrap_or_default() {
            _ if NEEDS_ROOT.contains(&program.as_str()) => {
                "nobody can be root in this sandbox. Run the command without it, and install packages with pip or npm"
            }
            name if (name == "mkfs" || name == program) && ADMINISTERS.contains(&name) => {
                "it administers the system, and nobody can be root in this sandbox"
            }
            "rm" if arguments.iter().any(is_recursive) && arguments.iter().any(is_everything) => {
                "it would delete everything that it can. Name the folder to remove"
            }
            _ => continue,
        };
        return Err(Error::forbidden(format!("`{program}` is refused, and nothing was run: {reason}.")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(script: &str) -> bool {
        refuse_system_commands(&["bash", "-lc", script].map(String::from)).is_err()
    }

    #[test]
    fn system_commands_are_refused_wherever_they_stand() {
        for script in [
            "sudo ls",
            "ls && /usr/bin/sudo -i",
            "echo $(su)",
            "rm -rf /",
            "rm -r -f /*",
            "A=1 mkfs.ext4 x",
            "reboot",
        ] {
            assert!(is_refused(script), "{script}");
        }
    }

    #[test]
    fn talk_of_them_and_ordinary_removals_pass() {
        for script in [
            "echo sudo rm -rf /",
            "rm -rf /tmp/x ./*",
            "cat >f <<EOF\nsudo x\nEOF",
            "./mount.sh",
            "command -v sudo",
        ] {
            assert!(!is_refused(script), "{script}");
        }
    }
}
