//! The unprivileged process of a Pod, which answers the server for the Pod's one sandbox.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use parking_lot::Mutex;
use pols_api::{CheckpointId, RuntimeKind, SandboxId};
use pols_driver::{
    ByteStream, Checkpoints, Error, ErrorKind, Exit, MachineState, MemoryKey, Network, Result, Runtime,
};
use pols_runtime::RuntimeClient;
use serde::Serialize;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OnceCell, Semaphore},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use crate::protocol::NODE_FOLDER;
use crate::{
    protocol::{self, Boot, COPY_BUFFER_BYTES, Call, Plan},
    tls,
};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;
const EXIT_POLL: Duration = Duration::from_millis(250);
/// A Pod holds a container, whose memory is never saved.
const UNUSED_KEY: MemoryKey = MemoryKey([0; 32]);

/// Within the claim, since some storage makes that writable by all.
pub fn data_dir() -> PathBuf {
    Path::new(protocol::DISK_FOLDER).join("pols")
}

pub fn claims_dir() -> PathBuf {
    protocol::VOLUMES_FOLDER.into()
}

/// The kubelet puts it into the Pod's status.
pub fn record_exit(exit: &Exit) -> anyhow::Result<()> {
    Ok(std::fs::write(protocol::EXIT_FILE, serde_json::to_vec(exit)?)?)
}

/// What must be read while still root.
pub struct Orders {
    plan: Plan,
    acceptor: TlsAcceptor,
}

impl Orders {
    pub fn read() -> anyhow::Result<Self> {
        let plan =
            std::env::var(protocol::PLAN_VARIABLE).context("only the server may start a sandbox's Pod")?;
        let identity =
            std::fs::read_to_string(Path::new(protocol::IDENTITY_FOLDER).join(protocol::IDENTITY_FILE))?;
        Ok(Self { plan: serde_json::from_str(&plan)?, acceptor: tls::acceptor(&identity)? })
    }
}

struct Agent {
    orders: Orders,
    runtime: RuntimeClient,
    id: SandboxId,
    booted: OnceCell<Result<()>>,
    gateway: Mutex<Option<DropGuard>>,
}

/// Returns when the sandbox has ended.
pub async fn serve(orders: Orders, runtime: RuntimeClient) -> anyhow::Result<Exit> {
    let listener = match TcpListener::bind((Ipv6Addr::UNSPECIFIED, protocol::PORT)).await {
        Ok(both_families) => both_families,
        Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, protocol::PORT)).await?,
    };
    let id = protocol::id_in_pod();
    let agent = Arc::new(Agent { orders, runtime, id, booted: OnceCell::new(), gateway: Mutex::default() });
    tokio::spawn(agent.clone().accept(listener));
    loop {
        tokio::time::sleep(EXIT_POLL).await;
        match agent.booted.get() {
            Some(Err(error)) => return Ok(Exit::Failed(error.message.clone())),
            Some(Ok(())) => {
                if let MachineState::Stopped(exit) = agent.runtime.state(&agent.id).await? {
                    return Ok(exit);
                }
            }
            None => {}
        }
    }
}

