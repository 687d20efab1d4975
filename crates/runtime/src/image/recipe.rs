//! The recipe in `image/`, embedded in the binary.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::digest::Fields;
use super::{Error, files};

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_bytes!(concat!("../../../../image/", $path))),)*]
    };
}

/// Every file of the recipe. A test keeps this list complete.
pub(super) const FILES: &[(&str, &[u8])] = embed![
    "configure/browser-policies.json",
    "configure/configure.sh",
    "configure/files/etc/claude-code/managed-settings.json",
    "configure/files/etc/codex/config.toml",
    "configure/files/etc/gitconfig",
    "configure/files/etc/hostname",
    "configure/files/etc/hosts",
    "configure/files/etc/locale.conf",
    "configure/files/etc/motd",
    "configure/files/etc/pols/background.svg",
    "configure/files/etc/pols/browser.sh",
    "configure/files/etc/pols/npmrc",
    "configure/files/etc/pols/openbox-menu.xml",
    "configure/files/etc/pols/openbox.xml",
    "configure/files/etc/pols/tint2rc",
    "configure/files/etc/profile.d/pols.sh",
    "configure/files/etc/ssh/sshd_config.d/pols.conf",
    "configure/files/etc/sudoers.d/pols",
    "configure/files/etc/systemd/journald.conf.d/pols.conf",
    "configure/files/etc/systemd/system.conf.d/pols.conf",
    "configure/files/etc/systemd/system/containerd.service.d/pols.conf",
    "configure/files/etc/systemd/system/dbus.socket.d/pols.conf",
    "configure/files/etc/systemd/system/docker.socket.d/pols.conf",
    "configure/files/etc/systemd/system/pols-desktop.service",
    "configure/files/etc/systemd/system/pols-desktop.socket",
    "configure/files/etc/systemd/system/pols-docker-resume.service",
    "configure/files/etc/systemd/system/pols-guest.service",
    "configure/files/etc/systemd/system/pols-panel.service",
    "configure/files/etc/systemd/system/pols-window-manager.service",
    "configure/files/etc/tmpfiles.d/pols.conf",
    "configure/files/usr/local/bin/pols-desktop",
    "configure/files/usr/local/bin/pols-record",
    "configure/files/usr/local/libexec/pols-desktop-ready",
    "configure/files/usr/local/sbin/runc",
    "configure/files/usr/local/share/applications/pols-browser.desktop",
    "configure/files/usr/local/share/applications/pols-terminal.desktop",
    "configure/files/usr/local/share/pols/terminal.svg",
    "configure/files/usr/local/share/pols/terminal.xpm",
    "configure/files/usr/local/share/themes/pols/openbox-3/themerc",
    "configure/google-chrome",
    "configure/masked-units.list",
    "configure/xterm-defaults",
    "packages/apt.sh",
    "packages/common.list",
    "packages/debian.asc",
    "packages/debian.list",
    "packages/debian.sources",
    "packages/install.sh",
    "packages/npm.sh",
    "packages/ubuntu.asc",
    "packages/ubuntu.list",
    "packages/ubuntu.sources",
];

/// The distribution that the recipe starts from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flavour {
    /// Debian 13 with Chromium.
    #[default]
    Debian,
    /// Ubuntu 24.04 with Google Chrome.
    Ubuntu,
}

impl Flavour {
    pub const ALL: [Self; 2] = [Self::Debian, Self::Ubuntu];

    /// The name of its image in the store.
    pub fn name(self) -> &'static str {
        match self {
            Self::Debian => "pols-debian",
            Self::Ubuntu => "pols-ubuntu",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Debian => "Debian 13 with Chromium",
            Self::Ubuntu => "Ubuntu 24.04 with Google Chrome",
        }
    }

    /// Whether the test suite runs on it.
    pub fn is_tested(self) -> bool {
        self == Self::Debian
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|flavour| flavour.name() == name)
    }

    pub(super) fn distribution(self) -> &'static str {
        match self {
            Self::Debian => "debian",
            Self::Ubuntu => "ubuntu",
        }
    }

    pub(super) fn recipe_hash(self) -> &'static str {
        static HASHES: [OnceLock<String>; Flavour::ALL.len()] = [const { OnceLock::new() }; _];
        HASHES[self as usize].get_or_init(|| self.hash_of_files_in(""))
    }

    pub(super) fn packages_hash(self) -> String {
        self.hash_of_files_in("packages/")
    }

    fn hash_of_files_in(self, folder: &str) -> String {
        let mut fields = Fields::default();
        fields.add(self.name()).add(std::env::consts::ARCH);
        for (path, content) in FILES.iter().filter(|(path, _)| path.starts_with(folder)) {
            fields.add(path).add(content);
        }
        fields.hex()
    }
}

impl FromStr for Flavour {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|flavour| [flavour.distribution(), flavour.name()].contains(&text))
            .ok_or_else(|| Error::Invalid(format!("there is no flavour {text:?}; choose debian or ubuntu")))
    }
}

/// Writes the recipe out. Files that start with `#!` are executable.
pub(super) fn write_to(folder: &Path) -> anyhow::Result<()> {
    for (path, content) in FILES {
        let path = folder.join(path);
        files::create_folder(path.parent().unwrap_or(folder))?;
        let mode = if content.starts_with(b"#!") { 0o755 } else { 0o644 };
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
