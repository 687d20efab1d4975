//! Checkpoints, and going back to them.

mod changes;
mod databases;
mod rehearsals;
mod truth;

use http::Method;
use pols_api::{Checkpoint, CheckpointKind, FileChange, Link, Restored, Status};

use crate::{
    harness::{Sandbox, Server, assert_contains, eventually},
    ports::publish,
};

/// Returns its id.
async fn take(sandbox: &Sandbox) -> String {
    sandbox.pols_in("checkpoint", "new").json::<Checkpoint>().await.id.to_string()
}

async fn list(sandbox: &Sandbox) -> Vec<Checkpoint> {
    sandbox.pols_in("checkpoint", "ls").json().await
}

async fn diff(sandbox: &Sandbox, args: &[&str]) -> Vec<FileChange> {
    sandbox.pols("diff").args(args).json().await
}

async fn restore(sandbox: &Sandbox, args: &[&str]) -> Restored {
    sandbox.pols("restore").args(args).json().await
}

/// The changes that are not folded, each in a line.
fn work(changes: &[FileChange]) -> Vec<String> {
    let line = |item: &FileChange| {
        let path = item.path.trim_start_matches("/home/user/");
        let parts = [item.change.as_str(), path, &item.line_counts().unwrap_or_default(), &item.note()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    };
    changes.iter().filter(|item| item.folded.is_none()).map(line).collect()
}

/// Runs a script, and returns the checkpoint that it gets.
async fn step(sandbox: &Sandbox, script: &str) -> String {
    sandbox.sh(script).await;
    eventually("its checkpoint", async || sandbox.event("command.exit", script).await.checkpoint)
        .await
        .id
        .to_string()
}

#[tokio::test]
async fn each_step_that_writes_can_be_seen_forked_and_gone_back_to() {
    let server = Server::start().await;
    let sandbox = server.sandbox("agent").await;
    let first = step(&sandbox, "echo one > note").await;
    let second = step(&sandbox, "echo two > note; touch other").await;
    let own = diff(&sandbox, &["--from", "previous", "--to", &second]).await;
    assert_eq!(work(&own), ["modified note +1 -1", "added other"]);
    server
        .api(Method::PUT, "/sandboxes/agent/files/content?path=note")
        .body("text/plain", "three")
        .send()
        .await
        .expect(200);
    eventually("the write's checkpoint", async || sandbox.event("file.write", "note").await.checkpoint).await;
    let all = list(&sandbox).await;
    assert!(all[0].kind == CheckpointKind::Creation && all.iter().all(|one| one.automatic));

    let forks: Vec<pols_api::Sandbox> =
        sandbox.pols("fork").args(&["try", "--checkpoint", &first, "--count", "2"]).json().await;
    assert_eq!(Vec::from_iter(forks.iter().map(|fork| fork.name.as_str())), ["try-1", "try-2"]);
    for fork in forks {
        let fork = Sandbox::new(&server, fork);
        assert_eq!(fork.sh("cat note; ls other 2>/dev/null || touch its-own").await, "one");
        assert_eq!(work(&diff(&fork, &[]).await), ["added its-own"]);
        fork.pols("rm").ok().await;
    }
    restore(&sandbox, &[&second]).await;
    assert_eq!(sandbox.sh("cat note other").await, "two");
    let next = step(&sandbox, "rm other").await;
    assert_eq!(work(&diff(&sandbox, &["--from", "previous", "--to", &next]).await), ["deleted other"]);
}

#[tokio::test]
async fn a_restore_brings_back_the_disk_and_nothing_else_and_can_be_undone() {
    let server = Server::start().await;
    server.pols(&["volume", "create", "data", "--size", "64MiB"]).ok().await;
    server.pols(&["vault", "set", "TOKEN"]).stdin("the variable's value").ok().await;
    server.pols(&["vault", "set", "file", "--path", "~/from-vault"]).stdin("the file's value").ok().await;
    let flags = ["box", "--size", "small", "--volume", "data:/data", "--secret", "TOKEN", "--secret", "file"];
    let sandbox = server.sandbox_with(&flags).await;
    let url = publish(&sandbox, &["3000"]).await;
    let link: Link = sandbox.pols_in("share", "new").args(&["--scope", "changes"]).json().await;
    sandbox.sh("echo old | tee note /data/note; cp -L from-vault copy; docker volume create before").await;
    let saved: Checkpoint = sandbox.pols_in("checkpoint", "new").args(&["v1.0"]).json().await;
    assert_eq!((saved.name.as_deref(), saved.automatic), (Some("v1.0"), false));

    sandbox
        .sh("echo new | tee note /data/note; rm copy; docker volume rm before; sudo rm /usr/bin/git")
        .await;
    sandbox.launch("sleep 900").await;
    sandbox.pols("update").args(&["--remove-secret", "TOKEN", "--remove-secret", "file"]).ok().await;
    sandbox.pols_in("egress", "set").args(&["none"]).ok().await;
    let Restored { sandbox: now, undo, notices, .. } = restore(&sandbox, &["v1.0"]).await;
    assert_eq!(
        (now.id.as_str(), now.status, now.egress.to_string().as_str()),
        (&*sandbox.id, Status::Running, "none")
    );
    assert_contains(notices.join(" "), "data at /data");
    let probe = "! pgrep sleep; test -x /usr/bin/git; echo $(cat note /data/note copy from-vault 2>/dev/null) $TOKEN $(docker volume ls -q)";
    assert_eq!(sandbox.sh(probe).await, "old new the file's value before");
    assert_contains(sandbox.pols_in("host", "ls").ok().await, &url);
    assert!(server.get(link.url.as_ref().unwrap()).send().await.redirect().ends_with(link.id.as_str()));
    sandbox.event("command.exit", "rm copy").await;

    sandbox.pols("stop").ok().await;
    assert_eq!(restore(&sandbox, &[undo.id.as_str()]).await.sandbox.status, Status::Stopped);
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("! test -e /usr/bin/git; cat note").await, "new");
    sandbox.pols("pause").ok().await;
    restore(&sandbox, &["creation"]).await;
    sandbox.sh("! test -e note; git --version").await;
}

