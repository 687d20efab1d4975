//! Tool policy: rules, of an org and of a key, that allow a key's calls, deny them or have a person asked.

pub(crate) mod approvals;
pub(crate) mod call;
mod rehearsals;
mod rule_index;
mod rules;
pub(crate) mod settings;
mod summary;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};

use parking_lot::Mutex;
use pols_api::{ErrorCode, EventType};
use pols_masking::Masks;
use pols_store::{events::NewEvent, sandboxes::SandboxRow};
use rules::{Effect, Rules, Subject};

use crate::{
    Actor, Error, Result,
    authz::{
        Authz,
        actor::Grant,
        operations::{Class, Operation, Scope},
    },
};

#[derive(Debug)]
pub(crate) struct Policy {
    org: Arc<Rules>,
    key: Arc<Rules>,
    approval_seconds: u32,
}

/// The sandbox that a call is about, if any, and what must not be shown of the call.
#[derive(Default)]
pub(super) struct Target<'a> {
    pub sandbox: Option<&'a SandboxRow>,
    pub masks: Masks,
}

/// What a policy says of a call that it does not simply allow.
#[derive(Clone)]
struct Restriction {
    effect: Effect,
    /// Such as "the org's rule `ask class destructive`".
    rule: String,
}

/// Lists of rules by their text, since every request of a key needs them.
#[derive(Default)]
pub(crate) struct ParsedRules(Mutex<HashMap<String, Arc<Rules>>>);

impl ParsedRules {
    const MAX_LISTS: usize = 256;

    /// `None` where neither list has a rule.
    pub fn policy(&self, org: &str, key: &str, approval_seconds: u32) -> Result<Option<Arc<Policy>>> {
        if org.is_empty() && key.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(Policy { org: self.list(org)?, key: self.list(key)?, approval_seconds })))
    }

    fn list(&self, text: &str) -> Result<Arc<Rules>> {
        if let Some(rules) = self.0.lock().get(text) {
            return Ok(rules.clone());
        }
        let rules = Arc::new(text.parse::<Rules>()?);
        let mut lists = self.0.lock();
        if lists.len() >= Self::MAX_LISTS {
            lists.clear();
        }
        lists.insert(text.to_owned(), rules.clone());
        Ok(rules)
    }
}

impl Policy {
    /// The stricter list wins, so a key's rules cannot lift its org's.
    fn restriction(&self, subject: &Subject) -> Option<Restriction> {
        let lists = [("key", &self.key), ("org", &self.org)];
        let found = lists.into_iter().filter_map(|(whose, rules)| Some((whose, rules.judge(subject)?)));
        let (whose, rule) = found.max_by_key(|(_, rule)| rule.effect)?;
        (rule.effect != Effect::Allow)
            .then(|| Restriction { effect: rule.effect, rule: format!("the {whose}'s rule `{}`", rule.text) })
    }
}

impl Restriction {
    fn denial(&self, operation: Operation) -> Error {
        let (name, rule) = (operation.row().name, &self.rule);
        Error::new(
            ErrorCode::PolicyDenied,
            format!(
                "This call ({name}) is denied by {rule}. Do not retry it; a person can change the rule in the console."
            ),
        )
    }
}

impl Actor {
    fn policy(&self) -> Option<&Arc<Policy>> {
        match &self.grant {
            Grant::Key { policy, .. } => policy.as_ref(),
            Grant::Inside(inside) => inside.policy.as_ref(),
            _ => None,
        }
    }

    fn restriction(&self, operation: Operation) -> Option<Restriction> {
        let (policy, rule) = (self.policy()?, operation.row());
        // A call that has changed something may read what came of it.
        let is_own_result = rule.class == Class::Read && self.call.has_acted.load(Ordering::Relaxed);
        if rule.scope == Scope::Account || is_own_result {
            return None;
        }
        let own = match self.call.command.as_ref().filter(|command| command.operation == operation) {
            Some(command) => command.restriction.clone(),
            None => {
                let tools =
                    self.call.tools.iter().copied().chain(self.call.tools.is_empty().then_some(&[][..]));
                let found = tools
                    .filter_map(|tools| policy.restriction(&Subject { operation, tools, command: None }));
                found.max_by_key(|found| found.effect)
            }
        };
        let effects =
            self.call.effects.iter().map(|&operation| Subject { operation, tools: &[], command: None });
        effects.filter_map(|subject| policy.restriction(&subject)).chain(own).max_by_key(|found| found.effect)
    }

    /// Whether a rule denies this, or has a person asked.
    pub(crate) fn is_restricted(&self, operation: Operation) -> bool {
        self.restriction(operation).is_some()
    }

    pub(crate) fn check_not_denied(&self, operation: Operation) -> Result<()> {
        let denial = self.restriction(operation).filter(|restriction| restriction.effect == Effect::Deny);
        denial.map_or(Ok(()), |restriction| Err(restriction.denial(operation)))
    }

    pub(crate) fn is_denied(&self, operation: Operation) -> bool {
        self.check_not_denied(operation).is_err()
    }
}

impl Authz {
    pub(super) async fn apply_policy(
        &self,
        actor: &Actor,
        operation: Operation,
        on: &Target<'_>,
    ) -> Result<()> {
        match actor.restriction(operation) {
            Some(restriction) if restriction.effect == Effect::Deny => {
                let detail =
                    format!("{}, by {}", summary::for_timeline(actor, operation, on), restriction.rule);
                self.store.queue_event_unless_behind(
                    NewEvent::new(
                        &actor.org,
                        on.sandbox.map(|sandbox| &sandbox.id),
                        EventType::PolicyDeny,
                        &detail,
                    )
                    .by(actor),
                );
                return Err(restriction.denial(operation));
            }
            Some(restriction) if !actor.call.is_approved.load(Ordering::Relaxed) => {
                self.use_or_ask_approval(actor, operation, on, &restriction.rule).await?;
                actor.call.is_approved.store(true, Ordering::Relaxed);
            }
            _ => {}
        }
        actor.call.has_acted.fetch_or(operation.row().class != Class::Read, Ordering::Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_list_can_lift_the_other() {
        let effect = |org, key| {
            let subject = Subject { operation: Operation::DeleteSandbox, tools: &[], command: None };
            ParsedRules::default()
                .policy(org, key, 1)
                .unwrap()?
                .restriction(&subject)
                .map(|restriction| restriction.effect)
        };
        assert_eq!(effect("", ""), None);
        assert_eq!(effect("ask class destructive", "allow tool sandbox_delete"), Some(Effect::Ask));
        assert_eq!(effect("allow class destructive", "deny tool sandbox.delete"), Some(Effect::Deny));
        assert_eq!(effect("deny class destructive", "ask class destructive"), Some(Effect::Deny));
    }
}
