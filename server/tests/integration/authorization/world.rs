//! One server with two orgs, a caller of every kind, and objects for them to try.
//!
//! People and keys are written straight into the database, which is quick and can make them expired.
//! The sandbox is stopped, so that a caller who is admitted does no harm.

use http::Method;
use pols_api::{KeyScope, Link, LinkScope, Role};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_tungstenite::tungstenite::Message;

use super::case::{Accepts, Case};
use crate::harness::{Database, Request, Sandbox, Server};

/// In the name of every object, so that a leak to another org can be seen.
pub const SECRET_NAME: &str = "inner-circle";
const OTHER_ORG: &str = "org-000000000000";
const FAR_FUTURE: i64 = 200_000_000_000_000;

pub enum Credential {
    None,
    Login(String),
    Key { secret: String, scope: Option<KeyScope>, read_only: bool, live: bool },
    Link { id: String, token: String, cookie: String, scopes: Vec<LinkScope>, control: bool, live: bool },
}

pub struct Caller {
    pub name: String,
    pub credential: Credential,
    pub role: Role,
    pub owns_objects: bool,
    pub is_operator: bool,
    pub is_outsider: bool,
}

impl Caller {
    pub fn signs(&self, request: Request) -> Request {
        match &self.credential {
            Credential::None => request,
            Credential::Login(secret) => request.cookie(&format!("pols_login={secret}")),
            Credential::Key { secret, .. } => request.bearer(secret),
            Credential::Link { cookie, token, .. } => request.cookie(cookie).bearer(token),
        }
    }
}

pub struct World {
    pub server: Server,
    pub database: Database,
    /// In rising order of rights.
    pub callers: Vec<Caller>,
    /// What each `{name}` in a path or an input stands for. Of two with one name, the first counts.
    pub objects: Vec<(&'static str, String)>,
    rows_made: u32,
}

impl World {
    pub async fn new(server: Server) -> Self {
        let database = Database::of(&server).await;
        let me: Value = server.api(Method::GET, "/me").send().await.json();
        let (org, operator) = (text(&me["org"]["id"]), text(&me["user"]["id"]));
        let mut world = Self { server, database, callers: Vec::new(), objects: Vec::new(), rows_made: 0 };
        world
            .sql(&format!("INSERT INTO orgs (id, name, created_at) VALUES ('{OTHER_ORG}', 'Other', 0)"))
            .await;
        world.add("anonymous", Credential::None, Role::Viewer);

        let mut keeper_key = String::new();
        let people = [
            ("viewer", Role::Viewer),
            ("member", Role::Member),
            ("keeper", Role::Member),
            ("admin", Role::Admin),
            ("owner", Role::Owner),
            ("outsider", Role::Owner),
        ];
        for (name, role) in people {
            let org = if name == "outsider" { OTHER_ORG } else { &org };
            let user = world.person(org, name, role).await;
            let key = world.add_login_and_key(org, &user, name, role).await;
            if name == "keeper" {
                keeper_key = key;
            }
        }
        world.add_login_and_key(&org, &operator, "operator", Role::Owner).await;
        let limited = KeyScope::ALL.iter().map(|scope| (Some(*scope), false, true));
        for (scope, read_only, live) in limited.chain([(None, true, true), (None, false, false)]) {
            let key = world.key(&org, &operator, scope, read_only, live).await;
            world.add(
                &format!("operator's key {scope:?}, read-only {read_only}, live {live}"),
                key,
                Role::Owner,
            );
        }
        let spare = world.person(&org, "spare", Role::Viewer).await;
        world.objects.extend([("org", org), ("user", spare)]);
        world.make_objects(&keeper_key).await;
        world
    }

    pub fn object(&self, name: &str) -> String {
        self.objects.iter().find(|(known, _)| *known == name).unwrap().1.clone()
    }

    /// The first whose name starts so.
    pub fn caller(&self, name: &str) -> &Caller {
        self.callers.iter().find(|caller| caller.name.starts_with(name)).unwrap()
    }

    /// The sandbox, running.
    pub async fn resume(&self) -> Sandbox {
        Sandbox::new(&self.server, self.server.pols(&["resume", SECRET_NAME]).json().await)
    }

    /// The status, and the body. A WebSocket's refusal and a redirect to the login page count as theirs would.
    pub async fn call(&self, case: &Case, caller: &Caller) -> (u16, String) {
        let request = self.request(case, caller);
        let reply = if !case.has("socket") {
            request.send().await
        } else {
            match request.try_socket().await {
                Ok(socket) => return (socket_status(case, socket).await, String::new()),
                Err(reply) => reply,
            }
        };
        (if reply.header("location").starts_with("/login") { 401 } else { reply.status }, reply.text())
    }

    pub fn request(&self, case: &Case, caller: &Caller) -> Request {
        caller.signs(self.unsigned_request(case, caller).header("origin", &self.server.origin()))
    }