#[tokio::test]
async fn restoring_paths_leaves_other_files_and_processes_alone_running_or_stopped() {
    let server = Server::start().await;
    server.pols(&["volume", "create", "data", "--size", "64MiB"]).ok().await;
    let sandbox = server.sandbox_with(&["box", "--size", "small", "--volume", "data:/data"]).await;
    sandbox.sh("mkdir src elsewhere; echo old | tee src/a src/b other elsewhere/a").await;
    let saved = take(&sandbox).await;
    // The restore must replace this link, and not write through it.
    sandbox.sh("rm -r src; ln -s elsewhere src; echo new | tee other elsewhere/a added").await;
    sandbox.launch("sleep 900").await;
    let undo = restore(&sandbox, &[&saved, "--path", "src", "--path", "added"]).await.undo.id.to_string();
    let probe = "echo $(cat src/* other elsewhere/a) $(ls added 2>/dev/null)";
    assert_eq!(sandbox.sh(&format!("pgrep sleep >/dev/null; {probe}")).await, "old old new new");

    sandbox
        .pols("restore")
        .args(&[&saved, "--path", "/data/x"])
        .fails(1, "checkpoints hold no volumes")
        .await;
    sandbox.pols("restore").args(&[&saved, "--path", "mistyped"]).fails(1, "mistyped").await;
    sandbox.pols("stop").ok().await;
    restore(&sandbox, &[&undo, "--path", "src", "--path", "added"]).await;
    assert_eq!(sandbox.state().await.status, Status::Stopped);
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh(probe).await, "new new new added");
}

#[tokio::test]
async fn a_checkpoint_counts_what_only_it_holds_and_that_comes_back_with_it() {
    let server = Server::start().await;
    let sandbox = server.sandbox_with(&["box", "--size", "small", "--no-auto-checkpoints"]).await;
    sandbox.sh("head -c 64M /dev/urandom > big; sync").await;
    let saved = take(&sandbox).await;
    sandbox
        .sh("head -c 64M /dev/urandom | dd of=big conv=notrunc bs=1M iflag=fullblock status=none; sync")
        .await;
    take(&sandbox).await;
    let counted =
        async || server.pols(&["quota"]).json::<pols_api::QuotaStatus>().await.checkpoint_bytes >> 20;
    eventually("it to be counted", async || Some(counted().await).filter(|mib| (64..100).contains(mib)))
        .await;
    assert_eq!(list(&sandbox).await.len(), 3);
    assert!(
        server.pols(&["usage"]).json::<pols_api::Usage>().await.sandboxes[0].checkpoint_bytes >= 64 << 20
    );
    sandbox.pols_in("checkpoint", "rm").args(&[&saved]).ok().await;
    eventually("it to be gone", async || Some(counted().await).filter(|mib| *mib < 32)).await;
}
