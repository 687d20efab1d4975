//! Virtual machines. The first test is quick enough for every run, and `scripts/test --suite vm` has the rest.

use std::fs;

use pols_api::{Isolation, SandboxStats, Status};
use pols_runtime::{
    image::Store,
    vm::{Accelerator, Hypervisor},
};
use rustix::process::Signal;

use crate::harness::{Program, Sandbox, Server, assert_contains, eventually, host, send_signal, until};

const FLAGS: &[&str] = &["--runtime", "vm", "--allow-emulation"];

fn qemu_of(sandbox: &Sandbox) -> u32 {
    let is_it = |pid: &u32| {
        host::process_file(*pid, "comm").starts_with("qemu")
            && host::process_file(*pid, "cgroup").contains(&sandbox.id)
    };
    host::processes().into_iter().find(is_it).unwrap()
}

#[tokio::test]
async fn a_vm_has_its_own_kernel_and_a_confined_qemu_and_each_sandbox_keeps_its_runtime() {
    let mut server = Server::start_with(&["--allow-emulation"]).await;
    server.pols(&["volume", "create", "old", "--size", "16MiB"]).ok().await;
    let container = server.sandbox("container").await;
    until("KVM to have been tried", async || server.pols(&["runtime", "vm"]).run().await.code == 0).await;
    server.pols(&["new", "--volume", "old:/mnt/old"]).fails(1, "made for the container runtime").await;
    server.pols(&["new", "vm", "--size", "small", "--no-wait"]).ok().await;
    let vm = Sandbox::new(&server, server.pols(&["get", "vm"]).json().await);
    assert_eq!(vm.reaches(Status::Running).await.isolation, Isolation::Vm);

    let boot_id = "/proc/sys/kernel/random/boot_id";
    let own = vm.sh(&format!("cat {boot_id}")).await;
    assert_ne!(own, fs::read_to_string(boot_id).unwrap().trim());
    let qemu = qemu_of(&vm);
    let status = |field| host::process_status(qemu, field).unwrap();
    assert!(status("Uid").parse::<u32>().unwrap() > pols_runtime::SERVER_UID);
    assert_eq!(["CapBnd", "NoNewPrivs", "Seccomp"].map(status), ["0000000000000000", "1", "2"]);
    assert!(!fs::exists(format!("/proc/{qemu}/root{}", server.data_dir().display())).unwrap());
    assert_eq!(host::loop_files(&vm.id), Vec::<String>::new());

    let fork = Sandbox::new(&server, container.pols("fork").json().await);
    assert_eq!(fork.state().await.isolation, Isolation::Container);
    server.pols(&["runtime", "container"]).ok().await;
    server.restart(Signal::KILL).await;
    vm.until(&format!("grep {own} {boot_id}")).await;
    container.sh("true").await;
    vm.pols("rm").ok().await;
    assert!(host::cgroups_named(&vm.id).is_empty());
}

#[tokio::test]
#[ignore = "run by scripts/test --suite vm"]
async fn a_command_that_the_guests_kernel_kills_for_memory_names_the_limit() {
    let server = Server::start_with(FLAGS).await;
    let sandbox = server.sandbox("full").await;
    // Emulation is too slow to fill the memory, so this asks the kernel to act as if it were full.
    let script = "echo 1000 >/proc/self/oom_score_adj; echo f >/proc/sysrq-trigger; while :; do :; done";
    sandbox
        .exec(&["--root", "--timeout", "60", "--", "sh", "-c", script])
        .fails(137, "ran out of memory")
        .await;
}

#[tokio::test]
#[ignore = "run by scripts/test --suite vm"]
async fn the_probe_knows_a_boot_when_it_sees_one() {
    let store = Store::open(Server::unstarted(&[]).image_dir.clone()).unwrap();
    Hypervisor::new(store, true).probe(Accelerator::Emulation).unwrap();
}

#[tokio::test]
#[ignore = "run by scripts/test --suite vm"]
async fn memory_and_disk_that_the_guest_frees_go_back_to_the_host() {
    const MIB: u64 = 1 << 20;
    let server = Server::start_with(FLAGS).await;
    let sandbox = server.sandbox("elastic").await;
    let usage = async |holds: &dyn Fn(u64, u64) -> bool| {
        eventually("the usage to follow", async || {
            let now = sandbox.pols("stats").json::<SandboxStats>().await.current?;
            holds(now.memory_bytes, now.disk_bytes).then_some(now.memory_bytes)
        })
        .await
    };
    sandbox.sh("head -c 1G /dev/zero > /dev/shm/held; head -c 200M /dev/zero > file; sync").await;
    let peak = usage(&|memory, disk| memory > 1300 * MIB && disk > 200 * MIB).await;
    sandbox.sh("rm /dev/shm/held file; sync").await;
    usage(&|memory, disk| memory < peak - 900 * MIB && disk < 100 * MIB).await;
}

