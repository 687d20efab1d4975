//! Making, renaming and deleting orgs.

use pols_api::Org;
use pols_store as store;
use pols_store::orgs::DiskCounts;

use crate::{
    Actor, Error, Result,
    authz::operations::Operation,
    identity::{members, members::Team},
    validate,
};

impl Team {
    /// The operator is its first owner, and can leave once they have invited another.
    pub async fn create_org(&self, actor: &Actor, name: &str) -> Result<Org> {
        let permit = self.authz.permit(actor, Operation::CreateOrg).await?;
        let mut tx = self.store.begin().await?;
        let org =
            store::orgs::insert(&mut tx, validate::label("The org's name", name)?, &actor.user.id).await?;
        permit.commit(tx, org.id.as_str()).await?;
        Ok(org)
    }

    pub async fn rename_org(&self, actor: &Actor, name: &str) -> Result<Org> {
        let actor = &actor.with_object(name);
        let permit = self.authz.permit(actor, Operation::RenameOrg).await?;
        let name = validate::label("The org's name", name)?;
        let mut tx = self.store.begin().await?;
        store::orgs::rename(&mut tx, &actor.org, name).await?;
        permit.commit(tx, name).await?;
        Ok(Org { id: actor.org.clone(), name: name.to_owned() })
    }

    /// Takes the org's name as confirmation, and refuses while the org has any disk.
    pub async fn delete_org(&self, actor: &Actor, confirmed_name: &str) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::DeleteOrg).await?;

        let mut tx = self.store.begin().await?;
        let name = store::orgs::name(&mut tx, &actor.org).await?.unwrap_or_default();
        let DiskCounts { sandboxes, templates, volumes } =
            store::orgs::count_disks(&mut tx, &actor.org).await?;
        if confirmed_name.trim() != name {
            return Err(Error::invalid(format!("Type the org's name, {name}, to confirm.")));
        }
        if sandboxes + templates + volumes > 0 {
            return Err(Error::conflict(format!(
                "{name} still has disks (sandboxes: {sandboxes}, templates: {templates}, volumes: {volumes}). Delete those first."
            )));
        }
        members::move_login_away(&mut tx, actor).await?;
        store::orgs::delete(&mut tx, &actor.org).await?;
        members::check_operator_has_org(&mut tx).await?;
        permit.commit(tx, &name).await
    }
}
