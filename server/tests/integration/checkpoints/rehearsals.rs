//! Running a command that waits for approval in a fork first.

use pols_api::{Rehearsal, Rehearsed};
use serde_json::Value;

use super::work;
use crate::harness::{Server, assert_contains, eventually};

const SCRIPT: &str = "echo key=$BOUND. plain=$PLAIN; ls /data; rm -r precious; echo x > /data/written
    curl -sm 20 https://api.example.test/ || exit 7";

#[tokio::test]
async fn a_rehearsal_shows_what_a_command_would_do_and_none_of_it_happens() {
    let server = Server::start().await;
    server.pols(&["volume", "create", "data", "--size", "64MiB"]).ok().await;
    server.pols(&["vault", "set", "BOUND", "--host", "api.example.test"]).stdin("a bound value").ok().await;
    server.pols(&["vault", "set", "PLAIN"]).stdin("a plain value").ok().await;
    let flags =
        ["box", "--size", "small", "--volume", "data:/data", "--secret", "BOUND", "--secret", "PLAIN"];
    let sandbox = server.sandbox_with(&flags).await;
    sandbox.sh("mkdir precious; echo kept > precious/file; touch /data/shared").await;
    let login = server.log_in().await;
    let key = server.form_value(&login, "create_key", &[("name", "agent")]).await;
    let set_rules = async |rules| {
        server
            .submit("set_org_rules", &[("rules", rules), ("wait", "900")])
            .cookie(&login)
            .send()
            .await
            .expect(200)
    };
    set_rules("ask command rm -r *").await;
    let mut waiting = sandbox.bash(SCRIPT).env("POLS_API_KEY", &key).spawn();
    waiting.stdin = None;

    let read = async || {
        let page = server.request(http::Method::POST, "/fn/inbox_page").header("origin", &server.origin());
        let inbox: Value = page.cookie(&login).json(serde_json::json!({})).send().await.expect(200).json();
        serde_json::from_value::<(String, Rehearsal)>(inbox["rehearsals"][0].clone()).ok()
    };
    let (approval, _) = eventually("the call to wait", read).await;
    server.submit("rehearse", &[("approval", &approval)]).cookie(&login).send().await.expect(200);
    let outcome = async || match read().await?.1 {
        Rehearsal::Done(rehearsed) => Some(rehearsed),
        Rehearsal::Running => None,
        other => panic!("{other:?}"),
    };
    let Rehearsed { exit_code, output, changes, notices, .. } = eventually("the rehearsal", outcome).await;
    assert_eq!(
        (exit_code, work(&changes).pop().unwrap().as_str()),
        (7, "deleted precious/file +0 -1"),
        "{output}"
    );
    assert_contains(&output, "key=. plain=[secret:PLAIN]");
    assert!(!output.contains("shared"), "{output}");
    for part in ["tried to reach api.example.test", "in /data is not shown", "bound secrets"] {
        assert_contains(notices.join(" "), part);
    }

    assert_eq!(sandbox.sh("cat precious/file; ls /data; touch later").await, "kept\nshared");
    assert!(outcome().await.unwrap().is_outdated);
    assert_eq!(server.pols(&["ls"]).json::<Vec<pols_api::Sandbox>>().await.len(), 1);
    let folders = std::fs::read_dir(server.data_dir().join("runtime/sandboxes")).into_iter().flatten();
    assert!(folders.flatten().all(|folder| folder.file_name() == *sandbox.id));
    server
        .submit("answer_approval", &[("approval", &approval), ("intent", "deny")])
        .cookie(&login)
        .send()
        .await
        .expect(200);
    assert_eq!(waiting.finish().await.code, 125);
}
