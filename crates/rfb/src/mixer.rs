//! One viewer's picture, made of video where the screen moves and of the VNC server's updates elsewhere.
//!
//! The mixer asks the server for updates in the viewer's place, and never for what video covers. The viewer's own
//! request after each update only says that it has read that one. What was drawn as video or JPEG is asked for
//! again, without loss, once it rests. That goes a row of tiles at a time, so that new motion never waits behind it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::encodings::{self, CONTINUOUS_UPDATES, COPY_RECT, FENCE, VIDEO};
use crate::server::Passed;
use crate::tiles::{Area, Tile, Tiles};

/// With this much unread, the viewer gets no further update and asks for no further frame.
const WINDOW_BYTES: usize = 256 << 10;
const WINDOW_UPDATES: usize = 24;
const WINDOW_FRAMES: usize = 3;
/// A faster viewer sets the pace. One that falls this far behind it leaves the video until a later keyframe.
const BEHIND_BYTES: usize = 1 << 20;
const BEHIND_FRAMES: usize = 15;
const JPEG_REST: Duration = Duration::from_millis(200);
/// Every viewer gets each keyframe, so one that keeps falling behind asks for them ever more rarely.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);

#[derive(Debug, Clone)]
pub struct VideoFrame {
    /// The part that moves.
    pub area: Area,
    pub is_keyframe: bool,
    pub data: Bytes,
}

/// What a viewer can take next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    Nothing,
    Frame,
    Keyframe,
}

#[derive(Debug)]
struct Unread {
    bytes: usize,
    is_frame: bool,
}

/// What the viewer has yet to read.
struct Backlog {
    frames: usize,
    frame_bytes: usize,
    bytes: usize,
}

#[derive(Debug, Default)]
pub struct Mixer {
    /// The viewer's, once it has asked for video.
    encodings: Option<Vec<i32>>,
    /// Whether the server was last given them without JPEG.
    is_lossless: bool,
    tiles: Tiles,
    /// Updates that the viewer has yet to read, oldest first.
    unread: VecDeque<Unread>,
    /// Frames that wait for the end of the server's message.
    waiting: Vec<VideoFrame>,
    /// Whether the viewer has had every frame since a keyframe.
    can_decode: bool,
    has_fallen_behind: bool,
    pause: Duration,
    paused_until: Option<Instant>,
    /// Whether the server has a request that it has not answered.
    has_asked: bool,
    /// Whether that asks for a row again.
    is_refreshing: bool,
}

impl Mixer {
    pub fn start(&mut self, mut encodings: Vec<i32>, to_server: &mut Vec<u8>) {
        // A copy could take its pixels from where video has drawn. The others would have updates come unasked.
        encodings.retain(|encoding| ![COPY_RECT, FENCE, CONTINUOUS_UPDATES].contains(encoding));
        encodings::write(encodings.iter().copied(), to_server);
        self.encodings = Some(encodings);
        self.is_lossless = false;
        // The viewer asks for the first picture itself.
        self.has_asked = true;
    }

    pub fn note(&mut self, passed: Passed) {
        match passed {
            Passed::Screen { width, height } => {
                // After a change of size, the server sends what is asked for, and knows of no loss before.
                let is_first = self.tiles.screen == Area::default();
                self.tiles = Tiles::new(width, height, if is_first { Tile::Exact } else { Tile::Stopped });
                self.skip_to_keyframe();
            }
            Passed::Jpeg(area) => {
                let from_server = |tile: &&mut Tile| matches!(tile, Tile::Exact | Tile::Jpeg(_));
                self.tiles.under(area).filter(from_server).for_each(|tile| *tile = Tile::Jpeg(None));
            }
            // A server that sends unasked cannot make the list grow.
            Passed::Update { bytes }
                if self.encodings.is_some() && self.unread.len() < 4 * WINDOW_UPDATES =>
            {
                self.unread.push_back(Unread { bytes, is_frame: false });
                self.has_asked = false;
                self.is_refreshing = false;
            }
            Passed::Update { .. } => {}
        }
    }

    /// Says whether the server gets the viewer's request.
    pub fn admit_request(&mut self, message: &[u8]) -> bool {
        match message {
            _ if self.encodings.is_none() => true,
            [3, 0, ..] => {
                self.has_asked = true;
                true
            }
            _ => {
                self.unread.pop_front();
                false
            }
        }
    }

    pub fn take_video(&mut self, frame: Option<VideoFrame>) {
        self.stop_moving();
        let Some(frame) = frame else { return };
        // The server's pictures do not count, or a viewer that is busy with large ones could never join.
        let Backlog { frames, frame_bytes, .. } = self.backlog();
        let may_join = frame.is_keyframe && self.paused_until.is_none() && self.encodings.is_some();
        let is_behind = frames >= BEHIND_FRAMES || frame_bytes >= BEHIND_BYTES;
        self.has_fallen_behind |= is_behind && self.can_decode;
        self.can_decode = (self.can_decode || may_join) && !is_behind && self.tiles.holds(frame.area);
        if self.can_decode {
            self.tiles.under(frame.area).for_each(|tile| *tile = Tile::Moving);
            self.waiting.push(frame);
        }
    }

