//! Saved disks to start sandboxes from. A disk holds credentials, so a template is its maker's and the
//! admins' until it is shared with the org.

use pols_api::{
    LabelQuery, NextOperation, Person, SaveTemplate, Template, TemplateId, UpdateTemplate, labels_in_words,
    text::quoted,
};
use pols_store as store;
use pols_store::{Db, Store, jobs::Job, templates::TemplateRow, tokens};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    admission::{Claim, check_quota},
    authz::{Authz, idempotency::Idempotency, operations::Operation},
    checks::{copyable, name_taken},
    validate,
};

#[derive(Clone)]
pub struct Templates {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Templates {
    /// By name.
    pub async fn list_templates(&self, actor: &Actor, query: LabelQuery) -> Result<Vec<Template>> {
        self.authz.permit(actor, Operation::ReadTemplates).await?;
        let rows = store::templates::list(&mut self.store.read(), &actor.org).await?;
        Ok(rows
            .into_iter()
            .filter(|row| query.admits(&row.labels))
            .filter_map(|row| seen_by(row, actor))
            .collect())
    }

    pub async fn get_template(&self, actor: &Actor, template: &str) -> Result<Template> {
        self.authz.permit(actor, Operation::ReadTemplates).await?;
        find(&mut self.store.read(), actor, template).await
    }

    /// Sandboxes that were made from it keep their disks.
    pub async fn update_template(
        &self,
        actor: &Actor,
        template: &str,
        request: UpdateTemplate,
    ) -> Result<Template> {
        let template = self.get_template(actor, template).await?;
        let UpdateTemplate { org, labels, remove_labels } = request;
        let relabels = !labels.is_empty() || !remove_labels.is_empty();
        let actor =
            &actor.amounting_to(relabels.then_some(Operation::UpdateTemplate)).with_object(&template.name);
        let operation = match org {
            Some(true) => Operation::ShareTemplate,
            Some(false) => Operation::UnshareTemplate,
            None => Operation::UpdateTemplate,
        };
        let permit = self.authz.permit_owned(actor, operation, &template.owner.id).await?;
        let mut tx = self.store.begin().await?;
        let template = find(&mut tx, actor, template.id.as_str()).await?;
        let (org, labels) = (
            org.unwrap_or(template.org),
            validate::changed_labels(&template.labels, &remove_labels, &labels)?,
        );
        store::templates::update(&mut tx, &template.id, org, &labels).await?;
        let detail = if relabels {
            format!("{} (labels: {})", template.name, labels_in_words(&labels))
        } else {
            template.name.clone()
        };
        permit.commit(tx, &detail).await?;
        Ok(Template { org, labels, ..template })
    }

    pub async fn delete_template(&self, actor: &Actor, template: &str) -> Result<()> {
        let template = self.get_template(actor, template).await?;
        let actor = &actor.with_object(&template.name);
        let permit = self.authz.permit_owned(actor, Operation::DeleteTemplate, &template.owner.id).await?;
        let mut tx = self.store.begin().await?;
        let id = find(&mut tx, actor, template.id.as_str()).await?.id;
        if store::sandboxes::is_being_copied(&mut tx, id.as_str()).await? {
            return Err(Error::conflict(
                "A sandbox is being made from this template. Try again in a moment.",
            ));
        }
        store::templates::set_ready(&mut tx, &id, false).await?;
        store::jobs::enqueue(&mut tx, &actor.org, &Job::DeleteTemplate { id }).await?;
        permit.commit(tx, &template.name).await?;
        self.supervisor.jobs.until_done(&actor.org, template.id.as_str()).await
    }

    /// The copy is a job, which goes on if the caller hangs up or the server restarts.
    pub async fn save_template(
        &self,
        actor: &Actor,
        request: SaveTemplate,
        idempotency_key: Option<&str>,
    ) -> Result<Template> {
        let actor = &actor.amounting_to(request.org.then_some(Operation::ShareTemplate));
        let (permit, source) = self.authz.permit_on(actor, Operation::SaveTemplate, &request.sandbox).await?;
        validate::name(&request.name)?;
        validate::labels(&request.labels)?;
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        self.supervisor.drivers.of(source.runtime)?;
        let id = TemplateId::from_entropy(tokens::random());

        let mut tx = self.store.begin().await?;
        if let Some(earlier) = idempotency.earlier_or_claim(&mut tx, id.as_str()).await? {
            drop(tx);
            return self.when_saved(actor, &earlier).await;
        }
        let source = copyable(&mut tx, &source.id).await?;
        if store::templates::is_name_taken(&mut tx, &actor.org, &request.name).await? {
            return Err(name_taken("template", &request.name));
        }
        store::templates::insert(&mut tx, &id, &actor.user.id, &source, &request).await?;
        check_quota(&mut tx, &actor.org, &self.supervisor.prices, Claim::Disk).await?;
        let detail =
            if request.org { format!("{} (shared with the org)", request.name) } else { request.name };
        let job = Job::SaveTemplate { id: id.clone(), source: source.id, event: permit.event(&detail) };
        store::jobs::enqueue(&mut tx, &actor.org, &job).await?;
        tx.commit().await?;
        self.when_saved(actor, id.as_str()).await
    }

    async fn when_saved(&self, actor: &Actor, id: &str) -> Result<Template> {
        self.supervisor.jobs.until_done(&actor.org, id).await?;
        self.get_template(actor, id).await
    }
}

pub(crate) async fn find(db: &mut Db, actor: &Actor, id_or_name: &str) -> Result<Template> {
    let row = store::templates::find(db, &actor.org, id_or_name).await?;
    row.and_then(|row| seen_by(row, actor)).ok_or_else(|| {
        Error::not_found(format!(
            "There is no template {} that you may use. Check the name, or ask its maker to share it.",
            quoted(id_or_name)
        ))
        .next(NextOperation::ListTemplates)
    })
}

fn seen_by(row: TemplateRow, actor: &Actor) -> Option<Template> {
    (row.org || actor.controls(&row.owner_id)).then(|| Template {
        org: row.org,
        can_control: Operation::DeleteTemplate.check(actor, Some(&row.owner_id)).is_ok(),
        id: row.id,
        name: row.name,
        labels: row.labels,
        size: row.resources.name(),
        cpus: row.resources.cpus,
        memory_bytes: row.resources.memory_bytes,
        disk_bytes: row.resources.disk_bytes,
        image: row.image,
        runtime: row.runtime,
        source_id: row.source_id,
        source_name: row.source_name,
        owner: Person { id: row.owner_id, name: row.owner_name },
        created_at: row.created_at,
    })
}
