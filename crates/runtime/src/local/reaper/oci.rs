//! What containers and QEMU have in common as runc sees them, and the run itself.

use std::{
    os::fd::OwnedFd,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow};
use oci_spec::runtime::{
    Capabilities, LinuxBuilder, LinuxCapabilitiesBuilder, LinuxCpu, LinuxDeviceCgroupBuilder,
    LinuxDeviceType, LinuxIdMappingBuilder, LinuxMemoryBuilder, LinuxNamespace, LinuxNamespaceType,
    LinuxPidsBuilder, LinuxResources, LinuxResourcesBuilder, LinuxSeccomp, Mount, ProcessBuilder,
    RootBuilder, Spec, SpecBuilder, UserBuilder,
};
use rustix::process::Pid;
use serde::Deserialize;

use super::{
    Kind, Plan,
    ids::{self, IdRange},
    stage::{self, STAGE, USER_NAMESPACE, staged},
};
use crate::{
    Limits, apparmor,
    local::limits::{CPU_PERIOD_MICROS, cpu_quota_micros},
    support::{Durability, read_text, write_json},
    sys,
};

/// What differs between a container and QEMU. The root is `rootfs` on the stage.
pub struct Config {
    pub arguments: Vec<String>,
    pub variables: Vec<String>,
    /// Also its group.
    pub user: u32,
    pub capabilities: Capabilities,
    /// Every process inherits it and none can clear it, so setuid bits and file capabilities do nothing.
    pub no_new_privileges: bool,
    pub mounts: Vec<Mount>,
    /// The major and minor numbers of the character devices that it may open, besides the harmless ones.
    pub devices: Vec<(u32, u32)>,
    /// Without one, it gets an empty namespace.
    pub network_namespace: Option<&'static str>,
    pub seccomp: Option<LinuxSeccomp>,
    pub limits: Limits,
    pub cpuset: Option<String>,
}

#[derive(Deserialize)]
struct LogEntry {
    msg: String,
}

/// Keeps the source's flags.
pub fn bind_mount(source: PathBuf, destination: &str) -> Mount {
    let mut bind = mount("bind", destination, "bind");
    bind.set_source(Some(source));
    bind
}

pub fn kernel_mount(kind: &str, destination: &str) -> Mount {
    mount(kind, destination, "nosuid,nodev,noexec")
}

pub fn mount(kind: &str, destination: &str, options: &str) -> Mount {
    let mut mount = Mount::default();
    mount.set_source(Some(kind.into())).set_destination(destination.into()).set_typ(Some(kind.into()));
    mount.set_options(Some(options.split(',').map(String::from).collect()));
    mount
}

/// The library fills in Docker's habits (ambient capabilities, 1,024 open files, masked paths, a read-only
/// root) for whatever is not named, so each is named here.
fn spec(config: Config, first_id: u32, cgroup: PathBuf, can_limit_swap: bool) -> Result<Spec> {
    let capabilities = LinuxCapabilitiesBuilder::default()
        .bounding(config.capabilities.clone())
        .effective(config.capabilities.clone())
        .permitted(config.capabilities)
        .inheritable([])
        .ambient([]);
    let process = ProcessBuilder::default()
        .args(config.arguments)
        .env(config.variables)
        .cwd("/")
        .user(UserBuilder::default().uid(config.user).gid(config.user).build()?)
        .capabilities(capabilities.build()?)
        .no_new_privileges(config.no_new_privileges)
        .rlimits([]);
    let mapping = |(guest, host, count)| {
        LinuxIdMappingBuilder::default().container_id(guest).host_id(host).size(count).build()
    };
    let ids = ids::extents(first_id).into_iter().map(mapping).collect::<Result<Vec<_>, _>>()?;
    let mut linux = LinuxBuilder::default()
        .namespaces(namespaces(config.network_namespace))
        .uid_mappings(ids.clone())
        .gid_mappings(ids)
        .cgroups_path(cgroup)
        .resources(resources(&config.limits, config.cpuset, &config.devices, can_limit_swap)?)
        .masked_paths([])
        .readonly_paths([])
        .build()?;
    linux.set_seccomp(config.seccomp);
    Ok(SpecBuilder::default()
        .version("1.0.2")
        .root(RootBuilder::default().path(staged("rootfs")).readonly(false).build()?)
        .hostname("sandbox")
        .mounts(config.mounts)
        .process(process.build()?)
        .linux(linux)
        .build()?)
}

fn namespaces(network: Option<&str>) -> [LinuxNamespace; 7] {
    use LinuxNamespaceType::{Cgroup, Ipc, Mount, Network, Pid, User, Uts};
    [
        (Cgroup, None),
        (Ipc, None),
        (Mount, None),
        (Pid, None),
        (Uts, None),
        (User, Some(USER_NAMESPACE)),
        (Network, network),
    ]
    .map(|(kind, path)| {
        let mut namespace = LinuxNamespace::default();
        namespace.set_typ(kind).set_path(path.map(PathBuf::from));
        namespace
    })
}

