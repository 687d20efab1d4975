//! Other products' toolsets, with their names and shapes.

pub mod embedenv;
pub mod microsandbox;
