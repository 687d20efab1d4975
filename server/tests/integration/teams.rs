//! Members, quotas, and the grants that long connections rest on.

use http::Method;
use pols_api::{Identity, Link, Member, Port, QuotaStatus, Role, SandboxEgress, Status, Terminal, Viewer};
use serde_json::{Value, json};

use crate::{
    harness::{Request, Server, Socket, assert_contains, eventually},
    ports::start_app,
};

/// One person's way into the sandbox `web`: its desktop, a terminal and the WebSocket of its port.
struct Visit {
    requests: Vec<Request>,
    sockets: Vec<Socket>,
}

impl Visit {
    /// By a link, or else by a login.
    async fn open(
        server: &Server,
        cookie: &str,
        link: Option<&Link>,
        terminal: &Terminal,
        port: &Port,
    ) -> Self {
        let query = link.map(|link| format!("?link={}", link.id)).unwrap_or_default();
        let desktop =
            link.map_or("/ws/sandboxes/web/desktop".into(), |link| format!("/ws/links/{}/desktop", link.id));
        let navigate = |url: &str| server.get(url).header("accept", "text/html");
        let at_console = navigate(&port.url).send().await.redirect() + &query.replace('?', "&");
        let with_ticket = navigate(&at_console).cookie(cookie).send().await.redirect();
        let pass = navigate(&with_ticket).send().await.cookie();
        let requests = vec![
            server.get(&desktop).cookie(cookie),
            server.get(&format!("/ws/sandboxes/web/terminals/{}{query}", terminal.id)).cookie(cookie),
            server.get(&port.url).cookie(&pass),
        ];
        let mut sockets = Vec::new();
        for request in &requests {
            let mut socket = request.clone().socket().await;
            let first = socket.next().await.unwrap();
            assert!(!first.is_close() && !first.to_string().contains("\"error\""), "{first:?}");
            sockets.push(socket);
        }
        Self { requests, sockets }
    }

    async fn by_link(server: &Server, link: &Link, terminal: &Terminal, port: &Port) -> Self {
        let cookie = server.get(link.url.as_ref().unwrap()).send().await.cookie();
        Self::open(server, &cookie, Some(link), terminal, port).await
    }

    /// The sockets answer pings meanwhile, so only the end of their grant can close them.
    async fn has_ended_for_good(self) {
        let codes = futures::future::join_all(self.sockets.into_iter().map(Socket::closed)).await;
        assert!(codes[..2].iter().all(|code| matches!(code, Some(4401 | 4403 | 4410))), "{codes:?}");
        for request in self.requests {
            if let Ok(socket) = request.try_socket().await {
                assert!(matches!(socket.closed().await, Some(4401 | 4403 | 4410)));
            }
        }
    }
}

