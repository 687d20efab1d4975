use std::{
    fs::{self, File},
    io::Write,
};

use http::Method;
use pols_api::{ErrorCode, FileInfo, FilePage};
use rustix::process::Signal;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::harness::{Program, Pty, Server, assert_contains, host, noise, until, within};

/// Each entry's name, kind, mode, link target and content.
const DESCRIBE_TREE: &str =
    "find . -printf '%p %y %m %l\\n' | LC_ALL=C sort; find . -type f -exec cksum {} + | LC_ALL=C sort";

fn bash(server: &Server, script: &str) -> Program {
    server.program("bash").args(&["-ec", script])
}

#[tokio::test]
async fn a_tree_goes_in_and_comes_back_the_same() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let make = "umask 022; mkdir -p tree/empty tree/a/b; cd tree; seq 200000 > a/b/numbers; : > 'a b&c=d%20+#?é'
        echo 1 > $'new\\nline'; echo 2 > -dash; echo 3 > run; chmod 755 run; echo 4 > .secret; chmod 600 .secret
        ln -s a/b link; ln -s /absent dangling";
    bash(&server, make).ok().await;
    let original = bash(&server, &format!("cd tree; {DESCRIBE_TREE}")).ok().await;

    for (source, destination, copy) in
        [("tree", "web:", "tree"), ("tree/", "web:new", "new"), ("tree/.", "web:new", "new")]
    {
        server.pols(&["cp", "-r", source, destination]).ok().await;
        assert_eq!(
            sandbox.sh(&format!("cd {copy}; {DESCRIBE_TREE}")).await,
            original,
            "{source} to {destination}"
        );
    }
    for (destination, copy) in [("back", "back"), ("back", "back/tree"), ("back", "back/tree")] {
        server.pols(&["cp", "-r", "web:~/tree", destination]).ok().await;
        assert_eq!(bash(&server, &format!("cd {copy}; {DESCRIBE_TREE}")).ok().await, original);
    }

    sandbox.sh("mkdir many; cd many; touch $(seq 1100); mkfifo pipe").await;
    server.pols(&["cp", "-r", "web:many", "."]).fails(1, "many/pipe\": it is a FIFO").await;
    assert_eq!(fs::read_dir(server.path("many")).unwrap().count(), 1100);
    Pty::run(server.pols(&["cp", "tree/a/b/numbers", "web:"])).shows("of 1.23 MiB").await;
}

#[tokio::test]
async fn a_tree_is_one_event_and_one_entry_that_fails_stops_no_other() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    bash(&server, "mkdir -p tree/a; cd tree; seq 300 | split -l 1; echo new > a/locked").ok().await;
    sandbox.sh("mkdir -p tree/a; echo old | sudo tee tree/a/locked; sudo chmod 600 tree/a/locked").await;
    server.pols(&["cp", "-r", "tree", "web:"]).fails(1, "tree/a/locked\": permission denied").await;
    server.pols(&["cp", "-r", "web:tree", "back"]).fails(1, "tree/a/locked\": permission denied").await;
    assert_eq!(bash(&server, "cat back/x* | sort -n | diff - <(seq 300); ls back/a").ok().await, "");
    let events = sandbox.events().await.into_iter().filter(|event| event.operation.starts_with("file."));
    assert_eq!(
        Vec::from_iter(events.map(|event| event.detail)),
        ["/home/user/tree (300 files, 1092 bytes)", "/home/user/tree and all in it"]
    );
}

