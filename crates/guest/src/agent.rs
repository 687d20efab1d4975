//! Hands each call of the channel to the module that does the work.

use pols_channel::proto::Unpacked;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::Duration;

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::guest_server::Guest;
use pols_channel::proto::*;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Streaming};

use crate::agents::CodingAgent;
use crate::commands::{Commands, Services};
use crate::computer::{self, Computer};
use crate::error::{Result, log_failure};
use crate::inside::{self, Host};
use crate::machine::Machine;
use crate::process::Cgroups;
use crate::ssh::Ssh;
use crate::terminal::Terminals;
use crate::{changes, clock, dial, files, identity, privacy, user_services, watch};

const RESIZE_WAIT: Duration = Duration::from_secs(5);

type Reply<T> = Result<Response<T>>;

pub struct Agent {
    machine: Arc<Machine>,
    terminals: Arc<Terminals>,
    commands: Commands,
    services: Services,
    ssh: Ssh,
    computer: Computer,
    user_services: Once,
    host: Arc<Host>,
    coding_agent: Arc<CodingAgent>,
    local_socket: Once,
}

impl Agent {
    pub(crate) fn for_this_machine() -> Self {
        Self::new(Machine::new("/".into(), Cgroups::discover()))
    }

    /// For tests: keeps /etc, /run and /var beneath `root`, and leaves the host name and cgroups alone.
    pub fn beneath(root: PathBuf) -> Self {
        Self::new(Machine::new(root, None))
    }

    fn new(machine: Machine) -> Self {
        let machine = Arc::new(machine);
        let terminals = Arc::new(Terminals::new(machine.clone()));
        let host = Arc::new(Host::default());
        Self {
            coding_agent: Arc::new(CodingAgent::new(machine.clone(), terminals.clone(), host.clone())),
            host,
            local_socket: Once::new(),
            computer: Computer::new(machine.clone()),
            machine,
            terminals,
            commands: Commands::default(),
            services: Services::default(),
            ssh: Ssh::default(),
            user_services: Once::new(),
        }
    }
}

fn streamed<T: Send + 'static>(messages: mpsc::Receiver<Result<T>>) -> Response<BoxStream<T>> {
    Response::new(Box::pin(ReceiverStream::new(messages)))
}

fn done((): ()) -> Response<Empty> {
    Response::new(Empty {})
}

#[tonic::async_trait]
impl Guest for Agent {
    async fn configure(&self, request: Request<Configuration>) -> Reply<Empty> {
        let mut configuration = request.into_inner();
        let Configuration { private_entry, screen, unix_millis, .. } = configuration;
        let services = std::mem::take(&mut configuration.services);
        let coding_agent = configuration.agent.take();
        log_failure(clock::catch_up(unix_millis));
        log_failure(changes::finish_restore(&self.machine.path("/")));
        identity::configure(&self.machine, configuration)?;
        log_failure(computer::link_commands(&self.machine));
        self.user_services.call_once(|| _ = log_failure(user_services::offer(&self.machine)));
        self.local_socket.call_once(|| {
            log_failure(inside::listen(&self.machine, self.host.clone(), self.coding_agent.clone()));
        });
        if let Some(size) = screen {
            // An X server that hangs must not hold up the rest.
            let resized =
                tokio::time::timeout(RESIZE_WAIT, computer::set_screen_size(&self.machine, size)).await;
            resized.ok().and_then(log_failure);
        }
        privacy::set(&self.machine, private_entry).await?;
        self.services.set(&self.machine, services);
        self.coding_agent.configure(coding_agent);
        Ok(done(()))
    }

    async fn answer_calls(&self, request: Request<Streaming<HostReply>>) -> Reply<BoxStream<GuestCall>> {
        Ok(Response::new(Box::pin(self.host.connect(request.into_inner()).map(Ok))))
    }

    async fn watch(&self, _: Request<Empty>) -> Reply<BoxStream<GuestState>> {
        Ok(streamed(watch::watch(self.machine.clone())))
    }

    async fn exec(&self, request: Request<Streaming<ExecInput>>) -> Reply<BoxStream<ExecOutput>> {
        let input = request.into_inner().then(|message| async {
            // A call that breaks has not ended its stdin.
            match message {
                Ok(message) => message.input,
                Err(_) => std::future::pending().await,
            }
        });
        let input = input.filter_map(|input| input);
        let events = ReceiverStream::new(self.commands.exec(&self.machine, input).await?);
        Ok(Response::new(Box::pin(events.map(|event| Ok(ExecOutput { output: Some(event) })))))
    }

    async fn open_terminal(&self, request: Request<NewTerminal>) -> Reply<Terminal> {
        self.terminals.open(request.into_inner()).map(Response::new)
    }

    async fn rename_terminal(&self, request: Request<Terminal>) -> Reply<Terminal> {
        self.terminals.rename(request.into_inner()).map(Response::new)
    }

    async fn close_terminal(&self, request: Request<TerminalRef>) -> Reply<Empty> {
        self.terminals.close(&request.get_ref().id).map(done)
    }

