use std::{fs, path::Path};

use pols_driver::*;

use crate::harness::*;

#[tokio::test]
async fn memory_processes_and_disk_end_at_their_limits() {
    let server = Server::new();
    let id = new_id();
    server.create(&id, &server.disk_spec(128 * MIB)).await.unwrap();
    let mut shell =
        server.boot_with(&id, &Limits { cpus: 1, memory_bytes: 256 * MIB, pids: 100, ..LIMITS }, &[]).await;

    shell.run("python3 -c 'b\"x\" * (100 << 20)'").await;
    shell.send("exec python3 -c 'b\"x\" * (400 << 20)'").await;
    assert_eq!(shell.reply().await.0, -libc::SIGKILL);

    // The guest's own systemd would cap the service sooner.
    shell.run("systemctl set-property --runtime pols-guest TasksMax=infinity").await;
    let threads = "import threading, time\nfor n in range(200): threading.Thread(target=time.sleep, args=[9], daemon=True).start()";
    assert!(shell.fails(&format!("python3 -c '{threads}'")).await.contains("can't start new thread"));

    for folder in ["/home/user", "/var/lib/docker"] {
        assert!(
            shell.fails(&format!("head -c 200M /dev/zero > {folder}/big")).await.contains("No space left")
        );
        assert!(server.usage_of(&id).await.disk_bytes > 90 * MIB);
        shell.run(&format!("rm {folder}/big; sync -f /")).await;
    }
    assert!(server.usage_of(&id).await.disk_bytes < 20 * MIB);
}

#[tokio::test]
async fn free_and_nproc_report_the_sandboxs_size() {
    let server = Server::new();
    let id = server.created().await;
    let mut shell = server.boot_with(&id, &Limits { cpus: 1, memory_bytes: 512 * MIB, ..LIMITS }, &[]).await;
    assert_eq!(
        shell.run("nproc; grep -c ^processor /proc/cpuinfo; getconf _NPROCESSORS_ONLN").await,
        "1\n1\n1"
    );
    assert_eq!(shell.number("free -b | awk '/^Mem/ { print $2 }'").await, 512 * MIB);
}

#[tokio::test]
async fn usage_counts_cpu_time_and_memory_but_not_the_page_cache() {
    let server = Server::new();
    let (id, mut shell) = server.running().await;
    let before = server.usage_of(&id).await;
    shell.run("python3 -c 'import time\nwhile time.process_time() < 0.5: pass'").await;
    shell.run("head -c 100M /dev/zero > /dev/shm/held; head -c 200M /dev/zero > /cached").await;
    let after = server.usage_of(&id).await;
    assert!(after.cpu_nanos - before.cpu_nanos >= 500_000_000);
    assert!((100 * MIB..200 * MIB).contains(&after.memory_bytes), "{after:?}");
    assert!(after.disk_bytes >= 200 * MIB);
}

#[tokio::test]
async fn a_sandbox_that_uses_up_inotify_leaves_its_neighbour_alone() {
    let server = Server::new();
    let (_, mut greedy) = server.running().await;
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").unwrap();
    let take = |count: &str| {
        format!("import ctypes, os, time\ngot = [ctypes.CDLL(None).inotify_init() for _ in range({count})]")
    };
    let hold = "assert -1 in got\nif not os.fork(): os.close(1); os.close(2); time.sleep(1000)";
    greedy.run(&format!("ulimit -n hard; python3 -c '{}\n{hold}'", take(limit.trim()))).await;
    let (_, mut neighbour) = server.running().await;
    neighbour.run(&format!("python3 -c '{}\nassert -1 not in got'", take("20"))).await;
}

/// A small filesystem of the test's own.
struct Mount(tempfile::TempDir);

