use pols_api::{CreateSandbox, ForkSandbox, Sandbox, SandboxQuery, UpdateSandbox, limits};

use crate::{Client, Result, call::Call};

/// The lifecycle methods answer when the sandbox has settled or `wait_seconds` have passed, whichever is
/// first, so look at the status that they return.
impl Client {
    /// Repeating a call with the same `idempotency_key` returns the sandbox that the first one made.
    pub async fn create_sandbox(
        &self,
        request: &CreateSandbox,
        idempotency_key: Option<&str>,
        wait_seconds: u64,
    ) -> Result<Sandbox> {
        waiting(self.post(&["sandboxes"])?.body(request).idempotent(idempotency_key), wait_seconds).await
    }

    pub async fn fork_sandbox(
        &self,
        source: &str,
        request: &ForkSandbox,
        idempotency_key: Option<&str>,
        wait_seconds: u64,
    ) -> Result<Sandbox> {
        let call = self.post(&["sandboxes", source, "fork"])?.body(request).idempotent(idempotency_key);
        waiting(call, wait_seconds).await
    }

    pub async fn stop_sandbox(&self, sandbox: &str, wait_seconds: u64) -> Result<Sandbox> {
        waiting(self.post(&["sandboxes", sandbox, "stop"])?, wait_seconds).await
    }

    pub async fn resume_sandbox(&self, sandbox: &str, wait_seconds: u64) -> Result<Sandbox> {
        waiting(self.post(&["sandboxes", sandbox, "resume"])?, wait_seconds).await
    }

    pub async fn delete_sandbox(&self, sandbox: &str, wait_seconds: u64) -> Result<Sandbox> {
        waiting(self.delete(&["sandboxes", sandbox])?, wait_seconds).await
    }

    pub async fn wait_for_sandbox(&self, sandbox: &str, wait_seconds: u64) -> Result<Sandbox> {
        waiting(self.get(&["sandboxes", sandbox])?, wait_seconds).await
    }
}

async fn waiting(call: Call<'_>, seconds: u64) -> Result<Sandbox> {
    call.waiting(seconds).json().await
}

impl Client {
    /// A deleted sandbox is found by its id alone.
    pub async fn sandbox(&self, sandbox: &str) -> Result<Sandbox> {
        self.get(&["sandboxes", sandbox])?.json().await
    }

    /// All that match, however many pages they take. The query's cursor and limit are not used.
    pub async fn sandboxes(&self, query: SandboxQuery) -> Result<Vec<Sandbox>> {
        self.all(&["sandboxes"], &SandboxQuery { cursor: None, limit: Some(limits::PAGE_MAX_ITEMS), ..query })
            .await
    }

    pub async fn update_sandbox(&self, sandbox: &str, request: &UpdateSandbox) -> Result<Sandbox> {
        self.patch(&["sandboxes", sandbox])?.body(request).json().await
    }
}
