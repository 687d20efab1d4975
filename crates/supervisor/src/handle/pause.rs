//! A pause, as those who use the sandbox meet it.

use std::time::{Duration, Instant};

use crate::Handle;

impl Handle {
    /// It can be true a moment before the row says so.
    pub fn is_paused(&self) -> bool {
        *self.is_paused.borrow()
    }

    pub async fn until_paused(&self) {
        drop(self.is_paused.subscribe().wait_for(|is_paused| *is_paused).await);
    }

    /// Sleeps for this long, not counting the time for which the sandbox is paused.
    pub async fn sleep_while_running(&self, mut left: Duration) {
        loop {
            drop(self.is_paused.subscribe().wait_for(|is_paused| !is_paused).await);
            let began = Instant::now();
            if tokio::time::timeout(left, self.until_paused()).await.is_err() {
                return;
            }
            left = left.saturating_sub(began.elapsed());
        }
    }

    pub(crate) fn end_pause(&self) {
        self.is_paused.send_replace(false);
    }
}
