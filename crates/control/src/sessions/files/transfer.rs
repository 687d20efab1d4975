//! Files and folders on their way in and out, streamed.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use pols_api::{ArchiveQuery, FileInfo, FileMode, ReadFile, Timestamp, Unpacked, WriteFile, text::shortened};
use pols_channel::{
    proto,
    proto::{file_read_output::Output, file_write_input::Input},
};
use pols_supervisor::guest;
use tonic::Streaming;

use super::{Access, Files, READ_OR_WATCH, STALL_TIMEOUT, info};
use crate::{
    Actor, Error, Result,
    authz::{operations::Operation, permit::Permit},
};

const NAMED_FAILURES: usize = 100;
const FAILURE_CHARS: usize = 1000;

/// The stream fails, rather than ends, if the transfer is cut short.
type Download = (FileInfo, BoxStream<'static, Result<Bytes>>);

/// A struct, since the compiler cannot prove a call with the bare stream to be `Send`.
struct Requests(BoxStream<'static, proto::FileWriteInput>);

impl Stream for Requests {
    type Item = proto::FileWriteInput;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl Files {
    pub async fn read_file(&self, actor: &Actor, sandbox: &str, request: ReadFile) -> Result<Download> {
        let Access { permit, mut guest, file } =
            self.to_read(actor, READ_OR_WATCH, sandbox, &request.path, request.root).await?;
        let read =
            proto::FileRead { file, offset: request.offset.unwrap_or(0), max_bytes: request.max_bytes };
        let replies = guest::reply(guest.read_file(read)).await?;
        download(&permit, replies, &guest::absolute_path(&request.path), request.max_bytes).await
    }

    pub async fn read_archive(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: ArchiveQuery,
    ) -> Result<Download> {
        let Access { permit, mut guest, file } = self
            .to_read(
                actor,
                [Operation::ReadArchive, Operation::WatchArchive],
                sandbox,
                &request.path,
                request.root,
            )
            .await?;

        let replies =
            guest::reply(guest.read_archive(proto::FileRead { file, ..Default::default() })).await?;
        download(&permit, replies, &format!("{} and all in it", guest::absolute_path(&request.path)), None)
            .await
    }

    /// Replaces the file in one step once all of `content` has arrived, and otherwise leaves it as it was.
    pub async fn write_file<E>(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: WriteFile,
        content: impl Stream<Item = Result<Bytes, E>> + Send + Unpin,
    ) -> Result<FileInfo> {
        let path = guest::absolute_path(&request.path);
        let actor = &actor.with_object(&path);
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::WriteFile, sandbox, &request.path, request.root).await?;
        let start = proto::FileWrite {
            file,
            mode: request.mode.map(FileMode::bits),
            make_parents: request.make_parents,
            if_modified_unix_millis: request.if_modified_at.map(Timestamp::millis),
        };
        let write = |requests: Requests| async move { guest.write_file(requests).await };
        let detail = move |written: &Result<proto::FileInfo>| {
            Some(format!("{path} ({} bytes)", written.as_ref().ok()?.size_bytes))
        };
        upload(&permit, start, content, write, detail).await.map(info)
    }

    pub async fn write_archive<E>(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: ArchiveQuery,
        content: impl Stream<Item = Result<Bytes, E>> + Send + Unpin,
    ) -> Result<Unpacked> {
        let path = guest::absolute_path(&request.path);
        let actor = &actor
            .amounting_to([Operation::MakeDirectory, Operation::MakeSymlink])
            .with_object(format!("a tar archive into {path}"));
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::WriteFile, sandbox, &request.path, request.root).await?;

        let write = |requests: Requests| async move { guest.write_archive(requests).await };
        let detail = move |unpacked: &Result<proto::Unpacked>| match unpacked {
            Ok(unpacked) => Some(format!("{path} ({} files, {} bytes)", unpacked.files, unpacked.size_bytes)),
            failed => guest::if_done(path)(failed),
        };
        let unpacked =
            upload(&permit, proto::FileWrite { file, ..Default::default() }, content, write, detail).await?;
        Ok(Unpacked {
            files: unpacked.files,
            size_bytes: unpacked.size_bytes,
            failed_entries: unpacked.failed_entries,
            failures: unpacked
                .failures
                .iter()
                .take(NAMED_FAILURES)
                .map(|text| shortened(text, FAILURE_CHARS))
                .collect(),
        })
    }
}

async fn download(
    permit: &Permit<'_>,
    mut replies: Streaming<proto::FileReadOutput>,
    detail: &str,
    max_bytes: Option<u64>,
) -> Result<Download> {
    let Some(Output::Info(first)) = next_output(&mut replies).await? else {
        return Err(guest::malformed());
    };
    permit.record(detail).await?;

    let data = futures::stream::try_unfold(
        (replies, permit.watch_revocation()?, max_bytes.unwrap_or(u64::MAX)),
        async |(mut replies, mut ended, room)| {
            let output = tokio::select! {
                biased;
                reason = &mut ended => return Err(reason),
                output = next_output(&mut replies) => output?,
            };
            match output {
                Some(Output::Data(data)) => {
                    let room = room.checked_sub(data.len() as u64).ok_or_else(guest::malformed)?;
                    Ok(Some((data, (replies, ended, room))))
                }
                Some(Output::Info(_)) => Err(guest::malformed()),
                None => Ok(None),
            }
        },
    );
    Ok((info(first), data.boxed()))
}

async fn next_output(replies: &mut Streaming<proto::FileReadOutput>) -> Result<Option<Output>> {
    let reply = tokio::time::timeout(guest::REPLY_TIMEOUT, replies.message())
        .await
        .map_err(|_| guest::silent())??;
    reply.map(|reply| reply.output.ok_or_else(guest::malformed)).transpose()
}

/// `detail` makes the event, also if the caller hangs up.
async fn upload<T, E, Call>(
    permit: &Permit<'_>,
    start: proto::FileWrite,
    mut content: impl Stream<Item = Result<Bytes, E>> + Send + Unpin,
    write: impl FnOnce(Requests) -> Call,
    detail: impl FnOnce(&Result<T>) -> Option<String> + Send + 'static,
) -> Result<T>
where
    T: Send + 'static,
    Call: Future<Output = Result<tonic::Response<T>, tonic::Status>> + Send + 'static,
{
    let (pieces, requests) = guest::requests(vec![Input::Start(start)], |piece: Option<Bytes>| match piece {
        Some(data) => guest::pieces(data).map(Input::Data).collect(),
        None => vec![Input::Commit(proto::Empty {})],
    });
    let call = write(Requests(requests.map(|input| proto::FileWriteInput { input: Some(input) }).boxed()));
    let ended = permit.watch_revocation()?;
    let (still_waiting, caller_gone) = tokio::sync::oneshot::channel::<()>();
    let writing = async move {
        let abandoned = async {
            let _ = caller_gone.await;
            tokio::time::sleep(STALL_TIMEOUT).await;
        };
        tokio::select! {
            written = call => Ok(written?.into_inner()),
            () = abandoned => Err(guest::silent()),
        }
    };
    let sent = async {
        let _while_sending = still_waiting;
        loop {
            let piece = match tokio::time::timeout(STALL_TIMEOUT, content.next()).await {
                Ok(None) => None,
                Ok(Some(Ok(data))) => Some(data),
                _ => {
                    return Error::invalid(
                        "The upload broke off, and the file that it had reached is unchanged. Send it again.",
                    );
                }
            };
            let is_last = piece.is_none();
            match tokio::time::timeout(STALL_TIMEOUT, pieces.send(piece)).await {
                Ok(Ok(())) if !is_last => {}
                Ok(_) => break,
                Err(_) => return guest::silent(),
            }
        }
        // The guest's answer, good or bad, is due.
        drop(pieces);
        tokio::time::sleep(STALL_TIMEOUT).await;
        guest::silent()
    };
    tokio::select! {
        written = permit.perform(writing, detail) => written,
        error = sent => Err(error),
        reason = ended => Err(reason),
    }
}