#[tokio::test]
async fn stock_tar_makes_and_reads_the_archives() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let make = "umask 022; mkdir -p tree/$(printf 'long%.0s' $(seq 50)); cd tree; seq 400000 > numbers; ln numbers twin; ln -s numbers link";
    bash(&server, make).ok().await;
    let original = bash(&server, &format!("cd tree; {DESCRIBE_TREE}")).ok().await;
    let route = |method, path: &str| server.api(method, &format!("/sandboxes/web/files/archive?path={path}"));
    let put =
        |path: &str, archive: Vec<u8>| route(Method::PUT, path).body("application/x-tar", archive).send();
    for format in ["gnu", "posix"] {
        put(format, bash(&server, &format!("tar -c -C tree --format={format} .")).run().await.stdout)
            .await
            .expect(200);
        assert_eq!(sandbox.sh(&format!("cd {format}; {DESCRIBE_TREE}")).await, original);
    }
    sandbox.sh("mkfifo gnu/left-out").await;
    let archive = route(Method::GET, "gnu").send().await.expect(200).body;
    assert_eq!(
        bash(&server, &format!("mkdir back; cd back; tar -x; {DESCRIBE_TREE}"))
            .stdin(archive.to_vec())
            .ok()
            .await,
        original
    );

    let outward = bash(&server, "tar -cP --transform=s,^,../, tree/numbers").run().await.stdout;
    put("inner", outward).await.expect_problem(ErrorCode::InvalidRequest, "leads out of the folder");
    let mut cut = bash(&server, "tar -c -C tree numbers").run().await.stdout;
    cut.truncate(1 << 20);
    assert!(put("gnu", cut).await.status >= 400);
    let zipped = bash(&server, "tar -cz tree").run().await.stdout;
    put("zipped", zipped).await.expect_problem(ErrorCode::InvalidRequest, "not compressed");
    assert_eq!(sandbox.sh("wc -l < gnu/numbers; ls -d tree zipped 2>/dev/null || true").await, "400000");
}

#[tokio::test]
async fn a_watchers_archive_does_not_name_a_withheld_file() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    sandbox.sh("mkdir tree; touch tree/.env.payroll").await;
    let viewer = server.add_member("viewer", pols_api::Role::Viewer).await;
    for (key, is_named) in [(&server.key, true), (&viewer.key, false)] {
        let archive = server.get("/api/v1/sandboxes/web/files/archive?path=tree").bearer(key).send().await;
        assert_eq!(String::from_utf8_lossy(&archive.expect(200).body).contains("payroll"), is_named);
    }
}

#[tokio::test]
async fn a_download_never_writes_through_a_link_that_the_sandbox_sent() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    bash(&server, "mkdir outside; echo mine > outside/file").ok().await;
    sandbox.sh("mkdir out; ln -s ../outside out/folder; ln -s ../outside/file out/file").await;
    server.pols(&["cp", "-r", "web:out", "."]).ok().await;

    sandbox.sh("rm out/file; echo theirs > out/file").await;
    server.pols(&["cp", "-r", "web:out", "."]).ok().await;
    sandbox.sh("rm out/folder; mkdir out/folder; echo theirs > out/folder/file").await;
    server.pols(&["cp", "-r", "web:out", "."]).fails(1, "not a folder").await;
    assert_eq!(bash(&server, "cat outside/* out/file").ok().await, "mine\ntheirs");
}

#[tokio::test]
async fn what_cannot_be_copied_gets_a_prompt_error_that_names_the_cause() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    sandbox.sh("mkfifo pipe; mkdir folder").await;
    for (path, code, cause) in [
        ("pipe", ErrorCode::InvalidRequest, "FIFO"),
        ("/dev/zero", ErrorCode::InvalidRequest, "device"),
        ("folder", ErrorCode::InvalidRequest, "folder"),
        ("absent", ErrorCode::NotFound, "absent"),
        ("/etc/shadow", ErrorCode::Forbidden, "denied"),
    ] {
        let read = server.api(Method::GET, &format!("/sandboxes/web/files/content?path={path}"));
        read.send().await.expect_problem(code, cause);
        server.pols(&["cp", &format!("web:{path}"), "copy"]).fails(1, cause).await;
        assert!(!server.path("copy").exists());
    }

    // The refusal comes while most of this is still unsent.
    File::create(server.path("big")).unwrap().set_len(200 << 20).unwrap();
    for (args, cause) in [
        (["big", "web:/etc/"], "denied"),
        (["big", "web:absent/"], "no folder"),
        (["big", "absent:dir/"], "no sandbox"),
        (["absent", "web:"], "absent"),
        (["big", "other"], "SB:PATH"),
        (["web:.bashrc", "absent/"], "no folder"),
    ] {
        server.pols(&["cp"]).args(&args).fails(1, cause).await;
    }
    server.pols(&["cp", "--root", "web:/etc/shadow", "copy"]).ok().await;
    server.pols(&["cp", "--root", "copy", "web:/etc/"]).ok().await;
    assert_eq!(sandbox.sh("sudo cmp /etc/shadow /etc/copy; stat -c %U /etc/copy").await, "root");
}

