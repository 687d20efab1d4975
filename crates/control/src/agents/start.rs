//! Starting an agent, in a new sandbox or in one that runs. All is checked before anything is stored.

use pols_api::{
    Agent, AgentKind, AgentQuery, AgentState, CheckpointId, CreateSandbox, EgressEntry, EgressPolicy,
    EgressPreset, Labels, NextOperation, OrgEgress, SandboxId, StartAgent, TRIES_LABEL, limits,
    text::is_unsafe_to_show,
};
use pols_store as store;
use pols_store::{
    Transaction,
    agents::{AgentRow, AgentSpec, NewAgent, Repository},
    sandboxes::SandboxRow,
    tokens,
};
use pols_supervisor::guest;

use super::{Agents, find, inputs::checked_prompt, present_state, repository::Address};
use crate::{
    Actor, Error, Result, WaitTime,
    admission::{Claim, check_quota},
    authz::{idempotency::Idempotency, operations::Operation, permit::Permit},
    checks::undeleted,
    sandboxes::create::Creation,
    validate,
    vault::attach::attach_secrets,
};

/// A request that has been checked.
struct Plan {
    spec: AgentSpec,
    prompt: Option<String>,
    forks_due: u32,
    /// The ids of the vault entries to attach.
    secrets: Vec<String>,
    /// For a new sandbox.
    egress: EgressPolicy,
}

