//! The guest's calls to its host. They travel on a stream that the host opens.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pols_channel::proto::guest_call::Call;
use pols_channel::proto::{GuestCall, HostReply};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::Outcome;
use crate::lock;

/// Covers a restart of the server.
const CONNECT_WAIT: Duration = Duration::from_secs(30);
/// The host ends the stream at a message of 1 MiB.
const MAX_CALL_BYTES: usize = 1000 << 10;
const UNREACHABLE: &str = "The pols server cannot be reached. Try again in a minute.";

#[derive(Default)]
pub struct Host {
    link: watch::Sender<Option<Arc<Link>>>,
    last_id: AtomicU64,
}

struct Link {
    /// The local socket's connections bound it.
    calls: mpsc::UnboundedSender<GuestCall>,
    /// `None` once the stream has ended.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<HostReply>>>>,
}

/// Cancels its call, unless that was answered.
struct Pending<'a>(&'a Link, u64);

impl Host {
    pub fn connect(
        self: &Arc<Self>,
        mut replies: Streaming<HostReply>,
    ) -> UnboundedReceiverStream<GuestCall> {
        let (calls, stream) = mpsc::unbounded_channel();
        let (host, link) = (self.clone(), Arc::new(Link { calls, waiting: Some(HashMap::new()).into() }));
        self.link.send_replace(Some(link.clone()));
        tokio::spawn(async move {
            while let Ok(Some(reply)) = replies.message().await {
                link.take_waiting(reply.id).map(|caller| caller.send(reply));
            }
            host.link.send_modify(|present| _ = present.take_if(|present| Arc::ptr_eq(present, &link)));
            *lock(&link.waiting) = None;
        });
        stream.into()
    }

    /// A call that does no harm twice is sent again after a lost connection.
    pub async fn call(&self, call: Call) -> Outcome {
        if call.encoded_len() > MAX_CALL_BYTES {
            return Err(format!("A call to pols can be at most {} KiB.", MAX_CALL_BYTES >> 10));
        }
        loop {
            let (link, id) = (self.link().await?, self.last_id.fetch_add(1, Ordering::Relaxed));
            let (answered, answer) = oneshot::channel();
            lock(&link.waiting).as_mut().map(|waiting| waiting.insert(id, answered));
            let _pending = Pending(&link, id);
            let _ = link.calls.send(GuestCall { id, call: Some(call.clone()) });
            match answer.await {
                Ok(reply) => return outcome(reply),
                Err(_) if matches!(call, Call::Checkpoint(_) | Call::Mcp(_)) => {
                    return Err(
                        "The connection to the pols server ended. The call may have been made.".into()
                    );
                }
                Err(_) => {}
            }
        }
    }

    pub async fn until_connected(&self) {
        drop(self.link.subscribe().wait_for(Option::is_some).await);
    }

    async fn link(&self) -> Result<Arc<Link>, String> {
        let _ = tokio::time::timeout(CONNECT_WAIT, self.until_connected()).await;
        self.link.borrow().clone().ok_or_else(|| UNREACHABLE.into())
    }
}

impl Link {
    fn take_waiting(&self, id: u64) -> Option<oneshot::Sender<HostReply>> {
        lock(&self.waiting).as_mut()?.remove(&id)
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Self(link, id) = *self;
        if link.take_waiting(id).is_some() {
            let _ = link.calls.send(GuestCall { id, call: Some(Call::Cancel(true)) });
        }
    }
}

pub(super) fn outcome(reply: HostReply) -> Outcome {
    if reply.error.is_empty() { Ok(reply.data.into()) } else { Err(reply.error) }
}
