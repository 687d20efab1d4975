use pols_channel::proto::Empty;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tonic::Code;

use crate::support::*;

#[tokio::test]
async fn a_guest_that_stops_answering_is_given_up_and_an_idle_one_is_not() {
    let idle = Guest::new().await;
    let (host, mut frozen) = UnixStream::pair().unwrap();
    frozen.write_all(b"POLS\0\0\0\x01").await.unwrap();
    let connection = pols_channel::connect(host).await.unwrap();
    assert_refused(in_time(connection.client().list_commands(Empty {})).await, Code::Unavailable, "was lost");
    in_time(connection.closed()).await;
    assert_eq!(idle.sh("echo here").await, "here");
}
