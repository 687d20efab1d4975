use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use pols_runtime::*;

use crate::harness::*;

#[tokio::test]
async fn an_ordinary_host_user_cannot_reach_a_sandboxs_files() {
    let server = Server::new();
    let (id, mut shell) = server.running().await;
    shell.run("echo secret > /note; chmod 666 /note").await;
    // Leave only the runtime's own guards.
    for folder in server.config.data_dir.ancestors().take(2) {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let reaper = reaper_of(&id).unwrap().as_raw_nonzero();
    let children = fs::read_to_string(format!("/proc/{reaper}/task/{reaper}/children")).unwrap();
    let is_init = |pid: &&str| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "systemd\n";
    let init = children.split_whitespace().find(is_init).unwrap();
    let can_list = |uid: u32, path: &std::path::Path| {
        let ids = [format!("--reuid={uid}"), format!("--regid={uid}")];
        let ls = Command::new("setpriv").args(ids).args(["--clear-groups", "ls"]).arg(path).output();
        ls.unwrap().status.success()
    };
    let paths = [
        server.home().join("sandboxes").join(id.as_str()).join("channel/host.sock"),
        server.home(),
        format!("/proc/{init}/root/note").into(),
        format!("/proc/{reaper}/root/run/pols/stage/rootfs/note").into(),
        format!("/proc/{}/fd/", server.pid()).into(),
    ];
    for uid in [1000, SERVER_UID] {
        assert!(can_list(uid, &server.config.data_dir));
        for path in &paths {
            assert!(can_list(0, path) && !can_list(uid, path), "{uid}: {}", path.display());
        }
    }
}

#[tokio::test]
async fn a_sandbox_shares_no_namespace_with_the_host_and_has_one_link() {
    let server = Server::new();
    let (_, mut shell) = server.running().await;
    for kind in ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"] {
        let ours = fs::read_link(format!("/proc/self/ns/{kind}")).unwrap();
        assert_ne!(shell.run(&format!("readlink /proc/1/ns/{kind}")).await, ours.to_str().unwrap());
    }
    assert_eq!(
        shell.run("cd /sys/class/net; grep -vl '^0x[0-9a-f]*[02468ace]$' */flags").await,
        "eth0/flags\nlo/flags"
    );
    assert_eq!(shell.run("find /dev -type b").await, "");
    assert_eq!(
        shell.run("stat -c %u:%g / /usr/bin/sudo /home/user /var/lib/docker").await,
        "0:0\n0:0\n1000:1000\n0:0"
    );
}

#[tokio::test]
async fn the_guest_binary_and_channel_are_read_only_and_the_channel_is_roots_alone() {
    let server = Server::new();
    let (_, mut shell) = server.running().await;
    for folder in ["/run/pols/bin", "/run/pols/channel"] {
        assert!(shell.fails(&format!("touch {folder}/new")).await.contains("Read-only"));
        assert!(shell.fails(&format!("mount -o remount,bind,rw {folder}")).await.contains("denied"));
    }
    let dial =
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"/run/pols/channel/host.sock\")'";
    assert!(shell.fails(&format!("setpriv --reuid 1000 {dial}")).await.contains("Permission denied"));
    shell.run(dial).await;
}

#[tokio::test]
async fn risky_system_calls_are_filtered() {
    let server = Server::new();
    let (_, mut shell) = server.running().await;
    // Each has arguments that the kernel would answer with another error.
    let calls = [
        (libc::SYS_keyctl, "-1", libc::ENOSYS),
        (libc::SYS_io_uring_setup, "0, 0", libc::ENOSYS),
        (libc::SYS_perf_event_open, "0, 0, 0, 0, -1", libc::EPERM),
        (libc::SYS_quotactl_fd, "-1, 0, 0, 0", libc::EPERM),
        (libc::SYS_socket, "38, 0, 0", libc::EAFNOSUPPORT),
    ];
    for (number, arguments, errno) in calls {
        let call = format!("from ctypes import *; CDLL(None, use_errno=True).syscall({number}, {arguments})");
        assert_eq!(shell.run(&format!("python3 -c '{call}; print(get_errno())'")).await, errno.to_string());
    }
}

#[cfg(target_arch = "x86_64")]
#[tokio::test]
async fn the_filter_also_holds_for_32_bit_programs() {
    let server = Server::new();
    let (_, mut shell) = server.running().await;
    // keyctl, perf_event_open, socket for AF_ALG, socketcall for any socket, and socket for AF_INET of no valid type.
    let calls = [
        (288, -1, libc::ENOSYS),
        (336, 0, libc::EPERM),
        (359, libc::AF_ALG, libc::EAFNOSUPPORT),
        (102, 1, libc::EAFNOSUPPORT),
        (359, libc::AF_INET, libc::ESOCKTNOSUPPORT),
    ];
    for (number, argument, errno) in calls {
        let call = format!("mov ${number}, %eax; mov ${argument}, %ebx; int $0x80");
        let source =
            format!(".globl _start; _start: {call}; neg %eax; mov %eax, %ebx; mov $1, %eax; int $0x80");
        let build = format!("echo '{source}' | gcc -m32 -nostdlib -static -x assembler -o /old -");
        assert_eq!(shell.run(&format!("{build}; /old || echo $?")).await, errno.to_string(), "call {number}");
    }
}

#[tokio::test]
async fn nested_user_namespaces_can_mount_their_own_proc() {
    let server = Server::new();
    let (_, mut shell) = server.running().await;
    let nested =
        "setpriv --reuid 1000 --regid 1000 --clear-groups unshare -Urpf --mount-proc cat /proc/1/comm";
    assert_eq!(shell.run(nested).await, "cat");
}
