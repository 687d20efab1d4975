//! What a Pod's status means for its sandbox.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerState, Pod, PodCondition};
use kube::ResourceExt;
use pols_driver::Exit;

use crate::objects::SANDBOX_LABEL;

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// Nothing is wrong so far.
    Starting,
    HeldUp(String),
    Up(IpAddr),
    Ended(Exit),
}

/// Rather than a Pod that copies a disk.
pub fn is_sandbox(pod: &Pod) -> bool {
    pod.labels().contains_key(SANDBOX_LABEL)
}

pub fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.as_ref()?.iter();
    conditions.find(|condition| condition.type_ == kind && condition.status == status)
}

fn container(pod: &Pod) -> Option<&ContainerState> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()?.state.as_ref()
}

fn sentence(reason: Option<&String>, message: Option<&String>) -> String {
    let words = message.or(reason).map_or("no reason is given", |words| words.trim());
    format!("{}.", words.trim_end_matches('.'))
}

fn removal(pod: &Pod) -> String {
    let node = node_of(pod);
    let by_kubelet = pod.status.as_ref().filter(|status| status.reason.is_some());
    let cause = by_kubelet.map(|status| sentence(status.reason.as_ref(), status.message.as_ref()));
    let by_others = || {
        condition(pod, "DisruptionTarget", "True").map(|it| sentence(it.reason.as_ref(), it.message.as_ref()))
    };
    match cause.or_else(by_others) {
        Some(cause) => format!("Its Pod was evicted from {node}: {cause}"),
        None if pod.metadata.deletion_timestamp.is_some() => "Its Pod was deleted from outside pols.".into(),
        None => format!("Its Pod on {node} was ended from outside, perhaps by a restart of the node."),
    }
}

pub fn exit_of_removed(pod: &Pod) -> Exit {
    match standing(pod) {
        Standing::Ended(exit) => exit,
        _ => Exit::Evicted(removal(pod)),
    }
}

pub fn standing(pod: &Pod) -> Standing {
    let status = pod.status.clone().unwrap_or_default();
    let state = container(pod).cloned().unwrap_or_default();
    let is_removed =
        pod.metadata.deletion_timestamp.is_some() || condition(pod, "DisruptionTarget", "True").is_some();
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        let ended = state.terminated.unwrap_or_default();
        return Standing::Ended(match ended.message.as_deref().map(serde_json::from_str) {
            Some(Ok(exit)) => exit,
            _ if is_removed || status.reason.is_some() => Exit::Evicted(removal(pod)),
            // A node that restarts reports 255 for all that ran on it, and a signal gives a clean exit.
            _ if matches!(ended.exit_code, 0 | 255) => Exit::Evicted(removal(pod)),
            _ => {
                let cause =
                    sentence(ended.reason.as_ref(), ended.message.as_ref().filter(|said| !said.is_empty()));
                Exit::Failed(format!(
                    "its Pod's process exited with {}: {}",
                    ended.exit_code,
                    cause.trim_end_matches('.')
                ))
            }
        });
    }
    // The container has no probe, so only the node's controller says this of one that runs.
    if state.running.is_some() && condition(pod, "Ready", "False").is_some() {
        return Standing::HeldUp(format!(
            "Its node {} has stopped answering. The sandbox goes on when the node returns, or starts elsewhere with \
             its disk once the node is deleted or marked out of service.",
            node_of(pod)
        ));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return Standing::HeldUp(format!("{} It is shutting down.", removal(pod)));
    }
    if let Some(unplaced) = condition(pod, "PodScheduled", "False") {
        let cause = sentence(unplaced.reason.as_ref(), unplaced.message.as_ref());
        return Standing::HeldUp(format!("It is waiting for a node: {cause}"));
    }
    if let Some(waiting) =
        state.waiting.filter(|waiting| waiting.reason.as_deref() != Some("ContainerCreating"))
    {
        return Standing::HeldUp(format!(
            "Its Pod cannot start: {}",
            sentence(waiting.reason.as_ref(), waiting.message.as_ref())
        ));
    }
    status
        .pod_ip
        .and_then(|address| address.parse().ok())
        .filter(|_| state.running.is_some())
        .map_or(Standing::Starting, Standing::Up)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ended(mut status: Value, terminated: Value) -> Standing {
        let state = json!({ "terminated": terminated });
        status["phase"] = "Failed".into();
        status["containerStatuses"] = json!([{ "name": "", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state }]);
        let pod = json!({ "metadata": {}, "spec": { "containers": [], "nodeName": "n1" }, "status": status });
        standing(&serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn what_the_node_did_starts_a_sandbox_again_and_what_would_recur_does_not() {
        let short = json!({ "reason": "Evicted", "message": "The node was low on resource: memory. " });
        let evicted = "Its Pod was evicted from n1: The node was low on resource: memory.";
        assert_eq!(ended(short, json!({ "exitCode": 137 })), Standing::Ended(Exit::Evicted(evicted.into())));
        let restarted = ended(json!({}), json!({ "exitCode": 255, "reason": "Unknown" }));
        assert!(matches!(restarted, Standing::Ended(Exit::Evicted(_))), "{restarted:?}");
        let failed = Exit::Failed("its Pod's process exited with 137: OOMKilled".into());
        assert_eq!(
            ended(json!({}), json!({ "exitCode": 137, "reason": "OOMKilled" })),
            Standing::Ended(failed)
        );
    }
}
