//! Other products' interfaces, as adapters over the same operations.

pub mod embedenv;
