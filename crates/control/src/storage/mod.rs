//! Templates and volumes: disks that belong to no one sandbox. A job makes or removes each.

pub(crate) mod templates;
pub(crate) mod volumes;
