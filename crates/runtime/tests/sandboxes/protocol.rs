use futures::FutureExt;
use pols_driver::*;
use pols_runtime::*;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn calls_run_in_order_and_to_the_end_when_their_caller_goes_away() {
    let mut server = Server::new();
    server.capacity().await.unwrap();
    let (kept, deleted, spec) = (new_id(), new_id(), server.disk_spec(DISK_BYTES));
    for id in [&kept, &deleted] {
        server.create(id, &spec).now_or_never();
        server.start(id, &LIMITS, &[]).now_or_never();
    }
    server.delete(&deleted).now_or_never();
    assert!(server.close().await.success());
    server.restart();
    assert_eq!(server.state(&kept).await.unwrap(), MachineState::Running);
    assert_eq!(server.state(&deleted).await.unwrap(), MachineState::Absent);
}

#[tokio::test]
async fn values_out_of_bounds_are_refused_and_leave_nothing() {
    let server = Server::new();
    let id = new_id();
    for disk_bytes in [0, u64::MAX] {
        assert_eq!(
            server.create(&id, &server.disk_spec(disk_bytes)).await.unwrap_err().kind,
            ErrorKind::Invalid
        );
    }
    for digest in ["", "sha256:../../..", &format!("sha256:{}", "0".repeat(64))] {
        let spec =
            DiskSpec { image_digest: digest.into(), disk_bytes: DISK_BYTES, runtime: Default::default() };
        assert_eq!(server.create(&id, &spec).await.unwrap_err().kind, ErrorKind::NotFound);
    }
    let oversized =
        DiskSpec { image_digest: "x".repeat(100_000), disk_bytes: DISK_BYTES, runtime: Default::default() };
    assert_eq!(server.create(&id, &oversized).await.unwrap_err().kind, ErrorKind::Invalid);
    assert_eq!(server.state(&id).await.unwrap(), MachineState::Absent);
    for limits in [
        Limits { cpus: 0, ..LIMITS },
        Limits { memory_bytes: u64::MAX, ..LIMITS },
        Limits { pids: 0, ..LIMITS },
    ] {
        assert_eq!(server.start(&id, &limits, &[]).await.unwrap_err().kind, ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn a_path_in_place_of_an_id_is_refused_and_an_oversized_message_ends_the_conversation() {
    let mut server = Server::new();
    let socket = server.spawn();
    let call = json!({ "number": 7, "request": { "Delete": "../bin" } });
    send(&socket, call.to_string().as_bytes(), SendFlags::empty()).unwrap();
    let mut buffer = [0; 4096];
    let (length, _) = recv(&socket, &mut buffer, RecvFlags::empty()).unwrap();
    let reply: Value = serde_json::from_slice(&buffer[..length]).unwrap();
    assert_eq!((&reply["number"], &reply["outcome"]["Err"]["kind"]), (&json!(7), &json!("Invalid")));

    send(&socket, &vec![b' '; 100_000], SendFlags::empty()).unwrap();
    assert!(!server.close().await.success());
}

#[tokio::test]
async fn calls_fail_clearly_once_the_runtime_process_is_gone() {
    let (ours, theirs) = socket_pair().unwrap();
    let client = RuntimeClient::new(ours).unwrap();
    let (waiting, ()) = tokio::join!(client.capacity(), async { drop(theirs) });
    client.closed().await;
    for error in [waiting.unwrap_err(), client.capacity().await.unwrap_err()] {
        assert!(error.message.contains("restart pols-server"), "{error}");
    }
}
