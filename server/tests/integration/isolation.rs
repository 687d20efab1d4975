//! What a sandbox is, and what keeps it apart from the host and its neighbours.

use std::{fs, path::PathBuf};

use pols_api::Size;

use crate::harness::{Program, Server, assert_contains, eventually, host};

#[tokio::test]
async fn a_sandbox_is_a_whole_machine_with_one_link() {
    let server = Server::start().await;
    let sandbox = server.sandbox("machine").await;
    assert_eq!(
        sandbox.sh("sudo -n id -u; id -un; id -u; pwd; cat /proc/1/comm").await,
        "0\nuser\n1000\n/home/user\nsystemd"
    );
    let state = sandbox.sh("sudo systemctl is-system-running --wait || sudo systemctl --failed").await;
    assert_eq!(state, "running");
    assert_eq!(sandbox.sh("ip -br link show up | grep -o '^[a-z0-9]*'").await, "lo\neth0");
    for namespace in ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"] {
        let path = format!("/proc/self/ns/{namespace}");
        let ours = fs::read_link(&path).unwrap().display().to_string();
        assert_ne!(sandbox.sh(&format!("readlink {path}")).await, ours);
    }
    assert_eq!(sandbox.sh("grep -h '^Seccomp:' /proc/1/status /proc/self/status | cut -f2").await, "2\n2");
}

#[tokio::test]
async fn sandboxes_have_user_ids_of_their_own_even_on_different_servers() {
    let (first, second) = tokio::join!(Server::start(), Server::start());
    let mut ranges = Vec::new();
    for sandbox in [first.sandbox("a").await, first.sandbox("b").await, second.sandbox("a").await] {
        let map = sandbox.sh("cat /proc/self/uid_map").await;
        let numbers: Vec<u64> = map.split_whitespace().map(|number| number.parse().unwrap()).collect();
        let [0, start, 65_536, 65_536, more_start, more] = numbers[..] else {
            panic!("unexpected map {map:?}")
        };
        assert!(start > 65_535 && more_start > 65_535, "{map}");
        ranges.extend([(start, start + 65_536), (more_start, more_start + more)]);
    }
    ranges.sort_unstable();
    assert!(ranges.windows(2).all(|pair| pair[0].1 <= pair[1].0), "{ranges:?}");
}

#[tokio::test]
async fn the_kernel_holds_a_sandbox_to_its_size() {
    let server = Server::start().await;
    let sandbox = server.sandbox("small").await;
    let limits = || {
        [&["memory.limit_in_bytes", "memory.max"][..], &["cpu.cfs_quota_us", "cpu.max"], &["pids.max"]]
            .map(|names| fs::read_to_string(sandbox.cgroup_file(names)).unwrap().trim().to_owned())
    };
    let [memory, cpu, pids] = limits();
    assert_eq!(memory, Size::Small.resources().memory_bytes.to_string());
    assert!(["200000", "200000 100000"].contains(&cpu.as_str()), "{cpu}");
    assert!(pids.parse::<u32>().is_ok(), "{pids}");

    sandbox
        .bash("for f in memory.max cpu.max pids.max; do echo max | sudo tee /sys/fs/cgroup/$f; done")
        .run()
        .await;
    assert_eq!(limits(), [memory, cpu, pids], "root inside raised a limit");
    sandbox.bash("fallocate -l 21G big").fails(1, "No space left").await;
}

#[tokio::test]
async fn the_process_that_serves_http_is_not_root() {
    let server = Server::start().await;
    let pid = server.http_process();
    let status = host::process_file(pid, "status");
    for line in
        status.lines().filter(|line| ["Uid:", "Gid:", "Groups:"].iter().any(|name| line.starts_with(name)))
    {
        assert!(!line.split_whitespace().any(|id| id == "0"), "{line}");
    }
    assert_eq!(host::process_status(pid, "CapPrm").unwrap(), "0000000000000000");
    assert_eq!(host::process_status(pid, "NoNewPrivs").unwrap(), "1");
}

#[tokio::test]
async fn an_ordinary_host_user_cannot_reach_a_sandboxs_files() {
    let server = Server::start().await;
    let sandbox = server.sandbox("private").await;
    sandbox.sh("echo secret > /tmp/note; chmod 777 /tmp/note").await;
    sandbox.launch("sleep 9999").await;
    let pid = eventually("the sandbox's process", async || {
        host::processes().into_iter().find(|&pid| {
            host::process_file(pid, "comm") == "sleep\n"
                && host::process_file(pid, "cgroup").contains(&sandbox.id)
        })
    })
    .await;
    let note = PathBuf::from(format!("/proc/{pid}/root/tmp/note"));
    assert_eq!(fs::read_to_string(&note).unwrap(), "secret\n", "root should see it");

    // The same number as the sandbox's own user, which must count for nothing on the host.
    let as_user =
        |program| Program::new("setpriv").args(&["--reuid=1000", "--regid=1000", "--clear-groups", program]);
    as_user("cat").args(&[note]).fails(1, "Permission denied").await;
    let images = PathBuf::from(std::env::var_os("POLS_IMAGE_DIR").unwrap());
    let reachable = as_user("find").args(&[server.data_dir(), images]).args(&["!", "-type", "d"]);
    let found = reachable
        .args(&["(", "-readable", "-size", "+0", "-o", "-writable", "-o", "-executable", ")"])
        .run()
        .await;
    assert_eq!(found.text(), "");
    assert_contains(found.stderr, "Permission denied");
}
