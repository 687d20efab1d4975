//! Takes what a guest says of its screens and writes it down, at a pace that the guest cannot raise.

use std::{collections::HashMap, convert::Infallible, sync::atomic::Ordering, time::Duration};

use futures::FutureExt;
use pols_api::{TerminalId, Timestamp, WindowSize, limits, text::shortened};
use pols_channel::{Connection, proto};
use pols_masking::MaskedStream;
use pols_store as store;
use pols_store::Topic;
use tokio::time::sleep;

use crate::{
    Error, Handle, Result, guest,
    recording::{
        Recordings, cast,
        frames::{Delta, MAGIC, MAX_PICTURE_BYTES, Picture},
        segment::Segment,
    },
};

const FRAME_PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// An honest guest sends far less.
const MAX_BYTES_PER_SECOND: f64 = 8e6;
/// What a terminal's message counts for at least.
const MESSAGE_BYTES: usize = 8 << 10;
/// And one that starts a file, so that a guest cannot make them without end.
const SEGMENT_BYTES: usize = 512 << 10;
const MAX_TRACKS: usize = 256;

struct Track {
    segment: Option<Segment>,
    size: WindowSize,
    output: MaskedStream,
}

pub(crate) struct Recorder<'a> {
    pub recordings: &'a Recordings,
    pub handle: &'a Handle,
}

