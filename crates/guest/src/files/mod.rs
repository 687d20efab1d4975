//! Files. Each call runs on a thread that has taken the caller's ids, so the kernel decides what is
//! allowed, and a slow disk holds up nothing else.

mod browse;
mod change;
mod confined;
mod download;
pub mod name;
mod pack;
mod removal;
mod scope;
mod search;
mod shared;
mod unpack;
mod upload;

pub use browse::{list, stat};
pub use change::{make_directory, make_symlink, remove, rename};
pub use confined::Confinement;
pub use download::read;
pub use pack::pack;
pub use search::search;
pub use unpack::unpack;
pub use upload::write;
