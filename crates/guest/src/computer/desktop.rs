//! What a private entry needs of the X server. None of it starts a desktop.

use std::sync::Arc;

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{AtomEnum, ConnectionExt, CreateWindowAux, WindowClass};
use x11rb::{COPY_DEPTH_FROM_PARENT, COPY_FROM_PARENT, CURRENT_TIME, NONE};

use super::display::{self, Display};
use crate::error::Result;
use crate::machine::{Machine, VNC_SOCKET};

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
