use pols_api::{CreateSandbox, ErrorCode, Hidden, ImportSecrets, SetSecret, limits};

use crate::harness::{Host, Server};

async fn set(server: &Server, value: &str) {
    let request = SetSecret { value: Some(Hidden(value.into())), ..SetSecret::default() };
    server.vault.set_secret(&server.owner, "TOKEN", request).await.unwrap();
}

#[test]
fn a_running_guest_has_each_change_by_the_time_it_is_answered() {
    let host = Host::new();
    host.serve(async |server| {
        set(server, "first").await;
        let request = CreateSandbox { secrets: vec!["TOKEN".into(); 20_000], ..CreateSandbox::default() };
        let id = server.sandboxes.create_sandbox(&server.owner, request, None).await.unwrap().id;
        assert_eq!(server.settled(&id).await.secrets, ["TOKEN"]);
        let given = || host.driver.configuration(&id).unwrap().env.get("TOKEN").cloned();
        assert_eq!(given().unwrap(), "first");
        set(server, "second").await;
        assert_eq!(given().unwrap(), "second");
        server.vault.delete_secret(&server.owner, "TOKEN").await.unwrap();
        assert_eq!(given(), None);
    });
}

#[test]
fn an_import_that_would_pass_the_limit_stores_nothing() {
    Host::new().serve(async |server| {
        let import = async |count: usize| {
            let values = (0..count).map(|number| (format!("V{number}"), Hidden("value".into()))).collect();
            server
                .vault
                .import_secrets(&server.owner, ImportSecrets { values, access: None, empty: None })
                .await
        };
        set(server, "first").await;
        assert_eq!(import(limits::SECRETS_PER_ORG).await.unwrap_err().code, ErrorCode::LimitExceeded);
        assert_eq!(server.vault.list_secrets(&server.owner).await.unwrap().len(), 1);
        assert_eq!(import(limits::SECRETS_PER_ORG - 1).await.unwrap().len(), limits::SECRETS_PER_ORG - 1);
    });
}
