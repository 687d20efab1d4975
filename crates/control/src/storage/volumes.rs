//! Named folders that outlive sandboxes and can be shared between them.

use pols_api::{
    CreateVolume, Person, RuntimeKind, SandboxId, Timestamp, UserId, Volume, VolumeAttachment, VolumeId,
    limits,
};
use pols_runtime::VolumeMount;
use sqlx::{AssertSqlSafe, FromRow, SqliteExecutor};

use super::{Stored, check_name_is_free};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    idempotency::Idempotency,
    secrets,
    store::{Transaction, signed},
    team::quotas::{self, Claim},
    validate::{self, quoted},
};

const SELECT: &str = "
    SELECT v.*, u.name AS owner_name,
           (SELECT string_agg(s.name, ',') FROM attachments a JOIN sandboxes s ON s.id = a.sandbox_id
            WHERE a.volume_id = v.id) AS sandbox_names
    FROM volumes v JOIN users u ON u.id = v.owner_id WHERE v.org_id = $1 AND v.ready";

#[derive(FromRow)]
struct VolumeRow {
    #[sqlx(try_from = "String")]
    id: VolumeId,
    name: String,
    size_bytes: u64,
    #[sqlx(try_from = "String")]
    runtime: RuntimeKind,
    sandbox_names: Option<String>,
    #[sqlx(try_from = "String")]
    owner_id: UserId,
    owner_name: String,
    #[sqlx(try_from = "i64")]
    created_at: Timestamp,
}

impl Control {
    /// By name.
    pub async fn list_volumes(&self, actor: &Actor) -> Result<Vec<Volume>> {
        self.permit(actor, Operation::ReadVolumes)?;
        let query =
            sqlx::query_as(AssertSqlSafe(format!("{SELECT} ORDER BY v.name"))).bind(actor.org.as_str());
        let mut volumes = Vec::new();
        for row in query.fetch_all(self.store.read()).await? {
            volumes.push(self.measured(actor, row).await);
        }
        Ok(volumes)
    }

    pub async fn get_volume(&self, actor: &Actor, volume: &str) -> Result<Volume> {
        self.permit(actor, Operation::ReadVolumes)?;
        Ok(self.measured(actor, find(self.store.read(), actor, volume).await?).await)
    }

    pub async fn create_volume(
        &self,
        actor: &Actor,
        request: CreateVolume,
        idempotency_key: Option<&str>,
    ) -> Result<Volume> {
        let key = idempotency_key.map(str::to_owned);
        self.detached(actor, async move |control, actor| {
            control.make_volume(&actor, request, key.as_deref()).await
        })
        .await
    }

    /// Refused while any sandbox has the volume, running or not.
    pub async fn delete_volume(&self, actor: &Actor, volume: &str) -> Result<()> {
        self.permit(actor, Operation::ReadVolumes)?;
        let volume = volume.to_owned();
        self.detached(actor, async move |control, actor| {
            let mut transaction = control.store.begin().await?;
            let volume = find(&mut *transaction, &actor, &volume).await?;
            let actor = actor.about(&volume.name);
            let permit = control.permit_owned(&actor, Operation::DeleteVolume, &volume.owner_id)?;
            if let Some(users) = volume.sandbox_names {
                let (name, users) = (volume.name, validate::shortened(&users.replace(',', ", "), 200));
                return Err(Error::conflict(format!(
                    "The volume {name} is in use by {users}. Delete those sandboxes first."
                )));
            }
            control.remove(&permit, transaction, Stored::Volume(volume.id), &volume.name).await
        })
        .await
    }

    async fn make_volume(
        &self,
        actor: &Actor,
        request: CreateVolume,
        idempotency_key: Option<&str>,
    ) -> Result<Volume> {
        let permit = self.permit(actor, Operation::CreateVolume)?;
        validate::name(&request.name)?;
        let size_bytes = request.size_bytes.unwrap_or(limits::VOLUME_DEFAULT_BYTES);
        if !(limits::VOLUME_MIN_BYTES..=limits::VOLUME_MAX_BYTES).contains(&size_bytes) {
            let (min, max) = (limits::VOLUME_MIN_BYTES >> 20, limits::VOLUME_MAX_BYTES >> 30);
            return Err(Error::invalid(format!("A volume's size must be from {min} MiB to {max} GiB.")));
        }
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        let runtime = self.default_runtime().await?;
        let driver = self.runtimes.of(runtime)?;
        let id = VolumeId::from_entropy(secrets::random()?);

        let mut transaction = self.store.begin().await?;
        if let Some(earlier) = idempotency.earlier_or_claim(&mut transaction, id.as_str()).await? {
            return self.get_volume(actor, &earlier).await;
        }
        check_name_is_free(&mut transaction, "volume", &actor.org, &request.name).await?;
        sqlx::query(
            "INSERT INTO volumes (id, org_id, owner_id, name, size_bytes, ready, created_at, runtime)
             VALUES ($1, $2, $3, $4, $5, FALSE, $6, $7)",
        )
        .bind(id.as_str())
        .bind(actor.org.as_str())
        .bind(actor.user.id.as_str())
        .bind(&request.name)
        .bind(signed(size_bytes))
        .bind(Timestamp::now().millis())
        .bind(runtime.as_str())
        .execute(&mut *transaction)
        .await?;
        quotas::check(&mut transaction, &actor.org, &self.prices, Claim::Disk).await?;
        transaction.commit().await?;

        let made = driver.create_volume(&id, size_bytes, runtime).await;
        self.finish_making(&permit, Stored::Volume(id.clone()), made, &request.name).await?;
        self.get_volume(actor, id.as_str()).await
    }

