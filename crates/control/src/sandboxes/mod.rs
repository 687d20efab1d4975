//! Sandboxes as records. These operations store what is wanted; `reconciler` makes it so.

mod create;
mod lifecycle;
mod list;
mod names;
mod room;
mod row;

pub use lifecycle::Patience;
pub(crate) use row::{
    SandboxRow, Variables, copyable, find, is_being_copied, load, seal_variables, undeleted,
};
