//! Pages as the server renders them: many at once, for visitors who leave early, and with anyone's text.

use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::harness::{Reply, Server, assert_contains};

const VISITORS: usize = 8;
const VISITS_EACH: usize = 75;

/// An address, and the title of its page. The last three read more than one thing at once.
const PAGES: [(&str, &str); 9] = [
    ("/sandboxes/one", "one"),
    ("/sandboxes/one/settings", "Settings · one"),
    ("/sandboxes/one/files", "Files · one"),
    ("/sandboxes/two/changes", "Changes · two"),
    ("/sandboxes/two/history", "History · two"),
    ("/sandboxes/two?panes=desktop,terminal,preview,steps,details", "two"),
    ("/sandboxes", "Sandboxes"),
    ("/templates", "Templates"),
    ("/system", "System"),
];

async fn server_with_pages() -> (Server, String) {
    let server = Server::fake(&[]).await;
    tokio::join!(server.sandbox("one"), server.sandbox("two"));
    let cookie = server.log_in().await;
    (server, cookie)
}

#[track_caller]
fn assert_whole(reply: Reply, title: &str) {
    let page = reply.expect(200).text();
    let found = page.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    assert_eq!(found.map(|(title, _)| title), Some(format!("{title} · pols").as_str()));
    assert_contains(page, "</html>");
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn pages_that_are_rendered_at_once_are_each_whole_and_their_own() {
        let (server, cookie) = server_with_pages().await;
        let visitor = async |first: usize| {
            for (address, title) in PAGES.iter().cycle().skip(first).take(VISITS_EACH) {
                assert_whole(server.get(address).cookie(&cookie).send().await, title);
            }
        };
        join_all((0..VISITORS).map(visitor)).await;
    }

    /// The harness fails the test if the server has logged a panic.
    #[tokio::test]
    async fn a_visitor_may_leave_at_any_point_of_a_rendering() {
        let (server, cookie) = server_with_pages().await;
        let visitor = async |first: usize| {
            let (mut usual, mut left) = (Duration::ZERO, 0);
            for (visit, (address, title)) in PAGES.iter().cycle().skip(first).take(VISITS_EACH).enumerate() {
                let (began, reply) = (Instant::now(), server.get(address).cookie(&cookie).send());
                match visit % 10 {
                    0 => {
                        assert_whole(reply.await, title);
                        usual = began.elapsed();
                    }
                    tenths => {
                        left += tokio::time::timeout(usual * tenths as u32 / 10, reply).await.map_or(1, |_| 0)
                    }
                }
            }
            left
        };
        let left: usize = join_all((0..VISITORS).map(visitor)).await.into_iter().sum();
        assert!(left > 0, "no visitor left early");
    }

    #[tokio::test]
    async fn markup_in_a_title_stays_text() {
        let server = Server::fake(&[]).await;
        let cookie = server.log_in().await;
        server
            .submit("rename_org", &[("name", "</title><b>R&amp;D")])
            .cookie(&cookie)
            .send()
            .await
            .expect(200);
        let invitation = server.form_value(&cookie, "create_invitation", &[("role", "viewer")]).await;
        assert_whole(server.get(&invitation).send().await, "Join &lt;/title&gt;&lt;b&gt;R&amp;amp;D");
    }
}