impl Agent {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        while let Ok(permit) = handshakes.clone().acquire_owned().await {
            let Ok((socket, caller)) = listener.accept().await else {
                tokio::time::sleep(EXIT_POLL).await;
                continue;
            };
            let agent = self.clone();
            let answer = async move {
                protocol::tune(&socket)?;
                let stream =
                    tokio::time::timeout(HANDSHAKE_LIMIT, agent.orders.acceptor.accept(socket)).await??;
                drop(permit);
                agent.answer(stream).await
            };
            tokio::spawn(async move {
                if let Err(error) = answer.await {
                    tracing::debug!(%caller, "a call ended: {error:#}");
                }
            });
        }
    }

    async fn answer(&self, mut stream: TlsStream<TcpStream>) -> anyhow::Result<()> {
        let Self { runtime, id, orders: Orders { plan, .. }, .. } = self;
        let Ok(call) = protocol::receive(&mut stream).await else {
            let unknown = "the sandbox's Pod is of an older version of pols; stop and resume the sandbox";
            return reply::<()>(&mut stream, Err(Error::new(ErrorKind::Invalid, unknown))).await;
        };
        match call {
            Call::HasImage => {
                let described = runtime.describe_image(&plan.disk.image_digest).await;
                reply(&mut stream, Ok(described.is_ok())).await
            }
            Call::PutImage(image) => {
                take_archive(stream, |archive| runtime.unpack_image(image, archive)).await
            }
            Call::PutDisk => {
                take_archive(stream, |archive| runtime.unpack_disk(id, self.local_disk(), archive)).await
            }
            Call::GetDisk => self.give_disk(stream, None).await,
            Call::GetCheckpoint(checkpoint) => self.give_disk(stream, Some(checkpoint)).await,
            Call::HasDisk => {
                reply(&mut stream, runtime.state(id).await.map(|state| state != MachineState::Absent)).await
            }
            Call::Boot => {
                let boot = plan.boot.as_ref().context("this Pod is only for copying")?;
                reply(&mut stream, self.booted.get_or_init(|| self.boot(boot)).await.clone()).await
            }
            Call::Pause => reply(&mut stream, runtime.pause(id, &UNUSED_KEY).await).await,
            Call::Resume => reply(&mut stream, runtime.resume(id, &UNUSED_KEY).await).await,
            Call::Usage => reply(&mut stream, runtime.usage_of(id).await).await,
            Call::VolumeUsedBytes(volume) => {
                reply(&mut stream, runtime.volume_used_bytes(&volume).await).await
            }
            Call::TakeCheckpoint(new) => reply(&mut stream, runtime.take_checkpoint(id, &new).await).await,
            Call::KeepCheckpoints(kept) => {
                reply(&mut stream, runtime.keep_checkpoints(id, &kept).await).await
            }
            Call::Restore { to, undo } => reply(&mut stream, runtime.restore(id, &to, &undo).await).await,
            Call::DiskVersion => reply(&mut stream, runtime.disk_version(id).await).await,
            Call::HeldBytes { of, next } => {
                reply(&mut stream, runtime.held_bytes(id, &of, next.as_ref()).await).await
            }
            Call::CommitEdit(version) => reply(&mut stream, runtime.commit_edit(id, &version).await).await,
            Call::Reader(reading) => relay(stream, runtime.open_reader(id, &reading).await).await,
            Call::Channel => relay(stream, runtime.connect(id).await).await,
            Call::Gateway => {
                let link = match runtime.network(id).await {
                    Ok(Network::Here(link)) => link,
                    other => return reply(&mut stream, other.map(drop)).await,
                };
                // The last server's connection may not have been found dead yet.
                let replaced = CancellationToken::new();
                *self.gateway.lock() = Some(replaced.clone().drop_guard());
                protocol::give_up_on_silence(stream.get_ref().0)?;
                reply(&mut stream, Ok(())).await?;
                let serving = pols_gateway::serve_for_server(stream, link.packets, link.listener);
                replaced.run_until_cancelled(serving).await.unwrap_or(Ok(()))
            }
        }
    }

    async fn give_disk(
        &self,
        mut stream: TlsStream<TcpStream>,
        at: Option<CheckpointId>,
    ) -> anyhow::Result<()> {
        reply(&mut stream, Ok(())).await?;
        let (ours, theirs) = protocol::archive_pipe()?;
        let (packed, poured) =
            tokio::join!(self.runtime.pack_disk(&self.id, at, theirs), protocol::pour(ours, stream));
        packed.inspect_err(|error| tracing::error!("cannot copy the disk: {error}"))?;
        Ok(poured?)
    }

    fn local_disk(&self) -> pols_driver::DiskSpec {
        pols_driver::DiskSpec { runtime: RuntimeKind::Container, ..self.orders.plan.disk.clone() }
    }

    async fn boot(&self, boot: &Boot) -> Result<()> {
        let Self { runtime, id, .. } = self;
        if boot.is_first {
            runtime.create(id, &self.local_disk()).await?;
        } else if runtime.state(id).await? == MachineState::Absent {
            return Err(Error::new(ErrorKind::Failed, "its claim is empty; restore the claim's volume"));
        }
        let mut mounts = Vec::new();
        for (mount, size_bytes) in &boot.volumes {
            runtime.create_volume(&mount.volume, *size_bytes, RuntimeKind::Container).await?;
            mounts.push(mount.clone());
        }
        runtime.start(id, &boot.limits, &mounts).await
    }
}

async fn reply<T: Serialize>(stream: &mut TlsStream<TcpStream>, outcome: Result<T>) -> anyhow::Result<()> {
    Ok(protocol::send(stream, &outcome).await?)
}

async fn relay(mut stream: TlsStream<TcpStream>, channel: Result<ByteStream>) -> anyhow::Result<()> {
    let mut channel = match channel {
        Ok(channel) => channel,
        Err(error) => return reply::<()>(&mut stream, Err(error)).await,
    };
    protocol::give_up_on_silence(stream.get_ref().0)?;
    reply(&mut stream, Ok(())).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut stream, &mut channel, COPY_BUFFER_BYTES, COPY_BUFFER_BYTES)
        .await?;
    Ok(())
}

async fn take_archive<F: Future<Output = Result<()>>>(
    mut stream: TlsStream<TcpStream>,
    unpack: impl FnOnce(std::os::fd::OwnedFd) -> F,
) -> anyhow::Result<()> {
    let (ours, theirs) = protocol::archive_pipe()?;
    // An archive that is cut short fails to unpack, so that is the one outcome to report.
    let (unpacked, _) = tokio::join!(unpack(theirs), protocol::pour(&mut stream, ours));
    // The server reads the reply only once it has sent all.
    protocol::pour(&mut stream, tokio::io::sink()).await?;
    reply(&mut stream, unpacked).await
}
