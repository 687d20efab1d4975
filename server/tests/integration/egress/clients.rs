//! Ordinary programs work with nothing configured.

use pols_api::{Denial, Verdict};
use rustix::process::Signal;

use super::{Internet, browse, closed, connect, sandbox_under, set_policy};
use crate::harness::{Program, Server, assert_contains};

/// Makes a package of each kind and a repository, and uploads them.
const PUBLISH: &str = r#"
    mkdir -p site deb/DEBIAN npm wheel/demo-1.dist-info
    printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n' >deb/DEBIAN/control
    dpkg-deb --root-owner-group --build deb site/demo.deb
    (cd site && dpkg-scanpackages . >Packages)
    echo '{"name": "demo", "version": "1.0.0"}' >npm/package.json
    tar czf site/demo.tgz npm
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >wheel/demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >wheel/demo-1.dist-info/WHEEL
    touch wheel/demo.py wheel/demo-1.dist-info/RECORD
    (cd wheel && zip -qr ../site/demo-1-py3-none-any.whl .)
    git init -q work
    git -C work -c user.name=test -c user.email=test@a.test commit -q --allow-empty -m first
    git clone -q --bare --template= work site/demo.git
    git -C site/demo.git update-server-info
    cd site && find * -type f -exec curl -fsST {} https://a.test/files/{} ';'
"#;

const INSTALL_WITH_APT: &str = "
    sudo rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
    echo 'deb [trusted=yes] http://a.test/files ./' | sudo tee /etc/apt/sources.list >/dev/null
    (sudo apt-get update && sudo apt-get install --yes demo) >&2
    dpkg-query --show demo
";

/// The internet's port 22 leads to the sshd that this starts.
const CLONE_OVER_SSH: &str = "
    ssh-keygen -q -N '' -t ed25519 -f key
    mkdir -p .ssh && cat key.pub >>.ssh/authorized_keys
    sudo mkdir -p /run/sshd
    sudo /usr/sbin/sshd -i -h $PWD/key <>/dev/tcp/a.test/2222 >&0 2>/dev/null &
    GIT_SSH_COMMAND='ssh -i key -o StrictHostKeyChecking=no' git clone -q a.test:site/demo.git by-ssh
    git -C by-ssh log --format=%s
";

#[tokio::test]
async fn package_managers_and_git_work_under_a_list() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = sandbox_under(&server, "a.test").await;
    sandbox.sh(PUBLISH).await;
    assert_eq!(sandbox.sh(INSTALL_WITH_APT).await, "demo\t1");
    let pip =
        "python3 -m pip install -q --no-index --target pip https://a.test/files/demo-1-py3-none-any.whl";
    assert_eq!(sandbox.sh(&format!("{pip}; ls pip/*.py")).await, "pip/demo.py");
    let npm =
        "npm install --silent --no-audit --prefix app https://a.test/files/demo.tgz; ls app/node_modules";
    assert_eq!(sandbox.sh(npm).await, "demo");
    assert_eq!(
        sandbox.sh("git clone -q https://a.test/files/demo.git; git -C demo log --format=%s").await,
        "first"
    );
    assert_eq!(sandbox.sh(CLONE_OVER_SSH).await, "first");
}

#[tokio::test]
async fn the_browser_and_inner_containers_reach_the_internet_by_default() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = server.sandbox("open").await;
    assert_contains(browse(&sandbox, "https://b.test/").await, "hello from b.test");
    sandbox.sh("cd /; tar c bin lib* | docker import - bare; docker network create own").await;
    for network in ["bridge", "own"] {
        let run =
            format!("docker run --rm --network {network} --volume /usr:/usr:ro bare curl -sS http://c.test/");
        assert_eq!(sandbox.sh(&run).await, "hello from c.test");
    }
}

