//! What the console's list says of each sandbox, and what its searches find.

use pols_api::{AskForHelp, ErrorCode, EventQuery, Quota, SandboxQuery, WorkFilter};

use crate::harness::{Host, Server, until};

async fn pages(server: &Server, only: Option<WorkFilter>) -> Vec<Vec<String>> {
    let (mut pages, mut cursor) = (Vec::new(), None);
    loop {
        let query = SandboxQuery { limit: Some(2), cursor, ..Default::default() };
        let page = server.overview.list_work(&server.owner, query, only).await.unwrap().page;
        pages.push(page.items.into_iter().map(|work| work.summary.sandbox.name).collect());
        cursor = page.next_cursor;
        if cursor.is_none() {
            return pages;
        }
    }
}

#[test]
fn those_that_wait_come_first_and_no_sandbox_is_listed_twice() {
    Host::new().serve(async |server| {
        for name in ["a", "b", "c", "d", "e"] {
            server.sandbox(name).await;
        }
        for name in ["a", "c"] {
            let request: AskForHelp = serde_json::from_str(r#"{"reason":"Log in"}"#).unwrap();
            server.takeover.ask_for_help(&server.owner, name, request).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        assert_eq!(pages(server, None).await, [vec!["a", "c", "e", "d"], vec!["b"]]);
        assert_eq!(pages(server, Some(WorkFilter::NeedsYou)).await, [["a", "c"]]);
        let query = SandboxQuery { search: Some("LOG in".into()), ..Default::default() };
        assert_eq!(server.overview.list_work(&server.owner, query, None).await.unwrap().page.items.len(), 2);
    });
}

#[test]
fn a_command_is_one_step_and_is_found_by_the_words_on_the_page() {
    Host::new().serve(async |server| {
        let (id, _) = (server.sandbox("worker").await, server.sandbox("other").await);
        server.run(&server.owner, &id).await.unwrap();
        // A command's end is stored after its caller has the answer.
        until(async || !server.events("command.exit").await.is_empty()).await;
        let step = server.overview.work(&server.owner, "worker").await.unwrap().step.unwrap();
        assert_eq!((step.is_running, step.exit_code), (false, Some(0)));
        assert!(server.overview.work(&server.owner, "other").await.unwrap().step.is_none());

        let query = SandboxQuery { search: Some(step.text), ..Default::default() };
        let listed = server.overview.list_work(&server.owner, query, None).await.unwrap().page.items;
        assert_eq!(Vec::from_iter(listed.iter().map(|work| &work.summary.sandbox.name)), ["worker"]);
        let (start, end) =
            (server.events("command.run").await[0].id, server.events("command.exit").await[0].id);
        assert_eq!(server.timeline.merged_id(&server.owner, "worker", start).await.unwrap(), end);
        assert_eq!(server.timeline.merged_id(&server.owner, "other", start).await.unwrap(), start);

        let found = async |search: &str| {
            let query =
                EventQuery { search: Some(search.into()), merge_commands: Some(true), ..Default::default() };
            server.timeline.list_events(&server.owner, query).await.unwrap().items
        };
        for search in ["command ENDED", "exit 0", "command."] {
            let [end] = &found(search).await[..] else { panic!("{search} should find one event") };
            assert_eq!(end.start_id, Some(server.events("command.run").await[0].id));
        }
        assert!(found("orke").await.iter().any(|event| event.operation == "command.exit"));
    });
}

#[test]
fn a_quota_of_zero_asks_for_nothing_to_be_stopped() {
    Host::new().serve(async |server| {
        let org = server.accounts.identity(&server.owner).await.unwrap().org.id;
        let quota = Quota { running_sandboxes: Some(0), ..Quota::default() };
        server.quotas.set_quota(&server.owner, &org, quota, None).await.unwrap();
        let refusal =
            server.sandboxes.create_sandbox(&server.owner, Default::default(), None).await.unwrap_err();
        assert_eq!(refusal.code, ErrorCode::QuotaExceeded);
        assert!(refusal.detail.contains("is 0. Ask the operator"), "{refusal}");
    });
}
