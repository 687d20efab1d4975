//! What the server and the browser must agree on to render the same first page.

use std::time::Duration;

use leptos::prelude::*;
use pols_api::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{browser, ui::Flash};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Boot {
    now_millis: i64,
    offset_minutes: i32,
    theme: Theme,
    flash: Option<Flash>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Theme {
    #[default]
    System,
    Light,
    Dark,
}

impl Theme {
    pub const ALL: [Self; 3] = [Self::System, Self::Light, Self::Dark];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Light => "light",
            Self::Dark => "dark",
        }
    }

    pub fn parse(word: &str) -> Self {
        Self::ALL.into_iter().find(|theme| theme.as_str() == word).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
struct Clock(ReadSignal<Timestamp>);

/// The server's time, ticking each second. A browser's own clock may be wrong.
pub fn use_now() -> ReadSignal<Timestamp> {
    expect_context::<Clock>().0
}

pub fn use_theme() -> RwSignal<Theme> {
    expect_context()
}

pub fn provide_boot() {
    let boot = SharedValue::new(read_request).into_inner();
    let (now, set_now) = signal(Timestamp::from(boot.now_millis));
    let theme = RwSignal::new(boot.theme);
    provide_context(Clock(now));
    provide_context(theme);
    crate::zone::provide_zone(boot.offset_minutes);
    crate::ui::provide_toasts();
    crate::ui::provide_flash(boot.flash);

    Effect::new(move || {
        let ahead_millis = boot.now_millis - browser::clock_at_response_millis();
        let tick = move || set_now.set(Timestamp::from(js_sys::Date::now() as i64 + ahead_millis));
        set_interval(tick, Duration::from_secs(1));
    });
    Effect::new(move || {
        if let Some(root) = document().document_element() {
            _ = root.set_attribute("data-theme", theme.get().as_str());
        }
    });
}

#[cfg(feature = "ssr")]
fn read_request() -> Boot {
    use crate::server;
    Boot {
        now_millis: Timestamp::now().millis(),
        offset_minutes: server::offset_minutes(),
        theme: server::theme(),
        flash: server::take_flash(),
    }
}

#[cfg(not(feature = "ssr"))]
fn read_request() -> Boot {
    Boot::default()
}
