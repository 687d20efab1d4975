//! Finds the vault entries that an agent needs. Only one that is bound to its host will do, since any other would
//! enter the guest.

use pols_api::{AgentKind, SecretKind};
use pols_store as store;
use pols_store::{sandboxes::SandboxRow, vault::EntryRow};

use super::{Agents, repository::Address};
use crate::{Actor, Error, Result, vault::entry::is_usable_by};

const TOKEN_NAMES: [&str; 4] = ["GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN", "GIT_TOKEN"];

/// Those that the sandbox has or is to get, then the actor's own, then the org's.
pub(super) struct Entries {
    chosen: Vec<EntryRow>,
    others: Vec<EntryRow>,
}

impl Agents {
    pub(super) async fn entries(
        &self,
        actor: &Actor,
        sandbox: Option<&SandboxRow>,
        named: &[String],
    ) -> Result<Entries> {
        let db = &mut self.store.read();
        let mut others = store::vault::visible(db, &actor.org, &actor.user.id, None).await?;
        let is_own = sandbox.is_none_or(|sandbox| sandbox.owner_id == actor.user.id);
        others.retain(|entry| is_usable_by(entry, actor) && (is_own || !entry.is_personal()));
        others.sort_by_key(|entry| !entry.is_personal());
        let chosen = match sandbox {
            Some(sandbox) => store::vault::attached_to(db, &sandbox.id).await?,
            None => {
                let find = |name: &String| {
                    others.iter().find(|entry| entry.name == *name || entry.id.as_str() == name)
                };
                named.iter().filter_map(find).cloned().collect()
            }
        };
        Ok(Entries { chosen, others })
    }

    /// `None` for a repository that needs none. Without a token, its host is asked whether it does.
    pub(super) async fn git_token<'a>(
        &self,
        entries: &'a Entries,
        address: &Address,
    ) -> Result<Option<&'a EntryRow>> {
        let (host, is_https) = (&address.host, address.url.scheme() == "https");
        if let Some(token) = entries.bound(&TOKEN_NAMES, host).filter(|_| is_https) {
            return Ok(Some(token));
        }
        if !matches!(self.supervisor.status_of(&address.refs_url()).await, Some(401 | 403 | 404)) {
            return Ok(None);
        }
        let name = match host.as_str() {
            "github.com" => "GITHUB_TOKEN",
            "gitlab.com" => "GITLAB_TOKEN",
            _ => "GIT_TOKEN",
        };
        let scheme = if is_https { "" } else { ", and give its https address" };
        Err(Error::invalid(format!(
            "{} is private or does not exist, so nothing was created. Check the address, or add a token to the vault \
             as {name}, bound to {host}{scheme}.",
            address.url
        ))
        .needs_secret(name, host))
    }
}

impl Entries {
    pub fn model_key(&self, kind: AgentKind) -> Result<&EntryRow> {
        let facts = kind.facts();
        let (title, host) = (facts.title, facts.api_host);
        let is_key = |entry: &&EntryRow| facts.key_names.contains(&entry.name.as_str());
        let exposed = self.chosen.iter().filter(is_key).find(|entry| !is_bound_to(entry, host));
        if let Some(key) = self.bound(facts.key_names, host).filter(|_| exposed.is_none()) {
            return Ok(key);
        }
        let (name, fault) = match exposed.or(self.others.iter().find(is_key)) {
            Some(entry) if entry.kind == SecretKind::Bound => {
                (&*entry.name, format!("the vault's is not bound to {host}"))
            }
            Some(entry) => {
                (&*entry.name, "the vault's is not bound to a host, and would enter the sandbox".into())
            }
            None => (facts.key_names[0], "the vault has none that you may use".into()),
        };
        Err(Error::invalid(format!(
            "{title} needs a key, and {fault}. Nothing was created. Add it to the vault as {name}, bound to {host}, or \
             use a subscription login."
        ))
        .needs_secret(name, host))
    }

    fn bound(&self, names: &[&str], host: &str) -> Option<&EntryRow> {
        [&self.chosen, &self.others].into_iter().find_map(|entries| {
            names
                .iter()
                .find_map(|name| entries.iter().find(|entry| entry.name == *name && is_bound_to(entry, host)))
        })
    }

    /// The ids of those among `needed` that the sandbox does not have yet.
    pub fn to_attach<'a>(&self, needed: impl IntoIterator<Item = &'a EntryRow>) -> Vec<String> {
        let is_new = |entry: &&EntryRow| self.chosen.iter().all(|chosen| chosen.id != entry.id);
        needed.into_iter().filter(is_new).map(|entry| entry.id.to_string()).collect()
    }
}

fn is_bound_to(entry: &EntryRow, host: &str) -> bool {
    entry.kind == SecretKind::Bound && entry.hosts.iter().any(|pattern| pattern.matches(host))
}
