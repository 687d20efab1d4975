//! Backups, and the data that earlier versions stored.

use std::{fs, path::Path};

use http::Method;
use pols_api::{Checkpoint, CheckpointKind, Link, Port, PortAccess, Status, Template};
use serde_json::json;

use crate::harness::{
    Database, Program, Sandbox, Server, assert_contains, noise, save_empty_image, save_tiny_image, test_file,
};

const RELEASED_FORMATS: [u32; 1] = [2];

const FIXTURES: &str = "fixtures/formats";
const SECRET: &str = "the value in the vault";

/// With an empty image store, so that only a backup can bring the image.
fn new_host() -> Server {
    let mut server = Server::unstarted(&[]);
    server.image_dir = server.path("images");
    server
}

/// A running server with one of each thing that is stored, on an image from `archive`.
async fn furnished_server(archive: &Path) -> Server {
    let mut server = Server::start().await;
    let import = server.command("image").args(&["import", "--name", &image_name(&server)]);
    import.args(&[archive]).ok().await;
    server.api(Method::PUT, "/image").json(json!({"name": image_name(&server)})).send().await.expect(200);
    server
        .pols(&["vault", "set", "TOKEN", "--kind", "file", "--path", "/home/user/token"])
        .stdin(SECRET)
        .ok()
        .await;
    server.pols(&["volume", "create", "shared", "--size", "64MiB"]).ok().await;
    server
        .sandbox_with(&["running", "--size", "small", "--secret", "TOKEN", "--volume", "shared:/shared"])
        .await;
    write(&server, "running:/home/user/note", "in the template").await;
    server.pols(&["template", "save", "running", "saved"]).ok().await;
    server.pols(&["fork", "running", "stopped"]).ok().await;
    write(&server, "stopped:/home/user/note", "in the stopped one").await;
    server.pols(&["stop", "stopped"]).ok().await;
    server.pols(&["update", "stopped", "--cpus", "1", "--label", "job=42", "--idle-pause", "1h"]).ok().await;
    server.pols(&["service", "add", "stopped", "app", "--", "serve", "forever"]).ok().await;
    server.pols(&["host", "stopped", "3000", "--wake"]).ok().await;
    write(&server, "running:/home/user/note", "in the checkpoint").await;
    server.pols(&["checkpoint", "new", "running", "named"]).ok().await;
    write(&server, "running:/home/user/note", "in the running one").await;
    write(&server, "running:/shared/note", "in the volume").await;
    server.key = server.form_value(&server.log_in().await, "create_key", &[("name", "restored")]).await;
    server
}

fn image_name(server: &Server) -> String {
    format!("tiny-{}-{}", std::process::id(), server.port)
}

/// Frees the shared store of its image.
async fn retire(mut server: Server) {
    server.release().unwrap();
    fs::remove_dir_all(server.data_dir()).unwrap();
    server.command("image").args(&["rm", &image_name(&server)]).ok().await;
}

async fn write(server: &Server, target: &str, text: &str) {
    fs::write(server.path("sent"), text).unwrap();
    server.pols(&["cp", "sent", target]).ok().await;
}

async fn read(server: &Server, source: &str) -> String {
    server.pols(&["cp", source, "received"]).ok().await;
    fs::read_to_string(server.path("received")).unwrap()
}

async fn assert_furnished(server: &Server) -> Sandbox {
    let running = Sandbox::new(server, server.pols(&["get", "running"]).json().await);
    running.event("sandbox.starting", "The host had stopped it").await;
    assert_eq!(running.reaches(Status::Running).await.resources(), pols_api::Size::Small.resources());
    assert_eq!(read(server, "running:/home/user/note").await, "in the running one");
    assert_eq!(read(server, "running:/shared/note").await, "in the volume");
    assert_eq!(read(server, "running:/home/user/token").await, SECRET);
    assert_eq!(server.pols(&["get", "stopped"]).json::<pols_api::Sandbox>().await.status, Status::Stopped);
    server.pols(&["resume", "stopped"]).ok().await;
    assert_eq!(read(server, "stopped:/home/user/note").await, "in the stopped one");
    let fresh = server.sandbox_with(&["fresh", "--template", "saved"]).await;
    assert_eq!(fresh.state().await.resources(), pols_api::Size::Small.resources());
    assert_eq!(read(server, "fresh:/home/user/note").await, "in the template");
    running.event("file.write", "/shared/note").await;
    server.log_in().await;
    running
}