    pub fn skip_to_keyframe(&mut self) {
        self.stop_moving();
        self.waiting.clear();
        self.can_decode = false;
    }

    pub fn demand(&self) -> Option<Demand> {
        self.encodings.as_ref()?;
        let Backlog { frames, bytes, .. } = self.backlog();
        // The first picture of a motion comes from the server, and may fill the window by itself.
        let is_full = frames >= WINDOW_FRAMES || (bytes >= WINDOW_BYTES && frames > 0);
        Some(match self.can_decode {
            _ if is_full || self.paused_until.is_some() || self.tiles.all.is_empty() => Demand::Nothing,
            true => Demand::Frame,
            false if frames == 0 => Demand::Keyframe,
            false => Demand::Nothing,
        })
    }

    /// Call it only between the server's messages.
    pub fn mix(&mut self, now: Instant, to_viewer: &mut Vec<u8>, to_server: &mut Vec<u8>) {
        if std::mem::take(&mut self.has_fallen_behind) {
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.paused_until = Some(now + self.pause);
        }
        self.paused_until.take_if(|until| *until <= now);
        for frame in self.waiting.drain(..) {
            to_viewer.extend([0, 0, 0, 1].into_iter().chain(frame.area.bytes()).chain(VIDEO.to_be_bytes()));
            to_viewer.extend(
                (frame.data.len() as u32).to_be_bytes().into_iter().chain([frame.is_keyframe.into()]),
            );
            to_viewer.extend_from_slice(&frame.data);
            self.unread.push_back(Unread { bytes: frame.data.len(), is_frame: true });
        }
        if self.may_ask() {
            self.ask(now, to_server);
        }
    }

    pub fn next_mix(&self) -> Option<Instant> {
        let rests_at = |tile: &Tile| if let Tile::Jpeg(at) = tile { *at } else { None };
        let refresh = self.may_ask().then(|| self.tiles.all.iter().filter_map(rests_at).min()).flatten();
        refresh.into_iter().chain(self.paused_until).min()
    }

    fn may_ask(&self) -> bool {
        let has_room = self.unread.len() < WINDOW_UPDATES && self.backlog().bytes < WINDOW_BYTES;
        self.encodings.is_some() && has_room && !self.is_refreshing
    }

    fn ask(&mut self, now: Instant, to_server: &mut Vec<u8>) {
        let rests = |tile| matches!(tile, Tile::Stopped) || matches!(tile, Tile::Jpeg(Some(at)) if at <= now);
        let row = self.tiles.rows(rests).find(|runs| !runs.is_empty()).unwrap_or_default();
        if self.has_asked && row.is_empty() {
            return;
        }
        self.has_asked = true;
        self.is_refreshing = !row.is_empty();
        if std::mem::replace(&mut self.is_lossless, self.is_refreshing) != self.is_refreshing {
            let all = self.encodings.as_deref().unwrap_or_default();
            let chosen = if self.is_lossless { encodings::lossless(all) } else { all.to_vec() };
            encodings::write(chosen.into_iter(), to_server);
        }
        let mut request = |is_incremental: bool, area: Area| {
            to_server.extend([3, is_incremental.into()].into_iter().chain(area.bytes()));
        };
        for area in row {
            self.tiles.under(area).for_each(|tile| *tile = Tile::Exact);
            request(false, area);
        }
        let new_jpegs = self.tiles.all.iter_mut().filter(|tile| **tile == Tile::Jpeg(None));
        new_jpegs.for_each(|tile| *tile = Tile::Jpeg(Some(now + JPEG_REST)));
        let mut areas = self.tiles.areas(|tile| matches!(tile, Tile::Exact | Tile::Jpeg(_)));
        if areas.is_empty() {
            // The pointer's shape and a change of size come only in answer to some request.
            let pixel = Area { x: 0, y: 0, width: 1, height: 1 };
            areas.push(if self.tiles.all.is_empty() { self.tiles.screen } else { pixel });
        }
        areas.into_iter().for_each(|area| request(true, area));
    }

    fn stop_moving(&mut self) {
        self.tiles
            .all
            .iter_mut()
            .filter(|tile| **tile == Tile::Moving)
            .for_each(|tile| *tile = Tile::Stopped);
    }

    fn backlog(&self) -> Backlog {
        let sent = self.unread.iter().filter(|update| update.is_frame).map(|update| update.bytes);
        let frames = sent.chain(self.waiting.iter().map(|frame| frame.data.len()));
        let frame_bytes = frames.clone().sum();
        let pictures = self.unread.iter().filter(|update| !update.is_frame).map(|update| update.bytes);
        Backlog {
            frames: frames.count(),
            frame_bytes,
            bytes: pictures.fold(frame_bytes, usize::saturating_add),
        }
    }
}
