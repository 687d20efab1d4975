use std::collections::BTreeMap;

use pols_api::{
    CreateSandbox, ForkSandbox, OrgStats, Sandbox, SandboxQuery, SandboxStats, ScreenSize, SecretKind,
    Selector, Size, Status, limits,
};

use crate::{
    call::{Call, Result, arrived, in_range},
    tool::{Hint, Nothing, Tool, arguments, results},
};

const DEFAULT_WAIT_SECONDS: u64 = 300;

pub fn tools() -> Vec<Tool> {
    use Hint::{Destructive, NotDestructive, ReadOnly};
    vec![
        Tool::new(
            "sandbox_create",
            NotDestructive,
            "Create a sandbox and wait until it runs. This starts metered running time.",
            create,
        ),
        Tool::new("sandbox_list", ReadOnly, "List the org's sandboxes, newest first.", list),
        Tool::new(
            "sandbox_get",
            ReadOnly,
            "Get a sandbox's size, status, desired state and last error.",
            get,
        ),
        Tool::new(
            "sandbox_stats",
            ReadOnly,
            "Get a sandbox's CPU, memory and disk use, with the samples of the last hour.",
            stats,
        ),
        Tool::new(
            "org_stats",
            ReadOnly,
            "Get CPU, memory and disk use, summed over the running sandboxes.",
            org_stats,
        ),
        Tool::new(
            "vault_list",
            ReadOnly,
            "List the names and kinds of the vault's entries, for `secrets`. Values are never shown.",
            vault,
        ),
        Tool::new(
            "sandbox_stop",
            Destructive,
            "Stop a sandbox. Its processes end and its disk is kept.",
            stop,
        ),
        Tool::new(
            "sandbox_pause",
            NotDestructive,
            "Pause a sandbox. Its processes are kept and use no CPU, and your next command or file call wakes it.",
            pause,
        ),
        Tool::new(
            "sandbox_resume",
            NotDestructive,
            "Let a paused sandbox go on, or start a stopped one again. This starts metered running time.",
            resume,
        ),
        Tool::new(
            "sandbox_fork",
            NotDestructive,
            "Copy a sandbox's disk into a new running sandbox. This starts metered running time.",
            fork,
        ),
        Tool::new("sandbox_delete", Destructive, "Delete a sandbox and its disk for good.", delete),
    ]
}

arguments! {
    struct Create {
        /// A lowercase DNS label of up to 40 characters. One is made up if it is left out.
        name: Option<String>,
        /// small has 2 CPUs and 4 GiB of memory; each next size doubles both.
        size: Option<Size>,
        /// In place of the size's CPUs.
        cpus: Option<u32>,
        /// In place of the size's memory.
        memory_mib: Option<u32>,
        /// In place of the size's disk.
        disk_gib: Option<u32>,
        /// Labels by which to find it, such as {"job": "42"}.
        #[serde(default)]
        labels: BTreeMap<String, String>,
        /// Pause it after this long unused. Your next command wakes it.
        idle_pause_seconds: Option<u64>,
        /// The size of its desktop, such as 1280x800. It is 1920x1080 by default.
        screen: Option<ScreenSize>,
        /// The name or id of a template whose disk it starts from.
        template: Option<String>,
        /// Environment variables for every command.
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Names of vault entries to attach.
        #[serde(default)]
        secrets: Vec<String>,
        /// Return at once, without waiting for the change.
        #[serde(default)]
        no_wait: bool,
        /// How long to wait for the change.
        #[schema(default = 300, minimum = 1, maximum = 600)]
        wait_timeout_seconds: Option<u64>,
    }

    struct Fork {
        /// The id or name of the sandbox to copy.
        sandbox: String,
        /// The copy's name. One is made up if it is left out.
        name: Option<String>,
        /// The id or name of a checkpoint to copy, in place of the disk as it is now.
        checkpoint: Option<String>,
        /// Labels to set on top of those of the source.
        #[serde(default)]
        labels: BTreeMap<String, String>,
        /// Names of vault entries to add to those of the source.
        #[serde(default)]
        secrets: Vec<String>,
        /// Return at once, without waiting for the change.
        #[serde(default)]
        no_wait: bool,
        /// How long to wait for the change.
        #[schema(default = 300, minimum = 1, maximum = 600)]
        wait_timeout_seconds: Option<u64>,
    }

    struct Change {
        /// The sandbox's id or name.
        sandbox: String,
        /// Return at once, without waiting for the change.
        #[serde(default)]
        no_wait: bool,
        /// How long to wait for the change.
        #[schema(default = 300, minimum = 1, maximum = 600)]
        wait_timeout_seconds: Option<u64>,
    }

    struct List {
        /// Also list deleted sandboxes.
        #[serde(default)]
        include_deleted: bool,
        /// Only those that have all of these labels.
        #[serde(default)]
        labels: BTreeMap<String, String>,
    }

    pub struct Named {
        /// The sandbox's id or name.
        pub sandbox: String,
    }
}

