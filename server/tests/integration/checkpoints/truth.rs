//! Diffs, patches and restores, held against a full comparison that the guest makes by itself.

use std::collections::BTreeMap;

use pols_api::{FileChange, FileState};
use serde::Deserialize;

use super::{diff, restore, take};
use crate::harness::{Sandbox, Server};

/// The image has files here, so some changes are to files that the disk does not hold.
const FOLDER: &str = "/etc/fonts";
const ROUNDS: u64 = 3;

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Facts {
    kind: String,
    mode: u32,
    uid: u32,
    gid: u32,
    size: u64,
    sha256: String,
    mtime: i128,
}

/// By the hex of each path within the folder.
type Files = BTreeMap<String, Facts>;
/// What a diff tells of a file.
type Told = (String, String, u32, u32, u64);

async fn describe(sandbox: &Sandbox, folder: &str) -> Files {
    serde_json::from_str(&sandbox.sh(&format!("sudo python3 random_files.py describe {folder}")).await)
        .unwrap()
}

fn timeless(files: &Files) -> Files {
    files.iter().map(|(path, facts)| (path.clone(), Facts { mtime: 0, ..facts.clone() })).collect()
}

/// Git keeps no folders, no owners and one bit of a mode.
fn as_git_sees(files: &Files) -> BTreeMap<&String, (&String, bool, &String)> {
    let files = files.iter().filter(|(_, facts)| facts.kind != "directory");
    files.map(|(path, facts)| (path, (&facts.kind, facts.mode & 0o100 != 0, &facts.sha256))).collect()
}

/// Each side of each path that differs. A folder that came or went is told by what is in it.
fn expected(before: &Files, after: &Files) -> [BTreeMap<String, Told>; 2] {
    let (before, after) = (timeless(before), timeless(after));
    [(&before, &after), (&after, &before)].map(|(own, other)| {
        let is_folder = |facts: &Facts| facts.kind == "directory";
        let is_told = |(path, facts): &(&String, &Facts)| {
            let has_entries = own.keys().any(|inner| inner.starts_with(&format!("{path}2f")));
            let is_implied = is_folder(facts) && has_entries && !other.get(*path).is_some_and(is_folder);
            other.get(*path) != Some(facts) && !is_implied
        };
        let told = |it: &Facts| (it.kind.clone(), format!("{:04o}", it.mode), it.uid, it.gid, it.size);
        own.iter().filter(is_told).map(|(path, facts)| (path.clone(), told(facts))).collect()
    })
}

fn reported(changes: &[FileChange]) -> [BTreeMap<String, Told>; 2] {
    let mut sides = [BTreeMap::new(), BTreeMap::new()];
    let key = |path: &String, exact: &Option<String>| {
        exact.clone().unwrap_or_else(|| hex::encode(path))[2 * FOLDER.len()..].to_owned()
    };
    let told = |it: &FileState| (it.kind.to_string(), it.mode.to_string(), it.uid, it.gid, it.size_bytes);
    for change in changes {
        let path = key(&change.path, &change.path_hex);
        let old = change.old_path.as_ref().map_or(path.clone(), |old| key(old, &change.old_path_hex));
        sides[0].extend(change.before.as_ref().map(|state| (old, told(state))));
        sides[1].extend(change.after.as_ref().map(|state| (path, told(state))));
    }
    sides
}

async fn run(seeds: std::ops::Range<u64>) {
    let server = Server::start().await;
    for seed in seeds {
        eprintln!("seed {seed}");
        let sandbox = server.sandbox("random").await;
        sandbox.write("random_files.py", include_str!("../fixtures/random_files.py")).await;
        let mut states = vec![("creation".to_owned(), describe(&sandbox, FOLDER).await)];
        assert!(states[0].1.len() > 10);
        for round in 0..ROUNDS {
            let seed = seed * ROUNDS + round;
            sandbox.sh(&format!("sudo rm -rf copy; sudo cp -r {FOLDER} copy; sudo python3 random_files.py change {seed} {FOLDER}")).await;
            let (now, (from, before)) = (describe(&sandbox, FOLDER).await, states.last().unwrap());
            let range = ["--from", from, "--path", FOLDER, "--all"];
            assert_eq!(reported(&diff(&sandbox, &range).await), expected(before, &now), "round {round}");

            let patch = sandbox.pols("diff").args(&range).args(&["--patch"]).run().await.stdout;
            // A clone has no empty folders.
            let apply = "cd copy && sudo find . -mindepth 1 -type d -empty -delete && sudo git apply --whitespace=nowarn";
            sandbox.bash(apply).stdin(patch).ok().await;
            assert_eq!(as_git_sees(&describe(&sandbox, "copy").await), as_git_sees(&now), "round {round}");
            states.push((take(&sandbox).await, now));
        }
        for (from, to) in [(0, 3), (3, 1)] {
            let ((from, before), (to, after)) = (&states[from], &states[to]);
            let changes = diff(&sandbox, &["--from", from, "--to", to, "--path", FOLDER, "--all"]).await;
            assert_eq!(reported(&changes), expected(before, after), "from {from} to {to}");
        }
        for (checkpoint, files) in [&states[1], &states[0], &states[3]] {
            restore(&sandbox, &[checkpoint, "--path", FOLDER]).await;
            assert_eq!(timeless(&describe(&sandbox, FOLDER).await), timeless(files), "paths of {checkpoint}");
        }
        restore(&sandbox, &[&states[2].0]).await;
        assert_eq!(describe(&sandbox, FOLDER).await, states[2].1);
        sandbox.pols("rm").ok().await;
    }
}

#[tokio::test]
async fn after_random_file_operations_diffs_patches_and_restores_are_exact() {
    let seed = std::env::var("POLS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    run(seed..seed + 1).await;
}

#[tokio::test]
#[ignore = "scripts/test --suite long runs it"]
async fn they_are_exact_for_thirty_more_seeds() {
    run(100..130).await;
}
