//! Templates and volumes: disks that belong to no one sandbox.
//!
//! A row is stored as not ready before its disk is made, and marked so again before its disk is
//! removed. Whatever a crash leaves not ready was never acknowledged, or was acknowledged as gone,
//! so the next start removes it.

pub(crate) mod templates;
pub(crate) mod volumes;

use pols_api::{Change, ErrorCode, OrgId, TemplateId, VolumeId};
use sqlx::AssertSqlSafe;

use crate::{Control, Error, Result, access::Permit, masking::remembered, store::Transaction};

#[derive(Clone)]
enum Stored {
    Template(TemplateId),
    Volume(VolumeId),
}

impl Stored {
    fn table_and_id(&self) -> (&'static str, &str) {
        match self {
            Self::Template(id) => ("templates", id.as_str()),
            Self::Volume(id) => ("volumes", id.as_str()),
        }
    }

    fn change(&self) -> Change {
        match self {
            Self::Template(_) => Change::Templates,
            Self::Volume(_) => Change::Volumes,
        }
    }

    async fn set_ready(&self, transaction: &mut Transaction, ready: bool) -> Result<()> {
        let (table, id) = self.table_and_id();
        let update = sqlx::query(AssertSqlSafe(format!("UPDATE {table} SET ready = $1 WHERE id = $2")));
        update.bind(ready).bind(id).execute(&mut **transaction).await?;
        Ok(())
    }
}

impl Control {
    pub(crate) async fn sweep_storage(&self) -> Result<()> {
        let unready =
            "SELECT id FROM templates WHERE NOT ready UNION ALL SELECT id FROM volumes WHERE NOT ready";
        for id in sqlx::query_scalar::<_, String>(unready).fetch_all(self.store.read()).await? {
            let stored = id.parse().map(Stored::Template).or_else(|_| id.parse().map(Stored::Volume));
            if let Err(error) = self.discard(&stored.map_err(Error::internal)?).await {
                tracing::warn!("cannot remove what is left of {id}: {error}");
            }
        }
        Ok(())
    }

    /// Marks the row ready if its disk was `made`, and removes it otherwise.
    async fn finish_making(
        &self,
        permit: &Permit<'_>,
        stored: Stored,
        made: pols_runtime::Result<()>,
        detail: &str,
    ) -> Result<()> {
        let finished = async {
            made?;
            let mut transaction = self.store.begin().await?;
            stored.set_ready(&mut transaction, true).await?;
            permit.commit(transaction, detail).await
        };
        if let Err(error) = finished.await {
            self.discard(&stored).await?;
            return Err(error);
        }
        self.changes.publish(&permit.actor.org, stored.change());
        Ok(())
    }

    async fn remove(
        &self,
        permit: &Permit<'_>,
        mut transaction: Transaction,
        stored: Stored,
        name: &str,
    ) -> Result<()> {
        stored.set_ready(&mut transaction, false).await?;
        permit.commit(transaction, name).await?;
        self.changes.publish(&permit.actor.org, stored.change());
        self.discard(&stored).await
    }

    async fn discard(&self, stored: &Stored) -> Result<()> {
        let (table, id) = stored.table_and_id();
        let runtime = sqlx::query_scalar::<_, String>(
            "SELECT runtime FROM volumes WHERE id = $1
             UNION ALL SELECT s.runtime FROM templates t JOIN sandboxes s ON s.id = t.source_id WHERE t.id = $1",
        );
        let Some(runtime) = runtime.bind(id).fetch_optional(self.store.read()).await? else { return Ok(()) };
        let driver = self.runtimes.of(runtime.parse().map_err(Error::internal)?)?;
        match stored {
            Stored::Template(id) => driver.delete_template(id).await?,
            Stored::Volume(id) => driver.delete_volume(id).await?,
        }
        let mut transaction = self.store.begin().await?;
        sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE id = $1")))
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        remembered::erase(&mut transaction, id).await?;
        // So that a creation that failed can be repeated under its key.
        sqlx::query("DELETE FROM idempotency_keys WHERE created_id = $1")
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }
}

/// `noun` is `template` or `volume`.
async fn check_name_is_free(
    transaction: &mut Transaction,
    noun: &'static str,
    org: &OrgId,
    name: &str,
) -> Result<()> {
    let query = format!("SELECT EXISTS (SELECT 1 FROM {noun}s WHERE org_id = $1 AND name = $2)");
    if sqlx::query_scalar(AssertSqlSafe(query))
        .bind(org.as_str())
        .bind(name)
        .fetch_one(&mut **transaction)
        .await?
    {
        let detail =
            format!("A {noun} named {name} already exists. Choose another name, or delete it first.");
        return Err(Error::new(ErrorCode::NameTaken, detail));
    }
    Ok(())
}
