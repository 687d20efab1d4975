//! Links that open part of one sandbox. This makes, lists and revokes them; `holders` lets people in.

mod holders;

use pols_api::{
    Audience, CreateLink, ErrorCode, Link, LinkId, LinkScope, Person, SandboxId, Timestamp, UpdateLink,
    UserId, limits,
};
use sqlx::{FromRow, SqliteExecutor};

use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    accounts::passwords,
    sandboxes::{self, SandboxRow},
    secrets::{self, Purpose},
    store::{join_words, split_words},
    validate,
};

/// What a link grants, and to whom.
#[derive(FromRow)]
struct Terms {
    #[sqlx(try_from = "String")]
    id: LinkId,
    #[sqlx(try_from = "String")]
    sandbox_id: SandboxId,
    scopes: String,
    ports: String,
    control: bool,
    #[sqlx(try_from = "String")]
    audience: Audience,
    password_hash: Option<String>,
    #[sqlx(try_from = "i64")]
    expires_at: Timestamp,
}

#[derive(FromRow)]
struct LinkRow {
    #[sqlx(flatten)]
    terms: Terms,
    #[sqlx(try_from = "String")]
    user_id: UserId,
    user_name: String,
    #[sqlx(try_from = "i64")]
    created_at: Timestamp,
}

fn sharing(control: bool) -> Operation {
    if control { Operation::ShareControl } else { Operation::ShareView }
}

/// A key cannot share what its own scopes keep from it.
fn check_may_share(actor: &Actor, sandbox: &SandboxRow, scopes: &[LinkScope], control: bool) -> Result<()> {
    let mut needed = scopes.iter().copied().map(Operation::shared_by).chain([sharing(control)]);
    needed.try_for_each(|operation| operation.check(actor, Some(&sandbox.owner_id)))
}

/// As they are stored.
fn checked_ports(scopes: &[LinkScope], mut ports: Vec<u16>) -> Result<String> {
    if !ports.is_empty() && !scopes.contains(&LinkScope::Ports) {
        return Err(Error::invalid(
            "Only a link with the ports scope opens ports. Make one with that scope.",
        ));
    }
    ports.sort_unstable();
    ports.dedup();
    if ports.len() > limits::PORTS_PER_SANDBOX || ports.contains(&0) {
        let most = limits::PORTS_PER_SANDBOX;
        return Err(Error::invalid(format!("A link can open up to {most} ports, each from 1 to 65535.")));
    }
    Ok(join_words(&ports))
}

impl LinkRow {
    fn in_words(&self) -> String {
        let kind = if self.terms.control { "control" } else { "view-only" };
        format!("{}'s {kind} link ({})", self.user_name, self.terms.scopes)
    }
}

impl Terms {
    fn for_timeline(&self) -> String {
        let ports = if self.ports.is_empty() { String::new() } else { format!("; port {}", self.ports) };
        format!("{} ({}{ports})", self.id, self.scopes)
    }
}

impl Control {
    pub async fn create_link(&self, actor: &Actor, sandbox: &str, request: CreateLink) -> Result<Link> {
        let actor = &actor.sharing(&request.scopes, request.control);
        let (permit, sandbox) = self.permit_on(actor, sharing(request.control), sandbox).await?;
        let scopes: Vec<_> =
            LinkScope::ALL.iter().copied().filter(|scope| request.scopes.contains(scope)).collect();
        if scopes.is_empty() {
            return Err(Error::invalid("A link must open something. Give a scope, such as desktop."));
        }
        check_may_share(actor, &sandbox, &scopes, request.control)?;
        let ports = match request.ports {
            None if scopes.contains(&LinkScope::Ports) => {
                self.published_ports(&sandbox.id).await?.iter().map(|port| port.port).collect()
            }
            picked => picked.unwrap_or_default(),
        };
        let seconds = request.expires_in_seconds.unwrap_or(limits::LINK_DEFAULT_SECONDS);
        let asked_end = validate::expiry("A link", seconds, limits::LINK_MAX_SECONDS)?;
        let key_end = actor.key_id().and(actor.expires_at);
        let password_hash = match &request.password {
            Some(password) => {
                Some(validate::password(&password.0).map(|()| passwords::hash(&password.0))?.await?)
            }
            None => None,
        };
        let terms = Terms {
            id: LinkId::from_entropy(secrets::random()?),
            sandbox_id: sandbox.id.clone(),
            scopes: join_words(&scopes),
            ports: checked_ports(&scopes, ports)?,
            control: request.control,
            audience: request.audience,
            password_hash,
            expires_at: key_end.map_or(asked_end, |key_end| key_end.min(asked_end)),
        };
        let created_at = asked_end.minus_seconds(seconds);

        let mut transaction = self.store.begin().await?;
        sandboxes::undeleted(&mut transaction, &sandbox.id).await?;
        if live_links(&mut *transaction, &sandbox.id).await?.len() >= limits::LINKS_PER_SANDBOX {
            let detail =
                format!("A sandbox can have {} live links. Revoke one first.", limits::LINKS_PER_SANDBOX);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        sqlx::query(
            "INSERT INTO links (id, org_id, sandbox_id, user_id, key_id, scopes, control, audience, password_hash, created_at,
                                expires_at, ports)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        )
        .bind(terms.id.as_str())
        .bind(actor.org.as_str())
        .bind(sandbox.id.as_str())
        .bind(actor.user.id.as_str())
        .bind(actor.key_id().map(|id| id.as_str()))
        .bind(&terms.scopes)
        .bind(terms.control)
        .bind(terms.audience.as_str())
        .bind(&terms.password_hash)
        .bind(created_at.millis())
        .bind(terms.expires_at.millis())
        .bind(&terms.ports)
        .execute(&mut *transaction)
        .await?;
        permit.commit(transaction, &terms.for_timeline()).await?;
        let row =
            LinkRow { terms, user_id: actor.user.id.clone(), user_name: actor.user.name.clone(), created_at };
        Ok(self.link_of(row, true))
    }

