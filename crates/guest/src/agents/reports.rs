//! What waits to be told to the host, in order and within bounds.

use std::collections::VecDeque;

use pols_channel::proto::agent_report::Report;
use pols_channel::proto::{AgentReport, AgentReports};

const MAX_QUEUED_REPORTS: usize = 1000;
const MAX_QUEUED_BYTES: usize = 8 << 20;
const BATCH_REPORTS: usize = 50;
/// A batch ends with the report that passes this.
const BATCH_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Reports {
    queue: VecDeque<Report>,
    queued_bytes: usize,
    /// The counts for the next batch.
    pub next: AgentReports,
}

impl Reports {
    /// Without room, a status replaces the one before it, and anything else is counted.
    pub fn push(&mut self, report: Report) {
        if self.queue.len() >= MAX_QUEUED_REPORTS || self.queued_bytes >= MAX_QUEUED_BYTES {
            if !matches!(report, Report::Status(_)) {
                self.next.left_out_reports = self.next.left_out_reports.saturating_add(1);
                return;
            }
            let replaced = self.queue.pop_back_if(|last| matches!(last, Report::Status(_)));
            self.queued_bytes -= replaced.map_or(0, |report| report.encoded_len());
        }
        self.queued_bytes += report.encoded_len();
        self.queue.push_back(report);
    }

    pub fn count_skipped(&mut self) {
        self.next.skipped_events = self.next.skipped_events.saturating_add(1);
    }

    /// `None` when there is nothing to tell.
    pub fn take_batch(&mut self) -> Option<AgentReports> {
        let (mut batch, mut bytes) = (std::mem::take(&mut self.next), 0);
        while batch.reports.len() < BATCH_REPORTS
            && bytes < BATCH_BYTES
            && let Some(report) = self.queue.pop_front()
        {
            bytes += report.encoded_len();
            batch.reports.push(AgentReport { report: Some(report) });
        }
        self.queued_bytes -= bytes;
        (batch != AgentReports::default()).then_some(batch)
    }
}
