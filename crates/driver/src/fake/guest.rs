//! A guest that remembers its configuration, and whose every command prints its arguments.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use pols_channel::proto::{
    Configuration, Empty, ExecExit, ExecInput, ExecOutput, GuestCall, GuestState, HostReply,
    exec_input::Input, exec_output::Output, guest_call::Call, guest_server::Guest,
};
use tokio::sync::{broadcast, mpsc, watch};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Default)]
pub(super) struct FakeGuest {
    pub configuration: Mutex<Option<Configuration>>,
    pub reports: Mutex<Option<mpsc::UnboundedSender<GuestState>>>,
    /// The stream of its own calls, and the replies to them.
    host: watch::Sender<Option<(mpsc::UnboundedSender<GuestCall>, broadcast::Sender<HostReply>)>>,
    last_call: AtomicU64,
}

impl FakeGuest {
    /// Waits for a server to listen. `None` if that ends before its reply.
    pub async fn call_host(&self, call: Call) -> Option<HostReply> {
        let id = self.last_call.fetch_add(1, Ordering::Relaxed);
        let mut host = self.host.subscribe();
        let listening = host.wait_for(|host| host.as_ref().is_some_and(|(calls, _)| !calls.is_closed()));
        let (calls, mut replies) =
            listening.await.ok()?.as_ref().map(|(calls, replies)| (calls.clone(), replies.subscribe()))?;
        calls.send(GuestCall { id, call: Some(call) }).ok()?;
        loop {
            let reply =
                tokio::select! { reply = replies.recv() => reply.ok()?, () = calls.closed() => return None };
            if reply.id == id {
                return Some(reply);
            }
        }
    }
}

#[tonic::async_trait]
impl Guest for FakeGuest {
    async fn configure(&self, request: Request<Configuration>) -> Reply<Empty> {
        *self.configuration.lock() = Some(request.into_inner());
        Ok(Response::new(Empty {}))
    }

    async fn watch(&self, _: Request<Empty>) -> Reply<BoxStream<GuestState>> {
        let state = GuestState { revision: pols_channel::GUEST_REVISION, ..GuestState::default() };
        let (sender, later) = mpsc::unbounded_channel();
        *self.reports.lock() = Some(sender);
        Ok(Response::new(Box::pin(
            tokio_stream::once(state).chain(UnboundedReceiverStream::new(later)).map(Ok),
        )))
    }

    async fn answer_calls(&self, request: Request<Streaming<HostReply>>) -> Reply<BoxStream<GuestCall>> {
        let (calls, stream) = mpsc::unbounded_channel();
        let (mut incoming, replies) = (request.into_inner(), broadcast::Sender::new(64));
        self.host.send_replace(Some((calls, replies.clone())));
        tokio::spawn(async move {
            while let Ok(Some(reply)) = incoming.message().await {
                let _ = replies.send(reply);
            }
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(stream).map(Ok))))
    }

    async fn exec(&self, request: Request<Streaming<ExecInput>>) -> Reply<BoxStream<ExecOutput>> {
        let Some(Input::Start(start)) = request.into_inner().message().await?.and_then(|first| first.input)
        else {
            return Err(Status::invalid_argument("the first message must be start"));
        };
        let outputs = [Output::Stdout(start.command.join(" ").into()), Output::Exit(ExecExit::default())];
        let replies = outputs.map(|output| Ok(ExecOutput { output: Some(output) }));
        Ok(Response::new(Box::pin(tokio_stream::iter(replies))))
    }
}
