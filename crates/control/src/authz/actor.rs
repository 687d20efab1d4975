use std::sync::Arc;

use pols_api::{
    AgentKind, KeyId, KeyScope, LinkId, LinkScope, LoginId, OrgId, Person, Role, SandboxId, Timestamp,
    UserId, ViewerId,
};
use pols_store::{events::Author, members::Maker};
use pols_supervisor::lease::Party;

use crate::authz::policy::{Policy, call::Call};

/// Someone whose credential has been checked. Only this area makes one.
#[derive(Debug, Clone)]
pub struct Actor {
    pub(crate) org: OrgId,
    /// The member, or the maker of the key or link.
    pub(crate) user: Person,
    /// That person's role at present, which no key or link exceeds.
    pub(crate) role: Role,
    pub(crate) operator: bool,
    pub(crate) grant: Grant,
    pub(crate) expires_at: Option<Timestamp>,
    /// It acts for a page that reads or reconnects by itself, and so wakes no sandbox.
    pub(super) is_passive: bool,
    /// The request that it is making, for the tool policy.
    pub(super) call: Arc<Call>,
}

#[derive(Debug, Clone)]
pub(crate) enum Grant {
    Login(LoginId),
    /// Without scopes, a key has all but `manage`.
    Key {
        id: KeyId,
        name: String,
        scopes: Option<Vec<KeyScope>>,
        /// `None` where neither it nor its org has a rule.
        policy: Option<Arc<Policy>>,
    },
    Link(LinkHolder),
    Inside(Inside),
}

/// A program inside a sandbox. It acts for whoever started the agent there, or else made the sandbox, and is bound
/// as their key is.
#[derive(Debug, Clone)]
pub(crate) struct Inside {
    pub sandbox: SandboxId,
    pub agent: Option<AgentKind>,
    pub key: Option<KeyId>,
    pub scopes: Option<Vec<KeyScope>>,
    pub policy: Option<Arc<Policy>>,
    /// False only while pols makes the forks that an agent was started with.
    pub is_confined: bool,
}

/// One browser's use of a link.
#[derive(Debug, Clone)]
pub(crate) struct LinkHolder {
    pub link: LinkId,
    pub viewer: ViewerId,
    /// For a link that is for the org: who the holder is, and the login that shows it.
    pub member: Option<(Person, LoginId)>,
    pub sandbox: SandboxId,
    pub scopes: Vec<LinkScope>,
    /// Those that its maker picked.
    pub ports: Vec<u16>,
    pub control: bool,
}

impl Inside {
    pub fn author(sandbox: &SandboxId, agent: Option<AgentKind>, user: UserId, user_name: &str) -> Author {
        let program = agent.map_or("A program", |kind| kind.facts().title);
        Author { user, grant: sandbox.to_string(), label: format!("{program} (inside, for {user_name})") }
    }
}

impl Grant {
    pub fn id(&self) -> &str {
        match self {
            Self::Login(id) => id.as_str(),
            Self::Key { id, .. } => id.as_str(),
            Self::Link(holder) => holder.link.as_str(),
            Self::Inside(inside) => inside.sandbox.as_str(),
        }
    }

    /// What `actor_of_grant` takes to check this grant again. It is no secret, and proves nothing.
    pub fn handle(&self) -> String {
        match self {
            Self::Link(LinkHolder { link, viewer, member, .. }) => {
                format!("{link}~{viewer}~{}", member.as_ref().map_or("", |(_, login)| login.as_str()))
            }
            _ => self.id().to_owned(),
        }
    }
}

impl Actor {
    pub(super) fn new(maker: Maker, grant: Grant, expires_at: Option<Timestamp>) -> Self {
        let user = Person { id: maker.user_id, name: maker.user_name };
        Self {
            org: maker.org_id,
            user,
            role: maker.role,
            operator: maker.operator,
            grant,
            expires_at,
            is_passive: false,
            call: Arc::default(),
        }
    }

    /// The same actor, for a call that must not wake a sandbox.
    pub fn passive(&self) -> Self {
        Self { is_passive: true, ..self.clone() }
    }

    pub(crate) fn key_id(&self) -> Option<&KeyId> {
        match &self.grant {
            Grant::Key { id, .. } => Some(id),
            _ => None,
        }
    }

    /// Whether it is a program and not a person.
    pub(crate) fn is_agent(&self) -> bool {
        matches!(self.grant, Grant::Key { .. } | Grant::Inside(_))
    }

    /// The key whose rules bind it.
    pub(crate) fn binding_key(&self) -> Option<&KeyId> {
        match &self.grant {
            Grant::Inside(inside) => inside.key.as_ref(),
            _ => self.key_id(),
        }
    }

    /// The one sandbox that exists for it.
    pub(crate) fn only_sandbox(&self) -> Option<&SandboxId> {
        match &self.grant {
            Grant::Inside(inside) => inside.is_confined.then_some(&inside.sandbox),
            _ => self.linked_sandbox(),
        }
    }

    pub(crate) fn holder(&self) -> Option<&LinkHolder> {
        match &self.grant {
            Grant::Link(holder) => Some(holder),
            _ => None,
        }
    }

    /// The same for all of one viewer's connections. An agent is never the person whose key it has.
    pub(crate) fn identity(&self) -> &str {
        match &self.grant {
            Grant::Login(_) => self.user.id.as_str(),
            Grant::Key { id, .. } => id.as_str(),
            Grant::Link(holder) => holder.viewer.as_str(),
            Grant::Inside(inside) => inside.sandbox.as_str(),
        }
    }

    /// The one sandbox that a link opens.
    pub fn linked_sandbox(&self) -> Option<&SandboxId> {
        self.holder().map(|holder| &holder.sandbox)
    }

    /// Whether the person behind this actor controls what `owner` owns.
    pub(crate) fn controls(&self, owner: &UserId) -> bool {
        self.role >= Role::Admin || (self.role == Role::Member && self.user.id == *owner)
    }

    /// How other viewers see this actor.
    pub(crate) fn name(&self) -> String {
        match self.holder() {
            None => self.user.name.clone(),
            Some(LinkHolder { member: Some((person, _)), .. }) => person.name.clone(),
            Some(LinkHolder { viewer, .. }) => {
                format!("Guest {}", &viewer.as_str()[viewer.as_str().len() - 4..])
            }
        }
    }

    /// How the timeline names this actor.
    pub(crate) fn label(&self) -> String {
        match &self.grant {
            Grant::Login(_) => self.name(),
            Grant::Key { name, .. } => format!("{} (key: {name})", self.user.name),
            Grant::Link(holder) => format!("{} (link of {}: {})", self.name(), self.user.name, holder.link),
            Grant::Inside(Inside { sandbox, agent, .. }) => {
                Inside::author(sandbox, *agent, self.user.id.clone(), &self.user.name).label
            }
        }
    }
}

impl From<&Actor> for Author {
    fn from(actor: &Actor) -> Self {
        Self { user: actor.user.id.clone(), grant: actor.grant.id().to_owned(), label: actor.label() }
    }
}

impl From<&Actor> for Party {
    fn from(actor: &Actor) -> Self {
        Self { id: actor.identity().to_owned(), name: actor.name() }
    }
}
