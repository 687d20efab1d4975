use pols_api::TemplateId;
use pols_driver::*;
use pols_runtime::*;

use crate::harness::*;

#[tokio::test]
async fn a_fork_of_a_running_or_stopped_sandbox_is_independent_of_it() {
    let server = Server::new();
    let (source, mut shell) = server.running().await;
    shell.run("echo first > /home/user/note; chown user: /home/user/note").await;
    let (live, cold, from) = (new_id(), new_id(), Source::Sandbox(source.clone()));
    server.create_from(&live, &from, DISK_BYTES).await.unwrap();
    shell.run("echo second > /home/user/note").await;
    server.stop(&source).await.unwrap();
    server.create_from(&cold, &from, DISK_BYTES).await.unwrap();
    server.delete(&source).await.unwrap();
    server.create_from(&cold, &from, DISK_BYTES).await.unwrap();
    assert_eq!(server.create_from(&new_id(), &from, DISK_BYTES).await.unwrap_err().kind, ErrorKind::NotFound);

    for (fork, note) in [(&live, "first\nuser"), (&cold, "second\nuser")] {
        assert_eq!(server.boot(fork).await.run("cd /home/user; cat note; stat -c %U note").await, note);
    }
}

#[tokio::test]
async fn a_fork_shares_its_sources_blocks() {
    let server = Server::new();
    let (source, mut shell) = server.running().await;
    shell.run("head -c 200M /dev/urandom > /big; sync /big").await;
    let pool_bytes = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap();
        let mut folders = descriptors.map(|entry| entry.unwrap().path()).chain([server.home().join("pool")]);
        let pool = folders.find(|folder| folder.join(format!("{source}.ext4")).exists()).unwrap();
        let stats = rustix::fs::statvfs(pool).unwrap();
        (stats.f_blocks - stats.f_bfree) * stats.f_frsize
    };
    let before = pool_bytes();
    for _ in 0..5 {
        server.create_from(&new_id(), &Source::Sandbox(source.clone()), DISK_BYTES).await.unwrap();
    }
    assert!(pool_bytes() < before + 200 * MIB);
}

#[tokio::test]
async fn forks_taken_during_sqlite_commits_hold_a_whole_database() {
    let server = Server::new();
    let (source, mut shell) = server.running().await;
    let open = "import sqlite3; db = sqlite3.connect(\"/db\", timeout=60)";
    shell.run(&format!("python3 -c '{open}; db.execute(\"create table t (v)\")'")).await;
    let commit = "db.executemany(\"insert into t values (randomblob(900))\", [()] * 10); db.commit()";
    shell.run(&format!("python3 -c '{open}\nfor _ in range(20000): {commit}' >/dev/null 2>&1 &")).await;
    let check = "db.execute(\"select *, (select count(*) from t) from pragma_integrity_check\").fetchone()";
    let mut rows_before = 0;
    for _ in 0..3 {
        shell
            .run("size=$(stat -c %s /db); until (($(stat -c %s /db) > size + 50000)); do sleep 0.01; done")
            .await;
        let fork = new_id();
        server.create_from(&fork, &Source::Sandbox(source.clone()), DISK_BYTES).await.unwrap();
        let found = server.boot(&fork).await.run(&format!("python3 -c '{open}; print(*{check})'")).await;
        let rows: u64 = found.strip_prefix("ok ").expect(&found).parse().unwrap();
        assert!(rows > rows_before && rows.is_multiple_of(10), "{found}");
        rows_before = rows;
    }
}

#[tokio::test]
async fn a_template_gives_equal_or_larger_disks_and_outlives_its_source() {
    let server = Server::new();
    let (source, mut shell) = server.running().await;
    // The deleted but open file is an orphan in the copy.
    shell.run("echo saved > /note; exec 3> /gone; rm /gone; sleep 1000 >/dev/null 2>&1 &").await;
    let template = TemplateId::from_entropy(entropy());
    server.save_template(&template, &source).await.unwrap();
    server.delete(&source).await.unwrap();

    let (from, small, same, large) = (Source::Template(template.clone()), new_id(), new_id(), new_id());
    let refused = server.create_from(&small, &from, GIB).await.unwrap_err();
    assert!(refused.kind == ErrorKind::Invalid && refused.message.contains("2.0 GiB"), "{refused}");
    assert_eq!(server.state(&small).await.unwrap(), MachineState::Absent);
    server.create_from(&same, &from, DISK_BYTES).await.unwrap();
    server.create_from(&large, &from, 200 * GIB).await.unwrap();
    for _ in 0..2 {
        server.delete_template(&template).await.unwrap();
    }
    assert_eq!(server.create_from(&small, &from, DISK_BYTES).await.unwrap_err().kind, ErrorKind::NotFound);

    for (id, bytes) in [(&same, DISK_BYTES), (&large, 200 * GIB)] {
        let mut shell = server.boot(id).await;
        assert_eq!(shell.run("cat /note; echo changed > /note").await, "saved");
        let size = shell.number("df -B1 --output=size / | tail -1").await;
        assert!((bytes / 10 * 9..=bytes).contains(&size), "{size}");
    }
}

#[tokio::test]
async fn an_image_stays_pinned_while_a_disk_or_template_needs_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = image::Store::open(folder.path()).unwrap();
    let server = Server::new_in(&std::env::temp_dir(), folder.path());
    let original = image::Store::open(image_dir()).unwrap().rootfs(&server.image_digest).unwrap();
    let empty = folder.path().join("images").join(original.parent().unwrap().file_name().unwrap());
    std::fs::create_dir_all(empty.join("rootfs")).unwrap();
    std::fs::copy(original.with_file_name("image.json"), empty.join("image.json")).unwrap();
    let pins = || store.pin_counts().unwrap().get(&server.image_digest).copied().unwrap_or_default();

    let (source, template) = (server.created().await, TemplateId::from_entropy(entropy()));
    server.save_template(&template, &source).await.unwrap();
    assert_eq!(pins(), 2);
    server.delete(&source).await.unwrap();
    assert_eq!(pins(), 1);
    server.delete_template(&template).await.unwrap();
    assert_eq!(pins(), 0);
}
