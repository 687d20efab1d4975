//! What a diff shows, and to whom.

use http::Method;
use pols_api::{ChangeKind, Diff, FoldKind, NoLines, Role, Status};

use super::{diff, take, work};
use crate::harness::{Server, assert_contains};

const PROJECT: &str = r#"mkdir -p app/src app/node_modules/left-pad app/dist; cd app
    echo '{"name":"left-pad","version":"1.3.0"}' > node_modules/left-pad/package.json
    echo '{}' > package.json; echo built > dist/main.js; echo ran > debug.log
    seq 20 > src/kept; seq 30 60 > src/moved; echo same > src/disguised; echo bye > src/gone; echo true > run
    python3 -m compileall -q $(echo 'pass' > src/tool.py; echo src/tool.py)"#;

#[tokio::test]
async fn it_shows_the_work_and_folds_the_rest_in_every_state_and_wakes_nothing() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    sandbox.pols("ssh").args(&["--", "sudo", "true"]).ok().await;
    assert_eq!(work(&diff(&sandbox, &[]).await), [""; 0], "a boot is no work");

    sandbox.sh(PROJECT).await;
    let package = r"mkdir -p /dev/shm/p/{DEBIAN,usr/bin}; cd /dev/shm; touch p/usr/bin/greeter
        printf 'Package: greeter\nVersion: 2.1\nArchitecture: all\nMaintainer: none\nDescription: none\n' > p/DEBIAN/control
        dpkg-deb -b p >/dev/null; sudo dpkg -i p.deb";
    sandbox.sh(package).await;
    let all = diff(&sandbox, &[]).await;
    assert_eq!(work(&all).len(), 7, "{:#?}", work(&all));
    let folded = |kind| {
        all.iter().find(|item| item.folded.as_ref().is_some_and(|fold| fold.kind == kind)).unwrap().note()
    };
    assert_contains(folded(FoldKind::Packages), "(+greeter 2.1)");
    assert_contains(folded(FoldKind::Dependencies), "(+left-pad 1.3.0)");
    assert_contains(folded(FoldKind::BuildOutput), "1 added");
    assert_eq!(diff(&sandbox, &["--path", "app", "--all"]).await.len(), 11);

    let before = take(&sandbox).await;
    let edits = "cd app; sed -i s/^7$/seven/ src/kept; mv src/moved src/here; rm src/gone; chmod +x run; ln -s run link
        touch -r src/disguised /dev/shm/time; echo SAME > src/disguised; touch -r /dev/shm/time src/disguised
        mkfifo pipe; head -c 9 /dev/zero > zeros; truncate -s 5G huge";
    sandbox.sh(edits).await;
    let expected = [
        "added app/huge too large to show",
        "added app/link +1 -0 link",
        "added app/pipe special file",
        "modified app/run mode 0644 → 0755",
        "modified app/src/disguised +1 -1",
        "deleted app/src/gone +0 -1",
        "renamed app/src/here from /home/user/app/src/moved",
        "modified app/src/kept +1 -1",
        "added app/zeros binary",
    ];
    assert_eq!(work(&diff(&sandbox, &["--from", &before]).await), expected);
    for (command, status) in [("pause", Status::Paused), ("stop", Status::Stopped)] {
        sandbox.pols(command).ok().await;
        assert_eq!(work(&diff(&sandbox, &["--from", &before]).await), expected);
        assert_eq!(sandbox.state().await.status, status);
    }
    let patch = sandbox.pols("diff").args(&["--from", &before, "--path", "app", "--patch"]).ok().await;
    assert_contains(&patch, "# Left out: huge, a file of over 64 MiB");
    assert_contains(&patch, "\n 6\n-7\n+seven\n 8\n");
    sandbox.pols("diff").args(&["--path", "absent"]).fails(1, "Neither state of the disk has").await;
    sandbox.pols("diff").args(&["--from", "absent"]).fails(1, "pols checkpoint ls app").await;
}

#[tokio::test]
async fn a_huge_tree_is_summed_up_and_nothing_is_lost_from_the_count() {
    let server = Server::start().await;
    let sandbox = server.sandbox("many").await;
    sandbox.sh("mkdir -p data/{a,b}; touch data/a/{1..4000} data/b/{1..20} note").await;
    let changes = diff(&sandbox, &["--path", "~"]).await;
    assert!(changes.len() <= pols_api::limits::DIFF_ITEMS as usize);
    let many =
        changes.iter().filter_map(|item| item.folded.as_ref()).filter(|fold| fold.kind == FoldKind::Many);
    assert_eq!(work(&changes).len() as u64 + many.map(|fold| fold.added).sum::<u64>(), 4021);
    assert!(work(&changes).contains(&"added note".to_owned()));
    assert_eq!(diff(&sandbox, &["--path", "data", "--all"]).await.len(), 4020);
}

#[tokio::test]
async fn a_watcher_gets_nothing_of_a_file_that_is_deleted_or_withheld_at_either_end_or_now() {
    let server = Server::start().await;
    let (sandbox, viewer) = (server.sandbox("box").await, server.add_member("Viewer", Role::Viewer).await);
    let names = "opened closed closed-later deleted deleted-later .env moved-in plain";
    sandbox.sh(&format!("for name in {names}; do echo old $name > $name; done; chmod 600 opened")).await;
    let from = take(&sandbox).await;
    let edits =
        "chmod 644 opened; chmod 600 closed; rm deleted; mv .env moved-out; mkdir -p .ssh; mv moved-in .ssh";
    sandbox
        .sh(&format!(
            "for name in {names}; do echo new $name >> $name; done; {edits}; echo new outside > /tmp/outside"
        ))
        .await;
    let to = take(&sandbox).await;
    sandbox.sh("chmod 600 closed-later; rm deleted-later").await;

    let read = async |key: &str, route: &str, [from, to]: [&String; 2]| {
        let path = format!("/sandboxes/box/{route}?from={from}&to={to}&hunks=true&all=true");
        server.api(Method::GET, &path).bearer(key).send().await.expect(200)
    };
    for ends in [[&from, &to], [&to, &from]] {
        for route in ["diff", "diff.patch"] {
            let (own, watched) =
                (read(&server.key, route, ends).await.text(), read(&viewer.key, route, ends).await.text());
            for name in names.split(' ') {
                assert_contains(&own, &format!("old {name}"));
                assert_eq!(watched.contains(&format!("old {name}")), name == "plain", "{name} in {watched}");
            }
            assert!(!watched.contains("outside"));
        }
    }
    let watched: Diff = read(&viewer.key, "diff", [&from, &to]).await.json();
    let deleted = watched.items.iter().find(|item| item.path == "/home/user/deleted").unwrap();
    assert_eq!((deleted.change, deleted.no_lines), (ChangeKind::Deleted, Some(NoLines::Withheld)));
    assert!(watched.withheld_items >= 5);
}
