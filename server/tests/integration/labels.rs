//! Labels: what they filter, and what they select for a bulk action.

use http::Method;
use pols_api::{Event, Role, Sandbox, Status, Usage};
use serde_json::Value;

use crate::harness::Server;

async fn names(server: &Server, args: &[&str]) -> Vec<String> {
    let mut names: Vec<String> = server
        .pols(args)
        .json::<Vec<Value>>()
        .await
        .iter()
        .map(|one| one["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

#[tokio::test]
async fn labels_filter_lists_events_and_usage() {
    let server = Server::fake(&[]).await;
    let first = server.sandbox_with(&["a", "--label", "job=42", "--label", "note=x, y=z\\"]).await;
    server.sandbox_with(&["b", "--label", "job=42"]).await;
    server.sandbox_with(&["c", "--label", "job=421"]).await;
    server.pols(&["fork", "a", "d", "--label", "job=43"]).ok().await;
    assert_eq!(names(&server, &["ls", "--label", "job=42"]).await, ["a", "b"]);
    assert_eq!(names(&server, &["ls", "--label", "note=x, y=z\\"]).await, ["a", "d"]);
    assert_eq!(names(&server, &["ls", "--label", "job=42", "--label", "note=x, y=z\\"]).await, ["a"]);
    first.pols("update").args(&["--remove-label", "job"]).ok().await;
    assert_eq!(names(&server, &["ls", "--label", "job=42"]).await, ["b"]);

    let events: Vec<Event> = server.pols(&["events", "--label", "job=42"]).json().await;
    assert!(!events.is_empty() && events.iter().all(|event| event.sandbox_name.as_deref() == Some("b")));
    server.pols(&["rm", "b"]).ok().await;
    assert!(names(&server, &["ls", "--label", "job=42"]).await.is_empty());
    let usage: Usage = server.pols(&["usage", "--label", "job=42"]).json().await;
    assert_eq!(Vec::from_iter(usage.sandboxes.iter().map(|one| &one.name)), ["b"]);

    server.pols(&["template", "save", "c", "base", "--label", "lang=go"]).ok().await;
    server.pols(&["volume", "create", "cache", "--label", "lang=go"]).ok().await;
    for (kind, name) in [("template", "base"), ("volume", "cache")] {
        assert_eq!(names(&server, &[kind, "ls", "--label", "lang=go"]).await, [name]);
        server.pols(&[kind, "update", name, "--label", "lang=c"]).ok().await;
        assert!(names(&server, &[kind, "ls", "--label", "lang=go"]).await.is_empty());
    }
}

#[tokio::test]
async fn a_bulk_action_reports_each_outcome_and_an_empty_selector_selects_nothing() {
    let server = Server::fake(&[]).await;
    let member = server.add_member("Member", Role::Member).await;
    server.sandbox_with(&["theirs", "--label", "job=1"]).await;
    for (name, label) in [("mine", "job=1"), ("other", "job=2")] {
        member.runs(server.pols(&["new", name, "--label", label])).ok().await;
    }
    for selector in [&[][..], &["--label", ""], &["--label", "job="], &["--label", "job"]] {
        assert_eq!(server.pols(&["rm", "--yes"]).args(selector).run().await.code, 2);
    }
    for path in ["sandboxes", "events", "usage", "templates", "volumes"] {
        server.api(Method::GET, &format!("/{path}?label=")).send().await.expect(400);
    }

    let ran = member.runs(server.pols(&["pause", "--label", "job=1", "--json"])).run().await;
    let outcomes: Vec<Value> = serde_json::from_slice(&ran.stdout).unwrap();
    let outcomes =
        Vec::from_iter(outcomes.iter().map(|one| (one["name"].as_str().unwrap(), one["ok"] == true)));
    assert_eq!((ran.code, outcomes), (1, vec![("mine", true), ("theirs", false)]));
    let states =
        Vec::from_iter(server.pols(&["ls"]).json::<Vec<Sandbox>>().await.iter().map(|one| one.status));
    assert_eq!(states, [Status::Running, Status::Paused, Status::Running]);
    server.pols(&["rm", "--label", "job=1", "--yes"]).ok().await;
    assert_eq!(names(&server, &["ls"]).await, ["other"]);
}