impl Agents {
    /// With a wait, it waits until every try has its sandbox and its code, or the first is not working.
    pub async fn start_agent(
        &self,
        actor: &Actor,
        request: StartAgent,
        idempotency_key: Option<&str>,
        wait: WaitTime,
    ) -> Result<Vec<Agent>> {
        let idempotency = Idempotency::new(actor, idempotency_key, &request)?;
        let sandbox = match &request.sandbox {
            Some(sandbox) => Some(self.authz.find_for(actor, sandbox).await?),
            None => None,
        };
        Operation::StartAgent
            .check(actor, Some(sandbox.as_ref().map_or(&actor.user.id, |it| &it.owner_id)))?;
        match sandbox {
            Some(_) if request.new_sandbox.is_some() => {
                return Err(Error::invalid("Give sandbox or new_sandbox, not both."));
            }
            Some(_) => {}
            None => Operation::CreateSandbox.check(actor, None)?,
        }
        let plan = self.plan(actor, &request, sandbox.as_ref()).await?;
        let id = match sandbox {
            _ if request.dry_run => return Ok(Vec::new()),
            Some(sandbox) => self.start_in(actor, sandbox, plan, idempotency).await?,
            None => self.start_in_new(actor, &request, plan, idempotency).await?,
        };
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadAgents, id.as_str()).await?;
        let read = || async { find(&mut self.store.read(), &sandbox).await };
        let is_under_way = |row: &AgentRow| row.prepared || present_state(row).state != AgentState::Working;
        let first = self.shown(permit.wait_for(wait, read, is_under_way).await?);
        match first.tries().filter(|_| request.count > Some(1)) {
            Some(label) => self.list_agents(actor, AgentQuery { label: Some(label), state: None }).await,
            None => Ok(vec![first]),
        }
    }

    async fn start_in_new(
        &self,
        actor: &Actor,
        request: &StartAgent,
        plan: Plan,
        idempotency: Idempotency<'_>,
    ) -> Result<SandboxId> {
        let owner = &actor.user.id;
        let object = format!("{} in a new sandbox", request.kind.facts().title);
        let effects = plan.effects().chain([Operation::CreateSandbox]);
        let actor = &actor.amounting_to(effects).with_object(object);
        let mut permit = self.authz.permit_owned(actor, Operation::StartAgent, owner).await?;
        let mut creating = self.authz.permit(actor, Operation::CreateSandbox).await?;
        let mut new = CreateSandbox {
            egress: Some(plan.egress.clone()),
            ..request.new_sandbox.clone().unwrap_or_default()
        };
        new.secrets.extend(plan.secrets.iter().cloned());
        let (mut tx, id) = match self.sandboxes.begin_creation(&mut creating, new, idempotency).await? {
            Creation::Earlier(id) => return id.parse().map_err(Error::internal),
            Creation::New(tx, sandbox) => (tx, sandbox.id),
        };
        permit.sandbox = Some(id.clone());
        let sandbox = store::sandboxes::get(&mut tx, &id).await?;
        let is_bare = plan.spec.repository.is_none() && plan.forks_due == 0 && plan.prompt.is_some();
        self.store_start(&permit, &mut tx, &sandbox, plan, is_bare.then(|| CheckpointId::first_of(&id)))
            .await?;
        permit.commit_recorded(tx).await.map(|()| id)
    }

    async fn start_in(
        &self,
        actor: &Actor,
        sandbox: SandboxRow,
        plan: Plan,
        idempotency: Idempotency<'_>,
    ) -> Result<SandboxId> {
        plan.effects().try_for_each(|effect| effect.check(actor, Some(&sandbox.owner_id)))?;
        let object = format!("{} in {}", plan.spec.kind.facts().title, sandbox.name);
        let actor = &actor.amounting_to(plan.effects()).with_object(object);
        let (permit, sandbox) =
            self.authz.permit_on(actor, Operation::StartAgent, sandbox.id.as_str()).await?;
        self.supervisor.running(&sandbox)?.require_current_guest().await?;

        let mut tx = self.store.begin().await?;
        if idempotency.earlier_or_claim(&mut tx, &tokens::new_token()).await?.is_some() {
            return Ok(sandbox.id);
        }
        let sandbox = undeleted(&mut tx, &sandbox.id).await?;
        if store::agents::find(&mut tx, &sandbox.id)
            .await?
            .is_some_and(|agent| super::is_unfinished(&agent.stored))
        {
            let detail = format!(
                "The agent in {} has not finished. Stop it first, or send it the prompt.",
                sandbox.name
            );
            return Err(Error::conflict(detail).next_on(NextOperation::StopAgent, &sandbox.name));
        }
        attach_secrets(
            &self.store,
            &mut tx,
            actor,
            &sandbox,
            (&[], &plan.secrets),
            &sandbox.variables(&self.store)?,
        )
        .await?;
        self.store_start(&permit, &mut tx, &sandbox, plan, None).await?;
        permit.commit_recorded(tx).await.map(|()| sandbox.id)
    }

    async fn store_start(
        &self,
        permit: &Permit<'_>,
        tx: &mut Transaction,
        sandbox: &SandboxRow,
        Plan { spec, prompt, forks_due, .. }: Plan,
        base_checkpoint: Option<CheckpointId>,
    ) -> Result<()> {
        let (actor, id) = (permit.actor, &sandbox.id);
        if forks_due > 0 {
            let claim = Claim::Forks(forks_due.into(), sandbox.resources);
            (check_quota(tx, &actor.org, &self.supervisor.prices, claim).await)
                .map_err(|error| error.after("There is no room for that many tries."))?;
            let value = format!("{}-{}", sandbox.name, hex::encode(tokens::random::<2>()));
            let labels =
                validate::changed_labels(&sandbox.labels, &[], &Labels::from([(TRIES_LABEL.into(), value)]))?;
            store::sandboxes::set_labels(tx, id, &labels).await?;
        }
        store::sandboxes::set_inside(tx, id, &actor.user.id, actor.binding_key()).await?;
        let new = NewAgent {
            org: &actor.org,
            sandbox: id,
            spec: &spec,
            started_by: &actor.label(),
            forks_due,
            base_checkpoint,
        };
        store::agents::insert(tx, new).await?;
        let source = spec
            .repository
            .as_ref()
            .map(|repository| format!(", from {}", repository.url))
            .unwrap_or_default();
        let detail = format!("{} in {}{source}", spec.kind.facts().title, spec.folder);
        store::events::insert(tx, &permit.event(&detail)).await?;
        match prompt {
            Some(prompt) => self.store_prompt(permit, tx, sandbox, &prompt).await,
            None => Ok(()),
        }
    }

    async fn plan(&self, actor: &Actor, request: &StartAgent, sandbox: Option<&SandboxRow>) -> Result<Plan> {
        let prompt = request.prompt.as_deref().map(checked_prompt).transpose()?;
        let count = request.count.unwrap_or(1);
        if !(1..=limits::TRIES_PER_PROMPT).contains(&count) || (count > 1 && prompt.is_none()) {
            return Err(Error::invalid(format!(
                "count must be from 1 to {}, and needs a prompt.",
                limits::TRIES_PER_PROMPT
            )));
        }
        let address = request.repository.as_deref().map(Address::parse).transpose()?;
        let branch = request.branch.as_deref().map(|branch| word("branch", branch)).transpose()?;
        if branch.is_some() && address.is_none() {
            return Err(Error::invalid("A branch needs a repository. Give one, or leave the branch out."));
        }
        let model = request.model.as_deref().map(|model| word("model", model)).transpose()?;
        let folder = request.folder.as_deref().or(address.as_ref().map(Address::name)).unwrap_or_default();
        validate::path("The folder", folder)?;
        if folder.contains(is_unsafe_to_show) {
            return Err(Error::invalid("The folder has a control character in its name. Choose another."));
        }
        let folder = guest::absolute_path(folder);

        let new = request.new_sandbox.as_ref();
        let org = store::orgs::egress(&mut self.store.read(), &actor.org).await?;
        let given = sandbox.map(|sandbox| &sandbox.egress).or(new.and_then(|new| new.egress.as_ref()));
        let egress = given.cloned().unwrap_or_else(|| default_egress(request.kind, address.as_ref(), &org));
        let hosts = [(request.kind.facts().api_host, 443)].into_iter().filter(|_| !request.login);
        for (host, port) in hosts.chain(address.iter().map(|address| (&*address.host, address.port()))) {
            check_reach(&egress, org.ceiling.as_ref(), host, port)?;
        }

        let entries = self.entries(actor, sandbox, new.map_or(&[], |new| &new.secrets)).await?;
        let key = (!request.login).then(|| entries.model_key(request.kind)).transpose()?;
        let token = match &address {
            Some(address) => self.git_token(&entries, address).await?,
            None => None,
        };
        let repository = address.map(|Address { url, .. }| Repository {
            origin: url.origin().ascii_serialization(),
            url: url.into(),
            branch,
            token_name: token.map(|token| token.name.clone()),
        });
        Ok(Plan {
            spec: AgentSpec {
                kind: request.kind,
                folder,
                model,
                key_name: key.map(|key| key.name.clone()),
                repository,
            },
            prompt,
            forks_due: count - 1,
            secrets: entries.to_attach(key.into_iter().chain(token)),
            egress,
        })
    }
}