impl Mount {
    fn new(mkfs: &str, bytes: u64) -> Self {
        let (folder, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        file.as_file().set_len(bytes).unwrap();
        on_host(mkfs, &[&"-q", &file.path()]);
        on_host("mount", &[&"-o", &"loop,noexec,nosuid", &file.path(), &folder.path()]);
        Self(folder)
    }

    /// Takes up all but `bytes` of it.
    fn leave_free(&self, bytes: u64) {
        let ballast = self.0.path().join("ballast");
        fs::write(&ballast, "").unwrap();
        let stats = rustix::fs::statvfs(&ballast).unwrap();
        on_host("fallocate", &[&"-l", &(stats.f_bavail * stats.f_frsize - bytes).to_string(), &ballast]);
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        on_host("umount", &[&"--lazy", &self.0.path()]);
    }
}

#[tokio::test]
async fn at_the_reserve_new_disks_are_refused_and_the_fastest_writer_is_paused_until_there_is_room() {
    let small = Mount::new("mkfs.xfs", 4 * GIB);
    let mut server = Server::new_in(small.0.path(), &image_dir());
    let ((writer, mut writing), (idle, mut idling)) = (server.running().await, server.running().await);
    assert!(Path::is_dir(&server.home().join("pool")), "a folder that can reflink needs no pool file");

    small.leave_free(600 * MIB);
    assert_eq!(server.capacity().await.unwrap().disk_available_bytes, 0);
    let refused = server.create(&new_id(), &server.disk_spec(DISK_BYTES)).await.unwrap_err();
    assert!(refused.kind == ErrorKind::NoSpace && refused.message.contains("reserve"), "{refused}");

    let write = "while [[ ! -e /enough ]]; do dd if=/dev/zero of=/big bs=1M count=2 oflag=append conv=notrunc,fsync; sleep 0.05; done";
    writing.run(&format!("({write}) >/dev/null 2>&1 &")).await;
    eventually("a pause", async || server.usage_of(&writer).await.paused_for_disk).await;
    assert!(!server.usage_of(&idle).await.paused_for_disk);
    idling.run("echo still here > /note; sync /note").await;

    server.restart();
    assert!(server.usage_of(&writer).await.paused_for_disk);
    // A pause and this freeze each outlast the end of the other.
    let key = MemoryKey([0; 32]);
    assert_eq!(server.pause(&writer, &key).await.unwrap_err().kind, ErrorKind::NoSpace);
    server.resume(&writer, &key).await.unwrap();
    assert!(server.usage_of(&writer).await.paused_for_disk);
    idling.run("(while :; do :; done) >/dev/null 2>&1 &").await;
    server.pause(&idle, &key).await.unwrap();
    let spent = server.usage_of(&idle).await.cpu_nanos;

    small.leave_free(2 * GIB);
    writing.run("touch /enough").await;
    assert!(!server.usage_of(&writer).await.paused_for_disk);
    assert_eq!(server.usage_of(&idle).await.cpu_nanos, spent);
}

#[tokio::test]
async fn a_fork_that_overwrites_shared_blocks_at_the_reserve_is_paused_and_can_be_deleted() {
    let small = Mount::new("mkfs.ext4", 4 * GIB);
    let server = Server::new_in(small.0.path(), &image_dir());
    let ((source, mut shell), fork) = (server.running().await, new_id());
    shell.run("head -c 100M /dev/zero > /big").await;
    server.create_from(&fork, &Source::Sandbox(source), DISK_BYTES).await.unwrap();
    let mut shell = server.boot(&fork).await;

    small.leave_free(500 * MIB);
    shell.send("for n in {1..1000}; do dd if=/dev/zero of=/big bs=1M count=5 seek=$((n % 20 * 5)) conv=notrunc,fsync; sleep 0.05; done").await;
    eventually("a pause", async || server.usage_of(&fork).await.paused_for_disk).await;
    server.delete(&fork).await.unwrap();
}

#[tokio::test]
async fn a_deleted_sandboxs_space_returns_to_the_host() {
    let server = Server::new();
    let (id, mut shell) = server.running().await;
    let taken_bytes = || {
        let du = on_host("du", &[&"-sB1", &server.home()]);
        du.split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    let before = taken_bytes();
    shell.run("head -c 200M /dev/zero > /big; sync /big").await;
    assert!(taken_bytes() >= before + 190 * MIB);
    server.delete(&id).await.unwrap();
    eventually("freed space", async || taken_bytes() < before + 50 * MIB).await;
}
