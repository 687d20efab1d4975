//! The manners of the REST API.

use http::Method;
use pols_api::{ErrorCode, NextOperation, Page, Sandbox, limits};
use serde_json::{Value, json};

use crate::harness::{McpClient, Server, assert_contains};

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_repeated_creation_makes_one_sandbox() {
        let server = Server::fake(&[]).await;
        let create = |size| {
            server
                .api(Method::POST, "/sandboxes")
                .header("idempotency-key", "once")
                .json(json!({"size": size}))
        };
        let replies = futures::future::join_all((0..4).map(|_| create("small").send())).await;
        let listed: Vec<Sandbox> = server.pols(&["ls"]).json().await;
        assert_eq!(listed.len(), 1);
        for reply in replies {
            assert_eq!(reply.expect(201).json::<Sandbox>().id, listed[0].id);
        }
        create("large").send().await.expect_problem(ErrorCode::Conflict, "Idempotency-Key");
    }

    #[tokio::test]
    async fn pages_cover_a_collection_once() {
        let server = Server::fake(&[]).await;
        for name in ["b", "c", "a"] {
            server.pols(&["new", name, "--size", "small", "--no-wait"]).ok().await;
            server.pols(&["rm", name, "--no-wait"]).ok().await;
        }
        let page = async |cursor: String| {
            let path = format!("/sandboxes?include_deleted=true&order=name&limit=2{cursor}");
            let page: Page<Sandbox> = server.api(Method::GET, &path).send().await.expect(200).json();
            (page.items.into_iter().map(|sandbox| sandbox.name).collect::<String>(), page.next_cursor)
        };
        let (first, cursor) = page(String::new()).await;
        assert_eq!(first, "ab");
        assert_eq!(page(format!("&cursor={}", cursor.unwrap())).await, ("c".to_owned(), None));
    }

    #[tokio::test]
    async fn bad_input_gets_a_problem_that_names_the_fault_and_changes_nothing() {
        let server = Server::fake(&[]).await;
        let sandbox = server.sandbox("web").await;
        let post = |path| server.api(Method::POST, path);
        for (path, body, fault) in [
            ("/sandboxes", json!({"name": "Not A Label"}), "lowercase"),
            ("/sandboxes", json!({"name": "sbx-01z0z9abcdef"}), "like an id"),
            ("/sandboxes", json!({"size": "huge"}), "xlarge"),
            ("/sandboxes", json!({"nmae": "web"}), "nmae"),
            ("/sandboxes", json!({"env": {"A B": "c"}}), "A B"),
            ("/sandboxes?wait_seconds=soon", json!({}), "wait_seconds"),
            ("/sandboxes/web/exec", json!({"command": []}), "empty"),
            ("/sandboxes/web/exec", json!({"command": "ls -l"}), "command"),
            ("/sandboxes/web/exec", json!({"command": ["echo", "\0"]}), "NUL"),
            ("/sandboxes/web/exec", json!({"command": ["true"], "timeout_seconds": u64::MAX}), "timeout"),
            ("/sandboxes/web/links", json!({"scopes": []}), "scope"),
            (
                "/sandboxes/web/links",
                json!({"scopes": ["desktop"], "expires_in_seconds": u64::MAX}),
                "30 days",
            ),
            ("/sandboxes/web/ports", json!({"port": 0}), "65535"),
            ("/sandboxes/web/ports", json!({"port": 70_000}), "port"),
            ("/sandboxes/web/ports", json!({"port": 9222}), "DevTools"),
        ] {
            post(path).json(body).send().await.expect_problem(ErrorCode::InvalidRequest, fault);
        }
        let oversized = json!({"name": "x".repeat(limits::JSON_BODY_BYTES)});
        for (request, code, fault) in [
            (post("/sandboxes").body("application/json", "{"), ErrorCode::InvalidRequest, "JSON"),
            (post("/sandboxes").json(oversized), ErrorCode::TooLarge, "4 MiB"),
            (post("/sandboxes").json(json!({"name": "web"})), ErrorCode::NameTaken, "web"),
            (post("/sandboxes/absent/stop"), ErrorCode::NotFound, "absent"),
            (server.api(Method::GET, "/sandboxes?cursor=nonsense"), ErrorCode::InvalidRequest, "cursor"),
            (server.api(Method::GET, "/nonsense"), ErrorCode::NotFound, "openapi.json"),
            (server.api(Method::PUT, "/sandboxes"), ErrorCode::MethodNotAllowed, ""),
            (server.api(Method::GET, "/me").bearer("nonsense"), ErrorCode::Unauthenticated, "key"),
        ] {
            request.send().await.expect_problem(code, fault);
        }
        assert_eq!(server.pols(&["ls", "--all"]).json::<Vec<Sandbox>>().await, [sandbox.state().await]);
        for collection in ["share", "host"] {
            assert_eq!(server.pols(&[collection, "ls", "web"]).json::<Value>().await, json!([]));
        }
    }

    #[tokio::test]
    async fn the_openapi_document_needs_no_key_and_defines_what_it_refers_to() {
        let server = Server::fake(&[]).await;
        let reply = server.get("/api/v1/openapi.json").send().await.expect(200);
        let (text, document) = (reply.text(), reply.json::<Value>());
        let references: Vec<_> =
            text.split("\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(references.contains(&"/components/schemas/Sandbox"), "{references:?}");
        for reference in references {
            assert!(document.pointer(reference).is_some(), "{reference} is not defined");
        }
    }

    #[tokio::test]
    async fn each_client_is_told_the_next_step_in_its_own_terms() {
        let server = Server::fake(&[]).await;
        let document = server.get("/api/v1/openapi.json").send().await.expect(200).text();
        for operation in NextOperation::ALL.iter().filter(|operation| **operation != NextOperation::Other) {
            assert!(document.contains(&format!(r#""operationId":"{operation}""#)), "{operation}");
        }
        let sandbox = server.sandbox("demo").await;
        sandbox.pols("stop").ok().await;
        let exec = server.api(Method::POST, "/sandboxes/demo/exec").json(json!({"command": ["true"]}));
        let problem: Value = exec.send().await.expect(409).json();
        assert_eq!(problem["next"], json!({"operation": "resume_sandbox", "sandbox": "demo"}));
        sandbox.exec(&["true"]).fails(125, "`pols resume demo`").await;
        server.pols(&["get", "dmeo"]).fails(1, "`pols ls`").await;

        let mut agent = McpClient::start(server.pols(&["mcp"])).await;
        let call = json!({"name": "sandbox_exec", "arguments": {"sandbox": "demo", "command": ["true"]}});
        assert_contains(agent.ask("tools/call", call).await.to_string(), "Use sandbox_resume.");
    }

    #[tokio::test]
    async fn input_that_a_route_would_ignore_is_refused_on_every_route() {
        let server = Server::fake(&[]).await;
        let document: serde_json::Value = server.get("/api/v1/openapi.json").send().await.json();
        let placeholder = regex_lite::Regex::new(r"\{\w+\}").unwrap();
        for (path, operations) in document["paths"].as_object().unwrap() {
            for method in operations.as_object().unwrap().keys() {
                let target = format!("{}?wait_second=60", placeholder.replace_all(path, "1"));
                let reply = server.api(method.to_uppercase().parse().unwrap(), &target).send().await;
                reply.expect_problem(ErrorCode::InvalidRequest, "no query parameter `wait_second`");
            }
        }
        server
            .api(Method::GET, "/sandboxes?lable=x")
            .send()
            .await
            .expect_problem(ErrorCode::InvalidRequest, "search");
        server.api(Method::GET, "/volumes?cursor=").send().await.expect(200);
        let stop = server.api(Method::POST, "/sandboxes/box/stop").json(json!({ "wait_seconds": 60 }));
        stop.send().await.expect_problem(ErrorCode::InvalidRequest, "takes no body");
    }

    #[tokio::test]
    async fn an_error_does_not_repeat_a_long_input() {
        let server = Server::fake(&[]).await;
        let request = server.api(Method::POST, "/sandboxes").json(json!({"é".repeat(3 << 19): 1}));
        let reply = request.send().await;
        assert!(reply.body.len() < 8 << 10, "{} bytes", reply.body.len());
        reply.expect_problem(ErrorCode::InvalidRequest, "expected one of");
    }
}
