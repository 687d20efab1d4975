use pols_api::VolumeId;
use pols_driver::*;

use crate::harness::*;

const AS_USER: &str = "setpriv --reuid 1000 --regid 1000 --clear-groups";

async fn volume_at(server: &Server, guest_path: &str) -> VolumeMount {
    let volume = VolumeId::from_entropy(entropy());
    server.create_volume(&volume, 64 * MIB, Default::default()).await.unwrap();
    VolumeMount { volume, guest_path: guest_path.into() }
}

#[tokio::test]
async fn a_volume_is_shared_belongs_to_user_and_outlives_sandboxes() {
    let mut server = Server::new();
    let mounts = [volume_at(&server, "/srv/my data").await];
    let (first, second) = (server.created().await, server.created().await);
    let mut writer = server.boot_with(&first, &LIMITS, &mounts).await;
    assert_eq!(writer.run("ls -A '/srv/my data'").await, "");
    writer.run(&format!("cd '/srv/my data'; {AS_USER} sh -c 'echo shared > note'")).await;
    writer.run("exec 3< '/srv/my data/note'; flock 3; sleep 1000 >/dev/null 2>&1 &").await;

    server.restart();
    let mut reader = server.boot_with(&second, &LIMITS, &mounts).await;
    assert_eq!(reader.run("cd '/srv/my data'; cat note; stat -c %U note").await, "shared\nuser");
    reader.fails("flock -n '/srv/my data/note' true").await;

    for id in [&first, &second] {
        assert_eq!(server.delete_volume(&mounts[0].volume).await.unwrap_err().kind, ErrorKind::InUse);
        server.delete(id).await.unwrap();
    }
    server.create_volume(&mounts[0].volume, 64 * MIB, Default::default()).await.unwrap();
    let third = server.created().await;
    assert_eq!(
        server.boot_with(&third, &LIMITS, &mounts).await.run("cat '/srv/my data/note'").await,
        "shared"
    );
    server.stop(&third).await.unwrap();
    for _ in 0..2 {
        server.delete_volume(&mounts[0].volume).await.unwrap();
    }
    assert_eq!(server.start(&third, &LIMITS, &mounts).await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn a_volume_has_its_own_size_and_is_not_part_of_a_fork() {
    let server = Server::new();
    let mounts = [volume_at(&server, "/data").await];
    let used = async || server.volume_used_bytes(&mounts[0].volume).await.unwrap();
    assert!(used().await < MIB);
    let (id, fork) = (server.created().await, new_id());
    let mut shell = server.boot_with(&id, &LIMITS, &mounts).await;
    assert!(shell.fails("head -c 100M /dev/zero > /data/big").await.contains("No space left"));
    assert!(used().await > 48 * MIB);
    server.create_from(&fork, &Source::Sandbox(id.clone()), DISK_BYTES).await.unwrap();
    assert_eq!(server.boot(&fork).await.run("ls -A /data").await, "");
    server.stop(&id).await.unwrap();
    assert!(used().await > 48 * MIB);
}
