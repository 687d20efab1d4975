//! The vault. Values are sealed as they come in, and unsealed only on their way into a sandbox.

mod attach;
mod entry;
mod write;

pub(crate) use attach::{Secret, attached_ids, held_by};
