//! Changing a sandbox in place, and sizes of any shape.

use pols_api::{BootSetting, RuntimeKind, SizeName};

use crate::{
    harness::{Sandbox, Server, runtime},
    ports::{publish, start_app},
};

async fn update(sandbox: &Sandbox, flags: &[&str]) -> pols_api::Sandbox {
    let ran = sandbox.pols("update").args(flags).args(&["--json"]).run().await;
    let changed: pols_api::Sandbox = serde_json::from_slice(&ran.stdout).expect(&ran.stderr);
    assert_eq!(ran.stderr.contains("A restart is needed"), !changed.restart_needed.is_empty());
    changed
}

async fn restart(sandbox: &Sandbox) {
    sandbox.pols("stop").ok().await;
    assert_eq!(sandbox.pols("resume").json::<pols_api::Sandbox>().await.restart_needed, []);
}

#[tokio::test]
async fn a_name_variables_and_secrets_change_at_once_and_all_or_not_at_all() {
    let server = Server::start().await;
    std::fs::write(server.path("dev.env"), "\u{feff}# mine\r\nexport OLD='sealed value'\r\nKEPT=1\r\n")
        .unwrap();
    let file = server.path("dev.env").display().to_string();
    let sandbox = server.sandbox_with(&["before", "--size", "small", "--env-file", &file]).await;
    assert_eq!(sandbox.sh("echo $OLD").await, "sealed value");
    server.pols(&["vault", "set", "TOKEN"]).stdin("forgotten-secret").ok().await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000", "--public"]).await;
    let link: pols_api::Link = sandbox.pols("desktop").json().await;

    sandbox.pols("update").args(&["--name", "after", "--remove-env", "OLF"]).fails(1, "no variable").await;
    server.pols(&["get", "after"]).fails(1, "after").await;
    let changed =
        update(&sandbox, &["--name", "after", "--env", "NEW=2", "--remove-env", "OLD", "--secret", "TOKEN"])
            .await;
    assert_eq!((changed.name.as_str(), changed.restart_needed), ("after", vec![]));
    assert_eq!(sandbox.sh("echo $(hostname) ${OLD-gone} $KEPT $NEW ${#TOKEN}").await, "after gone 1 2 16");
    server.get(&url).send().await.expect(200);
    let cookie = server.get(&link.url.unwrap()).send().await.cookie();
    server.get(&format!("/view/{}", link.id)).cookie(&cookie).send().await.expect(200);
    assert!(sandbox.events().await.iter().all(|event| !event.detail.contains("NEW=2")));

    sandbox.pols("pause").ok().await;
    update(&sandbox, &["--remove-secret", "TOKEN", "--env", "NEW=3"]).await;
    assert_eq!(sandbox.sh("echo ${TOKEN-gone} $NEW").await, "gone 3");
    server.sandbox("before").await;
    sandbox.pols("update").args(&["--name", "before"]).fails(1, "before").await;
}

#[tokio::test]
async fn a_size_changes_at_once_where_it_can_and_otherwise_at_the_next_start() {
    let server = Server::start().await;
    server.pols(&["volume", "create", "data", "--size", "64MiB"]).ok().await;
    let sandbox = server.sandbox_with(&["--cpus", "1", "--memory", "1GiB", "--disk", "1GiB"]).await;
    assert_eq!(sandbox.state().await.size, SizeName::Custom);
    let memory = async || sandbox.sh("free --mebi | awk '/^Mem/ { print $2 }'").await.parse::<u32>().unwrap();
    assert!((900..=1024).contains(&memory().await) && sandbox.sh("nproc").await == "1");
    sandbox.bash("fallocate -l 1500M big").fails(1, "No space left").await;
    sandbox.sh("rm big; echo kept > note; head -c 300M /dev/zero > /dev/shm/held").await;

    sandbox.pols("update").args(&["--memory", "256MiB"]).fails(1, "does not fit").await;
    sandbox.pols("update").args(&["--disk", "900MiB"]).fails(1, "disk").await;
    let pending = update(
        &sandbox,
        &["--cpus", "2", "--memory", "1536MiB", "--disk", "3GiB", "--volume", "data:/mnt/data"],
    )
    .await;
    if runtime() == RuntimeKind::Container {
        assert_eq!(pending.restart_needed, [BootSetting::Disk, BootSetting::Volumes]);
        assert_eq!(memory().await, 1536);
    } else {
        assert_eq!(pending.restart_needed, BootSetting::ALL);
    }
    restart(&sandbox).await;
    assert!((1400..=1536).contains(&memory().await));
    assert_eq!(sandbox.sh("fallocate -l 1500M big; touch /mnt/data/mine; cat note").await, "kept");
    sandbox.pols("update").args(&["--disk", "2GiB"]).fails(1, "cannot shrink").await;

    update(&sandbox, &["--remove-volume", "data"]).await;
    server.pols(&["volume", "rm", "data"]).fails(1, "data").await;
    restart(&sandbox).await;
    server.pols(&["volume", "rm", "data"]).ok().await;
}

#[tokio::test]
async fn a_size_stays_within_the_quota_and_the_limits() {
    let server = Server::fake(&[]).await;
    let sandbox = server.sandbox("bound").await;
    let org = server.pols(&["org", "ls"]).json::<serde_json::Value>().await[0]["org"]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    server.pols(&["org", "quota", &org, "--memory", "5GiB", "--disk", "21GiB"]).ok().await;
    for flags in [["--memory", "6GiB"], ["--disk", "22GiB"]] {
        sandbox.pols("update").args(&flags).fails(1, "quota").await;
    }
    sandbox.pols("update").args(&["--cpus", "0"]).fails(1, "256").await;
    server.pols(&["new", "--memory", "1MiB"]).fails(1, "256 MiB").await;
    server.pols(&["new", "--memory", "2GiB", "--disk", "1GiB"]).fails(1, "quota").await;
    server.pols(&["new", "--memory", "1GiB", "--disk", "1GiB"]).ok().await;
}
