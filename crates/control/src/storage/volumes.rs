//! Named folders that outlive sandboxes and can be shared between them.

use pols_api::{
    CreateVolume, NextOperation, Person, RuntimeKind, SandboxId, Volume, VolumeAttachment, VolumeId, limits,
    text::{quoted, shortened},
};
use pols_driver::{Drivers, VolumeMount};
use pols_store as store;
use pols_store::{
    Db, Store, Transaction,
    jobs::Job,
    sandboxes::SandboxRow,
    tokens,
    volumes::{NewVolume, VolumeRow},
};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    authz::{Authz, idempotency::Idempotency, operations::Operation},
    checks::name_taken,
    usage::{quotas, quotas::Claim},
    validate,
};

#[derive(Clone)]
pub struct Volumes {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Volumes {
    /// By name.
    pub async fn list_volumes(&self, actor: &Actor) -> Result<Vec<Volume>> {
        self.authz.permit(actor, Operation::ReadVolumes).await?;
        let mut volumes = Vec::new();
        for row in store::volumes::list(&mut self.store.read(), &actor.org).await? {
            volumes.push(self.measured(actor, row).await);
        }
        Ok(volumes)
    }

    pub async fn get_volume(&self, actor: &Actor, volume: &str) -> Result<Volume> {
        self.authz.permit(actor, Operation::ReadVolumes).await?;
        Ok(self.measured(actor, find(&mut self.store.read(), actor, volume).await?).await)
    }

    /// Refused while any sandbox has the volume, running or not.
    pub async fn delete_volume(&self, actor: &Actor, volume: &str) -> Result<()> {
        self.authz.permit(actor, Operation::ReadVolumes).await?;
        let VolumeRow { id, name, owner_id, .. } = find(&mut self.store.read(), actor, volume).await?;
        let actor = &actor.with_object(&name);
        let permit = self.authz.permit_owned(actor, Operation::DeleteVolume, &owner_id).await?;
        let mut tx = self.store.begin().await?;
        let users = find(&mut tx, actor, id.as_str()).await?.sandbox_names;
        if !users.is_empty() {
            let users = shortened(&users.join(", "), 200);
            return Err(Error::conflict(format!(
                "The volume {name} is in use by {users}. Delete those sandboxes first."
            )));
        }
        store::volumes::set_ready(&mut tx, &id, false).await?;
        store::jobs::enqueue(&mut tx, &actor.org, &Job::DeleteVolume { id: id.clone() }).await?;
        permit.commit(tx, &name).await?;
        self.supervisor.jobs.until_done(&actor.org, id.as_str()).await
    }

    /// Making its disk is a job, which goes on if the caller hangs up or the server restarts.
    pub async fn create_volume(
        &self,
        actor: &Actor,
        request: CreateVolume,
        idempotency_key: Option<&str>,
    ) -> Result<Volume> {
        let permit = self.authz.permit(actor, Operation::CreateVolume).await?;
        validate::name(&request.name)?;
        let size_bytes = request.size_bytes.unwrap_or(limits::VOLUME_DEFAULT_BYTES);
        if !(limits::VOLUME_MIN_BYTES..=limits::VOLUME_MAX_BYTES).contains(&size_bytes) {
            let (min, max) = (limits::VOLUME_MIN_BYTES >> 20, limits::VOLUME_MAX_BYTES >> 30);
            return Err(Error::invalid(format!("A volume's size must be from {min} MiB to {max} GiB.")));
        }
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        let runtime = self.supervisor.images.default_runtime().await?;
        self.supervisor.drivers.of(runtime)?;
        let id = VolumeId::from_entropy(tokens::random());

        let mut tx = self.store.begin().await?;
        if let Some(earlier) = idempotency.earlier_or_claim(&mut tx, id.as_str()).await? {
            drop(tx);
            return self.when_made(actor, &earlier).await;
        }
        if store::volumes::is_name_taken(&mut tx, &actor.org, &request.name).await? {
            return Err(name_taken("volume", &request.name));
        }
        let volume = NewVolume {
            id: &id,
            org: &actor.org,
            owner: &actor.user.id,
            name: &request.name,
            size_bytes,
            runtime,
        };
        store::volumes::insert(&mut tx, volume).await?;
        quotas::check(&mut tx, &actor.org, &self.supervisor.prices, Claim::Disk).await?;
        let job = Job::CreateVolume { id: id.clone(), size_bytes, event: permit.event(&request.name) };
        store::jobs::enqueue(&mut tx, &actor.org, &job).await?;
        tx.commit().await?;
        self.when_made(actor, id.as_str()).await
    }

    async fn when_made(&self, actor: &Actor, id: &str) -> Result<Volume> {
        self.supervisor.jobs.until_done(&actor.org, id).await?;
        self.get_volume(actor, id).await
    }

