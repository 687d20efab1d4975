//! The tools of the Microsandbox MCP server, with its argument names. As there, everything runs as root.

mod create;
mod files;

use std::collections::BTreeMap;

use pols_api::{
    CreateVolume, ExecRequest, ExecResult, ImageStatus, Sandbox, SandboxQuery, Status, Timestamp, Volume,
};

use crate::{
    call::{Call, Failure, Result, arrived},
    tool::{Hint, Nothing, Tool, arguments, results},
};

pub const INSTRUCTIONS: &str = "Microsandbox's tools, on pols sandboxes. Commands and files act as root. \
    check_installed lists the images. Running time is metered, so stop or remove a sandbox when you are done.";

const WAIT_SECONDS: u64 = 600;
const MIB: u64 = 1 << 20;

pub fn tools() -> Vec<Tool> {
    use Hint::{Destructive, NotDestructive, OpenWorld, ReadOnly};
    let own = vec![
        Tool::new(
            "check_installed",
            ReadOnly,
            "Check that the pols server answers, and list its images.",
            check,
        ),
        Tool::new("sandbox_list", ReadOnly, "List all sandboxes with their status.", list),
        Tool::new(
            "sandbox_inspect",
            ReadOnly,
            "Get a sandbox's whole configuration and its status.",
            inspect,
        ),
        Tool::new("sandbox_metrics", ReadOnly, "Get a running sandbox's CPU, memory and disk use.", metrics),
        Tool::new("sandbox_stop", Destructive, "Stop a sandbox. Its disk is kept.", stop),
        Tool::new(
            "sandbox_remove",
            Destructive,
            "Delete a sandbox and its disk. It must be stopped, unless force is true.",
            remove,
        ),
        Tool::new("sandbox_exec", OpenWorld, "Run a program with arguments in a running sandbox.", exec),
        Tool::new("sandbox_shell", OpenWorld, "Run a shell command or script in a running sandbox.", shell),
        Tool::new("volume_list", ReadOnly, "List the named volumes.", list_volumes),
        Tool::new(
            "volume_create",
            NotDestructive,
            "Create a named volume, which outlives sandboxes and which several can share.",
            create_volume,
        ),
        Tool::new("volume_remove", Destructive, "Delete a volume that no sandbox has.", remove_volume),
    ];
    [own, create::tools(), files::tools()].concat()
}

arguments! {
    struct Named {
        name: String,
    }

    struct Stop {
        /// The sandbox's name.
        name: String,
        /// Not available on pols.
        #[serde(default)]
        force: bool,
    }

    struct Remove {
        /// The sandbox's name.
        name: String,
        /// Remove it even if it is running.
        #[serde(default)]
        force: bool,
    }

    struct Exec {
        /// The sandbox's name.
        name: String,
        /// The program alone. For a command line, use sandbox_shell.
        command: String,
        #[serde(default)]
        args: Vec<String>,
        cwd: Option<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// In seconds.
        #[schema(default = 600, minimum = 1)]
        timeout: Option<u64>,
    }

    struct Shell {
        /// The sandbox's name.
        name: String,
        /// Read by `sh`.
        command: String,
        /// In seconds.
        #[schema(default = 600, minimum = 1)]
        timeout: Option<u64>,
    }

    #[serde(rename_all = "camelCase")]
    struct NewVolume {
        name: String,
        #[schema(default = 10240, minimum = 16)]
        size_mib: Option<u64>,
    }
}

results! {
    struct Installation {
        /// Whether the default image is ready, so that sandboxes start at once.
        installed: bool,
        images: Vec<String>,
    }

    #[serde(rename_all = "camelCase")]
    struct Summary {
        name: String,
        status: Status,
        image: String,
        cpus: u32,
        memory_mib: u64,
        created_at: Timestamp,
    }

    struct Summaries {
        sandboxes: Vec<Summary>,
    }

    #[serde(rename_all = "camelCase")]
    struct Inspection {
        name: String,
        status: Status,
        config: Sandbox,
        created_at: Timestamp,
        updated_at: Timestamp,
    }

    #[serde(rename_all = "camelCase")]
    struct Metrics {
        /// 100 is one whole CPU.
        cpu_percent: f64,
        memory_bytes: u64,
        memory_limit_bytes: u64,
        disk_bytes: u64,
        disk_limit_bytes: u64,
        timestamp: Timestamp,
    }

    #[serde(rename_all = "camelCase")]
    struct Output {
        stdout: String,
        stderr: String,
        exit_code: i32,
        success: bool,
        /// Whether the middle of a stream of over 512 KiB is left out.
        truncated: bool,
        timed_out: bool,
        /// The limits and refusals that the command met.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schema(required = false)]
        notices: Vec<pols_api::Notice>,
    }

    struct Removed {
        name: String,
        removed: bool,
    }

    #[serde(rename_all = "camelCase")]
    struct VolumeSummary {
        name: String,
        size_mib: u64,
        used_bytes: Option<u64>,
        created_at: Timestamp,
    }

    struct Volumes {
        volumes: Vec<VolumeSummary>,
    }
}

