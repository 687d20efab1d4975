//! A data folder and its machines, on which one server after another runs.

use std::{net::Ipv4Addr, num::NonZeroU32, ops::Deref, sync::Arc, time::Duration};

use pols_api::{CreateKey, CreateSandbox, Event, EventQuery, ExecRequest, Sandbox, SandboxId, Status};
use pols_control::{
    Actor, Browser, Control, Credential, LoginStep, NewAccount, Options, RateLimit, Site, WaitTime,
};
use pols_driver::fake::FakeDriver;
use pols_gateway::Gateway;
use pols_supervisor::Prices;
use tempfile::TempDir;

const EMAIL: &str = "owner@example.com";
const PASSWORD: &str = "a long password";
/// Ends a test that would otherwise wait for ever.
const LONGEST_LIFE: Duration = Duration::from_secs(120);

pub struct Host {
    pub driver: Arc<FakeDriver>,
    pub state: TempDir,
    login: String,
}

pub struct Server {
    control: Control,
    /// The operator, logged in to the console.
    pub owner: Actor,
}

impl Host {
    pub fn new() -> Self {
        let mut host =
            Self { driver: Arc::default(), state: tempfile::tempdir().unwrap(), login: String::new() };
        host.login = in_new_runtime(async {
            let account = NewAccount {
                name: "Owner".into(),
                email: EMAIL.into(),
                password: PASSWORD.into(),
                org: "Test".into(),
            };
            pols_control::bootstrap(host.state.path(), account).await.unwrap();
            let browser = Browser::new(Ipv4Addr::LOCALHOST.into(), "");
            match host.start().await.accounts.log_in(EMAIL, PASSWORD, None, &browser).await.unwrap() {
                LoginStep::Done(token) => token.secret,
                LoginStep::NeedsCode { .. } => unreachable!("the account has no second factor"),
            }
        });
        host
    }

    /// The server crashes when `life` returns: every task is dropped where it stands.
    pub fn serve<T>(&self, life: impl AsyncFnOnce(&Server) -> T) -> T {
        in_new_runtime(async {
            let control = self.start().await;
            let owner = control.authz.authenticate(Credential::Login(&self.login)).await.unwrap();
            life(&Server { control, owner }).await
        })
    }

    /// Whether any file of the data folder holds these bytes.
    pub fn stores(&self, text: &str) -> bool {
        let mut files = std::fs::read_dir(self.state.path())
            .unwrap()
            .flat_map(|entry| std::fs::read(entry.unwrap().path()));
        files.any(|content| content.windows(text.len()).any(|window| window == text.as_bytes()))
    }

    async fn start(&self) -> Control {
        let state_dir = self.state.path();
        let gateway = pols_gateway::Config {
            state_dir: state_dir.into(),
            open_ranges: vec![],
            proxy: None,
            extra_cas_pem: String::new(),
        };
        let plenty = NonZeroU32::new(100_000).unwrap();
        let options = Options {
            site: Site::new("http://localhost", "localhost").unwrap(),
            default_egress: Default::default(),
            rate_limit: RateLimit { requests_per_second: plenty, connections: plenty },
            supervisor: pols_supervisor::Settings {
                prices: Prices::new("EUR", &[]).unwrap(),
                registries: vec![],
                timeline_days: None,
                warm_pool: "0".parse().unwrap(),
            },
        };
        Control::start(state_dir, options, self.driver.drivers(), Gateway::start(gateway).unwrap())
            .await
            .unwrap()
    }
}

pub fn in_new_runtime<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(LONGEST_LIFE, work).await.expect("the test hangs") })
}

impl Deref for Server {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl Server {
    /// Returns once it runs.
    pub async fn sandbox(&self, name: &str) -> SandboxId {
        let request = CreateSandbox { name: Some(name.into()), ..CreateSandbox::default() };
        let id = self.sandboxes.create_sandbox(&self.owner, request, None).await.unwrap().id;
        assert_eq!(self.settled(&id).await.status, Status::Running);
        id
    }

    pub async fn get(&self, id: &SandboxId) -> Sandbox {
        self.sandboxes.get_sandbox(&self.owner, id.as_str()).await.unwrap()
    }

    pub async fn settled(&self, id: &SandboxId) -> Sandbox {
        self.sandboxes.settled(&self.owner, self.get(id).await, long_wait()).await.unwrap()
    }

    /// Runs a command, and returns what it printed.
    pub async fn run(&self, actor: &Actor, id: &SandboxId) -> pols_control::Result<String> {
        let request = ExecRequest { command: vec!["hello".into()], ..ExecRequest::default() };
        Ok(self.commands.exec(actor, id.as_str(), request).await?.stdout)
    }

    /// Returns its secret.
    pub async fn new_key(&self, rules: &str) -> String {
        let request = CreateKey { name: "agent".into(), rules: rules.into(), ..CreateKey::default() };
        self.keys.create_key(&self.owner, request).await.unwrap().secret
    }

    /// The key's actor, sending a request with this body.
    pub async fn agent(&self, key: &str, body: &str) -> Actor {
        let actor = self.authz.authenticate(Credential::Key(key)).await.unwrap();
        actor.with_request("POST /test".into(), Some(body.to_owned().into()))
    }

    /// Oldest first.
    pub async fn events(&self, operation: &str) -> Vec<Event> {
        let query = EventQuery { oldest_first: Some(true), limit: Some(500), ..EventQuery::default() };
        let all = self.timeline.list_events(&self.owner, query).await.unwrap().items;
        all.into_iter().filter(|event| event.operation == operation).collect()
    }
}

pub fn long_wait() -> WaitTime {
    WaitTime::new(Some(600)).unwrap()
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Drops `request` once `is_under_way` holds, as a client that hangs up does.
pub async fn hang_up<T>(request: impl Future<Output = T>, is_under_way: impl Fn() -> bool) {
    tokio::select! {
        _ = request => panic!("the request ended by itself"),
        () = until(async || is_under_way()) => {}
    }
}
