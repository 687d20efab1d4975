//! Named folders that outlive sandboxes and can be shared between them.

use pols_api::{
    CreateVolume, LabelQuery, NextOperation, Person, UpdateVolume, Volume, VolumeAttachment, VolumeId,
    labels_in_words, limits,
    text::{quoted, shortened},
};
use pols_driver::VolumeMount;
use pols_store as store;
use pols_store::{
    Db, Store, Transaction,
    jobs::Job,
    sandboxes::{Mount, SandboxRow},
    tokens,
    volumes::{NewVolume, VolumeRow},
};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    admission::{Claim, check_quota},
    authz::{Authz, idempotency::Idempotency, operations::Operation},
    checks::name_taken,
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
    pub async fn list_volumes(&self, actor: &Actor, query: LabelQuery) -> Result<Vec<Volume>> {
        self.authz.permit(actor, Operation::ReadVolumes).await?;
        let mut volumes = Vec::new();
        for row in store::volumes::list(&mut self.store.read(), &actor.org).await? {
            if query.admits(&row.labels) {
                volumes.push(self.measured(actor, row).await);
            }
        }
        Ok(volumes)
    }

    pub async fn get_volume(&self, actor: &Actor, volume: &str) -> Result<Volume> {
        self.authz.permit(actor, Operation::ReadVolumes).await?;
        Ok(self.measured(actor, find(&mut self.store.read(), actor, volume).await?).await)
    }

    pub async fn update_volume(&self, actor: &Actor, volume: &str, request: UpdateVolume) -> Result<Volume> {
        let (actor, row) = self.acting_on(actor, volume).await?;
        let permit = self.authz.permit_owned(&actor, Operation::UpdateVolume, &row.owner_id).await?;
        let mut tx = self.store.begin().await?;
        let row = find(&mut tx, &actor, row.id.as_str()).await?;
        let labels = validate::changed_labels(&row.labels, &request.remove_labels, &request.labels)?;
        store::volumes::set_labels(&mut tx, &row.id, &labels).await?;
        permit.commit(tx, &format!("{} (labels: {})", row.name, labels_in_words(&labels))).await?;
        Ok(self.measured(&actor, VolumeRow { labels, ..row }).await)
    }

    /// Names the volume for whoever must approve the call.
    async fn acting_on(&self, actor: &Actor, volume: &str) -> Result<(Actor, VolumeRow)> {
        self.authz.permit(actor, Operation::ReadVolumes).await?;
        let row = find(&mut self.store.read(), actor, volume).await?;
        Ok((actor.with_object(&row.name), row))
    }

    /// Refused while any sandbox has the volume, running or not.
    pub async fn delete_volume(&self, actor: &Actor, volume: &str) -> Result<()> {
        let (actor, VolumeRow { id, name, owner_id, .. }) = self.acting_on(actor, volume).await?;
        let actor = &actor;
        let permit = self.authz.permit_owned(actor, Operation::DeleteVolume, &owner_id).await?;
        let mut tx = self.store.begin().await?;
        let users = find(&mut tx, actor, id.as_str()).await?.sandbox_names;
        if !users.is_empty() {
            let users = shortened(&users.join(", "), 200);
            return Err(Error::conflict(format!(
                "The volume {name} is in use by {users}. Delete those sandboxes first, or detach it and stop them."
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
        validate::labels(&request.labels)?;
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
            labels: &request.labels,
            size_bytes,
            runtime,
        };
        store::volumes::insert(&mut tx, volume).await?;
        check_quota(&mut tx, &actor.org, &self.supervisor.prices, Claim::Disk).await?;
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
            labels: row.labels,
            size_bytes: row.size_bytes,
            owner: Person { id: row.owner_id, name: row.owner_name },
            created_at: row.created_at,
        }
    }
}

/// Refuses a path at which a volume would break the sandbox or hand out root.
pub(crate) fn check_paths(wanted: &[VolumeAttachment], no_root: bool) -> Result<()> {
    /// The user owns a volume. One that lay over system files, or that a symlink could lead there, would give root.
    const NO_ROOT_FOLDER: &str = "/mnt/";
    if no_root && !wanted.iter().all(|at| at.path.starts_with(NO_ROOT_FOLDER)) {
        return Err(Error::invalid(format!(
            "A sandbox without root takes volumes only beneath /mnt. Give a path such as {NO_ROOT_FOLDER}data."
        )));
    }
    wanted.iter().try_for_each(|at| check_hides_no_system(&at.path))
}

/// Gives a sandbox the `wanted` volumes and, of those that it has, the `kept` ones. Only who controls a volume
/// may attach it, since that lets the sandbox write there.
pub(crate) async fn attach(
    tx: &mut Transaction,
    actor: &Actor,
    sandbox: &SandboxRow,
    kept: &[Mount],
    wanted: &[VolumeAttachment],
) -> Result<()> {
    let too_many = || Error::invalid(format!("A sandbox can have {} volumes.", limits::VOLUMES_PER_SANDBOX));
    if wanted.len() > limits::VOLUMES_PER_SANDBOX {
        return Err(too_many());
    }
    let (mut mounts, runtime) = (Vec::<VolumeMount>::new(), sandbox.runtime);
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
    for Mount { id, path, .. } in kept {
        if mounts.iter().all(|moved| moved.volume != *id) {
            mounts.push(VolumeMount { volume: id.clone(), guest_path: path.clone() });
        }
    }
    if mounts.len() > limits::VOLUMES_PER_SANDBOX {
        return Err(too_many());
    }
    pols_driver::bounds::volume_mounts(&mounts)?;
    store::volumes::detach_all(tx, &sandbox.id).await?;
    for mount in mounts {
        store::volumes::attach(tx, &sandbox.id, &mount.volume, &mount.guest_path).await?;
    }
    Ok(())
}

/// A volume belongs to the user and starts empty, so there it would break the sandbox or hand out root.
fn check_hides_no_system(path: &str) -> Result<()> {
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

async fn find(db: &mut Db, actor: &Actor, id_or_name: &str) -> Result<VolumeRow> {
    store::volumes::find(db, &actor.org, id_or_name).await?.ok_or_else(|| {
        Error::not_found(format!("There is no volume {}. Check the name.", quoted(id_or_name)))
            .next(NextOperation::ListVolumes)
    })
}
