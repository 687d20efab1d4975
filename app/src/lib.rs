//! The console: routes, pages and components. The same code renders on the server and in the browser.

// `inventory`, which registers server functions, names an operating system that rustc does not know.
#![cfg_attr(feature = "ssr", allow(unexpected_cfgs))]

#[cfg(feature = "ssr")]
mod assets;
mod boot;
mod browser;
mod changes;
mod desktop;
mod error;
mod files;
mod format;
mod frame;
mod history;
mod hydration;
mod live;
mod load;
mod pages;
mod parts;
mod paths;
mod presence;
mod routes;
mod screen;
#[cfg(feature = "ssr")]
mod server;
mod shared_view;
mod target;
mod terminal;
mod timeline;
pub mod ui;
mod zone;

#[cfg(not(feature = "ssr"))]
pub use hydration::hydrate_in_slices;
#[cfg(feature = "ssr")]
pub use pages::ApiDocument;
#[cfg(feature = "ssr")]
pub use parts::PartFiles;
#[cfg(feature = "ssr")]
pub use paths::local_or_home;
pub use routes::App;
#[cfg(feature = "ssr")]
pub use routes::shell;
#[cfg(feature = "ssr")]
pub use server::Visit;
#[cfg(feature = "ssr")]
pub use server::{browser_of, cookies};
