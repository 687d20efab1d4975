use pols_api::{AskForHelp, CreateVolume, ErrorCode, SaveTemplate, Status, Template};
use pols_control::Result;
use pols_driver::{ErrorKind, fake::Call};
use pols_store::{Store, jobs::Job};

use crate::harness::{Host, Server, hang_up, until};

async fn save(server: &Server) -> Result<Template> {
    let request = SaveTemplate {
        sandbox: "source".into(),
        name: "saved".into(),
        org: false,
        labels: Default::default(),
    };
    server.templates.save_template(&server.owner, request, Some("key")).await
}

#[test]
fn a_repeat_under_the_same_key_waits_for_the_first_result() {
    let host = Host::new();
    host.serve(async |server| {
        server.sandbox("source").await;
        let volume = || {
            server.volumes.create_volume(
                &server.owner,
                CreateVolume { name: "data".into(), size_bytes: None, labels: Default::default() },
                Some("other"),
            )
        };
        host.driver.hold(Call::SaveTemplate);
        host.driver.hold(Call::CreateVolume);
        hang_up(save(server), || host.driver.count(Call::SaveTemplate) == 1).await;
        hang_up(volume(), || host.driver.count(Call::CreateVolume) == 1).await;
        let release = async {
            // The repeats have found their keys once a later write has had its turn.
            server.sandbox("later").await;
            host.driver.release(Call::SaveTemplate);
            host.driver.release(Call::CreateVolume);
        };
        let (template, volume, ()) = tokio::join!(save(server), volume(), release);
        assert_eq!((template.unwrap().name.as_str(), volume.unwrap().name.as_str()), ("saved", "data"));
        assert_eq!([Call::SaveTemplate, Call::CreateVolume].map(|call| host.driver.count(call)), [1, 1]);
    });
}

#[test]
fn a_save_goes_on_after_a_crash_and_holds_up_the_deletion_of_its_source() {
    let host = Host::new();
    host.driver.hold(Call::SaveTemplate);
    let source = host.serve(async |server| {
        let source = server.sandbox("source").await;
        hang_up(save(server), || host.driver.count(Call::SaveTemplate) == 1).await;
        server.sandboxes.delete_sandbox(&server.owner, "source").await.unwrap();
        source
    });
    host.serve(async |server| {
        server.sandbox("later").await;
        assert_eq!(host.driver.count(Call::Delete), 0);
        host.driver.release(Call::SaveTemplate);
        assert_eq!(server.settled(&source).await.status, Status::Deleted);
        assert_eq!(
            server.templates.list_templates(&server.owner, Default::default()).await.unwrap().len(),
            1
        );
        assert_eq!(server.events("template.save").await.len(), 1);
    });
}

#[test]
fn a_save_that_fails_says_why_and_frees_its_name_and_key() {
    let host = Host::new();
    host.serve(async |server| {
        server.sandbox("source").await;
        host.driver.fail_next(Call::SaveTemplate, ErrorKind::NoSpace);
        assert_eq!(save(server).await.unwrap_err().code, ErrorCode::NoCapacity);
        assert!(server.events("template.save").await.is_empty());
        save(server).await.unwrap();
    });
}

#[test]
fn a_removal_that_fails_is_tried_again() {
    let host = Host::new();
    host.serve(async |server| {
        server.sandbox("source").await;
        save(server).await.unwrap();
        host.driver.fail_next(Call::DeleteTemplate, ErrorKind::Failed);
        server.templates.delete_template(&server.owner, "saved").await.unwrap_err();
        assert!(server.templates.list_templates(&server.owner, Default::default()).await.unwrap().is_empty());
    });
    host.serve(async |_| until(async || host.driver.disk_count() == 1).await);
}

/// The gateway refuses loopback, so each attempt fails at once and sends nothing.
#[test]
fn a_webhook_is_tried_again_after_a_crash_under_the_same_id() {
    let host = Host::new();
    let after_attempts = async |count: u32| {
        let store = Store::open(host.state.path()).await.unwrap();
        let read = async || pols_store::jobs::due(&mut store.read(), i64::MAX.into(), &[], 10).await.unwrap();
        until(async || read().await[0].attempts >= count).await;
        let Job::DeliverWebhook { id, body, .. } = read().await.remove(0).job else {
            panic!("it is no webhook")
        };
        (id, body)
    };
    let first = host.serve(async |server| {
        server.sandbox("a").await;
        server.webhooks.set_webhook(&server.owner, Some("http://127.0.0.1:9/"), None).await.unwrap();
        server
            .takeover
            .ask_for_help(&server.owner, "a", AskForHelp { reason: "Please log in".into() })
            .await
            .unwrap();
        after_attempts(1).await
    });
    assert!(first.1.contains("Please log in"));
    assert_eq!(host.serve(async |_| after_attempts(2).await), first);
}
