//! Which parts of a viewer's picture are not exact, in square tiles.

use std::ops::Range;
use std::time::Instant;

pub const TILE_PIXELS: u16 = 64;
/// Room for the largest screen that a sandbox can be given. A larger one gets no video.
const MAX_TILES: usize = 4096;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Area {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

impl Area {
    pub(crate) fn bytes(self) -> impl Iterator<Item = u8> {
        [self.x, self.y, self.width, self.height].into_iter().flat_map(u16::to_be_bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tile {
    Exact,
    /// With the time from which it counts as at rest, once a change of it could have been sent.
    Jpeg(Option<Instant>),
    /// The latest frame of video drew it.
    Moving,
    /// An earlier frame drew it.
    Stopped,
}

#[derive(Debug, Default)]
pub struct Tiles {
    pub screen: Area,
    columns: usize,
    /// Row by row.
    pub all: Vec<Tile>,
}

impl Tiles {
    /// Has no tiles if the screen is empty or too large.
    pub fn new(width: u16, height: u16, tile: Tile) -> Self {
        let [columns, rows] = [width, height].map(|side| usize::from(side.div_ceil(TILE_PIXELS)));
        let count = Some(columns * rows).filter(|count| *count <= MAX_TILES).unwrap_or(0);
        Self { screen: Area { x: 0, y: 0, width, height }, columns: columns.max(1), all: vec![tile; count] }
    }

    pub fn holds(&self, area: Area) -> bool {
        let fits = |start: u16, length: u16, side| {
            length > 0 && start.checked_add(length).is_some_and(|end| end <= side)
        };
        !self.all.is_empty()
            && fits(area.x, area.width, self.screen.width)
            && fits(area.y, area.height, self.screen.height)
    }

    /// Those that the area touches.
    pub fn under(&mut self, area: Area) -> impl Iterator<Item = &mut Tile> {
        let span = |start: u16, length: u16| {
            let size = usize::from(TILE_PIXELS);
            usize::from(start) / size..(usize::from(start) + usize::from(length)).div_ceil(size)
        };
        let (columns, rows) = (span(area.x, area.width), span(area.y, area.height));
        let rows = self.all.chunks_mut(self.columns).take(rows.end).skip(rows.start);
        rows.flat_map(move |row| row.iter_mut().take(columns.end).skip(columns.start))
    }

    /// Rectangles that cover the chosen tiles and no others, from the top.
    pub fn areas(&self, is_chosen: impl Fn(Tile) -> bool) -> Vec<Area> {
        let mut areas: Vec<Area> = Vec::new();
        let mut above = 0..0;
        for area_row in self.rows(is_chosen) {
            let columns = |area: &Area| (area.x, area.width);
            if areas[above.clone()].iter().map(columns).eq(area_row.iter().map(columns)) {
                areas[above.clone()]
                    .iter_mut()
                    .zip(area_row)
                    .for_each(|(area, below)| area.height += below.height);
            } else {
                above = areas.len()..areas.len() + area_row.len();
                areas.extend(area_row);
            }
        }
        areas
    }

    /// For each row, its runs of chosen tiles.
    pub fn rows(&self, is_chosen: impl Fn(Tile) -> bool) -> impl Iterator<Item = Vec<Area>> {
        self.all.chunks(self.columns).enumerate().map(move |(row, tiles)| {
            let mut end = 0;
            let runs = tiles.chunk_by(|left, right| is_chosen(*left) == is_chosen(*right));
            let area = |run: &[Tile]| {
                end += run.len();
                is_chosen(run[0]).then(|| self.area_of(end - run.len()..end, row))
            };
            runs.filter_map(area).collect()
        })
    }

    fn area_of(&self, columns: Range<usize>, row: usize) -> Area {
        let edge = |tiles: usize, side: u16| (tiles * usize::from(TILE_PIXELS)).min(side.into()) as u16;
        let (x, y) = (edge(columns.start, self.screen.width), edge(row, self.screen.height));
        Area {
            x,
            y,
            width: edge(columns.end, self.screen.width) - x,
            height: edge(row + 1, self.screen.height) - y,
        }
    }
}
