use std::fs;

use pols_channel::Target;
use pols_channel::proto::{Empty, GuestState};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};
use tonic::Code;

use crate::support::*;

async fn dial_own_server(guest: &Guest, address: &str) -> (pols_channel::Tunnel, TcpStream) {
    let listener = TcpListener::bind(address).await.unwrap();
    let tunnel = guest.connection.dial(Target::Port(listener.local_addr().unwrap().port())).await.unwrap();
    (tunnel, in_time(listener.accept()).await.unwrap().0)
}

async fn read_all(mut stream: impl AsyncReadExt + Unpin) -> Vec<u8> {
    let mut all = Vec::new();
    in_time(stream.read_to_end(&mut all)).await.unwrap();
    all
}

#[tokio::test]
async fn a_server_on_either_loopback_answers_after_the_client_has_finished_writing() {
    let guest = Guest::new().await;
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let (mut tunnel, mut server) = dial_own_server(&guest, address).await;
        tokio::spawn(async move {
            let request = read_all(&mut server).await;
            server.write_all(&request).await.unwrap();
        });
        tunnel.write_all(&noise(4 << 20)).await.unwrap();
        tunnel.shutdown().await.unwrap();
        assert!(read_all(tunnel).await == noise(4 << 20));
    }
}

#[tokio::test]
async fn what_is_written_before_shutdown_arrives_even_if_the_tunnel_is_dropped() {
    let guest = Guest::new().await;
    let (mut tunnel, mut server) = dial_own_server(&guest, "127.0.0.1:0").await;
    server.shutdown().await.unwrap();
    assert!(read_all(&mut tunnel).await.is_empty());
    let receiving = tokio::spawn(read_all(server));
    tunnel.write_all(&noise(4 << 20)).await.unwrap();
    tunnel.shutdown().await.unwrap();
    drop(tunnel);
    assert!(receiving.await.unwrap() == noise(4 << 20));
}

#[tokio::test]
async fn dropping_a_tunnel_closes_the_connection() {
    let guest = Guest::new().await;
    let (tunnel, mut server) = dial_own_server(&guest, "127.0.0.1:0").await;
    drop(tunnel);
    in_time(async { while server.write_all(&[0; 4096]).await.is_ok() {} }).await;
}

#[tokio::test]
async fn a_target_that_is_not_there_is_named() {
    let guest = Guest::new().await;
    // Bound on both loopbacks but not listening, so that the port is nobody else's.
    let reserved = TcpSocket::new_v6().unwrap();
    reserved.bind("[::]:0".parse().unwrap()).unwrap();
    let port = reserved.local_addr().unwrap().port();
    assert_refused(
        guest.connection.dial(Target::Port(port)).await,
        Code::Unavailable,
        &format!("port {port}"),
    );
    assert_refused(guest.connection.dial(Target::Desktop).await, Code::Unavailable, "no desktop");
    assert_refused(
        guest.client().get_ssh_host_keys(Empty {}).await,
        Code::FailedPrecondition,
        "openssh-server",
    );
}

#[tokio::test]
async fn an_ssh_key_cannot_bring_options_or_a_second_key() {
    let guest = Guest::new().await;
    for key in ["", "command=\"id\" ssh-ed25519 AAAAC3", "ssh-ed25519 AAAAC3 me\nssh-ed25519 AAAAC4"] {
        let dialled = guest.connection.dial(Target::Ssh { public_key: key.into() }).await;
        assert_refused(dialled, Code::InvalidArgument, "public key");
    }
}

#[tokio::test]
async fn dialling_the_desktop_starts_it() {
    let guest = Guest::new().await;
    fs::create_dir_all(guest.path("tmp/.X11-unix")).unwrap();
    fs::create_dir_all(guest.path("run/pols-desktop")).unwrap();
    let display = UnixListener::bind(guest.path("tmp/.X11-unix/X1")).unwrap();
    let vnc = guest.path("run/pols-desktop/vnc.sock");
    tokio::spawn(async move {
        display.accept().await.unwrap();
        UnixListener::bind(vnc).unwrap().accept().await.unwrap().0.write_all(b"RFB").await.unwrap();
    });
    assert!(!guest.wait_for_state(|_| true).await.desktop_running);
    assert_eq!(read_all(guest.connection.dial(Target::Desktop).await.unwrap()).await, b"RFB");
    guest.wait_for_state(|state| state.desktop_running).await;
}

#[tokio::test]
async fn a_watcher_sees_a_port_come_and_go_with_its_process() {
    let guest = Guest::new().await;
    let mut states = guest.client().watch(Empty {}).await.unwrap().into_inner();
    states.message().await.unwrap();
    let unreachable = TcpListener::bind("127.0.0.77:0").await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let [hidden, port] =
        [&unreachable, &listener].map(|listener| u32::from(listener.local_addr().unwrap().port()));
    let mut wait_for = async |holds: &dyn Fn(&GuestState) -> bool| loop {
        let state = in_time(states.message()).await.unwrap().unwrap();
        if holds(&state) {
            return state;
        }
    };
    let state = wait_for(&|state| state.listeners.iter().any(|listener| listener.port == port)).await;
    let process = |port| state.listeners.iter().find(|one| one.port == port).map(|one| one.process.as_str());
    assert!(process(port).unwrap().starts_with("agent-"));
    assert_eq!(process(hidden), None);
    drop(listener);
    wait_for(&|state| state.listeners.iter().all(|listener| listener.port != port)).await;
}
