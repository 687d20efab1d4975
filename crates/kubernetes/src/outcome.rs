//! What the API server's answer to a write means.

use pols_driver::{Error, ErrorKind, Result};

pub const ALREADY_EXISTS: &str = "AlreadyExists";
pub const NOT_FOUND: &str = "NotFound";

/// `tolerated` is the reason which means that it has been done already.
pub fn done<T>(outcome: kube::Result<T>, tolerated: &str, what: &str) -> Result<()> {
    let cause = match outcome {
        Ok(_) => return Ok(()),
        Err(kube::Error::Api(status)) if status.reason == tolerated => return Ok(()),
        // A 409 with another reason is a race, such as for a ResourceQuota.
        Err(kube::Error::Api(status)) if matches!(status.code, 409 | 429 | 500..) => status.message,
        Err(kube::Error::Api(status)) => {
            let message = format!("the cluster refused to {what}: {}", status.message);
            return Err(Error::new(ErrorKind::Failed, message));
        }
        Err(error) => error.to_string(),
    };
    Err(Error::new(ErrorKind::Waiting, format!("The cluster cannot {what} just now: {cause}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_refusal_that_would_recur_is_a_failure() {
        let kind = |code: u16, reason: &str| {
            let status = serde_json::from_value(json!({ "code": code, "reason": reason })).unwrap();
            done::<()>(Err(kube::Error::Api(status)), ALREADY_EXISTS, "").err().map(|error| error.kind)
        };
        assert_eq!(kind(409, "AlreadyExists"), None);
        for (code, reason) in [(409, "Conflict"), (429, "TooManyRequests"), (504, "Timeout")] {
            assert_eq!(kind(code, reason), Some(ErrorKind::Waiting));
        }
        for (code, reason) in [(403, "Forbidden"), (404, "NotFound"), (422, "Invalid")] {
            assert_eq!(kind(code, reason), Some(ErrorKind::Failed));
        }
    }
}
