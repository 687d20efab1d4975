use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::file_read_output::Output;
use pols_channel::proto::{FileInfo, FileRead, FileReadOutput};
use rustix::fs::OFlags;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use super::scope::{Scope, require_regular};
use crate::error::{Context, Result};
use crate::machine::Machine;

pub async fn read(machine: &Machine, request: FileRead) -> Result<mpsc::Receiver<Result<FileReadOutput>>> {
    let FileRead { file, offset, max_bytes } = request;
    send_from(Scope::for_reading(machine, file)?, move |scope, send| {
        let (info, mut content) = open(scope, offset, max_bytes).cannot_on("read", &scope.path)?;
        let mut next = Output::Info(info);
        while send(next) {
            let mut data = Vec::with_capacity(CHUNK_BYTES);
            next = match content.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut data) {
                Ok(0) => break,
                Ok(_) => Output::Data(data.into()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(Status::invalid_argument(
                        "this file of the kernel's has no end, so it cannot be read whole",
                    ));
                }
                Err(error) => return Err(error).cannot_on("read", &scope.path),
            };
        }
        Ok(())
    })
    .await
}

/// Streams what `work` sends; `send` returns false once nobody reads. A failure before the first message
/// fails the call itself.
pub async fn send_from(
    scope: Scope,
    work: impl FnOnce(&Scope, &mut dyn FnMut(Output) -> bool) -> Result<()> + Send + 'static,
) -> Result<mpsc::Receiver<Result<FileReadOutput>>> {
    let (messages, receiver) = mpsc::channel(2);
    let (began, has_begun) = oneshot::channel();
    let sending = scope.run(move |scope| {
        let mut began = Some(began);
        let outcome = work(scope, &mut |output| {
            began.take().map(|began| began.send(()));
            messages.blocking_send(Ok(FileReadOutput { output: Some(output) })).is_ok()
        });
        match outcome {
            Err(failure) if began.is_none() => _ = messages.blocking_send(Err(failure)),
            outcome => outcome?,
        }
        Ok(())
    });
    tokio::select! {
        Ok(()) = has_begun => {}
        finished = sending => finished?,
    }
    Ok(receiver)
}

fn open(scope: &Scope, offset: u64, max_bytes: Option<u64>) -> io::Result<(FileInfo, Take<File>)> {
    // Merely opening a device or a FIFO has effects, so look first. Look again in case it was swapped.
    require_regular(&scope.open(&scope.path, OFlags::PATH)?.metadata()?)?;
    let mut file = scope.open(&scope.path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    require_regular(&file.metadata()?)?;
    let info = scope.describe(&file, &scope.path)?;
    let rest = if info.size_bytes == 0 { u64::MAX } else { info.size_bytes.saturating_sub(offset) };
    if offset > 0 && rest > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    Ok((info, file.take(rest.min(max_bytes.unwrap_or(u64::MAX)))))
}
