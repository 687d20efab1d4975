//! Making, renaming and deleting orgs.

use pols_api::{Org, OrgId, Role, Timestamp, UserId};

use super::members;
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    secrets,
    store::{Transaction, run_each},
    validate,
};

impl Control {
    /// The operator is its first owner, and can leave once they have invited another.
    pub async fn create_org(&self, actor: &Actor, name: &str) -> Result<Org> {
        let permit = self.permit(actor, Operation::CreateOrg)?;
        let mut transaction = self.store.begin().await?;
        let org = insert(&mut transaction, validate::label("The org's name", name)?, &actor.user.id).await?;
        permit.commit(transaction, org.id.as_str()).await?;
        Ok(org)
    }

    pub async fn rename_org(&self, actor: &Actor, name: &str) -> Result<Org> {
        let actor = &actor.about(name);
        let permit = self.permit(actor, Operation::RenameOrg)?;
        let name = validate::label("The org's name", name)?;
        let mut transaction = self.store.begin().await?;
        run_each(&mut transaction, &["UPDATE orgs SET name = $2 WHERE id = $1"], &[actor.org.as_str(), name])
            .await?;
        permit.commit(transaction, name).await?;
        Ok(Org { id: actor.org.clone(), name: name.to_owned() })
    }

    /// Takes the org's name as confirmation, and refuses while the org has any disk.
    pub async fn delete_org(&self, actor: &Actor, confirmed_name: &str) -> Result<()> {
        let permit = self.permit(actor, Operation::DeleteOrg)?;
        let org = actor.org.as_str();
        let mut transaction = self.store.begin().await?;
        let (name, sandboxes, templates, volumes): (String, u32, u32, u32) = sqlx::query_as(
            "SELECT name, (SELECT COUNT(*) FROM sandboxes WHERE org_id = $1 AND desired_state <> 'deleted'),
                    (SELECT COUNT(*) FROM templates WHERE org_id = $1), (SELECT COUNT(*) FROM volumes WHERE org_id = $1)
             FROM orgs WHERE id = $1",
        )
        .bind(org)
        .fetch_one(&mut *transaction)
        .await?;
        if confirmed_name.trim() != name {
            return Err(Error::invalid(format!("Type the org's name, {name}, to confirm.")));
        }
        if sandboxes + templates + volumes > 0 {
            return Err(Error::conflict(format!(
                "{name} still has disks (sandboxes: {sandboxes}, templates: {templates}, volumes: {volumes}). Delete those first."
            )));
        }
        members::move_login_away(&mut transaction, actor).await?;
        let users =
            sqlx::query_scalar::<_, String>("SELECT user_id FROM members WHERE org_id = $1").bind(org);
        for user in users.fetch_all(&mut *transaction).await? {
            members::end_membership(&mut transaction, &actor.org, &user.parse().map_err(Error::internal)?)
                .await?;
        }
        members::check_operator_has_org(&mut transaction).await?;
        let statements = [
            "DELETE FROM vault_entries WHERE org_id = $1",
            "UPDATE orgs SET deleted_at = CAST($2 AS BIGINT) WHERE id = $1",
        ];
        run_each(&mut transaction, &statements, &[org, &Timestamp::now().millis().to_string()]).await?;
        permit.commit(transaction, &name).await
    }
}

pub(crate) async fn insert(transaction: &mut Transaction, name: &str, owner: &UserId) -> Result<Org> {
    let id = OrgId::from_entropy(secrets::random()?);
    let query = sqlx::query("INSERT INTO orgs (id, name, created_at) VALUES ($1, $2, $3)");
    query.bind(id.as_str()).bind(name).bind(Timestamp::now().millis()).execute(&mut **transaction).await?;
    members::insert(transaction, &id, owner, Role::Owner).await?;
    Ok(Org { id, name: name.to_owned() })
}
