//! Admitting a new sandbox: from an image or a template. A fork comes here too.

use pols_api::{
    Change, CreateSandbox, EPHEMERAL_IDLE_SECONDS, EgressPolicy, EventType, ImageStatus, Labels, OrgId,
    Origin, OriginKind, Resources, RuntimeKind, Sandbox, SandboxId, ScreenSize, Template, VolumeAttachment,
    text::size_in_words,
};
use pols_store as store;
use pols_store::{
    Transaction,
    events::NewEvent,
    sandboxes::{NewSandbox, Variables},
    spares::Spare,
    tokens,
};

use crate::{
    Actor, Error, Result,
    admission::{Claim, check_capacity, check_quota, check_volumes_are_free},
    authz::{idempotency::Idempotency, operations::Operation, permit::Permit},
    checks::name_taken,
    sandboxes::{lifecycle::Sandboxes, names},
    storage::{templates, volumes},
    validate,
    vault::attach::attach_secrets,
};

/// Everything that a new sandbox's row is made from.
pub(super) struct SandboxSpec {
    pub name: Option<String>,
    pub labels: Labels,
    pub resources: Resources,
    pub screen: ScreenSize,
    pub runtime: RuntimeKind,
    pub variables: Variables,
    pub image: String,
    pub egress: EgressPolicy,
    pub origin: Option<Origin>,
    pub volumes: Vec<VolumeAttachment>,
    /// For a fork, the ids of its source's vault entries.
    pub inherited_secrets: Vec<String>,
    /// By name or id.
    pub secrets: Vec<String>,
    pub idle_pause_seconds: Option<u32>,
    pub idle_stop_seconds: Option<u32>,
    pub max_life_seconds: Option<u32>,
    pub ephemeral: bool,
    pub no_root: bool,
    pub automatic_checkpoints: bool,
    pub spare: Option<Spare>,
}

pub(crate) enum Creation {
    /// The id of what an earlier request with the same idempotency key made.
    Earlier(String),
    /// It exists once the transaction has committed.
    New(Transaction, Box<Sandbox>),
}

impl Sandboxes {
    pub async fn create_sandbox(
        &self,
        actor: &Actor,
        request: CreateSandbox,
        idempotency_key: Option<&str>,
    ) -> Result<Sandbox> {
        let mut permit = self.authz.permit(actor, Operation::CreateSandbox).await?;
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        match self.begin_creation(&mut permit, request, idempotency).await? {
            Creation::Earlier(id) => self.get_sandbox(actor, &id).await,
            Creation::New(tx, sandbox) => permit.commit_recorded(tx).await.map(|()| *sandbox),
        }
    }

    pub(crate) async fn begin_creation(
        &self,
        permit: &mut Permit<'_>,
        request: CreateSandbox,
        idempotency: Idempotency<'_>,
    ) -> Result<Creation> {
        let actor = permit.actor;
        if request.template.is_some() && request.image.is_some() {
            return Err(Error::invalid(
                "A template already has its image. Give a template or an image, not both.",
            ));
        }
        validate::env(&request.env)?;
        validate::labels(&request.labels)?;
        volumes::check_paths(&request.volumes, request.no_root)?;
        let CreateSandbox { size, cpus, memory_bytes, disk_bytes, .. } = request;
        let on_top_of = |base| validate::resources(base, cpus, memory_bytes, disk_bytes);
        let resources = on_top_of(size.unwrap_or_default().resources())?;
        let (images, host) = (&self.supervisor.images, &self.supervisor.drivers.host);
        let find_image = async {
            let name = images.obtainable(request.image.as_deref()).await?;
            let status = host.image_status(&name).await;
            Ok::<_, Error>((name, status))
        };
        let (capacity, runtime, image, egress) = tokio::join!(
            host.capacity(),
            images.default_runtime(),
            find_image,
            self.egress.policy_for_new_sandbox(&actor.org, request.egress)
        );
        let (image, image_status) = image?;
        let mut spec = SandboxSpec {
            name: request.name,
            labels: request.labels,
            resources,
            screen: validate::screen(request.screen.unwrap_or_default())?,
            runtime: runtime?,
            variables: request.env,
            image,
            egress: egress?,
            origin: None,
            volumes: request.volumes,
            inherited_secrets: Vec::new(),
            secrets: request.secrets,
            idle_pause_seconds: validate::timer("idle_pause_seconds", request.idle_pause_seconds)?,
            idle_stop_seconds: validate::timer("idle_stop_seconds", request.idle_stop_seconds)?,
            max_life_seconds: validate::timer("max_life_seconds", request.max_life_seconds)?,
            ephemeral: request.ephemeral,
            no_root: request.no_root,
            automatic_checkpoints: request.automatic_checkpoints.unwrap_or(true),
            spare: None,
        };
        if spec.ephemeral && spec.max_life_seconds.is_none() {
            spec.idle_stop_seconds.get_or_insert(EPHEMERAL_IDLE_SECONDS);
        }

        let mut tx = self.store.begin().await?;
        // These three are fixed when a machine boots.
        let fits_a_spare = request.template.is_none() && spec.volumes.is_empty() && !spec.no_root;
        let pooled_size = resources.size().filter(|size| fits_a_spare && size.resources() == resources);
        if let (Some(size), Ok(ImageStatus::Ready { digest })) = (pooled_size, image_status) {
            spec.spare = store::spares::claim(&mut tx, spec.runtime, size, &digest).await?;
        }
        let id = match &spec.spare {
            Some(spare) => spare.id.clone(),
            None => SandboxId::from_entropy(tokens::random()),
        };
        if let Some(earlier) = idempotency.earlier_or_claim(&mut tx, id.as_str()).await? {
            return Ok(Creation::Earlier(earlier));
        }
        if let Some(template) = &request.template {
            let template = templates::find(&mut tx, actor, template).await?;
            let other_size = size.filter(|size| Some(*size) != template.resources().size());
            spec.resources = on_top_of(other_size.map_or(template.resources(), |size| size.resources()))?;
            check_holds_template(spec.resources, &template)?;
            (spec.image, spec.runtime) = (template.image, template.runtime);
            spec.origin = Some(Origin {
                kind: OriginKind::Template,
                id: template.id.to_string(),
                name: template.name,
                checkpoint: None,
            });
        }
        check_capacity(&self.supervisor.drivers, &capacity?, spec.runtime)?;
        let sandbox = self.admit(permit, &mut tx, id, spec).await?;
        Ok(Creation::New(tx, sandbox.into()))
    }