    async fn measured(&self, actor: &Actor, row: VolumeRow) -> Volume {
        let measure = async { self.runtimes.of(row.runtime).ok()?.volume_used_bytes(&row.id).await.ok() };
        Volume {
            used_bytes: measure.await,
            runtime: row.runtime,
            can_control: Operation::DeleteVolume.check(actor, Some(&row.owner_id)).is_ok(),
            sandboxes: row
                .sandbox_names
                .iter()
                .flat_map(|names| names.split(','))
                .map(str::to_owned)
                .collect(),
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
    transaction: &mut Transaction,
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
        let volume = find(&mut **transaction, actor, &attachment.volume).await?;
        Operation::AttachVolume.check(actor, Some(&volume.owner_id))?;
        if volume.runtime != runtime {
            return Err(Error::conflict(format!(
                "The volume {} was made for the {} runtime, and this sandbox is for {runtime}. Make a new volume, \
                 and copy the files over with `pols cp`.",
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
    pols_runtime::check_volume_mounts(&mounts)?;
    for mount in mounts {
        sqlx::query("INSERT INTO attachments (sandbox_id, volume_id, path) VALUES ($1, $2, $3)")
            .bind(sandbox.as_str())
            .bind(mount.volume.as_str())
            .bind(mount.guest_path)
            .execute(&mut **transaction)
            .await?;
    }
    if wanted.is_empty() { Ok(()) } else { check_free(transaction, sandbox, runtime).await }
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
            validate::quoted(&path.to_string_lossy())
        )));
    }
    Ok(())
}

/// Refuses to let a sandbox start while one that it cannot share a volume with has it.
pub(crate) async fn check_free(
    transaction: &mut Transaction,
    sandbox: &SandboxId,
    runtime: RuntimeKind,
) -> Result<()> {
    if runtime.shares_volumes() {
        return Ok(());
    }
    let taken = sqlx::query_as(
        "SELECT v.name, s.name FROM attachments own
         JOIN attachments other ON other.volume_id = own.volume_id AND other.sandbox_id <> own.sandbox_id
         JOIN sandboxes s ON s.id = other.sandbox_id JOIN volumes v ON v.id = own.volume_id
         WHERE own.sandbox_id = $1 AND s.status NOT IN ('stopped', 'deleted') LIMIT 1",
    );
    let taken: Option<(String, String)> =
        taken.bind(sandbox.as_str()).fetch_optional(&mut **transaction).await?;
    taken.map_or(Ok(()), |(volume, holder)| {
        Err(Error::conflict(format!(
            "The volume {volume} is in use by {holder}. On the {runtime} runtime only one running sandbox can have \
             a volume, since two kernels would corrupt it. Stop {holder} first."
        )))
    })
}

pub(crate) async fn mounts(
    database: impl SqliteExecutor<'_>,
    sandbox: &SandboxId,
) -> Result<Vec<VolumeMount>> {
    let query = sqlx::query_as("SELECT volume_id, path FROM attachments WHERE sandbox_id = $1")
        .bind(sandbox.as_str());
    let rows: Vec<(String, String)> = query.fetch_all(database).await?;
    let mount = |(volume, guest_path): (String, String)| {
        Ok(VolumeMount { volume: volume.parse().map_err(Error::internal)?, guest_path })
    };
    rows.into_iter().map(mount).collect()
}

async fn find(database: impl SqliteExecutor<'_>, actor: &Actor, id_or_name: &str) -> Result<VolumeRow> {
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} AND $2 IN (v.id, v.name)")));
    let row = query.bind(actor.org.as_str()).bind(id_or_name).fetch_optional(database).await?;
    row.ok_or_else(|| {
        Error::not_found(format!("There is no volume {}. `pols volume ls` lists them.", quoted(id_or_name)))
    })
}
