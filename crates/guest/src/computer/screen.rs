//! The desktop's size.

use std::sync::Arc;

use anyhow::Context as _;
use pols_channel::proto::PictureSize;
use x11rb::CURRENT_TIME;
use x11rb::protocol::randr::{ConnectionExt as _, ModeInfo, Rotation};
use x11rb::protocol::xproto::{ConnectionExt as _, ScreenSaver};

use super::display::{self, Display};
use crate::account::Account;
use crate::environment;
use crate::error::Result;
use crate::machine::{Machine, Owner, VNC_SOCKET};
use crate::process::Launch;

/// The image's pols-desktop.service reads it.
const SIZE_FILE: &str = "/run/pols-guest/desktop.env";
/// Draws the background, among other things.
const DRESS_DESKTOP: &str = "/usr/local/libexec/pols-desktop-ready";
const PIXELS_PER_INCH: u32 = 96;
const REFRESH_HERTZ: u32 = 60;

pub async fn set_screen_size(machine: &Machine, PictureSize { width, height }: PictureSize) -> Result<()> {
    let setting = format!("POLS_SCREEN={width}x{height}\n");
    if machine.read(SIZE_FILE)? == setting {
        return Ok(());
    }
    machine.write(SIZE_FILE, setting, 0o644, Owner::Root)?;
    apply_screen_size(machine).await
}

/// Also for a desktop that has just started, since not every disk's X server reads the file.
pub async fn apply_screen_size(machine: &Machine) -> Result<()> {
    let setting = machine.read(SIZE_FILE)?;
    let size = setting.trim().strip_prefix("POLS_SCREEN=").and_then(|size| size.split_once('x'));
    let size = size.and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
    let Some((width, height)) = size.filter(|_| machine.path(VNC_SOCKET).exists()) else { return Ok(()) };
    if display::run(machine, &Arc::default(), move |display| resize(display, width, height)).await? {
        let account = Account::user(machine)?;
        let launch = Launch {
            program: DRESS_DESKTOP.into(),
            arguments: vec![DRESS_DESKTOP.into()],
            variables: environment::for_account(machine, &account),
            cwd: "/".into(),
            account,
            cgroup: None,
        };
        let mut process = launch.detached()?;
        tokio::spawn(async move { process.wait().await });
    }
    Ok(())
}

/// Says whether it had another size.
fn resize(display: &Display, width: u16, height: u16) -> anyhow::Result<bool> {
    let Display { x, root, .. } = display;
    if (display.width, display.height) == (width, height) {
        return Ok(false);
    }
    x.randr_query_version(1, 3)?.reply()?;
    let resources = x.randr_get_screen_resources(*root)?.reply()?;
    let (&output, &crtc) =
        resources.outputs.first().zip(resources.crtcs.first()).context("it has no monitor")?;
    let mode = match resources.modes.iter().find(|mode| (mode.width, mode.height) == (width, height)) {
        Some(mode) => mode.id,
        None => {
            let name = format!("{width}x{height}");
            let mode = ModeInfo {
                width,
                height,
                htotal: width,
                vtotal: height,
                dot_clock: u32::from(width) * u32::from(height) * REFRESH_HERTZ,
                name_len: name.len() as u16,
                ..ModeInfo::default()
            };
            x.randr_create_mode(*root, mode, name.as_bytes())?.reply()?.mode
        }
    };
    x.randr_add_output_mode(output, mode)?.check()?;
    let set_size = |width: u16, height: u16| {
        let millimetres = |pixels: u16| u32::from(pixels) * 254 / (PIXELS_PER_INCH * 10);
        anyhow::Ok(
            x.randr_set_screen_size(*root, width, height, millimetres(width), millimetres(height))?
                .check()?,
        )
    };
    // The screen must hold the monitor at each step. Programs see only the last, since the grab ends with the connection.
    x.grab_server()?;
    set_size(width.max(display.width), height.max(display.height))?;
    x.randr_set_crtc_config(
        crtc,
        CURRENT_TIME,
        resources.config_timestamp,
        0,
        0,
        mode,
        Rotation::ROTATE0,
        &[output],
    )?
    .reply()?;
    set_size(width, height)?;
    // Counts as input, so that the next screenshot waits for programs to draw again.
    x.force_screen_saver(ScreenSaver::RESET)?.check()?;
    Ok(true)
}
