//! Sandboxes that misbehave.

use std::fs;

use pols_api::Status;
use rustix::process::Signal;

use crate::harness::{Sandbox, Server, assert_contains, host, until};

#[tokio::test]
async fn a_boot_that_hangs_gets_a_last_error_and_can_be_deleted_even_as_the_server_dies() {
    let (patient, mut killed) = tokio::join!(Server::start(), Server::start());
    let hang = async |server: &Server| {
        let sandbox = server.sandbox("hung").await;
        let unit = "/etc/systemd/system/pols-guest.service.d";
        sandbox.sh(&format!("sudo mkdir -p {unit}; printf '[Service]\\nExecStartPre=sleep infinity\\n' | sudo tee {unit}/hang.conf")).await;
        sandbox.pols("stop").ok().await;
        sandbox.pols("resume").args(&["--no-wait"]).ok().await;
        until("the boot to start", async || !host::cgroups_named(&sandbox.id).is_empty()).await;
        sandbox
    };
    let is_gone = async |server: &Server, sandbox: &Sandbox| {
        sandbox.reaches(Status::Deleted).await;
        assert!(host::cgroups_named(&sandbox.id).is_empty());
        server.sandbox("hung").await;
    };
    let (overdue, deleted) = tokio::join!(hang(&patient), hang(&killed));

    deleted.pols("rm").args(&["--no-wait"]).ok().await;
    killed.restart(Signal::KILL).await;
    is_gone(&killed, &deleted).await;

    assert_contains(overdue.reaches(Status::Failed).await.last_error.unwrap(), "boot hangs");
    overdue.pols("rm").ok().await;
    is_gone(&patient, &overdue).await;
}

#[tokio::test]
async fn a_sandbox_that_runs_out_of_memory_processes_or_disk_recovers_and_its_neighbour_is_unharmed() {
    let server = Server::start().await;
    let (greedy, neighbour) = (server.sandbox("greedy").await, server.sandbox("neighbour").await);
    let neighbour_works = "head -c 10M /dev/zero > file; sync file; python3 -c 'bytearray(50 << 20)'";

    // A smaller limit meets the same code, and spares a host that has less memory than the size.
    fs::write(greedy.cgroup_file(&["memory.limit_in_bytes", "memory.max"]), (400 << 20).to_string()).unwrap();
    assert_eq!(greedy.exec(&["python3", "-c", "held = b'x' * (2 << 30)"]).run().await.code, 137);
    greedy.sh("true").await;
    neighbour.sh(neighbour_works).await;

    let threads = "import _thread, time
_thread.stack_size(1 << 15)
for _ in range(100_000):
    try: _thread.start_new_thread(time.sleep, (9999,))
    except RuntimeError: time.sleep(0.01)";
    let hog = greedy.exec(&["--background", "--", "python3", "-c", threads]).ok().await;
    until("a command to be refused", async || {
        greedy.exec(&["true"]).run().await.stderr.contains("out of processes")
    })
    .await;
    neighbour.sh(neighbour_works).await;
    server.pols(&["command", "kill", "greedy", &hog]).ok().await;
    greedy.until("true").await;

    let fill = "for size in 1G 32M 1M; do while fallocate -l $size $(mktemp -p /fill); do :; done; done; cat /dev/zero > /fill/rest";
    greedy.sh("sudo mkdir /fill").await;
    assert_contains(greedy.exec(&["--root", "--", "bash", "-c", fill]).run().await.stderr, "No space left");
    neighbour.sh(neighbour_works).await;
    greedy.pols("stop").ok().await;
    greedy.pols("resume").ok().await;
    greedy.exec(&["--root", "--", "rm", "-r", "/fill"]).ok().await;
    greedy.sh(neighbour_works).await;
}

#[tokio::test]
async fn a_sandbox_shows_its_true_state_after_its_guest_is_killed_a_reboot_and_a_poweroff() {
    let server = Server::start().await;
    let sandbox = server.sandbox("wilful").await;
    let guest = sandbox.sh("touch /dev/shm/this-boot; echo kept > note; echo $PPID").await;
    sandbox.exec(&["--root", "--", "kill", "-9", &guest]).run().await;
    sandbox.until(&format!("test $PPID != {guest} && test -e /dev/shm/this-boot")).await;

    sandbox.bash("sudo reboot").run().await;
    sandbox.until("test ! -e /dev/shm/this-boot && grep kept note").await;
    assert_eq!(sandbox.state().await.status, Status::Running);

    sandbox.bash("sudo poweroff").run().await;
    assert_contains(sandbox.reaches(Status::Stopped).await.stop_reason.unwrap(), "inside");
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("cat note").await, "kept");
}

#[tokio::test]
async fn a_command_has_a_cgroup_of_its_own_also_after_that_of_the_guest_was_killed() {
    const OWN_CGROUP: &str = "grep -x '0::.*/command-[0-9]*' /proc/self/cgroup";
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    let guest = sandbox.sh(&format!("{OWN_CGROUP} >/dev/null && echo $PPID")).await;
    // The mount keeps systemd from replacing the cgroup with a new one.
    let kill = "cd /sys/fs/cgroup/system.slice/pols-guest.service; mkdir kept; mount --bind /mnt kept; echo 1 >cgroup.kill";
    sandbox.exec(&["--root", "--", "sh", "-ec", kill]).run().await;
    sandbox.until(&format!("test $PPID != {guest} && {OWN_CGROUP}")).await;
}
