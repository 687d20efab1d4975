//! The one video of a desktop, which all its viewers share.
//!
//! The guest makes a frame only when it is asked, and it is asked as soon as any viewer has room. So the fastest
//! viewer sets the pace, and nothing is encoded for a hidden tab. No frame is kept for a later viewer.

mod frame;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use pols_channel::proto;
use pols_rfb::{Demand, VideoFrame};
use tokio::{
    sync::{broadcast, mpsc, watch},
    time::{sleep, sleep_until},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use crate::{Handle, Result, guest};

const QUEUED_FRAMES: usize = 16;
const FRAME_BYTES: usize = 2 << 20;
/// Bounds what a guest that answers at once can cost.
const SHORTEST_FRAME: Duration = Duration::from_millis(16);
/// A keyframe is large, and every viewer gets it.
const KEYFRAME_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Answer {
    asked_at: Instant,
    frame: Option<VideoFrame>,
}

/// What viewers have asked for since the last answer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Wanted {
    frame: bool,
    keyframe: bool,
}

#[derive(Clone)]
struct Channels {
    wanted: watch::Sender<Wanted>,
    answers: broadcast::Sender<Answer>,
}

/// Lasts as long as any subscription.
pub(crate) struct Stream {
    channels: Channels,
    _task: AbortOnDropHandle<()>,
}

pub enum VideoEvent {
    Frame(VideoFrame),
    /// Nothing moves any more.
    Rest,
    /// Frames were left out.
    Gap,
}

/// One viewer's share.
pub struct Video {
    handle: Handle,
    /// From its first demand on.
    subscription: Option<Subscription>,
}

struct Subscription {
    stream: Arc<Stream>,
    answers: broadcast::Receiver<Answer>,
    since: Instant,
}

impl Handle {
    /// `None` where the sandbox has no encoder.
    pub fn video(&self) -> Option<Video> {
        self.report().has_video_encoder.then(|| Video { handle: self.clone(), subscription: None })
    }
}

impl Video {
    /// It holds until the next event.
    pub fn ask(&mut self, demand: Demand) {
        let subscription = self.subscription.get_or_insert_with(|| subscribe(&self.handle));
        subscription.stream.channels.wanted.send_if_modified(|wanted| {
            let before = *wanted;
            wanted.frame |= demand == Demand::Frame;
            wanted.keyframe |= demand == Demand::Keyframe;
            *wanted != before
        });
    }

    /// Cancelling it loses nothing.
    pub async fn next(&mut self) -> VideoEvent {
        let Some(subscription) = &mut self.subscription else { return std::future::pending().await };
        match subscription.answers.recv().await {
            // An earlier one could show a time at which this viewer had no right to watch, such as a private entry.
            Ok(answer) if answer.asked_at >= subscription.since => {
                answer.frame.map_or(VideoEvent::Rest, VideoEvent::Frame)
            }
            _ => VideoEvent::Gap,
        }
    }
}

fn subscribe(handle: &Handle) -> Subscription {
    let (mut shared, since) = (handle.video.lock(), Instant::now());
    let stream = shared.upgrade().unwrap_or_else(|| {
        let channels =
            Channels { wanted: watch::Sender::default(), answers: broadcast::Sender::new(QUEUED_FRAMES) };
        let task = tokio::spawn(keep_streaming(handle.clone(), channels.clone()));
        Arc::new(Stream { channels, _task: AbortOnDropHandle::new(task) })
    });
    *shared = Arc::downgrade(&stream);
    Subscription { answers: stream.channels.answers.subscribe(), stream, since }
}

async fn keep_streaming(handle: Handle, channels: Channels) {
    loop {
        if let Err(error) = stream(&handle, &channels).await {
            tracing::debug!(sandbox = %handle.id, "its video stopped: {error:#}");
        }
        // Viewers go on with the VNC server's pictures.
        channels.answer(Instant::now(), None);
        sleep(RETRY_PAUSE).await;
    }
}

async fn stream(handle: &Handle, channels: &Channels) -> Result<()> {
    let mut client = handle.connection().await?.client().max_decoding_message_size(FRAME_BYTES);
    let (requests, queued) = mpsc::channel(1);
    let mut frames = guest::reply(client.stream_desktop(ReceiverStream::new(queued))).await?;
    let mut next_keyframe = Instant::now();
    loop {
        let keyframe = channels.next_request(next_keyframe).await;
        let asked_at = Instant::now();
        requests.send(proto::VideoRequest { keyframe }).await.map_err(|_| guest::lost())?;
        let frame = frames.message().await?.ok_or_else(guest::lost)?;
        let frame = (!frame.data.is_empty())
            .then(|| frame::checked(frame).ok_or_else(guest::malformed))
            .transpose()?;
        if frame.as_ref().is_some_and(|frame| frame.is_keyframe) {
            next_keyframe = Instant::now() + KEYFRAME_INTERVAL;
        }
        channels.answer(asked_at, frame);
        sleep_until((asked_at + SHORTEST_FRAME).into()).await;
    }
}

impl Channels {
    /// Says whether it is for a keyframe.
    async fn next_request(&self, next_keyframe: Instant) -> bool {
        let until =
            async |is_wanted: fn(&Wanted) -> bool| drop(self.wanted.subscribe().wait_for(is_wanted).await);
        let keyframe = async {
            sleep_until(next_keyframe.into()).await;
            until(|wanted| wanted.keyframe).await;
        };
        tokio::select! {
            () = keyframe => {}
            () = until(|wanted| wanted.frame) => {}
        }
        self.wanted.borrow().keyframe && Instant::now() >= next_keyframe
    }

    fn answer(&self, asked_at: Instant, frame: Option<VideoFrame>) {
        self.wanted.send_replace(Wanted::default());
        let _ = self.answers.send(Answer { asked_at, frame });
    }
}