    /// Stores the sandbox and its event.
    pub(super) async fn admit(
        &self,
        permit: &mut Permit<'_>,
        tx: &mut Transaction,
        id: SandboxId,
        spec: SandboxSpec,
    ) -> Result<Sandbox> {
        let (actor, origin) = (permit.actor, spec.origin.as_ref());

        spec.name.as_deref().map(validate::name).transpose()?;
        let name = free_name(tx, &actor.org, spec.name).await?;
        let new = NewSandbox {
            id: &id,
            org: &actor.org,
            owner: &actor.user.id,
            key: actor.binding_key(),
            name: &name,
            labels: &spec.labels,
            resources: spec.resources,
            screen: spec.screen,
            runtime: spec.runtime,
            variables: &spec.variables,
            image: &spec.image,
            egress: &spec.egress,
            origin,
            idle_pause_seconds: spec.idle_pause_seconds,
            idle_stop_seconds: spec.idle_stop_seconds,
            max_life_seconds: spec.max_life_seconds,
            ephemeral: spec.ephemeral,
            no_root: spec.no_root,
            automatic_checkpoints: spec.automatic_checkpoints,
            spare_digest: spec.spare.as_ref().map(|spare| spare.image_digest.as_str()),
        };
        store::sandboxes::insert(tx, new).await?;
        let mut row = store::sandboxes::get(tx, &id).await?;
        if !(spec.volumes.is_empty() && spec.inherited_secrets.is_empty() && spec.secrets.is_empty()) {
            volumes::attach(tx, actor, &row, &[], &spec.volumes).await?;
            let secrets = (&spec.inherited_secrets[..], &spec.secrets[..]);
            attach_secrets(&self.store, tx, actor, &row, secrets, &spec.variables).await?;
            row = store::sandboxes::get(tx, &id).await?;
        }
        check_quota(tx, &actor.org, &self.supervisor.prices, Claim::NewSandbox).await?;
        check_volumes_are_free(tx, &self.supervisor.drivers, &row).await?;
        let sandbox = Sandbox::from(row);
        let source = origin.map_or(&spec.image, |origin| &origin.name);
        if !sandbox.secrets.is_empty() {
            let attached =
                NewEvent::new(&actor.org, Some(&id), EventType::VaultUse, &sandbox.secrets.join(", "));
            store::events::insert(tx, &attached.by(actor)).await?;
        }
        permit.sandbox = Some(id);
        let at = origin
            .and_then(|origin| origin.checkpoint.as_ref())
            .map(|id| format!(" at {id}"))
            .unwrap_or_default();
        store::events::insert(tx, &permit.event(&format!("{name} ({}) from {source}{at}", spec.resources)))
            .await?;
        tx.publish(&actor.org, Change::Sandbox { id: sandbox.id.clone() });
        Ok(sandbox)
    }
}

fn check_holds_template(resources: Resources, template: &Template) -> Result<()> {
    if resources.disk_bytes >= template.disk_bytes {
        return Ok(());
    }
    let (needed, given) = (size_in_words(template.disk_bytes), size_in_words(resources.disk_bytes));
    let fitting = pols_api::Size::ALL.iter().find(|size| size.resources().disk_bytes >= template.disk_bytes);
    let named = fitting.map(|size| format!("the size {size} or larger, or ")).unwrap_or_default();
    Err(Error::invalid(format!(
        "The template {} has a {needed} disk, and this size has {given}. Choose {named}a disk of {needed} or more.",
        template.name
    )))
}

async fn free_name(tx: &mut Transaction, org: &OrgId, wanted: Option<String>) -> Result<String> {
    const TRIES: usize = 20;
    let mut name = wanted.clone().unwrap_or_else(|| names::invent(false));
    for tried in 0..TRIES {
        if store::sandboxes::find(tx, org, &name).await?.is_none() {
            return Ok(name);
        }
        if wanted.is_some() {
            break;
        }
        name = names::invent(tried > 2);
    }
    Err(name_taken("sandbox", &name))
}
