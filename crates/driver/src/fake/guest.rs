//! A guest that remembers its configuration, and whose every command prints its arguments.

use parking_lot::Mutex;
use pols_channel::proto::{
    Configuration, Empty, ExecExit, ExecInput, ExecOutput, GuestState, exec_input::Input,
    exec_output::Output, guest_server::Guest,
};
use tokio_stream::StreamExt;
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Default)]
pub(super) struct FakeGuest {
    pub configuration: Mutex<Option<Configuration>>,
}

#[tonic::async_trait]
impl Guest for FakeGuest {
    async fn configure(&self, request: Request<Configuration>) -> Reply<Empty> {
        *self.configuration.lock() = Some(request.into_inner());
        Ok(Response::new(Empty {}))
    }

    async fn watch(&self, _: Request<Empty>) -> Reply<BoxStream<GuestState>> {
        let state = GuestState { revision: pols_channel::GUEST_REVISION, ..GuestState::default() };
        Ok(Response::new(Box::pin(tokio_stream::once(Ok(state)).chain(tokio_stream::pending()))))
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
