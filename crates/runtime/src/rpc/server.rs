//! The root side. Its peer may be compromised, so it trusts nothing that arrives.

use std::{
    fs::File,
    future::poll_fn,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    task::Poll,
};

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;
use tokio::{sync::watch, task::JoinSet};

use super::{
    Call, Reply, Request, USAGE_PAGE,
    socket::{MAX_PACKET_BYTES, Socket},
};
use crate::{Error, ErrorKind, Result, local::LocalRuntime};

/// Further calls wait in the socket.
const MAX_CALLS_UNDER_WAY: usize = 8192;

/// Answers until the peer closes or breaks the protocol, then lets the calls under way finish.
pub async fn serve(runtime: Arc<LocalRuntime>, socket: OwnedFd) -> anyhow::Result<()> {
    let socket = Arc::new(Socket::new(socket)?);
    let (peer_present, peer) = watch::channel(());
    let mut calls = JoinSet::new();
    let mut buffer = vec![0; MAX_PACKET_BYTES];
    let outcome = async {
        while let Some((packet, attached)) = socket.receive(&mut buffer).await? {
            let call: Call<Value> = serde_json::from_slice(packet)?;
            let mut answer = Box::pin(answer(runtime.clone(), socket.clone(), peer.clone(), call, attached));
            // The first poll queues the call for its sandbox, so calls run in the order sent.
            if poll_fn(|context| Poll::Ready(answer.as_mut().poll(context))).await.is_pending() {
                calls.spawn(answer);
            }
            while calls.try_join_next().is_some() {}
            if calls.len() >= MAX_CALLS_UNDER_WAY {
                calls.join_next().await;
            }
        }
        anyhow::Ok(())
    }
    .await;
    drop(peer_present);
    while calls.join_next().await.is_some() {}
    outcome.context("the runtime's client broke the protocol")
}

async fn answer(
    runtime: Arc<LocalRuntime>,
    socket: Arc<Socket>,
    mut peer: watch::Receiver<()>,
    call: Call<Value>,
    mut attached: Vec<OwnedFd>,
) {
    let mut descriptors = Vec::new();
    let outcome = match serde_json::from_value(call.request) {
        Ok(request) => dispatch(&runtime, request, attached.pop(), &mut descriptors, &mut peer).await,
        Err(error) => Err(Error::new(ErrorKind::Invalid, format!("malformed request: {error}"))),
    };
    let encode = |outcome| serde_json::to_vec(&Reply { number: call.number, outcome }).unwrap_or_default();
    let mut packet = encode(outcome);
    if packet.len() > MAX_PACKET_BYTES {
        packet = encode(Err(Error::new(ErrorKind::Failed, "the runtime's answer is too large")));
    }
    let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    tokio::select! {
        biased;
        _ = socket.send(&packet, &descriptors) => {}
        _ = peer.changed() => {}
    }
}

async fn dispatch(
    runtime: &LocalRuntime,
    request: Request,
    attached: Option<OwnedFd>,
    descriptors: &mut Vec<OwnedFd>,
    peer: &mut watch::Receiver<()>,
) -> Result<Value> {
    let archive =
        || attached.map(File::from).ok_or_else(|| Error::new(ErrorKind::Invalid, "the archive is missing"));
    match request {
        Request::ImageStatus(name) => json(runtime.image_status(&name).await),
        Request::ImageJobStatus(name) => json(runtime.image_job_status(&name).await),
        Request::StartImageJob(job) => json(runtime.start_image_job(&job).await),
        Request::Images => json(runtime.images().await),
        Request::ImagePinCounts => json(runtime.image_pin_counts().await),
        Request::RemoveImage(name) => json(runtime.remove_image(&name).await),
        Request::Checks => json(runtime.checks().await),
        Request::Capacity => json(runtime.capacity().await),
        Request::VmSupport => json(runtime.vm_support().await),
        Request::Create(id, disk) => json(runtime.create(&id, &disk).await),
        Request::CreateFrom(id, source, bytes) => json(runtime.create_from(&id, &source, bytes).await),
        Request::Start(id, limits, volumes) => json(runtime.start(&id, &limits, &volumes).await),
        Request::Resize(id, limits) => json(runtime.resize(&id, limits).await),
        Request::Pause(id, key) => json(runtime.pause(&id, key).await),
        Request::Resume(id, key) => json(runtime.resume(&id, key).await),
        Request::Stop(id) => json(runtime.stop(&id).await),
        Request::Delete(id) => json(runtime.delete(&id).await),
        Request::State(id) => json(runtime.state(&id).await),
        Request::Usage { after } => {
            let mut page = runtime.usage().await?;
            page.retain(|(id, _)| Some(id) > after.as_ref());
            page.sort_by(|(a, _), (b, _)| a.cmp(b));
            page.truncate(USAGE_PAGE);
            json(Ok(page))
        }
        Request::UsageOf(id) => json(runtime.usage_of(&id).await),
        Request::Connect(id) => {
            // It changes nothing, so it need not hold up the server's exit.
            tokio::select! {
                connected = runtime.connect(&id) => {
                    descriptors.push(connected?.into_std().map_err(anyhow::Error::from)?.into());
                }
                _ = peer.changed() => {}
            }
            Ok(Value::Null)
        }
        Request::Network(id) => {
            let network = runtime.network(&id).await?;
            descriptors.extend([network.packets, network.listener]);
            Ok(Value::Null)
        }
        Request::SaveTemplate(id, source) => json(runtime.save_template(&id, &source).await),
        Request::DeleteTemplate(id) => json(runtime.delete_template(&id).await),
        Request::CreateVolume(id, bytes, kind) => json(runtime.create_volume(&id, bytes, kind).await),
        Request::DeleteVolume(id) => json(runtime.delete_volume(&id).await),
        Request::VolumeUsedBytes(id) => json(runtime.volume_used_bytes(&id).await),
        Request::TakeCheckpoint(id, new) => json(runtime.take_checkpoint(id, new).await),
        Request::KeepCheckpoints(id, kept) => json(runtime.keep_checkpoints(id, kept).await),
        Request::Restore(id, to, undo) => json(runtime.restore(id, to, undo).await),
        Request::DiskVersion(id) => json(runtime.disk_version(id).await),
        Request::HeldBytes(id, of, next) => json(runtime.held_bytes(id, of, next).await),
        Request::OpenReader(id, reading) => {
            descriptors.push(runtime.open_reader(id, reading).await?.into());
            Ok(Value::Null)
        }
        Request::CommitEdit(id, version) => json(runtime.commit_edit(id, version).await),
        Request::PinImage(owner, digest) => json(runtime.pin_image(owner, digest).await),
        Request::DescribeImage(digest) => json(runtime.describe_image(digest).await),
        Request::PackImage(digest) => json(runtime.pack_image(digest, archive()?).await),
        Request::UnpackImage(image) => json(runtime.unpack_image(image, archive()?).await),
        Request::PackDisk(id, at) => json(runtime.pack_disk(id, at, archive()?).await),
        Request::UnpackDisk(id, spec) => json(runtime.unpack_disk(id, spec, archive()?).await),
    }
}

fn json(outcome: Result<impl Serialize>) -> Result<Value> {
    Ok(serde_json::to_value(outcome?).map_err(anyhow::Error::from)?)
}
