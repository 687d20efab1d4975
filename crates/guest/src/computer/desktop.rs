//! The start of the desktop, and what a private entry needs of a running one.

use std::sync::Arc;
use std::time::Duration;

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{AtomEnum, ConnectionExt, CreateWindowAux, WindowClass};
use x11rb::{COPY_DEPTH_FROM_PARENT, COPY_FROM_PARENT, CURRENT_TIME, NONE};

use super::display::{self, Display, wait_until};
use crate::error::Result;
use crate::machine::{Machine, VNC_SOCKET};

/// After this long, a desktop without a window manager or a panel is taken as it is.
const START_TIME: Duration = Duration::from_secs(10);
const PANEL_UNIT: &str = "/etc/systemd/system/pols-desktop.service.wants/pols-panel.service";

pub(super) fn is_starting(machine: &Machine) -> bool {
    age(machine) < START_TIME
}

/// Starts it if need be.
pub(super) async fn wait_until_ready(machine: &Machine) -> Result<()> {
    let (wait, has_panel) = (START_TIME.saturating_sub(age(machine)), machine.path(PANEL_UNIT).is_symlink());
    let work = move |display: &Display| {
        let (Display { x, root, height, .. }, state) = (display, display.atom("_POLS_DESKTOP")?);
        wait_until(wait, || {
            let is_managed =
                x.get_property(false, *root, state, AtomEnum::ANY, 0, 2)?.reply()?.value == b"ready";
            let free_height = display.numbers(*root, "_NET_WORKAREA")?.get(3).copied();
            Ok(is_managed && (!has_panel || free_height.is_some_and(|free| free < (*height).into())))
        })
    };
    display::run(machine, &Arc::default(), work).await
}

/// Zero while it does not run.
fn age(machine: &Machine) -> Duration {
    let started = machine.path(VNC_SOCKET).metadata().and_then(|socket| socket.modified());
    started.map_or(Duration::ZERO, |at| at.elapsed().unwrap_or(Duration::MAX))
}

pub async fn round_trip(machine: &Machine) -> Result<()> {
    if_running(machine, |_| Ok(())).await
}

/// The clipboard, the selections and the cut buffers that xterm still writes.
pub async fn clear_selections(machine: &Machine) -> Result<()> {
    if_running(machine, |display| {
        for selection in ["CLIPBOARD", "PRIMARY", "SECONDARY"] {
            display.x.set_selection_owner(NONE, display.atom(selection)?, CURRENT_TIME)?;
        }
        for buffer in u32::from(AtomEnum::CUT_BUFFER0)..=u32::from(AtomEnum::CUT_BUFFER7) {
            display.x.delete_property(display.root, buffer)?;
        }
        Ok(())
    })
    .await
}

/// Covers the screen with a window that has no background and takes it away, as xrefresh does.
pub async fn repaint(machine: &Machine) -> Result<()> {
    if_running(machine, |Display { x, root, width, height, .. }| {
        let cover = x.generate_id()?;
        let unmanaged = CreateWindowAux::new().override_redirect(1);
        let class = WindowClass::INPUT_OUTPUT;
        x.create_window(
            COPY_DEPTH_FROM_PARENT,
            cover,
            *root,
            0,
            0,
            *width,
            *height,
            0,
            class,
            COPY_FROM_PARENT,
            &unmanaged,
        )?;
        x.map_window(cover)?;
        x.destroy_window(cover)?;
        Ok(())
    })
    .await
}

async fn if_running(machine: &Machine, work: fn(&Display) -> anyhow::Result<()>) -> Result<()> {
    if !machine.path(VNC_SOCKET).exists() {
        return Ok(());
    }
    display::run(machine, &Arc::default(), move |display| work(display).and_then(|()| display.sync())).await
}
