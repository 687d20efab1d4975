//! pols behind nginx, which ends TLS under another name and port.

use std::fs;

use http::Method;
use pols_api::{DeviceLogin, Link, Port};
use serde_json::json;

use crate::{
    harness::{Program, Running, Server, assert_contains, host, make_certificate, until},
    ports::start_app,
};

const CONFIG: &str = include_str!("fixtures/nginx.conf");
const NAMES: &str = "DNS:pols.localhost,DNS:*.apps.localhost";

async fn start_nginx(server: &Server, port: u16) -> Running {
    start_nginx_with(server, port, CONFIG, NAMES).await
}

async fn start_nginx_with(server: &Server, port: u16, config: &str, names: &str) -> Running {
    make_certificate(&server.path(""), names).await;
    let config = config.replace("PUBLIC_PORT", &port.to_string());
    fs::write(server.path("nginx.conf"), config.replace("SERVER_PORT", &server.port.to_string())).unwrap();
    let nginx = Program::new("nginx")
        .args(&["-e", "stderr", "-c", "nginx.conf", "-p"])
        .args(&[server.path("")])
        .spawn();
    until("nginx to listen", async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
    nginx
}

#[tokio::test]
async fn behind_a_proxy_every_link_uses_the_public_url_and_works() {
    let port = host::free_port();
    let public = format!("https://pols.localhost:{port}");
    let server = Server::start_with(&["--public-url", &public, "--ports-domain", "apps.localhost"]).await;
    let _nginx = start_nginx(&server, port).await;
    let untrusting = |args: &[&str]| server.pols(args).env("POLS_URL", &public);
    let pols = |args: &[&str]| untrusting(args).env("SSL_CERT_FILE", server.path("cert.pem"));
    let curl = |url: &str| {
        Program::new("curl").args(&["-sS", "--fail", url, "--cacert"]).args(&[server.path("cert.pem")])
    };
    untrusting(&["ls"]).fails(1, "certificate").await;

    let sandbox = server.sandbox("web").await;
    assert_eq!(
        pols(&["exec", "web", "--", "cat"]).stdin("through a WebSocket").ok().await,
        "through a WebSocket"
    );

    let link: Link = pols(&["desktop", "web"]).json().await;
    assert!(
        link.websockify_url.unwrap().starts_with(&format!("wss://pols.localhost:{port}/websockify?token="))
    );
    let landing = curl(&link.url.unwrap()).args(&["-o", "/dev/null", "-w", "%{redirect_url}"]).ok().await;
    assert_eq!(landing, format!("{public}/view/{}", link.id));

    start_app(&sandbox, "127.0.0.1", 3000).await;
    let published: Port = pols(&["host", "web", "3000", "--public"]).json().await;
    assert_eq!(published.url, format!("https://3000-{}.apps.localhost:{port}", sandbox.id));
    assert_contains(curl(&published.url).ok().await, r#""x-forwarded-proto": "https""#);

    let start = server.request(Method::POST, &format!("{}/api/v1/device-logins", server.direct_url()));
    let login: DeviceLogin = start.json(json!({"client_name": "test"})).send().await.json();
    assert!(login.verification_url.starts_with(&format!("{public}/")), "{login:?}");
    assert_contains(server.printed(), &format!("Open {public}"));
}

#[tokio::test]
async fn the_doctor_names_each_fault_of_a_proxy_with_its_fix() {
    let port = host::free_port();
    let flags =
        ["--public-url", &format!("https://pols.localhost:{port}"), "--ports-domain", "apps.localhost"];
    let server = Server::start_with(&flags).await;
    let doctor = || {
        let doctor =
            server.command("doctor").args(&flags).args(&["--listen", &format!("127.0.0.1:{}", server.port)]);
        doctor.env("SSL_CERT_FILE", server.path("cert.pem")).run()
    };
    let findings = async |config: &str, names: &str| {
        let nginx = start_nginx_with(&server, port, config, names).await;
        let found = doctor().await;
        nginx.signal(rustix::process::Signal::TERM);
        nginx.finish().await;
        (found.code, found.text())
    };
    let (code, report) = findings(CONFIG, NAMES).await;
    assert_eq!(code, 0, "{report}");
    assert_contains(report, "--trusted-proxy");

    for (config, names, fix) in [
        (
            CONFIG.replace("proxy_set_header Upgrade", "#"),
            NAMES,
            "pass on the Upgrade and Connection headers",
        ),
        (CONFIG.replace("proxy_set_header Host", "#"), NAMES, "proxy_set_header Host $http_host"),
        (CONFIG.to_owned(), "DNS:pols.localhost", "make a DNS record for *.apps.localhost"),
    ] {
        let (code, report) = findings(&config, names).await;
        assert_eq!(code, 1, "{report}");
        assert_contains(report, fix);
    }
    assert_contains(doctor().await.text(), "correct --public-url");
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_setting_that_is_missing_behind_a_proxy_is_named() {
        let (server, port) = (Server::fake(&[]).await, host::free_port());
        let _nginx = start_nginx(&server, port).await;
        let proxied = server.pols(&["ls"]).env("POLS_URL", format!("https://pols.localhost:{port}"));
        proxied.env("SSL_CERT_FILE", server.path("cert.pem")).fails(1, "--public-url").await;

        let server = Server::fake(&["--public-url", "https://pols.test"]).await;
        server.pols(&["new", "web", "--size", "small", "--no-wait"]).ok().await;
        server.pols(&["host", "web", "3000"]).fails(1, "--ports-domain").await;
    }
}
