//! Starting, reading and ending the processes of commands and terminals.

mod cgroup;
mod fork;
mod output;
mod pipe;
mod pty;
mod spawn;

pub use cgroup::{Cgroup, Cgroups};
pub use output::{ExitTime, Output};
pub use pipe::Pipe;
pub use pty::Size;
pub use spawn::{Launch, Process, Streams};
