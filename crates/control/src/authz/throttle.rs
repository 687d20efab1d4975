//! Limits how often something that needs no credential can be tried.

use std::{
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pols_api::{ErrorCode, LinkId, UserId};

use crate::{Error, Result};

const WINDOW: Duration = Duration::from_secs(300);
const MAX_COUNTERS: usize = 100_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Attempt {
    /// Counted for each address, so that a stranger cannot lock the owner out.
    Password {
        from: IpAddr,
        email: String,
    },
    AnyPassword {
        from: IpAddr,
    },
    DeviceLogin {
        from: IpAddr,
    },
    /// By someone who is logged in, or has given the right password.
    Confirmation {
        user: UserId,
    },
    LinkPassword {
        from: IpAddr,
        link: LinkId,
    },
}

impl Attempt {
    fn allowed_per_window(&self) -> u32 {
        match self {
            Self::Password { .. } | Self::Confirmation { .. } | Self::LinkPassword { .. } => 10,
            Self::AnyPassword { .. } => 100,
            Self::DeviceLogin { .. } => 30,
        }
    }
}

#[derive(Default)]
pub(crate) struct Throttle(Mutex<HashMap<Attempt, (Instant, u32)>>);

impl Throttle {
    /// Counts the attempt before it is made, so that many at once cannot pass the limit.
    pub fn count(&self, attempt: &Attempt, now: Instant) -> Result<()> {
        let mut counters = self.0.lock();
        if counters.len() >= MAX_COUNTERS {
            counters.retain(|_, (since, _)| now < *since + WINDOW);
            if counters.len() >= MAX_COUNTERS && !counters.contains_key(attempt) {
                return Err(too_many(WINDOW));
            }
        }
        let (since, count) = counters.entry(attempt.clone()).or_insert((now, 0));
        if now >= *since + WINDOW {
            (*since, *count) = (now, 0);
        }
        if *count >= attempt.allowed_per_window() {
            return Err(too_many(*since + WINDOW - now));
        }
        *count += 1;
        Ok(())
    }

    /// Takes back the count of an attempt that succeeded.
    pub fn refund(&self, attempt: &Attempt) {
        if let Some((_, count)) = self.0.lock().get_mut(attempt) {
            *count = count.saturating_sub(1);
        }
    }
}

fn too_many(wait: Duration) -> Error {
    Error::new(
        ErrorCode::RateLimited,
        format!("Too many attempts. Try again in {} seconds.", wait.as_secs() + 1),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_binds_one_address_for_one_window() {
        let attempt =
            |last: u8| Attempt::Password { from: [127, 0, 0, last].into(), email: "a@example.com".into() };
        let (throttle, start) = (Throttle::default(), Instant::now());
        assert_eq!((0..20).filter(|_| throttle.count(&attempt(1), start).is_ok()).count(), 10);
        assert!(throttle.count(&attempt(2), start).is_ok());
        assert!(throttle.count(&attempt(1), start + WINDOW / 2).is_err());
        assert!(throttle.count(&attempt(1), start + WINDOW).is_ok());
    }
}
