//! Sandboxes as records. These operations store what is wanted, and the supervisor makes it so.

pub(crate) mod create;
pub(crate) mod egress;
mod fork;
pub(crate) mod lifecycle;
pub(crate) mod list;
pub(crate) mod names;
mod update;
pub(crate) mod workspaces;
