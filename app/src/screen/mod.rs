//! What the terminal and the desktop share: a connection that mends itself, and the frame around it.

mod connection;
mod frame;
mod key_bar;
mod screen_state;

pub use connection::*;
pub use frame::*;
pub use key_bar::*;
pub use screen_state::*;
