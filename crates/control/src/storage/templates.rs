//! Saved disks to start sandboxes from. A disk holds credentials, so a template is its maker's and the
//! admins' until it is shared with the org.

use pols_api::{
    Person, RuntimeKind, SandboxId, SaveTemplate, Size, Template, TemplateId, Timestamp, UpdateTemplate,
    UserId,
};
use sqlx::{AssertSqlSafe, FromRow, SqliteExecutor};

use super::{Stored, check_name_is_free};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    idempotency::Idempotency,
    masking::remembered,
    sandboxes, secrets,
    team::quotas::{self, Claim},
    validate::{self, quoted},
};

const SELECT: &str = "
    SELECT t.*, s.name AS source_name, s.size, s.image, s.runtime, u.name AS owner_name
    FROM templates t JOIN sandboxes s ON s.id = t.source_id JOIN users u ON u.id = t.owner_id
    WHERE t.org_id = $1 AND t.ready";

#[derive(FromRow)]
struct TemplateRow {
    #[sqlx(try_from = "String")]
    id: TemplateId,
    name: String,
    #[sqlx(try_from = "String")]
    size: Size,
    image: String,
    #[sqlx(try_from = "String")]
    runtime: RuntimeKind,
    #[sqlx(try_from = "String")]
    source_id: SandboxId,
    source_name: String,
    #[sqlx(try_from = "String")]
    owner_id: UserId,
    owner_name: String,
    org: bool,
    #[sqlx(try_from = "i64")]
    created_at: Timestamp,
}

impl TemplateRow {
    fn seen_by(self, actor: &Actor) -> Option<Template> {
        (self.org || actor.controls(&self.owner_id)).then(|| Template {
            org: self.org,
            can_control: Operation::DeleteTemplate.check(actor, Some(&self.owner_id)).is_ok(),
            id: self.id,
            name: self.name,
            size: self.size,
            disk_bytes: self.size.disk_bytes(),
            image: self.image,
            runtime: self.runtime,
            source_id: self.source_id,
            source_name: self.source_name,
            owner: Person { id: self.owner_id, name: self.owner_name },
            created_at: self.created_at,
        })
    }
}

impl Control {
    /// By name.
    pub async fn list_templates(&self, actor: &Actor) -> Result<Vec<Template>> {
        self.permit(actor, Operation::ReadTemplates)?;
        let query =
            sqlx::query_as(AssertSqlSafe(format!("{SELECT} ORDER BY t.name"))).bind(actor.org.as_str());
        let rows: Vec<TemplateRow> = query.fetch_all(self.store.read()).await?;
        Ok(rows.into_iter().filter_map(|row| row.seen_by(actor)).collect())
    }

    pub async fn get_template(&self, actor: &Actor, template: &str) -> Result<Template> {
        self.permit(actor, Operation::ReadTemplates)?;
        find(self.store.read(), actor, template).await
    }

    pub async fn save_template(
        &self,
        actor: &Actor,
        request: SaveTemplate,
        idempotency_key: Option<&str>,
    ) -> Result<Template> {
        let key = idempotency_key.map(str::to_owned);
        self.detached(actor, async move |control, actor| control.save(&actor, request, key.as_deref()).await)
            .await
    }

    /// Sandboxes that were made from it keep their disks.
    pub async fn update_template(
        &self,
        actor: &Actor,
        template: &str,
        request: UpdateTemplate,
    ) -> Result<Template> {
        Operation::ReadTemplates.check(actor, None)?;
        let mut transaction = self.store.begin().await?;
        let template = find(&mut *transaction, actor, template).await?;
        let actor = &actor.about(&template.name);
        let operation = if request.org { Operation::ShareTemplate } else { Operation::UnshareTemplate };
        let permit = self.permit_owned(actor, operation, &template.owner.id)?;
        let update = sqlx::query("UPDATE templates SET org = $1 WHERE id = $2");
        update.bind(request.org).bind(template.id.as_str()).execute(&mut *transaction).await?;
        permit.commit(transaction, &template.name).await?;
        Ok(Template { org: request.org, ..template })
    }

    pub async fn delete_template(&self, actor: &Actor, template: &str) -> Result<()> {
        let template = self.get_template(actor, template).await?;
        self.detached(&actor.about(&template.name), async move |control, actor| {
            let permit = control.permit_owned(&actor, Operation::DeleteTemplate, &template.owner.id)?;
            let mut transaction = control.store.begin().await?;
            if sandboxes::is_being_copied(&mut *transaction, template.id.as_str()).await? {
                return Err(Error::conflict(
                    "A sandbox is being made from this template. Try again in a moment.",
                ));
            }
            control.remove(&permit, transaction, Stored::Template(template.id), &template.name).await
        })
        .await
    }

    async fn save(
        &self,
        actor: &Actor,
        request: SaveTemplate,
        idempotency_key: Option<&str>,
    ) -> Result<Template> {
        let actor = &actor.amounting_to(request.org.then_some(Operation::ShareTemplate));
        let (permit, source) = self.permit_on(actor, Operation::SaveTemplate, &request.sandbox).await?;
        validate::name(&request.name)?;
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        let driver = self.runtimes.of(source.runtime)?;
        let id = TemplateId::from_entropy(secrets::random()?);

        let mut transaction = self.store.begin().await?;
        if let Some(earlier) = idempotency.earlier_or_claim(&mut transaction, id.as_str()).await? {
            return self.get_template(actor, &earlier).await;
        }
        sandboxes::copyable(&mut transaction, &source.id).await?;
        check_name_is_free(&mut transaction, "template", &actor.org, &request.name).await?;
        sqlx::query(
            "INSERT INTO templates (id, org_id, owner_id, name, source_id, ready, created_at, org)
             VALUES ($1, $2, $3, $4, $5, FALSE, $6, $7)",
        )
        .bind(id.as_str())
        .bind(actor.org.as_str())
        .bind(actor.user.id.as_str())
        .bind(&request.name)
        .bind(source.id.as_str())
        .bind(Timestamp::now().millis())
        .bind(request.org)
        .execute(&mut *transaction)
        .await?;
        remembered::copy(&mut transaction, source.id.as_str(), id.as_str()).await?;
        quotas::check(&mut transaction, &actor.org, &self.prices, Claim::Disk).await?;
        transaction.commit().await?;

        let made = driver.save_template(&id, &source.id).await;
        let detail =
            if request.org { format!("{} (shared with the org)", request.name) } else { request.name };
        self.finish_making(&permit, Stored::Template(id.clone()), made, &detail).await?;
        self.get_template(actor, id.as_str()).await
    }
}

pub(crate) async fn find(
    database: impl SqliteExecutor<'_>,
    actor: &Actor,
    id_or_name: &str,
) -> Result<Template> {
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} AND $2 IN (t.id, t.name)")));
    let row: Option<TemplateRow> =
        query.bind(actor.org.as_str()).bind(id_or_name).fetch_optional(database).await?;
    row.and_then(|row| row.seen_by(actor)).ok_or_else(|| {
        Error::not_found(format!(
            "There is no template {} that you may use. `pols template ls` lists those, and a template's maker can share it.",
            quoted(id_or_name)
        ))
    })
}
