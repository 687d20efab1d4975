//! A search of the timeline finds the same, however far its index has got.

use pols_api::{EventType, OrgId, Timestamp};
use pols_store::{
    Store,
    events::{self, Filter, NewEvent},
};

use crate::harness::Host;

const EVENTS: usize = 2400;
const SEARCHES: [&str; 7] = ["RARE-1", "every", "7", "\"q_%", "größe 23", "absent", "run pols every"];

fn detail(number: usize) -> String {
    let word = if number.is_multiple_of(97) { "rare" } else { "\"q_%" };
    format!("every {word}-{number} größe {number}.")
}

async fn add(store: &Store, org: &OrgId, numbers: std::ops::Range<usize>) {
    let mut tx = store.begin().await.unwrap();
    for number in numbers {
        events::insert(&mut tx, &NewEvent::new(org, None, EventType::CommandRun, &detail(number)))
            .await
            .unwrap();
    }
    tx.commit().await.unwrap();
}

async fn found(store: &Store, org: &OrgId, search: &str, oldest_first: bool) -> Vec<String> {
    let (mut details, mut cursor) = (Vec::new(), None);
    loop {
        let kind = Some(EventType::CommandRun.kind());
        let filter = Filter {
            org,
            sandbox: None,
            label: None,
            kind,
            by_agent: None,
            merge_commands: false,
            search,
            since: None,
            until: None,
            oldest_first,
            cursor,
            limit: 450,
            brief: false,
        };
        let page = events::list(&mut store.read(), &filter).await.unwrap();
        details.extend(page.items.into_iter().map(|row| row.into_event(store, |_| false).detail));
        cursor = page.next_cursor.map(|cursor| cursor.parse().unwrap());
        if cursor.is_none() {
            return details;
        }
    }
}

async fn assert_searches_find(store: &Store, org: &OrgId, count: usize) {
    for search in SEARCHES {
        let matches =
            |detail: &String| format!("command.run pols {detail}").contains(&search.to_ascii_lowercase());
        let mut expected = Vec::from_iter((0..count).map(detail).filter(matches));
        assert_eq!(found(store, org, search, true).await, expected, "{search}");
        expected.reverse();
        assert_eq!(found(store, org, search, false).await, expected, "{search}");
    }
}

fn with_store(work: impl AsyncFnOnce(&Host, &Store, &OrgId)) {
    let host = Host::new();
    let org = host.serve(async |server| server.accounts.identity(&server.owner).await.unwrap().org.id);
    crate::harness::in_new_runtime(async {
        work(&host, &Store::open(host.state.path()).await.unwrap(), &org).await
    });
}

#[test]
fn a_search_finds_the_same_without_the_index_with_part_of_it_and_with_all() {
    with_store(async |_, store, org| {
        add(store, org, 0..EVENTS / 2).await;
        assert_searches_find(store, org, EVENTS / 2).await;
        while store.index_more_events().await.unwrap() {}
        add(store, org, EVENTS / 2..EVENTS).await;
        assert_searches_find(store, org, EVENTS).await;
        while store.index_more_events().await.unwrap() {}
        assert_searches_find(store, org, EVENTS).await;
    });
}

#[test]
fn the_index_keeps_nothing_of_a_redacted_event_even_after_a_crash() {
    with_store(async |host, store, org| {
        let mut tx = store.begin().await.unwrap();
        let id = events::insert(&mut tx, &NewEvent::new(org, None, EventType::CommandRun, "語語語"))
            .await
            .unwrap();
        tx.commit().await.unwrap();
        let index_holds_it = async || {
            while store.index_more_events().await.unwrap() {}
            let files = ["pols.db.search", "pols.db.search-wal"]
                .map(|name| std::fs::read(host.state.path().join(name)).unwrap_or_default());
            files.concat().windows(6).any(|window| window == "語語".as_bytes())
        };
        assert!(index_holds_it().await);

        let mut tx = store.begin().await.unwrap();
        let event = events::find_redactable(&mut tx, org, id).await.unwrap().unwrap();
        events::redact(&mut tx, &event).await.unwrap();
        events::insert(&mut tx, &NewEvent::new(org, None, EventType::TimelineRedact, "")).await.unwrap();
        tx.commit().await.unwrap();
        assert!(!index_holds_it().await);
    });
}

#[test]
fn expiry_keeps_the_start_of_an_end_that_it_keeps_and_the_newest_event() {
    with_store(async |_, store, org| {
        let at = |millis: i64, detail| NewEvent {
            at: millis.into(),
            ..NewEvent::new(org, None, EventType::CommandRun, detail)
        };
        let mut tx = store.begin().await.unwrap();
        for (detail, ended_at) in [("ended long ago", 2), ("ended now", Timestamp::now().millis())] {
            let start_id = Some(events::insert(&mut tx, &at(1, detail)).await.unwrap());
            events::insert(&mut tx, &NewEvent { start_id, ..at(ended_at, "") }).await.unwrap();
        }
        events::insert(&mut tx, &at(3, "newest")).await.unwrap();
        while events::expire(&mut tx, 1000.into(), 1).await.unwrap() {}
        tx.commit().await.unwrap();
        assert_eq!(found(store, org, "", true).await, ["ended now", "ended now", "newest"]);
    });
}
