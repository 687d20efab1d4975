use pols_api::{AskForHelp, ErrorCode, ExecRequest, HelpStatus};
use pols_control::{Move, WaitTime};

use crate::harness::Host;

#[test]
fn control_and_its_hold_on_commands_survive_a_restart_and_so_does_the_note() {
    let host = Host::new();
    let command = || ExecRequest { command: vec!["true".into()], ..ExecRequest::default() };
    let (key, help) = host.serve(async |server| {
        server.sandbox("a").await;
        let key = server.new_key("").await;
        let request = AskForHelp { reason: "Please log in".into() };
        let help =
            server.takeover.ask_for_help(&server.agent(&key, "").await, "a", request).await.unwrap().id;
        for wanted in [Move::Take, Move::HoldCommands(true)] {
            server.takeover.move_control(&server.owner, "a", wanted).await.unwrap();
        }
        (key, help)
    });
    host.serve(async |server| {
        let agent = server.agent(&key, "").await;
        assert_eq!(
            server.commands.exec(&agent, "a", command()).await.unwrap_err().code,
            ErrorCode::HumanInControl
        );
        assert_eq!(
            server.takeover.get_help(&agent, &help, WaitTime::NONE).await.unwrap().status,
            HelpStatus::Helping
        );
        server
            .takeover
            .move_control(&server.owner, "a", Move::HandBack { note: "Done".into() })
            .await
            .unwrap();
    });
    host.serve(async |server| {
        let agent = server.agent(&key, "").await;
        let state = server.takeover.control_state(&agent, "a", WaitTime::NONE).await.unwrap();
        assert_eq!((state.holder, state.last_hand_back.unwrap().note.as_str()), (None, "Done"));
        assert_eq!(
            server.takeover.get_help(&agent, &help, WaitTime::NONE).await.unwrap().status,
            HelpStatus::Done
        );
        server.commands.exec(&agent, "a", command()).await.unwrap();
    });
}

#[test]
fn a_stop_ends_control_for_good() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("a").await;
        server.takeover.move_control(&server.owner, "a", Move::Take).await.unwrap();
        server.sandboxes.stop_sandbox(&server.owner, "a").await.unwrap();
        server.sandboxes.resume_sandbox(&server.owner, "a").await.unwrap();
        server.settled(&id).await;
    });
    host.serve(async |server| {
        assert_eq!(
            server.takeover.control_state(&server.owner, "a", WaitTime::NONE).await.unwrap().holder,
            None
        );
    });
}
