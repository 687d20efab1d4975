use std::fs;

use pols_channel::proto::FileAccess::{Confined, Root, User};
use pols_channel::proto::file_read_output::Output;
use pols_channel::proto::file_write_input::Input;
use pols_channel::proto::*;
use tokio_stream::StreamExt;
use tonic::{Code, Status};

use crate::support::*;

fn at(access: FileAccess, path: &str) -> Option<FileRef> {
    Some(FileRef { path: path.into(), access: access.into(), ..FileRef::default() })
}

fn to(access: FileAccess, path: &str) -> FileWrite {
    FileWrite { file: at(access, path), ..FileWrite::default() }
}

fn upload(start: FileWrite, content: &[u8]) -> Vec<FileWriteInput> {
    let data = content.chunks(60_000).map(|piece| Input::Data(piece.to_vec().into()));
    let messages = [Input::Start(start)].into_iter().chain(data).chain([Input::Commit(Empty {})]);
    messages.map(|input| FileWriteInput { input: Some(input) }).collect()
}

impl Guest {
    async fn write(&self, start: FileWrite, content: &[u8]) -> Result<FileInfo, Status> {
        Ok(self.client().write_file(tokio_stream::iter(upload(start, content))).await?.into_inner())
    }

    async fn read_part(&self, request: FileRead) -> Result<Vec<u8>, Status> {
        let mut messages = in_time(self.client().read_file(request)).await?.into_inner();
        assert!(matches!(messages.message().await?.unwrap().output, Some(Output::Info(_))));
        let mut content = Vec::new();
        while let Some(FileReadOutput { output: Some(Output::Data(data)) }) = messages.message().await? {
            content.extend(data);
        }
        Ok(content)
    }

    async fn read(&self, access: FileAccess, path: &str) -> Result<Vec<u8>, Status> {
        self.read_part(FileRead { file: at(access, path), ..FileRead::default() }).await
    }

    async fn list(&self, access: FileAccess, path: &str, cursor: &str) -> Result<FilePage, Status> {
        let listing =
            FileListing { directory: at(access, path), cursor: cursor.into(), ..Default::default() };
        Ok(self.client().list_files(listing).await?.into_inner())
    }

    async fn rename(&self, from: &str, to: &str, overwrite: bool) -> Result<FileInfo, Status> {
        Ok(self
            .client()
            .move_file(FileMove { file: at(User, from), to: to.into(), overwrite })
            .await?
            .into_inner())
    }

    async fn remove(&self, path: &str, recursive: bool) -> Result<(), Status> {
        self.client().remove_file(FileRemoval { file: at(User, path), recursive }).await.map(drop)
    }
}

#[tokio::test]
async fn a_file_comes_back_as_it_was_written_whole_or_in_part() {
    let guest = Guest::new().await;
    let content = noise(5 << 20);
    let start = FileWrite { mode: Some(0o775), make_parents: true, ..to(User, "~/a/b/data") };
    let info = guest.write(start, &content).await.unwrap();
    assert_eq!((info.kind(), &*info.name, info.size_bytes), (FileKind::File, "data", 5 << 20));
    assert_eq!(guest.sh("stat -c '%a %u' a a/b/data").await, format!("755 {UID}\n775 {UID}"));
    assert!(guest.read(User, "a/b/data").await.unwrap() == content);
    let part = |offset| FileRead { file: at(User, &info.path), offset, max_bytes: Some(70_000) };
    assert!(guest.read_part(part(5)).await.unwrap() == content[5..70_005]);
    assert!(guest.read_part(part(u64::MAX)).await.unwrap().is_empty());
    assert!(guest.read(User, "/proc/version").await.unwrap().starts_with(b"Linux"));
}

