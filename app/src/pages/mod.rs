//! One module for each page, holding its server functions beside its views.

mod account;
mod activity;
mod agents;
mod connections;
mod create;
mod entry;
mod first_run;
mod image;
mod inbox;
mod keys;
mod lifecycle;
mod not_found;
mod quota;
mod reference;
mod resources;
mod sandbox;
mod sandboxes;
mod secret_picker;
mod settings;
mod system;
mod templates;
mod timers;
mod usage;
mod vault;
mod volumes;

pub use account::AccountPage;
pub use activity::ActivityPage;
pub use agents::TriesPage;
pub use connections::ConnectionsPage;
pub use entry::{CodePage, DeviceLoginPage, Home, InvitePage, LoginPage, ResetPage, SetupPage};
pub use inbox::{AnswerHelp, InboxPage};
use leptos::prelude::*;
use leptos_router::hooks::use_location;
pub use not_found::NotFound;
#[cfg(feature = "ssr")]
pub use reference::ApiDocument;
pub use reference::ReferencePage;
pub use sandbox::SandboxPage;
pub use sandboxes::SandboxesPage;
pub use settings::SettingsPage;
pub use system::SystemPage;
pub use templates::TemplatesPage;
pub use usage::UsagePage;
pub use vault::VaultPage;
pub use volumes::VolumesPage;

pub use crate::shared_view::SharedViewPage;

/// A value in the address's query; empty when it is absent.
pub fn use_query_value(name: &'static str) -> Memo<String> {
    // The router's own map decodes twice, which would turn a file called `%41` into `A`.
    let query = use_location().search;
    Memo::new(move |_| crate::paths::query_value(&query.read(), name))
}
