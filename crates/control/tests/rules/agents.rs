//! The host's side of a coding agent. The test speaks for the guest.

use pols_api::{
    Agent, AgentKind, AgentNeed, AgentState, ErrorCode, Hidden, OrgEgress, PromptAgent, Quota, SandboxId,
    SecretKind, SetSecret, StartAgent, limits,
};
use pols_channel::proto::{
    AgentPhase, AgentReport, AgentReports, AgentSetup, AgentStatus, AgentTool, AgentToolEnd, ToolKind,
    agent_report::Report, guest_call::Call,
};
use pols_control::{Actor, Result, WaitTime};
use pols_driver::Exit;

use crate::harness::{Host, Server, until};

fn request() -> StartAgent {
    StartAgent { prompt: Some("Go".into()), ..StartAgent::new(AgentKind::Claude) }
}

async fn try_start(server: &Server, actor: &Actor, request: StartAgent) -> Result<SandboxId> {
    let key = SetSecret {
        value: Some(Hidden("the-model-key".into())),
        kind: Some(SecretKind::Bound),
        hosts: Some(vec!["api.anthropic.com".into()]),
        ..SetSecret::default()
    };
    server.vault.set_secret(&server.owner, "ANTHROPIC_API_KEY", key).await.unwrap();
    Ok(server.agents.start_agent(actor, request, None, WaitTime::NONE).await?.remove(0).sandbox_id)
}

async fn start(server: &Server, actor: &Actor) -> SandboxId {
    let id = try_start(server, actor, request()).await.unwrap();
    server.settled(&id).await;
    id
}

async fn send(server: &Server, id: &SandboxId, text: &str) -> Result<Agent> {
    let request = PromptAgent { text: text.into(), question_id: None };
    server.agents.prompt_agent(&server.owner, id.as_str(), request).await
}

async fn read(server: &Server, id: &SandboxId) -> Agent {
    server.agents.get_agent(&server.owner, id.as_str(), WaitTime::NONE).await.unwrap()
}

fn setup(host: &Host, id: &SandboxId) -> AgentSetup {
    host.driver.configuration(id).unwrap().agent.unwrap()
}

fn status(phase: AgentPhase, last_input: u64) -> Report {
    Report::Status(AgentStatus { phase: phase.into(), last_input, ..AgentStatus::default() })
}

async fn report(host: &Host, id: &SandboxId, batch: i64, report: Report) {
    let reports = vec![AgentReport { report: Some(report) }];
    let call =
        AgentReports { run: setup(host, id).run, batch, output_tokens: 7, reports, ..Default::default() };
    assert_eq!(host.driver.call_host(id, Call::Report(call)).await.unwrap().error, "");
}

/// Why the command may not run, or nothing.
async fn judge(host: &Host, id: &SandboxId, command: &str) -> String {
    let tool = AgentTool {
        kind: ToolKind::Command.into(),
        name: "Bash".into(),
        subject: command.into(),
        cwd: "/home/user".into(),
        ..AgentTool::default()
    };
    host.driver.call_host(id, Call::Judge(tool)).await.unwrap().error
}

#[test]
fn a_prompt_is_kept_across_restarts_until_the_guest_has_taken_it_and_an_earlier_end_does_not_hide_it() {
    let host = Host::new();
    let id = host.serve(async |server| {
        let id = start(server, &server.owner).await;
        send(server, &id, "Then tidy up").await.unwrap();
        id
    });
    host.serve(async |server| {
        until(async || setup(&host, &id).inputs.len() == 2).await;
        let inputs = setup(&host, &id).inputs;
        assert_eq!([&*inputs[0].text, &*inputs[1].text], ["Go", "Then tidy up"]);
        report(&host, &id, 1, status(AgentPhase::Done, inputs[0].number)).await;
        assert_eq!(read(server, &id).await.state, AgentState::Working);
        report(&host, &id, 2, status(AgentPhase::Done, inputs[1].number)).await;
        assert_eq!(read(server, &id).await.state, AgentState::Done);
        assert_eq!(server.events("agent.done").await.len(), 1);
    });
}

#[test]
fn a_batch_that_is_sent_again_after_a_restart_counts_once() {
    let host = Host::new();
    let message = || Report::Message("Hello".into());
    let id = host.serve(async |server| {
        let id = start(server, &server.owner).await;
        report(&host, &id, 1, message()).await;
        id
    });
    host.serve(async |server| {
        report(&host, &id, 1, message()).await;
        assert_eq!(server.events("agent.message").await.len(), 1);
        assert_eq!(read(server, &id).await.output_tokens, 7);
    });
}

#[test]
fn an_agent_is_not_shown_as_working_while_its_sandbox_does_not_run() {
    let host = Host::new();
    host.serve(async |server| {
        let (paused, crashed) = (start(server, &server.owner).await, start(server, &server.owner).await);
        server.sandboxes.pause_sandbox(&server.owner, paused.as_str()).await.unwrap();
        assert_eq!(read(server, &paused).await.needs, Some(AgentNeed::Resume));
        report(&host, &crashed, 1, status(AgentPhase::Working, u64::MAX)).await;
        host.driver.exit(&crashed, Exit::PoweredOff);
        until(async || read(server, &crashed).await.state == AgentState::Failed).await;
    });
}

