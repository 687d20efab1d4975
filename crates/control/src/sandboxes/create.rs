//! Admitting a new sandbox: from an image, from a template, or as a fork.

use std::time::Duration;

use pols_api::{
    CreateSandbox, DesiredState, EPHEMERAL_IDLE_SECONDS, EgressPolicy, ErrorCode, ForkSandbox, ImageStatus,
    OrgId, Origin, OriginKind, RuntimeKind, Sandbox, SandboxId, Size, Status, Timestamp, VolumeAttachment,
};

use super::{Variables, copyable, find, load, names, seal_variables};
use crate::{
    Actor, Control, Error, Result,
    access::{Operation, Permit},
    idempotency::Idempotency,
    masking::remembered,
    secrets,
    storage::{templates, volumes},
    store::Transaction,
    team::quotas::{self, Claim},
    timeline::Entry,
    validate, vault,
    warm_pool::{self, Spare},
};

/// A copy takes a moment, unless its source is in the middle of stopping.
const COPY_PATIENCE: Duration = Duration::from_secs(60);
/// The user owns a volume. One that lay over system files, or that a symlink could lead there, would give root.
const NO_ROOT_VOLUME_FOLDER: &str = "/mnt/";

/// Everything that a new sandbox's row is made from.
struct Blueprint {
    name: Option<String>,
    size: Size,
    runtime: RuntimeKind,
    variables: Variables,
    image: String,
    egress: EgressPolicy,
    origin: Option<Origin>,
    volumes: Vec<VolumeAttachment>,
    /// The ids of a fork's source's.
    inherited_secrets: Vec<String>,
    /// By name or id.
    secrets: Vec<String>,
    idle_stop_seconds: Option<u32>,
    max_life_seconds: Option<u32>,
    ephemeral: bool,
    no_root: bool,
    spare: Option<Spare>,
}

impl Control {
    pub async fn create_sandbox(
        &self,
        actor: &Actor,
        request: CreateSandbox,
        idempotency_key: Option<&str>,
    ) -> Result<Sandbox> {
        let permit = self.permit(actor, Operation::CreateSandbox)?;
        if request.template.is_some() && request.image.is_some() {
            return Err(Error::invalid(
                "A template already has its image. Give a template or an image, not both.",
            ));
        }
        validate::env(&request.env)?;
        if request.no_root && !request.volumes.iter().all(|at| at.path.starts_with(NO_ROOT_VOLUME_FOLDER)) {
            return Err(Error::invalid(format!(
                "A sandbox without root takes volumes only beneath /mnt. Give a path such as \
                 {NO_ROOT_VOLUME_FOLDER}data."
            )));
        }
        request.volumes.iter().try_for_each(|at| volumes::check_hides_no_system(&at.path))?;
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        let mut blueprint = Blueprint {
            name: request.name,
            size: request.size.unwrap_or_default(),
            runtime: self.default_runtime().await?,
            variables: request.env,
            image: self.obtainable_image(request.image.as_deref()).await?,
            egress: self.policy_for_new_sandbox(&actor.org, request.egress).await?,
            origin: None,
            volumes: request.volumes,
            inherited_secrets: Vec::new(),
            secrets: request.secrets,
            idle_stop_seconds: validate::timer("idle_stop_seconds", request.idle_stop_seconds)?,
            max_life_seconds: validate::timer("max_life_seconds", request.max_life_seconds)?,
            ephemeral: request.ephemeral,
            no_root: request.no_root,
            spare: None,
        };
        if blueprint.ephemeral && blueprint.max_life_seconds.is_none() {
            blueprint.idle_stop_seconds.get_or_insert(EPHEMERAL_IDLE_SECONDS);
        }
        let (room, image) = tokio::join!(self.room(), self.runtimes.host.image_status(&blueprint.image));

        let mut transaction = self.store.begin().await?;
        // These three are fixed when a machine boots.
        let fits_a_spare = request.template.is_none() && blueprint.volumes.is_empty() && !blueprint.no_root;
        if fits_a_spare && let Ok(ImageStatus::Ready { digest }) = image {
            blueprint.spare =
                warm_pool::claim(&mut transaction, blueprint.runtime, blueprint.size, &digest).await?;
        }
        let id = match &blueprint.spare {
            Some(spare) => spare.id.clone(),
            None => SandboxId::from_entropy(secrets::random()?),
        };
        if let Some(earlier) = idempotency.earlier_or_claim(&mut transaction, id.as_str()).await? {
            return self.get_sandbox(actor, &earlier).await;
        }
        if let Some(template) = &request.template {
            let template = templates::find(&mut *transaction, actor, template).await?;
            blueprint.size = request.size.unwrap_or(template.size);
            if blueprint.size.disk_bytes() < template.disk_bytes {
                return Err(Error::invalid(format!(
                    "The template {} has a {} GiB disk, and size {} has {} GiB. Choose {} or larger.",
                    template.name,
                    template.disk_bytes >> 30,
                    blueprint.size,
                    blueprint.size.disk_bytes() >> 30,
                    template.size
                )));
            }
            (blueprint.image, blueprint.runtime) = (template.image, template.runtime);
            blueprint.origin =
                Some(Origin { kind: OriginKind::Template, id: template.id.to_string(), name: template.name });
        }
        room?.check(blueprint.runtime)?;
        self.admit(permit, transaction, id, blueprint).await
    }

