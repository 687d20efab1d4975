//! Administration from a script, with a key that was made for it.

use pols_api::{ApiKey, Invitation, Role, ToolPolicy};

use crate::harness::{Program, Server, assert_contains};

async fn managing_key(server: &Server, cookie: &str) -> String {
    server.form_value(cookie, "create_key", &[("name", "script"), ("access", "manage")]).await
}

#[tokio::test]
async fn only_a_key_made_for_it_administers_and_it_cannot_pass_that_on() {
    let server = Server::fake(&[]).await;
    let key = managing_key(&server, &server.log_in().await).await;
    let script = |args: &[&str]| server.pols(args).env("POLS_API_KEY", &key);
    let calls: [&[&str]; 4] = [
        &["key", "create", "agent"],
        &["team", "invite"],
        &["policy", "clear", "--yes"],
        &["webhook", "get"],
    ];
    for call in calls {
        server.pols(call).fails(1, "key for administration").await;
    }

    let made = script(&["key", "create", "agent"]).ok().await;
    let agent = |args: &[&str]| -> Program { server.pols(args).env("POLS_API_KEY", &made) };
    agent(&["ls"]).ok().await;
    agent(&["key", "ls"]).fails(1, "key for administration").await;
    script(&["key", "create", "second", "--scope", "manage"]).fails(1, "Only a person").await;
    script(&["new"]).fails(1, "scope").await;
    assert!(script(&["key", "ls"]).json::<Vec<ApiKey>>().await.iter().any(|key| key.name == "agent"));
    script(&["key", "revoke", "agent", "--yes"]).ok().await;
    agent(&["ls"]).fails(1, "key").await;

    let invitation: Invitation = script(&["team", "invite", "--role", "viewer"]).json().await;
    server.get(invitation.url.as_ref().unwrap()).send().await.expect(200);
    script(&["team", "uninvite", invitation.id.as_str()]).ok().await;
    assert!(script(&["team", "invitations"]).json::<Vec<Invitation>>().await.is_empty());

    let admin = server.add_member("Admin", Role::Admin).await;
    let admins_key = managing_key(&server, &admin.cookie).await;
    server.pols(&["org", "ls"]).env("POLS_API_KEY", &admins_key).fails(1, "operator").await;
    script(&["org", "create", "Research"]).ok().await;
    assert_contains(script(&["org", "quota", "Research", "--running", "7"]).ok().await, "7");
    script(&["team", "role", &admin.email, "member"]).ok().await;
    server.pols(&["team", "invite"]).env("POLS_API_KEY", &admins_key).fails(1, "admin").await;

    script(&["webhook", "set", "https://hooks.example.com/pols"]).ok().await;
    assert_eq!(script(&["webhook", "get"]).ok().await, "https://hooks.example.com/pols");
    script(&["webhook", "rm"]).ok().await;
}

#[tokio::test]
async fn a_policy_file_is_checked_whole_and_its_bad_line_is_named() {
    let server = Server::fake(&[]).await;
    let key = managing_key(&server, &server.log_in().await).await;
    let set = |content: &[u8]| {
        std::fs::write(server.path("rules.txt"), content).unwrap();
        server.pols(&["policy", "set"]).args(&[server.path("rules.txt")]).env("POLS_API_KEY", &key)
    };
    set("\u{feff}# ours\r\ndeny tool sandbox.create\r\n".as_bytes()).ok().await;
    let stored: ToolPolicy = server.pols(&["policy"]).json().await;
    set(b"allow tool sandbox.create\n\ndeny tool sandbox.crate\n").fails(1, "Line 3").await;
    set(b"\n").fails(1, "pols policy clear").await;
    set(b"deny \xff").fails(1, "UTF-8").await;
    assert_eq!(server.pols(&["policy"]).json::<ToolPolicy>().await, stored);
    server.pols(&["new"]).fails(1, "deny tool sandbox.create").await;
}
