use std::collections::BTreeMap;

use pols_api::{
    CreateSandbox, ExecRequest, FileMode, MakeDirectory, MakeSymlink, RemoveFile, Sandbox, SandboxId, Size,
    Status, VolumeAttachment, WriteFile, limits,
};

use super::{MIB, Output, Summary, WAIT_SECONDS, check, script, unavailable};
use crate::{
    call::{Call, Failure, Result, arrived},
    tool::{Hint, Nothing, Tool, arguments},
};

/// Stops the sandbox of a sandbox_run whose process died before it could delete it.
const RUN_LIFE_SECONDS: u64 = limits::EXEC_DEFAULT_TIMEOUT_SECONDS + 120;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "sandbox_create",
            Hint::NotDestructive,
            "Create a named sandbox and wait until it runs. It gets the smallest pols size with at least the \
             CPUs and memory asked for.",
            create,
        ),
        Tool::new(
            "sandbox_run",
            Hint::OpenWorld,
            "Create a sandbox, run a shell command in it, return the output and delete the sandbox.",
            run,
        ),
    ]
}

#[derive(PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum MountKind {
    Named,
    Bind,
    Tmpfs,
}

#[derive(Clone, Copy, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum PatchKind {
    Text,
    Mkdir,
    Append,
    Remove,
    Symlink,
}

arguments! {
    #[serde(rename_all = "camelCase")]
    struct Create {
        /// A lowercase DNS label of up to 40 characters.
        name: String,
        /// One that check_installed lists, or a reference in a registry that the server allows.
        image: String,
        cpus: Option<u32>,
        memory_mib: Option<u64>,
        /// Not available on pols.
        workdir: Option<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Only named volumes that are not read-only.
        #[serde(default)]
        volumes: Vec<Mount>,
        /// Changes to files, made in order as soon as the sandbox runs.
        #[serde(default)]
        patches: Vec<Patch>,
        /// Not available on pols.
        entrypoint: Option<Vec<String>>,
        /// Can only be the sandbox's name.
        hostname: Option<String>,
        /// Stop it after this many seconds.
        max_duration: Option<u64>,
        /// Stop it after this many idle seconds.
        idle_timeout: Option<u64>,
    }

    #[serde(rename_all = "camelCase")]
    struct Mount {
        guest_path: String,
        #[serde(rename = "type")]
        kind: MountKind,
        /// The volume's name.
        source: Option<String>,
        #[serde(default)]
        readonly: bool,
        size_mib: Option<u64>,
    }

    struct Patch {
        #[serde(rename = "type")]
        kind: PatchKind,
        path: String,
        /// For text and append.
        content: Option<String>,
        /// For symlink.
        target: Option<String>,
        /// For text and mkdir: permission bits as a number, such as 493 for 0755.
        mode: Option<u32>,
    }

    #[serde(rename_all = "camelCase")]
    struct Run {
        /// One that check_installed lists, or a reference in a registry that the server allows.
        image: String,
        /// Read by `sh`.
        command: String,
        memory_mib: Option<u64>,
        cpus: Option<u32>,
        #[serde(default)]
        env: BTreeMap<String, String>,
    }
}

async fn create(call: Call, args: Create) -> Result<Summary> {
    if args.workdir.is_some() {
        return Err(unavailable("workdir", "Give cwd to sandbox_exec instead."));
    }
    if args.entrypoint.is_some() {
        return Err(unavailable("entrypoint", "Start the program with sandbox_shell instead."));
    }
    if args.hostname.is_some_and(|hostname| hostname != args.name) {
        return Err(unavailable("hostname", "A sandbox's host name is its name."));
    }
    args.patches.iter().try_for_each(Patch::check)?;
    let request = CreateSandbox {
        name: Some(args.name),
        image: Some(args.image),
        size: Some(size(args.cpus, args.memory_mib)?),
        env: args.env,
        volumes: args.volumes.into_iter().map(Mount::attachment).collect::<Result<_>>()?,
        idle_stop_seconds: args.idle_timeout,
        max_life_seconds: args.max_duration,
        ..Default::default()
    };
    let (sandbox, provisional) = boot(&call, &request).await?;
    for patch in &args.patches {
        patch.apply(&call, sandbox.id.as_str()).await.map_err(|failure| {
            Failure::new(format!(
                "The patch of {:?} failed, so the sandbox is not kept: {}",
                patch.path, failure.message
            ))
        })?;
    }
    provisional.keep();
    Ok(sandbox.into())
}

async fn run(call: Call, args: Run) -> Result<Output> {
    let request = CreateSandbox {
        image: Some(args.image),
        size: Some(size(args.cpus, args.memory_mib)?),
        env: args.env,
        max_life_seconds: Some(RUN_LIFE_SECONDS),
        ..Default::default()
    };
    let (sandbox, provisional) = boot(&call, &request).await?;
    let output = call.exec(sandbox.id.as_str(), &script(args.command)).await;
    provisional.delete().await;
    Ok(output?.into())
}