impl Recorder<'_> {
    /// Records whenever the guest is there, the org wants it and nobody is entering anything in private.
    pub async fn run(&self) -> Infallible {
        let (mut connections, mut lease) = (self.handle.channel.subscribe(), self.handle.watch_lease());
        let mut settings = self.handle.generations.stored.subscribe();
        let (mut desktop, mut tracks) = (None::<Segment>, HashMap::new());
        loop {
            settings.mark_unchanged();
            let enabled = self.is_recorded().await;
            let is_private = lease.borrow_and_update().is_private();
            if (is_private || !enabled)
                && let Some(mut segment) = desktop.take()
            {
                let mut interruption = Vec::new();
                Delta::default().encode(Timestamp::now(), &mut interruption);
                let _ = segment.append(interruption).await;
            }
            let connection = connections.borrow_and_update().clone().filter(|_| enabled && !is_private);
            let recording = async {
                let Some(guest) = &connection else { return std::future::pending().await };
                let frames = async {
                    loop {
                        self.pause_after(self.record_desktop(guest, &mut desktop).await).await;
                    }
                };
                let output = async {
                    loop {
                        self.pause_after(self.record_terminals(guest, &mut tracks).await).await;
                    }
                };
                futures::future::join(frames, output).await.0
            };
            // In this order, so that nothing is written once an entry has become private.
            tokio::select! {
                biased;
                () = lease.wait_for(|lease| lease.is_private() != is_private).map(drop) => {}
                () = self.until_recorded_is(!enabled, &mut settings) => {}
                _ = connections.changed() => {}
                never = recording => return never,
            }
        }
    }

    async fn is_recorded(&self) -> bool {
        loop {
            match store::orgs::recording(&mut self.recordings.store.read(), &self.handle.org).await {
                Ok(settings) => return settings.enabled,
                Err(error) => self.pause_after(Err(error.into())).await,
            }
        }
    }

    async fn until_recorded_is(&self, wanted: bool, generations: &mut tokio::sync::watch::Receiver<u64>) {
        while generations.changed().await.is_ok() && self.is_recorded().await != wanted {}
    }

    /// An agent may stop its sandbox right after a click. This waits until what the click did has been recorded.
    pub async fn record_last_action(&self) {
        const TIME_TO_SHOW: Duration = Duration::from_secs(1);
        let acted_at = self.handle.lease().agent_acted_at();
        if let Some(at) = acted_at {
            tokio::time::sleep_until((at + TIME_TO_SHOW).into()).await;
        }
    }

    async fn pause_after(&self, ended: Result<()>) {
        if let Err(error) = ended {
            tracing::debug!(sandbox = %self.handle.id, "recording stopped: {error:#}");
        }
        sleep(RETRY_PAUSE).await;
    }

    async fn record_desktop(&self, guest: &Connection, open: &mut Option<Segment>) -> Result<()> {
        let mut client = guest.client().max_decoding_message_size(MAX_PICTURE_BYTES);
        let (mut frames, mut picture) =
            (guest::reply(client.record_desktop(proto::Empty {})).await?, Picture::default());
        while let Some(frame) = frames.message().await? {
            let (delta, now) = (Delta::checked(frame).ok_or_else(guest::malformed)?, Timestamp::now());
            picture.apply(&delta).ok_or_else(guest::malformed)?;
            let mut bytes = Vec::new();
            let segment = match open.take().filter(|segment| segment.takes_more(now)) {
                Some(segment) => {
                    delta.encode(now, &mut bytes);
                    segment
                }
                None => {
                    bytes.extend(MAGIC);
                    picture.whole().encode(now, &mut bytes);
                    self.new_segment(now, "desktop.frames").await?
                }
            };
            let pause = FRAME_PAUSE.max(time_for(bytes.len()));
            open.insert(segment).append(bytes).await.inspect_err(|_| *open = None)?;
            sleep(pause).await;
        }
        Ok(())
    }

    async fn record_terminals(
        &self,
        guest: &Connection,
        tracks: &mut HashMap<TerminalId, Track>,
    ) -> Result<()> {
        let mut messages = guest::reply(guest.client().record_terminals(proto::Empty {})).await?;
        while let Some(message) = messages.message().await? {
            let terminal = message.terminal.clone().unwrap_or_default();
            let id: TerminalId = terminal.id.parse().map_err(|_| guest::malformed())?;
            if tracks.len() >= MAX_TRACKS {
                tracks.clear();
            }
            let size = guest::bounded_size(message.size.unwrap_or_default());
            let track = tracks.entry(id.clone()).or_insert(Track {
                segment: None,
                size,
                output: MaskedStream::default(),
            });
            let (now, mut lines) = (Timestamp::now(), String::new());
            let open = track.segment.take().filter(|segment| segment.takes_more(now));
            let is_new = open.is_none();
            let segment = match open {
                Some(segment) => segment,
                None => {
                    lines += &cast::header(&shortened(&terminal.name, limits::LABEL_CHARS), track.size, now);
                    self.new_segment(now, &format!("{id}.cast")).await?
                }
            };
            let mut add = |code, data: &str| lines += &cast::event(segment.started_at, now, code, data);
            if std::mem::replace(&mut track.size, size) != size {
                add("r", &format!("{}x{}", size.cols, size.rows));
            }
            if message.skipped_bytes > 0 {
                track.output = MaskedStream::default();
                add("m", &format!("{} bytes of a flood were left out", message.skipped_bytes));
            }
            let text = track.output.push(&message.text, &self.handle.known_masks(), message.ended);
            if !text.is_empty() {
                add("o", &text);
            }
            let pause = time_for(lines.len().max(if is_new { SEGMENT_BYTES } else { MESSAGE_BYTES }));
            track.segment.insert(segment).append(lines.into()).await.inspect_err(|_| track.segment = None)?;
            if message.ended {
                tracks.remove(&id);
            }
            sleep(pause).await;
        }
        Ok(())
    }

    async fn new_segment(&self, now: Timestamp, suffix: &str) -> Result<Segment> {
        let recordings = self.recordings;
        if !recordings.has_room.load(Ordering::Relaxed) {
            return Err(Error::conflict("the disk has no room for recordings"));
        }
        recordings.store.outbox().wake(Topic::Recordings);
        Segment::create(recordings.folder(&self.handle.org, &self.handle.id), now, suffix).await
    }
}

fn time_for(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / MAX_BYTES_PER_SECOND)
}