#[tokio::test]
async fn an_upload_that_stops_short_leaves_the_old_file_and_no_litter() {
    let guest = Guest::new().await;
    guest.sh("printf old >file").await;
    let entries = || fs::read_dir(&guest.home).unwrap().count();
    let mut unfinished = upload(to(User, "file"), &noise(1 << 20));
    unfinished.pop();
    let ended_early = guest.client().write_file(tokio_stream::iter(unfinished.clone())).await;
    assert_refused(ended_early, Code::Cancelled, "nothing changed");

    let mut client = guest.client();
    tokio::select! {
        _ = client.write_file(tokio_stream::iter(unfinished).chain(tokio_stream::pending())) => unreachable!(),
        () = eventually(|| entries() == 2) => {}
    }
    eventually(|| entries() == 1).await;
    assert_eq!(guest.get("home/user/file"), "old");
}

#[tokio::test]
async fn replacing_a_file_keeps_its_mode_its_owner_and_the_links_to_it() {
    let guest = Guest::new().await;
    guest.sh("touch -d 2020-01-01 script; chmod 750 script; ln -s script link").await;
    let stat = FileStat { file: at(User, "link"), follow_symlink: true };
    let seen = Some(guest.client().stat_file(stat).await.unwrap().into_inner().modified_unix_millis);
    let edit = FileWrite { if_modified_unix_millis: seen, ..to(Root, "link") };
    let info = guest.write(edit.clone(), b"new").await.unwrap();
    assert_eq!((info.mode, &*info.owner), (0o750, "user"));
    assert_refused(guest.write(edit, b"stale").await, Code::Aborted, "has changed");
    assert_eq!(guest.sh("readlink link; cat script").await, "script\nnew");
}

#[tokio::test]
async fn the_permissions_are_those_of_user_unless_root_is_asked_for() {
    let guest = Guest::new().await;
    let secret = guest.write(FileWrite { mode: Some(0o640), ..to(Root, "secret") }, b"key").await.unwrap();
    assert_eq!(secret.owner, "root");
    assert_refused(guest.read(User, "secret").await, Code::PermissionDenied, "permission denied");
    assert_refused(guest.write(to(User, "secret"), &noise(3 << 20)).await, Code::PermissionDenied, "secret");
    assert_refused(guest.write(to(User, "../new"), b"").await, Code::PermissionDenied, "new");
    assert_refused(guest.remove("../../etc/passwd", false).await, Code::PermissionDenied, "passwd");
    assert_eq!(guest.read(Root, "secret").await.unwrap(), b"key");
    std::os::unix::fs::chown(secret.path, None, Some(EXTRA_GID)).unwrap();
    assert_eq!(guest.read(User, "secret").await.unwrap(), b"key");
}

#[tokio::test]
async fn what_is_not_a_regular_file_is_refused_at_once_with_the_cause() {
    let guest = Guest::new().await;
    guest.sh("mkfifo fifo; mkdir folder; ln -s loop loop").await;
    for (path, cause) in [("fifo", "a FIFO"), ("folder", "a directory"), ("a\0b", "NUL")] {
        assert_refused(guest.read(User, path).await, Code::InvalidArgument, cause);
        assert_refused(guest.write(to(User, path), b"x").await, Code::InvalidArgument, cause);
    }
    assert_refused(guest.read(User, "/dev/zero").await, Code::InvalidArgument, "a device");
    assert_refused(guest.read(User, "missing").await, Code::NotFound, "missing\": no such file");
    assert_refused(guest.write(to(User, "no/file"), b"").await, Code::NotFound, "no such file");
    assert_refused(guest.write(to(User, "loop"), b"").await, Code::FailedPrecondition, "symbolic links");
    assert_refused(guest.list(User, "fifo", "").await, Code::InvalidArgument, "not a directory");
}

#[tokio::test]
async fn a_watcher_reads_only_what_is_beneath_home() {
    let guest = Guest::new().await;
    guest.put("home/user2/file", "next door");
    guest
        .sh("mkdir in; printf mine >in/file; ln -s in near; ln -s ../../etc out; ln -s /etc/passwd far")
        .await;
    assert_eq!(guest.read(Confined, "near/../near/file").await.unwrap(), b"mine");
    let next_door = guest.path("home/user2/file");
    for path in
        ["/etc/passwd", "../../etc/passwd", "out/passwd", "far", "../user2/file", next_door.to_str().unwrap()]
    {
        assert!(guest.read(User, path).await.is_ok());
        assert_refused(guest.read(Confined, path).await, Code::PermissionDenied, "watchers");
    }
    assert_refused(guest.list(Confined, "out", "").await, Code::PermissionDenied, "watchers");
    assert_refused(guest.write(to(Confined, "new"), b"").await, Code::PermissionDenied, "watchers");
    let entries = guest.list(Confined, "", "").await.unwrap().entries;
    let links: Vec<_> = entries.iter().map(|entry| (&*entry.link_target, entry.links_to_directory)).collect();
    assert_eq!(links, [("/etc/passwd", false), ("", false), ("in", true), ("../../etc", false)]);
}

