//! Progress on stderr. It shows only on a terminal, and goes when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{format::inert, output::warn};

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn spinner(message: &str) -> Self {
        let progress = Self::styled(ProgressBar::new_spinner(), "{spinner:.cyan} {wide_msg}");
        progress.set_message(message);
        progress
    }

    pub fn transfer(total_bytes: u64) -> Self {
        let template = "{bar:24.cyan/dim} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left  {wide_msg}";
        Self::styled(ProgressBar::new(total_bytes), template)
    }

    /// For a transfer whose length is not known.
    pub fn open_transfer() -> Self {
        Self::styled(ProgressBar::new_spinner(), "{spinner:.cyan} {bytes}, {bytes_per_sec}")
    }

    /// Advances as `source` is read.
    pub fn counting<R: std::io::Read>(&self, source: R) -> impl std::io::Read + use<R> {
        self.0.wrap_read(source)
    }

    fn styled(bar: ProgressBar, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self(bar)
    }

    pub fn advance(&self, bytes: usize) {
        self.0.inc(bytes as u64);
    }

    pub fn warn(&self, text: &str) {
        self.0.suspend(|| warn(text));
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    pub fn set_message(&self, message: &str) {
        self.0.set_message(inert(message));
    }
}
