//! Who may do what, tried from outside.

mod case;
mod hanging_up;
mod on_fake_driver;
mod watchers;
mod world;