#[tokio::test]
#[ignore = "run by scripts/test --suite vm"]
async fn a_panic_a_killed_qemu_and_a_ruined_disk_each_get_their_own_last_error() {
    let server = Server::start_with(FLAGS).await;
    let sandbox = server.sandbox("fragile").await;
    let failure = async || sandbox.reaches(Status::Failed).await.last_error.unwrap();
    sandbox.bash("echo kept > note; sync; echo c | sudo tee /proc/sysrq-trigger").run().await;
    assert_contains(failure().await, "Kernel panic - not syncing: sysrq triggered crash");

    sandbox.pols("resume").ok().await;
    send_signal(qemu_of(&sandbox), Signal::KILL);
    assert_contains(failure().await, "QEMU was killed");

    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("cat note").await, "kept");
    let ruin = "disk=$(findmnt -nvo SOURCE /var/lib/docker); fsfreeze -f /var/lib/docker
        dd if=/dev/urandom of=$disk bs=4k count=64 oflag=direct; echo o > /proc/sysrq-trigger";
    sandbox.exec(&["--root", "--", "bash", "-ec", ruin]).run().await;
    sandbox.reaches(Status::Stopped).await;
    // Copying and growing it takes nothing that would read it.
    server.pols(&["template", "save", "fragile", "ruined"]).ok().await;
    let whole =
        "cannot boot: cannot mount /run/pols/stage/disk: Invalid argument (os error 22). Its disk is kept";
    server.pols(&["new", "copy", "--template", "ruined", "--size", "large"]).fails(1, whole).await;
    // The message races the panic that follows it, so one boot shows little.
    for _ in 0..10 {
        server.pols(&["resume", "copy"]).fails(1, whole).await;
    }
}

#[tokio::test]
#[ignore = "run by scripts/test --suite vm"]
async fn a_backup_has_what_a_running_vm_had_not_yet_written_out() {
    let server = Server::start_with(FLAGS).await;
    server.pols(&["volume", "create", "data", "--size", "16MiB"]).ok().await;
    let sandbox = server.sandbox_with(&["kept", "--size", "small", "--volume", "data:/mnt/data"]).await;
    sandbox.sh("echo on-disk > note; echo on-volume > /mnt/data/note").await;
    server.command("backup").args(&[server.path("backup")]).ok().await;
    sandbox.pols("rm").ok().await;

    let mut restored = Server::unstarted(&["--allow-emulation"]);
    restored.command("restore").args(&[server.path("backup")]).ok().await;
    restored.key = server.key.clone();
    restored.serve().await;
    let sandbox = Sandbox::new(&restored, restored.pols(&["get", "kept"]).json().await);
    sandbox.until("true").await;
    assert_eq!(sandbox.sh("cat note /mnt/data/note").await, "on-disk\non-volume");
    assert_eq!(host::loop_files(&sandbox.id), Vec::<String>::new());
}

#[tokio::test]
#[ignore = "run by scripts/test --suite vm"]
async fn saved_memory_is_encrypted_left_out_of_backups_and_deleted_on_resume() {
    let server = Server::start_with(FLAGS).await;
    let sandbox = server.sandbox("saved").await;
    sandbox.sh("yes $(printf %s-%s only-in memory) | head -c 1M > /dev/shm/held; echo kept > note").await;
    let qemu = qemu_of(&sandbox);
    sandbox.pols("pause").ok().await;
    assert!(!host::process_file(qemu, "comm").starts_with("qemu"));

    let find = async |folder: std::path::PathBuf| {
        Program::new("find").args(&[folder]).args(&["-name", "*memory*"]).ok().await
    };
    let saved = find(server.data_dir()).await;
    let content = fs::read(&saved).unwrap();
    assert!(content.len() > 50 << 20 && !content.windows(14).any(|window| window == b"only-in-memory"));
    server.command("backup").args(&[server.path("backup")]).ok().await;
    assert_eq!(find(server.path("backup")).await, "");

    assert_eq!(sandbox.sh("head -n 1 /dev/shm/held").await, "only-in-memory");
    until("the saved memory to be deleted", async || !fs::exists(&saved).unwrap()).await;
    sandbox.pols("rm").ok().await;

    let mut restored = Server::unstarted(&["--allow-emulation"]);
    restored.command("restore").args(&[server.path("backup")]).ok().await;
    restored.key = server.key.clone();
    restored.serve().await;
    let sandbox = Sandbox::with_id(&restored, &sandbox.id);
    assert_contains(sandbox.reaches(Status::Stopped).await.stop_reason.unwrap(), "paused");
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("cat note").await, "kept");
}
