//! Other products' interfaces, as adapters over the same operations.

pub mod computer_tools;
pub mod embedenv;
