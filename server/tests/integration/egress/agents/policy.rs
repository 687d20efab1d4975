//! Rules and people hold an agent inside back as they do any other.

use std::time::Duration;

use pols_api::{AgentKind, AgentNeed, AgentState};
use regex_lite::Regex;
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::{assert_contains, until};

async fn rules_apply(kind: AgentKind) {
    let run = |command: &str| json!({ "run": command });
    let mut lab = Lab::start(json!({
        "Tidy up": [run("touch forbidden"), run("true && touch asked-1"), run("touch asked-2"), run("touch asked-3"), run("touch free")],
        "Hurry": [run("touch asked-4")],
        "Alone": [run("touch ~/at-gate; until [ -e ~/open ]; do sleep 0.2; done"), run("touch unjudged")],
    }))
    .await;
    let login = lab.server.log_in().await;
    let key = key_with_rules(&lab.server, "deny command touch forbidden").await;
    let set_org_rules = async |seconds| {
        let manager = manager_key(&lab.server).await;
        let rules = json!({ "rules": "ask command touch asked-*", "approval_seconds": seconds });
        lab.server
            .api(http::Method::PUT, "/tool-policy")
            .bearer(&manager)
            .json(rules)
            .send()
            .await
            .expect(200);
    };
    set_org_rules(600).await;
    let sandbox =
        lab.sandbox_of(&lab.start_command(kind, &["Tidy up"]).env("POLS_API_KEY", &key).json().await);
    let waiting = async |command: &str| {
        let asked = sandbox.event("approval.ask", command).await.detail;
        Regex::new("apr-[0-9a-z]{12}").unwrap().find(&asked).unwrap().as_str().to_owned()
    };
    let answer = async |server: &Server, id: &str, intent| {
        server
            .submit("answer_approval", &[("approval", id), ("intent", intent)])
            .cookie(&login)
            .send()
            .await
            .expect(200);
    };

    let first = waiting("asked-1").await;
    assert_eq!(settles(&sandbox, AgentState::NeedsYou).await.needs, Some(AgentNeed::Approval));
    sandbox.event("policy.deny", "touch forbidden").await;
    lab.server.submit("rehearse", &[("approval", &first)]).cookie(&login).send().await.expect(200);
    until("the rehearsal", async || {
        lab.server.get("/inbox").cookie(&login).send().await.text().contains("~/asked-1")
    })
    .await;
    answer(&lab.server, &first, "approve").await;
    answer(&lab.server, &waiting("asked-2").await, "deny").await;
    let third = waiting("asked-3").await;
    set_org_rules(1).await;
    lab.server.restart(Signal::TERM).await;
    answer(&lab.server, &third, "approve").await;
    reaches(&sandbox, AgentState::Done).await;
    send(&sandbox, "Hurry").await;
    sandbox.event("approval.expired", "asked-4").await;
    reaches(&sandbox, AgentState::Done).await;
    assert_eq!(sandbox.sh("ls").await, "asked-1\nasked-3\nfree");

    // A hook that cannot reach pols denies its tool.
    send(&sandbox, "Alone").await;
    sandbox.until("test -e at-gate").await;
    let requests = lab.model_requests(kind).len();
    sandbox.sh("sudo mv /run/pols-guest/local.sock /run/pols-guest/away; touch open").await;
    until("the model to hear of it", async || lab.model_requests(kind).len() >= requests + 2).await;
    assert_eq!(sandbox.bash("ls unjudged").run().await.code, 2);
}

#[tokio::test]
async fn claude_is_denied_waits_for_approval_and_never_runs_unjudged() {
    rules_apply(AgentKind::Claude).await;
}

#[tokio::test]
async fn codex_is_denied_waits_for_approval_and_never_runs_unjudged() {
    rules_apply(AgentKind::Codex).await;
}

#[tokio::test]
async fn a_person_in_control_holds_its_commands_back_and_a_private_entry_freezes_it() {
    let ticking = "touch ~/at-gate; until [ -e ~/open ]; do echo tick | tee -a ~/ticks; sleep 0.1; done";
    let lab = Lab::start(json!({ "Tick": [{ "run": ticking }, { "run": "touch next" }] })).await;
    let sandbox = lab.agent(AgentKind::Claude, &["Tick"]).await;
    sandbox.reaches(pols_api::Status::Running).await;
    sandbox.until("test -e at-gate").await;
    let login = lab.server.log_in().await;
    let desktop = lab
        .server
        .get(&format!("/ws/sandboxes/{}/desktop", sandbox.id))
        .header("origin", &lab.server.origin());
    let _present = desktop.cookie(&login).try_socket().await.ok().unwrap();
    let person = async |intent: &str| {
        lab.server
            .submit("move_control", &[("sandbox", &sandbox.id), ("intent", intent)])
            .cookie(&login)
            .send()
            .await
            .expect(200);
    };
    let read = async |path: &str| {
        let file = lab.server.get(&format!("/files/{}?path={path}", sandbox.id));
        file.cookie(&login).send().await
    };

    person("take").await;
    person("private").await;
    let before = read("ticks").await.expect(200).text();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(read("ticks").await.text(), before);
    person("public").await;
    until("it to go on", async || read("ticks").await.text() != before).await;

    person("hold").await;
    lab.server
        .api(http::Method::PUT, &format!("/sandboxes/{}/files/content?path=open", sandbox.id))
        .body("text/plain", "")
        .send()
        .await
        .expect(200);
    assert_contains(sandbox.event("command.exit", "tick").await.output.unwrap(), "private entry is left out");
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(read("next").await.status, 404);
    person("hand_back").await;
    settles(&sandbox, AgentState::Done).await;
    sandbox.sh("test -e next").await;
}
