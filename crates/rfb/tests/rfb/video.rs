use std::time::{Duration, Instant};

use pols_rfb::{Access, Area, Demand, Proxy, VideoFrame};
use proptest::prelude::*;

use crate::support::*;

const TIGHT: i32 = 7;
const QUALITY: i32 = -26;
const VIDEO: i32 = i32::from_be_bytes(*b"pols");
const MIDDLE: Area = Area { x: 640, y: 128, width: 640, height: 128 };
const SCREEN: [u16; 4] = [0, 0, 1920, 1080];

fn encodings(all: &[i32]) -> Vec<u8> {
    [2, 0, 0, all.len() as u8].into_iter().chain(all.iter().flat_map(|one| one.to_be_bytes())).collect()
}

fn request(is_incremental: bool, area: [u16; 4]) -> Vec<u8> {
    [3, is_incremental.into()].into_iter().chain(area.into_iter().flat_map(u16::to_be_bytes)).collect()
}

/// Of one Tight rectangle, as a JPEG or as a fill.
fn update(area: [u16; 4], is_jpeg: bool) -> Vec<u8> {
    let body = if is_jpeg { [0x90, 2, 0xff, 0xd8] } else { [0x80, 1, 2, 3] };
    [0, 0, 0, 1]
        .into_iter()
        .chain(area.into_iter().flat_map(u16::to_be_bytes))
        .chain([0, 0, 0, 7])
        .chain(body)
        .collect()
}

struct Session {
    proxy: Proxy,
    now: Instant,
    to_server: Vec<u8>,
    to_viewer: Vec<u8>,
}

impl Session {
    /// The viewer has read its first picture, and the next is asked for.
    fn new(access: Access) -> Self {
        let proxy = after_handshake(Proxy::with_video(access));
        let mut session = Self { proxy, now: Instant::now(), to_server: Vec::new(), to_viewer: Vec::new() };
        session
            .viewer(&[encodings(&[1, VIDEO, TIGHT, QUALITY, -312, -313]), request(false, SCREEN)].concat());
        assert_eq!(session.asked(), [encodings(&[TIGHT, QUALITY]), request(false, SCREEN)].concat());
        session.answer(false);
        assert_eq!(session.asked(), request(true, SCREEN));
        session.to_viewer.clear();
        session
    }

    fn mix(&mut self, first: pols_rfb::Forward) {
        for forward in [first, self.proxy.mix(self.now)] {
            self.to_server.extend(forward.to_server);
            self.to_viewer.extend(forward.to_viewer);
        }
    }

    fn viewer(&mut self, data: &[u8]) {
        let forward = self.proxy.viewer_sent(data).unwrap();
        self.mix(forward);
    }

    fn server(&mut self, data: &[u8]) {
        let forward = self.proxy.server_sent(data.to_vec().into()).unwrap();
        self.mix(forward);
    }

    /// An update of the first pixel, which the viewer reads.
    fn answer(&mut self, is_jpeg: bool) {
        self.server(&update([0, 0, 1, 1], is_jpeg));
        self.viewer(&UPDATE_REQUEST);
    }

    /// Says whether the viewer got it.
    fn frame(&mut self, area: Area, is_keyframe: bool) -> bool {
        let before = self.to_viewer.len();
        self.proxy.video_sent(Some(VideoFrame { area, is_keyframe, data: b"frame"[..].into() }));
        self.mix(Default::default());
        self.to_viewer.len() > before
    }

    fn wait(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.mix(Default::default());
    }

    fn asked(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.to_server)
    }
}

#[test]
fn the_server_is_asked_around_the_video_and_then_for_each_row_of_it_without_loss() {
    let mut session = Session::new(Access::Control);
    assert_eq!(session.proxy.video_demand(), Some(Demand::Keyframe));
    assert!(!session.frame(MIDDLE, false) && session.frame(MIDDLE, true));
    assert_eq!(session.to_viewer, b"\0\0\0\x01\x02\x80\0\x80\x02\x80\0\x80pols\0\0\0\x05\x01frame");
    session.answer(false);
    let around = [[0, 0, 1920, 128], [0, 128, 640, 128], [1280, 128, 640, 128], [0, 256, 1920, 824]];
    assert_eq!(session.asked(), around.map(|area| request(true, area)).concat());

    session.proxy.video_sent(None);
    session.wait(0);
    assert!(
        session.asked().starts_with(&[encodings(&[TIGHT]), request(false, [640, 128, 640, 64])].concat())
    );
    session.answer(false);
    assert_eq!(session.asked(), [request(false, [640, 192, 640, 64]), request(true, SCREEN)].concat());
    session.answer(false);
    assert_eq!(session.asked(), [encodings(&[TIGHT, QUALITY]), request(true, SCREEN)].concat());
    assert_eq!(session.proxy.next_mix(), None);
}

