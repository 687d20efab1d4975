//! Gathers what a boot needs, and hands it to a new reaper.

use std::{fs::File, os::fd::AsFd};

use anyhow::{Context, Result, ensure};
use pols_api::{RuntimeKind, SandboxId};

use super::{
    Driver,
    home::{BOOT_RECORD, BootRecord, CHANNEL_FOLDER, VmRecord},
    in_use::InUse,
    machine::{self, Booted, WayIn},
    process::Process,
    reaper::{ContainerPlan, Kind, Launch, Plan, VmPlan},
};
use crate::{
    DiskSpec, Error, ErrorKind, Limits, VolumeMount,
    disk::{Disk, Mounted, RELEASE_LIMIT},
    support::{Durability, Tool, make_dir, write_json},
    vm::Ports,
};

impl Driver {
    /// With `saved`, a virtual machine waits for the state that was saved with it.
    pub(super) fn boot(
        &self,
        id: &SandboxId,
        spec: &DiskSpec,
        limits: Limits,
        mounts: &[VolumeMount],
        saved: Option<&VmRecord>,
    ) -> Result<Booted> {
        let folder = self.home.sandbox(id);
        let channel = folder.join(CHANNEL_FOLDER);
        // Pinning again covers a data folder that has moved.
        let image = self.images.pin(&spec.image_digest, &self.home.data_dir, id.as_str())?;
        let disk = self.pool.disk(id.as_str());
        let volumes =
            mounts.iter().map(|mount| self.volume_beside(&disk, mount)).collect::<Result<Vec<_>>>()?;
        let cgroup = self.cgroup.child(&format!("pols-{id}-{}", self.home.tag));
        let runc = Tool::RUNC.command()?.get_program().to_owned();
        let plan = |kind| Plan {
            id: id.clone(),
            folder: folder.into(),
            image: image.into(),
            bin: self.home.bin().into(),
            runc,
            volume_paths: mounts.iter().map(|mount| mount.guest_path.clone()).collect(),
            cgroup: cgroup.clone(),
            can_limit_swap: self.cgroup.can_limit_swap(),
            limits: limits.clone(),
            kind,
        };

        if spec.runtime == RuntimeKind::Vm {
            let (accelerator, kit) = (self.hypervisor.accelerator()?, self.images.vm_kit(&mut |_| {})?);
            let kit_built_at = kit.join("modules.ext4").metadata()?.modified()?;
            ensure!(
                saved.is_none_or(
                    |saved| (saved.accelerator, saved.kit_built_at) == (accelerator, kit_built_at)
                ),
                "the VM kit was rebuilt, or KVM has come or gone, since it was paused"
            );
            let record =
                VmRecord { limits: limits.clone(), mounts: mounts.to_vec(), accelerator, kit_built_at };
            let kind = Kind::Vm(VmPlan {
                accelerator,
                kit: kit.into(),
                loads_memory: saved.is_some(),
                base_disk: self.images.vm_base_disk(&spec.image_digest)?.into(),
            });
            let lent = [&disk].into_iter().chain(&volumes).map(Disk::lend).collect::<Result<Vec<_>>>()?;
            make_dir(&channel, 0o700)?;
            let reaper = self.launch(&plan(kind), mounts, &lent, Some(record))?;
            let volumes = volumes.iter().map(InUse::open).collect::<Result<_>>()?;
            let way_in = WayIn::Ports(Ports::in_folder(channel));
            return Ok(Booted {
                reaper,
                cgroup,
                disk: InUse::open(&disk)?,
                volumes,
                way_in,
                is_paused: false,
            });
        }

        let volumes = volumes.iter().map(Disk::attach).collect::<Result<Vec<_>>>()?;
        let device = disk.attach()?;
        let way_in = WayIn::Listener(machine::listen(&channel)?);
        let kind = Kind::Container(ContainerPlan {
            lxcfs: Tool::LXCFS.find().map(Into::into),
            disk: device.address.clone(),
            volumes: volumes.iter().map(|device| device.address.clone()).collect(),
            can_pin_cpus: self.cgroup.offers("cpuset"),
        });
        let reaper = self.launch(&plan(kind), mounts, &[], None)?;
        let mount = |device| Mounted::ext4(device).map(InUse::Mounted);
        let volumes = volumes.into_iter().map(mount).collect::<Result<_>>()?;
        Ok(Booted { reaper, cgroup, disk: mount(device)?, volumes, way_in, is_paused: false })
    }

    fn volume_beside(&self, disk: &Disk, mount: &VolumeMount) -> Result<Disk> {
        let volume = self.volume(&mount.volume)?;
        if volume.is_for_vm() != disk.is_for_vm() {
            let message = format!("the volume at {} was made for another runtime", mount.guest_path);
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        Ok(volume)
    }

    fn launch(
        &self,
        plan: &Plan,
        mounts: &[VolumeMount],
        disks: &[File],
        vm: Option<VmRecord>,
    ) -> Result<Process> {
        let record_path = self.home.sandbox(&plan.id).join(BOOT_RECORD);
        // The reaper does nothing until it has the plan, so a crash never leaves one unrecorded.
        let (launch, reaper_id) = Launch::spawn(&plan.id)?;
        let reaper = reaper_id.open()?.context("the reaper exited at once")?;
        let volumes = mounts.iter().map(|mount| mount.volume.clone()).collect();
        let record =
            BootRecord { reaper: reaper_id, cgroup: plan.cgroup.clone(), volumes, under_way: true, vm };
        if let Err(error) = write_json(&record_path, &record, Durability::ThisBoot) {
            drop(launch);
            reaper.wait(RELEASE_LIMIT);
            return Err(error);
        }
        launch.boot(plan, &disks.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        write_json(&record_path, &BootRecord { under_way: false, ..record }, Durability::ThisBoot)?;
        Ok(reaper)
    }
}