    fn unsigned_request(&self, case: &Case, caller: &Caller) -> Request {
        let (link, token) = match &caller.credential {
            Credential::Link { id, token, .. } => (Some(id.as_str()), token.as_str()),
            _ => (None, "none"),
        };
        let fill = |template: &str| {
            let own = link.filter(|_| case.link_scope.is_some());
            let text = template
                .replace("{link?}", &json!(own).to_string())
                .replace("{link}", own.unwrap_or("{link}"));
            let shared =
                |name: &str| format!("{{{}{name}}}", if case.has("shared") { "shared_" } else { "" });
            let text =
                text.replace("{address}", &shared("address")).replace("{template}", &shared("template"));
            self.objects.iter().fold(text.replace("{token}", token), |text, (name, value)| {
                text.replace(&format!("{{{name}}}"), value)
            })
        };
        let (path, mut input) = (fill(&case.path), fill(&case.input));
        if input.starts_with('{') {
            let (body, query) = input.split_at(input.rfind('}').unwrap() + 1);
            return self
                .server
                .request(case.method.clone(), &format!("{path}{query}"))
                .body("application/json", body.to_owned());
        }
        if let Some(link) = link.filter(|_| case.accepts() == Accepts::Cookie && case.link_scope.is_some()) {
            input += &format!("&link={link}");
        }
        if case.path.starts_with("/fn/") {
            return self
                .server
                .request(case.method.clone(), &path)
                .body("application/x-www-form-urlencoded", input);
        }
        self.server.request(case.method.clone(), &format!("{path}?{input}"))
    }

    async fn make_objects(&mut self, key: &str) {
        let make = async |server: &Server, method, path: &str, body: Value| {
            let reply = server.api(method, path).bearer(key).json(body).send().await;
            assert!(reply.status < 300, "{reply:?}");
            reply.json::<Value>()
        };
        let name = json!({ "name": SECRET_NAME, "labels": { "tries": "all" } });
        let sandbox = text(&make(&self.server, Method::POST, "/sandboxes?wait_seconds=90", name).await["id"]);
        let reason = json!({ "reason": SECRET_NAME });
        let help =
            make(&self.server, Method::POST, &format!("/sandboxes/{sandbox}/help-requests"), reason).await;
        self.objects.push(("request", text(&help["id"])));
        make(
            &self.server,
            Method::POST,
            "/agents",
            json!({ "kind": "claude", "sandbox": sandbox, "login": true }),
        )
        .await;
        make(&self.server, Method::POST, &format!("/sandboxes/{sandbox}/stop?wait_seconds=90"), json!({}))
            .await;
        make(&self.server, Method::POST, &format!("/sandboxes/{sandbox}/ports"), json!({ "port": 3000 }))
            .await;
        make(
            &self.server,
            Method::POST,
            &format!("/sandboxes/{sandbox}/ports"),
            json!({ "port": 3001, "org": true }),
        )
        .await;
        let shared = json!({ "name": format!("{SECRET_NAME}-shared"), "sandbox": sandbox, "org": true });
        self.objects.push((
            "shared_template",
            text(&make(&self.server, Method::POST, "/templates", shared).await["id"]),
        ));
        let events: Value = self.server.api(Method::GET, "/events?kind=takeover").send().await.json();
        self.objects.push(("event", events["items"][0]["id"].to_string()));
        // One of each for REST to delete, and one for the console.
        for [template, volume, secret] in
            [["template", "volume", "secret"], ["spare_template", "spare_volume", "spare_secret"]]
        {
            let name = format!("{SECRET_NAME}-{}", self.objects.len());
            let saved =
                make(&self.server, Method::POST, "/templates", json!({ "name": name, "sandbox": sandbox }))
                    .await;
            let created = make(&self.server, Method::POST, "/volumes", json!({ "name": name })).await;
            let entry = json!({ "value": "x", "kind": "file", "access": "members" });
            let set = self
                .server
                .api(Method::PUT, &format!("/secrets/{name}"))
                .json(entry)
                .send()
                .await
                .expect(200)
                .json();
            self.objects.extend(
                [(template, saved), (volume, created), (secret, set)]
                    .map(|(name, made)| (name, text(&made["id"]))),
            );
        }

        let single =
            LinkScope::ALL.iter().flat_map(|scope| [false, true].map(|control| (vec![*scope], control, "")));
        let ended =
            ["expires_at = 1", "revoked_at = 1"].map(|ending| (LinkScope::ALL.to_vec(), true, ending));
        for (scopes, control, ending) in single.chain(ended) {
            let name = format!("link {scopes:?}, control {control} {ending}");
            let request = json!({ "scopes": scopes, "control": control });
            self.add_link(&name, key, request, ending).await;
        }
        let link = make(
            &self.server,
            Method::POST,
            &format!("/sandboxes/{sandbox}/links"),
            json!({ "scopes": ["stats"] }),
        )
        .await;
        let fixed = [
            ("port", "3000"),
            ("terminal", "trm-000000000000"),
            ("command", "cmd-000000000000"),
            ("viewer", "vwr-000000000000"),
            ("approval", "apr-000000000000"),
            ("key", "key-zzzzzzzzzzzz"),
            ("invitation", "inv-zzzzzzzzzzzz"),
            ("service", "none"),
            ("checkpoint", "none"),
            ("recording", "none"),
            ("image", "no-such-image"),
            ("ticket", "none"),
            ("hash", "none"),
            ("*name", "none"),
            ("tab", "history"),
            ("tries", "all"),
        ];
        self.objects.extend(fixed.map(|(name, value)| (name, value.to_owned())));
        self.objects.extend([
            ("link", text(&link["id"])),
            ("address", format!("3000-{sandbox}")),
            ("shared_address", format!("3001-{sandbox}")),
            ("sb", sandbox.clone()),
            ("sandbox", sandbox),
        ]);
    }

