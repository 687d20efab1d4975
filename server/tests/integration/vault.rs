use std::fs;

use http::Method;
use pols_api::{Role, SecretAccess, VaultEntry};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Pty, Sandbox, Server, assert_contains, host, noise};

async fn set(server: &Server, args: &[&str], value: impl Into<Vec<u8>>) -> VaultEntry {
    server.pols(&["vault", "set"]).args(args).stdin(value).json().await
}

async fn with_secrets(server: &Server, name: &str, secrets: &[&str]) -> Sandbox {
    let flags = secrets.iter().flat_map(|secret| ["--secret", secret]);
    server.sandbox_with(&[name, "--size", "small"].into_iter().chain(flags).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn entries_reach_commands_terminals_and_ssh_and_follow_every_change() {
    let mut server = Server::start().await;
    let value = "it's \"two\"\nlines of $HOME é";
    set(&server, &["TOKEN"], format!("{value}\r\n")).await;
    set(&server, &["UNATTACHED"], "kept out").await;
    set(&server, &["blob", "--path", "~/.keys/blob"], noise(64 << 10)).await;
    let sandbox = with_secrets(&server, "web", &["TOKEN", "blob"]).await;
    assert_eq!(sandbox.sh("printenv TOKEN; printenv UNATTACHED || true").await, value);
    assert_eq!(sandbox.pols("ssh").args(&["--", "printenv TOKEN"]).ok().await, value);
    assert!(sandbox.exec(&["cat", ".keys/blob"]).run().await.stdout == noise(64 << 10));
    let mut terminal = Pty::run(sandbox.pols("shell"));
    terminal.shows("user@web").await;
    terminal.press("printenv TOKEN; exit\r");
    terminal.shows("lines of $HOME é").await;

    let mut prompt = Pty::run(server.pols(&["vault", "set", "TOKEN"]));
    prompt.shows("not shown").await;
    prompt.press("rotatéé\x7f\x7fed\r");
    assert_eq!((prompt.exit_code().await, prompt.is_raw()), (0, false));
    assert!(!prompt.output().contains("rotat"));
    set(&server, &["blob"], "exact\n\n").await;
    let probe = "echo $TOKEN $(wc -c < .keys/blob)";
    assert_eq!(sandbox.sh(probe).await, "rotated 7");

    server.pols(&["vault", "set", "TOKEN"]).fails(1, "empty").await;
    server.pols(&["vault", "set", "TOKEN"]).stdin(vec![b'x'; (64 << 10) + 1]).fails(1, "64 KiB").await;
    server.api(Method::POST, "/vault-key/rotate").send().await.expect(204);
    sandbox.pols("stop").ok().await;
    server.restart(Signal::KILL).await;
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh(probe).await, "rotated 7");

    let fork = Sandbox::new(&server, sandbox.pols("fork").args(&["--secret", "UNATTACHED"]).json().await);
    assert_eq!(fork.sh("printenv TOKEN UNATTACHED").await, "rotated\nkept out");
    for name in ["TOKEN", "blob"] {
        server.pols(&["vault", "rm", name]).ok().await;
    }
    sandbox.sh("test -z \"$TOKEN\"; test ! -e .keys/blob").await;
}

#[tokio::test]
async fn a_secret_is_in_no_stored_file_log_response_or_template() {
    // Put together here, so that it is in no binary either.
    let marker = format!("marker-{}", host::free_port()).repeat(2);
    let mut server = Server::start().await;
    let mut responses = Vec::new();
    for args in [&["VARIABLE"][..], &["file", "--path", "~/file"], &["BOUND", "--host", "api.pols.test"]] {
        responses.push(format!("{:?}", set(&server, args, marker.clone()).await));
    }
    fs::write(server.path("import.env"), format!("IMPORTED={marker}")).unwrap();
    responses.push(server.pols(&["vault", "import", "import.env"]).ok().await);
    for bad in [
        json!({"value": [&marker]}),
        json!({"kind": &marker}),
        json!({"value": &marker, "base64": true}),
        json!(&marker),
    ] {
        responses.push(server.api(Method::PUT, "/secrets/BAD").json(bad).send().await.expect(400).text());
    }
    let sandbox = with_secrets(&server, "web", &["VARIABLE", "file", "BOUND", "IMPORTED"]).await;
    assert_eq!(sandbox.sh("echo $VARIABLE $IMPORTED $(cat file)").await, [marker.as_str(); 3].join(" "));
    assert_contains(sandbox.sh("printenv BOUND").await, "pols-bound-");
    sandbox.pols("ssh").args(&["--", "bash -lc true"]).ok().await;
    sandbox.exec(&["test", "-n", &marker]).ok().await;
    let ordinary = marker.replace("marker", "plain");
    sandbox.write("ordinary", &ordinary).await;
    server.pols(&["template", "save", "web", "base"]).ok().await;
    server.sandbox_with(&["--template", "base"]).await.sh("test -z \"$VARIABLE\"; test ! -e file").await;

    for path in ["/secrets", "/sandboxes", "/sandboxes/web", "/events", "/templates"] {
        responses.push(server.api(Method::GET, path).send().await.expect(200).text());
    }
    let cookie = server.log_in().await;
    for page in ["/vault", "/sandboxes/web", "/activity"] {
        responses.push(server.get(page).cookie(&cookie).send().await.expect(200).text());
    }
    server.stop(Signal::TERM).await;
    server.command("teardown").ok().await;
    for response in responses.iter().chain(&[server.log(), server.printed()]) {
        assert!(!response.contains(&marker), "{response}");
    }
    let holding = async |text| {
        let search = server.program("python3").args(&["-c", include_str!("fixtures/find_bytes.py"), text]);
        search.args(&[server.data_dir()]).ok().await
    };
    assert_ne!(holding(&ordinary).await, "", "the search should see into sandboxes' disks");
    assert_eq!(holding(&marker).await, "");
}

#[tokio::test]
async fn an_import_shows_its_names_first_and_sets_all_or_nothing() {
    let server = Server::start().await;
    let import = |flags: &[&str]| server.pols(&["vault", "import", ".env"]).args(flags);
    let listed = async || {
        let entries: Vec<VaultEntry> = server.pols(&["vault", "ls"]).json().await;
        entries.iter().map(|entry| format!("{} {}", entry.name, entry.access)).collect::<Vec<_>>()
    };
    set(&server, &["B", "--access", "restricted"], "old").await;
    assert_eq!(set(&server, &["B", "--org"], "old").await.access, SecretAccess::Restricted);
    fs::write(server.path(".env"), "A=1\nB=2\nC='open").unwrap();
    import(&[]).fails(1, "Line 3").await;
    fs::write(server.path(".env"), "A=1\nB=2\n").unwrap();
    import(&["--org"]).fails(1, "B is restricted").await;
    let preview: Value = import(&["--dry-run"]).json().await;
    assert_eq!(
        preview,
        json!([{"name": "A", "replaces": null, "empty": false}, {"name": "B", "replaces": "restricted", "empty": false}])
    );
    assert_eq!(listed().await, ["B restricted"]);

    let mut asked = Pty::run(import(&[]));
    asked.shows("replaces (restricted)").await;
    asked.shows("[y/N]").await;
    asked.press("y\r");
    assert_eq!(asked.exit_code().await, 0);
    assert_eq!(listed().await, ["A personal", "B restricted"]);
    assert_eq!(with_secrets(&server, "web", &["A", "B"]).await.sh("echo $A $B").await, "1 2");
}

#[tokio::test]
async fn attaching_an_entry_or_forking_a_sandbox_that_has_one_needs_permission_to_use_it() {
    let server = Server::start().await;
    let (member, admin) =
        (server.add_member("Member", Role::Member).await, server.add_member("Admin", Role::Admin).await);
    set(&server, &["PERSONAL"], "the owner's").await;
    set(&server, &["SHARED", "--access", "restricted"], "the org's").await;
    let create = |secret| member.runs(server.pols(&["new", "--size", "small", "--secret", secret]));
    create("PERSONAL").fails(1, "no vault entry").await;
    create("SHARED").fails(1, "may not use").await;
    admin
        .runs(with_secrets(&server, "owners", &["PERSONAL"]).await.pols("fork"))
        .fails(1, "not yours to use")
        .await;

    set(&server, &["SHARED", "--keep-value", "--allow", &member.email], "").await;
    let sandbox = Sandbox::new(&server, create("SHARED").json().await);
    assert_eq!(member.runs(sandbox.bash("echo $SHARED")).ok().await, "the org's");
    set(&server, &["SHARED", "--keep-value", "--allow", &admin.email], "").await;
    assert_eq!(member.runs(sandbox.bash("echo $SHARED")).ok().await, "");
    let entries: Vec<VaultEntry> = server.pols(&["vault", "ls"]).json().await;
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.sandboxes.join(","))), ["owners", ""]);
    member.runs(sandbox.pols("fork")).fails(1, "may not use").await;
}