fn resources(
    limits: &Limits,
    cpuset: Option<String>,
    devices: &[(u32, u32)],
    can_limit_swap: bool,
) -> Result<LinuxResources> {
    let memory_bytes = i64::try_from(limits.memory_bytes)?;
    let mut memory = LinuxMemoryBuilder::default().limit(memory_bytes).build()?;
    // Memory and swap together.
    memory.set_swap(can_limit_swap.then_some(memory_bytes));
    let mut cpu = LinuxCpu::default();
    cpu.set_cpus(cpuset);
    if let Some(quota) = cpu_quota_micros(limits.cpus)? {
        cpu.set_period(Some(CPU_PERIOD_MICROS.into()));
        cpu.set_quota(Some(quota));
    }
    // runc adds the harmless ones, such as /dev/null and terminals.
    let mut rules = vec![LinuxDeviceCgroupBuilder::default().allow(false).access("rwm").build()?];
    for &(major, minor) in devices {
        let rule = LinuxDeviceCgroupBuilder::default().allow(true).typ(LinuxDeviceType::C).access("rw");
        rules.push(rule.major(major).minor(minor).build()?);
    }
    let pids = LinuxPidsBuilder::default().limit(limits.pids).build()?;
    Ok(LinuxResourcesBuilder::default().devices(rules).memory(memory).pids(pids).cpu(cpu).build()?)
}

/// Starts the configuration's process, which finds `descriptors` at 3 and up, and has no standard stream
/// but `errors`.
pub fn run(
    plan: &Plan,
    ids: &IdRange,
    config: Config,
    descriptors: &[OwnedFd],
    errors: Stdio,
) -> Result<Pid> {
    stage::show_user_namespace(ids)?;
    let spec = spec(config, ids.first, plan.cgroup.oci_path()?, plan.can_limit_swap)?;
    write_json(&staged("config.json"), &spec, Durability::ThisBoot)?;
    let (log, pid_file) = (staged("runc.log"), staged("init.pid"));
    let mut runc = match plan.kind {
        Kind::Container(_) => apparmor::command(&plan.runc)?,
        // These make no user namespace, so they keep the host's restriction.
        Kind::Vm(_) | Kind::Reader(_) | Kind::VmReader(_) => Command::new(&plan.runc),
    };
    runc.arg("--root").arg(staged("runc")).args(["--log-format", "json", "--log"]).arg(&log);
    runc.args(["run", "--detach", "--bundle", STAGE, "--pid-file"]).arg(&pid_file);
    runc.args(["--preserve-fds", &descriptors.len().to_string(), plan.id.as_str()]);
    let _placeholders = sys::pass_descriptors(&mut runc, descriptors)?;
    let status = runc.stdin(Stdio::null()).stderr(errors).status().context("cannot run runc")?;
    if !status.success() {
        let log = read_text(log).unwrap_or_default();
        let last = log.lines().last().and_then(|line| serde_json::from_str::<LogEntry>(line).ok());
        return Err(last.map_or_else(|| anyhow!("runc failed ({status})"), |entry| anyhow!(entry.msg)));
    }
    Pid::from_raw(read_text(pid_file)?.trim().parse()?).context("runc gave no pid")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_default_of_the_library_reaches_runc() {
        let config = Config {
            arguments: vec!["init".into()],
            variables: Vec::new(),
            user: 7,
            capabilities: Capabilities::new(),
            no_new_privileges: false,
            mounts: Vec::new(),
            devices: Vec::new(),
            network_namespace: None,
            seccomp: None,
            limits: Limits { cpus: 1, memory_bytes: 4096, pids: 9, disk_bytes: 0, no_root: false },
            cpuset: None,
        };
        let mut spec = serde_json::to_value(spec(config, 100, "own".into(), true).unwrap()).unwrap();
        spec["linux"]["namespaces"].take();
        let ids = json!([
            { "containerID": 0, "hostID": 100, "size": 65_536 },
            { "containerID": 65_536, "hostID": 0x8000_0000_u32, "size": 458_752 },
        ]);
        let expected = json!({
            "ociVersion": "1.0.2", "hostname": "sandbox", "mounts": [], "annotations": {},
            "root": { "path": staged("rootfs"), "readonly": false },
            "process": {
                "args": ["init"], "env": [], "cwd": "/", "user": { "uid": 7, "gid": 7 },
                "terminal": false, "noNewPrivileges": false, "rlimits": [],
                "capabilities": { "bounding": [], "effective": [], "permitted": [], "inheritable": [], "ambient": [] },
            },
            "linux": {
                "namespaces": null, "uidMappings": ids, "gidMappings": ids, "cgroupsPath": "own",
                "maskedPaths": [], "readonlyPaths": [],
                "resources": {
                    "devices": [{ "allow": false, "access": "rwm" }], "pids": { "limit": 9 },
                    "memory": { "limit": 4096, "swap": 4096 }, "cpu": { "period": 100_000, "quota": 100_000 },
                },
            },
        });
        assert_eq!(spec, expected);
    }
}
