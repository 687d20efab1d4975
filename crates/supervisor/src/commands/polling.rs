//! Finds the ends of commands that no stream of this server carries.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use pols_api::limits;
use pols_channel::proto;
use pols_store as store;
use pols_store::commands::OpenCommand;
use tonic::Code;

use super::{Running, Stream, text::KEPT_BYTES, texts::Texts};
use crate::{Handle, Result, guest};

const POLL_WAIT: Duration = Duration::from_secs(60);
const POLL_PAUSE: Duration = Duration::from_millis(250);
const LAST_POLL_TIMEOUT: Duration = Duration::from_secs(2);

enum Polled {
    Running,
    /// Without an exit, the guest does not know the command: it or the machine has restarted.
    Ended(Option<proto::ExecExit>),
}

impl Handle {
    /// Starts to follow the commands that an earlier server left open.
    pub(crate) async fn adopt_commands(&self) -> Result<()> {
        for running in self.track_stored().await? {
            // Before anything else can poll it.
            self.hide_private_output(&running).await;
            tokio::spawn(self.clone().poll_command(running));
        }
        Ok(())
    }

    /// Before a stop, so that a command which has just ended keeps its exit code and all its output.
    pub(crate) async fn poll_commands_once(&self) {
        let poll = |handle: Self, running: Arc<Running>| async move {
            if let Ok(Polled::Ended(exit @ Some(_))) = handle.poll(&running, Duration::ZERO).await {
                handle.end_command(running, exit).await;
            }
        };
        let polls = self.tracked().into_iter().map(|running| tokio::spawn(poll(self.clone(), running)));
        let _ = tokio::time::timeout(LAST_POLL_TIMEOUT, futures::future::join_all(polls)).await;
    }

    /// For a machine that is not running, or is about to stop.
    pub(crate) async fn cut_off_commands(&self) -> Result<()> {
        self.track_stored().await?;
        let ends: Vec<_> = self
            .tracked()
            .into_iter()
            .map(|running| tokio::spawn(self.clone().end_command(running, None)))
            .collect();
        // On a full disk they cannot be written, and a deletion must still go on.
        let _ = tokio::time::timeout(LAST_POLL_TIMEOUT, futures::future::join_all(ends)).await;
        Ok(())
    }

    pub(super) async fn poll_command(self, running: Arc<Running>) {
        self.hide_private_output(&running).await;
        while !running.has_ended.load(Ordering::Relaxed) {
            match self.poll(&running, POLL_WAIT).await {
                Ok(Polled::Running) => {}
                Ok(Polled::Ended(exit)) => return self.end_command(running, exit).await,
                Err(_) => {
                    if matches!(
                        store::commands::may_be_running(&mut self.store.read(), &running.id).await,
                        Ok(false)
                    ) {
                        return self.end_command(running, None).await;
                    }
                    let _ = self.connection().await;
                    self.hide_private_output(&running).await;
                }
            }
            tokio::time::sleep(POLL_PAUSE).await;
        }
    }

    /// Reads on from where it has got to, skipping all but the end of a flood.
    async fn poll(&self, running: &Running, wait: Duration) -> Result<Polled> {
        let connection = self.channel.borrow().clone().ok_or_else(guest::silent)?;
        let (mut offsets, kept_bytes) = {
            let texts = running.texts.lock();
            let kept_bytes = if texts.keeps_tails { limits::BACKGROUND_STORED_BYTES } else { KEPT_BYTES };
            (texts.tails.each_ref().map(|tail| tail.end_offset), kept_bytes as u64)
        };
        // A second read takes the end of what the first one found.
        for wait in [wait, Duration::ZERO] {
            let [stdout_offset, stderr_offset] = offsets;
            let read = proto::CommandRead {
                id: running.id.to_string(),
                stdout_offset,
                stderr_offset,
                wait_millis: wait.as_millis() as u32,
            };
            let output = match tokio::time::timeout(
                wait + guest::REPLY_TIMEOUT,
                connection.client().read_command(read),
            )
            .await
            {
                Ok(Err(status)) if status.code() == Code::NotFound => return Ok(Polled::Ended(None)),
                reply => reply.map_err(|_| guest::silent())??.into_inner(),
            };
            let state = output.command.ok_or_else(guest::malformed)?;
            running.texts.lock().count_stdin(state.stdin_bytes);
            let mut has_all = true;
            for (stream, piece, total) in [
                (Stream::Stdout, output.stdout, state.stdout_bytes),
                (Stream::Stderr, output.stderr, state.stderr_bytes),
            ] {
                let piece = piece.ok_or_else(guest::malformed)?;
                self.add_output(running, stream, piece.offset, &piece.data);
                let reached = piece.offset.saturating_add(piece.data.len() as u64);
                has_all &= reached >= total;
                offsets[stream as usize] = reached.max(total.saturating_sub(kept_bytes));
            }
            if has_all {
                return Ok(state.exit.map_or(Polled::Running, |exit| Polled::Ended(Some(exit))));
            }
        }
        Ok(Polled::Running)
    }

    /// Output that is read late may have been printed during a private entry which has ended since.
    async fn hide_private_output(&self, running: &Running) {
        let had_entry =
            store::commands::had_private_entry(&mut self.store.read(), &self.id, running.start_id).await;
        running.texts.lock().is_hidden |= had_entry.unwrap_or(true);
    }

    /// Returns those that were not being followed.
    async fn track_stored(&self) -> Result<Vec<Arc<Running>>> {
        let mut rows = store::commands::list_open(&mut self.store.read(), &self.id).await?;
        rows.retain(|row| !self.commands.all.lock().contains_key(&row.start_id));
        let track = |row: OpenCommand| {
            self.track(row.id, row.start_id, Texts::new(row.line.as_deref(), row.on_terminal, row.background))
        };
        Ok(rows.into_iter().map(track).collect())
    }

    fn tracked(&self) -> Vec<Arc<Running>> {
        self.commands.all.lock().values().cloned().collect()
    }
}
