//! Which part of the screen moves, and whether enough does for video to pay.

use std::time::{Duration, Instant};

use pols_channel::proto::Area;

use crate::computer::changes::PIXEL_BYTES;

const TILE: usize = pols_rfb::TILE_PIXELS as usize;
/// Less than this is sent exactly, and as cheaply, by the VNC server.
const MIN_TILES: usize = 24;
pub const MIN_PIXELS: usize = MIN_TILES * TILE * TILE / 2;
/// What has not changed for this long is at rest.
const REST: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Default)]
struct Tile {
    changed_at: Option<Instant>,
    moves_until: Option<Instant>,
}

pub struct Motion {
    width: usize,
    height: usize,
    tiles: Vec<Tile>,
    looked_at: Option<Instant>,
    rests_at: Option<Instant>,
}

impl Motion {
    pub fn new(width: u16, height: u16) -> Self {
        let (width, height) = (usize::from(width), usize::from(height));
        let tiles = vec![Tile::default(); width.div_ceil(TILE) * height.div_ceil(TILE)];
        Self { width, height, tiles, looked_at: None, rests_at: None }
    }

    /// `None` while no video is wanted.
    pub fn rests_at(&self) -> Option<Instant> {
        self.rests_at
    }

    /// Says whether the video ends now.
    pub fn comes_to_rest(&mut self, now: Instant) -> bool {
        self.rests_at.take_if(|at| *at <= now).is_some()
    }

    /// The area to send, if any. A tile moves when it changes twice in a row, so a single change is never video.
    pub fn look(&mut self, before: &[u8], pixels: &[u8], now: Instant) -> Option<Area> {
        // For a slow viewer, one look can be long after the last.
        let last_look = self.looked_at.replace(now).filter(|_| self.rests_at.is_some());
        let changed = self.changed_tiles(before, pixels);
        let mut moved = 0;
        for (tile, _) in self.tiles.iter_mut().zip(&changed).filter(|(_, changed)| **changed) {
            if tile.changed_at.replace(now).is_some_and(|at| now - at < REST || Some(at) == last_look) {
                tile.moves_until = Some(now + REST);
                moved += 1;
            }
        }
        if moved >= MIN_TILES {
            self.rests_at = Some(now + REST);
        }
        self.area(now).filter(|_| changed.contains(&true) && self.rests_at.is_some_and(|at| at > now))
    }

    fn changed_tiles(&self, before: &[u8], pixels: &[u8]) -> Vec<bool> {
        let (columns, row_bytes) = (self.width.div_ceil(TILE), self.width * PIXEL_BYTES);
        let mut changed = vec![false; self.tiles.len()];
        for (y, (old, new)) in before.chunks(row_bytes).zip(pixels.chunks(row_bytes)).enumerate() {
            if old != new {
                let pieces = old.chunks(TILE * PIXEL_BYTES).zip(new.chunks(TILE * PIXEL_BYTES));
                for (changed, (old, new)) in changed[y / TILE * columns..].iter_mut().zip(pieces) {
                    *changed = *changed || old != new;
                }
            }
        }
        changed
    }

    fn area(&self, now: Instant) -> Option<Area> {
        let columns = self.width.div_ceil(TILE);
        let moving =
            (0..self.tiles.len()).filter(|&at| self.tiles[at].moves_until.is_some_and(|until| until > now));
        let (xs, ys) = (moving.clone().map(|at| at % columns * TILE), moving.map(|at| at / columns * TILE));
        let (x, y) = (xs.clone().min()?, ys.clone().min()?);
        // The last row or column of a screen of an odd size is not in its video.
        let (right, bottom) = (self.width.min(xs.max()? + TILE) & !1, self.height.min(ys.max()? + TILE) & !1);
        let area = Area { x: x as u32, y: y as u32, width: (right - x) as u32, height: (bottom - y) as u32 };
        Some(area).filter(|area| area.width > 0 && area.height > 0)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    const WIDTH: usize = 1001;
    const HEIGHT: usize = 600;

    struct Desktop {
        pixels: Vec<u8>,
        motion: Motion,
        now: Instant,
    }

    impl Desktop {
        fn new() -> Self {
            let motion = Motion::new(WIDTH as u16, HEIGHT as u16);
            Self { pixels: vec![0; WIDTH * HEIGHT * PIXEL_BYTES], motion, now: Instant::now() }
        }

        fn draw(&mut self, after_millis: u64, xs: Range<usize>, ys: Range<usize>) -> Option<[u32; 4]> {
            let before = self.pixels.clone();
            for y in ys {
                xs.clone().for_each(|x| self.pixels[(y * WIDTH + x) * PIXEL_BYTES] += 1);
            }
            self.now += Duration::from_millis(after_millis);
            let area = self.motion.look(&before, &self.pixels, self.now)?;
            Some([area.x, area.y, area.width, area.height])
        }
    }

    #[test]
    fn neither_single_changes_nor_a_small_animation_are_video() {
        let mut desktop = Desktop::new();
        assert!((0..4).all(|_| desktop.draw(500, 0..WIDTH, 0..HEIGHT).is_none()));
        assert!((0..9).all(|_| desktop.draw(30, 10..150, 10..150).is_none()));
    }

    #[test]
    fn video_covers_what_moves_until_it_rests() {
        let mut desktop = Desktop::new();
        desktop.draw(30, 0..WIDTH, 0..HEIGHT);
        assert_eq!(desktop.draw(30, 0..WIDTH, 0..HEIGHT), Some([0, 0, 1000, 600]));
        let areas = Vec::from_iter((0..8).map(|_| desktop.draw(30, 500..WIDTH, 300..HEIGHT)));
        assert_eq!((areas[0], areas[7]), (Some([0, 0, 1000, 600]), Some([448, 256, 552, 344])));
        assert_eq!(desktop.draw(900, 500..WIDTH, 300..HEIGHT), areas[7], "a slow viewer keeps its video");
        assert_eq!(desktop.draw(30, 0..0, 0..0), None);
        assert!(!desktop.motion.comes_to_rest(desktop.now));
        assert!(desktop.motion.comes_to_rest(desktop.now + REST));
    }
}
