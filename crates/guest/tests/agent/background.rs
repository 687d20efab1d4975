use pols_channel::proto::*;
use tonic::{Code, Status};

use crate::support::*;

async fn start(guest: &Guest, id: &str, script: &str) -> Result<Command, Status> {
    let new =
        NewCommand { id: id.into(), start: Some(shell(script)), stdin: "input\n".into(), open_stdin: false };
    Ok(guest.client().start_command(new).await?.into_inner())
}

/// Waits for news on stdout.
async fn read(guest: &Guest, id: &str, stdout_offset: u64) -> (Command, OutputPiece) {
    let read = CommandRead { id: id.into(), stdout_offset, stderr_offset: u64::MAX, wait_millis: 120_000 };
    let output = guest.client().read_command(read).await.unwrap().into_inner();
    (output.command.unwrap(), output.stdout.unwrap())
}

#[tokio::test]
async fn a_background_command_outlives_the_connection_and_can_be_killed() {
    let mut guest = Guest::new().await;
    start(&guest, "a", "sleep 300 & echo $! $(cat); wait").await.unwrap();
    guest.reconnect().await;
    let (running, output) = read(&guest, "a", 0).await;
    let (pid, input) = str::from_utf8(&output.data).unwrap().split_once(' ').unwrap();
    assert_eq!((running.exit, input, is_alive(pid)), (None, "input\n", true));
    assert_refused(start(&guest, "a", "true").await, Code::AlreadyExists, "already");
    guest.wait_for_state(|state| state.running_commands == 1).await;

    let killed = guest.client().kill_command(CommandRef { id: "a".into() }).await.unwrap().into_inner();
    assert_eq!(killed.exit.as_ref().unwrap().code, 137);
    eventually(|| !is_alive(pid)).await;
    assert_eq!(guest.client().list_commands(Empty {}).await.unwrap().into_inner().commands, [killed]);
    assert_refused(
        guest.client().kill_command(CommandRef { id: "b".into() }).await,
        Code::NotFound,
        "no command",
    );
}

#[tokio::test]
async fn only_the_latest_output_is_kept_and_it_is_cut_between_characters() {
    let guest = Guest::new().await;
    start(&guest, "a", r"yes € | head -n 700000 | tr -d '\n'").await.unwrap();
    let (ended, _) = read(&guest, "a", u64::MAX).await;
    assert_eq!((ended.exit.unwrap().code, ended.stdout_bytes), (0, 2_100_000));
    let mut offset = read(&guest, "a", 0).await.1.offset;
    assert!((1_500_000..1_600_000).contains(&offset));
    while offset < ended.stdout_bytes {
        let (_, piece) = read(&guest, "a", offset).await;
        assert!(piece.offset == offset && str::from_utf8(&piece.data).unwrap().starts_with('€'));
        offset += piece.data.len() as u64;
    }
}

#[tokio::test]
async fn half_a_character_waits_for_its_other_half() {
    let guest = Guest::new().await;
    start(&guest, "a", r"printf 'a\360\237'; until [ -e go ]; do sleep 0.05; done; printf '\230\200'")
        .await
        .unwrap();
    assert_eq!(read(&guest, "a", 0).await.1.data, "a");
    guest.put("home/user/go", "");
    assert_eq!(read(&guest, "a", 1).await.1.data, "😀");
}

#[tokio::test]
async fn running_commands_are_limited_and_ended_ones_are_forgotten_in_time() {
    let guest = Guest::new().await;
    for id in 0..64 {
        start(&guest, &id.to_string(), "exec sleep 300").await.unwrap();
    }
    assert_refused(start(&guest, "more", "true").await, Code::ResourceExhausted, "at most 64");
    for id in 0..64 {
        guest.client().kill_command(CommandRef { id: id.to_string() }).await.unwrap();
    }
    start(&guest, "more", "true").await.unwrap();
    let listed = guest.client().list_commands(Empty {}).await.unwrap().into_inner().commands;
    assert_eq!((listed.len(), &*listed[0].id, &*listed[63].id), (64, "1", "more"));
}
