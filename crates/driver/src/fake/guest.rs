//! A guest that remembers its configuration, and whose every command prints its arguments.

use parking_lot::Mutex;
use pols_channel::proto::{
    Configuration, Empty, ExecExit, ExecInput, ExecOutput, GuestState, exec_input::Input,
    exec_output::Output, guest_server::Guest,
};
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Default)]
pub(super) struct FakeGuest {
    pub configuration: Mutex<Option<Configuration>>,
    pub reports: Mutex<Option<mpsc::UnboundedSender<GuestState>>>,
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
