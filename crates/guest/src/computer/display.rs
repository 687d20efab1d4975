//! A connection to the X server, used from a thread of its own since x11rb blocks.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use pols_channel::proto::Point;
use tokio::sync::{Mutex, oneshot};
use tonic::Status;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{Atom, AtomEnum, ConnectionExt as _, KeyButMask, Window};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::{DefaultStream, RustConnection};

use crate::error::{Context, Result};
use crate::machine::{Machine, X_SOCKET};

/// How long abandoned work gets to let go of keys and restore the keyboard, before it is cut off.
const WIND_UP: Duration = Duration::from_secs(10);

pub struct Display {
    pub x: RustConnection,
    pub root: Window,
    pub width: u16,
    pub height: u16,
    abandoned: Arc<AtomicBool>,
}

/// Connecting starts the desktop.
pub async fn run<T: Send + 'static>(
    machine: &Machine,
    lock: &Arc<Mutex<()>>,
    work: impl FnOnce(&Display) -> anyhow::Result<T> + Send + 'static,
) -> Result<T> {
    let guard = lock.clone().lock_owned().await;
    let stream =
        (tokio::net::UnixStream::connect(machine.path(X_SOCKET)).await.and_then(|stream| stream.into_std()))
            .map_err(|_| Status::unavailable("this sandbox has no desktop: nothing listens on display :1"))?;
    let abandoned = Arc::new(AtomicBool::new(false));
    let mut caller = Caller {
        stream: Some(stream.try_clone().cannot("reach the desktop")?),
        abandoned: abandoned.clone(),
    };
    let (sender, outcome) = oneshot::channel();
    let thread = move || {
        let _guard = guard;
        drop(sender.send(Display::open(stream, abandoned).and_then(|display| work(&display))));
    };
    std::thread::Builder::new().spawn(thread).cannot("start a thread")?;
    let outcome = outcome.await.map_err(|_| Status::internal("the desktop operation crashed"))?;
    caller.stream = None;
    outcome.map_err(|error| {
        error.downcast().unwrap_or_else(|error| Status::unavailable(format!("the desktop failed: {error}")))
    })
}

/// Stops the work when the call is dropped, even if the X server hangs.
struct Caller {
    stream: Option<UnixStream>,
    abandoned: Arc<AtomicBool>,
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
        if let Some(stream) = self.stream.take() {
            tokio::spawn(async move {
                tokio::time::sleep(WIND_UP).await;
                stream.shutdown(Shutdown::Both)
            });
        }
    }
}

impl Display {
    fn open(stream: UnixStream, abandoned: Arc<AtomicBool>) -> anyhow::Result<Self> {
        let x = RustConnection::connect_to_stream(DefaultStream::from_unix_stream(stream)?.0, 0)?;
        let screen = &x.setup().roots[0];
        let (root, width, height) = (screen.root, screen.width_in_pixels, screen.height_in_pixels);
        Ok(Self { x, root, width, height, abandoned })
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    pub fn atom(&self, name: &str) -> anyhow::Result<Atom> {
        Ok(self.x.intern_atom(false, name.as_bytes())?.reply()?.atom)
    }

    /// Empty if the property or the window is missing.
    pub fn numbers(&self, window: Window, property: &str) -> anyhow::Result<Vec<u32>> {
        let reply = self.x.get_property(false, window, self.atom(property)?, AtomEnum::ANY, 0, 64)?.reply();
        Ok(reply.ok().and_then(|reply| Some(reply.value32()?.collect())).unwrap_or_default())
    }

    /// Where it is, and whether a button is down.
    pub fn pointer(&self) -> anyhow::Result<(Point, bool)> {
        let pointer = self.x.query_pointer(self.root)?.reply()?;
        let [x, y] = [pointer.root_x, pointer.root_y].map(|place| u32::try_from(place).unwrap_or(0));
        Ok((
            Point { x, y },
            pointer.mask.intersects(KeyButMask::BUTTON1 | KeyButMask::BUTTON2 | KeyButMask::BUTTON3),
        ))
    }

    /// Presses or releases a key or a button.
    pub fn input(&self, event: u8, detail: u8) -> anyhow::Result<()> {
        self.x.xtest_fake_input(event, detail, 0, x11rb::NONE, 0, 0, 0)?;
        Ok(())
    }

    /// Returns once the server has done all that was asked so far.
    pub fn sync(&self) -> anyhow::Result<()> {
        self.x.get_input_focus()?.reply()?;
        Ok(())
    }
}

/// Running out of time is no failure: the caller goes on as best it can.
pub fn wait_until(limit: Duration, mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds()? && began.elapsed() < limit {
        sleep(Duration::from_millis(3));
    }
    Ok(())
}
