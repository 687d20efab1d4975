//! A right that is taken away ends the connections that rest on it, even if whoever took it hangs up.

use http::Method;
use pols_api::{Role, Status};
use serde_json::json;

use super::world::{SECRET_NAME, World};
use crate::{
    harness::{HangUps, ROUNDS, Request, Sandbox},
    ports::start_app,
};

async fn running_app() -> (World, Sandbox) {
    let world = World::new(crate::harness::Server::start().await).await;
    let sandbox = world.resume().await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    (world, sandbox)
}

/// `restore` gives the right back in the database, `open` needs it, and `change` takes it away.
async fn always_closes(world: &mut World, restore: &str, open: Request, change: Request, stored: &str) {
    let mut hang_ups = HangUps::new(&world.server).await;
    for _ in 0..ROUNDS {
        world.database.run(restore).await;
        let socket = open.clone().socket().await;
        hang_ups.send(change.clone(), stored).await;
        socket.closed().await;
    }
    world.database.run(restore).await;
}

fn on_sandbox(world: &World, method: Method, path: &str) -> Request {
    world.server.api(method, &format!("/sandboxes/{SECRET_NAME}{path}"))
}

#[tokio::test]
async fn links_and_ports_that_are_taken_away_close() {
    let (mut world, sandbox) = running_app().await;
    let link = world.add_link("shared", &world.server.key.clone(), json!({ "scopes": ["ports"] }), "").await;
    let (server, holder) = (&world.server, world.caller("shared"));
    let app = server.get(&format!("http://3000-{}.localhost:{}/", sandbox.id, server.port));
    let ticket =
        holder.signs(server.get(&format!("/ports/3000-{}?link={link}", sandbox.id))).send().await.redirect();
    let by_link = app.clone().cookie(&server.get(&ticket).send().await.cookie());
    let of_link = |method| server.api(method, &format!("/links/{link}"));
    let private = on_sandbox(&world, Method::POST, "/ports").json(json!({ "port": 3000 }));
    let port = |org, public| {
        format!(
            "REPLACE INTO ports (sandbox_id, port, org, public) VALUES ('{}', 3000, {org}, {public})",
            sandbox.id
        )
    };
    let changes = [
        (
            format!("UPDATE links SET revoked_at = NULL WHERE id = '{link}'"),
            holder.signs(server.get(&format!("/ws/links/{link}/live"))),
            of_link(Method::DELETE),
            format!("links WHERE id = '{link}' AND revoked_at IS NOT NULL"),
        ),
        (
            format!("UPDATE links SET ports = '3000' WHERE id = '{link}'"),
            by_link,
            of_link(Method::PATCH).json(json!({ "ports": [] })),
            format!("links WHERE id = '{link}' AND ports = ''"),
        ),
        (
            port(false, true),
            app.clone(),
            private.clone(),
            "ports WHERE port = 3000 AND NOT public".to_owned(),
        ),
        (
            port(true, false),
            world.caller("viewer's key").signs(app.clone()),
            private,
            "ports WHERE port = 3000 AND NOT org".to_owned(),
        ),
        (
            port(false, true),
            app,
            on_sandbox(&world, Method::DELETE, "/ports/3000"),
            "orgs WHERE 3000 NOT IN (SELECT port FROM ports)".to_owned(),
        ),
    ];
    for (restore, open, change, stored) in changes {
        always_closes(&mut world, &restore, open, change, &stored).await;
    }
}

#[tokio::test]
async fn keys_roles_and_rights_that_are_taken_away_close() {
    let (mut world, _sandbox) = running_app().await;
    let (org, login) = (world.object("org"), world.server.log_in().await);
    let user = world.person(&org, "leaver", Role::Admin).await;
    let key = world.add_login_and_key(&org, &user, "leaver", Role::Admin).await;
    let server = &world.server;
    let open = on_sandbox(&world, Method::GET, "/forward/3000").bearer(&key);
    let member = |method| server.api(method, &format!("/members/{user}"));
    let restore = format!(
        "UPDATE api_keys SET revoked_at = NULL; UPDATE orgs SET tool_rules = '';
         REPLACE INTO members (org_id, user_id, role, joined_at) VALUES ('{org}', '{user}', 'admin', 0)"
    );
    let deny =
        server.submit("set_org_rules", &[("rules", "deny class execute"), ("wait", "600")]).cookie(&login);
    let changes = [
        (
            server.api(Method::DELETE, "/keys/current").bearer(&key),
            "api_keys WHERE revoked_at IS NOT NULL".to_owned(),
        ),
        (deny, "orgs WHERE tool_rules <> ''".to_owned()),
        (
            member(Method::PATCH).json(json!({ "role": "viewer" })),
            format!("members WHERE user_id = '{user}' AND role = 'viewer'"),
        ),
        (member(Method::DELETE), format!("orgs WHERE '{user}' NOT IN (SELECT user_id FROM members)")),
    ];
    for (change, stored) in changes {
        always_closes(&mut world, &restore, open.clone(), change, &stored).await;
    }
}

#[tokio::test]
#[ignore = "scripts/test --suite long runs it"]
async fn a_sandbox_that_is_stopped_or_deleted_ends() {
    let server = crate::harness::Server::start().await;
    let (mut stops, mut deletions) = (HangUps::new(&server).await, HangUps::new(&server).await);
    for _ in 0..ROUNDS {
        let sandbox = server.sandbox("box").await;
        let wanted = |state| format!("sandboxes WHERE id = '{}' AND desired_state = '{state}'", sandbox.id);
        stops.send(server.api(Method::POST, "/sandboxes/box/stop"), &wanted("stopped")).await;
        sandbox.reaches(Status::Stopped).await;
        deletions.send(server.api(Method::DELETE, "/sandboxes/box"), &wanted("deleted")).await;
        sandbox.reaches(Status::Deleted).await;
    }
}
