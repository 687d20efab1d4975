//! How a row of the operation table is applied to an actor.

use pols_api::{EventType, KeyScope, LinkScope, Role, UserId};

use crate::{
    Actor, Error, Result,
    authz::{
        actor::Grant,
        inside,
        operations::{Class, Operation, Row, Scope, Who},
    },
};

impl Operation {
    /// Whether `actor` may do this to something that `owner` owns, or to the org when there is none.
    pub fn check(self, actor: &Actor, owner: Option<&UserId>) -> Result<()> {
        let row = self.row();
        match &actor.grant {
            Grant::Login(_) => {}
            Grant::Key { scopes, .. } => check_key(&row, scopes.as_deref())?,
            Grant::Inside(from) if from.is_confined && !inside::OPERATIONS.contains(&self) => {
                return Err(Error::forbidden("A program inside a sandbox cannot do that. Ask a person."));
            }
            Grant::Inside(from) => check_key(&row, from.scopes.as_deref())?,
            Grant::Link(holder) => {
                let opens = row.scope == Scope::Presence
                    || holder.scopes.iter().any(|scope| opened_by(*scope) == row.scope);
                if !opens || owner.is_none() {
                    return Err(Error::forbidden(
                        "This link does not open that. Ask for another link, or log in.",
                    ));
                }
                if row.who != Who::Viewer && !holder.control {
                    return Err(Error::forbidden(
                        "This link is for watching only. Ask for one that gives control.",
                    ));
                }
            }
        }
        let (allowed, refusal) = match row.who {
            Who::Viewer => return Ok(()),
            Who::Operator => (actor.operator, "Only the server's operator can do that. Ask them."),
            _ if actor.role == Role::Viewer => {
                (false, "A viewer, or a read-only key, can only watch. Ask an admin for more.")
            }
            Who::Member => return Ok(()),
            Who::Controller => (
                owner.is_some_and(|owner| actor.controls(owner)),
                "Only the member who owns this, or an admin, can do that. Ask one of them.",
            ),
            Who::Admin => (actor.role >= Role::Admin, "Only an admin of the org can do that. Ask one."),
            Who::Owner => (actor.role == Role::Owner, "Only an owner of the org can do that. Ask one."),
        };
        if allowed { Ok(()) } else { Err(Error::forbidden(refusal)) }
    }

    pub fn refused_by(self) -> Option<pols_supervisor::lease::Hold> {
        self.row().refused_by
    }

    /// Whether the holder of such a link may do this.
    pub fn is_opened_by(self, scopes: &[LinkScope], control: bool) -> bool {
        let row = self.row();
        scopes.iter().any(|scope| opened_by(*scope) == row.scope) && (control || row.who == Who::Viewer)
    }

    /// What a link with this scope would let its holder do, which its maker must be allowed too.
    pub fn shared_by(scope: LinkScope) -> Self {
        match scope {
            LinkScope::Desktop => Self::WatchDesktop,
            LinkScope::Terminal => Self::WatchTerminal,
            LinkScope::Files => Self::WatchFiles,
            LinkScope::Ports => Self::VisitSharedPort,
            LinkScope::Stats => Self::ReadStats,
            LinkScope::Timeline => Self::ReadTimeline,
            LinkScope::Changes => Self::WatchChanges,
        }
    }

    /// Whether an automatic checkpoint is due after it. A background command is no step until it ends.
    pub fn is_step(self) -> bool {
        self == Self::Exec || EventType::STEPS.contains(&self.row().name)
    }

    /// Whether its timeline entry holds free text, in which a sandbox's credentials could stand.
    pub fn records_free_text(self) -> bool {
        let row = self.row();
        let has_text =
            matches!(row.scope, Scope::Commands | Scope::Files | Scope::Terminals | Scope::Desktop);
        row.class != Class::Read && (has_text || self == Self::RestorePaths)
    }
}

fn opened_by(scope: LinkScope) -> Scope {
    Operation::shared_by(scope).row().scope
}

