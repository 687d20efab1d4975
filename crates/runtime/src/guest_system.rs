//! What every sandbox's system is started with, in a container or a virtual machine.

use std::path::Path;

use anyhow::Result;

use crate::image::inode_in_root;

/// Whoever can talk to Docker is as good as root. The others would run what a template has left on the disk.
const MASKED_UNITS: [&str; 5] =
    ["docker.socket", "docker.service", "containerd.service", "cron.service", "user@.service"];
/// An empty file here masks a unit, whatever the disk says of it.
const UNIT_OVERRIDES: &str = "/run/systemd/system.control";

/// A container's clock runs on while it is paused, after which systemd would kill each service that has a watchdog.
pub const NO_WATCHDOGS: (&str, &str) =
    ("/run/systemd/system/service.d/pols-pause.conf", "[Service]\nWatchdogSec=0\n");

/// The guest paths of the empty files that a sandbox without root gets.
pub fn unit_masks() -> [String; 5] {
    MASKED_UNITS.map(|unit| format!("{UNIT_OVERRIDES}/{unit}"))
}

/// systemd if the base image has it start pols-guest, and otherwise pols-guest itself.
pub fn init_command(image: &Path) -> Result<&'static [&'static str]> {
    let has = |path| inode_in_root(image, path).map(|inode| inode.is_some());
    let has_unit =
        has("etc/systemd/system/pols-guest.service")? || has("usr/lib/systemd/system/pols-guest.service")?;
    Ok(if has_unit && has("sbin/init")? { &["/sbin/init"] } else { &["/run/pols/bin/pols-guest", "init"] })
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink, thread};

    use tempfile::TempDir;

    use super::*;

    fn image_whose_init_leads_to(target: &str) -> TempDir {
        let image = TempDir::new().unwrap();
        for file in ["etc/systemd/system/pols-guest.service", "lib/systemd/systemd", "sbin/other"] {
            let file = image.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        symlink(target, image.path().join("sbin/init")).unwrap();
        image
    }

    #[test]
    fn renames_elsewhere_on_the_host_do_not_hide_systemd() {
        // Each `..` is a chance for the kernel to give up the walk.
        let image = image_whose_init_leads_to(&format!("{}../lib/systemd/systemd", "../sbin/".repeat(100)));
        let elsewhere = TempDir::new().unwrap();
        let names = ["a", "b"].map(|name| elsewhere.path().join(name));
        fs::write(&names[0], "").unwrap();
        let renames = thread::spawn(move || {
            for turn in 0..20_000 {
                fs::rename(&names[turn % 2], &names[1 - turn % 2]).unwrap();
            }
        });
        let mut is_last = false;
        while !is_last {
            is_last = renames.is_finished();
            assert_eq!(init_command(image.path()).unwrap(), ["/sbin/init"]);
        }
        renames.join().unwrap();
    }

    #[test]
    fn an_init_that_leads_nowhere_leaves_the_job_to_pols_guest() {
        for target in ["/missing", "init", "other/init", &"long".repeat(100)] {
            let image = image_whose_init_leads_to(target);
            assert_eq!(init_command(image.path()).unwrap(), ["/run/pols/bin/pols-guest", "init"], "{target}");
        }
    }

    #[test]
    fn an_image_that_cannot_be_read_fails_the_boot() {
        let error = init_command(&TempDir::new().unwrap().path().join("gone")).unwrap_err().to_string();
        assert!(error.starts_with("cannot look for /etc/systemd") && error.ends_with("gone"), "{error}");
    }
}
