use std::{fmt, sync::Arc};

use pols_api::{
    Approval, ApprovalStatus, ErrorCode, McpClient, McpClientReport, Problem, Sandbox, ToolPolicy,
};

use crate::{Client, Error, Result};

/// Short enough for proxies that close a quiet connection after a minute.
const POLL_SECONDS: u64 = 45;
const WORKSPACE_SECONDS: u64 = 600;

#[derive(Clone)]
pub(crate) struct Teller(Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for Teller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Teller")
    }
}

impl Client {
    /// Makes calls that need a person's approval wait for it, after a word to `tell`. Otherwise they fail
    /// with `ApprovalRequired`.
    pub fn waiting_for_approvals(mut self, tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_approval = Some(Teller(Arc::new(tell)));
        self
    }

    /// Returns when the call that got `refusal` is worth sending again.
    pub(crate) async fn until_answered(&self, refusal: Error) -> Result<()> {
        let (Error::Api(Problem { approval_id: Some(id), .. }), Some(Teller(tell))) =
            (&refusal, &self.on_approval)
        else {
            return Err(refusal);
        };
        tell(&format!("Waiting for a person to approve this at {}inbox", self.server().url()));
        loop {
            match self.wait_for::<Approval>(&["approvals", id.as_str()], POLL_SECONDS).await {
                Ok(approval) if approval.status == ApprovalStatus::Waiting => {}
                // A restart forgets approvals, and the call then asks anew.
                Err(error) if error.code() != Some(ErrorCode::NotFound) => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    pub async fn tool_policy(&self) -> Result<ToolPolicy> {
        self.get(&["tool-policy"])?.json().await
    }

    /// This key's calls that wait for a person.
    pub async fn approvals(&self) -> Result<Vec<Approval>> {
        self.all(&["approvals"], &()).await
    }

    pub async fn mcp_clients(&self) -> Result<Vec<McpClient>> {
        self.all(&["mcp-clients"], &()).await
    }

    pub async fn report_mcp_client(&self, report: &McpClientReport) -> Result<()> {
        self.post(&["mcp-clients"])?.body(report).no_content().await
    }

    /// This key's own, running. It is made if there is none.
    pub async fn open_workspace(&self) -> Result<Sandbox> {
        self.post(&["workspace"])?.lasting(WORKSPACE_SECONDS).json().await
    }
}
