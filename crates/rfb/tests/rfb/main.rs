#![cfg(test)]

mod from_server;
mod from_viewer;
mod handshake;
mod support;
mod video;
