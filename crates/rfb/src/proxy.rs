use std::mem::take;
use std::time::Instant;

use bytes::Bytes;

use crate::client::{self, Kind};
use crate::handshake::{VERSION, WithServer, WithViewer};
use crate::held::{Held, Key};
use crate::mixer::{Demand, Mixer, VideoFrame};
use crate::pixels::PixelSize;
use crate::server::ServerFilter;
use crate::{Error, Result, encodings, field};

/// A viewer should wait to be greeted, but a little eagerness is harmless.
const MAX_EARLY_BYTES: usize = 4 << 10;
/// ClientInit. A zero would disconnect the other viewers.
const SHARE_DESKTOP: u8 = 1;
/// What a proxy sends the server before any message: the version, the security type and ClientInit.
pub const OUTGOING_HANDSHAKE_BYTES: usize = VERSION.len() + 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Pictures only: no input, and no clipboard in either direction.
    View,
    Control,
}

/// What to send after feeding the proxy. Either part may be empty.
#[derive(Debug, Default)]
pub struct Forward {
    pub to_server: Bytes,
    pub to_viewer: Bytes,
    /// `to_server` holds the press of a key or a button.
    pub has_input: bool,
}

/// One viewer's session. After an error, only [`Proxy::release_held`] is of use.
#[derive(Debug)]
pub struct Proxy {
    with_server: WithServer,
    with_viewer: WithViewer,
    unparsed_server: Vec<u8>,
    unparsed_viewer: Vec<u8>,
    to_server: Vec<u8>,
    to_viewer: Vec<u8>,
    has_input: bool,
    takes_input: bool,
    access: Access,
    held: Held,
    /// `None` where the server's stream passes unread.
    filter: Option<ServerFilter>,
    /// `None` where there is no video to offer.
    mixer: Option<Mixer>,
}

impl Proxy {
    /// The server speaks first.
    pub fn new(access: Access) -> Self {
        Self {
            with_server: WithServer::Version,
            with_viewer: WithViewer::Version,
            unparsed_server: Vec::new(),
            unparsed_viewer: Vec::new(),
            to_server: Vec::new(),
            to_viewer: Vec::new(),
            has_input: false,
            takes_input: true,
            access,
            held: Held::default(),
            filter: (access == Access::View).then(|| ServerFilter::new(access)),
            mixer: None,
        }
    }

    /// A viewer that asks for video gets it. Call [`Proxy::mix`] after everything that is fed to this one.
    pub fn with_video(access: Access) -> Self {
        Self { filter: Some(ServerFilter::new(access)), mixer: Some(Mixer::default()), ..Self::new(access) }
    }

    pub fn server_sent(&mut self, data: Bytes) -> Result<Forward> {
        match &mut self.filter {
            _ if self.with_viewer != WithViewer::Done => self.shake_hands_with_server(&data)?,
            None => return Ok(Forward { to_viewer: data, ..Forward::default() }),
            Some(filter) => {
                self.to_viewer.reserve(data.len());
                let mut note = |passed| self.mixer.iter_mut().for_each(|mixer| mixer.note(passed));
                filter.filter(&data, &mut self.to_viewer, &mut note)?;
            }
        }
        Ok(self.take_output())
    }

    pub fn viewer_sent(&mut self, data: &[u8]) -> Result<Forward> {
        self.unparsed_viewer.extend(data);
        if self.with_server == WithServer::Done {
            self.parse_viewer()?;
        } else if self.unparsed_viewer.len() > MAX_EARLY_BYTES {
            return Err(Error::TooLong { what: "greeting", limit_bytes: MAX_EARLY_BYTES });
        }
        Ok(self.take_output())
    }

    /// `None` says that what moved has come to rest, or that the video has ended.
    pub fn video_sent(&mut self, frame: Option<VideoFrame>) {
        self.mixer.iter_mut().for_each(|mixer| mixer.take_video(frame.clone()));
    }

    /// Frames were left out, so the next ones cannot be decoded.
    pub fn video_skipped(&mut self) {
        self.mixer.iter_mut().for_each(Mixer::skip_to_keyframe);
    }

    /// `None` unless the viewer has asked for video.
    pub fn video_demand(&self) -> Option<Demand> {
        self.mixer.as_ref()?.demand()
    }

    /// The frames that wait, and the requests for the rest of the picture.
    pub fn mix(&mut self, now: Instant) -> Forward {
        if let (Some(mixer), Some(filter)) = (&mut self.mixer, &self.filter)
            && filter.is_between_messages()
        {
            mixer.mix(now, &mut self.to_viewer, &mut self.to_server);
        }
        self.take_output()
    }