#[tokio::test]
async fn files_are_made_listed_moved_and_removed_over_rest_and_never_served_as_pages() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let files = |method, rest: &str| server.api(method, &format!("/sandboxes/web/files{rest}"));
    let write = |query: &str| {
        files(Method::PUT, &format!("/content?path=site/a.html{query}")).body("text/html", "<b>")
    };
    write("").send().await.expect_problem(ErrorCode::NotFound, "site");
    let written: FileInfo = write("&make_parents=true&mode=0600").send().await.expect(200).json();
    assert_eq!(
        (written.path.as_str(), written.mode.bits(), written.owner.as_str()),
        ("/home/user/site/a.html", 0o600, "user")
    );
    sandbox.sh("touch -d yesterday site/a.html").await;
    write(&format!("&if_modified_at={}", written.modified_at))
        .send()
        .await
        .expect_problem(ErrorCode::Conflict, "changed");

    let read = files(Method::GET, "/content?path=site/a.html").send().await.expect(200);
    assert_eq!((read.text().as_str(), read.header("content-type")), ("<b>", "application/octet-stream"));
    assert_contains(read.header("content-disposition"), "attachment");

    files(Method::POST, "/move")
        .json(json!({"path": "site/a.html", "to": "site/b.html"}))
        .send()
        .await
        .expect(200);
    let listed: FilePage = files(Method::GET, "?path=site").send().await.expect(200).json();
    assert_eq!(listed.items.iter().map(|file| file.name.as_str()).collect::<Vec<_>>(), ["b.html"]);
    files(Method::DELETE, "?path=site").send().await.expect_problem(ErrorCode::InvalidRequest, "empty");
    files(Method::DELETE, "?path=site&recursive=true").send().await.expect(204);
    sandbox.sh("test ! -e site").await;
}

#[tokio::test]
async fn a_transfer_that_is_cut_short_leaves_the_old_file_whole() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    sandbox.sh("mkdir in; echo old > in/file; truncate -s 15G huge").await;
    let writing = "sudo ls -l /proc/$(pgrep -ox pols-guest)/fd | grep /home/user/in/";
    let mut upload = TcpStream::connect(("127.0.0.1", server.port)).await.unwrap();
    let head = format!(
        "PUT /api/v1/sandboxes/web/files/content?path=in/file HTTP/1.1\r\nHost: localhost\r\n\
         Authorization: Bearer {}\r\nContent-Length: 2000000\r\n\r\n",
        server.key
    );
    upload.write_all(&[head.into_bytes(), noise(1_000_000)].concat()).await.unwrap();
    sandbox.until(writing).await;
    drop(upload);
    sandbox.until(&format!("! {writing}")).await;
    assert_eq!(sandbox.sh("ls -A in; cat in/file").await, "file\nold");

    bash(&server, "mkdir out; echo old > out/file").ok().await;
    let download = server.pols(&["cp", "web:huge", "out/file"]).spawn();
    until("the download to start", async || fs::read_dir(server.path("out")).unwrap().count() == 2).await;
    download.signal(Signal::INT);
    assert_eq!(download.finish().await.code, 130);
    assert_eq!(bash(&server, "ls -A out; cat out/file").ok().await, "file\nold");
}

/// Runs a copy, and returns the most memory that the CLI was seen to hold.
async fn peak_of(copy: Program) -> u64 {
    let (running, mut peak) = (copy.spawn(), 0);
    let pid = running.pid();
    let watching = until("the copy to end", async || {
        let held = host::process_status(pid, "VmHWM").map(|kib| kib.parse::<u64>().unwrap() << 10);
        peak = peak.max(held.unwrap_or(0));
        held.is_none()
    });
    tokio::join!(running.finish(), watching).0.ok();
    peak
}

