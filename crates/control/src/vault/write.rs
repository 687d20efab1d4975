//! Setting, importing and deleting entries.

use std::collections::HashSet;

use pols_api::{
    ErrorCode, ImportSecrets, OrgId, SecretAccess, SecretId, SetSecret, UserId, VaultEntry, limits,
};
use pols_store as store;
use pols_store::{Transaction, vault::EntryWrite};

use crate::{
    Actor, Error, Result,
    authz::operations::Operation,
    vault::{
        entry::{Named, Vault, deleting, seen_by, setting},
        plan::Plan,
    },
};

impl Vault {
    /// Running sandboxes that have the entry get its new value at once, for what they start next.
    pub async fn set_secret(
        &self,
        actor: &Actor,
        id_or_name: &str,
        request: SetSecret,
    ) -> Result<VaultEntry> {
        Operation::SetOwnSecret.check(actor, None)?;
        let plan = |named: &Named| Plan::for_one(named, actor, id_or_name, &request);
        let detail = |writes: &[EntryWrite]| names_for_timeline(writes);
        let mut entries =
            self.write(actor, &[id_or_name], plan, request.allowed_users.as_deref(), detail).await?;
        entries.pop().ok_or_else(|| Error::conflict("The entry was deleted just after it was set."))
    }

    /// Returns the entries that it set.
    pub async fn import_secrets(&self, actor: &Actor, request: ImportSecrets) -> Result<Vec<VaultEntry>> {
        Operation::SetOwnSecret.check(actor, None)?;
        if !(1..=limits::SECRETS_PER_ORG).contains(&request.values.len()) {
            return Err(Error::invalid(format!(
                "An import must set from 1 to {} variables.",
                limits::SECRETS_PER_ORG
            )));
        }
        let names: Vec<&str> = request.values.keys().map(String::as_str).collect();
        let plan = |named: &Named| Plan::for_import(&self.store, named, actor, &request);
        let detail =
            |writes: &[EntryWrite]| format!("{} ({} in all)", names_for_timeline(writes), writes.len());
        self.write(actor, &names, plan, None, detail).await
    }

    /// It is withdrawn from the sandboxes that have it. Programs that have read it keep what they read.
    pub async fn delete_secret(&self, actor: &Actor, id_or_name: &str) -> Result<()> {
        self.authz.permit(actor, Operation::ListSecrets).await?;
        let named = Named::read(&mut self.store.read(), actor, &[id_or_name]).await?;
        let entry = named.first(id_or_name)?;
        let actor = &actor.with_object(in_words(&entry.name, entry.access));
        let permit = self.authz.permit(actor, deleting(entry.is_personal())).await?;
        let mut tx = self.store.begin().await?;
        store::vault::delete(&mut tx, &entry.id).await?;
        permit.commit(tx, name_for_timeline(&entry.name, entry.access)).await
    }

    /// The plan is made twice: for the permit, and again under the write lock.
    async fn write(
        &self,
        actor: &Actor,
        names: &[&str],
        make_plan: impl Fn(&Named) -> Result<Plan>,
        allowed_users: Option<&[UserId]>,
        detail: impl FnOnce(&[EntryWrite]) -> String,
    ) -> Result<Vec<VaultEntry>> {
        let judged = make_plan(&Named::read(&mut self.store.read(), actor, names).await?)?;
        if judged.writes.is_empty() {
            return Ok(Vec::new());
        }
        let (judged_actor, operation) = judged_by_effect(actor, &judged);
        let permit = self.authz.permit(&judged_actor, operation).await?;

        let mut tx = self.store.begin().await?;
        let plan = make_plan(&Named::read(&mut tx, actor, names).await?)?;
        let (actual_actor, actual) = judged_by_effect(actor, &plan);
        if (actual != operation || overwritten(&plan) != overwritten(&judged))
            && actual_actor.is_restricted(actual)
        {
            return Err(Error::conflict(
                "The vault changed while this call was being checked. Send it again.",
            ));
        }
        store::vault::upsert(&mut tx, &actor.org, &actor.user.id, &plan.writes).await?;
        if let ([entry], Some(users)) = (&plan.writes[..], allowed_users)
            && entry.access == SecretAccess::Restricted
        {
            allow_users(&mut tx, &actor.org, &entry.id, users).await?;
        }
        if store::vault::count(&mut tx, &actor.org).await? as usize > limits::SECRETS_PER_ORG {
            let detail =
                format!("An org's vault holds {} entries. Delete some first.", limits::SECRETS_PER_ORG);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        permit.commit(tx, &detail(&plan.writes)).await?;

        let ids: Vec<&str> = plan.writes.iter().map(|entry| entry.id.as_str()).collect();
        let stored =
            store::vault::visible(&mut self.store.read(), &actor.org, &actor.user.id, Some(&ids)).await?;
        Ok(stored.into_iter().map(|entry| seen_by(entry, actor)).collect())
    }
}

async fn allow_users(tx: &mut Transaction, org: &OrgId, entry: &SecretId, users: &[UserId]) -> Result<()> {
    let members: HashSet<UserId> =
        store::members::list(tx, org).await?.into_iter().map(|member| member.user.id).collect();
    if let Some(user) = users.iter().find(|user| !members.contains(user)) {
        return Err(Error::invalid(format!("The org has no member {user}. The org's settings list them.")));
    }
    Ok(store::vault::set_allowed_users(tx, entry, &users.iter().cloned().collect()).await?)
}

fn overwritten(plan: &Plan) -> Vec<&SecretId> {
    plan.overwrites.iter().map(|at| &plan.writes[*at].id).collect()
}

/// Overwriting an entry amounts to deleting it.
fn judged_by_effect(actor: &Actor, plan: &Plan) -> (Actor, Operation) {
    let is_personal = |entry: &EntryWrite| entry.access == SecretAccess::Personal;
    let overwritten: Vec<&EntryWrite> = plan.overwrites.iter().map(|at| &plan.writes[*at]).collect();
    let effects = [true, false]
        .into_iter()
        .filter(|personal| overwritten.iter().any(|entry| is_personal(entry) == *personal));
    let judged = actor.amounting_to(effects.map(deleting));
    let shown = if overwritten.is_empty() { plan.writes.iter().collect() } else { overwritten };
    let objects: Vec<String> = shown.iter().map(|entry| in_words(&entry.name, entry.access)).collect();
    (judged.with_object(objects.join(", ")), setting(plan.writes.iter().all(is_personal)))
}

fn names_for_timeline(writes: &[EntryWrite]) -> String {
    let mut names: Vec<_> = writes.iter().map(|entry| name_for_timeline(&entry.name, entry.access)).collect();
    names.dedup();
    names.join(", ")
}

fn name_for_timeline(name: &str, access: SecretAccess) -> &str {
    if access == SecretAccess::Personal { "a personal entry" } else { name }
}

/// For whoever is asked to approve a change.
fn in_words(name: &str, access: SecretAccess) -> String {
    format!("the {} secret {name}", if access == SecretAccess::Personal { "personal" } else { "org's" })
}
