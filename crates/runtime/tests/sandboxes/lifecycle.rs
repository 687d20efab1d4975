use std::collections::HashSet;

use pols_driver::*;
use pols_runtime::*;

use crate::harness::*;

#[tokio::test]
async fn a_sandbox_boots_systemd_and_keeps_its_files_across_a_stop() {
    let server = Server::new();
    let (id, mut shell) = server.running().await;
    assert_eq!(server.state(&id).await.unwrap(), MachineState::Running);
    assert_eq!(shell.run("cat /proc/1/comm").await, "systemd");
    assert_eq!(shell.run("systemctl is-system-running --wait || systemctl --failed").await, "running");
    assert_eq!(
        shell.run("setpriv --reuid 1000 --regid 1000 --init-groups sudo id -u 2>/dev/null").await,
        "0"
    );
    shell.run("echo kept > /home/user/note; rm /usr/bin/tac; mv /usr/share/doc /usr/share/moved").await;
    shell.run("systemd-run -p Type=exec -p 'ExecStop=/bin/touch /stopped-cleanly' sleep 1000").await;

    server.stop(&id).await.unwrap();
    assert_eq!(server.state(&id).await.unwrap(), MachineState::Stopped(Exit::Halted));
    assert_eq!(server.connect(&id).await.err().unwrap().kind, ErrorKind::NotRunning);
    assert!(server.usage().await.unwrap().is_empty() && reaper_of(&id).is_none());

    let mut shell = server.boot(&id).await;
    assert_eq!(shell.run("cat /home/user/note").await, "kept");
    shell.run("[[ -e /stopped-cleanly && -d /usr/share/moved && ! -e /usr/bin/tac ]]").await;
}

#[tokio::test]
async fn every_call_can_be_repeated_and_delete_leaves_nothing() {
    let server = Server::new();
    let id = new_id();
    assert_eq!(server.start(&id, &LIMITS, &[]).await.unwrap_err().kind, ErrorKind::NotFound);
    server.stop(&id).await.unwrap();
    server.create(&id, &server.disk_spec(DISK_BYTES)).await.unwrap();
    let mut shell = server.boot(&id).await;
    shell.run("touch /mark").await;
    server.create(&id, &server.disk_spec(DISK_BYTES)).await.unwrap();
    server.start(&id, &LIMITS, &[]).await.unwrap();
    shell.run("test -e /mark").await;
    assert!(server.footprint().iter().any(|line| line.contains(id.as_str())));

    for _ in 0..2 {
        server.delete(&id).await.unwrap();
        assert_eq!(server.state(&id).await.unwrap(), MachineState::Absent);
    }
    assert!(!server.footprint().iter().any(|line| line.contains(id.as_str())) && reaper_of(&id).is_none());
    assert_eq!(on_host("find", &[&server.home(), &"-name", &format!("{id}*")]), "");
    server.create(&id, &server.disk_spec(DISK_BYTES)).await.unwrap();
    server.boot(&id).await.fails("test -e /mark").await;
}

#[tokio::test]
async fn reboot_poweroff_and_a_crash_are_told_apart() {
    let server = Server::new();
    let id = server.created().await;
    for (script, exit) in [("reboot", Exit::Rebooted), ("poweroff", Exit::PoweredOff)] {
        server.boot(&id).await.send(&format!("systemctl is-system-running --wait; {script}")).await;
        server.wait_for(&id, MachineState::Stopped(exit)).await;
    }
    server.boot(&id).await;
    rustix::process::kill_process(reaper_of(&id).unwrap(), rustix::process::Signal::KILL).unwrap();
    server.wait_for(&id, MachineState::Stopped(Exit::Crashed)).await;
    server.boot(&id).await.run("true").await;
}

#[tokio::test]
async fn a_sandbox_that_ignores_shutdown_is_stopped_by_force_with_its_writes_kept() {
    let server = Server::new();
    let (id, mut shell) = server.running().await;
    shell
        .run("systemd-run -p Type=exec -p TimeoutStopSec=infinity -p 'ExecStop=/bin/sleep 1000' sleep 1000")
        .await;
    shell.run("echo unsynced > /note").await;
    server.stop(&id).await.unwrap();
    assert_eq!(server.boot(&id).await.run("cat /note").await, "unsynced");
}

#[tokio::test]
async fn a_failed_boot_names_its_cause_and_leaves_the_sandbox_stopped() {
    let server = Server::new();
    let (id, mut shell) = server.running().await;
    shell.run("rm /sbin/init").await;
    server.stop(&id).await.unwrap();
    let error = server.start(&id, &LIMITS, &[]).await.unwrap_err();
    assert!(error.message.contains("/sbin/init"), "{error}");
    assert_eq!(server.state(&id).await.unwrap(), MachineState::Stopped(Exit::Halted));
    assert!(!server.footprint().iter().any(|line| line.contains(id.as_str())));
}

#[tokio::test]
async fn sandboxes_started_at_once_all_boot_with_uids_of_their_own() {
    let server = Server::new();
    let mut first_uids = HashSet::new();
    for (_, mut shell) in futures::future::join_all((0..8).map(|_| server.running())).await {
        assert!(first_uids.insert(shell.number("read -r _ first _ < /proc/self/uid_map; echo $first").await));
    }
    assert!(first_uids.iter().all(|uid| *uid > u64::from(SERVER_UID)));
    assert_eq!(server.usage().await.unwrap().len(), 8);
}

#[tokio::test]
async fn an_image_without_systemd_boots_with_the_guest_as_init() {
    // Hard links need the same filesystem.
    let folder = tempfile::tempdir_in(image_dir().parent().unwrap()).unwrap();
    let digest = image_digest();
    let original = image::Store::open(image_dir()).unwrap().rootfs(&digest).unwrap();
    image::Store::open(folder.path()).unwrap();
    on_host("cp", &[&"-al", &original.parent().unwrap(), &folder.path().join("images")]);
    let copy = image::Store::open(folder.path()).unwrap().rootfs(&digest).unwrap();
    std::fs::remove_file(copy.join("usr/sbin/init")).unwrap();

    let server = Server::new_in(&std::env::temp_dir(), folder.path());
    let (id, mut shell) = server.running().await;
    assert!(shell.run("tr '\\0' ' ' < /proc/1/cmdline").await.ends_with("/run/pols/bin/pols-guest init"));
    server.stop(&id).await.unwrap();
}

#[tokio::test]
async fn docker_runs_a_container_inside() {
    let server = Server::new();
    let (_, mut shell) = server.running().await;
    let files = "/bin/cat $(ldd /bin/cat | grep -o '/[^ ]*')";
    shell.run(&format!("echo inner > /note; tar -ch {files} /note | docker import - tiny")).await;
    assert_eq!(shell.run("docker run --rm tiny cat /note").await, "inner");
    assert!(shell.run("docker info --format '{{.Driver}}'").await.starts_with("overlay"));
}
