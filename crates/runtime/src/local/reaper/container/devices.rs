//! The devices that a container gets besides the harmless ones: FUSE and TUN, which its namespaces confine.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use anyhow::{Context, Result};
use oci_spec::runtime::Mount;
use rustix::{
    fs::{CWD, FileType, Mode, makedev, mknodat},
    mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags},
};

use crate::{
    local::reaper::{Plan, ids, oci::bind_mount, stage::staged},
    support::{make_dir, path_of},
};

pub struct Device {
    path: &'static str,
    pub number: (u32, u32),
}

/// Both take root to use, so a sandbox without it is spared their part of the kernel.
pub fn offered(plan: &Plan) -> &'static [Device] {
    const ALL: &[Device] = &[
        Device { path: "/dev/fuse", number: (10, 229) },
        Device { path: "/dev/net/tun", number: (10, 200) },
    ];
    if plan.limits.no_root { &[] } else { ALL }
}

/// runc would bind the host's own nodes, whose modes may shut the guest out.
pub fn make_nodes(plan: &Plan) -> Result<Vec<Mount>> {
    let folder = staged("devices");
    make_dir(&folder, 0o755)?;
    mount::mount("tmpfs", &folder, "tmpfs", MountFlags::NOSUID | MountFlags::NOEXEC, c"mode=0755")?;
    let make = |&Device { path, number: (major, minor) }| {
        let node = folder.join(minor.to_string());
        mknodat(CWD, &node, FileType::CharacterDevice, Mode::empty(), makedev(major, minor))
            .with_context(|| format!("cannot make {path}"))?;
        fs::set_permissions(&node, Permissions::from_mode(0o666))?;
        Ok(bind_mount(node, path))
    };
    offered(plan).iter().map(make).collect()
}

/// Ends the FUSE mounts of the sandbox whose root is `first_id`. A process that waits for its own FUSE server
/// cannot be killed until then.
pub fn abort_fuse_mounts(first_id: u32) -> Result<()> {
    let context = mount::fsopen("fusectl", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_create(&context)?;
    let connections = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    let is_its =
        |uid| ids::extents(first_id).iter().any(|&(_, start, count)| (start..start + count).contains(&uid));
    for connection in fs::read_dir(path_of(&connections))?.flatten() {
        if connection.metadata().is_ok_and(|folder| is_its(folder.uid())) {
            // It fails only if the connection has just gone.
            let _ = fs::write(connection.path().join("abort"), "1");
        }
    }
    Ok(())
}
