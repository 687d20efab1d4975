use http::Method;
use http_body_util::BodyExt;
use pols_api::{Listener, Page, Port};
use serde_json::Value;

use crate::harness::{Program, Sandbox, Server, assert_contains, until, within};

/// Starts fixtures/app.py in the sandbox.
pub async fn start_app(sandbox: &Sandbox, address: &str, port: u16) {
    start_app_for(sandbox, address, port, "localhost").await;
}

async fn start_app_for(sandbox: &Sandbox, address: &str, port: u16, hosts: &str) {
    sandbox.write(&format!("app{port}.py"), include_str!("fixtures/app.py")).await;
    sandbox.launch(&format!("python3 app{port}.py {address} {port} {hosts}")).await;
    sandbox.until(&format!("exec 3<>/dev/tcp/{address}/{port}")).await;
}

pub async fn publish(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.pols("host").args(args).json::<Port>().await.url.trim_end_matches('/').to_owned()
}

#[tokio::test]
async fn apps_that_insist_on_localhost_load_and_an_unused_port_says_so() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    for (address, port) in [("127.0.0.1", 3000), ("::1", 3001)] {
        start_app(&sandbox, address, port).await;
        let url = publish(&sandbox, &[&port.to_string(), "--public"]).await;
        assert_eq!(url, format!("http://{port}-{}.localhost:{}", sandbox.id, server.port));
        if port == 3001 {
            // There it looks at X-Forwarded-Host instead.
            server.get(&format!("{url}/forwarded")).send().await.expect(200);
        }
        let seen: Value = server.get(&format!("{url}/a%20b?c=d")).send().await.expect(200).json();
        assert_eq!(seen["path"], "/a%20b?c=d");
    }
    until("both listeners to be noticed", async || {
        let noticed: Page<Listener> = server.api(Method::GET, "/sandboxes/app/listeners").send().await.json();
        noticed.items.iter().map(|listener| listener.port).eq([3000, 3001])
    })
    .await;

    let unused = publish(&sandbox, &["3002", "--public"]).await;
    assert_contains(server.get(&unused).send().await.expect(502).text(), "Nothing is listening");
    server.pols(&["host", "rm", "app", "3002"]).ok().await;
    server.get(&unused).send().await.expect(404);
    assert_eq!(server.pols(&["host", "ls", "app"]).json::<Vec<Port>>().await.len(), 2);
}

/// Takes a browser's way into a port, and returns the port's cookie.
pub async fn enter(server: &Server, url: &str, cookies: &str) -> String {
    let navigate = |url: &str| server.get(url).header("accept", "text/html");
    let at_console = navigate(url).send().await.redirect();
    navigate(&navigate(&at_console).cookie(cookies).send().await.redirect()).send().await.cookie()
}

#[tokio::test]
async fn an_app_gets_its_public_name_unless_it_refuses_that_and_all_headers_agree() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    let url = publish(&sandbox, &["3000", "--public"]).await;
    let names = async |origin: &str, body_bytes: usize| {
        let post = server
            .request(Method::POST, &url)
            .header("origin", origin)
            .header("referer", &format!("{origin}/a"));
        let seen: Value = post.body("text/plain", vec![0; body_bytes]).send().await.expect(200).json();
        assert_eq!(
            (&seen["body_bytes"], &seen["headers"]["x-pols-origin"]),
            (&body_bytes.into(), &url.as_str().into())
        );
        ["host", "x-forwarded-host", "origin", "referer"]
            .map(|name| seen["headers"][name].as_str().unwrap().to_owned())
    };
    let all =
        |host: &str| [host.to_owned(), host.to_owned(), format!("http://{host}"), format!("http://{host}/a")];
    let (public, local) = (all(url.trim_start_matches("http://")), all("localhost:3000"));

    // Its very first requests are posts, one of them too large to be sent twice.
    start_app(&sandbox, "127.0.0.1", 3000).await;
    assert_eq!([names(&url, 1 << 20).await, names(&url, 10).await], [local.clone(), local.clone()]);
    let seen: Value = server.get(&url).send().await.expect(200).json();
    assert_eq!([&seen["headers"]["host"], &seen["headers"]["x-forwarded-host"]], [&local[0], &public[0]]);
    assert_eq!(names("https://foreign.example", 10).await[2], "https://foreign.example");
    publish(&sandbox, &["3000", "--public", "--host-header", "public"]).await;
    server.get(&url).send().await.expect(403);
    publish(&sandbox, &["3000", "--public", "--host-header", "auto"]).await;

    sandbox.until("! pkill -f '^python3 app3000'").await;
    start_app_for(&sandbox, "127.0.0.1", 3000, "any").await;
    until("the new app to get its public name", async || names(&url, 10).await == public).await;
    server.request(Method::POST, &format!("{url}/forbidden")).header("origin", &url).send().await.expect(403);
    server.get(&format!("{url}/forbidden")).send().await.expect(403);
    let seen: Value = server.get(&url).send().await.json();
    assert_eq!(seen["refusals"], 2, "a request that the app itself refused was repeated");
    // Only this path insists on localhost.
    server.get(&format!("{url}/debugger")).send().await.expect(200);
    let offering_http2 = Program::new("curl").args(&["--http2", "--max-time", "60", "--data", "a=1", &url]);
    assert_contains(offering_http2.ok().await, r#""body_bytes": 3"#);
    assert_eq!(names(&url, 10).await, public);

    publish(&sandbox, &["3000", "--host-header", "localhost"]).await;
    publish(&sandbox, &["3000", "--public"]).await;
    assert_eq!(names(&url, 10).await, local);
}

