//! Tries every route, page, server function and WebSocket as every kind of caller.
//!
//! Its declaration or `cases.txt` says who may use each. A route with neither fails the first test.

use std::collections::BTreeSet;

use futures::StreamExt;
use pols_api::{KeyScope, LinkScope, Role};

use super::{
    case::{Accepts, Case, Need, cases},
    world::{Caller, Credential, SECRET_NAME, World},
};
use crate::harness::{Program, Server};

#[tokio::test]
async fn every_route_has_an_authorization_case() {
    let listed =
        Program::new(env!("CARGO_BIN_EXE_pols-server")).args(&["routes", "--data-dir", "unused"]).ok().await;
    let routes: BTreeSet<&str> = listed.lines().collect();
    let cases = cases();
    let covered: BTreeSet<&str> = cases.iter().map(|case| case.route.as_str()).collect();
    let (uncovered, stale): (Vec<_>, Vec<_>) =
        (routes.difference(&covered).collect(), covered.difference(&routes).collect());
    assert!(
        uncovered.is_empty() && stale.is_empty(),
        "without a case: {uncovered:#?}\nwithout a route: {stale:#?}"
    );
}

#[tokio::test]
async fn each_route_admits_those_who_may_use_it_and_nobody_else() {
    let mut world = World::new(Server::fake(&["--rate-limit", "1000000"]).await).await;
    // Some routes take no input that could be invalid, and would start a sandbox for each caller.
    world.database.run("UPDATE orgs SET quota_running = 1, quota_disk_bytes = 1").await;
    let (cases, mut faults) = (cases(), Vec::new());
    let attempt = async |case: &Case, caller: &Caller, admitted: bool| {
        let (status, body) = world.call(case, caller).await;
        let refused = matches!(status, 401 | 410)
            || (status == 403 && !case.has("refuses_input"))
            || (status == 404 && !(admitted && case.has("absent")));
        let hidden = !caller.is_outsider || !body.contains(SECRET_NAME);
        let expected = if admitted { "admit" } else { "refuse" };
        (refused == admitted || status >= 500 || !hidden).then(|| {
            format!("{} should {expected} {}, and answered {status}: {body:.200}", case.route, caller.name)
        })
    };
    for case in &cases {
        let attempts = world.callers.iter().filter_map(|caller| {
            let admitted = may_use(case, caller).filter(|admitted| !(*admitted && case.has("spends")))?;
            Some(attempt(case, caller, admitted))
        });
        faults.extend(
            futures::stream::iter(attempts).buffered(4).collect::<Vec<_>>().await.into_iter().flatten(),
        );
    }
    // These use up their object, so only the least privileged caller who may tries each, last.
    let mut callers: Vec<&Caller> = world.callers.iter().filter(|caller| !caller.is_outsider).collect();
    for case in cases.iter().filter(|case| case.has("spends")) {
        let at = callers.iter().position(|caller| may_use(case, caller) == Some(true)).unwrap();
        let caller = if case.has("ends_caller") { callers.remove(at) } else { callers[at] };
        faults.extend(attempt(case, caller, true).await);
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// The rules of docs/teams.md and docs/sharing.md, written again without the product's table.
/// `None` where the call would act on the caller's own org, and so show nothing.
fn may_use(case: &Case, caller: &Caller) -> Option<bool> {
    if case.need == Need::Nothing {
        return matches!(caller.credential, Credential::None).then_some(!case.has("secret"));
    }
    let may_control = |scopes: &[LinkScope], control: bool| {
        let opens = case
            .link_scope
            .is_some_and(|scope| scope == "any" || scopes.iter().any(|held| held.as_str() == scope));
        opens && (control || case.has("watch_link") || matches!(case.need, Need::Viewer | Need::Link))
    };
    let role = match (&caller.credential, case.accepts()) {
        (Credential::Link { scopes, control, live, .. }, Accepts::Cookie | Accepts::Token) => {
            return Some(*live && may_control(scopes, *control));
        }
        (_, _) if case.need == Need::Link => return Some(false),
        (Credential::Login(_), Accepts::Cookie) => caller.role,
        (Credential::Key { scope, read_only, live: true, .. }, Accepts::Key) => {
            // `manage` is the one scope that must be given, and it includes `admin`.
            let has_scope = match scope {
                Some(KeyScope::Manage) if case.key_scope == "admin" => true,
                Some(scope) => ["any", scope.as_str()].contains(&case.key_scope),
                None => case.key_scope != "manage",
            };
            if !has_scope {
                return Some(false);
            }
            if *read_only { Role::Viewer } else { caller.role }
        }
        _ => return Some(false),
    };
    if caller.is_outsider && case.need != Need::Operator {
        return if case.has("object") { Some(false) } else { (case.need == Need::Viewer).then_some(true) };
    }
    Some(match case.need {
        Need::Nothing | Need::Link | Need::Viewer => true,
        Need::Member => role >= Role::Member,
        Need::Controller => role >= Role::Admin || (role == Role::Member && caller.owns_objects),
        Need::Admin => role >= Role::Admin,
        Need::Owner => role == Role::Owner,
        Need::Operator => caller.is_operator && role != Role::Viewer,
    })
}