impl Plan {
    /// What else it amounts to, for the tool policy.
    fn effects(&self) -> impl Iterator<Item = Operation> {
        let effects = [
            (Operation::PromptAgent, self.prompt.is_some()),
            (Operation::ForkSandbox, self.forks_due > 0),
            (Operation::UseSecret, !self.secrets.is_empty()),
        ];
        effects.into_iter().filter_map(|(operation, applies)| applies.then_some(operation))
    }
}

/// A value that becomes an argument of a program.
fn word(what: &str, text: &str) -> Result<String> {
    const MAX_BYTES: usize = 255;
    let text = text.trim();
    let is_odd = |c: char| c.is_whitespace() || is_unsafe_to_show(c);
    if !(1..=MAX_BYTES).contains(&text.len()) || text.starts_with('-') || text.contains(is_odd) {
        return Err(Error::invalid(format!(
            "The {what} must be one word of up to {MAX_BYTES} bytes, with no dash in front."
        )));
    }
    Ok(text.into())
}

/// The org's own list, and as much of what the work needs as its ceiling allows.
fn default_egress(kind: AgentKind, address: Option<&Address>, org: &OrgEgress) -> EgressPolicy {
    use EgressPreset::*;
    let facts = kind.facts();
    let presets =
        [facts.preset, Packages, Apt, Npm, Pypi, Cargo, Go, Maven, Rubygems].map(EgressEntry::Preset);
    let with_port = |host: &str, port: u16| format!("{host}:{port}").parse();
    let wanted = (presets.into_iter().chain(facts.api_host.parse()).chain(with_port(facts.api_host, 443)))
        .chain(address.into_iter().flat_map(Address::egress_entries))
        .chain(address.into_iter().flat_map(|address| with_port(&address.host, address.port())));
    let listed = org.default.clone().filter(|default| *default != EgressPolicy::Open);
    wanted.fold(listed.unwrap_or(EgressPolicy::None), |policy, entry| {
        let alone = EgressPolicy::List(vec![entry.clone()]);
        let is_allowed = org.ceiling.as_ref().is_none_or(|ceiling| alone.beyond(ceiling).is_none());
        match is_allowed && alone.beyond(&policy).is_some() {
            true => policy.clone().with(entry).unwrap_or(policy),
            false => policy,
        }
    })
}

fn check_reach(policy: &EgressPolicy, ceiling: Option<&EgressPolicy>, host: &str, port: u16) -> Result<()> {
    let (whose, fix) = match ceiling {
        Some(ceiling) if !ceiling.allows(Some(host), None, port) => {
            ("org's egress ceiling", "Ask an admin to raise it")
        }
        _ if !policy.allows(Some(host), None, port) => ("sandbox's network policy", "Add it there"),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("The agent must reach {host}, which the {whose} does not allow. {fix}.")))
}