#[tokio::test]
async fn a_reference_an_empty_value_and_a_name_that_is_set_twice_each_need_a_choice() {
    let server = Server::start().await;
    set(&server, &["TOKEN"], "stored").await;
    let sandbox = with_secrets(&server, "web", &["TOKEN"]).await;
    fs::write(server.path(".env"), "SHOP=Corner\nTOKEN=\nSENDER=\"${SHOP}\"\n").unwrap();
    let import = |flags: &[&str]| server.pols(&["vault", "import", ".env", "--json"]).args(flags);
    import(&[]).fails(1, "Line 3: The value of SENDER refers to another variable").await;
    import(&["--expand"]).fails(1, "TOKEN is empty").await;
    import(&["--expand", "--empty", "skip"]).ok().await;
    assert_eq!(
        with_secrets(&server, "other", &["SENDER", "TOKEN"]).await.sh("echo $SENDER $TOKEN").await,
        "Corner stored"
    );
    import(&["--no-expand", "--empty", "overwrite"]).ok().await;
    assert_eq!(sandbox.sh("echo [$TOKEN]").await, "[]");

    let print = |flags: &[&str]| {
        server.pols(&["exec", "web", "--env-file", ".env"]).args(flags).args(&["printenv", "SENDER"])
    };
    print(&[]).fails(125, "--expand").await;
    assert_eq!([print(&["--expand"]).ok().await, print(&["--no-expand"]).ok().await], ["Corner", "${SHOP}"]);
    server.pols(&["new", "--env", "TOKEN=typed", "--secret", "TOKEN"]).fails(1, "TOKEN").await;
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_value_that_comes_after_the_server_has_closed_the_idle_connection_is_stored() {
        let server = Server::fake(&[]).await;
        let slowly =
            server.program("sh").args(&["-c", r#"(sleep 22; echo late) | "$0" vault set LATE --json"#]);
        let entry: VaultEntry = slowly.args(&[server.pols(&[]).command.get_program()]).json().await;
        assert_eq!(entry.name, "LATE");
    }
}