    /// The fork has its source's disk, size, environment, secrets, volumes, egress policy and limits. This returns once the
    /// disk is copied, so nothing that the source writes afterwards is in it.
    pub async fn fork_sandbox(
        &self,
        actor: &Actor,
        source: &str,
        request: ForkSandbox,
        idempotency_key: Option<&str>,
    ) -> Result<Sandbox> {
        let (permit, source) = self.permit_on(actor, Operation::ForkSandbox, source).await?;
        let idempotency = Idempotency::new(actor, idempotency_key, &(&source.id, &request))?;
        let room = self.room().await;

        let mut transaction = self.store.begin().await?;
        let id = SandboxId::from_entropy(secrets::random()?);
        if let Some(earlier) = idempotency.earlier_or_claim(&mut transaction, id.as_str()).await? {
            return self.get_sandbox(actor, &earlier).await;
        }
        room?.check(source.runtime)?;
        let source = copyable(&mut transaction, &source.id).await?;
        let blueprint = Blueprint {
            name: request.name,
            size: source.size,
            runtime: source.runtime,
            volumes: source.volumes(),
            inherited_secrets: vault::attached_ids(&mut transaction, &source.id).await?,
            secrets: request.secrets,
            variables: source.variables(&self.keyring)?,
            image: source.image,
            egress: source.egress,
            origin: Some(Origin { kind: OriginKind::Fork, id: source.id.to_string(), name: source.name }),
            idle_stop_seconds: source.idle_stop_seconds,
            max_life_seconds: source.max_life_seconds,
            // A fork is the way to keep what an ephemeral sandbox holds.
            ephemeral: false,
            no_root: source.no_root,
            spare: None,
        };
        let fork = self.admit(permit, transaction, id, blueprint).await?;
        self.wait_for_status(actor, fork, COPY_PATIENCE, |status| status != Status::Creating).await
    }

    async fn admit(
        &self,
        mut permit: Permit<'_>,
        mut transaction: Transaction,
        id: SandboxId,
        blueprint: Blueprint,
    ) -> Result<Sandbox> {
        let (actor, origin) = (permit.actor, blueprint.origin.as_ref());
        self.runtimes.of(blueprint.runtime)?;
        blueprint.name.as_deref().map(validate::name).transpose()?;
        let name = free_name(&mut transaction, &actor.org, blueprint.name).await?;
        sqlx::query(
            "INSERT INTO sandboxes (id, org_id, owner_id, name, size, runtime, sealed_env, image, origin_kind,
                                    origin_id, origin_name, idle_stop_seconds, max_life_seconds, disk_made, status,
                                    desired_state, created_at, status_changed_at, egress, ephemeral, no_root,
                                    image_digest)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $20 IS NOT NULL, $14, $15, $16, $16, $17,
                     $18, $19, $20)",
        )
        .bind(id.as_str())
        .bind(actor.org.as_str())
        .bind(actor.user.id.as_str())
        .bind(&name)
        .bind(blueprint.size.as_str())
        .bind(blueprint.runtime.as_str())
        .bind(seal_variables(&self.keyring, &id, &blueprint.variables)?)
        .bind(&blueprint.image)
        .bind(origin.map(|origin| origin.kind.as_str()))
        .bind(origin.map(|origin| &origin.id))
        .bind(origin.map(|origin| &origin.name))
        .bind(blueprint.idle_stop_seconds)
        .bind(blueprint.max_life_seconds)
        .bind(Status::Creating.as_str())
        .bind(DesiredState::Running.as_str())
        .bind(Timestamp::now().millis())
        .bind(blueprint.egress.to_string())
        .bind(blueprint.ephemeral)
        .bind(blueprint.no_root)
        .bind(blueprint.spare.as_ref().map(|spare| &spare.image_digest))
        .execute(&mut *transaction)
        .await?;
        volumes::attach(&mut transaction, actor, &id, blueprint.runtime, &blueprint.volumes).await?;
        let secrets = (&blueprint.inherited_secrets[..], &blueprint.secrets[..]);
        self.attach_secrets(&mut transaction, actor, &id, secrets, &blueprint.variables).await?;
        if let Some(origin) = origin {
            remembered::copy(&mut transaction, &origin.id, id.as_str()).await?;
        }
        quotas::check(&mut transaction, &actor.org, &self.prices, Claim::NewSandbox).await?;
        let sandbox = Sandbox::from(load(&mut *transaction, &id).await?);
        let source = origin.map_or(&blueprint.image, |origin| &origin.name);
        if !sandbox.secrets.is_empty() {
            let attached = Entry::new(&actor.org, Some(&id), "vault.use", &sandbox.secrets.join(", "));
            attached.by(actor).insert(&mut transaction).await?;
        }
        permit.sandbox = Some(id);
        permit.commit(transaction, &format!("{name} ({}) from {source}", blueprint.size)).await?;
        if blueprint.spare.is_some() {
            self.warm_pool.look_again();
        }
        Ok(sandbox)
    }
}

async fn free_name(transaction: &mut Transaction, org: &OrgId, wanted: Option<String>) -> Result<String> {
    const TRIES: usize = 20;
    let mut name = wanted.clone().map_or_else(|| names::invent(false), Ok)?;
    for tried in 0..TRIES {
        if find(&mut **transaction, org, &name).await?.is_none() {
            return Ok(name);
        }
        if wanted.is_some() {
            break;
        }
        name = names::invent(tried > 2)?;
    }
    Err(Error::new(
        ErrorCode::NameTaken,
        format!("A sandbox named {name} already exists. Choose another name, or delete it first."),
    ))
}
