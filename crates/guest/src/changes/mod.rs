//! What differs between states of a sandbox's disk, and putting files back.
//!
//! All but `apply` runs in a reader: pols-guest alone, with copies of those states that nothing else writes to.

mod apply;
mod folds;
mod lines;
mod list;
mod long_list;
mod packages;
mod patch;
mod renames;
mod restore;
mod tree;
mod walk;
mod watcher;

use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use apply::{apply_restore, finish_restore};
use pols_channel::proto::guest_server::Guest;
use pols_channel::proto::{Chunk, DiffPiece, DiffQuery, RestoreQuery, RestoreResult, RestoreStep};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};
use tree::Tree;

use crate::error::{Context, Result};
use crate::vm;

/// Holds a folder for each disk, named by its place.
pub const DISKS: &str = "/disks";
const CHANNEL_DESCRIPTOR: i32 = 3;
const PORT_RETRY: Duration = Duration::from_millis(10);
const STACK_BYTES: usize = 16 << 20;

type Reply<T> = Result<Response<T>>;

/// Fails once nobody reads.
type Send<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

pub struct Reader {
    disks: PathBuf,
}

/// Answers one connection of the host.
pub async fn read() -> anyhow::Result<()> {
    let reader = Arc::new(Reader::beneath(DISKS.into()));
    if vm::is_vm() {
        let port = loop {
            match vm::Port::open() {
                Err(error) if error.kind() == std::io::ErrorKind::NotConnected => {
                    tokio::time::sleep(PORT_RETRY).await
                }
                opened => break opened?,
            }
        };
        return Ok(pols_channel::serve(port, reader).await?);
    }
    anyhow::ensure!(rustix::process::getpid().is_init(), "pols-guest read runs only as a reader's PID 1");
    #[expect(unsafe_code)]
    // SAFETY: the runtime passes the channel at this number, and nothing else here owns it.
    let channel = unsafe { std::os::unix::net::UnixStream::from_raw_fd(CHANNEL_DESCRIPTOR) };
    channel.set_nonblocking(true)?;
    Ok(pols_channel::serve(tokio::net::UnixStream::from_std(channel)?, reader).await?)
}

impl Reader {
    pub fn beneath(disks: PathBuf) -> Self {
        Self { disks }
    }

    fn tree(&self, place: u32) -> Result<Tree> {
        Tree::open(&self.disks.join(place.to_string())).cannot("open a disk")
    }

    fn comparison(&self, query: DiffQuery) -> Result<list::Comparison> {
        let now = query.watcher.as_ref().map(|watcher| self.tree(watcher.now)).transpose()?;
        Ok(list::Comparison { trees: [self.tree(query.from)?, self.tree(query.to)?], now, query })
    }
}

/// Streams what `work` sends from a thread of its own.
fn streamed<T: std::marker::Send + 'static>(
    work: impl FnOnce(Send<'_, T>) -> Result<()> + std::marker::Send + 'static,
) -> Reply<BoxStream<T>> {
    let (sender, messages) = mpsc::channel(2);
    let thread = move || {
        let mut send =
            |message| sender.blocking_send(Ok(message)).map_err(|_| Status::cancelled("nobody reads"));
        // Otherwise a panic would end the stream as if it were whole.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&mut send)));
        if let Err(failure) = outcome.unwrap_or_else(|_| Err(Status::internal("the reader crashed"))) {
            let _ = sender.blocking_send(Err(failure));
        }
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(thread).cannot("start a thread")?;
    Ok(Response::new(Box::pin(ReceiverStream::new(messages))))
}

#[tonic::async_trait]
impl Guest for Reader {
    async fn list_changes(&self, request: Request<DiffQuery>) -> Reply<BoxStream<DiffPiece>> {
        let comparison = self.comparison(request.into_inner())?;
        streamed(move |send| list::send_list(&comparison, send))
    }

    async fn read_patch(&self, request: Request<DiffQuery>) -> Reply<BoxStream<Chunk>> {
        let comparison = self.comparison(request.into_inner())?;
        streamed(move |send| patch::send_patch(&comparison, send))
    }

    async fn read_restore(&self, request: Request<RestoreQuery>) -> Reply<BoxStream<RestoreStep>> {
        let query = request.into_inner();
        let trees = [self.tree(query.present)?, self.tree(query.wanted)?];
        streamed(move |send| restore::send_steps(&trees, &query, send))
    }

    /// To the disk that it may write to, which follows the checkpoint.
    async fn apply_restore(&self, request: Request<Streaming<RestoreStep>>) -> Reply<RestoreResult> {
        apply_restore(self.disks.join("1/root"), request.into_inner()).await.map(Response::new)
    }
}
