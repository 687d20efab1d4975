//! Sends the desktop's picture whenever it changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use pols_channel::proto::DesktopFrame;
use pols_channel::strips::ROWS;
use tokio::sync::mpsc;
use x11rb::protocol::xproto::{ConnectionExt as _, ImageFormat};

use super::changes::{Changes, PIXEL_BYTES};
use super::damage::Damage;
use super::display::{self, Display};
use crate::error::Result;
use crate::machine::{Machine, VNC_SOCKET};

const FRAME_INTERVAL: Duration = Duration::from_millis(250);
const DESKTOP_POLL: Duration = Duration::from_millis(500);

type Frames = mpsc::Sender<Result<DesktopFrame>>;

/// Waits for something else to start the desktop, and ends when that stops or changes its size.
pub fn record(machine: Arc<Machine>) -> mpsc::Receiver<Result<DesktopFrame>> {
    let (frames, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let recording = async {
            while !machine.path(VNC_SOCKET).exists() {
                tokio::time::sleep(DESKTOP_POLL).await;
            }
            let (frames, own_turn) = (frames.clone(), Arc::default());
            display::run(&machine, &own_turn, move |display| follow(display, &frames)).await
        };
        tokio::select! {
            Err(status) = recording => drop(frames.send(Err(status)).await),
            () = frames.closed() => {}
        }
    });
    receiver
}

fn follow(display: &Display, frames: &Frames) -> anyhow::Result<()> {
    let damage = Damage::watch(display)?;
    let mut changes = Changes::new(display.width, display.height);
    let mut damaged = vec![true; usize::from(display.height).div_ceil(ROWS)];
    while !display.is_abandoned() {
        let began = Instant::now();
        look(display, &damaged, &mut changes)?;
        damaged.fill(false);
        let worked = began.elapsed();
        if let Some(frame) = changes.frame(Instant::now())
            && frames.blocking_send(Ok(frame)).is_err()
        {
            break;
        }
        // On a starved machine it takes at most half of a core.
        std::thread::sleep(FRAME_INTERVAL.saturating_sub(worked).max(worked));
        for area in damage.next(changes.due())? {
            let top = usize::try_from(area.y).unwrap_or(0);
            let end = (top + usize::from(area.height)).div_ceil(ROWS);
            damaged.iter_mut().take(end).skip(top / ROWS).for_each(|strip| *strip = true);
        }
    }
    Ok(())
}

/// Takes all the damaged strips in one request, so that they show one moment.
fn look(display: &Display, damaged: &[bool], changes: &mut Changes) -> anyhow::Result<()> {
    let Display { x, root, width, height, .. } = display;
    let (Some(first), Some(last)) = (damaged.iter().position(|is| *is), damaged.iter().rposition(|is| *is))
    else {
        return Ok(());
    };
    let now = x.get_geometry(*root)?.reply()?;
    ensure!((now.width, now.height) == (*width, *height), "it changed its size");
    let (top, row_bytes) = (first * ROWS, usize::from(*width) * PIXEL_BYTES);
    let rows = ((last + 1) * ROWS).min(usize::from(*height)) - top;
    let image = x.get_image(ImageFormat::Z_PIXMAP, *root, 0, top as i16, *width, rows as u16, !0)?;
    let pixels = image.reply()?.data;
    ensure!(pixels.len() == rows * row_bytes, "it does not use 24-bit colour");
    let strips = (first..).zip(pixels.chunks(ROWS * row_bytes));
    changes.look(strips.filter(|(index, _)| damaged[*index]), Instant::now())
}
