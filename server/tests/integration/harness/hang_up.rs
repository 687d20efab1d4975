//! A client that hangs up before its answer.

use std::time::Duration;

use super::{Database, Request, Server, noise};

pub const ROUNDS: usize = 200;
const LATEST: Duration = Duration::from_millis(20);

/// For one kind of change. Dropping it fails the test if the server stored none of them, which would show nothing.
pub struct HangUps {
    database: Database,
    delays: std::vec::IntoIter<u8>,
    stored: usize,
}

impl HangUps {
    pub async fn new(server: &Server) -> Self {
        Self { database: Database::of(server).await, delays: noise(ROUNDS).into_iter(), stored: 0 }
    }

    /// Returns once the change is stored, which is when the database has the rows `stored`. If the
    /// server dropped it unread, it is sent again in the ordinary way.
    pub async fn send(&mut self, change: Request, stored: &str) {
        assert!(!self.database.has(stored).await, "{stored} held before the change");
        change.clone().hang_up_after(LATEST * u32::from(self.delays.next().unwrap()) / 255).await;
        for _ in 0..50 {
            if self.database.has(stored).await {
                self.stored += 1;
                return;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let reply = change.send().await;
        assert!(self.database.has(stored).await, "{reply:?}");
    }
}

impl Drop for HangUps {
    fn drop(&mut self) {
        eprintln!(
            "{} of {} changes were stored despite the hang-up",
            self.stored,
            ROUNDS - self.delays.len()
        );
        assert!(std::thread::panicking() || self.stored > 0);
    }
}