#[tokio::test]
async fn a_large_file_moves_each_way_without_being_held_in_memory() {
    move_each_way(128).await;
}

#[tokio::test]
#[ignore = "in scripts/test --suite long"]
async fn a_gibibyte_moves_each_way_without_being_held_in_memory() {
    move_each_way(1024).await;
}

async fn move_each_way(mebibytes: u16) {
    const BOUND: u64 = 64 << 20;
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let (mut file, block) = (File::create(server.path("big")).unwrap(), noise((1 << 20) - 2));
    for number in 0..mebibytes {
        file.write_all(&[&number.to_be_bytes(), &block[..]].concat()).unwrap();
    }
    drop(file);
    let sum = bash(&server, "cksum big").ok().await;
    let http = server.http_process();
    host::reset_peak_memory(http);
    let before = host::peak_memory_bytes(http);

    assert!((1..BOUND).contains(&peak_of(server.pols(&["cp", "big", "web:"])).await));
    fs::remove_file(server.path("big")).unwrap();
    assert_eq!(sandbox.sh("cksum big").await, sum);
    assert!((1..BOUND).contains(&peak_of(server.pols(&["cp", "web:big", "."])).await));
    assert_eq!(bash(&server, "cksum big").ok().await, sum);

    assert!(host::peak_memory_bytes(http) < before + BOUND);
    let guest_kib = sandbox.sh("awk '/VmHWM/ { print $2 }' /proc/$(pgrep -ox pols-guest)/status").await;
    assert!(guest_kib.parse::<u64>().unwrap() << 10 < BOUND, "{guest_kib} KiB");
}

#[tokio::test]
async fn a_removal_is_refused_whole_or_says_and_records_that_it_was_partial() {
    let server = Server::start().await;
    server.pols(&["volume", "create", "data", "--size", "64MiB"]).ok().await;
    for path in ["/etc", "/usr/lib", "/home", "/etc/", "/mnt/../bin"] {
        server.pols(&["new", "--volume", &format!("data:{path}")]).fails(1, "path").await;
    }
    let sandbox =
        server.sandbox_with(&["box", "--size", "small", "--volume", "data:/home/user/work/data"]).await;
    sandbox.sh("sudo chown user work; mkdir mixed sticky; touch work/data/kept work/beside mixed/mine; sudo install -D /dev/null mixed/roots/file").await;
    sandbox.sh("sudo install -d -m 1777 sticky/shared; sudo install -d -m 777 sticky/shared/roots; touch sticky/shared/roots/{a..z}").await;
    let remove = async |path: &str| {
        let reply = server
            .api(Method::DELETE, &format!("/sandboxes/box/files?recursive=true&path={path}"))
            .send()
            .await;
        assert!(reply.status >= 400, "{reply:?}");
        reply.text()
    };
    for path in ["work/data", "work", "work&root=true", "mixed"] {
        assert_contains(remove(path).await, "so nothing was changed");
    }
    sandbox.sh("ls work/data/kept work/beside mixed/mine").await;
    assert!(!sandbox.events().await.iter().any(|event| event.operation == "file.remove"));
    assert_contains(remove("sticky").await, "part of it was done");
    sandbox.event("file.remove", "/home/user/sticky (").await;
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_client_that_sends_a_whole_upload_before_it_reads_still_gets_the_refusal() {
        let server = Server::fake(&[]).await;
        // More than the buffers of both sockets hold.
        let body = vec![0; 32 << 20];
        let head = format!(
            "PUT /api/v1/sandboxes/absent/files/content?path=file HTTP/1.1\r\nHost: localhost\r\n\
             Authorization: Bearer {}\r\nContent-Length: {}\r\n\r\n",
            server.key,
            body.len()
        );
        let mut upload = TcpStream::connect(("127.0.0.1", server.port)).await.unwrap();
        upload.write_all(&[head.into_bytes(), body].concat()).await.unwrap();
        let mut answer = String::new();
        within("the answer", upload.read_to_string(&mut answer)).await.unwrap();
        assert_contains(&answer, "no sandbox");
    }
}
