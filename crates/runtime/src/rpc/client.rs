use std::{
    collections::{BTreeMap, HashMap},
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use pols_api::{
    Check, CheckpointId, HostCapacity, ImageStatus, Recipe, RuntimeKind, SandboxId, TemplateId, VolumeId,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    net::UnixStream,
    sync::{oneshot, watch},
    task::AbortHandle,
};

use super::{
    Call, Reply, Request, USAGE_PAGE,
    socket::{MAX_PACKET_BYTES, Socket},
};
use crate::{
    ByteStream, Capabilities, DiskSpec, Error, ErrorKind, ImageJob, Limits, Link, MachineState, MemoryKey,
    Network, Result, Runtime, Source, Usage, VmSupport, VolumeMount,
    backup::DiskOwner,
    image::{Flavour, Image, SavedImage},
    support::lock,
};

type Answer = Result<(Value, Vec<OwnedFd>)>;
/// Calls that await an answer, by number. `None` once the runtime process is gone.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Answer>>>>;

/// The runtime, as the unprivileged process sees it. Any number of calls may be under way at once.
pub struct RuntimeClient {
    socket: Arc<Socket>,
    waiting: Arc<Waiting>,
    next_number: AtomicU64,
    reader: AbortHandle,
    reader_alive: watch::Receiver<()>,
}

impl RuntimeClient {
    /// Must be called within a tokio runtime.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let socket = Arc::new(Socket::new(socket)?);
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (alive, reader_alive) = watch::channel(());
        let reader = tokio::spawn(read_replies(socket.clone(), waiting.clone(), alive)).abort_handle();
        Ok(Self { socket, waiting, next_number: AtomicU64::new(0), reader, reader_alive })
    }

    /// Returns once the runtime process is gone.
    pub async fn closed(&self) {
        let _ = self.reader_alive.clone().changed().await;
    }

    async fn exchange(&self, request: Request, attached: Option<OwnedFd>) -> Answer {
        let gone = || Error::new(ErrorKind::Failed, "the runtime process has exited; restart pols-server");
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let packet = serde_json::to_vec(&Call { number, request }).map_err(anyhow::Error::from)?;
        if packet.len() > MAX_PACKET_BYTES {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("the request is over {MAX_PACKET_BYTES} bytes"),
            ));
        }
        let (sender, answer) = oneshot::channel();
        lock(&self.waiting).as_mut().ok_or_else(gone)?.insert(number, sender);
        let _entry = Entry { waiting: &self.waiting, number };
        self.socket.send(&packet, attached.as_ref().map(AsFd::as_fd).as_slice()).await.map_err(|_| gone())?;
        drop(attached);
        answer.await.map_err(|_| gone())?
    }

    pub(super) async fn descriptors<const COUNT: usize>(&self, request: Request) -> Result<[OwnedFd; COUNT]> {
        let lost = |_| Error::new(ErrorKind::Failed, "the server has too many open files; raise its limit");
        self.exchange(request, None).await?.1.try_into().map_err(lost)
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let (value, _) = self.exchange(request, None).await?;
        Ok(serde_json::from_value(value).map_err(anyhow::Error::from)?)
    }
}

impl Drop for RuntimeClient {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// Forgets a call whose caller gave up.
struct Entry<'a> {
    waiting: &'a Waiting,
    number: u64,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        lock(self.waiting).as_mut().and_then(|calls| calls.remove(&self.number));
    }
}

async fn read_replies(socket: Arc<Socket>, waiting: Arc<Waiting>, _alive: watch::Sender<()>) {
    let mut buffer = vec![0; MAX_PACKET_BYTES];
    while let Ok(Some((packet, descriptors))) = socket.receive(&mut buffer).await {
        let Ok(Reply { number, outcome }) = serde_json::from_slice(packet) else { break };
        if let Some(caller) = lock(&waiting).as_mut().and_then(|calls| calls.remove(&number)) {
            let _ = caller.send(outcome.map(|value| (value, descriptors)));
        }
    }
    lock(&waiting).take();
}

#[async_trait]
impl pols_driver::HostDriver for RuntimeClient {
    fn recipes(&self) -> Vec<Recipe> {
        let recipe = |flavour: Flavour| Recipe {
            name: flavour.name().to_owned(),
            title: flavour.title().to_owned(),
            tested: flavour.is_tested(),
        };
        Flavour::ALL.map(recipe).into()
    }

    async fn image_status(&self, name: &str) -> Result<ImageStatus> {
        self.call(Request::ImageStatus(name.to_owned())).await
    }

    async fn image_job_status(&self, name: &str) -> Result<Option<ImageStatus>> {
        self.call(Request::ImageJobStatus(name.to_owned())).await
    }

    async fn start_image_job(&self, job: &ImageJob) -> Result<()> {
        self.call(Request::StartImageJob(job.clone())).await
    }

    async fn images(&self) -> Result<Vec<Image>> {
        self.call(Request::Images).await
    }

    async fn image_pin_counts(&self) -> Result<BTreeMap<String, usize>> {
        self.call(Request::ImagePinCounts).await
    }

    async fn remove_image(&self, name: &str) -> Result<()> {
        self.call(Request::RemoveImage(name.to_owned())).await
    }

    async fn checks(&self) -> Result<Vec<Check>> {
        self.call(Request::Checks).await
    }

    async fn capacity(&self) -> Result<HostCapacity> {
        self.call(Request::Capacity).await
    }

    async fn vm_support(&self) -> Result<VmSupport> {
        self.call(Request::VmSupport).await
    }
}