results! {
    struct Sandboxes {
        sandboxes: Vec<Sandbox>,
    }

    struct Vault {
        entries: Vec<Entry>,
    }

    struct Entry {
        name: String,
        kind: SecretKind,
        /// Whether you may attach it.
        can_use: bool,
    }
}

/// How long a call waits for a status. Zero seconds means that it does not.
struct Wait {
    goal: Status,
    seconds: u64,
}

impl Wait {
    fn new(call: &Call, goal: Status, no_wait: bool, seconds: Option<u64>) -> Result<Self> {
        let seconds = seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
        let seconds = in_range("wait_timeout_seconds", seconds, 1..=limits::WAIT_MAX_SECONDS)?;
        call.say(format!("Waiting until the sandbox is {goal}"));
        Ok(Self { goal, seconds: if no_wait { 0 } else { seconds } })
    }

    fn judge(&self, sandbox: Sandbox) -> Result<Sandbox> {
        if self.seconds == 0 { Ok(sandbox) } else { arrived(sandbox, self.goal, self.seconds) }
    }
}

async fn create(call: Call, args: Create) -> Result<Sandbox> {
    let wait = Wait::new(&call, Status::Running, args.no_wait, args.wait_timeout_seconds)?;
    let request = CreateSandbox {
        name: args.name,
        labels: args.labels,
        size: args.size,
        cpus: args.cpus,
        memory_bytes: args.memory_mib.map(|mib| u64::from(mib) << 20),
        disk_bytes: args.disk_gib.map(|gib| u64::from(gib) << 30),
        screen: args.screen,
        template: args.template,
        env: args.env,
        secrets: args.secrets,
        idle_pause_seconds: args.idle_pause_seconds,
        ..Default::default()
    };
    wait.judge(call.api(|api| api.create_sandbox(&request, None, wait.seconds)).await?)
}

async fn fork(call: Call, args: Fork) -> Result<Sandbox> {
    let wait = Wait::new(&call, Status::Running, args.no_wait, args.wait_timeout_seconds)?;
    let request = ForkSandbox {
        name: args.name,
        secrets: args.secrets,
        labels: args.labels,
        checkpoint: args.checkpoint,
    };
    wait.judge(call.api(|api| api.fork_sandbox(&args.sandbox, &request, None, wait.seconds)).await?)
}

async fn stop(call: Call, args: Change) -> Result<Sandbox> {
    let wait = Wait::new(&call, Status::Stopped, args.no_wait, args.wait_timeout_seconds)?;
    wait.judge(call.api(|api| api.stop_sandbox(&args.sandbox, wait.seconds)).await?)
}

async fn pause(call: Call, args: Change) -> Result<Sandbox> {
    let wait = Wait::new(&call, Status::Paused, args.no_wait, args.wait_timeout_seconds)?;
    wait.judge(call.api(|api| api.pause_sandbox(&args.sandbox, wait.seconds)).await?)
}

async fn resume(call: Call, args: Change) -> Result<Sandbox> {
    let wait = Wait::new(&call, Status::Running, args.no_wait, args.wait_timeout_seconds)?;
    wait.judge(call.api(|api| api.resume_sandbox(&args.sandbox, wait.seconds)).await?)
}

async fn delete(call: Call, args: Change) -> Result<Sandbox> {
    let wait = Wait::new(&call, Status::Deleted, args.no_wait, args.wait_timeout_seconds)?;
    wait.judge(call.api(|api| api.delete_sandbox(&args.sandbox, wait.seconds)).await?)
}

async fn list(call: Call, args: List) -> Result<Sandboxes> {
    let query = SandboxQuery {
        include_deleted: Some(args.include_deleted),
        label: Selector::new(args.labels),
        ..Default::default()
    };
    Ok(Sandboxes { sandboxes: call.api(|api| api.all_sandboxes(query)).await? })
}

async fn get(call: Call, args: Named) -> Result<Sandbox> {
    call.api(|api| api.get_sandbox(&args.sandbox, 0)).await
}

async fn stats(call: Call, args: Named) -> Result<SandboxStats> {
    call.api(|api| api.get_sandbox_stats(&args.sandbox)).await
}

async fn org_stats(call: Call, _: Nothing) -> Result<OrgStats> {
    call.api(|api| api.get_org_stats()).await
}

async fn vault(call: Call, _: Nothing) -> Result<Vault> {
    let entries = call.api(|api| api.list_secrets()).await?.into_iter();
    let entries = entries.map(|entry| Entry { name: entry.name, kind: entry.kind, can_use: entry.can_use });
    Ok(Vault { entries: entries.collect() })
}
