//! The image's own clients, at their default addresses, under the presets that are meant for them.

use pols_api::Verdict;

use super::{Internet, closed, connections, sandbox_under, set_policy};
use crate::harness::{Sandbox, Server, assert_contains, until};

/// Each script below fills the folder `site`, whose files the stand-in hosts then serve.
const UPLOAD: &str = "cd ~/site && find * -type f -exec curl -fsST {} http://a.test/{} ';'";

const DEBIAN_MIRROR: &str = r"
    mkdir -p site/debian deb/DEBIAN
    printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n' >deb/DEBIAN/control
    dpkg-deb --root-owner-group --build deb site/debian/demo.deb
    (cd site/debian && dpkg-scanpackages . >Packages)
    sudo rm /etc/apt/sources.list.d/*
    echo 'deb [trusted=yes] http://deb.debian.org/debian ./' | sudo tee /etc/apt/sources.list
";

const GO_MODULE: &str = r#"
    versions=site/example.com/demo/@v
    mkdir -p $versions example.com/demo@v1.0.0
    echo 'module example.com/demo' | tee $versions/v1.0.0.mod >example.com/demo@v1.0.0/go.mod
    echo '{"Version": "v1.0.0"}' >$versions/v1.0.0.info
    zip -qrD $versions/v1.0.0.zip example.com
"#;

const GRADLE_DISTRIBUTION: &str = "mkdir -p site/distributions; echo gradle >site/distributions/gradle.zip";

const DOCKER_IMAGE: &str = r#"
    blobs=site/v2/library/demo/blobs
    mkdir -p $blobs
    describe() {
        digest=sha256:$(sha256sum <$1 | cut -c-64)
        cp $1 $blobs/$digest
        echo "{\"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"$digest\", \"size\": $(stat -c%s $1)}"
    }
    echo '{"token": "anonymous"}' >site/token
    tar cf layer site/token
    describe layer layer.v1.tar >layer.json
    jq --arg architecture $(dpkg --print-architecture) \
        '{os: "linux", $architecture, rootfs: {type: "layers", diff_ids: [.digest]}}' layer.json >config
    kind=application/vnd.oci.image.manifest.v1+json
    describe config config.v1+json | jq --arg mediaType $kind --slurpfile layers layer.json \
        '{schemaVersion: 2, $mediaType, config: ., $layers}' >manifest
    for name in latest sha256:$(sha256sum <manifest | cut -c-64); do
        curl -fsST manifest -H "content-type: $kind" http://a.test/v2/library/demo/manifests/$name
    done
"#;

const PYTHON_AND_NODE_PACKAGES: &str = r#"
    mkdir -p site/2.4.2/packages/yarnpkg-cli/bin package wheel/demo-1.dist-info
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >wheel/demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >wheel/demo-1.dist-info/WHEEL
    touch wheel/demo.py wheel/demo-1.dist-info/RECORD
    (cd wheel && zip -qr ../site/demo-1-py3-none-any.whl .)
    curl -fsS -X PUT -H 'content-type: text/html' http://a.test/simple/demo/ \
        -d '<a href="https://files.pythonhosted.org/demo-1-py3-none-any.whl">demo</a>'
    echo '{"name": "demo", "version": "1.0.0"}' >package/package.json
    tar czf site/demo.tgz package
    jq '{name, versions: {"1.0.0": (.dist.tarball = "https://registry.npmjs.org/demo.tgz")}}' \
        package/package.json >site/demo
    echo 'console.log("yarn ran")' >site/2.4.2/packages/yarnpkg-cli/bin/yarn.js
"#;

/// A sandbox that has published what `script` makes, and is then put under `policy`.
async fn after_publishing(server: &Server, script: &str, policy: &str) -> Sandbox {
    let sandbox = sandbox_under(server, "a.test").await;
    sandbox.sh(&format!("{script}\n{UPLOAD}")).await;
    set_policy(server, &sandbox, policy).await;
    sandbox
}

async fn denied_hosts(server: &Server, sandbox: &Sandbox) -> Vec<String> {
    let all = connections(server, sandbox).await.into_iter();
    all.filter(|each| each.verdict == Verdict::Denied).map(|each| each.host).collect()
}

#[tokio::test]
async fn apt_is_sent_to_its_mirrors_cdn_only_if_that_is_allowed() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = after_publishing(&server, DEBIAN_MIRROR, "@apt").await;
    let download = "sudo apt-get update --error-on=any >&2; apt-get download demo >&2; rm -v demo_*.deb";
    for policy in ["@apt", "*.debian.org", "*.debian.org,*.fastlydns.net:443"] {
        set_policy(&server, &sandbox, policy).await;
        assert_contains(sandbox.sh(download).await, "demo_1_all.deb");
    }
    assert_eq!(denied_hosts(&server, &sandbox).await, [""; 0]);

    set_policy(&server, &sandbox, "*.debian.org,*.fastlydns.net,*.wild.test").await;
    sandbox.sh(download).await;
    assert_eq!(closed(&server, &sandbox, "debian.map.fastlydns.net", 80).await.verdict, Verdict::Allowed);
    assert_eq!(sandbox.sh("dig +short _mongodb._tcp.wild.test SRV").await, "10 1 27017 b.test.");
}

#[tokio::test]
async fn a_redirect_to_a_host_that_takes_uploads_is_denied_with_the_preset_that_allows_it() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = after_publishing(&server, &format!("{GO_MODULE}{GRADLE_DISTRIBUTION}"), "@packages").await;
    let go = "GONOSUMDB=example.com go mod download example.com/demo@v1.0.0 && ls go/pkg/mod/example.com";
    // The image has no Java for Gradle's wrapper, which only downloads this address.
    let gradle = "curl -fsSL https://services.gradle.org/distributions/gradle.zip";
    sandbox.bash(go).fails(1, "storage.googleapis.com").await;
    sandbox.bash(gradle).fails(7, "github.com").await;
    for (host, preset) in [("storage.googleapis.com", "@gcs"), ("github.com", "@github")] {
        assert_contains(closed(&server, &sandbox, host, 443).await.reason.unwrap(), preset);
    }

    set_policy(&server, &sandbox, "@packages,@gcs,@github").await;
    assert_eq!(sandbox.sh(go).await, "demo@v1.0.0");
    assert_eq!(sandbox.sh(gradle).await, "gradle");
}

#[tokio::test]
async fn docker_pulls_through_its_token_and_blob_hosts() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = after_publishing(&server, DOCKER_IMAGE, "@containers").await;
    assert_eq!(sandbox.sh("docker pull --quiet demo").await, "docker.io/library/demo:latest");
    assert_contains(internet.hosts_seen("http").join(" "), "r2.cloudflarestorage.com");
    assert_eq!(denied_hosts(&server, &sandbox).await, [""; 0]);
}

#[tokio::test]
async fn pip_npm_and_corepack_install_from_their_registries() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = after_publishing(&server, PYTHON_AND_NODE_PACKAGES, "@pypi,@npm").await;
    assert_eq!(sandbox.sh("pip install -q --target pip demo; ls pip/*.py").await, "pip/demo.py");
    let npm = "npm install --silent --no-audit --prefix app demo; ls app/node_modules";
    assert_eq!(sandbox.sh(npm).await, "demo");
    assert_eq!(sandbox.sh("corepack yarn@2.4.2").await, "yarn ran");
    assert_eq!(denied_hosts(&server, &sandbox).await, [""; 0]);
}

#[tokio::test]
async fn claude_starts_and_codex_reaches_its_login() {
    let internet = Internet::join().await;
    let server = internet.server(&[]).await;
    let sandbox = sandbox_under(&server, "api.anthropic.com").await;
    let start = "tmux new-session -d -x 200 'claude; sleep 600'";
    sandbox.sh(start).await;
    sandbox.until("tmux capture-pane -p | grep 'Unable to connect'").await;

    set_policy(&server, &sandbox, "@anthropic,@openai").await;
    sandbox.sh("tmux new-window 'claude; sleep 600'").await;
    sandbox.until("tmux capture-pane -p | grep -i 'text style'").await;

    // The stand-in gives no device code, so the login goes no further than its first request.
    sandbox.bash("timeout 60 codex login --device-auth").run().await;
    let has_asked = async || internet.hosts_seen("http").iter().any(|host| host == "auth.openai.com");
    until("a request to auth.openai.com", has_asked).await;
}
