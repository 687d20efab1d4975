//! Runs a command that waits for approval in a fork that has no row, no network, no volume and no bound secret.
//!
//! The job ends only once that fork is deleted, so a crash leaves none behind.

use std::time::{Duration, Instant};

use futures::StreamExt;
use pols_api::{
    ApprovalId, ApprovalStatus, Change, CheckpointId, EgressPolicy, ExecRequest, FileChange, NoLines,
    Rehearsal, Rehearsed, SandboxId, SecretKind, Timestamp, limits,
    text::{CappedOutput, shortened, spelled_out},
};
use pols_channel::{Connection, proto, proto::exec_input::Input, proto::exec_output::Output};
use pols_driver::{DiskVersion, NewCheckpoint, Source};
use pols_gateway::Rules;
use pols_masking::{Credential, Masks};
use pols_store as store;
use pols_store::{approvals::StoredRehearsal, jobs::JobRow, sandboxes::SandboxRow, tokens};

use crate::{
    Error, Result, Supervisor,
    checkpoints::{Comparison, End},
    guest,
    task::{attach_to_gateway, limits_of},
};

const OUTPUT_BYTES: usize = 32 << 10;
const SHOWN_CHANGES: usize = 200;
/// Of all the changed lines.
const LINES_BYTES: usize = 64 << 10;
const NAMED_HOSTS: usize = 10;
const HOST_CHARS: usize = 100;

struct Run<'a> {
    supervisor: &'a Supervisor,
    source: &'a SandboxRow,
    /// The source's row under the fork's id, for the calls that take a row.
    fork: SandboxRow,
}

impl Supervisor {
    pub(super) async fn rehearse(
        &self,
        job: &JobRow,
        approval: &ApprovalId,
        sandbox: &SandboxId,
        machine: &SandboxId,
    ) -> Result<()> {
        let source = &store::sandboxes::get(&mut self.store.read(), sandbox).await?;
        let driver = self.drivers.of(source.runtime)?;
        let mut fork = source.clone();
        fork.id = machine.clone();
        let remove_fork = async || {
            self.gateway.remove_sandbox(machine);
            self.checkpoints.drop_idle_reader(machine);
            driver.delete(machine).await
        };
        // An earlier attempt may have run the command in it.
        remove_fork().await?;
        let mut changes = self
            .store
            .outbox()
            .changes(&job.org_id)
            .filter(|change| std::future::ready(matches!(change, Change::Inbox | Change::Everything)));
        let waiting_command = async || {
            let row = store::approvals::find(&mut self.store.read(), &job.org_id, approval).await?;
            Ok::<_, Error>(
                row.filter(|row| row.status == ApprovalStatus::Waiting)
                    .and_then(|row| row.command(&self.store)),
            )
        };
        if let Some(command) = waiting_command().await? {
            let until_answered = async {
                while changes.next().await.is_some()
                    && waiting_command().await.is_ok_and(|command| command.is_some())
                {}
            };
            let run = Run { supervisor: self, source, fork };
            let (rehearsal, version) = tokio::select! {
                outcome = run.to_end(command) => match outcome {
                    Ok((rehearsed, version)) => (Rehearsal::Done(rehearsed), Some(version.0)),
                    Err(error) => (Rehearsal::Failed { error: error.detail.clone() }, None),
                },
                () = until_answered => (Rehearsal::NotRun, None),
            };
            remove_fork().await?;
            let mut tx = self.store.begin().await?;
            let stored = StoredRehearsal { rehearsal, disk_version: version };
            store::approvals::set_rehearsal(&mut tx, &job.org_id, approval, &stored).await?;
            store::jobs::succeed(&mut tx, job.id).await?;
            return Ok(tx.commit().await?);
        }
        let mut tx = self.store.begin().await?;
        store::jobs::succeed(&mut tx, job.id).await?;
        Ok(tx.commit().await?)
    }
}

