//! Forks: one or many, of a sandbox's disk as it is or of a checkpoint.

use std::time::Duration;

use pols_api::{ForkMany, ForkSandbox, Origin, OriginKind, Sandbox, SandboxId, limits};
use pols_store as store;
use pols_store::{Transaction, sandboxes::SandboxRow, tokens};
use serde::Serialize;

use crate::{
    Actor, Error, Result,
    admission::check_capacity,
    authz::{idempotency::Idempotency, operations::Operation},
    checks::{copyable, find_checkpoint},
    sandboxes::{create::SandboxSpec, lifecycle::Sandboxes},
    validate,
};

/// A copy takes a moment, unless its source is in the middle of stopping.
const COPY_TIMEOUT: Duration = Duration::from_secs(60);

impl Sandboxes {
    /// The fork has its source's disk, labels, size, screen, environment, secrets, volumes, services, egress policy and
    /// limits. This returns once the disk is copied, so nothing that the source writes afterwards is in it.
    pub async fn fork_sandbox(
        &self,
        actor: &Actor,
        source: &str,
        request: ForkSandbox,
        idempotency_key: Option<&str>,
    ) -> Result<Sandbox> {
        let mut forks = self
            .fork(actor, source, &request, vec![request.name.clone()], (idempotency_key, &request))
            .await?;
        forks.pop().ok_or_else(|| Error::internal("no fork was made"))
    }

    pub async fn fork_many(
        &self,
        actor: &Actor,
        source: &str,
        request: ForkMany,
        idempotency_key: Option<&str>,
    ) -> Result<Vec<Sandbox>> {
        self.authz.check_rights_on(actor, Operation::ForkSandbox, source).await?;
        if !(1..=limits::FORKS_PER_CALL).contains(&request.count) {
            return Err(Error::invalid(format!("count must be from 1 to {}.", limits::FORKS_PER_CALL)));
        }
        let name = |number: u32| request.fork.name.as_ref().map(|name| format!("{name}-{number}"));
        let names = (1..=request.count).map(name).collect();
        self.fork(actor, source, &request.fork, names, (idempotency_key, &request)).await
    }

    /// Makes one for each of `names`, all or none.
    pub(crate) async fn fork(
        &self,
        actor: &Actor,
        source: &str,
        request: &ForkSandbox,
        names: Vec<Option<String>>,
        (idempotency_key, whole_request): (Option<&str>, &(impl Serialize + Sync)),
    ) -> Result<Vec<Sandbox>> {
        let (mut permit, source) = self.authz.permit_on(actor, Operation::ForkSandbox, source).await?;
        let idempotency = Idempotency::new(actor, idempotency_key, &(&source.id, whole_request))?;
        let capacity = self.supervisor.drivers.host.capacity().await;
        let mut checkpoint = request.checkpoint.clone();
        if checkpoint.is_none() && names.len() > 1 {
            // Otherwise each would hold another moment.
            checkpoint = Some(
                self.supervisor.checkpoints.lock(&source.id).await.take_automatic().await?.id.to_string(),
            );
        }

        let mut tx = self.store.begin().await?;
        let ids: Vec<SandboxId> = names.iter().map(|_| SandboxId::from_entropy(tokens::random())).collect();
        let listed = ids.iter().map(SandboxId::as_str).collect::<Vec<_>>().join(",");
        if let Some(earlier) = idempotency.earlier_or_claim(&mut tx, &listed).await? {
            drop(tx);
            return self.when_copied(actor, &earlier).await;
        }
        check_capacity(&self.supervisor.drivers, &capacity?, source.runtime)?;
        let source = copyable(&mut tx, &source.id).await?;
        let checkpoint = match &checkpoint {
            Some(checkpoint) => Some(find_checkpoint(&mut tx, &source, checkpoint).await?.id),
            None => None,
        };
        let origin = Origin {
            kind: OriginKind::Fork,
            id: source.id.to_string(),
            name: source.name.clone(),
            checkpoint,
        };
        for (id, name) in ids.into_iter().zip(names) {
            let spec = self.spec_of_fork(&mut tx, &source, request).await?;
            self.admit(&mut permit, &mut tx, id, SandboxSpec { name, origin: Some(origin.clone()), ..spec })
                .await?;
        }
        permit.commit_recorded(tx).await?;
        self.when_copied(actor, &listed).await
    }

    /// All but the disk is as the source has it now, also for a fork of a checkpoint.
    async fn spec_of_fork(
        &self,
        tx: &mut Transaction,
        source: &SandboxRow,
        request: &ForkSandbox,
    ) -> Result<SandboxSpec> {
        Ok(SandboxSpec {
            name: None,
            labels: validate::changed_labels(&source.labels, &[], &request.labels)?,
            resources: source.resources,
            screen: source.screen,
            runtime: source.runtime,
            volumes: source.attachments(),
            inherited_secrets: store::vault::attached_ids(tx, &source.id).await?,
            secrets: request.secrets.clone(),
            variables: source.variables(&self.store)?,
            image: source.image.clone(),
            egress: source.egress.clone(),
            origin: None,
            idle_pause_seconds: source.idle_pause_seconds,
            idle_stop_seconds: source.idle_stop_seconds,
            max_life_seconds: source.max_life_seconds,
            // A fork is the way to keep what an ephemeral sandbox holds.
            ephemeral: false,
            no_root: source.no_root,
            automatic_checkpoints: source.automatic_checkpoints,
            spare: None,
        })
    }

    /// `ids` are separated by commas.
    async fn when_copied(&self, actor: &Actor, ids: &str) -> Result<Vec<Sandbox>> {
        let (deadline, mut forks) = (std::time::Instant::now() + COPY_TIMEOUT, Vec::new());
        for id in ids.split(',') {
            let wait = deadline.saturating_duration_since(std::time::Instant::now());
            forks.push(
                self.wait_until(actor, id, wait, |row| row.disk_made || row.status.is_settled()).await?,
            );
        }
        Ok(forks)
    }
}
