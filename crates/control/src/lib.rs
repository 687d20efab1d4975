//! Every rule of pols, and its database.
//!
//! Pages, REST and WebSockets all call the methods of [`Control`] with an [`Actor`]. Each method
//! names an operation of the table in `access/operations.rs`, from which authorization and the
//! timeline entry follow.

mod access;
mod accounts;
mod activity;
mod changes;
mod commands;
mod computer;
mod configure;
pub mod cookies;
mod desktop;
mod devtools;
mod egress;
mod error;
mod exec;
mod files;
mod guest;
mod health;
mod idempotency;
mod images;
mod keyring;
mod links;
mod live;
mod masking;
mod mcp_clients;
mod metering;
mod ports;
mod presence;
mod reconciler;
mod recording;
mod runtimes;
mod sandboxes;
mod secrets;
mod shell;
mod site;
mod snapshot;
mod spreadsheet;
mod stats;
mod storage;
mod store;
mod takeover;
mod team;
mod terminals;
mod timeline;
mod tunnels;
mod upgrade;
mod validate;
mod vault;
mod warm_pool;
mod webhook;
mod workspaces;

use std::{
    net::IpAddr,
    ops::Deref,
    path::Path,
    sync::{Arc, atomic::AtomicBool},
};

pub use access::{Actor, Allowance, Credential, Ended, Slot};
pub use accounts::{
    Browser, LoginStep, LoginToken, NewAccount, NewMember, SsoIntent, SsoOutcome, bootstrap, is_api_key,
    reset_password,
};
pub use desktop::DesktopSession;
pub use devtools::{DevToolsGate, DevToolsSession};
pub use error::{Error, Result};
pub use exec::{ExecInput, ExecOutput, without_cut_character};
pub use guest::Session;
pub use health::{Figures, PROBE_PATH, Sighting, check_reach};
pub use images::Registry;
pub use metering::{Prices, usage_csv};
use pols_api::EgressPolicy;
use pols_gateway::Gateway;
pub use ports::{DEVTOOLS_PORT, PortAddress, PortSession, PortVisitor};
pub use recording::Frame;
pub use runtimes::Drivers;
pub use sandboxes::Patience;
pub use site::{Destination, Site};
pub use snapshot::{SnapshotNeeds, snapshot};
pub use takeover::{Move, Seat};
pub use terminals::{TerminalInput, TerminalOutput};
pub use warm_pool::WarmPoolPlan;

/// Where a request came from. The server puts it in every request's extensions.
#[derive(Debug, Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

/// What the operator sets when starting the server.
pub struct Options {
    pub site: Site,
    pub prices: Prices,
    /// Where images may be pulled from.
    pub registries: Vec<Registry>,
    /// For an org that has chosen no default of its own.
    pub default_egress: EgressPolicy,
    pub warm_pool: WarmPoolPlan,
    pub allowance: Allowance,
}

#[derive(Clone)]
pub struct Control(Arc<Shared>);

pub struct Shared {
    site: Site,
    prices: Prices,
    registries: Vec<Registry>,
    default_egress: EgressPolicy,
    gateway: Gateway,
    store: store::Store,
    signer: secrets::Signer,
    keyring: keyring::Keyring,
    present: presence::Present,
    runtimes: Drivers,
    trying_kvm: AtomicBool,
    changes: changes::Changes,
    live: live::LiveSandboxes,
    image: images::Watched,
    warm_pool: warm_pool::WarmPool,
    throttle: accounts::Throttle,
    actor_meter: access::Meter<String>,
    address_meter: access::Meter<IpAddr>,
    health: health::Health,
    ports_published: tokio::sync::Notify,
    device_logins: accounts::DeviceLogins,
    port_tickets: ports::Tickets,
    approvals: access::Approvals,
    mcp_clients: mcp_clients::McpClients,
    recordings: recording::Recordings,
    notes: timeline::Notes,
}

impl Deref for Control {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Control {
    /// Opens the state in `state_dir`, adopts its sandboxes and starts the background work.
    pub async fn start(
        state_dir: &Path,
        options: Options,
        runtimes: Drivers,
        gateway: Gateway,
    ) -> Result<Self> {
        let Options { site, prices, registries, default_egress, warm_pool, allowance } = options;
        let (notes, unwritten) = timeline::Notes::new();
        let control = Self(Arc::new(Shared {
            site,
            prices,
            registries,
            default_egress,
            gateway,
            store: store::Store::open(state_dir).await?,
            signer: secrets::Signer::open(state_dir)?,
            keyring: keyring::Keyring::open(state_dir)?,
            present: presence::Present::default(),
            runtimes,
            trying_kvm: AtomicBool::default(),
            changes: changes::Changes::new(),
            live: live::LiveSandboxes::default(),
            image: images::Watched::new(),
            warm_pool: warm_pool::WarmPool::new(warm_pool),
            throttle: accounts::Throttle::default(),
            actor_meter: access::Meter::new(allowance),
            address_meter: access::Meter::new(allowance),
            health: health::Health::new(),
            ports_published: tokio::sync::Notify::new(),
            device_logins: accounts::DeviceLogins::default(),
            port_tickets: ports::Tickets::default(),
            approvals: access::Approvals::default(),
            mcp_clients: mcp_clients::McpClients::default(),
            recordings: recording::Recordings::new(state_dir),
            notes,
        }));
        tokio::task::spawn_blocking(masking::compile_patterns);
        control.prepare_default_image().await?;
        // Asking starts the trial of KVM, so that it is over by the time the set-up page is opened.
        control.runtimes_for_setup().await?;
        control.sweep_storage().await?;
        control.adopt_sandboxes().await?;
        control.start_warm_pool().await?;
        tokio::spawn(control.clone().watch_images());
        tokio::spawn(control.clone().sample_forever());
        tokio::spawn(control.clone().follow_connections());
        tokio::spawn(control.clone().write_notes(unwritten));
        tokio::spawn(control.clone().sweep_recordings_forever());
        tokio::spawn(control.clone().forget_quiet_callers_forever());
        Ok(control)
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Runs `work` to its end even if the caller hangs up, so that it leaves nothing half done.
    pub(crate) async fn detached<T: Send + 'static, F>(
        &self,
        actor: &Actor,
        work: impl FnOnce(Control, Actor) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        tokio::spawn(work(self.clone(), actor.clone())).await.map_err(Error::internal)?
    }
}