#[tokio::test]
async fn a_page_calls_another_port_of_its_sandbox_only_if_the_visitor_may_use_both() {
    let server = Server::start().await;
    let (sandbox, neighbour) = (server.sandbox("app").await, server.sandbox("neighbour").await);
    let viewer = server.add_member("Viewer", pols_api::Role::Viewer).await;
    start_app_for(&sandbox, "127.0.0.1", 3000, "any").await;
    let (api, page) = (publish(&sandbox, &["3000", "--org"]).await, publish(&sandbox, &["3001"]).await);
    let (public, foreign) =
        (publish(&sandbox, &["3002", "--public"]).await, publish(&neighbour, &["3001"]).await);
    let pass = enter(&server, &api, &server.log_in().await).await;
    let call = |origin: &str| server.request(Method::POST, &api).header("origin", origin);
    let preflight = |origin: &str| {
        server
            .request(Method::OPTIONS, &api)
            .header("origin", origin)
            .header("access-control-request-method", "PUT")
    };

    let allowed = preflight(&page).send().await.expect(204);
    assert_eq!(allowed.header("access-control-allow-origin"), page);
    call(&page).send().await.expect(401);
    // The app allows only http://localhost:3001.
    let answer = call(&page).cookie(&pass).send().await.expect(200);
    assert_eq!(answer.header("access-control-allow-origin"), page);

    call(&api).bearer(&viewer.key).send().await.expect(200);
    call(&page).bearer(&viewer.key).send().await.expect(403);
    for origin in [&public, &foreign] {
        assert!(matches!(preflight(origin).send().await.status, 401 | 403), "{origin}");
        call(origin).cookie(&pass).send().await.expect(403);
    }
    call("null").header("sec-fetch-site", "same-origin").cookie(&pass).send().await.expect(200);
    call("null").header("sec-fetch-site", "cross-site").cookie(&pass).send().await.expect(403);
}

#[tokio::test]
async fn a_pass_from_a_revoked_link_gives_way_to_a_login_and_a_stranger_is_not_told_the_name() {
    let server = Server::start().await;
    let sandbox = server.sandbox("secret-name").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000"]).await;
    let navigate = |url: &str| server.get(url).header("accept", "text/html");
    let link: pols_api::Link = server.pols(&["share", "new", "secret-name", "--scope", "ports"]).json().await;
    let holder = server.get(link.url.as_ref().unwrap()).send().await.cookie();
    let stale = enter(&server, &url, &holder).await;
    navigate(&url).cookie(&stale).send().await.expect(200);
    server.pols(&["share", "revoke", link.id.as_str()]).ok().await;

    let at_console = navigate(&url).cookie(&stale).send().await.redirect();
    assert_contains(
        navigate(&at_console).cookie(&holder).send().await.expect(410).text(),
        "link was revoked",
    );
    let both = format!("{holder}; {}", server.log_in().await);
    let pass = navigate(&navigate(&at_console).cookie(&both).send().await.redirect()).send().await.cookie();
    navigate(&url).cookie(&pass).send().await.expect(200);

    sandbox.pols("stop").ok().await;
    assert_contains(navigate(&url).cookie(&pass).send().await.expect(409).text(), "secret-name is stopped");
    publish(&sandbox, &["3000", "--public"]).await;
    assert_contains(navigate(&url).send().await.text(), "<h1>This app is not running</h1>");
    for request in [navigate(&url), server.get(&url)] {
        let text = request.send().await.expect(409).text().to_owned();
        assert!(!text.contains("secret-name") && !text.contains('`'), "{text}");
    }
}

