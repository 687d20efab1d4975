//! `/install.sh`, run as a user would run it.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::{Program, Pty, Server, assert_contains};

fn as_new_user(server: &Server, script: &str) -> Program {
    server.program("sh").without_env("POLS_URL").without_env("POLS_API_KEY").args(&["-c", script])
}

#[tokio::test]
async fn the_binary_carries_the_terms_of_what_it_includes() {
    let notices = Server::unstarted(&[]).command("licences").env("POLS_CONFIG", "/unreadable").ok().await;
    for part in
        ["@novnc/novnc", "Mozilla Public License", "\nleptos 0.8", "\nring 0.", "\navt 0.", "Apache License"]
    {
        assert_contains(&notices, part);
    }
    assert!(!notices.contains("\nproptest "), "only tests use it");
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn the_script_installs_a_cli_that_knows_its_server_and_goes_on_to_log_in() {
        let server = Server::fake(&[]).await;
        let install = format!("curl -fsSL {}/install.sh | sh", server.origin());
        assert_contains(as_new_user(&server, &install).ok().await, "Installed pols ");
        let me = as_new_user(&server, "~/.local/bin/pols whoami").env("POLS_API_KEY", &server.key).ok().await;
        assert_contains(me, "owner@example.com");
        assert_contains(
            fs::read_to_string(server.path("home/.local/share/pols/licences.txt")).unwrap(),
            "\nclap 4.",
        );

        let mut terminal = Pty::run(as_new_user(&server, &install));
        terminal.shows(&format!("{}/login/cli", server.origin())).await;
    }

    #[tokio::test]
    async fn the_script_installs_nothing_that_is_damaged_or_for_another_platform() {
        let server = Server::fake(&[]).await;
        fs::write(server.path("install.sh"), server.get("/install.sh").send().await.expect(200).body)
            .unwrap();
        let with_stand_in = |program: &str, body: &str| {
            let path = server.path(program).join(program);
            fs::create_dir(server.path(program)).unwrap();
            fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
            as_new_user(&server, &format!("PATH=$PWD/{program}:$PATH sh install.sh"))
        };
        with_stand_in("uname", "echo Darwin arm64").fails(1, "cargo install --locked").await;
        with_stand_in("curl", r#"/usr/bin/curl "$@" && echo >>"$5""#)
            .fails(1, "does not match its checksum")
            .await;
        assert_eq!(fs::read_dir(server.path("home/.local/bin")).unwrap().count(), 0);
    }
}
