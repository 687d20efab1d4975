use anyhow::ensure;
use pols_channel::proto::{Area, ScreenshotRequest};
use tonic::Status;
use x11rb::protocol::xproto::{ConnectionExt, ImageFormat};

use super::display::Display;
use super::settle::settled;

const JPEG_QUALITY: u8 = 80;

/// Blue, green, red and padding, as X keeps 24-bit colour.
type Pixel = [u8; 4];

pub fn take(display: &Display, request: ScreenshotRequest) -> anyhow::Result<Vec<u8>> {
    let take = || take_now(display, request);
    if request.settle { settled(display, take) } else { take() }
}

fn take_now(display: &Display, request: ScreenshotRequest) -> anyhow::Result<Vec<u8>> {
    let screen = Area { x: 0, y: 0, width: display.width.into(), height: display.height.into() };
    let Area { x, y, width, height } = request.area.unwrap_or(screen);
    let fits = |start: u32, length, side| length > 0 && start.saturating_add(length) <= side;
    ensure!(
        fits(x, width, screen.width) && fits(y, height, screen.height),
        Status::invalid_argument(format!(
            "the area is not within the desktop, which is {}x{}",
            screen.width, screen.height
        ))
    );
    let full = (width as usize, height as usize);
    let image = display.x.get_image(
        ImageFormat::Z_PIXMAP,
        display.root,
        x as i16,
        y as i16,
        width as u16,
        height as u16,
        !0,
    )?;
    let image = image.reply()?.data;
    ensure!(image.len() == full.0 * full.1 * size_of::<Pixel>(), "it does not use 24-bit colour");
    let exact = request.size.map(|size| (size.width.max(1) as usize, size.height.max(1) as usize));
    let (width, height) = exact.unwrap_or_else(|| fitted(full, request.max_width as usize));
    let rgb = to_rgb(image.as_chunks().0, full, (width, height));
    drop(image);

    let mut file = Vec::new();
    if request.jpeg {
        let encoder = jpeg_encoder::Encoder::new(&mut file, JPEG_QUALITY);
        encoder.encode(&rgb, width as u16, height as u16, jpeg_encoder::ColorType::Rgb)?;
    } else {
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder.write_header()?.write_image_data(&rgb)?;
    }
    Ok(file)
}

fn fitted((width, height): (usize, usize), max_width: usize) -> (usize, usize) {
    if (1..width).contains(&max_width) {
        (max_width, ((height * max_width + width / 2) / width).max(1))
    } else {
        (width, height)
    }
}

/// Each new pixel is the mean of the area that it covers, which keeps small text legible.
fn to_rgb(pixels: &[Pixel], from: (usize, usize), to: (usize, usize)) -> Vec<u8> {
    if from == to {
        return pixels
            .iter()
            .map(|&[blue, green, red, _]| [red, green, blue])
            .collect::<Vec<_>>()
            .into_flattened();
    }
    let columns = overlaps(from.0, to.0);
    let area = (from.0 * from.1) as u64;
    let mut rgb = Vec::with_capacity(3 * to.0 * to.1);
    for rows in overlaps(from.1, to.1) {
        for columns in &columns {
            let mut sums = [area / 2; 3];
            for &(y, height) in &rows {
                for &(x, width) in columns {
                    let [blue, green, red, _] = pixels[y * from.0 + x];
                    sums[0] += u64::from(red) * width * height;
                    sums[1] += u64::from(green) * width * height;
                    sums[2] += u64::from(blue) * width * height;
                }
            }
            rgb.extend(sums.map(|sum| (sum / area) as u8));
        }
    }
    rgb
}

/// For each new position, the old ones that it covers and by how much. The amounts add up to `from`.
fn overlaps(from: usize, to: usize) -> Vec<Vec<(usize, u64)>> {
    let covered = |new: usize| {
        let (start, end) = (new * from, (new + 1) * from);
        let amount = |old: usize| (end.min((old + 1) * to) - start.max(old * to)) as u64;
        (start / to..end.div_ceil(to)).map(|old| (old, amount(old))).collect()
    };
    (0..to).map(covered).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_never_enlarged_and_keeps_its_shape() {
        let sizes = [0, 1, 1280, 1920, 5000].map(|max_width| fitted((1920, 1080), max_width));
        assert_eq!(sizes, [(1920, 1080), (1, 1), (1280, 720), (1920, 1080), (1920, 1080)]);
    }

    #[test]
    fn scaling_weighs_each_pixel_by_the_share_that_is_covered() {
        let row = [[255, 0, 0, 9], [255, 90, 0, 9], [255, 0, 30, 9]];
        assert_eq!(to_rgb(&row.repeat(3), (3, 3), (2, 2)), [0, 30, 255, 20, 30, 255].repeat(2));
        assert_eq!(to_rgb(&row[2..], (1, 1), (1, 1)), [30, 0, 255]);
    }
}