#[test]
fn the_rules_of_the_key_that_started_it_bind_its_commands_and_the_end_of_that_key_denies_them() {
    let host = Host::new();
    host.serve(async |server| {
        let key = server.new_key("deny command git push *").await;
        let bound = start(server, &server.agent(&key, "").await).await;
        let free = start(server, &server.owner).await;
        assert_eq!(judge(&host, &bound, "git status").await, "");
        assert!(judge(&host, &bound, "cd shop && git push").await.contains("git push"));
        assert_eq!(judge(&host, &free, "git push").await, "");
        let fork = server.sandboxes.fork_sandbox(&server.owner, bound.as_str(), Default::default(), None);
        let fork = server.settled(&fork.await.unwrap().id).await.id;
        assert!(judge(&host, &fork, "git push").await.contains("git push"));

        let keys = server.keys.list_keys(&server.owner).await.unwrap();
        let made = keys.iter().find(|key| key.name == "agent").unwrap();
        server.keys.revoke_key(&server.owner, &made.id).await.unwrap();
        assert!(judge(&host, &bound, "git status").await.contains("is gone"));
        send(server, &bound, "Go on").await.unwrap();
        assert_eq!(judge(&host, &bound, "git push").await, "");
    });
}

#[test]
fn prompts_past_the_limits_are_refused_and_the_rest_stay() {
    let host = Host::new();
    host.serve(async |server| {
        let id = start(server, &server.owner).await;
        let refusal = send(server, &id, &"a".repeat(limits::PROMPT_BYTES + 1)).await.unwrap_err();
        assert!(refusal.detail.contains("32 KiB"), "{refusal}");
        for _ in 1..limits::WAITING_PROMPTS {
            send(server, &id, "Again").await.unwrap();
        }
        assert_eq!(send(server, &id, "More").await.unwrap_err().code, ErrorCode::LimitExceeded);
        until(async || setup(&host, &id).inputs.len() == limits::WAITING_PROMPTS).await;
    });
}

#[test]
fn the_default_network_policy_stays_within_the_ceiling_which_must_allow_the_model() {
    Host::new().serve(async |server| {
        let set_ceiling = async |ceiling: &str| {
            let egress = OrgEgress { default: None, ceiling: Some(ceiling.parse().unwrap()) };
            server.egress.set_org_egress(&server.owner, egress, None).await.unwrap();
        };
        set_ceiling("@npm").await;
        assert!(try_start(server, &server.owner, request()).await.unwrap_err().detail.contains("ceiling"));
        set_ceiling("@npm,api.anthropic.com,example.com").await;
        let id = start(server, &server.owner).await;
        assert_eq!(server.get(&id).await.egress.to_string(), "@npm,api.anthropic.com");
    });
}

#[test]
fn tries_that_the_quota_has_no_room_for_are_refused_before_anything_is_created() {
    let host = Host::new();
    host.serve(async |server| {
        let org = server.accounts.identity(&server.owner).await.unwrap().org.id;
        let quota = Quota { running_sandboxes: Some(3), ..Quota::default() };
        server.quotas.set_quota(&server.owner, &org, quota, None).await.unwrap();
        let tries = |count| try_start(server, &server.owner, StartAgent { count: Some(count), ..request() });
        assert_eq!(tries(4).await.unwrap_err().code, ErrorCode::QuotaExceeded);
        let id = server.settled(&tries(3).await.unwrap()).await.id;
        assert_eq!(
            host.driver.call_host(&id, Call::Prepared(setup(&host, &id).run)).await.unwrap().error,
            ""
        );
        assert_eq!(host.driver.disk_count(), 3);
    });
}

#[test]
fn a_stop_before_it_has_begun_keeps_its_prompt() {
    let host = Host::new();
    host.serve(async |server| {
        let id = try_start(server, &server.owner, StartAgent { login: true, ..request() }).await.unwrap();
        server.settled(&id).await;
        report(&host, &id, 1, status(AgentPhase::LoggedOut, 0)).await;
        server.sandboxes.stop_sandbox(&server.owner, id.as_str()).await.unwrap();
        server.settled(&id).await;
        assert_eq!(read(server, &id).await.needs, Some(AgentNeed::Resume));
        server.sandboxes.resume_sandbox(&server.owner, id.as_str()).await.unwrap();
        server.settled(&id).await;
        assert_eq!(setup(&host, &id).inputs[0].text, "Go");
    });
}

#[test]
fn a_tool_that_wrote_gets_a_checkpoint_also_if_this_server_did_not_judge_it() {
    let host = Host::new();
    host.serve(async |server| {
        let id = start(server, &server.owner).await;
        let count =
            async || server.checkpoints.list_checkpoints(&server.owner, id.as_str()).await.unwrap().len();
        for (batch, kind) in (1..).zip([ToolKind::Command, ToolKind::Other]) {
            let before = count().await;
            host.driver.write_disk(&id, kind.as_str_name());
            let tool = Some(AgentTool { kind: kind.into(), ..AgentTool::default() });
            report(&host, &id, batch, Report::ToolEnd(AgentToolEnd { tool, ..AgentToolEnd::default() }))
                .await;
            until(async || count().await == before + 1).await;
        }
    });
}
