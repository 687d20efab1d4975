//! Tells the pols server which client is here, for its Connections page. A failure to is never the client's concern.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use pols_api::{McpClientReport, McpTransport};
use rmcp::model::Implementation;
use tokio::sync::watch;

use crate::server::Connect;

const HEARTBEAT: Duration = Duration::from_secs(30);
const LAST_REPORT_WAIT: Duration = Duration::from_secs(1);

pub struct Presence {
    connect: Arc<Connect>,
    /// Without a name until the client has given one.
    latest: watch::Sender<McpClientReport>,
}

impl Presence {
    pub fn new(toolset: &str, transport: McpTransport, connect: Arc<Connect>) -> Self {
        let report = McpClientReport {
            instance: format!("{:x}", RandomState::new().hash_one(toolset)),
            name: String::new(),
            version: String::new(),
            transport,
            toolset: toolset.to_owned(),
            tool: None,
            gone: false,
        };
        Self { connect, latest: watch::Sender::new(report) }
    }

    pub fn heard(&self, client: Option<Implementation>, tool: Option<&str>) {
        let Implementation { name, version, .. } =
            client.unwrap_or_else(|| Implementation::new("Unnamed client", ""));
        let report = McpClientReport { name, version, ..self.latest.borrow().clone() };
        self.latest.send_replace(report.clone());
        tokio::spawn(send(self.connect.clone(), McpClientReport { tool: tool.map(str::to_owned), ..report }));
    }

    /// Keeps the client listed while `connection` lasts, and no longer.
    pub async fn during<T>(&self, connection: impl Future<Output = T>) -> T {
        let report =
            |gone| send(self.connect.clone(), McpClientReport { gone, ..self.latest.borrow().clone() });
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                report(false).await;
            }
        };
        let outcome = tokio::select! {
            outcome = connection => outcome,
            never = heartbeat => never,
        };
        let _ = tokio::time::timeout(LAST_REPORT_WAIT, report(true)).await;
        outcome
    }
}

async fn send(connect: Arc<Connect>, report: McpClientReport) {
    if let Some(client) = (!report.name.is_empty()).then(|| connect().ok()).flatten() {
        let _ = client.report_mcp_client(&report).await;
    }
}
