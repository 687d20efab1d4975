//! The vault. Values are sealed as they come in, and unsealed only on their way into a sandbox.

pub(crate) mod attach;
pub(crate) mod entry;
pub(crate) mod plan;
pub(crate) mod write;