#[test]
fn a_jpeg_is_asked_for_again_once_it_rests() {
    let mut session = Session::new(Access::View);
    session.answer(true);
    session.wait(199);
    assert_eq!(session.asked(), request(true, SCREEN));
    assert_eq!(session.proxy.next_mix(), Some(session.now + Duration::from_millis(1)));
    session.wait(1);
    assert_eq!(
        session.asked(),
        [encodings(&[TIGHT]), request(false, [0, 0, 64, 64]), request(true, SCREEN)].concat()
    );
}

#[test]
fn what_rests_is_asked_for_as_zrle_where_the_viewer_reads_that() {
    let (mut session, zrle) = (Session::new(Access::View), 16);
    session.viewer(&encodings(&[VIDEO, TIGHT, zrle, QUALITY]));
    session.answer(true);
    session.asked();
    session.wait(200);
    assert!(session.asked().starts_with(&encodings(&[zrle, -250, TIGHT])));
}

#[test]
fn a_viewer_that_falls_behind_waits_ever_longer_for_a_keyframe() {
    let mut session = Session::new(Access::View);
    for pause_millis in [1000, 2000] {
        assert!(session.frame(MIDDLE, true));
        let unread = 1 + (0..100).filter(|_| session.frame(MIDDLE, false)).count();
        assert_eq!(unread, 15);
        (0..unread).for_each(|_| session.viewer(&UPDATE_REQUEST));
        session.wait(pause_millis - 1);
        assert_eq!(session.proxy.video_demand(), Some(Demand::Nothing));
        assert!(!session.frame(MIDDLE, true));
        session.wait(1);
        assert_eq!(session.proxy.video_demand(), Some(Demand::Keyframe));
    }
}

#[test]
fn a_viewer_that_is_still_reading_a_large_picture_joins_the_video() {
    let mut session = Session::new(Access::View);
    let raw = [0, 1, 0, 0, 1920, 1080, 0, 0].map(u16::to_be_bytes);
    session.server(&[raw.as_flattened(), &vec![0; 1920 * 1080 * 4]].concat());
    assert_eq!(session.proxy.video_demand(), Some(Demand::Keyframe));
    assert!(session.frame(MIDDLE, true) && session.frame(MIDDLE, false));
    assert_eq!(session.proxy.video_demand(), Some(Demand::Nothing));
}

#[test]
fn a_frame_outside_the_screen_is_not_sent() {
    for area in [Area { x: 1920, ..MIDDLE }, Area { height: u16::MAX, ..MIDDLE }, Area::default()] {
        assert!(!Session::new(Access::View).frame(area, true), "{area:?}");
    }
}

#[test]
fn only_a_viewer_that_asks_for_video_where_there_is_some_gets_it() {
    let mut plain = session(Access::Control);
    assert_eq!(plain.viewer_sent(&encodings(&[VIDEO, TIGHT])).unwrap().to_server, encodings(&[TIGHT]));
    let mut unasked = after_handshake(Proxy::with_video(Access::Control));
    let asked = [encodings(&[1, TIGHT, -313]), UPDATE_REQUEST.into()].concat();
    assert_eq!(unasked.viewer_sent(&asked).unwrap().to_server, asked);
    assert_eq!((plain.video_demand(), unasked.video_demand()), (None, None));
}

#[test]
fn a_watcher_of_video_sends_no_input_and_gets_no_clipboard() {
    let clipboard = b"\x03\0\0\0\0\0\0\x06secret";
    for (access, passes) in [(Access::View, false), (Access::Control, true)] {
        let mut session = Session::new(access);
        session.viewer(&[4, 1, 0, 0, 0, 0, 0, b'a']);
        session.server(clipboard);
        assert_eq!([session.asked().is_empty(), session.to_viewer.is_empty()], [!passes; 2]);
    }
    // The mixer may ask for pictures before the viewer has.
    let mut proxy = after_handshake(Proxy::with_video(Access::View));
    assert!(proxy.viewer_sent(&[encodings(&[VIDEO]), set_pixel_format(RGB565)].concat()).is_err());
}

proptest! {
    #[test]
    fn a_frame_never_splits_a_message_of_the_server(cut in 1..20usize) {
        let (mut session, message) = (Session::new(Access::Control), update(SCREEN, true));
        session.server(&message[..cut]);
        prop_assert!(!session.frame(MIDDLE, true));
        session.server(&message[cut..]);
        prop_assert!(session.to_viewer.starts_with(&message) && session.to_viewer.ends_with(b"frame"));
    }

    #[test]
    fn no_size_or_area_from_a_guest_breaks_the_mixer(size: [u16; 2], [x, y, width, height]: [u16; 4]) {
        let mut session = Session::new(Access::View);
        let resize = [0, 1, 0, 0, size[0], size[1], 0xffff, -223_i16 as u16].map(u16::to_be_bytes);
        session.server(resize.as_flattened());
        session.server(&update([x, y, width, height], true));
        let fits = u32::from(x) + u32::from(width) <= size[0].into() && u32::from(y) + u32::from(height) <= size[1].into();
        let is_sent = session.frame(Area { x, y, width, height }, true);
        prop_assert!(fits || !is_sent);
        prop_assert!(session.asked().len() < 100_000);
    }
}
