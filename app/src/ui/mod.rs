//! The components that every page is made of. Their looks are in style/.

mod button;
mod chart;
mod copy;
mod dialog;
mod field;
mod filter;
mod flow;
mod form;
mod labels;
mod layout;
mod panes;
mod settings;
mod status;
mod title;
mod toast;

pub use button::*;
pub use chart::*;
pub use copy::*;
pub use dialog::*;
pub use field::*;
pub use filter::*;
pub use flow::*;
pub use form::*;
pub use labels::*;
pub use layout::*;
pub use panes::*;
pub use settings::*;
pub use status::*;
pub use title::*;
pub use toast::*;