/// What a cluster's driver and its Pods need. An archive's descriptor must block.
impl RuntimeClient {
    /// Keeps an image for a disk that lies elsewhere or, without a digest, lets it go.
    pub async fn pin_image(&self, owner: DiskOwner, digest: Option<&str>) -> Result<()> {
        self.call(Request::PinImage(owner, digest.map(String::from))).await
    }

    /// Fails with `ErrorKind::NotFound` if the store lacks it.
    pub async fn describe_image(&self, digest: &str) -> Result<SavedImage> {
        self.call(Request::DescribeImage(digest.to_owned())).await
    }

    pub async fn pack_image(&self, digest: &str, archive: OwnedFd) -> Result<()> {
        self.exchange(Request::PackImage(digest.to_owned()), Some(archive)).await.map(drop)
    }

    pub async fn unpack_image(&self, image: SavedImage, archive: OwnedFd) -> Result<()> {
        self.exchange(Request::UnpackImage(image), Some(archive)).await.map(drop)
    }

    /// A running sandbox's disk is copied as it is at one instant, just after a flush.
    pub async fn pack_disk(&self, id: &SandboxId, at: Option<CheckpointId>, archive: OwnedFd) -> Result<()> {
        self.exchange(Request::PackDisk(id.clone(), at), Some(archive)).await.map(drop)
    }

    /// Makes a sandbox's disk from an archive of one that is no larger.
    pub async fn unpack_disk(&self, id: &SandboxId, spec: DiskSpec, archive: OwnedFd) -> Result<()> {
        self.exchange(Request::UnpackDisk(id.clone(), spec), Some(archive)).await.map(drop)
    }
}

#[async_trait]
impl Runtime for RuntimeClient {
    fn capabilities(&self, kind: RuntimeKind) -> Capabilities {
        match kind {
            RuntimeKind::Vm => Capabilities {
                shares_volumes: false,
                pauses_in_memory: false,
                resizes_in_place: false,
                has_quick_readers: false,
                boot_memory_bytes: Some(512 << 20),
                // It may be emulated.
                boot_timeout: Duration::from_secs(180),
            },
            _ => Capabilities {
                shares_volumes: true,
                pauses_in_memory: true,
                resizes_in_place: true,
                has_quick_readers: true,
                boot_memory_bytes: Some(128 << 20),
                boot_timeout: Duration::from_secs(60),
            },
        }
    }

    async fn create(&self, id: &SandboxId, disk: &DiskSpec) -> Result<()> {
        self.call(Request::Create(id.clone(), disk.clone())).await
    }

    async fn create_from(&self, id: &SandboxId, source: &Source, disk_bytes: u64) -> Result<()> {
        self.call(Request::CreateFrom(id.clone(), source.clone(), disk_bytes)).await
    }

    async fn start(&self, id: &SandboxId, limits: &Limits, volumes: &[VolumeMount]) -> Result<()> {
        self.call(Request::Start(id.clone(), limits.clone(), volumes.to_vec())).await
    }

    async fn resize(&self, id: &SandboxId, limits: &Limits) -> Result<()> {
        self.call(Request::Resize(id.clone(), limits.clone())).await
    }

    async fn pause(&self, id: &SandboxId, key: &MemoryKey) -> Result<u64> {
        self.call(Request::Pause(id.clone(), key.clone())).await
    }

    async fn resume(&self, id: &SandboxId, key: &MemoryKey) -> Result<()> {
        self.call(Request::Resume(id.clone(), key.clone())).await
    }

    async fn stop(&self, id: &SandboxId) -> Result<()> {
        self.call(Request::Stop(id.clone())).await
    }

    async fn delete(&self, id: &SandboxId) -> Result<()> {
        self.call(Request::Delete(id.clone())).await
    }

    async fn state(&self, id: &SandboxId) -> Result<MachineState> {
        self.call(Request::State(id.clone())).await
    }

    async fn usage(&self) -> Result<Vec<(SandboxId, Usage)>> {
        let mut all: Vec<(SandboxId, Usage)> = Vec::new();
        loop {
            let after = all.last().map(|(id, _)| id.clone());
            let page: Vec<(SandboxId, Usage)> = self.call(Request::Usage { after }).await?;
            let is_last = page.len() < USAGE_PAGE;
            all.extend(page);
            if is_last {
                return Ok(all);
            }
        }
    }

    async fn usage_of(&self, id: &SandboxId) -> Result<Option<Usage>> {
        self.call(Request::UsageOf(id.clone())).await
    }

    async fn connect(&self, id: &SandboxId) -> Result<ByteStream> {
        let [stream] = self.descriptors(Request::Connect(id.clone())).await?;
        Ok(Box::new(UnixStream::from_std(stream.into()).map_err(anyhow::Error::from)?))
    }

    async fn network(&self, id: &SandboxId) -> Result<Network> {
        let [packets, listener] = self.descriptors(Request::Network(id.clone())).await?;
        Ok(Network::Here(Link { packets, listener }))
    }

    async fn save_template(&self, id: &TemplateId, source: &SandboxId) -> Result<()> {
        self.call(Request::SaveTemplate(id.clone(), source.clone())).await
    }

    async fn delete_template(&self, id: &TemplateId) -> Result<()> {
        self.call(Request::DeleteTemplate(id.clone())).await
    }

    async fn create_volume(&self, id: &VolumeId, size_bytes: u64, runtime: RuntimeKind) -> Result<()> {
        self.call(Request::CreateVolume(id.clone(), size_bytes, runtime)).await
    }

    async fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        self.call(Request::DeleteVolume(id.clone())).await
    }

    async fn volume_used_bytes(&self, id: &VolumeId) -> Result<u64> {
        self.call(Request::VolumeUsedBytes(id.clone())).await
    }
}
