use std::fs;

use pols_channel::proto::*;
use tonic::{Code, Status};

use crate::support::*;

/// Each file is a name, a path and its content.
async fn configure(guest: &Guest, token: Option<&str>, files: &[[&str; 3]]) -> Result<(), Status> {
    let file = |&[name, path, data]: &[&str; 3]| SecretFile {
        name: name.into(),
        path: path.into(),
        data: data.to_owned().into(),
    };
    let configuration = Configuration {
        env: token.map(|token| ("TOKEN".into(), token.into())).into_iter().collect(),
        files: files.iter().map(file).collect(),
        ..crate::configure::named("sbx_1", "box")
    };
    guest.client().configure(configuration).await.map(drop)
}

#[tokio::test]
async fn a_secret_is_for_user_alone_and_stays_off_the_disk() {
    let guest = Guest::new().await;
    let outside = guest.path("opt/app/key");
    let files = [
        ["KEY", "~/.ssh/id", "hunter2"],
        ["APP", outside.to_str().unwrap(), "hunter2"],
        ["BARE", "", "hunter2"],
    ];
    configure(&guest, Some("hunter2"), &files).await.unwrap();
    assert_eq!(
        guest.sh("cat .ssh/id ../../opt/app/key ../../run/pols-guest/secrets/BARE").await,
        "hunter2".repeat(3)
    );
    assert_eq!(guest.sh("stat -Lc '%a %u' .ssh .ssh/id").await, format!("700 {UID}\n400 {UID}"));

    let holders =
        guest.run(ExecStart { root: true, ..shell("cd ../..; grep -rl hunter2 | cut -d/ -f1 | uniq") }).await;
    assert_eq!(holders.text(), "run");
    let watched =
        FileRef { path: ".ssh/id".into(), access: FileAccess::Confined.into(), ..FileRef::default() };
    let read = guest.client().read_file(FileRead { file: Some(watched), ..FileRead::default() }).await;
    assert_refused(read, Code::PermissionDenied, "watchers");
}

#[tokio::test]
async fn changed_moved_and_withdrawn_secrets_leave_nothing_behind() {
    let guest = Guest::new().await;
    configure(&guest, Some("old"), &[["A", "a", "old"], ["B", "b", "old"], ["C", "c", "old"]]).await.unwrap();
    configure(&guest, Some("new"), &[["A", "moved", "new"], ["B", "c", "new"]]).await.unwrap();
    assert_eq!(
        guest.sh("echo $TOKEN $(cat moved c) * $(ls ../../run/pols-guest/secrets)").await,
        "new newnew c moved A B"
    );

    // A copy boots with the links but without the tmpfs.
    fs::remove_dir_all(guest.path("run")).unwrap();
    configure(&guest, None, &[]).await.unwrap();
    assert_eq!(guest.sh("ls -A; echo ${TOKEN-unset}").await, "unset");
    assert_eq!(guest.get("run/pols-guest/env.sh"), "");
}

#[tokio::test]
async fn the_users_own_files_are_neither_overwritten_nor_removed() {
    let guest = Guest::new().await;
    guest.sh("printf mine >before; ln -s before link").await;
    configure(&guest, None, &[["A", "before", "x"], ["B", "link", "x"], ["C", "after", "x"]]).await.unwrap();
    guest.sh("rm after; printf mine >after").await;
    configure(&guest, None, &[]).await.unwrap();
    assert_eq!(guest.sh("cat before link after").await, "mine".repeat(3));
    assert_refused(configure(&guest, None, &[["../env.sh", "", "x"]]).await, Code::InvalidArgument, "name");
}
