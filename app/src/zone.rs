//! Times in the reader's zone.

use leptos::prelude::*;
use pols_api::Timestamp;

/// Holds the offset that the server rendered with, in minutes, until the browser can be asked.
#[derive(Clone, Copy)]
pub struct Zone(RwSignal<Option<i32>>);

pub fn provide_zone(offset_minutes: i32) {
    let rendered_with = RwSignal::new(Some(offset_minutes));
    provide_context(Zone(rendered_with));
    Effect::new(move || rendered_with.set(None));
}

pub fn use_zone() -> Zone {
    expect_context()
}

impl Zone {
    /// Such as "2030-01-31 10:00:00 UTC+1".
    pub fn exact(self, at: Timestamp) -> String {
        // Summer time makes the offset depend on the date.
        let of_browser = || -js_sys::Date::new(&(at.millis() as f64).into()).get_timezone_offset() as i32;
        with_offset(at, self.0.get().unwrap_or_else(of_browser))
    }

    pub fn day(self, at: Timestamp) -> String {
        self.exact(at).get(..10).unwrap_or_default().to_owned()
    }

    pub fn clock(self, at: Timestamp) -> String {
        self.exact(at).get(11..19).unwrap_or_default().to_owned()
    }
}

fn with_offset(at: Timestamp, minutes: i32) -> String {
    let text = Timestamp::from(at.millis().saturating_add(i64::from(minutes) * 60_000)).to_string();
    let sign = if minutes < 0 { '−' } else { '+' };
    let offset = match (minutes.unsigned_abs() / 60, minutes.unsigned_abs() % 60) {
        (0, 0) => String::new(),
        (hours, 0) => format!("{sign}{hours}"),
        (hours, rest) => format!("{sign}{hours}:{rest:02}"),
    };
    format!("{} UTC{offset}", text.get(..19).unwrap_or_default().replace('T', " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_names_its_offset() {
        assert_eq!(
            [0, 660, -210].map(|minutes| with_offset(1_000_000_000.into(), minutes)),
            ["1970-01-12 13:46:40 UTC", "1970-01-13 00:46:40 UTC+11", "1970-01-12 10:16:40 UTC−3:30"]
        );
    }
}
