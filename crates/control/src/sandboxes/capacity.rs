//! Limits are caps, not reservations, so a sandbox is admitted if the host has room for it to boot.

use pols_api::{ErrorCode, HostCapacity, RuntimeKind};
use pols_driver::Drivers;

use crate::{Error, Result};

const BOOT_DISK_BYTES: u64 = 256 << 20;

/// Read `host` before the transaction begins, since that takes a call to the root process.
pub(super) fn check_capacity(drivers: &Drivers, host: &HostCapacity, runtime: RuntimeKind) -> Result<()> {
    let Some(boot_memory_bytes) = drivers.capabilities(runtime)?.boot_memory_bytes else { return Ok(()) };
    let (short_of, left, fix) = if host.memory_available_bytes < boot_memory_bytes {
        ("memory", host.memory_available_bytes, "Stop a sandbox")
    } else if host.disk_available_bytes < BOOT_DISK_BYTES {
        ("disk", host.disk_available_bytes, "Delete a sandbox or free space on the host")
    } else {
        return Ok(());
    };
    let detail = format!(
        "The host is short of {short_of}: {} MiB is left above its reserve. {fix}, then try again.",
        left >> 20
    );
    Err(Error::new(ErrorCode::NoCapacity, detail))
}