#[tokio::test]
async fn a_private_port_is_entered_by_a_ticket_that_works_once_and_ends_with_the_login() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let (url, other) = (publish(&sandbox, &["3000"]).await, publish(&sandbox, &["3001"]).await);
    let navigate =
        |url: &str| server.get(url).header("accept", "text/html").header("sec-fetch-mode", "navigate");
    server.get(&url).send().await.expect(401);

    let at_console = navigate(&format!("{url}/deep?x=1")).send().await.redirect();
    assert!(at_console.starts_with(&server.origin()), "{at_console}");
    assert_contains(navigate(&at_console).send().await.redirect(), "/login?next=");
    let login = server.log_in().await;
    let with_ticket = navigate(&at_console).cookie(&login).send().await.redirect();
    let entered = navigate(&with_ticket).send().await;
    assert!(entered.redirect().ends_with("/deep?x=1"), "{entered:?}");
    navigate(&with_ticket).send().await.expect(403);

    let pass = entered.cookie();
    let reply = server.get(&url).cookie(&format!("{pass}; own=1; {login}")).send().await.expect(200);
    assert_eq!(reply.json::<Value>()["headers"]["cookie"], "own=1");
    assert_eq!(reply.cookie(), "theme=dark");
    let by_key: Value = server.get(&url).bearer(&server.key).send().await.expect(200).json();
    assert!(!by_key.to_string().contains(&server.key), "{by_key}");
    server.get(&other).cookie(&pass).send().await.expect(401);
    server
        .request(Method::POST, &url)
        .cookie(&pass)
        .header("origin", &server.origin())
        .send()
        .await
        .expect(403);

    let socket = server.get(&url).cookie(&pass).header("origin", &url).socket().await;
    server.submit("log_out", &[]).cookie(&login).send().await.expect(200);
    socket.closed().await;
    server.get(&url).cookie(&pass).send().await.expect(401);
}

#[tokio::test]
async fn a_port_carries_streams_uploads_and_websockets_until_it_is_made_private() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000", "--public"]).await;

    let mut stream = server.get(&format!("{url}/stream")).begin().await.into_body();
    assert_eq!(
        within("the first piece", stream.frame()).await.unwrap().unwrap().into_data().unwrap(),
        "first"
    );
    server.get(&format!("{url}/release")).send().await.expect(200);
    assert_eq!(within("the rest", stream.collect()).await.unwrap().to_bytes(), "second");

    let upload = server.request(Method::POST, &url).body("application/octet-stream", vec![0; 20 << 20]);
    assert_eq!(upload.send().await.expect(200).json::<Value>()["body_bytes"], 20 << 20);

    let mut socket =
        server.get(&format!("{url}/hmr?token=abc")).header("sec-websocket-protocol", "hmr").socket().await;
    assert_eq!(socket.headers["sec-websocket-protocol"], "hmr");
    assert_eq!(socket.next_bytes().await, "/hmr?token=abc");
    socket.send_bytes(b"echo").await;
    assert_eq!(socket.next_bytes().await, "echo");
    publish(&sandbox, &["3000"]).await;
    socket.closed().await;
}

#[tokio::test]
async fn a_port_opens_to_the_org_when_asked_and_to_a_link_that_picked_it() {
    let server = Server::start().await;
    let (sandbox, viewer) =
        (server.sandbox("app").await, server.add_member("Viewer", pols_api::Role::Viewer).await);
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000"]).await;
    let post = async || server.request(Method::POST, &url).bearer(&viewer.key).send().await.status;
    assert_eq!(post().await, 403);
    publish(&sandbox, &["3000", "--org"]).await;
    assert_eq!(post().await, 200);

    let share = |flags: &[&str]| server.pols(&["share", "new", "app", "--scope", "ports"]).args(flags);
    let (link, picked): (pols_api::Link, pols_api::Link) =
        (share(&[]).json().await, share(&["--port", "3001"]).json().await);
    publish(&sandbox, &["3001"]).await;
    let opens = async |link: &pols_api::Link| {
        let (cookie, mut opened) = (server.get(link.url.as_ref().unwrap()).send().await.cookie(), Vec::new());
        for port in [3000, 3001] {
            let entry = server.get(&format!("/ports/{port}-{}?link={}", sandbox.id, link.id)).cookie(&cookie);
            opened.extend(
                entry.send().await.header("location").contains(&format!("//{port}-")).then_some(port),
            );
        }
        opened
    };
    assert_eq!([opens(&link).await, opens(&picked).await], [[3000], [3001]]);
    server.pols(&["share", "ports", picked.id.as_str(), "3000", "3001"]).ok().await;
    assert_eq!(opens(&picked).await, [3000, 3001]);
    server.pols(&["share", "new", "app", "--scope", "files", "--port", "3000"]).fails(1, "ports scope").await;
    assert_contains(sandbox.pols("desktop").args(&["--no-open"]).run().await.stderr, "cannot be filtered");
}
