use pols_channel::proto::exec_input::Input;
use pols_channel::proto::{ExecStart, WindowSize};
use tonic::Code;

use crate::support::*;

#[tokio::test]
async fn a_command_runs_as_user_at_home_or_as_root() {
    let guest = Guest::new().await;
    let home = guest.home.display();
    let identity = guest.sh("echo $(id -u) $(id -G) $PWD $HOME $USER $LANG ${CARGO-clean}").await;
    assert_eq!(identity, format!("{UID} {UID} {EXTRA_GID} {home} {home} user C.UTF-8 clean"));
    let as_root =
        guest.run(ExecStart { root: true, cwd: "~/..".into(), ..shell("echo $(id -u) $HOME $PWD") }).await;
    assert_eq!(as_root.text(), format!("0 /root {}", guest.path("home").display()));
}

#[tokio::test]
async fn each_stream_carries_its_exact_bytes_and_the_exit_code_follows() {
    let guest = Guest::new().await;
    let Running { input, output } =
        guest.start(shell(r"cat; printf '\377' >/dev/stderr; exit 7")).await.unwrap();
    let running = Running { input: input.clone(), output };
    tokio::spawn(async move {
        for piece in noise(3 << 20).chunks(50_000) {
            input.send(Input::Stdin(piece.to_vec().into())).await.unwrap();
        }
    });
    let finished = running.finish().await;
    assert!(finished.stdout == noise(3 << 20));
    assert_eq!((finished.stderr, finished.exit.code), (vec![0xff], 7));
    assert_eq!(guest.run(shell("kill -TERM $$")).await.exit.code, 143);
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_ends_the_children() {
    let guest = Guest::new().await;
    let finished = guest.run(ExecStart { timeout_millis: 3000, ..shell("sleep 300 & echo $!; wait") }).await;
    assert_eq!((finished.exit.code, finished.exit.timed_out), (124, true));
    assert!(finished.text().parse::<u32>().is_ok());
    eventually(|| !is_alive(&finished.text())).await;
    assert_eq!(guest.run(ExecStart { timeout_millis: u64::MAX, ..shell("true") }).await.exit.code, 0);
}

#[tokio::test]
async fn a_client_that_stops_reading_cannot_put_off_the_timeout() {
    let guest = Guest::new().await;
    let mut running =
        guest.start(ExecStart { timeout_millis: 3000, ..shell("echo $$; exec yes") }).await.unwrap();
    let pid = running.first_line().await;
    eventually(|| !is_alive(&pid)).await;
    let finished = running.finish().await;
    assert!(
        finished.exit.timed_out && finished.stdout.len() < 2 << 20,
        "{} bytes were held",
        finished.stdout.len()
    );
}

#[tokio::test]
async fn a_child_outlives_the_command_and_may_go_on_writing() {
    let guest = Guest::new().await;
    let child = "until [ -e go ] || ((SECONDS > 200)); do sleep 0.05; done; head -c 5000000 /dev/zero && touch survived";
    assert_eq!(guest.sh(&format!("({child}) & echo ok")).await, "ok");
    guest.put("home/user/go", "");
    eventually(|| guest.home.join("survived").exists()).await;
}

#[tokio::test]
async fn a_child_that_floods_the_output_does_not_hold_the_call_open() {
    let guest = Guest::new().await;
    let pid = guest.sh("timeout 200 yes >&2 & echo $!").await;
    assert!(is_alive(&pid));
    guest.sh(&format!("kill {pid}")).await;
}

#[tokio::test]
async fn dropping_the_call_kills_the_command_even_with_its_input_stuck() {
    let guest = Guest::new().await;
    for script in ["echo $$; exec yes", "echo $$; exec sleep 300"] {
        let mut running = guest.start(shell(script)).await.unwrap();
        let pid = running.first_line().await;
        guest.wait_for_state(|state| state.running_commands == 1).await;
        let flood = running.input.clone();
        let flooding =
            tokio::spawn(
                async move { while flood.send(Input::Stdin(vec![0; 60_000].into())).await.is_ok() {} },
            );
        guest.sh("sleep 0.2").await;
        drop(running.output);
        eventually(|| !is_alive(&pid)).await;
        in_time(flooding).await.unwrap();
        guest.wait_for_state(|state| state.running_commands == 0).await;
    }
}

#[tokio::test]
async fn losing_the_host_kills_the_command_and_fails_the_call() {
    let guest = Guest::new().await;
    let mut running = guest.start(shell("echo $$; exec sleep 300")).await.unwrap();
    let pid = running.first_line().await;
    guest.connection.close();
    assert_refused(in_time(running.output.message()).await, Code::Unavailable, "was lost");
    eventually(|| !is_alive(&pid)).await;
}

#[tokio::test]
async fn a_command_that_cannot_start_is_refused_with_the_cause() {
    let guest = Guest::new().await;
    guest.put("home/user/plain", "");
    guest.sh("mkdir -m 0 locked").await;
    let within = |cwd: &str| ExecStart { cwd: cwd.into(), ..shell("true") };
    let cases = [
        (command(&["no-such-program"]), Code::NotFound, "\"no-such-program\": not found on the PATH"),
        (command(&["./plain"]), Code::PermissionDenied, "cannot run \"./plain\": permission denied"),
        (command(&[&"x/".repeat(40_000)]), Code::InvalidArgument, "too long"),
        (command(&[]), Code::InvalidArgument, "empty"),
        (command(&["echo", "a\0b"]), Code::InvalidArgument, "NUL"),
        (within("/no/such"), Code::NotFound, "cannot enter the directory \"/no/such\": no such file"),
        (within("locked"), Code::PermissionDenied, "cannot enter the directory"),
        (within("plain"), Code::InvalidArgument, "not a directory"),
        (
            ExecStart { env: [("A=B".into(), "c".into())].into(), ..shell("true") },
            Code::InvalidArgument,
            "A=B",
        ),
    ];
    for (start, code, cause) in cases {
        assert_refused(guest.start(start).await, code, cause);
    }
}

#[tokio::test]
async fn a_command_on_a_tty_has_its_size_and_sees_the_end_of_its_input() {
    let guest = Guest::new().await;
    let script = "stty -echo; stty size </dev/tty; cat; stty size >&2";
    let mut running = guest
        .start(ExecStart { tty: Some(WindowSize { cols: 91, rows: 17 }), ..shell(script) })
        .await
        .unwrap();
    assert_eq!(running.first_line().await, "17 91");
    running.input.send(Input::Resize(WindowSize { cols: 50, rows: 10 })).await.unwrap();
    running.input.send(Input::Stdin("unfinished ".into())).await.unwrap();
    assert_eq!(running.finish().await.text(), "unfinished 10 50");
}

#[tokio::test]
async fn stalled_calls_do_not_starve_another() {
    let guest = Guest::new().await;
    let mut stalled = Vec::new();
    for _ in 0..24 {
        stalled.push(guest.start(command(&["yes"])).await.unwrap());
    }
    assert_eq!(guest.run(shell("head -c 20000000 /dev/zero")).await.stdout.len(), 20_000_000);
    drop(stalled);
    guest.wait_for_state(|state| state.running_commands == 0).await;
}

#[tokio::test]
#[expect(unsafe_code)]
async fn a_command_does_not_inherit_a_signal_that_the_guest_ignores() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGQUIT, libc::SIG_IGN) };
    let ignored = Guest::new().await.sh("awk '/^SigIgn/ { print $2 }' /proc/self/status").await;
    assert_eq!(u64::from_str_radix(ignored.trim(), 16).unwrap() & (1 << (libc::SIGQUIT - 1)), 0);
}

