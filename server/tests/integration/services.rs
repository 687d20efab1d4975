//! Commands that start at every boot.

use http::Method;
use pols_api::{Listener, Service, ServiceState, Status};

use crate::{
    harness::{Sandbox, Server, assert_contains, eventually, until},
    ports::publish,
};

async fn service(server: &Server, sandbox: &str, holds: impl Fn(&Service) -> bool) -> Service {
    eventually("the service's state", async || {
        server.pols(&["service", "ls", sandbox]).json::<Vec<Service>>().await.into_iter().find(&holds)
    })
    .await
}

#[tokio::test]
async fn a_service_restarts_when_it_fails_and_ends_with_all_that_it_started() {
    let server = Server::start().await;
    let sandbox = server.sandbox_with(&["web", "--size", "small", "--env", "MODE=old"]).await;
    let script = "echo run $MODE in $PWD; test -e /tmp/fixed || exit 7; setsid sleep 4242 & wait";
    server.pols(&["service", "add", "web", "flaky", "--cwd", "/tmp", "--", "bash", "-c", script]).ok().await;
    server.pols(&["service", "add", "web", "flaky", "--", "true"]).fails(1, "flaky").await;
    assert_eq!(service(&server, "web", |service| service.failures >= 2).await.exit_code, Some(7));
    let logs = async || server.pols(&["service", "logs", "web", "flaky"]).ok().await;
    assert!(logs().await.matches("run old in /tmp").count() >= 2);

    sandbox.sh("touch /tmp/fixed").await;
    sandbox.pols("update").args(&["--env", "MODE=new"]).ok().await;
    server.pols(&["service", "restart", "web", "flaky"]).ok().await;
    until("the new variable", async || logs().await.contains("run new")).await;
    service(&server, "web", |service| service.state == ServiceState::Running).await;
    sandbox.until("test $(pgrep -cfx 'sleep 4242') = 1").await;

    server.pols(&["service", "rm", "web", "flaky"]).ok().await;
    sandbox.until("! pgrep -fx 'sleep 4242'").await;
    server.pols(&["service", "logs", "web", "flaky"]).fails(1, "no service").await;
    server.pols(&["service", "add", "web", "once", "--", "true"]).ok().await;
    assert_eq!(service(&server, "web", |service| service.state == ServiceState::Exited).await.failures, 0);
    server.pols(&["service", "add", "web", "typo", "--", "no-such-program"]).ok().await;
    until("the cause", async || {
        server.pols(&["service", "logs", "web", "typo"]).ok().await.contains("no-such-program")
    })
    .await;
}

#[tokio::test]
async fn a_waking_port_boots_a_stopped_sandbox_and_its_service_answers_also_in_copies() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    sandbox.write("app.py", include_str!("fixtures/app.py")).await;
    let slow = "sleep 2; exec python3 app.py 127.0.0.1 3000";
    server.pols(&["service", "add", "web", "app", "--", "sh", "-c", slow]).ok().await;
    let (url, plain) = (
        publish(&sandbox, &["3000", "--public", "--wake"]).await,
        publish(&sandbox, &["3001", "--public"]).await,
    );

    sandbox.pols("stop").ok().await;
    assert_ne!(server.get(&plain).send().await.status, 200);
    assert_eq!(sandbox.state().await.status, Status::Stopped);
    let browse = async || server.get(&url).header("accept", "text/html").send().await;
    let waiting = browse().await.expect(503);
    assert_eq!(waiting.header("refresh"), "1");
    assert_contains(waiting.text(), "This app is starting");
    until("the app", async || browse().await.status == 200).await;
    until("the port to be listed", async || {
        sandbox.pols("ports").json::<Vec<Listener>>().await.iter().any(|listener| listener.port == 3000)
    })
    .await;

    sandbox.pols("stop").ok().await;
    assert_contains(
        server.request(Method::POST, &url).body("text/plain", "abc").send().await.expect(200).text(),
        r#""body_bytes": 3"#,
    );

    server.pols(&["template", "save", "web", "site"]).ok().await;
    let fork = Sandbox::new(&server, sandbox.pols("fork").json().await);
    sandbox.pols("rm").ok().await;
    for copy in [fork, server.sandbox_with(&["--template", "site"]).await] {
        copy.until("curl --fail --silent localhost:3000").await;
        copy.pols("rm").ok().await;
    }
}
