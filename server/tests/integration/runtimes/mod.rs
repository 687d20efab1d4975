//! What differs between runtimes. The tests that all must pass are in scripts/suites/conformance.list.

mod kubernetes;
mod vm;

use pols_api::{RuntimeKind, RuntimeReadiness, Runtimes, Size, Volume};

use crate::harness::{Server, runtime};

#[tokio::test]
async fn a_sandbox_has_the_cpus_memory_and_disk_of_its_size() {
    let server = Server::start().await;
    let sandbox = server.sandbox("small").await;
    assert_eq!(sandbox.state().await.runtime, runtime());
    let cpus = std::thread::available_parallelism().unwrap().get().min(2);
    assert!([cpus, 2].contains(&sandbox.sh("nproc").await.parse().unwrap()));
    let memory_bytes: u64 = sandbox.sh("free --bytes | awk '/^Mem/ { print $2 }'").await.parse().unwrap();
    let limit = Size::Small.resources().memory_bytes;
    assert!((limit / 10 * 9..=limit).contains(&memory_bytes), "{memory_bytes}");
    sandbox.bash("fallocate -l 21G big").fails(1, "No space left").await;
    sandbox.sh("rm big; fallocate -l 1G fits").await;
}

/// A browser drops its requests when an address appears, as an IPv6 link-local one does seconds after boot.
#[tokio::test]
async fn a_sandbox_has_all_its_addresses_from_the_start() {
    let server = Server::start().await;
    let sandbox = server.sandbox("new").await;
    let of_links_that_are_up = r#".[] | select(.operstate != "DOWN") | .addr_info[].local"#;
    let addresses =
        sandbox.sh(&format!("ip --json address | jq --raw-output '{of_links_that_are_up}'")).await;
    assert_eq!(addresses, "127.0.0.1\n::1\n198.19.0.3");
}

#[tokio::test]
async fn a_volume_passes_from_one_sandbox_to_the_next_and_is_shared_only_where_that_is_safe() {
    let server = Server::start().await;
    let volume: Volume = server.pols(&["volume", "create", "data", "--size", "64MiB"]).json().await;
    assert_eq!(volume.runtime, runtime());
    let first = server.sandbox_with(&["first", "--size", "small", "--volume", "data:/mnt/$(HOME)"]).await;
    first.bash("head -c 65M /dev/zero > '/mnt/$(HOME)/big'").fails(1, "No space left").await;
    first.sh("cd '/mnt/$(HOME)'; truncate -s 20M big; echo kept > note; sync").await;
    let [measured] = &server.pols(&["volume", "ls"]).json::<Vec<Volume>>().await[..] else { panic!() };
    assert!(measured.used_bytes.unwrap() >= 20 << 20, "{measured:?}");

    let second = ["second", "--size", "small", "--volume", "data:/home/user/data"];
    let is_exclusive = runtime() != RuntimeKind::Container;
    if is_exclusive {
        server.pols(&["new"]).args(&second).fails(1, "The volume data is in use by first").await;
        first.pols("fork").fails(1, "two kernels would corrupt it. Stop first first").await;
        first.pols("stop").ok().await;
    }
    let second = server.sandbox_with(&second).await;
    assert_eq!(second.sh("cat data/note; stat -c %U data").await, "kept\nuser");
    if is_exclusive {
        first.pols("resume").fails(1, "in use by second").await;
    }
    for sandbox in [first, second] {
        sandbox.pols("rm").ok().await;
    }
    server.pols(&["volume", "rm", "data"]).ok().await;
}

#[tokio::test]
async fn a_sandbox_without_root_has_neither_sudo_nor_docker() {
    let server = Server::start().await;
    let sandbox = server.sandbox_with(&["--size", "small", "--no-root"]).await;
    // Spelt out, it would be refused before it ran.
    sandbox.bash("program=sudo; $program -n true").fails(1, "no new privileges").await;
    assert_eq!(sandbox.sh("systemctl show --value -p LoadState docker.socket").await, "masked");
}

#[tokio::test]
async fn a_runtime_that_cannot_work_is_refused_with_the_reason() {
    let server = Server::start().await;
    let runtimes: Runtimes = server.pols(&["runtime"]).json().await;
    assert_eq!((runtimes.default, runtimes.fixed), (RuntimeKind::Container, false));
    server.pols(&["runtime", "kubernetes"]).fails(1, "--kubernetes-image").await;

    let unstarted = Server::unstarted(&[]);
    unstarted.command("serve").args(&["--runtime", "kubernetes"]).fails(1, "needs --kubernetes-image").await;
    let vm = runtimes.offers.iter().find(|offer| offer.runtime == RuntimeKind::Vm).unwrap();
    if vm.readiness == RuntimeReadiness::Unavailable {
        server.pols(&["runtime", "vm"]).fails(1, "--allow-emulation").await;
        unstarted
            .command("serve")
            .args(&["--runtime", "vm", "--listen", "127.0.0.1:0"])
            .fails(1, "need KVM")
            .await;
    }
    let fixed = Server::start_with(&["--runtime", "container", "--allow-emulation"]).await;
    fixed.pols(&["runtime", "vm"]).fails(1, "started with --runtime container").await;
}
