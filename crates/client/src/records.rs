use pols_api::{
    Event, EventQuery, ExportFormat, ExportQuery, FrameQuery, OrgStats, Page, Recording, SandboxStats,
    Timestamp, Usage, UsageQuery,
};

use crate::{Client, Download, Result};

impl Client {
    pub async fn sandbox_stats(&self, sandbox: &str) -> Result<SandboxStats> {
        self.get(&["sandboxes", sandbox, "stats"])?.json().await
    }

    pub async fn org_stats(&self) -> Result<OrgStats> {
        self.get(&["stats"])?.json().await
    }

    /// One page.
    pub async fn events(&self, query: &EventQuery) -> Result<Page<Event>> {
        self.get(&["events"])?.query(query).json().await
    }

    pub async fn export_events(&self, query: &EventQuery, format: ExportFormat) -> Result<Download> {
        let call = self.get(&["events", "export"])?.query(query).query(&ExportQuery { format: Some(format) });
        self.download(call, if format == ExportFormat::Csv { "text/csv" } else { "application/jsonl" }).await
    }

    pub async fn redact_event(&self, event: u64) -> Result<()> {
        self.post(&["events", &event.to_string(), "redact"])?.no_content().await
    }

    pub async fn recordings(&self, sandbox: &str) -> Result<Vec<Recording>> {
        self.all(&["sandboxes", sandbox, "recordings"], &()).await
    }

    pub async fn recorded_terminal(&self, sandbox: &str, recording: &str) -> Result<Vec<u8>> {
        let call = self.get(&["sandboxes", sandbox, "recordings", recording])?;
        self.read_body(call.receive("application/x-asciicast").await?).await
    }

    /// A JPEG, unless nothing was recorded at that moment.
    pub async fn recorded_frame(&self, sandbox: &str, at: Timestamp) -> Result<Option<Vec<u8>>> {
        let reply =
            self.get(&["sandboxes", sandbox, "recorded-frame"])?.query(&FrameQuery { at }).send().await?;
        Ok(Some(self.read_body(reply).await?).filter(|picture| !picture.is_empty()))
    }

    pub async fn usage(&self, query: &UsageQuery) -> Result<Usage> {
        self.get(&["usage"])?.query(query).json().await
    }

    pub async fn usage_csv(&self, query: &UsageQuery) -> Result<Vec<u8>> {
        self.read_body(self.get(&["usage.csv"])?.query(query).receive("text/csv").await?).await
    }
}