    /// Makes a link with `key`, and opens it. `ending` is what to set in its row.
    pub async fn add_link(&mut self, name: &str, key: &str, request: Value, ending: &str) -> String {
        let making = self.server.api(Method::POST, &format!("/sandboxes/{SECRET_NAME}/links")).bearer(key);
        let Link { id, url, scopes, control, .. } = making.json(request).send().await.expect(201).json();
        let (id, url) = (id.to_string(), url.unwrap());
        let (cookie, token) =
            (self.server.get(&url).send().await.cookie(), url.rsplit('/').next().unwrap().to_owned());
        if !ending.is_empty() {
            self.sql(&format!("UPDATE links SET {ending} WHERE id = '{id}'")).await;
        }
        let live = ending.is_empty();
        self.add(
            name,
            Credential::Link { id: id.clone(), token, cookie, scopes, control, live },
            Role::Viewer,
        );
        id
    }

    fn add(&mut self, name: &str, credential: Credential, role: Role) {
        let [owns_objects, is_operator, is_outsider] =
            ["keeper", "operator", "outsider"].map(|kind| name.starts_with(kind));
        self.callers.push(Caller {
            name: name.to_owned(),
            credential,
            role,
            owns_objects,
            is_operator,
            is_outsider,
        });
    }

    pub async fn add_login_and_key(&mut self, org: &str, user: &str, name: &str, role: Role) -> String {
        let (id, secret) = (self.new_id("lgn"), format!("login-of-{name}"));
        let values = format!(
            "'{id}', '{org}', '{user}', '{}', '', '', 0, 0, {FAR_FUTURE}",
            hex::encode(Sha256::digest(&secret))
        );
        let columns =
            "id, org_id, user_id, secret_hash, address, user_agent, created_at, last_used_at, expires_at";
        self.sql(&format!("INSERT INTO logins ({columns}) VALUES ({values})")).await;
        self.add(&format!("{name}'s login"), Credential::Login(secret), role);
        let key = self.key(org, user, None, false, true).await;
        let Credential::Key { secret, .. } = &key else { unreachable!() };
        let secret = secret.clone();
        self.add(&format!("{name}'s key"), key, role);
        secret
    }

    async fn key(
        &mut self,
        org: &str,
        user: &str,
        scope: Option<KeyScope>,
        read_only: bool,
        live: bool,
    ) -> Credential {
        let id = self.new_id("key");
        let secret = format!("pols_{id}");
        let (hash, scopes) = (
            hex::encode(Sha256::digest(&secret)),
            scope.map_or("NULL".to_owned(), |scope| format!("'{scope}'")),
        );
        let values = format!(
            "'{id}', '{org}', '{user}', 'test', '{hash}', {scopes}, {read_only}, 0, {}",
            if live { FAR_FUTURE } else { 1 }
        );
        let columns = "id, org_id, user_id, name, secret_hash, scopes, read_only, created_at, expires_at";
        self.sql(&format!("INSERT INTO api_keys ({columns}) VALUES ({values})")).await;
        Credential::Key { secret, scope, read_only, live }
    }

    pub async fn person(&mut self, org: &str, name: &str, role: Role) -> String {
        let id = self.new_id("usr");
        self.sql(&format!("INSERT INTO users (id, email, name, operator, created_at) VALUES ('{id}', '{name}-{id}@example.com', '{name}', FALSE, 0)")).await;
        self.sql(&format!(
            "INSERT INTO members (org_id, user_id, role, joined_at) VALUES ('{org}', '{id}', '{role}', 0)"
        ))
        .await;
        id
    }

    fn new_id(&mut self, prefix: &str) -> String {
        self.rows_made += 1;
        format!("{prefix}-{:012}", self.rows_made)
    }

    async fn sql(&mut self, statement: &str) {
        self.database.run(statement).await;
    }
}

/// A socket that has opened refuses by closing with 4000 plus a status.
async fn socket_status(case: &Case, mut socket: crate::harness::Socket) -> u16 {
    if case.path.ends_with("/exec/stream") {
        socket.send_json(json!({ "command": ["true"] })).await;
    }
    loop {
        match socket.next().await {
            Some(Message::Close(Some(frame))) => return u16::from(frame.code) - 4000,
            Some(Message::Text(text)) if text.contains(r#""type":"error""#) => {}
            Some(_) => return 101,
            None => panic!("{} closed without a reason", case.route),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
