//! Forks, templates and volumes.

use std::collections::BTreeSet;

use pols_api::{OriginKind, SizeName, Template, Volume};

use crate::harness::{Sandbox, Server};

async fn fork(server: &Server, source: &Sandbox, name: &str) -> Sandbox {
    Sandbox::new(server, source.pols("fork").args(&[name]).json().await)
}

/// The machine id and the host key, the second through a real SSH login.
async fn identity(sandbox: &Sandbox) -> Vec<String> {
    let read = sandbox.pols("ssh").args(&["--", "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub"]);
    read.ok().await.lines().map(String::from).collect()
}

#[tokio::test]
async fn a_fork_has_its_sources_files_an_identity_of_its_own_and_no_further_need_of_it() {
    let server = Server::start().await;
    let source = server.sandbox_with(&["source", "--size", "small", "--env", "KEPT=1"]).await;
    let mut identities = identity(&source).await;
    source.sh("echo shared > note; sudo touch /etc/as-root").await;
    let of_running = fork(&server, &source, "of-running").await;
    source.sh("echo later >> note").await;
    source.pols("stop").ok().await;
    let of_stopped = fork(&server, &source, "of-stopped").await;
    source.pols("rm").ok().await;

    let probe = "echo $(hostname) $KEPT $(cat note) $(stat -c %U note /etc/as-root)";
    assert_eq!(of_running.sh(probe).await, "of-running 1 shared user root");
    assert_eq!(of_stopped.sh(probe).await, "of-stopped 1 shared later user root");
    identities.extend([identity(&of_running).await, identity(&of_stopped).await].concat());
    assert_eq!(identities.iter().collect::<BTreeSet<_>>().len(), 6, "{identities:#?}");
    let state = of_running.state().await;
    let origin = state.origin.unwrap();
    assert_eq!((origin.kind, origin.id, state.size), (OriginKind::Fork, source.id, SizeName::Small));
}

#[tokio::test]
async fn a_database_that_is_being_written_is_whole_in_every_fork() {
    let server = Server::start().await;
    let source = server.sandbox("source").await;
    source.write("ledger.py", include_str!("fixtures/ledger.py")).await;
    let modes = ["wal", "delete"];
    for mode in modes {
        source.launch(&format!("python3 ledger.py {mode}.db {mode}")).await;
    }
    let mut sizes = [100_000; 2];
    for name in ["one", "two", "three"] {
        // Growth shows that the writers are at work, also after the fork before.
        for (mode, size) in modes.iter().zip(&mut sizes) {
            source.until(&format!("test $(stat -c %s {mode}.db) -gt {size}")).await;
            *size = source.sh(&format!("stat -c %s {mode}.db")).await.parse().unwrap();
        }
        let copy = fork(&server, &source, name).await;
        for mode in modes {
            let check =
                "PRAGMA integrity_check; SELECT sum(amount), count(*) % 3, count(*) > 100 FROM entries";
            assert_eq!(
                copy.exec(&["sqlite3", &format!("{mode}.db"), check]).ok().await,
                "ok\n0|0|1",
                "{mode}"
            );
        }
    }
}

#[tokio::test]
async fn a_template_starts_sandboxes_of_its_size_or_larger_and_they_outlive_it() {
    let server = Server::start().await;
    let source = server.sandbox_with(&["source"]).await;
    let machine_id = source.sh("echo saved > note; cat /etc/machine-id").await;
    let template: Template = server.pols(&["template", "save", "source", "base"]).json().await;
    server.pols(&["template", "save", "source", "base"]).fails(1, "already exists").await;
    source.pols("rm").ok().await;
    assert_eq!(server.pols(&["template", "ls"]).json::<Vec<Template>>().await, [template]);

    server.pols(&["new", "--template", "base", "--size", "small"]).fails(1, "default or larger").await;
    let larger = server.sandbox_with(&["--template", "base", "--size", "large"]).await;
    server.pols(&["template", "rm", "base"]).ok().await;
    server.pols(&["new", "--template", "base"]).fails(1, "no template").await;
    larger.pols("stop").ok().await;
    larger.pols("resume").ok().await;
    assert_eq!(larger.sh("fallocate -l 60G more-than-the-source-holds; cat note").await, "saved");
    assert_ne!(larger.sh("cat /etc/machine-id").await, machine_id);
}

#[tokio::test]
async fn a_volume_is_shared_holds_its_limit_and_outlives_its_sandboxes() {
    let server = Server::start().await;
    server.pols(&["volume", "create", "data", "--size", "1KiB"]).fails(1, "16 MiB").await;
    let volume: Volume = server.pols(&["volume", "create", "data", "--size", "64MiB"]).json().await;
    assert_eq!(volume.size_bytes, 64 << 20);
    server.pols(&["new", "--volume", "absent:/mnt/data"]).fails(1, "no volume").await;
    let attached = async |name, at| server.sandbox_with(&[name, "--size", "small", "--volume", at]).await;
    let (writer, reader) =
        (attached("writer", "data:/mnt/data").await, attached("reader", "data:/home/user/a/b").await);

    writer.sh("echo shared > /mnt/data/note").await;
    assert_eq!(reader.sh("cat a/b/note; stat -c %U a/b/note; touch a/beside").await, "shared\nuser");
    writer.bash("head -c 65M /dev/zero > /mnt/data/big").fails(1, "No space left").await;
    writer.pols("rm").ok().await;
    reader.pols("stop").ok().await;
    server.pols(&["volume", "rm", "data"]).fails(1, "in use by reader").await;
    reader.pols("rm").ok().await;

    let later = attached("later", "data:/data").await;
    assert_eq!(later.sh("cat /data/note").await, "shared");
    later.pols("rm").ok().await;
    server.pols(&["volume", "rm", "data"]).ok().await;
    assert_eq!(server.pols(&["volume", "ls"]).json::<Vec<Volume>>().await, []);
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_template_is_its_makers_and_the_admins_until_it_is_shared() {
        use pols_api::{Role, Template};
        let server = Server::fake(&[]).await;
        let [maker, other] =
            [server.add_member("Maker", Role::Member).await, server.add_member("Other", Role::Member).await];
        maker.runs(server.pols(&["new", "box", "--size", "small"])).ok().await;
        let saved: Template = maker.runs(server.pols(&["template", "save", "box", "own"])).json().await;
        maker.runs(server.pols(&["template", "save", "box", "open", "--org"])).ok().await;
        let names = async |listing: crate::harness::Program| {
            Vec::from_iter(listing.json::<Vec<Template>>().await.into_iter().map(|it| it.name))
        };
        assert_eq!(names(server.pols(&["template", "ls"])).await, ["open", "own"]);
        assert_eq!(names(other.runs(server.pols(&["template", "ls"]))).await, ["open"]);
        let start = |template: &str| other.runs(server.pols(&["new", "--template", template]));
        for template in ["own", saved.id.as_str()] {
            start(template).fails(1, "template").await;
        }
        other.runs(server.pols(&["template", "unshare", "open"])).fails(1, "admin").await;
        maker.runs(server.pols(&["template", "share", "own"])).ok().await;
        start("own").ok().await;
        maker.runs(server.pols(&["template", "unshare", "own"])).ok().await;
        start("own").fails(1, "template").await;
    }
}
