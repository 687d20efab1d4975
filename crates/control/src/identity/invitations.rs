//! Links that admit one person to an org. No mail is sent: whoever makes one passes it on.

use pols_api::{
    Change, CreateInvitation, EventType, Invitation, InvitationId, InvitationOffer, OrgId, Person, Role,
    UserId, limits,
};
use pols_store as store;
use pols_store::{
    Db, Store, Transaction, events::NewEvent, invitations::InvitationRow, tokens, tokens::Purpose,
};

use crate::{
    Actor, BrowserToken, Error, Result,
    authz::{operations::Operation, passwords},
    identity::{
        logins,
        logins::Browser,
        members::{Team, check_manages, manages},
        users,
        users::NewMember,
    },
    validate,
};

/// Ends for good those of a member's invitations that they could not make in their new role.
pub(super) async fn end_beyond_role(
    tx: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    role: Role,
) -> Result<()> {
    for invited in Role::ALL.iter().filter(|invited| !manages(role, **invited)) {
        store::invitations::delete_for_role(tx, org, user, *invited).await?;
    }
    Ok(())
}

impl Team {
    pub async fn create_invitation(&self, actor: &Actor, request: CreateInvitation) -> Result<Invitation> {
        let permit = self.authz.permit(actor, Operation::Invite).await?;
        check_manages(actor, request.role)?;
        let note =
            if request.note.trim().is_empty() { "" } else { validate::label("The note", &request.note)? };
        let seconds = request.expires_in_seconds.unwrap_or(limits::INVITATION_DEFAULT_SECONDS);
        let expires_at = validate::expiry("An invitation", seconds, limits::LINK_MAX_SECONDS)?;
        let id = InvitationId::from_entropy(tokens::random());
        let mut tx = self.store.begin().await?;
        // Read again under the write lock, since a change of role ends only the invitations that it finds.
        let role = store::members::role_of(&mut tx, &actor.org, &actor.user.id).await?;
        if !role.is_some_and(|role| manages(role, request.role)) {
            return Err(Error::forbidden("Your role has just changed, and cannot invite for that role."));
        }
        let (url, created_by) = (Some(self.invitation_url(&id)), actor.user.clone());
        let invitation =
            Invitation { id, role: request.role, note: note.to_owned(), url, created_by, expires_at };
        store::invitations::insert(&mut tx, &actor.org, &invitation).await?;
        permit.commit(tx, format!("{} {note}", request.role).trim_end()).await?;
        Ok(invitation)
    }

    /// Those that can still be used, the soonest to expire first.
    pub async fn list_invitations(&self, actor: &Actor) -> Result<Vec<Invitation>> {
        self.authz.permit(actor, Operation::ListInvitations).await?;
        let rows = store::invitations::list(&mut self.store.read(), &actor.org).await?;
        let invitation = |row: InvitationRow| Invitation {
            url: manages(actor.role, row.role).then(|| self.invitation_url(&row.id)),
            id: row.id,
            role: row.role,
            note: row.note,
            created_by: Person { id: row.user_id, name: row.user_name },
            expires_at: row.expires_at,
        };
        Ok(rows.into_iter().map(invitation).collect())
    }

    pub async fn revoke_invitation(&self, actor: &Actor, id: &InvitationId) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::RevokeInvitation).await?;
        let mut tx = self.store.begin().await?;
        let invitation = store::invitations::find(&mut tx, id.as_str())
            .await?
            .filter(|found| found.org_id == actor.org)
            .ok_or_else(gone)?;
        check_manages(actor, invitation.role)?;
        store::invitations::delete(&mut tx, id).await?;
        permit.commit(tx, &invitation.note).await
    }

    /// Looking does not use it up.
    pub async fn invitation_offer(&self, token: &str) -> Result<InvitationOffer> {
        let row = by_token(&self.store, &mut self.store.read(), token).await?;
        Ok(InvitationOffer {
            org_id: row.org_id,
            org_name: row.org_name,
            role: row.role,
            invited_by: row.user_name,
            expires_at: row.expires_at,
        })
    }

    /// For someone who is logged in. Their login moves to the org that they join.
    pub async fn accept_invitation(&self, actor: &Actor, token: &str) -> Result<()> {
        self.authz.permit(actor, Operation::SwitchOrg).await?;
        let mut tx = self.store.begin().await?;
        let org = redeem(&self.store, &mut tx, token, &actor.user.id).await?;
        logins::move_to(&mut tx, actor, &org).await?;
        Ok(tx.commit().await?)
    }

    /// For someone who has no account yet.
    pub async fn join(&self, token: &str, member: NewMember, browser: &Browser) -> Result<BrowserToken> {
        self.invitation_offer(token).await?;
        let (name, email) = (validate::label("Your name", &member.name)?, validate::email(&member.email)?);
        validate::password(&member.password)?;
        let password_hash = passwords::hash(&member.password).await?;
        let mut tx = self.store.begin().await?;
        let user = users::insert(&mut tx, &email, name, Some(&password_hash)).await?;
        logins::enter(&self.store, tx, &user, Some(token), browser).await
    }

    fn invitation_url(&self, id: &InvitationId) -> String {
        format!(
            "{}/invite?token={}",
            self.site.origin(),
            self.store.signer().token(Purpose::Invitation, id.as_str())
        )
    }
}

/// It can raise a member's role and never lowers one. One that would change nothing is left for another.
pub(super) async fn redeem(
    database: &Store,
    tx: &mut Transaction,
    token: &str,
    user: &UserId,
) -> Result<OrgId> {
    let invitation = by_token(database, tx, token).await?;
    let org = invitation.org_id;
    let operation = match store::members::role_of(tx, &org, user).await? {
        Some(role) if role >= invitation.role => return Ok(org),
        Some(_) => {
            store::members::set_role(tx, &org, user, invitation.role).await?;
            tx.recheck_rights(&org);
            tx.publish(&org, Change::Everything);
            EventType::MemberSetRole
        }
        None => {
            store::members::insert(tx, &org, user, invitation.role).await.map(|()| EventType::MemberJoin)?
        }
    };
    store::invitations::delete(tx, &invitation.id).await?;
    let name = users::load(tx, user).await?.name;
    let detail = format!("{name}: {}, invited by {}", invitation.role, invitation.user_name);
    store::events::insert(tx, &NewEvent::new(&org, None, operation, &detail)).await?;
    Ok(org)
}

async fn by_token(database: &Store, db: &mut Db, token: &str) -> Result<InvitationRow> {
    let id = database.signer().message_of(Purpose::Invitation, token).ok_or_else(gone)?;
    store::invitations::find(db, id).await?.ok_or_else(gone)
}

fn gone() -> Error {
    Error::not_found("This invitation has expired, was used or was withdrawn. Ask for a new one.")
}