#[tokio::test]
async fn a_huge_directory_is_listed_in_order_with_nothing_missed_or_repeated() {
    let guest = Guest::new().await;
    let names: Vec<_> = (0..50_000).map(|number| format!("{number:05}")).collect();
    guest.put("empty", "");
    for name in &names {
        fs::hard_link(guest.path("empty"), guest.home.join(name)).unwrap();
    }
    let (mut listed, mut cursor) = (Vec::new(), String::new());
    while listed.is_empty() || !cursor.is_empty() {
        let page = guest.list(User, "~", &cursor).await.unwrap();
        assert_eq!(page.total_entries, 50_000);
        listed.extend(page.entries.into_iter().map(|entry| entry.name));
        cursor = page.next_cursor;
    }
    assert!(listed == names);
}

#[tokio::test]
async fn a_page_of_very_long_links_still_fits_in_a_message() {
    let guest = Guest::new().await;
    for number in 0..400 {
        std::os::unix::fs::symlink("x/".repeat(2000), guest.home.join(number.to_string())).unwrap();
    }
    let page = guest.list(User, "", "").await.unwrap();
    assert!(!page.entries.is_empty() && !page.next_cursor.is_empty());
}

#[tokio::test]
async fn directories_and_links_are_made_moved_and_removed_without_surprises() {
    let guest = Guest::new().await;
    let folder = |make_parents| NewDirectory { directory: at(User, "a/b/"), mode: Some(0o777), make_parents };
    assert_refused(guest.client().make_directory(folder(false)).await, Code::NotFound, "a/b");
    assert_eq!(guest.client().make_directory(folder(true)).await.unwrap().into_inner().mode, 0o777);
    guest.client().make_directory(folder(true)).await.unwrap();
    assert_refused(guest.client().make_directory(folder(false)).await, Code::AlreadyExists, "exists");
    for target in ["nowhere", "a"] {
        let link = NewSymlink { link: at(User, "link"), target: target.into() };
        assert_eq!(guest.client().make_symlink(link).await.unwrap().into_inner().link_target, target);
    }

    guest.sh("printf 1 >one; printf 2 >two").await;
    assert_refused(guest.rename("one", "two", false).await, Code::AlreadyExists, "exists");
    guest.rename("one", "two", true).await.unwrap();
    guest.remove("link/", true).await.unwrap();
    assert_refused(guest.remove("a", false).await, Code::FailedPrecondition, "not empty");
    for home in ["", "~", ".", "a/..", "../user"] {
        assert_refused(guest.remove(home, true).await, Code::InvalidArgument, "inside it");
    }
    assert_eq!(guest.sh("cat two; ls -A . a").await, "1.:\na\ntwo\n\na:\nb");
    guest.remove("a", true).await.unwrap();
    assert_eq!(guest.sh("ls -A").await, "two");
}

#[tokio::test]
async fn a_directory_moves_to_another_file_system_with_the_users_permissions() {
    let guest = Guest::new().await;
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let target = format!("{}/moved", elsewhere.path().display());
    guest.sh("mkdir tree; printf leaf >tree/file").await;
    assert_refused(guest.rename("tree", &target, false).await, Code::FailedPrecondition, "permission denied");
    std::os::unix::fs::chown(&elsewhere, Some(UID), None).unwrap();
    assert_eq!(guest.rename("tree", &target, false).await.unwrap().owner, "user");
    assert_eq!(guest.sh(&format!("cat {target}/file; ls")).await, "leaf");
}
