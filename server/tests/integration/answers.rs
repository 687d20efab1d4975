//! A person's answer reaches the call that they read, and no other.

use http::Method;
use pols_api::{Approval, ApprovalStatus, HelpRequest, HelpStatus, Identity, Page, Problem, Role};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Request, Sandbox, Server, Viewer, assert_contains};

async fn ask(sandbox: &Sandbox, reason: &str) -> HelpRequest {
    sandbox.pols("ask").args(&[reason, "--no-wait"]).json().await
}

fn reply(server: &Server, login: &str, request: &HelpRequest, note: &str) -> Request {
    server
        .submit("answer_help", &[("request", request.id.as_str()), ("intent", "reply"), ("note", note)])
        .cookie(login)
}

#[tokio::test]
async fn a_yes_for_one_request_never_answers_the_one_that_replaced_it() {
    let server = Server::start().await;
    let (sandbox, login) = (server.sandbox("box").await, server.log_in().await);
    let _at_desktop =
        Viewer::over(server.get("/ws/sandboxes/box/desktop").cookie(&login).socket().await, true).await;
    let does = async |fields: &[(&str, &str)]| {
        server
            .submit("move_control", &[&[("sandbox", "box")], fields].concat())
            .cookie(&login)
            .send()
            .await
            .status
    };
    let status = async |request: &HelpRequest| {
        server
            .api(Method::GET, &format!("/help-requests/{}", request.id))
            .send()
            .await
            .json::<HelpRequest>()
            .status
    };
    let read = ask(&sandbox, "Please log in").await;
    assert_eq!(does(&[("intent", "take")]).await, 200);
    let unread = ask(&sandbox, "May I delete the database?").await;
    reply(&server, &login, &read, "Yes, done").send().await.expect(409);
    assert_eq!(does(&[("intent", "help"), ("request", read.id.as_str())]).await, 409);
    assert_eq!(does(&[("intent", "hand_back"), ("note", "Yes, done")]).await, 200);
    assert_contains(
        reply(&server, &login, &unread, " ").send().await.expect(400).text(),
        "The reply is empty",
    );
    assert_eq!((status(&read).await, status(&unread).await), (HelpStatus::Cancelled, HelpStatus::Waiting));

    assert_eq!(does(&[("intent", "take")]).await, 200);
    let accepted = ask(&sandbox, "Please solve this").await;
    assert_eq!(does(&[("intent", "help"), ("request", accepted.id.as_str())]).await, 200);
    assert_eq!(does(&[("intent", "hand_back")]).await, 200);
    assert_eq!(status(&accepted).await, HelpStatus::Done);
}

#[tokio::test]
async fn the_asker_gets_an_answer_that_came_meanwhile_or_after_a_restart() {
    let mut server = Server::start().await;
    let (sandbox, login) = (server.sandbox("box").await, server.log_in().await);
    let first = ask(&sandbox, "Which colour?").await;
    reply(&server, &login, &first, "Blue").send().await.expect(200);
    server.restart(Signal::KILL).await;
    assert_eq!(sandbox.pols("ask").args(&["Which colour?"]).ok().await, "Blue");

    for signal in [Signal::TERM, Signal::KILL] {
        sandbox.until("true").await;
        let mut asking = sandbox.pols("ask").args(&["Which colour?"]).spawn();
        asking.error_line_with("Asked").await;
        let anew = ask(&sandbox, "Which colour?").await;
        assert_ne!(anew.id, first.id);
        server.restart(signal).await;
        reply(&server, &login, &anew, "Green").send().await.expect(200);
        assert_eq!(asking.finish().await.ok(), "Green");
    }

    let mut asking = sandbox.pols("ask").args(&["Anyone?"]).spawn();
    asking.error_line_with("Asked").await;
    sandbox.pols("stop").ok().await;
    assert_eq!(asking.finish().await.code, 125);
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn what_destroys_waits_under_its_name_and_is_withdrawn_with_its_key() {
        let server = Server::fake(&[]).await;
        let (login, member) = (server.log_in().await, server.add_member("Colleague", Role::Member).await);
        let user = server.api(Method::GET, "/me").bearer(&member.key).send().await.json::<Identity>().user.id;
        let sandbox = server.sandbox_with(&["box", "--size", "small", "--ephemeral"]).await;
        sandbox.sh("touch new old").await;
        server.pols(&["vault", "set", "TOKEN", "--org"]).stdin("value").ok().await;
        let volume: pols_api::Volume =
            server.pols(&["volume", "create", "data", "--size", "64MiB"]).json().await;
        let key = server.form_value(&login, "create_key", &[("name", "careful"), ("access", "ask")]).await;
        let call = |method, path: &str, body| server.api(method, path).bearer(&key).json(body);

        call(Method::PUT, "/secrets/NEW", json!({ "value": "v" })).send().await.expect(200);
        call(Method::PATCH, "/sandboxes/box", json!({ "idle_stop_seconds": 86_400 }))
            .send()
            .await
            .expect(200);
        let mut waiting = Vec::new();
        for (request, words) in [
            (
                call(Method::PATCH, "/sandboxes/box", json!({ "max_life_seconds": 1 })),
                "Change the sandbox box",
            ),
            (call(Method::PATCH, &format!("/members/{user}"), json!({ "role": "owner" })), "Colleague"),
            (call(Method::DELETE, &format!("/members/{user}"), json!({})), "Remove Colleague"),
            (call(Method::PUT, "/secrets/TOKEN", json!({ "value": "other" })), "TOKEN"),
            (call(Method::POST, "/secrets", json!({ "values": { "TOKEN": "other" } })), "TOKEN"),
            (call(Method::PATCH, "/org", json!({ "name": "Mine" })), "Rename the org to Mine"),
            (call(Method::DELETE, &format!("/volumes/{}", volume.id), json!({})), "Delete the volume data"),
            (
                call(
                    Method::POST,
                    "/sandboxes/box/files/move",
                    json!({ "path": "new", "to": "old", "overwrite": true }),
                ),
                "/home/user/new",
            ),
        ] {
            let id = request.send().await.expect(428).json::<Problem>().approval_id.unwrap();
            let approval: Approval =
                server.api(Method::GET, &format!("/approvals/{id}")).bearer(&key).send().await.json();
            assert_contains(&approval.summary, words);
            assert_eq!(approval.status, ApprovalStatus::Waiting);
            waiting.push(id);
        }

        assert_contains(server.get("/inbox").cookie(&login).send().await.text(), "Delete the volume data?");
        let listed: Page<Approval> = server.api(Method::GET, "/approvals").bearer(&key).send().await.json();
        assert_eq!(listed.items.len(), waiting.len());
        let account: serde_json::Value = server.api(Method::GET, "/me").bearer(&key).send().await.json();
        server
            .submit("revoke_key", &[("key", account["key_id"].as_str().unwrap())])
            .cookie(&login)
            .send()
            .await
            .expect(200);
        sandbox.event("approval.withdrawn", "").await;
        for id in waiting {
            server
                .submit("answer_approval", &[("approval", id.as_str()), ("intent", "approve")])
                .cookie(&login)
                .send()
                .await
                .expect(409);
        }
        assert!(!server.get("/inbox").cookie(&login).send().await.text().contains("Approve once"));
    }
}
