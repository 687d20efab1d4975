//! The standard streams as exact bytes, and the signals that end the program.

use std::{
    io::{self, ErrorKind, Read, Write},
    thread,
    time::Duration,
};

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::output::ClosedPipe;

#[derive(Debug, Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub async fn write(self, data: Bytes) -> Result<()> {
        tokio::task::spawn_blocking(move || self.write_blocking(&data)).await?
    }

    pub fn write_blocking(self, data: &[u8]) -> Result<()> {
        let written = match self {
            Self::Stdout => write_all(&mut io::stdout().lock(), data),
            Self::Stderr => write_all(&mut io::stderr().lock(), data),
        };
        written.map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => ClosedPipe.into(),
            _ => anyhow::Error::new(error).context("Cannot write the output"),
        })
    }
}

fn write_all(stream: &mut dyn Write, mut data: &[u8]) -> io::Result<()> {
    while !data.is_empty() {
        match retrying(|| stream.write(data))? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => data = &data[written..],
        }
    }
    retrying(|| stream.flush())
}

/// Another program that shares one of our streams may have made it non-blocking.
fn retrying<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match operation() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(5)),
            result => return result,
        }
    }
}

pub type Stdin = mpsc::Receiver<io::Result<Bytes>>;

/// Reads on a thread of its own, which a program that is done need not wait for.
pub fn stdin() -> Stdin {
    let (sender, receiver) = mpsc::channel(2);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let piece = match retrying(|| io::stdin().read(&mut buffer)) {
                Ok(0) => return,
                read => read.map(|count| Bytes::copy_from_slice(&buffer[..count])),
            };
            let failed = piece.is_err();
            if sender.blocking_send(piece).is_err() || failed {
                return;
            }
        }
    });
    receiver
}

/// From this call on, the signals that would end the program resolve the future instead, with the exit code
/// that a shell would have reported.
#[cfg(unix)]
pub fn termination() -> Result<impl Future<Output = i32>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut arrivals = Vec::new();
    for kind in [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()] {
        let mut signal = signal(kind)?;
        arrivals.push(Box::pin(async move {
            signal.recv().await;
            128 + kind.as_raw_value()
        }));
    }
    Ok(async { futures::future::select_all(arrivals).await.0 })
}

#[cfg(windows)]
pub fn termination() -> Result<impl Future<Output = i32>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        130
    })
}