#[tokio::test]
async fn a_command_waits_a_stated_time_for_a_caller_that_has_gone() {
    let guest = Guest::new().await;
    let resumable = |id: &str, detach_millis, script| ExecStart {
        id: id.into(),
        detach_millis,
        resumable: true,
        ..shell(script)
    };
    let mut abandoned = guest.start(resumable("abandoned", 200, "echo $$; sleep 300")).await.unwrap();
    let pid = abandoned.first_line().await;
    drop(abandoned);
    eventually(|| !is_alive(&pid)).await;

    let script = "echo first; until [ -e go ]; do sleep 0.05; done; echo second; exit 4";
    let mut resumed = guest.start(resumable("resumed", 300_000, script)).await.unwrap();
    assert_eq!(resumed.first_line().await, "first");
    drop(resumed);
    guest.put("home/user/go", "");
    let attach = Input::Attach(pols_channel::proto::ExecAttach {
        id: "resumed".into(),
        output_offset: 2,
        stdin_offset: 0,
    });
    let finished = guest.exec(attach).await.unwrap().finish().await;
    assert_eq!((finished.text().as_str(), finished.exit.code), ("rst\nsecond", 4));
}

#[tokio::test]
async fn a_debugger_that_holds_an_ended_command_holds_up_no_other() {
    const SEIZE_AND_KILL: &str = "
import ctypes, os, sys, time
assert ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0) == 0
os.kill(int(sys.argv[1]), 9)
time.sleep(60)";
    let guest = Guest::new().await;
    let mut running = guest.start(shell("echo $$; exec sleep 300")).await.unwrap();
    let pid = running.first_line().await;
    let mut debugger =
        std::process::Command::new("python3").args(["-c", SEIZE_AND_KILL, &pid]).spawn().unwrap();
    eventually(|| !is_alive(&pid)).await;
    assert_eq!(guest.sh("echo another").await, "another");
    assert_eq!(debugger.try_wait().unwrap(), None);
    debugger.kill().and_then(|()| debugger.wait()).unwrap();
    assert_eq!(running.finish().await.exit.code, 137);
}
