//! Tool policy: rules, of an org and of a key, that allow a key's calls, deny them or have a person asked.

mod approvals;
mod call;
mod rules;
mod settings;
mod summary;
mod tools;

use std::sync::{Arc, atomic::Ordering};

pub(crate) use approvals::Approvals;
pub(crate) use call::Call;
use pols_api::ErrorCode;
use rules::{Effect, Rules, Subject};
pub(crate) use settings::checked_rules;

use super::{
    Actor, Grant, Operation,
    operations::{Class, Scope},
};
use crate::{Control, Error, Result, masking::Masks, sandboxes::SandboxRow, timeline::Entry};

#[derive(Debug)]
pub(crate) struct Policy {
    org: Rules,
    key: Rules,
    approval_seconds: u32,
}

/// The sandbox that a call is about, if any, and what must not be shown of the call.
#[derive(Default)]
pub(super) struct Target<'a> {
    pub sandbox: Option<&'a SandboxRow>,
    pub masks: Masks,
}

/// What a policy says of a call that it does not simply allow.
struct Objection {
    effect: Effect,
    /// Such as "the org's rule `ask class destructive`".
    rule: String,
}

impl Policy {
    pub fn of(org: &str, key: &str, approval_seconds: u32) -> Result<Option<Arc<Self>>> {
        if org.is_empty() && key.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(Self { org: org.parse()?, key: key.parse()?, approval_seconds })))
    }

    /// The stricter list wins, so a key's rules cannot lift its org's.
    fn objection(&self, subject: &Subject) -> Option<Objection> {
        let lists = [("key", &self.key), ("org", &self.org)];
        let found = lists.into_iter().filter_map(|(whose, rules)| Some((whose, rules.judge(subject)?)));
        let (whose, rule) = found.max_by_key(|(_, rule)| rule.effect)?;
        (rule.effect != Effect::Allow)
            .then(|| Objection { effect: rule.effect, rule: format!("the {whose}'s rule `{}`", rule.text) })
    }
}

impl Objection {
    fn denial(&self, operation: Operation) -> Error {
        let (name, rule) = (operation.rule().name, &self.rule);
        Error::new(
            ErrorCode::PolicyDenied,
            format!(
                "This call ({name}) is denied by {rule}. Do not retry it; a person can change the rule in the console."
            ),
        )
    }
}

impl Actor {
    fn policy(&self) -> Option<&Policy> {
        match &self.grant {
            Grant::Key { policy, .. } => policy.as_deref(),
            _ => None,
        }
    }

    fn objection(&self, operation: Operation) -> Option<Objection> {
        let (policy, rule) = (self.policy()?, operation.rule());
        // A call that has changed something may read what came of it.
        let is_own_result = rule.class == Class::Read && self.call.has_acted.load(Ordering::Relaxed);
        if rule.scope == Scope::Account || is_own_result {
            return None;
        }
        let runs = matches!(operation, Operation::Exec | Operation::StartCommand);
        let own = Subject {
            operation,
            tool: self.call.tool,
            command: self.call.command.as_deref().filter(|_| runs),
        };
        let effects =
            self.call.effects.iter().map(|&operation| Subject { operation, tool: None, command: None });
        effects.chain([own]).filter_map(|subject| policy.objection(&subject)).max_by_key(|found| found.effect)
    }

    /// Whether a rule denies this, or has a person asked.
    pub(crate) fn is_opposed(&self, operation: Operation) -> bool {
        self.objection(operation).is_some()
    }

    pub(crate) fn check_not_denied(&self, operation: Operation) -> Result<()> {
        let denial = self.objection(operation).filter(|objection| objection.effect == Effect::Deny);
        denial.map_or(Ok(()), |objection| Err(objection.denial(operation)))
    }

    pub(crate) fn is_denied(&self, operation: Operation) -> bool {
        self.check_not_denied(operation).is_err()
    }
}

impl Control {
    pub(super) fn apply_policy(&self, actor: &Actor, operation: Operation, on: &Target) -> Result<()> {
        match actor.objection(operation) {
            Some(objection) if objection.effect == Effect::Deny => {
                let detail =
                    format!("{}, by {}", summary::for_timeline(actor, operation, on), objection.rule);
                self.note_unless_behind(
                    Entry::new(&actor.org, on.sandbox.map(|sandbox| &sandbox.id), "policy.deny", &detail)
                        .by(actor),
                );
                return Err(objection.denial(operation));
            }
            Some(objection) if !actor.call.is_approved.load(Ordering::Relaxed) => {
                self.use_or_ask_approval(actor, operation, on, &objection.rule)?;
                actor.call.is_approved.store(true, Ordering::Relaxed);
            }
            _ => {}
        }
        actor.call.has_acted.fetch_or(operation.rule().class != Class::Read, Ordering::Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_list_can_lift_the_other() {
        let effect = |org, key| {
            let subject = Subject { operation: Operation::DeleteSandbox, tool: None, command: None };
            Policy::of(org, key, 1).unwrap()?.objection(&subject).map(|objection| objection.effect)
        };
        assert_eq!(effect("", ""), None);
        assert_eq!(effect("ask class destructive", "allow tool sandbox_delete"), Some(Effect::Ask));
        assert_eq!(effect("allow class destructive", "deny tool sandbox.delete"), Some(Effect::Deny));
        assert_eq!(effect("deny class destructive", "ask class destructive"), Some(Effect::Deny));
    }
}
