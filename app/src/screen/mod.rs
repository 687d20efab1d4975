//! What the terminal and the desktop share: a connection that mends itself, and the frame around it.

mod connection;
mod frame;
mod screen_state;

pub use connection::*;
pub use frame::*;
pub use screen_state::*;
