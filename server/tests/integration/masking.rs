//! Credentials stay off the timeline and out of the database, and ordinary values stay readable.

use http::Method;
use pols_api::{ErrorCode, Event, Role};
use rustix::process::Signal;

use crate::harness::{Database, Sandbox, Server, assert_contains};

async fn output_of(sandbox: &Sandbox, script: &str) -> String {
    sandbox.sh(script).await;
    sandbox.event("command.exit", script).await.output.unwrap()
}

async fn state_files_with(server: &Server, text: &str) -> String {
    let search = server.program("python3").args(&["-c", include_str!("fixtures/find_bytes.py"), text]);
    search.args(&[server.data_dir().join("state")]).ok().await
}

#[tokio::test]
async fn variables_are_sealed_and_erased_and_only_credentials_among_them_are_masked() {
    let mut server = Server::start().await;
    let variables = [
        "OPENAI_API_KEY=plain-words-here",
        "UNNAMED=sk-proj-4fT9xQ2LmZ81vKd7Rw3NbY6c",
        "DATABASE_URL=postgres://app:hunter2hunter2@db:5432/shop",
        "NODE_ENV=production",
        "PORT=38080",
        "SSH_KEY_PATH=/home/user/keys/deploy",
    ];
    let sandbox =
        server.sandbox_with(&Vec::from_iter(variables.iter().flat_map(|variable| ["--env", variable]))).await;
    assert_eq!(state_files_with(&server, "production").await, "");
    server.api(Method::POST, "/vault-key/rotate").send().await.expect(204);
    server.restart(Signal::KILL).await;
    sandbox.until("true").await;
    let script = "echo $OPENAI_API_KEY $UNNAMED $DATABASE_URL $NODE_ENV $PORT $SSH_KEY_PATH";
    assert_contains(sandbox.sh(script).await, "plain-words-here sk-proj");
    assert_eq!(
        sandbox.event("command.exit", script).await.output.unwrap(),
        "[secret:OPENAI_API_KEY] [secret:UNNAMED] postgres://app:[secret:DATABASE_URL]@db:5432/shop production 38080 /home/user/keys/deploy\n"
    );
    assert_ne!(state_files_with(&server, "production").await, "");
    for credential in ["plain-words-here", "4fT9xQ2L", "hunter2"] {
        assert_eq!(state_files_with(&server, credential).await, "", "{credential}");
    }
    let mut database = Database::of(&server).await;
    let kept = "orgs WHERE EXISTS (SELECT 1 FROM sandboxes WHERE sealed_env IS NOT NULL) OR EXISTS (SELECT 1 FROM masked_values)";
    assert!(database.has(kept).await);
    sandbox.pols("rm").ok().await;
    assert!(!database.has(kept).await);
}

#[tokio::test]
async fn a_value_that_was_replaced_or_deleted_stays_masked_after_a_restart_and_in_copies() {
    let mut server = Server::start().await;
    let set =
        async |server: &Server, value: &str| server.pols(&["vault", "set", "TOKEN"]).stdin(value).ok().await;
    set(&server, "first-value").await;
    let sandbox = server.sandbox_with(&["box", "--size", "small", "--secret", "TOKEN"]).await;
    sandbox.sh("echo $TOKEN >kept").await;
    set(&server, "second-value").await;
    sandbox.sh("echo $TOKEN >>kept").await;
    server.pols(&["vault", "rm", "TOKEN"]).ok().await;
    server.pols(&["template", "save", "box", "saved"]).ok().await;
    server.restart(Signal::KILL).await;
    sandbox.until("true").await;
    let fork = Sandbox::new(&server, sandbox.pols("fork").json().await);
    for sandbox in [sandbox, fork, server.sandbox_with(&["--template", "saved"]).await] {
        assert_eq!(output_of(&sandbox, "cat kept").await, "[secret:TOKEN]\n[secret:TOKEN]\n");
    }
}

#[tokio::test]
async fn the_loss_of_the_vaults_key_does_not_put_a_disk_out_of_reach() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox_with(&["box", "--size", "small", "--env", "API_KEY=sealed-under-it"]).await;
    sandbox.write("note", "still here").await;
    sandbox.pols("stop").ok().await;
    server.stop(Signal::TERM).await;
    std::fs::remove_file(server.data_dir().join("state/vault.keys")).unwrap();
    server.serve().await;
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("cat note; echo $API_KEY").await, "still here");
    assert_contains(server.log(), "no variables until state/vault.keys is restored");
    server.api(Method::POST, "/vault-key/rotate").send().await.expect(204);
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn an_admin_redacts_a_command_and_that_is_recorded() {
        let server = Server::fake(&[]).await;
        let (admin, member) =
            (server.add_member("Admin", Role::Admin).await, server.add_member("Member", Role::Member).await);
        let sandbox = server.sandbox("box").await;
        sandbox.exec(&["--", "echo", "open sesame"]).stdin("more").ok().await;
        let end = sandbox.event("command.exit", "open sesame").await.id.to_string();
        let redact = || server.pols(&["redact", &end]);
        member.runs(redact()).fails(1, "admin").await;
        redact().fails(1, "what it did itself").await;
        assert_ne!(state_files_with(&server, "open sesame").await, "");
        admin.runs(redact()).ok().await;

        let commands: Vec<Event> = sandbox.pols("events").args(&["--kind", "command"]).json().await;
        let texts = commands.iter().map(|event| {
            (event.redacted, event.detail.as_str(), event.output.as_ref(), event.stdin.as_ref())
        });
        assert_eq!(Vec::from_iter(texts), [(true, "", None, None); 2]);
        assert_eq!(commands[1].exit_code, Some(0));
        assert_eq!(state_files_with(&server, "open sesame").await, "");
        let record = sandbox.event("timeline.redact", &commands[0].id.to_string()).await;
        assert_contains(&record.actor, "Admin");
        let again = server.api(Method::POST, &format!("/events/{}/redact", record.id));
        again.send().await.expect_problem(ErrorCode::Conflict, "cannot be redacted");
    }
}
