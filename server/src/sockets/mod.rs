//! WebSockets. `pump` holds what they share; each other module gives one protocol its messages.
//!
//! A page cannot read the status of a refused handshake, so the console's sockets always open, and
//! then close with 4000 plus the status.

pub mod desktop;
pub mod devtools;
pub mod exec;
pub mod live;
pub mod pump;
pub mod terminal;
pub mod tunnel;