async fn assert_has_checkpoints(server: &Server) {
    let listed: Vec<Checkpoint> = server.pols(&["checkpoint", "ls", "running"]).json().await;
    assert_eq!(
        Vec::from_iter(listed.iter().map(|one| one.kind)),
        [CheckpointKind::Creation, CheckpointKind::Manual]
    );
    assert_contains(
        server.pols(&["diff", "running", "--to", "named", "--patch"]).ok().await,
        "+in the checkpoint",
    );
    server.pols(&["restore", "running", "named"]).ok().await;
    assert_eq!(read(server, "running:/home/user/note").await, "in the checkpoint");
}

#[tokio::test]
async fn a_backup_stores_what_checkpoints_share_once() {
    let work = tempfile::tempdir().unwrap();
    let server = furnished_server(&save_tiny_image(&work.path().join("saved")).await).await;
    fs::write(server.path("big"), noise(32 << 20)).unwrap();
    server.pols(&["cp", "big", "running:big"]).ok().await;
    for name in ["a", "b", "c"] {
        write(&server, "running:note", name).await;
        server.pols(&["checkpoint", "new", "running", name]).ok().await;
    }
    server.command("backup").args(&[server.path("backup")]).ok().await;
    let archives = fs::read_dir(server.path("backup")).unwrap().flatten();
    let disks = archives.filter(|file| file.file_name().to_string_lossy().starts_with("disk-"));
    assert_eq!(disks.filter(|file| file.metadata().unwrap().len() >= 32 << 20).count(), 1);
    retire(server).await;
}

#[tokio::test]
async fn a_backup_of_a_running_server_restores_on_another_host() {
    let mut restored = new_host();
    let (backup, original) =
        (restored.path("backup"), furnished_server(&save_tiny_image(&restored.path("saved")).await).await);
    let link: Link = original.pols(&["share", "new", "running", "--scope", "stats"]).json().await;
    original.command("backup").args(&[&backup]).ok().await;
    write(&original, "running:/home/user/note", "after the backup").await;
    original.command("backup").args(&[&backup]).fails(1, "is not empty").await;
    original.command("restore").args(&[&backup]).fails(1, "overwrites nothing").await;
    restored.key.clone_from(&original.key);
    retire(original).await;

    let state = fs::read(backup.join("state.tar")).unwrap();
    fs::write(backup.join("state.tar"), &state[..state.len() / 2]).unwrap();
    restored.command("restore").args(&[&backup]).fails(1, "state.tar does not match its checksum").await;
    restored
        .command("restore")
        .args(&[restored.path("saved")])
        .fails(1, "no backup, or one that was cut off")
        .await;
    assert!(!restored.data_dir().exists());
    fs::write(backup.join("state.tar"), state).unwrap();

    restored.command("restore").args(&[&backup]).ok().await;
    restored.serve().await;
    assert_eq!(assert_furnished(&restored).await.exec(&["--", "greet"]).ok().await, "a b|1000|pols-guest");
    assert_has_checkpoints(&restored).await;
    assert!(restored.get(link.url.as_ref().unwrap()).send().await.redirect().ends_with(link.id.as_str()));
}

#[tokio::test]
async fn a_lost_disk_fails_the_backup_by_name_and_the_rest_restores_with_the_default_image() {
    let (server, mut restored) = (Server::start().await, new_host());
    restored.image_dir = restored.data_dir().join("images");
    let name = image_name(&server);
    let archive = save_tiny_image(&server.path("saved")).await;
    server.command("image").args(&["import", "--name", &name]).args(&[archive]).ok().await;
    server.api(Method::PUT, "/image").json(json!({"name": name})).send().await.expect(200);
    let lost = server.sandbox("lost").await;
    lost.pols("stop").ok().await;
    fs::remove_file(server.data_dir().join(format!("runtime/sandboxes/{}/disk.json", lost.id))).unwrap();
    let backup = restored.path("backup");
    server.command("backup").args(&[&backup]).fails(1, &format!("no disk for {}", lost.id)).await;
    restored.key.clone_from(&server.key);
    retire(server).await;

    restored.command("restore").args(&[&backup]).ok().await;
    restored.serve().await;
    assert_eq!(restored.sandbox("new").await.exec(&["--", "greet"]).ok().await, "a b|1000|pols-guest");
}

