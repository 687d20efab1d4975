//! Video of what moves on the desktop. A frame is made only when the host asks for one.

mod capture;
mod encoder;
mod motion;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use capture::Capture;
use encoder::Encoder;
use motion::Motion;
use pols_channel::proto::{VideoFrame, VideoRequest};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use x11rb::protocol::xproto::ConnectionExt as _;

use super::damage::Damage;
use super::display::{self, Display};
use crate::error::Result;
use crate::machine::{Machine, VNC_SOCKET};

const FRAME_INTERVAL: Duration = Duration::from_millis(33);
/// After this long without motion, the encoder and the pictures give their memory back.
const IDLE: Duration = Duration::from_secs(60);

pub fn has_video_encoder(machine: &Machine) -> bool {
    machine.path(encoder::FFMPEG).exists()
}

pub fn stream_video(
    machine: Arc<Machine>,
    mut input: Streaming<VideoRequest>,
) -> mpsc::Receiver<Result<VideoFrame>> {
    let ((frames, receiver), (ask, mut requests)) = (mpsc::channel(1), mpsc::channel::<VideoRequest>(1));
    let answers = frames.clone();
    let answer = move |display: &Display| {
        let mut video =
            Video { display, damage: Damage::watch(display)?, pipeline: None, looked_at: Instant::now() };
        while let Some(request) = requests.blocking_recv()
            && answers.blocking_send(Ok(video.next(request.keyframe)?)).is_ok()
        {}
        Ok(())
    };
    tokio::spawn(async move {
        let streaming = async {
            if !machine.path(VNC_SOCKET).exists() {
                return Err(Status::unavailable("the desktop is not running"));
            }
            display::run(&machine, &Arc::default(), answer).await
        };
        let asking = async move {
            while let Ok(Some(request)) = input.message().await {
                let _ = ask.send(request).await;
            }
        };
        tokio::select! {
            Err(status) = streaming => drop(frames.send(Err(status)).await),
            () = asking => {}
            () = frames.closed() => {}
        }
    });
    receiver
}

struct Video<'a> {
    display: &'a Display,
    damage: Damage<'a>,
    pipeline: Option<Pipeline<'a>>,
    looked_at: Instant,
}

struct Pipeline<'a> {
    capture: Capture<'a>,
    motion: Motion,
    encoder: Option<Encoder>,
}

impl Video<'_> {
    fn next(&mut self, keyframe: bool) -> anyhow::Result<VideoFrame> {
        /// How often a screen at rest checks that anybody still watches.
        const CHECK: Duration = Duration::from_secs(1);
        loop {
            ensure!(!self.display.is_abandoned(), "nobody watches it");
            std::thread::sleep(FRAME_INTERVAL.saturating_sub(self.looked_at.elapsed()));
            let rests_at = self.pipeline.as_ref().and_then(|pipeline| pipeline.motion.rests_at());
            let drawn = self.damage.next(Some(rests_at.unwrap_or(Instant::now() + CHECK)))?;
            let pixels: usize =
                drawn.iter().map(|area| usize::from(area.width) * usize::from(area.height)).sum();
            if pixels >= if rests_at.is_some() { 1 } else { motion::MIN_PIXELS } {
                self.looked_at = Instant::now();
                if let Some(frame) = self.look(keyframe)? {
                    return Ok(frame);
                }
            } else if pixels > 0 {
                // A program that scrolls by many small steps adds up to enough by then.
                std::thread::sleep(FRAME_INTERVAL);
            }
            let has_ended = self.pipeline.as_mut().is_none_or(|pipeline| {
                pipeline.motion.comes_to_rest(Instant::now()) || pipeline.motion.rests_at().is_none()
            });
            if rests_at.is_some() && has_ended {
                return Ok(VideoFrame::default());
            }
            self.pipeline.take_if(|_| self.looked_at.elapsed() > IDLE);
        }
    }

    fn look(&mut self, keyframe: bool) -> anyhow::Result<Option<VideoFrame>> {
        let screen = self.display.x.get_geometry(self.display.root)?.reply()?;
        let size = (screen.width, screen.height);
        let pipeline = match self.pipeline.take().filter(|pipeline| pipeline.capture.size == size) {
            Some(pipeline) => pipeline,
            None => Pipeline {
                capture: Capture::new(self.display, size)?,
                motion: Motion::new(size.0, size.1),
                encoder: None,
            },
        };
        let Pipeline { capture, motion, encoder } = self.pipeline.insert(pipeline);
        capture.take()?;
        let Some(area) = motion.look(&capture.before, &capture.pixels, self.looked_at) else {
            return Ok(None);
        };
        let encoder = match encoder {
            Some(encoder) => encoder,
            None => encoder.insert(Encoder::start(size.0, size.1)?),
        };
        Ok(Some(VideoFrame { data: encoder.encode(&capture.pixels, keyframe)?.into(), area: Some(area) }))
    }
}
