//! Orgs, their people and their quotas.

use crate::{EgressPolicy, InvitationId, Org, OrgId, Person, Role, Timestamp};

wire! {
    pub struct Member {
        pub user: Person,
        pub email: String,
        pub role: Role,
        pub has_totp: bool,
        pub joined_at: Timestamp,
        /// Whether the caller may change this member's role or remove them.
        pub can_manage: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetRole {
        pub role: Role,
    }

    #[serde(deny_unknown_fields)]
    pub struct NameOrg {
        pub name: String,
    }

    /// An org that a person belongs to.
    pub struct Membership {
        pub org: Org,
        pub role: Role,
    }

    #[serde(deny_unknown_fields)]
    pub struct CreateInvitation {
        pub role: Role,
        /// Who it is meant for. Whoever opens the link can use it.
        #[serde(default)]
        pub note: String,
        /// A week by default, 30 days at most.
        pub expires_in_seconds: Option<u64>,
    }

    /// A link that admits one person.
    pub struct Invitation {
        pub id: InvitationId,
        pub role: Role,
        pub note: String,
        /// Null for a caller who could not have made it.
        pub url: Option<String>,
        pub created_by: Person,
        pub expires_at: Timestamp,
    }

    /// What the holder of an invitation learns before accepting it.
    pub struct InvitationOffer {
        pub org_id: OrgId,
        pub org_name: String,
        pub role: Role,
        pub invited_by: String,
        pub expires_at: Timestamp,
    }

    /// Null means no limit.
    #[derive(Default, Copy)]
    #[serde(default, deny_unknown_fields)]
    #[cfg_attr(feature = "openapi", schema(example = json!({
        "running_sandboxes": 10, "memory_bytes": 34_359_738_368_u64, "disk_bytes": null, "monthly_budget_micros": null
    })))]
    pub struct Quota {
        pub running_sandboxes: Option<u64>,
        /// The sizes of the running sandboxes, summed.
        pub memory_bytes: Option<u64>,
        /// The sizes of all sandboxes, templates and volumes, and what checkpoints hold, summed.
        pub disk_bytes: Option<u64>,
        /// In millionths of the currency's unit, for each calendar month in UTC.
        pub monthly_budget_micros: Option<u64>,
    }

    /// How much of each part of its quota an org uses.
    pub struct QuotaStatus {
        pub quota: Quota,
        pub running_sandboxes: u64,
        pub memory_bytes: u64,
        pub disk_bytes: u64,
        /// The part of `disk_bytes` that is for checkpoints.
        pub checkpoint_bytes: u64,
        pub spent_micros: u64,
        pub currency: String,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct OrgEgress {
        /// For a new sandbox that names no policy. Null means the server's default, cut down to the ceiling.
        pub default: Option<EgressPolicy>,
        /// No sandbox of the org reaches more than this.
        pub ceiling: Option<EgressPolicy>,
    }

    /// An org as the operator sees it.
    pub struct OrgOverview {
        pub org: Org,
        pub members: u32,
        pub usage: QuotaStatus,
    }

    /// An account as the operator sees it.
    pub struct AccountOverview {
        pub user: Person,
        pub email: String,
        pub operator: bool,
        pub has_totp: bool,
        pub orgs: u32,
    }
}

#[macro_export]
macro_rules! team_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List the org's members
            list_members() -> List<Member> {
                route: GET "/members", tag: team, reply: "By name",
                who: Viewer, scope: Admin, by: team.list_members,
            }

            /// Change a member's role
            set_role(user: Path<UserId>, request: Json<SetRole>) -> NoContent {
                route: PATCH "/members/{user}", tag: team, reply: "Changed",
                who: Admin, scope: Admin, by: adapter,
            }

            /// Remove a member: their logins, keys and links end, and their sandboxes stay
            remove_member(user: Path<UserId>) -> NoContent {
                route: DELETE "/members/{user}", tag: team, reply: "Removed",
                who: Admin, scope: Admin, by: team.remove_member,
            }

            /// List the invitations that can still be used
            list_invitations() -> List<Invitation> {
                route: GET "/invitations", tag: team, reply: "The soonest to expire first",
                who: Admin, scope: Manage, by: team.list_invitations,
            }

            /// Make a link that admits one person to the org. No mail is sent.
            create_invitation(request: Json<CreateInvitation>) -> Created<Invitation> {
                route: POST "/invitations", tag: team, reply: "The invitation",
                who: Admin, scope: Manage, by: team.create_invitation,
            }

            /// Withdraw an invitation
            revoke_invitation(invitation: Path<InvitationId>) -> NoContent {
                route: DELETE "/invitations/{invitation}", tag: team, reply: "Withdrawn",
                who: Admin, scope: Manage, by: team.revoke_invitation,
            }

            /// Rename the org
            rename_org(request: Json<NameOrg>) -> Json<Org> {
                route: PATCH "/org", tag: team, reply: "The org",
                who: Owner, scope: Admin, by: adapter,
            }

            /// The org's quota, and how much of it is used
            get_quota() -> Json<QuotaStatus> {
                route: GET "/quota", tag: team, reply: "Limits and use",
                who: Viewer, scope: Records, by: quotas.quota_status,
            }

            /// List the server's orgs (operator only)
            list_orgs() -> List<OrgOverview> {
                route: GET "/orgs", tag: team, reply: "By name",
                who: Operator, scope: Admin, by: quotas.list_orgs,
            }

            /// Create an org, with yourself as its owner (operator only)
            create_org(request: Json<NameOrg>) -> Created<Org> {
                route: POST "/orgs", tag: team, reply: "The org",
                who: Operator, scope: Admin, by: adapter,
            }

            /// Replace an org's quota (operator only)
            set_quota(org: Path<OrgId>, quota: Json<Quota>) -> Json<QuotaStatus> {
                route: PUT "/orgs/{org}/quota", tag: team, reply: "Limits and use",
                who: Operator, scope: Admin, by: adapter,
            }
        }
    };
}
