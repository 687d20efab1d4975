//! The checks that every request passes before it reaches a route.

use http::Method;
use pols_api::ErrorCode;

use crate::harness::{EMAIL, PASSWORD, Server, assert_contains};

const LOGIN: [(&str, &str); 2] = [("email", EMAIL), ("password", PASSWORD)];

#[tokio::test]
async fn plain_http_beyond_loopback_needs_a_flag() {
    let server = Server::unstarted(&[]);
    for flags in
        [&["--listen", "0.0.0.0:0"][..], &["--listen", "127.0.0.1:0", "--public-url", "http://pols.test"]]
    {
        server.command("serve").args(flags).fails(1, "--allow-plain-http").await;
    }
    let allowed = Server::start_with(&["--public-url", "http://pols.test", "--allow-plain-http"]).await;
    allowed.api(Method::GET, "/me").send().await.expect(200);
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_foreign_host_name_is_refused_even_with_a_key() {
        let server = Server::fake(&[]).await;
        let me = server.api(Method::GET, "/me").header("host", "other.test");
        me.send().await.expect_problem(ErrorCode::WrongHost, "--public-url");
        server.get("http://other.test/login").send().await.expect(421);
        server
            .api(Method::GET, "/me")
            .header("host", &format!("127.0.0.1:{}", server.port))
            .send()
            .await
            .expect(200);
    }

    #[tokio::test]
    async fn the_console_takes_posts_and_sockets_from_its_own_origin_alone() {
        let server = Server::fake(&[]).await;
        let cookie = server.log_in().await;
        let post = server.request(Method::POST, "/fn/log_in").form(&LOGIN);
        let socket = server.get("/ws/live").cookie(&cookie);
        let port_origin = format!("http://3000-sbx-01z0z9abcdef.localhost:{}", server.port);
        for origin in ["http://other.test", "http://localhost:1", "null", &port_origin] {
            post.clone().header("origin", origin).send().await.expect(403);
            socket.clone().header("origin", origin).refused_socket().await.expect(403);
        }
        let first = socket.header("origin", &server.origin()).socket().await.next().await.unwrap();
        assert_contains(first.to_text().unwrap(), "everything");
        server.get("/api/v1/me").cookie(&cookie).send().await.expect(401);
    }

    #[tokio::test]
    async fn guessing_a_password_is_cut_short() {
        let server = Server::fake(&[]).await;
        let guess = server.submit("log_in", &[("email", EMAIL), ("password", "not the password")]);
        for attempt in 0..10 {
            // A client's own word for its address must not give it a fresh count.
            guess.clone().header("x-forwarded-for", &format!("192.0.2.{attempt}")).send().await.expect(401);
        }
        guess.send().await.expect(429);
        assert_eq!(server.submit("log_in", &LOGIN).send().await.expect(429).cookie(), "");
    }

    #[tokio::test]
    async fn under_https_the_login_cookie_is_secure_and_bound_to_the_host() {
        let server = Server::fake(&["--public-url", "https://pols.test"]).await;
        let reply = server.submit("log_in", &LOGIN).send().await.expect(200);
        let cookie = cookie::Cookie::parse(reply.header("set-cookie")).unwrap();
        assert!(cookie.name().starts_with("__Host-"), "{cookie}");
        assert_eq!(
            (cookie.secure(), cookie.http_only(), cookie.path(), cookie.domain(), cookie.same_site()),
            (Some(true), Some(true), Some("/"), None, Some(cookie::SameSite::Lax))
        );
        server.get("/sandboxes").cookie(&reply.cookie()).send().await.expect(200);
        let unprefixed = server.get("/sandboxes").cookie(&reply.cookie().replace("__Host-", "")).send().await;
        assert_contains(unprefixed.redirect(), "/login");
    }

    #[tokio::test]
    async fn every_answer_on_the_consoles_origin_has_the_browsers_guards() {
        let server = Server::fake(&["--public-url", "https://pols.test"]).await;
        for path in
            ["/login", "/no-such-page", "/api/v1/me", "/install.sh", "/s/no-such-link", "/thumbnails/none"]
        {
            let reply = server.get(path).send().await;
            let policy = reply.header("content-security-policy");
            assert!(
                policy.contains("default-src '") && !policy.contains("'unsafe-eval'"),
                "{path}: {policy}"
            );
            let scripts = policy.split(';').find(|rule| rule.contains("script-src")).unwrap_or_default();
            assert!(!scripts.contains("unsafe-inline"), "{path}: {policy}");
            let guards = [
                "x-frame-options",
                "x-content-type-options",
                "cross-origin-opener-policy",
                "strict-transport-security",
            ];
            assert_eq!(
                guards.map(|name| reply.header(name)),
                ["DENY", "nosniff", "same-origin", "max-age=31536000"],
                "{path}"
            );
            assert!(["same-origin", "no-referrer"].contains(&reply.header("referrer-policy")), "{path}");
        }
    }
}