    /// When to call [`Proxy::mix`] though nothing has been fed.
    pub fn next_mix(&self) -> Option<Instant> {
        self.mixer
            .as_ref()
            .filter(|_| self.filter.as_ref().is_some_and(ServerFilter::is_between_messages))?
            .next_mix()
    }

    /// While this is off, the viewer's keys, pointer and clipboard are dropped.
    pub fn take_input(&mut self, on: bool) {
        self.takes_input = on;
    }

    /// The messages for the server that let go of every key and button that the viewer holds. Send
    /// them when it leaves, for whatever reason, or loses control.
    pub fn release_held(&mut self) -> Bytes {
        // An error may have stranded events here that are already accounted for.
        let mut output = take(&mut self.to_server);
        self.held.release(&mut output);
        output.into()
    }

    fn take_output(&mut self) -> Forward {
        Forward {
            to_server: take(&mut self.to_server).into(),
            to_viewer: take(&mut self.to_viewer).into(),
            has_input: take(&mut self.has_input),
        }
    }

    fn shake_hands_with_server(&mut self, data: &[u8]) -> Result<()> {
        let was_done = self.with_server == WithServer::Done;
        self.unparsed_server.extend(data);
        while let Some(length) = self.with_server.step(&self.unparsed_server, &mut self.to_server)? {
            self.unparsed_server.drain(..length);
        }
        if !was_done && self.with_server == WithServer::Done {
            self.to_viewer.extend(VERSION);
            self.parse_viewer()?;
        }
        Ok(())
    }

    fn parse_viewer(&mut self) -> Result<()> {
        let mut unparsed = take(&mut self.unparsed_viewer);
        let mut parsed = 0;
        while let Some(length) = self.viewer_step(&unparsed[parsed..])? {
            parsed += length;
        }
        unparsed.drain(..parsed);
        self.unparsed_viewer = unparsed;
        Ok(())
    }

    fn viewer_step(&mut self, input: &[u8]) -> Result<Option<usize>> {
        if self.with_viewer != WithViewer::Done {
            let length = self.with_viewer.step(input, &mut self.to_viewer)?;
            if self.with_viewer == WithViewer::Done {
                self.to_server.push(SHARE_DESKTOP);
            }
            return Ok(length);
        }
        let Some((kind, length)) = client::frame(input)? else { return Ok(None) };
        let message = &input[..length];
        if kind == Kind::Encodings {
            self.set_encodings(encodings::parse(message));
        } else if self.admit(kind, message)? {
            self.to_server.extend(message);
            self.has_input |= kind.is_press(message);
        }
        Ok(Some(length))
    }

    fn set_encodings(&mut self, mut asked: Vec<i32>) {
        let wants_video = asked.contains(&encodings::VIDEO);
        asked.retain(|&encoding| encodings::is_allowed(encoding, self.access, self.filter.is_some()));
        match &mut self.mixer {
            Some(mixer) if wants_video => {
                self.filter.iter_mut().for_each(ServerFilter::note_picture_request);
                mixer.start(asked, &mut self.to_server);
            }
            _ => {
                self.mixer = None;
                encodings::write(asked.into_iter(), &mut self.to_server);
            }
        }
    }

    /// Takes note of a whole message, and says whether the server gets it.
    fn admit(&mut self, kind: Kind, message: &[u8]) -> Result<bool> {
        if kind.is_input() && !(self.takes_input && self.access == Access::Control) {
            return Ok(false);
        }
        let word = |offset| field(message, offset).unwrap_or([0; 4]);
        match (kind, &mut self.filter) {
            (Kind::Forbidden, _) => return Ok(false),
            (Kind::PixelFormat, Some(filter)) => {
                filter.set_pixel_size(PixelSize::of(field(message, 4).ok_or(Error::PixelFormat)?)?)?;
            }
            (Kind::UpdateRequest, Some(filter)) => {
                filter.note_picture_request();
                return Ok(self.mixer.as_mut().is_none_or(|mixer| mixer.admit_request(message)));
            }
            (Kind::Key | Kind::QemuKey, _) => {
                let code = if kind == Kind::QemuKey { word(8) } else { [0; 4] };
                return Ok(self.held.key(Key { symbol: word(4), code }, kind.is_press(message)));
            }
            (Kind::Pointer, _) => self.held.pointer(message[1], word(2)),
            _ => {}
        }
        Ok(true)
    }
}
