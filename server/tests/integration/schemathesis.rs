//! Requests generated from the OpenAPI document, valid and not. None may get a 5xx or a reply outside its schema.

use http::Method;
use pols_api::Identity;
use serde_json::json;

use crate::harness::Server;

#[tokio::test]
async fn a_few_generated_requests_for_each_route_get_replies_that_fit_the_document() {
    run("fuzzing", 5).await;
}

#[tokio::test]
#[ignore = "scripts/test --suite long runs it"]
async fn many_generated_requests_for_each_route_get_replies_that_fit_the_document() {
    run("coverage,fuzzing", 50).await;
}

async fn run(phases: &str, examples: u32) {
    let python = std::env::var("POLS_TEST_PYTHON")
        .expect("POLS_TEST_PYTHON must have schemathesis. Run scripts/test.");
    let server = Server::start().await;
    server.sandbox("target").await;
    server.sandbox("spent").await;
    // Else every valid request to create one would boot another.
    let org = server.api(Method::GET, "/me").send().await.json::<Identity>().org.id;
    server
        .api(Method::PUT, &format!("/orgs/{org}/quota"))
        .json(json!({"running_sandboxes": 4}))
        .send()
        .await
        .expect(200);

    std::fs::write(server.path("schemathesis.toml"), include_str!("fixtures/schemathesis.toml")).unwrap();
    let schemathesis = server
        .program(python)
        .args(&["-m", "schemathesis.cli", "run", &format!("{}/api/v1/openapi.json", server.origin())])
        .args(&["--header", &format!("Authorization: Bearer {}", server.key), "--no-color"])
        .args(&["--phases", phases, "--max-examples", &examples.to_string()]);
    // It takes longer than the harness waits.
    let ran = tokio::process::Command::from(schemathesis.command).output().await.unwrap();
    let report = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success(), "{report}");
    eprintln!("{}", report.split_once("SUMMARY").expect("it should have run").1);
    // Its key and its sandbox lasted, so the requests were not all refused as unauthenticated.
    assert_eq!(
        server.pols(&["get", "target"]).json::<pols_api::Sandbox>().await.status,
        pols_api::Status::Running
    );
}