fn check_key(row: &Row, held: Option<&[KeyScope]>) -> Result<()> {
    let has_manage = held.is_some_and(|held| held.contains(&KeyScope::Manage));
    let needed = match row.scope {
        Scope::Credentials => {
            return Err(Error::forbidden("An API key cannot do that. A person must, in the console."));
        }
        // A key could otherwise make a longer-lived key, or change the policy that binds it.
        Scope::Management if !has_manage => {
            return Err(Error::forbidden(
                "This API key cannot do that. A person must, in the console, or make a key for administration there, \
                 on the Account page.",
            ));
        }
        Scope::Team | Scope::Images if has_manage => return Ok(()),
        Scope::Account | Scope::Presence | Scope::Management => return Ok(()),
        Scope::Sandboxes | Scope::Images if row.class == Class::Read => return Ok(()),
        Scope::Sandboxes => KeyScope::Sandboxes,
        Scope::Commands | Scope::Terminals | Scope::Tunnels => KeyScope::Commands,
        Scope::Files | Scope::Changes => KeyScope::Files,
        Scope::Desktop => KeyScope::Desktop,
        Scope::Sharing | Scope::Ports => KeyScope::Sharing,
        Scope::Storage => KeyScope::Storage,
        Scope::Vault => KeyScope::Vault,
        Scope::Stats | Scope::Timeline | Scope::Recordings | Scope::Traffic => KeyScope::Records,
        Scope::Team | Scope::Images => KeyScope::Admin,
    };
    if held.is_some_and(|held| !held.contains(&needed)) {
        return Err(Error::forbidden(format!(
            "This API key lacks the {needed} scope. Make one that has it on the Account page."
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use pols_api::{KeyId, LinkId, LoginId, OrgId, Person, SandboxId, ViewerId};

    use super::{super::actor::LinkHolder, *};

    const ME: [u8; 12] = [1; 12];
    const SOMEONE_ELSE: [u8; 12] = [2; 12];

    fn allowed(role: Role, grant: Grant, owner: Option<[u8; 12]>) -> Vec<Operation> {
        let user = Person { id: UserId::from_entropy(ME), name: "me".into() };
        let actor = Actor {
            org: OrgId::from_entropy(ME),
            user,
            role,
            operator: false,
            grant,
            expires_at: None,
            is_passive: false,
            call: Default::default(),
        };
        let owner = owner.map(UserId::from_entropy);
        Operation::ALL
            .iter()
            .copied()
            .filter(|operation| operation.check(&actor, owner.as_ref()).is_ok())
            .collect()
    }

    fn login() -> Grant {
        Grant::Login(LoginId::from_entropy(ME))
    }

    fn link(scopes: &[LinkScope], control: bool) -> Grant {
        let (link, viewer, sandbox) =
            (LinkId::from_entropy(ME), ViewerId::from_entropy(ME), SandboxId::from_entropy(ME));
        Grant::Link(LinkHolder {
            link,
            viewer,
            member: None,
            sandbox,
            scopes: scopes.to_vec(),
            ports: vec![],
            control,
        })
    }

    #[test]
    fn a_viewer_changes_nothing_but_their_own_account_and_uses_only_ports_that_are_shared() {
        for operation in allowed(Role::Viewer, login(), Some(ME)) {
            let row = operation.row();
            assert!(
                row.class == Class::Read
                    || matches!(row.scope, Scope::Account | Scope::Credentials | Scope::Management)
                    || matches!(operation, Operation::VisitSharedPort | Operation::DeleteOwnSecret),
                "{operation:?}"
            );
        }
    }

    #[test]
    fn a_member_gets_no_shell_in_the_sandbox_of_another() {
        let executes = |operations: Vec<Operation>| {
            operations.iter().any(|op| op.row().class == Class::Execute && *op != Operation::VisitSharedPort)
        };
        assert!(!executes(allowed(Role::Member, login(), Some(SOMEONE_ELSE))));
        assert!(executes(allowed(Role::Member, login(), Some(ME))));
        assert!(executes(allowed(Role::Admin, login(), Some(SOMEONE_ELSE))));
    }

    #[test]
    fn a_key_makes_no_credential_that_could_outlive_it() {
        let key = Grant::Key { id: KeyId::from_entropy(ME), name: "ci".into(), scopes: None, policy: None };
        let operations = allowed(Role::Owner, key, Some(ME));
        assert!(!operations.contains(&Operation::CreateKey) && !operations.contains(&Operation::Invite));
    }

    #[test]
    fn no_key_answers_an_approval_or_confirms_a_login() {
        let scopes = Some(KeyScope::ALL.to_vec());
        let key = Grant::Key { id: KeyId::from_entropy(ME), name: "admin".into(), scopes, policy: None };
        let operations = allowed(Role::Owner, key, Some(ME));
        assert!(operations.contains(&Operation::CreateKey) && operations.contains(&Operation::SetOrgRules));
        assert!(
            !operations.contains(&Operation::AnswerApproval)
                && !operations.contains(&Operation::ConfirmLogin)
        );
    }

    #[test]
    fn a_desktop_link_opens_the_desktop_alone_and_never_exceeds_its_maker() {
        let desktop = |role, control| allowed(role, link(&[LinkScope::Desktop], control), Some(ME));
        let watching = [
            Operation::WatchDesktop,
            Operation::Screenshot,
            Operation::ReadFeed,
            Operation::ReadHelp,
            Operation::ReadControl,
            Operation::ReadPresence,
        ];
        assert_eq!(desktop(Role::Owner, false), watching);
        assert_eq!(desktop(Role::Viewer, true), watching);
        let controlling = desktop(Role::Owner, true);
        assert!(controlling.contains(&Operation::ControlDesktop));
        assert!(
            controlling
                .iter()
                .all(|operation| matches!(operation.row().scope, Scope::Desktop | Scope::Presence))
        );
    }

    #[test]
    fn no_link_reaches_the_org_publishes_a_port_or_reads_beyond_home_without_control() {
        assert_eq!(allowed(Role::Owner, link(LinkScope::ALL, true), None), []);
        assert!(
            !allowed(Role::Owner, link(LinkScope::ALL, true), Some(ME)).contains(&Operation::PublishPort)
        );
        assert!(!allowed(Role::Owner, link(LinkScope::ALL, false), Some(ME)).contains(&Operation::ReadFiles));
    }
}