impl Run<'_> {
    async fn to_end(&self, command: ExecRequest) -> Result<(Rehearsed, DiskVersion)> {
        let (supervisor, id) = (self.supervisor, &self.fork.id);
        let driver = supervisor.drivers.of(self.source.runtime)?;
        let version = self.copy_disk().await?;
        driver.start(id, &limits_of(self.source.resources, self.source.no_root), &[]).await?;
        let (network, channel) = guest::await_boot(driver, id, self.source.runtime).await?;
        let rules = Rules { policy: EgressPolicy::None, ceiling: None, secrets: Vec::new() };
        let _while_attached = attach_to_gateway(&supervisor.gateway, id, network, rules).await?;
        let connection = guest::connect(channel).await?;
        let mut secrets = store::vault::held_by(&mut supervisor.store.read(), &self.source.id).await?;
        let had_bound = secrets.extract_if(.., |secret| secret.kind == SecretKind::Bound).count() > 0;
        let configuration = proto::Configuration {
            unix_millis: Timestamp::now().millis(),
            private_entry: false,
            ..supervisor.configuration_of(self.source, secrets).await?
        };
        guest::reply(connection.client().configure(configuration)).await?;

        // So that what the boot wrote is not laid to the command.
        let (before, taken_at) = (CheckpointId::from_entropy(tokens::random()), Timestamp::now());
        driver
            .take_checkpoint(id, &NewCheckpoint { id: before.clone(), unless_at: None, gives_way: false })
            .await?;
        let masks = [Masks::new(Credential::among(&command.env)), supervisor.masks_of(self.source).await?];
        let (exit, output) = execute(&connection, command).await?;
        let comparison = Comparison {
            from: End::Checkpoint(before, taken_at),
            to: End::Now,
            path: "/".into(),
            all: false,
            only_fold: None,
            hunks: true,
            withheld: None,
        };
        let diff = supervisor.checkpoints.diff(&self.fork, &comparison).await?;
        let (folded, mut changes): (Vec<FileChange>, Vec<_>) =
            diff.items.iter().cloned().partition(|change| change.folded.is_some());
        let mut notices = self.limits_in_words(had_bound);
        let unshown = changes.split_off(changes.len().min(SHOWN_CHANGES)).len();
        notices.extend((unshown > 0).then(|| format!("{unshown} more files changed than are listed.")));
        notices.extend((!diff.is_complete).then(|| "Its disk was too large to compare in full.".to_owned()));
        let seconds = limits::REHEARSAL_SECONDS;
        notices.extend(
            exit.timed_out.then(|| {
                format!("It was cut off at its time limit, which here is at most {seconds} seconds.")
            }),
        );
        changes.extend(folded);
        let mask = |text: &str| masks.iter().fold(text.to_owned(), |text, masks| masks.apply(&text));
        let mut room_bytes = LINES_BYTES;
        for change in changes.iter_mut().filter(|change| !change.hunks.is_empty()) {
            let bytes: usize =
                change.hunks.iter().flat_map(|hunk| &hunk.lines).map(|line| line.len() + 1).sum();
            match room_bytes.checked_sub(bytes) {
                Some(left) => room_bytes = left,
                None => (change.hunks, change.no_lines) = (Vec::new(), Some(NoLines::TooLarge)),
            }
        }
        let rehearsed = Rehearsed {
            exit_code: exit.code,
            timed_out: exit.timed_out,
            output: spelled_out(&mask(&strip_ansi_escapes::strip_str(output))),
            changes,
            notices: notices.iter().map(|notice| mask(notice)).collect(),
            is_outdated: false,
        };
        Ok((rehearsed, version))
    }

    /// By way of a checkpoint without a row, whose version tells later whether the source has changed.
    async fn copy_disk(&self) -> Result<DiskVersion> {
        let (supervisor, source) = (self.supervisor, self.source);
        let locked = supervisor.checkpoints.lock(&source.id).await;
        let taken = locked.take().await?;
        let from = Source::Checkpoint(source.id.clone(), taken.id);
        let copied = supervisor
            .drivers
            .of(source.runtime)?
            .create_from(&self.fork.id, &from, source.resources.disk_bytes)
            .await;
        locked.prune().await?;
        Ok(copied.map(|()| taken.version)?)
    }

    fn limits_in_words(&self, had_bound: bool) -> Vec<String> {
        let connections = self.supervisor.gateway.connections(&self.fork.id);
        let hosts: std::collections::BTreeSet<String> =
            connections.iter().map(|connection| shortened(&connection.host, HOST_CHARS)).collect();
        let network = match Vec::from_iter(hosts.into_iter().take(NAMED_HOSTS)).join(", ") {
            hosts if hosts.is_empty() => {
                "It had no network, so nothing that it would do elsewhere is shown.".to_owned()
            }
            hosts => {
                format!("It had no network, and tried to reach {hosts}. What it would do there is not shown.")
            }
        };
        let volumes: Vec<&str> = self.source.mounts.iter().map(|mount| mount.path.as_str()).collect();
        let volumes = (!volumes.is_empty()).then(|| {
            format!(
                "It had no volumes, so what it would read or change in {} is not shown.",
                volumes.join(", ")
            )
        });
        let bound = had_bound.then(|| "It had none of the sandbox's bound secrets.".to_owned());
        let memory =
            "The programs that run in the sandbox were not there, and its services had only just started.";
        [network].into_iter().chain(volumes).chain(bound).chain([memory.to_owned()]).collect()
    }
}

async fn execute(connection: &Connection, command: ExecRequest) -> Result<(proto::ExecExit, String)> {
    let seconds = command.timeout_seconds.unwrap_or(u64::MAX).clamp(1, limits::REHEARSAL_SECONDS);
    let start = proto::ExecStart {
        id: pols_api::CommandId::from_entropy(tokens::random()).to_string(),
        command: command.command,
        cwd: command.cwd.unwrap_or_default(),
        env: command.env.into_iter().collect(),
        root: command.root,
        timeout_millis: seconds * 1000,
        tty: command.tty.map(|size| proto::WindowSize { cols: size.cols.into(), rows: size.rows.into() }),
        ..Default::default()
    };
    let stdin = guest::pieces(command.stdin.unwrap_or_default().into()).map(Input::Stdin);
    let first =
        [Input::Start(start)].into_iter().chain(stdin).chain([Input::CloseStdin(proto::Empty {})]).collect();
    let (_while_open, requests) = guest::requests(first, |(): ()| Vec::new());
    let requests = requests.map(|input| proto::ExecInput { input: Some(input) });
    let (mut replies, mut output) =
        (guest::reply(connection.client().exec(requests)).await?, CappedOutput::new(OUTPUT_BYTES));
    let deadline = Instant::now() + Duration::from_secs(seconds) + guest::REPLY_TIMEOUT;
    loop {
        let reply =
            tokio::time::timeout_at(deadline.into(), replies.message()).await.map_err(|_| guest::silent())?;
        let ended =
            || Error::conflict("The command ended the fork that it ran in, as a shutdown or a reboot does.");
        match reply
            .map_err(|status| if connection.is_closed() { ended() } else { status.into() })?
            .ok_or_else(ended)?
            .output
        {
            Some(Output::Stdout(data) | Output::Stderr(data)) => output.push(&data),
            Some(Output::Exit(exit)) => return Ok((exit, output.finish().0)),
            _ => {}
        }
    }
}
