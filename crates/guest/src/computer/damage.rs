//! Tells where the X server has drawn. Until it does, the thread sleeps on its socket.

use std::time::Instant;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use x11rb::connection::Connection;
use x11rb::protocol::damage::{ConnectionExt as _, ReportLevel};
use x11rb::protocol::xfixes::ConnectionExt as _;
use x11rb::protocol::xproto::Rectangle;

use super::display::Display;

pub struct Damage<'a> {
    display: &'a Display,
    damage: u32,
    region: u32,
}

impl<'a> Damage<'a> {
    /// Counts what is drawn from now on.
    pub fn watch(display: &'a Display) -> Result<Self> {
        let x = &display.x;
        x.xfixes_query_version(2, 0)?.reply()?;
        x.damage_query_version(1, 1)?.reply()?;
        let (damage, region) = (x.generate_id()?, x.generate_id()?);
        x.damage_create(damage, display.root, ReportLevel::NON_EMPTY)?;
        x.xfixes_create_region(region, &[])?;
        x.damage_subtract(damage, x11rb::NONE, x11rb::NONE)?;
        Ok(Self { display, damage, region })
    }

    /// What has been drawn since the last call, once there is anything. Empty at the deadline.
    pub fn next(&self, deadline: Option<Instant>) -> Result<Vec<Rectangle>> {
        let x = &self.display.x;
        loop {
            while x.poll_for_event()?.is_some() {}
            x.damage_subtract(self.damage, x11rb::NONE, self.region)?;
            let drawn = x.xfixes_fetch_region(self.region)?.reply()?.rectangles;
            if !drawn.is_empty() || !self.wait_for_event(deadline)? {
                return Ok(drawn);
            }
        }
    }

    fn wait_for_event(&self, deadline: Option<Instant>) -> Result<bool> {
        while self.display.x.poll_for_event()?.is_none() {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let left = left.map(Timespec::try_from).transpose()?;
            match poll(&mut [PollFd::new(self.display.x.stream(), PollFlags::IN)], left.as_ref()) {
                Ok(0) => return Ok(false),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }
}
