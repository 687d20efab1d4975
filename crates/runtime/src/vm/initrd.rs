//! A boot's initrd: the kit's archive, followed by one that holds pols-guest and its settings.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use cpio::newc::{Builder, ModeFileType};
use rustix::fs::MemfdFlags;

use crate::{Limits, guest_system::unit_masks, network};

/// The kernel makes no folder that an archive does not list.
const FOLDERS: [&str; 7] = [
    "settings",
    "run",
    "run/pols",
    "run/pols/bin",
    "run/pols/channel",
    "run/systemd",
    "run/systemd/system.control",
];

pub struct Initrd<'a> {
    pub guest_binary: &'a Path,
    /// Text files, each with its path.
    pub settings: Vec<(String, String)>,
}

impl Initrd<'_> {
    pub fn write(&self, kit: &Path) -> Result<File> {
        let write = || {
            let mut archive = File::from(rustix::fs::memfd_create("initrd", MemfdFlags::CLOEXEC)?);
            io::copy(&mut File::open(kit.join("initrd.cpio"))?, &mut archive)?;
            let mut add = |path: &str, kind, mode, content: &[u8]| {
                let entry = Builder::new(path.trim_start_matches('/')).mode(mode).set_mode_file_type(kind);
                let mut writer = entry.write(&mut archive, content.len().try_into()?);
                writer.write_all(content)?;
                anyhow::Ok(writer.finish().map(drop)?)
            };
            FOLDERS.into_iter().try_for_each(|folder| add(folder, ModeFileType::Directory, 0o755, &[]))?;
            add("run/pols/bin/pols-guest", ModeFileType::Regular, 0o755, &fs::read(self.guest_binary)?)?;
            for (path, text) in &self.settings {
                add(path, ModeFileType::Regular, 0o644, text.as_bytes())?;
            }
            anyhow::Ok(cpio::newc::trailer(archive)?)
        };
        write().context("cannot write the initrd")
    }
}

pub fn sandbox_settings(init: &[&str], limits: &Limits, volume_paths: &[String]) -> Vec<(String, String)> {
    let settings = [
        ("init", init.join("\n")),
        ("network", network::sandbox_side()),
        ("pids", limits.pids.to_string()),
        ("volumes", volume_paths.join("\n")),
    ];
    let mut files: Vec<_> = settings.map(|(name, text)| (format!("settings/{name}"), text)).into();
    if limits.no_root {
        let empty = unit_masks().into_iter().chain(["settings/no-root".into()]);
        files.extend(empty.map(|path| (path, String::new())));
    }
    files
}