#[tokio::test]
async fn connections_end_with_the_grant_that_they_rest_on_and_others_stay() {
    let server = Server::start().await;
    let admin = server.add_member("Admin", Role::Admin).await;
    let sandbox = server.sandbox("web").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    sandbox.sh("xdotool getdisplaygeometry").await;
    let port: Port = sandbox.pols("host").args(&["3000"]).json().await;
    let terminal = server.api(Method::POST, "/sandboxes/web/terminals").send().await.expect(201).json();
    let share = |expires| {
        server.pols(&["share", "new", "web", "--scope", "desktop,terminal,ports", "--expires", expires])
    };
    let mut bystander = sandbox.pols("ssh").args(&["--", "echo in; cat"]).spawn();
    bystander.line_with("in").await;

    let link: Link = share("1h").json().await;
    let kicked = Visit::by_link(&server, &link, &terminal, &port).await;
    let viewer = eventually("the viewer to be listed", async || {
        server.pols(&["share", "viewers", "web"]).json::<Vec<Viewer>>().await.pop()?.id
    });
    let viewer = viewer.await;
    let mut revoked = Visit::by_link(&server, &link, &terminal, &port).await;
    server.pols(&["share", "kick", "web", viewer.as_str()]).ok().await;
    kicked.has_ended_for_good().await;
    revoked.sockets[2].send_bytes(b"still here").await;
    assert_eq!(revoked.sockets[2].next_bytes().await, "still here");
    server.pols(&["share", "revoke", link.id.as_str()]).ok().await;
    revoked.has_ended_for_good().await;

    Visit::by_link(&server, &share("8s").json().await, &terminal, &port).await.has_ended_for_good().await;

    let by_login = Visit::open(&server, &admin.cookie, None, &terminal, &port).await;
    let by_their_link =
        Visit::by_link(&server, &admin.runs(share("1h")).json().await, &terminal, &port).await;
    let ssh = || admin.runs(sandbox.pols("ssh")).args(&["--", "echo in; sleep 9999"]);
    let mut their_ssh = ssh().spawn();
    their_ssh.line_with("in").await;
    server.pols(&["team", "rm", &admin.email]).ok().await;
    tokio::join!(by_login.has_ended_for_good(), by_their_link.has_ended_for_good());
    assert_eq!(their_ssh.finish().await.code, 255);
    ssh().fails(255, "key").await;

    bystander.stdin = None;
    bystander.finish().await.ok();
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_link_with_a_password_or_for_the_org_admits_nobody_else() {
        let server = Server::fake(&[]).await;
        server.sandbox("web").await;
        let share = |flag| server.pols(&["share", "new", "web", "--scope", "stats", flag]);
        let first_message = async |link: &Link, cookie: &str| {
            server
                .get(&format!("/ws/links/{}/live", link.id))
                .cookie(cookie)
                .socket()
                .await
                .next()
                .await
                .unwrap()
        };
        let enter = async |link: &Link| {
            let cookie = server.get(link.url.as_ref().unwrap()).send().await.cookie();
            assert!(first_message(link, &cookie).await.is_close());
            cookie
        };

        share("--password").fails(1, "empty").await;
        let locked: Link = share("--password").stdin("open sesame\n").json().await;
        let cookie = enter(&locked).await;
        let unlock = |password| {
            server
                .submit("unlock_link", &[("link", locked.id.as_str()), ("password", password)])
                .cookie(&cookie)
        };
        assert_eq!(unlock("a wrong guess").send().await.cookie(), "");
        let pass = unlock("open sesame").send().await.expect(200).cookie();
        assert!(first_message(&locked, &format!("{pass}; {cookie}")).await.is_text());

        let internal: Link = share("--org-only").json().await;
        let cookie = format!("{}; {}", enter(&internal).await, server.log_in().await);
        assert!(first_message(&internal, &cookie).await.is_text());
    }

    #[tokio::test]
    async fn a_key_follows_its_makers_role_and_the_last_owner_stays() {
        let server = Server::fake(&[]).await;
        let member = server.add_member("Member", Role::Member).await;
        let created = member.runs(server.pols(&["new", "theirs", "--size", "small"])).ok().await;
        member.runs(server.pols(&["team", "role", &member.email, "admin"])).fails(1, "admin").await;
        server.pols(&["team", "role", "MEMBER@example.com", "viewer"]).ok().await;
        assert_eq!(member.runs(server.pols(&["exec", &created, "true"])).run().await.code, 125);
        server.pols(&["team", "rm", &member.email]).ok().await;
        server.pols(&["exec", &created, "true"]).ok().await;

        let left: Vec<Member> = server.pols(&["team", "ls"]).json().await;
        assert_eq!(left.len(), 1);
        server.pols(&["team", "role", &left[0].email, "admin"]).fails(1, "owner").await;
        server.pols(&["team", "rm", "nobody@example.com"]).fails(1, "no member").await;
    }

    #[tokio::test]
    async fn each_quota_refuses_what_would_pass_it_and_a_spent_budget_stops_sandboxes() {
        let server = Server::fake(&[]).await;
        let org = server.pols(&["whoami"]).json::<Identity>().await.org.id;
        let set_quota = async |quota: Value| {
            server.api(Method::PUT, &format!("/orgs/{org}/quota")).json(quota).send().await.expect(200);
        };
        let new = || server.pols(&["new", "--size", "small"]);
        set_quota(json!({"running_sandboxes": 1})).await;
        let racers = futures::future::join_all((0..4).map(|_| new().run())).await;
        let winners: Vec<_> = racers.iter().filter(|ran| ran.code == 0).map(|ran| ran.text()).collect();
        let [first] = &winners[..] else { panic!("created {winners:?}") };
        server.pols(&["fork", first]).fails(1, "quota of running sandboxes is 1").await;
        server.pols(&["stop", first]).ok().await;
        let second = server.sandbox("second").await;
        server.pols(&["resume", first]).fails(1, "quota of running sandboxes").await;

        set_quota(json!({"memory_bytes": 6_u64 << 30, "disk_bytes": 45_u64 << 30})).await;
        new().fails(1, "8 GiB of memory").await;
        server.pols(&["volume", "create", "data"]).fails(1, "50 GiB of disk").await;
        server.pols(&["template", "save", first, "base"]).fails(1, "60 GiB of disk").await;
        let status: QuotaStatus = server.pols(&["quota"]).json().await;
        assert_eq!(
            (status.running_sandboxes, status.memory_bytes, status.disk_bytes),
            (1, 4 << 30, 40 << 30)
        );
        assert_contains(server.pols(&["quota"]).ok().await, "45 GiB");

        set_quota(json!({"monthly_budget_micros": 1})).await;
        assert_contains(second.reaches(Status::Stopped).await.stop_reason.unwrap(), "budget");
        second.pols("resume").fails(1, "budget").await;
    }

    #[tokio::test]
    async fn an_egress_policy_is_set_at_creation_changed_later_and_kept_by_a_fork() {
        let server = Server::fake(&[]).await;
        let sandbox = server.sandbox_with(&["web", "--size", "small", "--egress", "none"]).await;
        assert_eq!(server.pols(&["egress", "get", "web"]).ok().await, "none");
        server.pols(&["egress", "set", "web", "a.test,b.test:port"]).fails(2, "b.test:port").await;
        let changed: SandboxEgress = server.pols(&["egress", "set", "web", "a.test:443"]).json().await;
        assert_eq!(changed.policy.to_string(), "a.test:443");
        assert_eq!(sandbox.pols("fork").json::<pols_api::Sandbox>().await.egress, changed.policy);
        assert_eq!(server.pols(&["egress", "connections", "web"]).json::<Value>().await, json!([]));
    }
}