#[tokio::test]
#[ignore = "scripts/test --suite long runs it"]
async fn a_backup_under_a_committing_database_restores_whole_with_the_full_image() {
    let (original, mut restored) = (Server::start().await, new_host());
    let sandbox = original.sandbox("busy").await;
    let ledger = "import sqlite3\ndb = sqlite3.connect('ledger')\ndb.execute('create table rows (n)')\n\
                  for n in range(10**6):\n  db.execute('insert into rows values (?)', (n,)); db.commit()";
    sandbox.write("writer.py", ledger).await;
    sandbox.launch("python3 writer.py").await;
    sandbox.until("test $(stat -c %s ledger) -gt 10000").await;
    // Gigabytes take longer than the harness waits.
    let at_length = |program: Program| tokio::process::Command::from(program.command).status();
    assert!(at_length(original.command("backup").args(&[restored.path("backup")])).await.unwrap().success());
    sandbox.pols("rm").ok().await;
    assert!(at_length(restored.command("restore").args(&[restored.path("backup")])).await.unwrap().success());

    restored.key.clone_from(&original.key);
    restored.serve().await;
    let sandbox = Sandbox::new(&restored, restored.pols(&["get", "busy"]).json().await);
    sandbox.until("true").await;
    let check = "import sqlite3; print(*sqlite3.connect('ledger').execute('select *, (select count(*) = max(n) + 1 from rows) from pragma_integrity_check').fetchone())";
    assert_eq!(sandbox.exec(&["--", "python3", "-c", check]).ok().await, "ok 1");
    sandbox.sh("sudo true; docker ps").await;
}