#[tokio::test]
async fn an_open_sandbox_sees_the_network_as_the_host_does() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = server.sandbox("open").await;
    let answers =
        "dig +short a.test; dig +short +tcp b.test; dig +short from-hosts.test; dig +short a.test TXT";
    assert_eq!(sandbox.sh(answers).await, "203.0.113.10\n203.0.113.11\n203.0.113.12\n\"hello\"");
    assert_contains(sandbox.sh("dig missing.test").await, "NXDOMAIN");

    assert_eq!(connect(&sandbox, "a.test", 81).await, "ECONNREFUSED");
    assert_eq!(closed(&server, &sandbox, "a.test", 81).await.verdict, Verdict::Failed);
    assert_eq!(connect(&sandbox, "203.0.113.99", 80).await, "EHOSTUNREACH");
    let udp = "exec 3<>/dev/udp/a.test/443; echo >&3; read -r <&3";
    sandbox.bash(udp).fails(1, "Connection refused").await;
    assert_eq!(closed(&server, &sandbox, "a.test", 443).await.denial, Some(Denial::Protocol));

    // The server's last word comes after the sandbox has finished writing.
    sandbox
        .sh("head -c 20M /dev/urandom >sent; nc -N a.test 7 <sent >back; cat sent - <<<bye | cmp - back")
        .await;
    let echo = closed(&server, &sandbox, "a.test", 7).await;
    assert_eq!(
        (echo.verdict, echo.sent_bytes, echo.received_bytes),
        (Verdict::Allowed, 20 << 20, (20 << 20) + 4)
    );
    assert_eq!(echo.address.as_deref(), Some("203.0.113.10"));
}

#[tokio::test]
async fn a_sandbox_keeps_its_network_and_policy_when_the_server_returns_in_other_namespaces() {
    let first = Internet::join().await;
    let mut server = first.server(&[]).await;
    let sandbox = sandbox_under(&server, "a.test").await;
    assert_eq!(sandbox.sh("curl -sS http://a.test/").await, "hello from a.test");
    server.stop(Signal::KILL).await;

    let second = Internet::join().await;
    server.serve().await;
    assert_eq!(sandbox.sh("curl -sS http://a.test/").await, "hello from a.test");
    assert_eq!(connect(&sandbox, "b.test", 443).await, "ECONNREFUSED");
    assert_eq!(second.hosts_seen("http"), ["a.test"]);
}

#[tokio::test]
async fn all_goes_through_the_operators_proxy() {
    let internet = Internet::join().await;
    let server = internet.server(&["--egress-proxy", "http://me:pass@203.0.113.53:3128"]).await;
    let sandbox = server.sandbox("proxied").await;
    assert_eq!(
        sandbox.sh("curl -sS http://a.test/x https://b.test/").await,
        "hello from a.test\nhello from b.test"
    );
    assert_eq!(connect(&sandbox, "a.test", 7).await, "ECONNREFUSED");
    assert_contains(closed(&server, &sandbox, "a.test", 7).await.reason.unwrap(), "status 403");
    assert_eq!(connect(&sandbox, "private.test", 443).await, "ECONNREFUSED");
    assert_eq!(internet.hosts_seen("proxy"), ["a.test:7", "b.test:443", "http://a.test/x"]);
}

#[tokio::test]
async fn a_host_with_only_ipv6_reaches_names_under_every_policy() {
    let internet = Internet::join().await;
    let only_ipv6 = "
        ip -4 address flush dev uplink
        for address in 2001:db8::1/64 fe80::1/64; do ip address add $address dev uplink nodad; done
        echo nameserver fe80::53%uplink >resolv.conf
    ";
    Program::new("sh").args(&["-ec", only_ipv6]).in_folder(internet.path(".")).ok().await;
    let server = internet.server(&[]).await;
    let sandbox = server.sandbox("open").await;
    for policy in ["open", "beside-a.test"] {
        set_policy(&server, &sandbox, policy).await;
        assert_eq!(sandbox.sh("curl -sS http://beside-a.test/").await, "hello from beside-a.test");
        assert_eq!(sandbox.sh("dig +short beside-a.test TXT").await, "\"hello\"");
    }
    let connection = closed(&server, &sandbox, "beside-a.test", 80).await;
    assert_eq!(connection.address.as_deref(), Some("2001:db8::10"));
}

#[tokio::test]
async fn a_host_without_a_network_fails_a_connection_at_once() {
    let server = Server::start().await;
    let sandbox = server.sandbox("offline").await;
    assert_eq!(connect(&sandbox, "203.0.113.10", 443).await, "EHOSTUNREACH");
}
