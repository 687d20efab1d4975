//! The real binary as PID 1, in namespaces of its own and a root that has little but this machine's /usr.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use pols_channel::proto::{Configuration, ExecStart};
use tokio::net::UnixListener;
use tokio::process::Command;

use crate::support::*;

const BOOT: &str = r#"
    for shared in usr dev; do mount --rbind /$shared $shared; done
    mount -o remount,bind,ro usr
    mount -t proc proc proc
    mount --bind "$0" run/pols/bin/pols-guest
    exec chroot . /run/pols/bin/pols-guest init"#;

#[tokio::test]
async fn an_image_with_no_init_no_user_and_no_bash_boots_recovers_and_stops_cleanly() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    fs::set_permissions(root, PermissionsExt::from_mode(0o755)).unwrap();
    for directory in ["usr", "dev", "proc", "bin", "run/pols/bin", "run/pols/channel"] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    for (link, target) in [("lib", "/usr/lib"), ("lib64", "/usr/lib64"), ("bin/sh", "/usr/bin/sh")] {
        symlink(target, root.join(link)).unwrap();
    }
    fs::write(root.join("run/pols/bin/pols-guest"), "").unwrap();
    let host = UnixListener::bind(root.join("run/pols/channel/host.sock")).unwrap();
    let mut machine = Command::new("unshare");
    machine.args(["--mount", "--uts", "--net", "--pid", "--kill-child", "sh", "-ec", BOOT]);
    let mut machine =
        machine.arg(env!("CARGO_BIN_EXE_pols-guest")).current_dir(root).kill_on_drop(true).spawn().unwrap();

    let accept = async || {
        let connection = pols_channel::connect(in_time(host.accept()).await.unwrap().0).await.unwrap();
        let identity =
            Configuration { sandbox_id: "sbx_1".into(), hostname: "bare".into(), ..Default::default() };
        connection.client().configure(identity).await.unwrap();
        connection
    };
    let sh = |script| command(&["sh", "-ec", script]);
    let connection = accept().await;
    let run = async |start| Running::start(&connection, start).await.unwrap().finish().await.text();
    assert_eq!(
        run(sh("touch /tmp/a b; echo $(id -un) $(id -u) $(uname -n) $SHELL $PWD")).await,
        "user 1000 bare /bin/sh /home/user"
    );
    let reaped =
        "orphan=$(sleep 0.1 >&- & echo $!); while [ -e /proc/$orphan ]; do sleep 0.05; done; echo reaped";
    assert_eq!(run(sh(reaped)).await, "reaped");
    run(sh("(trap '' HUP; trap 'touch saved; exit' TERM; touch armed; while :; do sleep 0.05 || :; done) >/dev/null 2>&1 &")).await;
    eventually(|| root.join("home/user/armed").exists()).await;

    let _killing = Running::start(&connection, ExecStart { root: true, ..sh("kill -KILL $PPID") }).await;
    in_time(connection.closed()).await;
    let connection = accept().await;

    let stop = format!("kill -{} 1", libc::SIGRTMIN() + 4);
    let _stopping =
        Running::start(&connection, ExecStart { root: true, ..command(&["sh", "-c", &stop]) }).await;
    assert!(in_time(machine.wait()).await.unwrap().success());
    assert!(root.join("home/user/saved").exists());
}