#[tokio::test]
async fn a_folder_or_backup_from_a_newer_version_is_refused_untouched() {
    let mut server = Server::start().await;
    server.command("backup").args(&[server.path("backup")]).ok().await;
    server.release().unwrap();
    let (marker, manifest) = (server.data_dir().join("format"), server.path("backup/backup.json"));
    let ours = fs::read(&marker).unwrap();
    fs::write(&marker, "pols data 999\n").unwrap();
    let listing = || Program::new("find").args(&[server.data_dir()]).args(&["-printf", "%p %s %C@\n"]).ok();
    let before = listing().await;
    for command in [
        server.command("serve").args(&["--listen", "127.0.0.1:0"]),
        server.command("teardown"),
        server.command("backup").args(&[server.path("second")]),
        server
            .command("bootstrap")
            .args(&["--email", "a@example.com", "--org", "A"])
            .stdin("a long enough password"),
        server.command("reset-password").args(&["--email", "a@example.com"]),
    ] {
        command.fails(1, "from a newer pols").await;
    }
    assert_eq!(listing().await, before);
    fs::write(marker, ours).unwrap();

    fs::write(manifest, r#"{"format": 999, "disks": "in another shape"}"#).unwrap();
    new_host().command("restore").args(&[server.path("backup")]).fails(1, "Upgrade pols-server").await;
}

/// A fixture is a backup, since a data folder holds gigabytes of holes. `restore` changes none of its bytes.
#[tokio::test]
async fn what_each_released_format_and_the_present_one_stored_opens_whole() {
    let fresh = Server::start().await;
    let newest: u32 = fs::read_to_string(fresh.data_dir().join("format"))
        .unwrap()
        .trim()
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    for format in RELEASED_FORMATS.into_iter().chain([newest]) {
        let fixture = test_file(&format!("{FIXTURES}/{format}.tar.xz"));
        if !Path::new(&fixture).exists() {
            make_fixture(&fixture).await;
            panic!("format {format} had no fixture. Commit {fixture}, and never change it.");
        }
        let mut server = restored_from(&fixture).await;
        let migrations = migrations_in(&server).await;
        server.serve().await;
        assert_furnished(&server).await;
        if format == 2 {
            // It has no checkpoint of its creation, so it is compared with its image.
            assert_contains(server.pols(&["diff", "running", "--patch"]).ok().await, "+in the running one");
        } else {
            assert_has_checkpoints(&server).await;
            let [found] =
                &server.pols(&["ls", "--label", "job=42"]).json::<Vec<pols_api::Sandbox>>().await[..]
            else {
                panic!()
            };
            assert_eq!((found.cpus, found.idle_pause_seconds), (1, Some(3600)));
            assert_contains(server.pols(&["service", "ls", "stopped"]).ok().await, "serve forever");
            assert!(server.pols(&["host", "ls", "stopped"]).json::<Vec<Port>>().await[0].wake);
        }
        assert!(
            format < newest || migrations == migrations_in(&fresh).await,
            "a new migration needs a new data format"
        );
    }
}

async fn restored_from(fixture: &str) -> Server {
    let mut server = new_host();
    Program::new("tar").in_folder(server.path("")).args(&["-xf", fixture]).ok().await;
    server.command("restore").args(&[server.path("backup")]).ok().await;
    server.key = fs::read_to_string(server.path("api-key")).unwrap();
    server
}

#[tokio::test]
async fn what_format_2_left_open_is_closed_and_can_be_opened_again() {
    const KEY: &str = "stored-in-the-plain";
    let mut server = restored_from(&test_file(&format!("{FIXTURES}/2.tar.xz"))).await;
    let rows = format!(
        r#"UPDATE sandboxes SET env_json = '{{"API_KEY":"{KEY}","NODE_ENV":"production"}}';
        UPDATE orgs SET tool_rules = 'deny command #*';
        INSERT INTO ports SELECT id, 3000, FALSE FROM sandboxes UNION SELECT id, 3001, TRUE FROM sandboxes;
        INSERT INTO links (id, org_id, sandbox_id, user_id, scopes, control, audience, created_at, expires_at)
        SELECT 'lnk-000000000001', org_id, id, owner_id, 'ports', FALSE, 'anyone', 0, 200000000000000 FROM sandboxes WHERE name = 'running';
        INSERT INTO events (org_id, sandbox_id, at, kind, operation, actor, detail, output)
        SELECT org_id, id, 0, 'command', column1, 'Owner', 'echo {KEY}', column2 FROM sandboxes,
        (VALUES ('command.run', NULL), ('command.exit', '{KEY} production')) WHERE name = 'running'"#
    );
    Database::of(&server).await.run(&rows).await;
    server.serve().await;
    let running = assert_furnished(&server).await;

    let search = server.program("python3").args(&["-c", include_str!("fixtures/find_bytes.py"), KEY]);
    assert_eq!(search.args(&[server.data_dir().join("state")]).ok().await, "");
    assert_contains(read(&server, "running:/run/pols-guest/env.sh").await, KEY);
    let end = running.event("command.exit", "echo [secret:API_KEY]").await;
    assert_eq!(end.output.unwrap(), "[secret:API_KEY] production");
    let open = async || {
        let ports: Vec<Port> = server.pols(&["host", "ls", "running"]).json().await;
        let links: Vec<Link> = server.pols(&["share", "ls", "running"]).json().await;
        let templates: Vec<Template> = server.pols(&["template", "ls"]).json().await;
        (Vec::from_iter(ports.iter().map(Port::access)), links[0].ports.clone(), templates[0].org)
    };
    assert_eq!(open().await, (vec![PortAccess::Private, PortAccess::Public], vec![], false));
    for widening in ["host running 3000 --org", "share ports lnk-000000000001 3000", "template share saved"] {
        server.pols(&Vec::from_iter(widening.split(' '))).ok().await;
    }
    assert_eq!(open().await, (vec![PortAccess::Org, PortAccess::Public], vec![3000], true));
}

async fn migrations_in(server: &Server) -> String {
    let count = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1], uri=True).execute('select count(*) from _sqlx_migrations').fetchone())";
    let copy = "cp data/state/pols.db* . && python3 -c \"$0\" pols.db";
    Program::new("sh").in_folder(server.path("")).args(&["-ec", copy, count]).ok().await
}

/// Its image holds no program, and its account exists nowhere else.
async fn make_fixture(fixture: &str) {
    let work = tempfile::tempdir().unwrap();
    let archive = save_empty_image(&work.path().join("saved")).await;
    let server = furnished_server(&archive).await;
    server.command("backup").args(&[work.path().join("backup")]).ok().await;
    fs::write(work.path().join("api-key"), &server.key).unwrap();
    fs::create_dir_all(test_file(FIXTURES)).unwrap();
    Program::new("tar").in_folder(&work).args(&["-cJf", fixture, "backup", "api-key"]).ok().await;
    retire(server).await;
}
