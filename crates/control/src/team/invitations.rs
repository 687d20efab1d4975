//! Links that admit one person to an org. No mail is sent: whoever makes one passes it on.

use pols_api::{
    Change, CreateInvitation, Invitation, InvitationId, InvitationOffer, OrgId, Person, Role, Timestamp,
    UserId, limits,
};
use sqlx::{AssertSqlSafe, FromRow, SqliteExecutor};

use super::members::{self, check_manages, manages};
use crate::{
    Actor, Browser, Control, Error, LoginToken, NewMember, Result,
    access::Operation,
    accounts::{logins, passwords, users},
    secrets::{self, Purpose},
    store::{Transaction, run_each},
    timeline::Entry,
    validate,
};

const SELECT: &str = "
    SELECT i.*, o.name AS org_name, u.name AS user_name
    FROM invitations i JOIN orgs o ON o.id = i.org_id JOIN users u ON u.id = i.user_id WHERE i.expires_at > $1";

#[derive(FromRow)]
struct InvitationRow {
    #[sqlx(try_from = "String")]
    id: InvitationId,
    #[sqlx(try_from = "String")]
    org_id: OrgId,
    org_name: String,
    #[sqlx(try_from = "String")]
    user_id: UserId,
    user_name: String,
    #[sqlx(try_from = "String")]
    role: Role,
    note: String,
    #[sqlx(try_from = "i64")]
    expires_at: Timestamp,
}

/// Ends for good those of a member's invitations that they could not make in their new role.
pub(super) async fn end_beyond_role(
    transaction: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    role: Role,
) -> Result<()> {
    let delete = ["DELETE FROM invitations WHERE org_id = $1 AND user_id = $2 AND role = $3"];
    for invited in Role::ALL.iter().filter(|invited| !manages(role, **invited)) {
        run_each(transaction, &delete, &[org.as_str(), user.as_str(), invited.as_str()]).await?;
    }
    Ok(())
}

impl Control {
    pub async fn create_invitation(&self, actor: &Actor, request: CreateInvitation) -> Result<Invitation> {
        let permit = self.permit(actor, Operation::Invite)?;
        check_manages(actor, request.role)?;
        let note =
            if request.note.trim().is_empty() { "" } else { validate::label("The note", &request.note)? };
        let seconds = request.expires_in_seconds.unwrap_or(limits::INVITATION_DEFAULT_SECONDS);
        let expires_at = validate::expiry("An invitation", seconds, limits::LINK_MAX_SECONDS)?;
        let id = InvitationId::from_entropy(secrets::random()?);
        let mut transaction = self.store.begin().await?;
        // Read again under the write lock, since a change of role ends only the invitations that it finds.
        let role = members::role_of(&mut *transaction, &actor.org, &actor.user.id).await?;
        if !role.is_some_and(|role| manages(role, request.role)) {
            return Err(Error::forbidden("Your role has just changed, and cannot invite for that role."));
        }
        sqlx::query("INSERT INTO invitations (id, org_id, user_id, role, note, expires_at) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(id.as_str())
            .bind(actor.org.as_str())
            .bind(actor.user.id.as_str())
            .bind(request.role.as_str())
            .bind(note)
            .bind(expires_at.millis())
            .execute(&mut *transaction)
            .await?;
        permit.commit(transaction, format!("{} {note}", request.role).trim_end()).await?;
        let (url, created_by) = (Some(self.invitation_url(&id)), actor.user.clone());
        Ok(Invitation { id, role: request.role, note: note.to_owned(), url, created_by, expires_at })
    }

    /// Those that can still be used, the soonest to expire first.
    pub async fn list_invitations(&self, actor: &Actor) -> Result<Vec<Invitation>> {
        self.permit(actor, Operation::ListInvitations)?;
        let query =
            sqlx::query_as(AssertSqlSafe(format!("{SELECT} AND i.org_id = $2 ORDER BY i.expires_at")));
        let rows: Vec<InvitationRow> = query
            .bind(Timestamp::now().millis())
            .bind(actor.org.as_str())
            .fetch_all(self.store.read())
            .await?;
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
        let permit = self.permit(actor, Operation::RevokeInvitation)?;
        let mut transaction = self.store.begin().await?;
        let invitation = load(&mut *transaction, id.as_str()).await?;
        if invitation.org_id != actor.org {
            return Err(gone());
        }
        check_manages(actor, invitation.role)?;
        run_each(&mut transaction, &["DELETE FROM invitations WHERE id = $1"], &[id.as_str()]).await?;
        permit.commit(transaction, &invitation.note).await
    }

    /// Looking does not use it up.
    pub async fn invitation_offer(&self, token: &str) -> Result<InvitationOffer> {
        let row = load(self.store.read(), self.invitation_id(token)?).await?;
        Ok(InvitationOffer {
            org_name: row.org_name,
            role: row.role,
            invited_by: row.user_name,
            expires_at: row.expires_at,
        })
    }

    /// For someone who is logged in. Their login moves to the org that they join.
    pub async fn accept_invitation(&self, actor: &Actor, token: &str) -> Result<()> {
        self.permit(actor, Operation::SwitchOrg)?;
        let mut transaction = self.store.begin().await?;
        let org = self.redeem_invitation(&mut transaction, token, &actor.user.id).await?;
        logins::move_to(&mut transaction, actor, &org).await?;
        self.commit_and_recheck_access(transaction).await?;
        self.changes.publish(&org, Change::Everything);
        Ok(())
    }

    /// For someone who has no account yet.
    pub async fn join(&self, token: &str, member: NewMember, browser: &Browser) -> Result<LoginToken> {
        self.invitation_offer(token).await?;
        let (name, email) = (validate::label("Your name", &member.name)?, validate::email(&member.email)?);
        validate::password(&member.password)?;
        let password_hash = passwords::hash(&member.password).await?;
        let mut transaction = self.store.begin().await?;
        let user = users::insert(&mut transaction, &email, name, Some(&password_hash)).await?;
        self.enter(transaction, &user, Some(token), browser).await
    }

    /// Someone who is a member already keeps their role, and leaves the invitation for another.
    pub(crate) async fn redeem_invitation(
        &self,
        transaction: &mut Transaction,
        token: &str,
        user: &UserId,
    ) -> Result<OrgId> {
        let invitation = load(&mut **transaction, self.invitation_id(token)?).await?;
        let org = invitation.org_id;
        if members::role_of(&mut **transaction, &org, user).await?.is_none() {
            members::insert(transaction, &org, user, invitation.role).await?;
            run_each(transaction, &["DELETE FROM invitations WHERE id = $1"], &[invitation.id.as_str()])
                .await?;
            let name = users::load(&mut **transaction, user).await?.name;
            let detail = &format!("{name}: {}, invited by {}", invitation.role, invitation.user_name);
            Entry::new(&org, None, "member.join", detail).insert(transaction).await?;
        }
        Ok(org)
    }

    fn invitation_url(&self, id: &InvitationId) -> String {
        format!("{}/invite?token={}", self.site.origin(), self.signer.token(Purpose::Invitation, id.as_str()))
    }

    fn invitation_id<'a>(&self, token: &'a str) -> Result<&'a str> {
        self.signer.message_of(Purpose::Invitation, token).ok_or_else(gone)
    }
}

async fn load(database: impl SqliteExecutor<'_>, id: &str) -> Result<InvitationRow> {
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} AND i.id = $2")))
        .bind(Timestamp::now().millis())
        .bind(id);
    query.fetch_optional(database).await?.ok_or_else(gone)
}

fn gone() -> Error {
    Error::not_found("This invitation has expired, was used or was withdrawn. Ask for a new one.")
}
