//! Between a caller's positions, which may be those of a scaled picture, and the desktop's.

use pols_api::{Point, ScreenSize};
use pols_channel::proto::{self, PictureSize};

use crate::{Error, Result};

/// Models shrink a larger picture by themselves, and then answer in its pixels.
const MODEL_LONG_SIDE: u32 = 1366;
const MODEL_SHORT_SIDE: u32 = 800;
const THOUSANDTHS: PictureSize = PictureSize { width: 1000, height: 1000 };

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scale {
    None,
    /// Pictures have this size, and positions are their pixels.
    To(ScreenSize),
    /// The same, with a size that every model takes as it is.
    ForModel,
    /// Such pictures, and positions from 0 to 999 either way.
    Thousandths,
}

pub(super) struct Mapping {
    pub screen: PictureSize,
    positions: PictureSize,
    pub picture: PictureSize,
}

impl Mapping {
    /// `None` for a screen that X cannot have.
    pub fn new(screen: PictureSize, scale: Scale) -> Option<Self> {
        let (long, short) = (screen.width.max(screen.height), screen.width.min(screen.height));
        if short == 0 || long > u16::MAX.into() {
            return None;
        }
        let picture = match scale {
            Scale::None => screen,
            Scale::To(ScreenSize { width, height }) => PictureSize { width, height },
            Scale::ForModel | Scale::Thousandths => {
                let bounds = if screen.width == long {
                    [MODEL_LONG_SIDE, MODEL_SHORT_SIDE]
                } else {
                    [MODEL_SHORT_SIDE, MODEL_LONG_SIDE]
                };
                fitted(
                    screen,
                    PictureSize { width: bounds[0].min(screen.width), height: bounds[1].min(screen.height) },
                )
            }
        };
        Some(Self {
            screen,
            picture,
            positions: if scale == Scale::Thousandths { THOUSANDTHS } else { picture },
        })
    }

    /// Passes positions on as they are, for the guest to check.
    pub fn left_to_guest() -> Self {
        let any = PictureSize { width: u32::MAX, height: u32::MAX };
        Self { screen: any, positions: any, picture: any }
    }

    /// The middle of what the caller's pixel covers.
    pub fn to_desktop(&self, x: u32, y: u32) -> Result<proto::Point> {
        let PictureSize { width, height } = self.positions;
        if x >= width || y >= height {
            return Err(Error::invalid(format!("({x}, {y}) is outside {}.", self.described())));
        }
        Ok(proto::Point { x: middle(x, width, self.screen.width), y: middle(y, height, self.screen.height) })
    }

    pub fn to_caller(&self, proto::Point { x, y }: proto::Point) -> Point {
        let Self { screen, positions, .. } = self;
        let back = |at: u32, from: u32, to| middle(at.min(from - 1), from, to);
        Point { x: back(x, screen.width, positions.width), y: back(y, screen.height, positions.height) }
    }

    pub fn area(&self, x: u32, y: u32, width: u32, height: u32) -> Result<proto::Area> {
        let side = |start: u32, length: u32, from: u32, to: u32| {
            let end = start.checked_add(length).filter(|end| length > 0 && *end <= from)?;
            Some((start * to / from, (end * to).div_ceil(from) - start * to / from))
        };
        let across = side(x, width, self.positions.width, self.screen.width);
        match across.zip(side(y, height, self.positions.height, self.screen.height)) {
            Some(((x, width), (y, height))) => Ok(proto::Area { x, y, width, height }),
            None => Err(Error::invalid(format!(
                "An area of {width}x{height} at ({x}, {y}) is empty, or not within {}.",
                self.described()
            ))),
        }
    }

    fn described(&self) -> String {
        let what = if self.positions == self.screen { "desktop" } else { "scaled screen" };
        format!(
            "the {what}, which is {}x{} and starts at (0, 0)",
            self.positions.width, self.positions.height
        )
    }
}

/// As large as `bounds` allow, in the same shape.
pub(super) fn fitted(size: PictureSize, bounds: PictureSize) -> PictureSize {
    let factor = |bound: u32, side: u32| f64::from(bound) / f64::from(side);
    let factor = factor(bounds.width, size.width).min(factor(bounds.height, size.height));
    let scaled = |side: u32| ((f64::from(side) * factor).round() as u32).max(1);
    PictureSize { width: scaled(size.width), height: scaled(size.height) }
}

pub(super) fn checked_width(max_width: u32) -> Result<u32> {
    let (least, most) = (ScreenSize::MIN_SIDE, ScreenSize::MAX_SIDE);
    Some(max_width)
        .filter(|width| (least..=most).contains(width))
        .ok_or_else(|| Error::invalid(format!("max_width must be from {least} to {most}.")))
}

fn middle(at: u32, from: u32, to: u32) -> u32 {
    ((2 * u128::from(at) + 1) * u128::from(to) / (2 * u128::from(from))) as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mapping(width: u32, height: u32, scale: Scale) -> Mapping {
        Mapping::new(PictureSize { width, height }, scale).unwrap()
    }

    #[test]
    fn a_model_gets_a_picture_that_it_need_not_shrink() {
        let sizes = [(1920, 1080), (1280, 800), (1080, 1920), (1600, 1200), (640, 480)];
        let pictures = sizes.map(|(width, height)| mapping(width, height, Scale::ForModel).picture);
        let pictures = pictures.map(|picture| (picture.width, picture.height));
        assert_eq!(pictures, [(1366, 768), (1280, 800), (768, 1366), (1067, 800), (640, 480)]);
    }

    #[test]
    fn positions_and_areas_end_where_the_picture_does() {
        let mapping = mapping(1920, 1080, Scale::To("960x540".parse().unwrap()));
        assert_eq!(mapping.to_desktop(959, 0).unwrap(), proto::Point { x: 1919, y: 1 });
        assert!(mapping.to_desktop(960, 0).unwrap_err().detail.contains("960x540"));
        assert_eq!(
            mapping.area(900, 0, 60, 10).unwrap(),
            proto::Area { x: 1800, y: 0, width: 120, height: 20 }
        );
        assert!(mapping.area(900, 0, 61, 10).is_err() && mapping.area(0, 0, 0, 1).is_err());
        assert!(mapping.area(u32::MAX, 0, u32::MAX, 1).is_err());
    }

    proptest! {
        #[test]
        fn a_position_in_a_smaller_picture_comes_back_as_it_went(x in 0..1456u32, y in 0..819u32) {
            let mapping = mapping(1920, 1080, Scale::To("1456x819".parse().unwrap()));
            prop_assert_eq!(mapping.to_caller(mapping.to_desktop(x, y).unwrap()), Point { x, y });
        }
    }
}