    async fn attach_terminal(
        &self,
        request: Request<Streaming<TerminalInput>>,
    ) -> Reply<BoxStream<TerminalOutput>> {
        self.terminals.attach(request.into_inner()).await.map(streamed)
    }

    async fn dial(&self, request: Request<Streaming<DialInput>>) -> Reply<BoxStream<Chunk>> {
        dial::dial(&self.machine, &self.ssh, &self.computer, request.into_inner()).await.map(streamed)
    }

    async fn get_ssh_host_keys(&self, _: Request<Empty>) -> Reply<SshHostKeys> {
        Ok(Response::new(SshHostKeys { keys: vec![self.ssh.host_key(&self.machine).await?] }))
    }

    async fn start_command(&self, request: Request<NewCommand>) -> Reply<Command> {
        self.commands.start_in_background(&self.machine, request.into_inner()).map(Response::new)
    }

    async fn list_commands(&self, _: Request<Empty>) -> Reply<CommandList> {
        Ok(Response::new(CommandList { commands: self.commands.list() }))
    }

    async fn read_command(&self, request: Request<CommandRead>) -> Reply<CommandOutput> {
        self.commands.read(request.into_inner()).await.map(Response::new)
    }

    async fn send_to_command(&self, request: Request<CommandInput>) -> Reply<Command> {
        privacy::refuse_during_entry(&self.machine)?;
        self.commands.send(request.into_inner()).map(Response::new)
    }

    async fn kill_command(&self, request: Request<CommandRef>) -> Reply<Command> {
        self.commands.kill(&request.get_ref().id).await.map(Response::new)
    }

    async fn read_service_log(&self, request: Request<ServiceLogRead>) -> Reply<OutputPiece> {
        self.services.read_log(request.into_inner()).await.map(Response::new)
    }

    async fn screenshot(&self, request: Request<ScreenshotRequest>) -> Reply<BoxStream<Chunk>> {
        let mut image = bytes::Bytes::from(self.computer.screenshot(request.into_inner()).await?);
        let pieces = std::iter::from_fn(move || {
            (!image.is_empty()).then(|| image.split_to(image.len().min(CHUNK_BYTES)))
        });
        Ok(Response::new(Box::pin(tokio_stream::iter(pieces).map(|data| Ok(Chunk { data })))))
    }

    async fn act(&self, request: Request<ComputerAction>) -> Reply<Empty> {
        self.computer.act(request.into_inner()).await.map(done)
    }

    async fn release_input(&self, _: Request<Empty>) -> Reply<Empty> {
        self.computer.release_input().await.map(done)
    }

    async fn read_screen(&self, _: Request<Empty>) -> Reply<ScreenState> {
        self.computer.read_screen().await.map(Response::new)
    }

    async fn stream_desktop(
        &self,
        request: Request<Streaming<VideoRequest>>,
    ) -> Reply<BoxStream<VideoFrame>> {
        Ok(streamed(computer::stream_video(self.machine.clone(), request.into_inner())))
    }

    async fn open_browser(&self, _: Request<Empty>) -> Reply<Browser> {
        self.computer.open_browser().await.map(Response::new)
    }

    async fn record_desktop(&self, _: Request<Empty>) -> Reply<BoxStream<DesktopFrame>> {
        Ok(streamed(computer::record(self.machine.clone())))
    }

    async fn record_terminals(&self, _: Request<Empty>) -> Reply<BoxStream<TerminalActivity>> {
        Ok(streamed(self.terminals.record()))
    }

    async fn stat_file(&self, request: Request<FileStat>) -> Reply<FileInfo> {
        files::stat(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn list_files(&self, request: Request<FileListing>) -> Reply<FilePage> {
        files::list(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn search_files(&self, request: Request<FileSearch>) -> Reply<FileMatches> {
        files::search(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn read_file(&self, request: Request<FileRead>) -> Reply<BoxStream<FileReadOutput>> {
        files::read(&self.machine, request.into_inner()).await.map(streamed)
    }

    async fn write_file(&self, request: Request<Streaming<FileWriteInput>>) -> Reply<FileInfo> {
        files::write(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn read_archive(&self, request: Request<FileRead>) -> Reply<BoxStream<FileReadOutput>> {
        files::pack(&self.machine, request.into_inner()).await.map(streamed)
    }

    async fn write_archive(&self, request: Request<Streaming<FileWriteInput>>) -> Reply<Unpacked> {
        files::unpack(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn apply_restore(&self, request: Request<Streaming<RestoreStep>>) -> Reply<RestoreResult> {
        changes::apply_restore(self.machine.path("/"), request.into_inner()).await.map(Response::new)
    }

    async fn make_directory(&self, request: Request<NewDirectory>) -> Reply<FileInfo> {
        files::make_directory(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn make_symlink(&self, request: Request<NewSymlink>) -> Reply<FileInfo> {
        files::make_symlink(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn move_file(&self, request: Request<FileMove>) -> Reply<FileInfo> {
        files::rename(&self.machine, request.into_inner()).await.map(Response::new)
    }

    async fn remove_file(&self, request: Request<FileRemoval>) -> Reply<Empty> {
        files::remove(&self.machine, request.into_inner()).await.map(done)
    }
}
