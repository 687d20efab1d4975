//! Waiting for a person to approve a call.

use std::{fmt, sync::Arc};

use pols_api::{ApprovalStatus, ErrorCode, Problem};

use crate::{Client, Error, Result};

/// Short enough for proxies that close a quiet connection after a minute.
const POLL_SECONDS: u64 = 45;

#[derive(Clone)]
pub(crate) struct OnApproval(Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for OnApproval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnApproval")
    }
}

impl Client {
    /// Makes calls that need a person's approval pass a message to `tell` and wait. Otherwise they fail with
    /// `ApprovalRequired`.
    pub fn waiting_for_approvals(mut self, tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_approval = Some(OnApproval(Arc::new(tell)));
        self
    }

    /// Returns when the call that got `refusal` is worth sending again.
    pub(crate) fn until_answered(&self, refusal: Error) -> futures::future::BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (Error::Api(Problem { approval_id: Some(id), .. }), Some(OnApproval(tell))) =
                (&refusal, &self.on_approval)
            else {
                return Err(refusal);
            };
            tell(&format!("Waiting for a person to approve this at {}inbox", self.server().url()));
            loop {
                match self.get_approval(id, POLL_SECONDS).await {
                    Ok(approval) if approval.status == ApprovalStatus::Waiting => {}
                    // If it is gone, the call asks anew.
                    Err(error) if error.code() != Some(ErrorCode::NotFound) => return Err(error),
                    _ => return Ok(()),
                }
            }
        })
    }
}
