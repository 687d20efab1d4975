//! What running a sandbox in QEMU takes. The reaper puts these parts together.

mod hypervisor;
mod initrd;
mod monitor;
mod ports;
mod qemu;
pub(crate) mod saved_memory;

pub use self::hypervisor::{Accelerator, Hypervisor};
pub(crate) use self::{
    initrd::{Initrd, sandbox_settings},
    monitor::Monitor,
    ports::Ports,
    qemu::Qemu,
};

const MAX_QUOTED_CHARS: usize = 300;

/// A line that a guest or its QEMU wrote, fit to be quoted in an error.
pub(crate) fn printable(line: &str) -> String {
    line.trim().chars().filter(|character| !character.is_control()).take(MAX_QUOTED_CHARS).collect()
}