    async fn measured(&self, actor: &Actor, row: VolumeRow) -> Volume {
        let measure =
            async { self.supervisor.drivers.of(row.runtime).ok()?.volume_used_bytes(&row.id).await.ok() };
        Volume {
            used_bytes: measure.await,
            runtime: row.runtime,
            can_control: Operation::DeleteVolume.check(actor, Some(&row.owner_id)).is_ok(),
            sandboxes: row.sandbox_names,
            id: row.id,
            name: row.name,
            size_bytes: row.size_bytes,
            owner: Person { id: row.owner_id, name: row.owner_name },
            created_at: row.created_at,
        }
    }
}

/// Gives a new sandbox its volumes. Only who controls a volume may, since it lets the sandbox write there.
pub(crate) async fn attach(
    tx: &mut Transaction,
    actor: &Actor,
    sandbox: &SandboxId,
    runtime: RuntimeKind,
    wanted: &[VolumeAttachment],
) -> Result<()> {
    if wanted.len() > limits::VOLUMES_PER_SANDBOX {
        return Err(Error::invalid(format!("A sandbox can have {} volumes.", limits::VOLUMES_PER_SANDBOX)));
    }
    let mut mounts: Vec<VolumeMount> = Vec::new();
    for attachment in wanted {
        let volume = find(tx, actor, &attachment.volume).await?;
        Operation::AttachVolume.check(actor, Some(&volume.owner_id))?;
        if volume.runtime != runtime {
            return Err(Error::conflict(format!(
                "The volume {} was made for the {} runtime, and this sandbox is for {runtime}. Make a new volume, \
                 and copy the files over.",
                volume.name, volume.runtime
            )));
        }
        if mounts.iter().any(|mount| mount.volume == volume.id) {
            return Err(Error::invalid(format!("The volume {} is given twice. Give it once.", volume.name)));
        }
        let path =
            attachment.path.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(&attachment.path);
        mounts.push(VolumeMount { volume: volume.id, guest_path: path.to_owned() });
    }
    pols_driver::bounds::volume_mounts(&mounts)?;
    for mount in mounts {
        store::volumes::attach(tx, sandbox, &mount.volume, &mount.guest_path).await?;
    }
    Ok(())
}

/// A volume belongs to the user and starts empty, so there it would break the sandbox or hand out root.
pub(crate) fn check_hides_no_system(path: &str) -> Result<()> {
    /// Refused at these and beneath them.
    const SYSTEM: [&str; 19] = [
        "/bin",
        "/boot",
        "/etc",
        "/lib",
        "/lib32",
        "/lib64",
        "/sbin",
        "/usr/bin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/libexec",
        "/usr/local/libexec",
        "/usr/sbin",
        "/var/lib/containerd",
        "/var/lib/dpkg",
        "/var/lib/pols",
        "/var/lib/systemd",
        "/var/lock",
        "/var/run",
    ];
    /// Refused at these, like the folders above all of them.
    const SHARED: [&str; 8] = [
        "/home",
        "/root",
        "/tmp",
        "/tmp/.X11-unix",
        "/usr/local/bin",
        "/usr/local/lib",
        "/usr/share",
        "/var/lib/docker",
    ];
    let path = std::path::Path::new(path);
    let hides = |folder: &&str| path.is_absolute() && std::path::Path::new(folder).starts_with(path);
    if SYSTEM.iter().any(|folder| path.starts_with(folder)) || SYSTEM.iter().chain(&SHARED).any(hides) {
        return Err(Error::invalid(format!(
            "A volume at {} would hide the system's own files. Give a path such as /mnt/data.",
            quoted(&path.to_string_lossy())
        )));
    }
    Ok(())
}

/// Refuses to let a sandbox start while one that it cannot share a volume with has it.
pub(crate) async fn check_free(tx: &mut Transaction, drivers: &Drivers, sandbox: &SandboxRow) -> Result<()> {
    let runtime = sandbox.runtime;
    if sandbox.volumes.is_empty() || drivers.capabilities(runtime)?.shares_volumes {
        return Ok(());
    }
    store::volumes::in_use_elsewhere(tx, &sandbox.id).await?.map_or(Ok(()), |(volume, holder)| {
        Err(Error::conflict(format!(
            "The volume {volume} is in use by {holder}. On the {runtime} runtime only one running sandbox can have \
             a volume, since two kernels would corrupt it. Stop {holder} first."
        )))
    })
}

async fn find(db: &mut Db, actor: &Actor, id_or_name: &str) -> Result<VolumeRow> {
    store::volumes::find(db, &actor.org, id_or_name).await?.ok_or_else(|| {
        Error::not_found(format!("There is no volume {}. Check the name.", quoted(id_or_name)))
            .next(NextOperation::ListVolumes)
    })
}
