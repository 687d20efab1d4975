use pols_api::{AskForHelp, ControlState, HelpId, HelpRequest, PrivateEntry};

use crate::{Client, Result};

impl Client {
    /// Answers once no person has control, or `wait_seconds` have passed.
    pub async fn control(&self, sandbox: &str, wait_seconds: u64) -> Result<ControlState> {
        self.wait_for(&["sandboxes", sandbox, "control"], wait_seconds).await
    }

    pub async fn private_entries(&self) -> Result<Vec<PrivateEntry>> {
        self.all(&["private-entries"], &()).await
    }

    pub async fn ask_for_help(&self, sandbox: &str, reason: String) -> Result<HelpRequest> {
        self.post(&["sandboxes", sandbox, "help-requests"])?.body(&AskForHelp { reason }).json().await
    }

    /// Answers once it is no longer open, or `wait_seconds` have passed.
    pub async fn help_request(&self, id: &HelpId, wait_seconds: u64) -> Result<HelpRequest> {
        self.wait_for(&["help-requests", id.as_str()], wait_seconds).await
    }

    pub async fn cancel_help(&self, id: &HelpId) -> Result<HelpRequest> {
        self.delete(&["help-requests", id.as_str()])?.json().await
    }

    /// The org's open ones.
    pub async fn help_requests(&self) -> Result<Vec<HelpRequest>> {
        self.all(&["help-requests"], &()).await
    }
}
