//! One call of a tool: its way to the API, what it tells the client meanwhile, and how it fails.

use std::ops::RangeInclusive;

use pols_api::{ErrorCode, ExecRequest, ExecResult, NextOperation, Sandbox, Status};
use pols_client::Client;
use tokio::sync::watch;

use crate::content;

/// A tool error. The agent reads it, so it says how to do better.
#[derive(Debug, Clone)]
pub struct Failure {
    pub message: String,
    /// The API's, if it refused.
    pub code: Option<ErrorCode>,
    next: Option<NextOperation>,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None, next: None }
    }

    /// Puts a sentence before its own.
    pub fn after(self, sentence: &str) -> Self {
        Self { message: format!("{sentence} {}", self.message), ..self }
    }

    /// With the tool that would help, if the agent has it.
    pub fn into_text(self, has_tool: impl Fn(&str) -> bool) -> String {
        let tool = match self.next {
            Some(NextOperation::CreateSandbox) => "sandbox_create",
            Some(NextOperation::GetControl) => "control_wait",
            Some(NextOperation::GetSandbox) => "sandbox_get",
            Some(NextOperation::ListCheckpoints) => "checkpoint_list",
            Some(NextOperation::ListSandboxes) => "sandbox_list",
            Some(NextOperation::ListSecrets) => "vault_list",
            Some(NextOperation::ListServices) => "service_list",
            Some(NextOperation::ListVolumes) => "volume_list",
            Some(NextOperation::ResumeSandbox) => "sandbox_resume",
            Some(NextOperation::StartDeviceLogin) => {
                return self.message + " Ask the user to run `pols login`.";
            }
            _ => return self.message,
        };
        if has_tool(tool) { format!("{} Use {tool}.", self.message) } else { self.message }
    }
}

impl From<pols_client::Error> for Failure {
    fn from(error: pols_client::Error) -> Self {
        Self {
            message: error.to_string(),
            code: error.code(),
            next: error.next_step().map(|step| step.operation),
        }
    }
}

pub fn in_range(argument: &str, value: u64, range: RangeInclusive<u64>) -> Result<u64> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Failure::new(format!("{argument} must be from {} to {}, not {value}.", range.start(), range.end())))
}

#[derive(Clone)]
pub struct Call {
    /// Without a login there is none, which only a tool that needs one reports.
    client: Result<Client>,
    status: watch::Sender<String>,
}

impl Call {
    pub fn new(client: Result<Client>, status: watch::Sender<String>) -> Self {
        let told = status.clone();
        let client = client
            .map(|client| client.waiting_for_approvals(move |words| _ = told.send_replace(words.to_owned())));
        Self { client, status }
    }

    /// What progress notifications say from now on.
    pub fn say(&self, status: impl Into<String>) {
        self.status.send_replace(status.into());
    }

    /// Makes one request.
    pub async fn api<'a, T, F>(&'a self, request: impl FnOnce(&'a Client) -> F) -> Result<T>
    where
        F: Future<Output = pols_client::Result<T>>,
    {
        let client = self.client.as_ref().map_err(Clone::clone)?;
        Ok(request(client).await?)
    }

    pub async fn exec(&self, sandbox: &str, request: &ExecRequest) -> Result<ExecResult> {
        self.say("The command is running");
        Ok(content::fitted(self.api(|api| api.exec(sandbox, request)).await?))
    }
}

/// Judges a sandbox after a wait of `seconds` for `goal`.
pub fn arrived(sandbox: Sandbox, goal: Status, seconds: u64) -> Result<Sandbox> {
    let Sandbox { name, id, status, .. } = &sandbox;
    let fault = match *status {
        status if status == goal => return Ok(sandbox),
        Status::Failed => {
            format!("failed: {}", sandbox.last_error.as_deref().unwrap_or("no reason is known"))
        }
        Status::Paused if sandbox.last_error.is_some() => {
            format!("is still paused. {}", sandbox.last_error.as_deref().unwrap_or_default())
        }
        status if status.is_settled() => {
            format!("is {status}, not {goal}: something else changed it meanwhile.")
        }
        status => format!(
            "is still {status} after {seconds} s. The change goes on, so do not ask for it again; look at the \
             sandbox later."
        ),
    };
    Err(Failure::new(format!("Sandbox {name} ({id}) {fault}")))
}
