//! What is taken from a running sandbox is gone from it, even if whoever took it hangs up.

use http::Method;
use pols_api::{ExecResult, Identity, Role, limits::SECRETS_PER_SANDBOX};
use serde_json::json;

use super::{Internet, create, policy_request, set_policy};
use crate::harness::{Database, HangUps, ROUNDS, Sandbox, Server, within};

/// By REST, which is quicker than the CLI.
async fn holds(server: &Server, sandbox: &Sandbox, script: &str) -> bool {
    let exec = server.api(Method::POST, &format!("/sandboxes/{}/exec", sandbox.id));
    exec.json(json!({ "command": ["bash", "-c", script] }))
        .send()
        .await
        .expect(200)
        .json::<ExecResult>()
        .exit_code
        == 0
}

async fn comes_to_fail(server: &Server, sandbox: &Sandbox, script: &str) {
    within(&format!("{script} to fail"), async { while holds(server, sandbox, script).await {} }).await;
}

#[tokio::test]
async fn a_policy_or_a_ceiling_that_is_stored_is_enforced() {
    const CONNECT: &str = "exec 3<>/dev/tcp/203.0.113.11/7";
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let (sandbox, login) = (server.sandbox("box").await, server.log_in().await);
    let ceiling = |ceiling| server.submit("set_org_egress", &[("ceiling", ceiling)]).cookie(&login);
    let (mut policies, mut ceilings) = (HangUps::new(&server).await, HangUps::new(&server).await);
    for _ in 0..ROUNDS {
        assert!(holds(&server, &sandbox, CONNECT).await);
        policies.send(policy_request(&server, &sandbox, "none"), "sandboxes WHERE egress = 'none'").await;
        comes_to_fail(&server, &sandbox, CONNECT).await;
        set_policy(&server, &sandbox, "open").await;

        assert!(holds(&server, &sandbox, CONNECT).await);
        ceilings.send(ceiling("none"), "orgs WHERE egress_ceiling = 'none'").await;
        comes_to_fail(&server, &sandbox, CONNECT).await;
        ceiling("").send().await.expect(200);
    }
}

#[tokio::test]
async fn a_secret_that_is_deleted_is_withdrawn() {
    let server = Server::start().await;
    let (mut deletions, names) =
        (HangUps::new(&server).await, Vec::from_iter((0..ROUNDS).map(|round| format!("S{round}"))));
    let values = serde_json::Map::from_iter(names.iter().map(|name| (name.clone(), json!("value"))));
    server.api(Method::POST, "/secrets").json(json!({ "values": values })).send().await.expect(200);
    for names in names.chunks(SECRETS_PER_SANDBOX) {
        let sandbox = create(&server, json!({ "size": "small", "secrets": names })).await;
        for name in names {
            assert!(holds(&server, &sandbox, &format!("printenv {name}")).await);
            let gone = format!("orgs WHERE '{name}' NOT IN (SELECT name FROM vault_entries)");
            deletions.send(server.api(Method::DELETE, &format!("/secrets/{name}")), &gone).await;
            comes_to_fail(&server, &sandbox, &format!("printenv {name}")).await;
        }
    }
}

#[tokio::test]
async fn a_secret_that_is_replaced_or_that_the_owner_may_no_longer_use_is_withdrawn() {
    const HAS_IT: &str = "test \"$SHARED\" = first";
    let server = Server::start().await;
    let member = server.add_member("Member", Role::Member).await;
    let user = server.api(Method::GET, "/me").bearer(&member.key).send().await.json::<Identity>().user.id;
    let set = |body| server.api(Method::PUT, "/secrets/SHARED").json(body);
    let first = || set(json!({ "value": "first", "access": "members" }));
    first().send().await.expect(200);
    let sandbox = Sandbox::new(
        &server,
        member.runs(server.pols(&["new", "--size", "small", "--secret", "SHARED"])).json().await,
    );
    let role = |role| server.api(Method::PATCH, &format!("/members/{user}")).json(json!({ "role": role }));
    let mut database = Database::of(&server).await;
    for (change, stored) in [
        (set(json!({ "value": "second" })), "vault_entries WHERE changed_at > 0"),
        (set(json!({ "access": "restricted" })), "vault_entries WHERE access = 'restricted'"),
        (role("viewer"), "members WHERE role = 'viewer'"),
    ] {
        let mut hang_ups = HangUps::new(&server).await;
        for _ in 0..ROUNDS {
            database.run("UPDATE members SET role = 'member' WHERE role = 'viewer'").await;
            first().send().await.expect(200);
            database.run("UPDATE vault_entries SET changed_at = 0").await;
            assert!(holds(&server, &sandbox, HAS_IT).await);
            hang_ups.send(change.clone(), stored).await;
            comes_to_fail(&server, &sandbox, HAS_IT).await;
        }
    }
}