impl From<Sandbox> for Summary {
    fn from(Sandbox { name, status, image, cpus, memory_bytes, created_at, .. }: Sandbox) -> Self {
        Self { name, status, image, cpus, memory_mib: memory_bytes / MIB, created_at }
    }
}

impl From<ExecResult> for Output {
    fn from(ExecResult { stdout, stderr, exit_code, truncated, timed_out, notices, .. }: ExecResult) -> Self {
        Self { stdout, stderr, exit_code, success: exit_code == 0, truncated, timed_out, notices }
    }
}

impl From<Volume> for VolumeSummary {
    fn from(Volume { name, size_bytes, used_bytes, created_at, .. }: Volume) -> Self {
        Self { name, size_mib: size_bytes / MIB, used_bytes, created_at }
    }
}

fn unavailable(option: &str, instead: &str) -> Failure {
    Failure::new(format!("pols cannot honour {option}, so nothing was done. {instead}"))
}

fn script(script: String) -> ExecRequest {
    ExecRequest {
        command: vec!["sh".into(), "-c".into(), "--".into(), script],
        root: true,
        ..Default::default()
    }
}

async fn check(call: Call, _: Nothing) -> Result<Installation> {
    let mut images = call.api(|api| api.list_images()).await?;
    images.retain(|image| matches!(image.status, ImageStatus::Ready { .. }));
    let installed = images.iter().any(|image| image.default);
    Ok(Installation { installed, images: images.into_iter().map(|image| image.name).collect() })
}

async fn list(call: Call, _: Nothing) -> Result<Summaries> {
    let sandboxes = call.api(|api| api.all_sandboxes(SandboxQuery::default())).await?;
    Ok(Summaries { sandboxes: sandboxes.into_iter().map(Summary::from).collect() })
}

async fn inspect(call: Call, args: Named) -> Result<Inspection> {
    let config = call.api(|api| api.get_sandbox(&args.name, 0)).await?;
    let Sandbox { status, created_at, status_changed_at: updated_at, .. } = config;
    Ok(Inspection { name: config.name.clone(), status, config, created_at, updated_at })
}

async fn metrics(call: Call, args: Named) -> Result<Metrics> {
    let stats = call.api(|api| api.get_sandbox_stats(&args.name)).await?;
    let now = stats.current.ok_or_else(|| {
        Failure::new("The sandbox is not running, or has not been measured yet, which takes up to 5 seconds.")
    })?;
    Ok(Metrics {
        cpu_percent: f64::from(now.cpu_millicores) / 10.0,
        memory_bytes: now.memory_bytes,
        memory_limit_bytes: stats.memory_limit_bytes,
        disk_bytes: now.disk_bytes,
        disk_limit_bytes: stats.disk_limit_bytes,
        timestamp: now.at,
    })
}

async fn stop(call: Call, args: Stop) -> Result<Summary> {
    if args.force {
        let instead = "Leave it out: a sandbox that does not shut down in time is killed anyway.";
        return Err(unavailable("force", instead));
    }
    let sandbox = call.api(|api| api.stop_sandbox(&args.name, WAIT_SECONDS)).await?;
    Ok(arrived(sandbox, Status::Stopped, WAIT_SECONDS)?.into())
}

async fn remove(call: Call, args: Remove) -> Result<Removed> {
    let Sandbox { id, name, status, .. } = call.api(|api| api.get_sandbox(&args.name, 0)).await?;
    if !args.force && !matches!(status, Status::Stopped | Status::Failed) {
        return Err(Failure::new(format!(
            "Sandbox {name} is {status}. Stop it first, or set force to true."
        )));
    }
    let sandbox = call.api(|api| api.delete_sandbox(id.as_str(), WAIT_SECONDS)).await?;
    arrived(sandbox, Status::Deleted, WAIT_SECONDS)?;
    Ok(Removed { name, removed: true })
}

async fn exec(call: Call, Exec { name, command, args, cwd, env, timeout }: Exec) -> Result<Output> {
    let command = [vec![command], args].concat();
    let request =
        ExecRequest { command, cwd, env, root: true, timeout_seconds: timeout, ..Default::default() };
    Ok(call.exec(&name, &request).await?.into())
}

async fn shell(call: Call, args: Shell) -> Result<Output> {
    Ok(call
        .exec(&args.name, &ExecRequest { timeout_seconds: args.timeout, ..script(args.command) })
        .await?
        .into())
}

async fn list_volumes(call: Call, _: Nothing) -> Result<Volumes> {
    let all = pols_api::LabelQuery::default();
    Ok(Volumes {
        volumes: call.api(|api| api.list_volumes(&all)).await?.into_iter().map(Into::into).collect(),
    })
}

async fn create_volume(call: Call, args: NewVolume) -> Result<VolumeSummary> {
    let request = CreateVolume {
        labels: Default::default(),
        name: args.name,
        size_bytes: args.size_mib.map(|mib| mib.saturating_mul(MIB)),
    };
    Ok(call.api(|api| api.create_volume(&request, None)).await?.into())
}

async fn remove_volume(call: Call, args: Named) -> Result<Removed> {
    call.api(|api| api.delete_volume(&args.name)).await?;
    Ok(Removed { name: args.name, removed: true })
}