async fn boot(call: &Call, request: &CreateSandbox) -> Result<(Sandbox, Provisional)> {
    call.say("Waiting until the sandbox is running");
    let id = call.api(|api| api.create_sandbox(request, None, 0)).await?.id;
    let provisional = Provisional(Some((call.clone(), id.clone())));
    let sandbox = call.api(|api| api.get_sandbox(id.as_str(), WAIT_SECONDS)).await?;
    if sandbox.status == Status::Running {
        return Ok((sandbox, provisional));
    }
    provisional.delete().await;
    let reason = sandbox.last_error.unwrap_or_else(|| format!("It was {}.", sandbox.status));
    let images = check(call.clone(), Nothing {}).await?.images.join(", ");
    Err(Failure::new(format!(
        "The sandbox did not start, and is not kept. {reason} These images are ready: {images}."
    )))
}

/// A sandbox that is deleted if its call fails or is cancelled.
struct Provisional(Option<(Call, SandboxId)>);

impl Provisional {
    fn keep(mut self) {
        self.0 = None;
    }

    async fn delete(mut self) {
        if let Some(deleting) = self.start_deleting() {
            deleting.await.ok();
        }
    }

    fn start_deleting(&mut self) -> Option<tokio::task::JoinHandle<Result<Sandbox>>> {
        let (call, id) = self.0.take()?;
        Some(tokio::runtime::Handle::try_current().ok()?.spawn(async move {
            arrived(
                call.api(|api| api.delete_sandbox(id.as_str(), WAIT_SECONDS)).await?,
                Status::Deleted,
                WAIT_SECONDS,
            )
        }))
    }
}

impl Drop for Provisional {
    fn drop(&mut self) {
        self.start_deleting();
    }
}

fn size(cpus: Option<u32>, memory_mib: Option<u64>) -> Result<Size> {
    let smallest = |fits: &dyn Fn(Size) -> bool| Size::ALL.iter().copied().find(|size| fits(*size));
    let most = Size::Xlarge.resources();
    let for_cpus = smallest(&|size| size.resources().cpus >= cpus.unwrap_or(0))
        .ok_or_else(|| unavailable("cpus", &format!("The most is {}.", most.cpus)))?;
    let for_memory = smallest(&|size| size.resources().memory_bytes / MIB >= memory_mib.unwrap_or(0))
        .ok_or_else(|| unavailable("memoryMib", &format!("The most is {}.", most.memory_bytes / MIB)))?;
    Ok(for_cpus.max(for_memory))
}

impl Mount {
    fn attachment(self) -> Result<VolumeAttachment> {
        match self {
            Self { kind: MountKind::Bind, .. } => Err(unavailable(
                "a volume of type bind",
                "Sandboxes never see the host's files. Use a named volume.",
            )),
            Self { kind: MountKind::Tmpfs, .. } => {
                Err(unavailable("a volume of type tmpfs", "Mount one with sandbox_shell instead."))
            }
            Self { readonly: true, .. } => Err(unavailable("readonly", "Volumes are always writable.")),
            Self { size_mib: Some(_), .. } => Err(unavailable("sizeMib here", "Give it to volume_create.")),
            Self { source: None, .. } => Err(Failure::new("A named volume needs its name as `source`.")),
            Self { source: Some(volume), guest_path: path, .. } => Ok(VolumeAttachment { volume, path }),
        }
    }
}

impl Patch {
    fn check(&self) -> Result<()> {
        let (content, target, mode) = (self.content.is_some(), self.target.is_some(), self.mode.is_some());
        let fits = match self.kind {
            PatchKind::Text => content && !target,
            PatchKind::Mkdir => !content && !target,
            PatchKind::Append => content && !target && !mode,
            PatchKind::Remove => !content && !target && !mode,
            PatchKind::Symlink => !content && target && !mode,
        };
        if fits && self.mode.is_none_or(|mode| mode <= 0o7777) {
            return Ok(());
        }
        Err(Failure::new(format!(
            "The patch of {:?} does not fit its type. text and append need `content`, symlink needs `target`, and \
             only text and mkdir take a `mode`, of at most 4095.",
            self.path
        )))
    }

    async fn apply(&self, call: &Call, sandbox: &str) -> Result<()> {
        let (path, mode, root) = (self.path.clone(), self.mode.map(FileMode::new), true);
        let text = self.content.clone().or(self.target.clone()).unwrap_or_default();
        match self.kind {
            PatchKind::Text => {
                let file = WriteFile { path, root, mode, make_parents: true, ..Default::default() };
                call.write(sandbox, file, text).await.map(drop)
            }
            PatchKind::Mkdir => {
                let folder = MakeDirectory { path, root, mode, make_parents: true };
                call.api(|api| api.make_directory(sandbox, &folder)).await.map(drop)
            }
            PatchKind::Remove => {
                let file = RemoveFile { path, root, recursive: true };
                call.api(|api| api.remove_file(sandbox, &file)).await
            }
            PatchKind::Symlink => {
                let link = MakeSymlink { path, root, target: text };
                call.api(|api| api.make_symlink(sandbox, &link)).await.map(drop)
            }
            PatchKind::Append => {
                let mut append = ExecRequest { stdin: Some(text), ..script(r#"cat >>"$1""#.into()) };
                append.command.extend(["sh".into(), path]);
                let result = call.exec(sandbox, &append).await?;
                if result.exit_code == 0 { Ok(()) } else { Err(Failure::new(result.stderr)) }
            }
        }
    }
}
