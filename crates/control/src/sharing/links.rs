//! Links that open part of one sandbox. This makes, lists and revokes them; `authz` lets their holders in.

use std::sync::Arc;

use pols_api::{
    Audience, CreateLink, ErrorCode, Link, LinkId, LinkScope, NextOperation, Person, SharedView, UpdateLink,
    limits,
};
use pols_store as store;
use pols_store::{Store, links::LinkRow, sandboxes::SandboxRow, tokens, tokens::Purpose};

use crate::{
    Actor, Error, Result, Site,
    authz::{Authz, link_holders::unknown_link, operations::Operation, passwords},
    checks::undeleted,
    validate,
};

fn sharing(control: bool) -> Operation {
    if control { Operation::ShareControl } else { Operation::ShareView }
}

/// A key cannot share what its own scopes keep from it.
fn check_may_share(actor: &Actor, sandbox: &SandboxRow, scopes: &[LinkScope], control: bool) -> Result<()> {
    let mut needed = scopes.iter().copied().map(Operation::shared_by).chain([sharing(control)]);
    needed.try_for_each(|operation| operation.check(actor, Some(&sandbox.owner_id)))
}

/// As they are stored.
fn checked_ports(scopes: &[LinkScope], mut ports: Vec<u16>) -> Result<Vec<u16>> {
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
    Ok(ports)
}

fn in_words(link: &LinkRow) -> String {
    let kind = if link.control { "control" } else { "view-only" };
    format!("{}'s {kind} link ({})", link.user_name, joined(&link.scopes))
}

fn for_timeline(link: &LinkRow) -> String {
    let ports = if link.ports.is_empty() { String::new() } else { format!("; port {}", joined(&link.ports)) };
    format!("{} ({}{ports})", link.id, joined(&link.scopes))
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

#[derive(Clone)]
pub struct Links {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) site: Arc<Site>,
}

impl Links {
    pub async fn create_link(&self, actor: &Actor, sandbox: &str, request: CreateLink) -> Result<Link> {
        let actor = &actor.sharing(&request.scopes, request.control);
        let (permit, sandbox) = self.authz.permit_on(actor, sharing(request.control), sandbox).await?;
        let scopes: Vec<_> =
            LinkScope::ALL.iter().copied().filter(|scope| request.scopes.contains(scope)).collect();
        if scopes.is_empty() {
            return Err(Error::invalid("A link must open something. Give a scope, such as desktop."));
        }
        check_may_share(actor, &sandbox, &scopes, request.control)?;
        let ports = match request.ports {
            None if scopes.contains(&LinkScope::Ports) => {
                store::ports::list(&mut self.store.read(), &[&sandbox.id])
                    .await?
                    .iter()
                    .map(|port| port.port)
                    .collect()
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
        let row = LinkRow {
            id: LinkId::from_entropy(tokens::random()),
            sandbox_id: sandbox.id.clone(),
            org_id: actor.org.clone(),
            user_id: actor.user.id.clone(),
            user_name: actor.user.name.clone(),
            key_id: actor.key_id().cloned(),
            ports: checked_ports(&scopes, ports)?,
            scopes,
            created_at: asked_end.minus_seconds(seconds),
            control: request.control,
            audience: request.audience,
            password_hash,
            expires_at: key_end.map_or(asked_end, |key_end| key_end.min(asked_end)),
        };

        let mut tx = self.store.begin().await?;
        undeleted(&mut tx, &sandbox.id).await?;
        if store::links::list_live(&mut tx, &sandbox.id).await?.len() >= limits::LINKS_PER_SANDBOX {
            let detail =
                format!("A sandbox can have {} live links. Revoke one first.", limits::LINKS_PER_SANDBOX);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        store::links::insert(&mut tx, &row).await?;
        permit.commit(tx, &for_timeline(&row)).await?;
        Ok(self.link_of(row, true))
    }

    /// The links that still work, newest first.
    pub async fn list_links(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Link>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ListLinks, sandbox).await?;
        let rows = store::links::list_live(&mut self.store.read(), &sandbox.id).await?;
        Ok(rows.into_iter().map(|row| self.link_seen_by(actor, &sandbox, row)).collect())
    }

    /// Connections to the ports that it no longer opens are closed.
    pub async fn update_link(&self, actor: &Actor, id: &LinkId, request: UpdateLink) -> Result<Link> {
        let mut row = self.find_link(actor, id).await?;
        let takes_away = row.ports.iter().any(|port| !request.ports.contains(port));
        let effects =
            [Operation::VisitSharedPort].into_iter().chain(takes_away.then_some(Operation::RevokeLink));
        let judged = &actor.amounting_to(effects).with_object(in_words(&row));
        let (permit, sandbox) =
            self.authz.permit_on(judged, Operation::SetLinkPorts, row.sandbox_id.as_str()).await?;
        row.ports = checked_ports(&row.scopes, request.ports)?;
        let mut tx = self.store.begin().await?;
        if !store::links::set_ports(&mut tx, id, &row.ports).await? {
            return Err(Error::conflict("That link has expired or was revoked. Make a new one."));
        }
        permit.commit(tx, &for_timeline(&row)).await?;
        Ok(self.link_seen_by(actor, &sandbox, row))
    }

    pub async fn revoke_link(&self, actor: &Actor, id: &LinkId) -> Result<()> {
        let row = self.find_link(actor, id).await?;
        let actor = &actor.with_object(in_words(&row));
        let (permit, _) = self.authz.permit_on(actor, Operation::RevokeLink, row.sandbox_id.as_str()).await?;
        let mut tx = self.store.begin().await?;
        store::links::revoke(&mut tx, id).await?;
        permit.commit(tx, id.as_str()).await
    }

    pub async fn shared_view(&self, actor: &Actor) -> Result<SharedView> {
        let (Some(holder), Some(expires_at)) = (actor.holder(), actor.expires_at) else {
            return Err(unknown_link());
        };
        let (_, sandbox) =
            self.authz.permit_on(actor, Operation::ReadPresence, holder.sandbox.as_str()).await?;
        Ok(SharedView {
            link_id: holder.link.clone(),
            control: holder.control && actor.controls(&sandbox.owner_id),
            sandbox_id: sandbox.id,
            sandbox_name: sandbox.name,
            status: sandbox.status,
            scopes: holder.scopes.clone(),
            expires_at,
        })
    }

    async fn find_link(&self, actor: &Actor, id: &LinkId) -> Result<LinkRow> {
        let row = store::links::find(&mut self.store.read(), id).await?.filter(|row| row.org_id == actor.org);
        row.ok_or_else(|| {
            Error::not_found(format!("There is no link {id}. Check the id.")).next(NextOperation::ListLinks)
        })
    }

    fn link_seen_by(&self, actor: &Actor, sandbox: &SandboxRow, row: LinkRow) -> Link {
        let (scopes, control) = (&row.scopes, row.control);
        let could_make_it = check_may_share(actor, sandbox, scopes, control).is_ok()
            && !actor.sharing(scopes, control).is_restricted(sharing(control));
        self.link_of(row, could_make_it)
    }

    fn link_of(&self, row: LinkRow, with_address: bool) -> Link {
        let LinkRow { id, sandbox_id, scopes, ports, control, audience, password_hash, expires_at, .. } = row;
        let token = with_address.then(|| self.store.signer().token(Purpose::Link, id.as_str()));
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
            ports,
            control,
            audience,
            has_password: password_hash.is_some(),
            created_by: Person { id: row.user_id, name: row.user_name },
            created_at: row.created_at,
            expires_at,
        }
    }
}
