//! A container's filesystems.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use oci_spec::runtime::Mount;
use rustix::mount::{self, MountAttrFlags, MountFlags};

use super::ContainerPlan;
use crate::{
    disk::{LoopAddress, Mounted},
    guest_system::{NO_WATCHDOGS, unit_masks},
    local::{
        home::CHANNEL_FOLDER,
        reaper::{
            Plan,
            ids::{self, IdRange},
            oci::bind_mount,
            stage::{READ_ONLY, STAGE, attach, bind, staged},
        },
    },
    support::{make_dir, path_of},
};

pub const NETWORK_NAMESPACE: &str = "/run/pols/stage/netns";
/// The uid and gid of the guest's `user`.
const GUEST_USER: u32 = 1000;
/// Overlays cannot be stacked on an overlay, so the stores of inner containers lie beside it.
const BESIDE_OVERLAY: [(&str, &str); 2] =
    [("docker", "/var/lib/docker"), ("containerd", "/var/lib/containerd")];

/// Mounts the root filesystem at `rootfs` on the stage, and returns what runc is to mount within it.
pub fn assemble(plan: &Plan, own: &ContainerPlan, ids: &IdRange) -> Result<Vec<Mount>> {
    let mut mounts = Vec::new();

    attach_own_disk(&own.disk, "disk", ids)?;
    bind(Path::new(&plan.image), "image", READ_ONLY, Some(ids)).context(
        "the image store must be on a filesystem with idmapped mounts, such as ext4, XFS or btrfs",
    )?;
    mount_overlay("disk", "rootfs", MountFlags::empty(), ids)?;
    mounts.extend(
        BESIDE_OVERLAY.map(|(folder, guest_path)| bind_mount(staged("disk").join(folder), guest_path)),
    );

    // Flags that are set out here are locked: guest root cannot remount these two writable.
    let channel = Path::new(&plan.folder).join(CHANNEL_FOLDER);
    chown(&channel, Some(ids.first), Some(ids.first)).context("cannot hand the channel to the guest")?;
    mounts.push(bind_mount(bind(&channel, "channel", READ_ONLY, None)?, "/run/pols/channel"));
    mounts.push(bind_mount(bind(Path::new(&plan.bin), "bin", READ_ONLY, None)?, "/run/pols/bin"));

    // With these, pols-guest can tell which limit a command met. On cgroup v2 it sees them anyway.
    for (file, name) in plan.cgroup.v1_limit_counters()? {
        mounts.push(mount_read_only(file, &format!("/run/pols/limits/{name}")));
    }

    let drop_in = staged("no-watchdogs");
    fs::write(&drop_in, NO_WATCHDOGS.1).context("cannot turn watchdogs off")?;
    mounts.push(bind_mount(drop_in, NO_WATCHDOGS.0));

    if plan.limits.no_root {
        let empty = staged("empty");
        fs::write(&empty, "").context("cannot mask units")?;
        mounts.extend(unit_masks().map(|path| bind_mount(empty.clone(), &path)));
    }

    for (index, (address, guest_path)) in own.volumes.iter().zip(&plan.volume_paths).enumerate() {
        let volume = attach_disk(address, &format!("volume{index}"), &[("data", 0o755)], GUEST_USER, ids)?;
        mounts.push(bind_mount(volume.join("data"), guest_path));
    }
    Ok(mounts)
}

fn mount_read_only(source: PathBuf, destination: &str) -> Mount {
    let mut mount = bind_mount(source, destination);
    mount.set_options(Some(["bind", "ro", "nosuid", "nodev", "noexec"].map(String::from).into()));
    mount
}

/// Mounts a sandbox's own disk at `name` on the stage.
pub fn attach_own_disk(address: &LoopAddress, name: &str, ids: &IdRange) -> Result<PathBuf> {
    let folders = [("upper", 0o755), ("work", 0o700), ("docker", 0o710), ("containerd", 0o711)];
    attach_disk(address, name, &folders, 0, ids)
}

/// Mounts a disk and gives it the `folders` that it lacks. A guest sees only what is inside those
/// folders, so it cannot have tampered with the disk's top level.
fn attach_disk(
    address: &LoopAddress,
    name: &str,
    folders: &[(&str, u32)],
    owner: u32,
    ids: &IdRange,
) -> Result<PathBuf> {
    let disk = Mounted::ext4(address.clone().open()?)?;
    for (folder, mode) in folders {
        let (path, draft) = (path_of(&disk.root).join(folder), path_of(&disk.root).join(".new"));
        if !path.try_exists()? {
            make_dir(&draft, *mode)?;
            chown(&draft, Some(owner), Some(owner))?;
            fs::set_permissions(&draft, Permissions::from_mode(*mode))?;
            fs::rename(draft, path)?;
        }
    }
    attach(&disk.mount, name, MountAttrFlags::empty(), Some(ids))
}

/// Lays the disk at `disk` over the image. Both are on the stage, as is `target`.
pub fn mount_overlay(disk: &str, target: &str, flags: MountFlags, ids: &IdRange) -> Result<()> {
    let target = staged(target);
    make_dir(&target, 0o755)?;
    // The index and metacopy would tie a disk to this host's copy of the image.
    let options = format!(
        "lowerdir={STAGE}/image,upperdir={STAGE}/{disk}/upper,workdir={STAGE}/{disk}/work,\
         index=off,metacopy=off,redirect_dir=on"
    );
    let options = std::ffi::CString::new(options)?;
    // With access times, a step that only reads would write.
    let flags = flags | MountFlags::NODEV | MountFlags::NOATIME;
    // The overlay writes to its upper layer as whoever mounted it, and host root has no id there.
    let mount = || Ok(mount::mount("overlay", &target, "overlay", flags, options.as_c_str())?);
    ids::acting_as(ids.first, mount).context("cannot mount the overlay (see dmesg)")
}