    /// The links that still work, newest first.
    pub async fn list_links(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Link>> {
        let (_, sandbox) = self.permit_on(actor, Operation::ListLinks, sandbox).await?;
        let rows = live_links(self.store.read(), &sandbox.id).await?;
        Ok(rows.into_iter().map(|row| self.link_seen_by(actor, &sandbox, row)).collect())
    }

    /// Connections to the ports that it no longer opens are closed.
    pub async fn update_link(&self, actor: &Actor, id: &LinkId, request: UpdateLink) -> Result<Link> {
        let mut row = self.find_link(actor, id).await?;
        let takes_away = split_words(&row.terms.ports).iter().any(|port| !request.ports.contains(port));
        let effects =
            [Operation::VisitSharedPort].into_iter().chain(takes_away.then_some(Operation::RevokeLink));
        let judged = &actor.amounting_to(effects).about(row.in_words());
        let (permit, sandbox) =
            self.permit_on(judged, Operation::SetLinkPorts, row.terms.sandbox_id.as_str()).await?;
        row.terms.ports = checked_ports(&split_words(&row.terms.scopes), request.ports)?;
        let mut transaction = self.store.begin().await?;
        let update = sqlx::query(
            "UPDATE links SET ports = $1 WHERE id = $2 AND revoked_at IS NULL AND expires_at > $3",
        );
        let update = update.bind(&row.terms.ports).bind(id.as_str()).bind(Timestamp::now().millis());
        if update.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(Error::conflict("That link has expired or was revoked. Make a new one."));
        }
        permit.commit(transaction, &row.terms.for_timeline()).await?;
        Ok(self.link_seen_by(actor, &sandbox, row))
    }

    pub async fn revoke_link(&self, actor: &Actor, id: &LinkId) -> Result<()> {
        let row = self.find_link(actor, id).await?;
        let actor = &actor.about(row.in_words());
        let (permit, _) = self.permit_on(actor, Operation::RevokeLink, row.terms.sandbox_id.as_str()).await?;
        let mut transaction = self.store.begin().await?;
        sqlx::query("UPDATE links SET revoked_at = COALESCE(revoked_at, $1) WHERE id = $2")
            .bind(Timestamp::now().millis())
            .bind(id.as_str())
            .execute(&mut *transaction)
            .await?;
        permit.commit(transaction, id.as_str()).await
    }

    async fn find_link(&self, actor: &Actor, id: &LinkId) -> Result<LinkRow> {
        let query = sqlx::query_as(
            "SELECT l.*, u.name AS user_name FROM links l JOIN users u ON u.id = l.user_id WHERE l.id = $1 AND l.org_id = $2",
        );
        let row = query.bind(id.as_str()).bind(actor.org.as_str()).fetch_optional(self.store.read()).await?;
        row.ok_or_else(|| Error::not_found(format!("There is no link {id}. `pols share ls` lists them.")))
    }

    fn link_seen_by(&self, actor: &Actor, sandbox: &SandboxRow, row: LinkRow) -> Link {
        let (scopes, control) = (split_words(&row.terms.scopes), row.terms.control);
        let could_make_it = check_may_share(actor, sandbox, &scopes, control).is_ok()
            && !actor.sharing(&scopes, control).is_opposed(sharing(control));
        self.link_of(row, could_make_it)
    }

    fn link_of(&self, row: LinkRow, with_address: bool) -> Link {
        let Terms { id, sandbox_id, scopes, ports, control, audience, password_hash, expires_at } = row.terms;
        let scopes: Vec<LinkScope> = split_words(&scopes);
        let token = with_address.then(|| self.signer.token(Purpose::Link, id.as_str()));
        let suits_stock_clients =
            scopes.contains(&LinkScope::Desktop) && audience == Audience::Anyone && password_hash.is_none();
        Link {
            url: token.as_ref().map(|token| format!("{}/s/{token}", self.site.origin())),
            websockify_url: token
                .filter(|_| suits_stock_clients)
                .map(|token| format!("{}/websockify?token={token}", self.site.websocket_origin())),
            id,
            sandbox_id,
            scopes,
            ports: split_words(&ports),
            control,
            audience,
            has_password: password_hash.is_some(),
            created_by: Person { id: row.user_id, name: row.user_name },
            created_at: row.created_at,
            expires_at,
        }
    }
}

async fn live_links(database: impl SqliteExecutor<'_>, sandbox: &SandboxId) -> Result<Vec<LinkRow>> {
    let query = sqlx::query_as(
        "SELECT l.*, u.name AS user_name FROM links l JOIN users u ON u.id = l.user_id
         WHERE l.sandbox_id = $1 AND l.expires_at > $2 AND l.revoked_at IS NULL ORDER BY l.created_at DESC",
    );
    Ok(query.bind(sandbox.as_str()).bind(Timestamp::now().millis()).fetch_all(database).await?)
}
