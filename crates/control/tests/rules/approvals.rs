use pols_api::{Approval, ApprovalId, ApprovalStatus, ErrorCode, ExecRequest, SandboxId};
use pols_control::{Result, WaitTime};

use crate::harness::{Host, Server, long_wait};

const ASK: &str = "ask class execute";
/// No mask would catch it.
const SECRET: &str = "correct horse battery";

async fn run(server: &Server, key: &str, sandbox: &SandboxId) -> Result<String> {
    let request =
        ExecRequest { command: vec!["cat".into()], stdin: Some(SECRET.into()), ..ExecRequest::default() };
    Ok(server.commands.exec(&server.agent(key, "").await, sandbox.as_str(), request).await?.stdout)
}

async fn park(server: &Server, key: &str, sandbox: &SandboxId) -> ApprovalId {
    run(server, key, sandbox).await.unwrap_err().approval_id.clone().unwrap()
}

async fn read(server: &Server, id: &ApprovalId, wait: WaitTime) -> Approval {
    server.policies.get_approval(&server.owner, id, wait).await.unwrap()
}

#[test]
fn a_waiting_call_and_its_answer_each_survive_a_restart_and_pass_once() {
    let host = Host::new();
    let (key, sandbox, id) = host.serve(async |server| {
        let (key, sandbox) = (server.new_key(ASK).await, server.sandbox("a").await);
        let id = park(server, &key, &sandbox).await;
        (key, sandbox, id)
    });
    host.serve(async |server| {
        assert_eq!(park(server, &key, &sandbox).await, id);
        server.policies.answer_approval(&server.owner, &id, true).await.unwrap();
    });
    host.serve(async |server| {
        assert_eq!(run(server, &key, &sandbox).await.unwrap(), "cat");
        assert_eq!(read(server, &id, WaitTime::NONE).await.status, ApprovalStatus::Used);
        assert_ne!(park(server, &key, &sandbox).await, id);
        assert_eq!(server.events("approval.approved").await.len(), 1);
    });
}

#[test]
fn a_waiting_call_is_sealed_outlasts_a_new_key_and_is_erased_when_answered() {
    let host = Host::new();
    host.serve(async |server| {
        let (key, sandbox) = (server.new_key(ASK).await, server.sandbox("a").await);
        let id = park(server, &key, &sandbox).await;
        assert!(host.stores(id.as_str()) && !host.stores(SECRET));
        server.vault.rotate_vault_key(&server.owner).await.unwrap();
    });
    host.serve(async |server| {
        let waiting = server.policies.list_approvals(&server.owner).await.unwrap().remove(0);
        assert!(waiting.arguments.contains(SECRET));
        server.policies.answer_approval(&server.owner, &waiting.id, false).await.unwrap();
        assert_eq!(read(server, &waiting.id, WaitTime::NONE).await.arguments, "");
    });
}

#[test]
fn a_call_that_nobody_answers_expires_also_across_a_restart() {
    let host = Host::new();
    let (key, sandbox, id) = host.serve(async |server| {
        server.policies.set_org_rules(&server.owner, ASK, 1, None).await.unwrap();
        let (key, sandbox) = (server.new_key("").await, server.sandbox("a").await);
        let id = park(server, &key, &sandbox).await;
        (key, sandbox, id)
    });
    host.serve(async |server| {
        assert_eq!(read(server, &id, long_wait()).await.status, ApprovalStatus::Expired);
        assert_eq!(run(server, &key, &sandbox).await.unwrap_err().code, ErrorCode::PolicyDenied);
        assert_eq!(server.events("approval.expired").await.len(), 1);
    });
}

#[test]
fn a_call_is_withdrawn_with_its_key_or_its_sandbox() {
    Host::new().serve(async |server| {
        let (key, other_key) = (server.new_key(ASK).await, server.new_key(ASK).await);
        let (sandbox, other_sandbox) = (server.sandbox("a").await, server.sandbox("b").await);
        let by_key = park(server, &key, &sandbox).await;
        let by_sandbox = park(server, &other_key, &other_sandbox).await;
        let kept = park(server, &other_key, &sandbox).await;
        server.accounts.log_out(&server.agent(&key, "").await).await.unwrap();
        server.sandboxes.delete_sandbox(&server.owner, "b").await.unwrap();
        for id in [by_key, by_sandbox] {
            assert_eq!(read(server, &id, long_wait()).await.status, ApprovalStatus::Withdrawn);
            let refusal = server.policies.answer_approval(&server.owner, &id, true).await.unwrap_err();
            assert_eq!(refusal.code, ErrorCode::Conflict);
        }
        assert_eq!(read(server, &kept, WaitTime::NONE).await.status, ApprovalStatus::Waiting);
    });
}
