//! The shape that commands and terminals share.

use futures::stream::BoxStream;
use tokio::sync::mpsc;

use crate::{Ended, Result};

/// A two-way stream with something in a sandbox. Dropping `output` ends it.
pub struct Session<I, O> {
    pub input: mpsc::Sender<I>,
    pub output: BoxStream<'static, Result<O>>,
    pub ended: Ended,
}
