//! What one client can take of the server: requests, connections and time.

use std::net::Ipv4Addr;

use futures::future::join_all;
use http::Method;
use pols_api::{ErrorCode, Role};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{EMAIL, Reply, Request, Server, assert_contains, host, until, within};

const VISITOR: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const ANOTHER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 3);

async fn refusal_in_a_flood(request: Request) -> Option<Reply> {
    join_all((0..100).map(|_| request.clone().send())).await.into_iter().find(|reply| reply.status == 429)
}

#[tokio::test]
async fn the_cli_waits_out_a_flood_of_its_own_key() {
    let server = Server::start_with(&["--rate-limit", "2"]).await;
    let sandbox = server.sandbox("web").await;
    std::fs::create_dir(server.path("tree")).unwrap();
    std::fs::write(server.path("tree/long"), vec![7; 8 << 20]).unwrap();
    assert!(refusal_in_a_flood(server.api(Method::GET, "/me")).await.is_some());
    let copies = (0..4).map(|number| server.pols(&["cp", "-r", "tree", &format!("web:copy{number}")]).ok());
    futures::future::join_all(copies).await;
    assert_eq!(sandbox.sh("cat copy*/long | wc -c").await, (32 << 20).to_string());
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_flood_from_one_key_or_address_is_refused_and_others_are_served() {
        let server = Server::fake(&["--rate-limit", "2"]).await;
        let member = server.add_member("Member", Role::Member).await;
        let refused = refusal_in_a_flood(server.api(Method::GET, "/me")).await.unwrap();
        assert_eq!(refused.header("retry-after"), "1");
        refused.expect_problem(ErrorCode::RateLimited, "One person or key may send 2 requests a second");
        server.api(Method::GET, "/me").bearer(&member.key).send().await.expect(200);

        let health = server.get("/healthz");
        let refused = refusal_in_a_flood(health.clone().sent_from(VISITOR)).await.unwrap();
        refused.expect_problem(ErrorCode::RateLimited, "One address");
        health.clone().sent_from(ANOTHER).send().await.expect(200);
        assert!(refusal_in_a_flood(health).await.is_none(), "this machine's own address has no limit");
    }

    #[tokio::test]
    async fn connections_are_counted_for_each_person_and_address_until_they_close() {
        let server = Server::fake(&["--connection-limit", "3"]).await;
        let live = server.get("/ws/live").cookie(&server.log_in().await).header("origin", &server.origin());
        let open_from = async |address| {
            let mut socket = live.clone().sent_from(address).socket().await;
            socket.next().await.filter(|first| first.is_text()).map(|_| socket)
        };
        let mut sockets: Vec<_> =
            join_all([VISITOR; 3].map(open_from)).await.into_iter().map(Option::unwrap).collect();
        assert_eq!(live.clone().socket().await.closed().await, Some(4429));
        let health = server.get("/healthz");
        assert!(health.clone().sent_from(VISITOR).try_begin().await.is_err());
        health.clone().sent_from(ANOTHER).send().await.expect(200);

        sockets.pop();
        until("the address's slot", async || health.clone().sent_from(VISITOR).try_begin().await.is_ok())
            .await;
        until("the person's slot", async || open_from(ANOTHER).await.is_some()).await;
    }

    #[tokio::test]
    async fn only_a_trusted_proxy_can_say_who_its_client_is() {
        let server = Server::fake(&["--trusted-proxy", "127.0.0.2"]).await;
        let guess = |from, forwarded_for: &str| {
            let guess = server.submit("log_in", &[("email", EMAIL), ("password", "not the password")]);
            guess.sent_from(from).header("x-forwarded-for", forwarded_for).send()
        };
        for attempt in 0..10 {
            guess(VISITOR, &format!("198.51.100.{attempt}, 192.0.2.1")).await.expect(401);
        }
        guess(VISITOR, "192.0.2.1").await.expect(429);
        guess(VISITOR, "192.0.2.2").await.expect(401);
        guess(ANOTHER, "192.0.2.1").await.expect(401);
    }

    #[tokio::test]
    async fn a_client_that_never_finishes_its_request_is_let_go() {
        let server = Server::fake(&[]).await;
        let answer_to = async |start: String| {
            let mut stream = host::connect_from(VISITOR, server.port).await.unwrap();
            // The server may hang up before it has read a huge head.
            let _ = stream.write_all(start.as_bytes()).await;
            let mut answer = Vec::new();
            let _ = within("the server to hang up", stream.read_to_end(&mut answer)).await;
            String::from_utf8_lossy(&answer).into_owned()
        };
        let post = format!(
            "POST /api/v1/sandboxes HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n",
            server.key
        );
        let (silent, half_a_head, half_a_body, endless_head) = tokio::join!(
            answer_to(String::new()),
            answer_to(post.clone()),
            answer_to(format!("{post}Content-Length: 100\r\n\r\n{{")),
            answer_to(format!("{post}Padding: {}\r\n\r\n", "x".repeat(1 << 20))),
        );
        assert_eq!((silent.as_str(), half_a_head.as_str()), ("", ""));
        assert_contains(half_a_body, "the body took more than 30 seconds to arrive");
        assert!(endless_head.is_empty() || endless_head.starts_with("HTTP/1.1 431"), "{endless_head}");
    }
}
