//! Builds the service of each area from what it uses.

use std::{ops::Deref, path::Path, sync::Arc};

use pols_api::{EgressPolicy, Timestamp};
use pols_driver::Drivers;
use pols_gateway::Gateway;
use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Result, Site,
    agents::Agents,
    audit::{
        changes::Changes, mcp_clients::McpClients, recordings::Recordings, timeline::Timeline,
        webhooks::Webhooks,
    },
    authz::{Authz, policy::settings::Policies, rate_limits::RateLimit},
    identity::{keys::Keys, logins::Accounts, members::Team},
    sandboxes::{egress::Egress, lifecycle::Sandboxes, workspaces::Workspaces},
    sessions::{
        checkpoints::Checkpoints, desktop::Desktops, exec::Commands, files::Files, takeover::Takeover,
        terminals::Terminals, tunnels::Tunnels,
    },
    sharing::{links::Links, ports::Ports, viewers::Viewers},
    storage::{templates::Templates, volumes::Volumes},
    system::{health::Health, images::Images, runtimes::RuntimeSettings},
    usage::{metering::Metering, quotas::Quotas, stats::Stats},
    vault::entry::Vault,
    work::Overview,
};

/// What the operator sets when starting the server.
pub struct Options {
    pub site: Site,
    /// For an org that has chosen no default of its own.
    pub default_egress: EgressPolicy,
    pub rate_limit: RateLimit,
    pub supervisor: pols_supervisor::Settings,
}

/// The services, for the adapters. No service holds it.
#[derive(Clone)]
pub struct Control(Arc<Services>);

pub struct Services {
    pub authz: Authz,
    pub policies: Policies,
    pub accounts: Accounts,
    pub keys: Keys,
    pub team: Team,
    pub viewers: Viewers,
    pub links: Links,
    pub ports: Ports,
    pub vault: Vault,
    pub templates: Templates,
    pub volumes: Volumes,
    pub egress: Egress,
    pub sandboxes: Sandboxes,
    pub workspaces: Workspaces,
    pub commands: Commands,
    pub files: Files,
    pub checkpoints: Checkpoints,
    pub terminals: Terminals,
    pub desktops: Desktops,
    pub tunnels: Tunnels,
    pub takeover: Takeover,
    pub agents: Agents,
    pub overview: Overview,
    pub timeline: Timeline,
    pub recordings: Recordings,
    pub webhooks: Webhooks,
    pub mcp_clients: McpClients,
    pub changes: Changes,
    pub metering: Metering,
    pub quotas: Quotas,
    pub stats: Stats,
    pub images: Images,
    pub runtimes: RuntimeSettings,
    pub health: Health,
    site: Arc<Site>,
    supervisor: Supervisor,
}

impl Deref for Control {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.0
    }
}

impl Control {
    /// Opens the state in `state_dir`, adopts its sandboxes and starts the background work.
    pub async fn start(
        state_dir: &Path,
        options: Options,
        drivers: Drivers,
        gateway: Gateway,
    ) -> Result<Self> {
        let Options { site, default_egress, rate_limit, supervisor } = options;
        let site = Arc::new(site);
        let store = Store::open(state_dir).await?;
        let supervisor = Supervisor::start(state_dir, store.clone(), drivers, gateway, supervisor).await?;
        let authz = Authz::start(store.clone(), supervisor.clone(), site.clone(), rate_limit);
        let viewers = Viewers { authz: authz.clone(), store: store.clone(), present: Arc::default() };
        let egress = Egress {
            authz: authz.clone(),
            store: store.clone(),
            supervisor: supervisor.clone(),
            default_egress,
        };
        let sandboxes = Sandboxes {
            authz: authz.clone(),
            store: store.clone(),
            supervisor: supervisor.clone(),
            site: site.clone(),
            viewers: viewers.clone(),
            egress: egress.clone(),
        };
        let policies = Policies { authz: authz.clone(), store: store.clone() };
        let checkpoints = Checkpoints {
            authz: authz.clone(),
            store: store.clone(),
            supervisor: supervisor.clone(),
            sandboxes: sandboxes.clone(),
        };
        let takeover = Takeover {
            authz: authz.clone(),
            store: store.clone(),
            supervisor: supervisor.clone(),
            site: site.clone(),
        };
        let agents = Agents {
            authz: authz.clone(),
            store: store.clone(),
            supervisor: supervisor.clone(),
            site: site.clone(),
            sandboxes: sandboxes.clone(),
            policies: policies.clone(),
            checkpoints: checkpoints.clone(),
            takeover: takeover.clone(),
            inside: Arc::default(),
        };
        tokio::spawn(agents.clone().answer_guests());
        let overview = Overview {
            authz: authz.clone(),
            store: store.clone(),
            supervisor: supervisor.clone(),
            sandboxes: sandboxes.clone(),
            agents: agents.clone(),
            counts: Arc::default(),
        };
        tokio::spawn(overview.clone().announce_steps());
        tokio::spawn(overview.clone().count_changed_files());
        let services = Services {
            overview,
            agents,
            policies,
            accounts: Accounts { authz: authz.clone(), store: store.clone(), site: site.clone() },
            keys: Keys {
                authz: authz.clone(),
                store: store.clone(),
                site: site.clone(),
                device_logins: Arc::default(),
            },
            team: Team { authz: authz.clone(), store: store.clone(), site: site.clone() },
            links: Links { authz: authz.clone(), store: store.clone(), site: site.clone() },
            ports: Ports {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
                site: site.clone(),
                tickets: Arc::default(),
            },
            vault: Vault { authz: authz.clone(), store: store.clone() },
            templates: Templates {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
            },
            volumes: Volumes { authz: authz.clone(), store: store.clone(), supervisor: supervisor.clone() },
            workspaces: Workspaces { authz: authz.clone(), sandboxes: sandboxes.clone() },
            commands: Commands {
                attachments: Default::default(),
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
            },
            files: Files { authz: authz.clone(), supervisor: supervisor.clone() },
            checkpoints,
            terminals: Terminals {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
                viewers: viewers.clone(),
            },
            desktops: Desktops {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
                site: site.clone(),
                viewers: viewers.clone(),
            },
            tunnels: Tunnels { authz: authz.clone(), supervisor: supervisor.clone() },
            takeover,
            timeline: Timeline { authz: authz.clone(), store: store.clone(), supervisor: supervisor.clone() },
            recordings: Recordings {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
            },
            webhooks: Webhooks { authz: authz.clone(), store: store.clone(), supervisor: supervisor.clone() },
            mcp_clients: McpClients { authz: authz.clone(), store: store.clone(), known: Arc::default() },
            changes: Changes { authz: authz.clone(), store: store.clone(), viewers: viewers.clone() },
            metering: Metering { authz: authz.clone(), store: store.clone(), supervisor: supervisor.clone() },
            quotas: Quotas { authz: authz.clone(), store: store.clone(), supervisor: supervisor.clone() },
            stats: Stats {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
                host: Arc::default(),
            },
            images: Images { authz: authz.clone(), store: store.clone(), supervisor: supervisor.clone() },
            runtimes: RuntimeSettings {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
                trying_kvm: Arc::default(),
            },
            health: Health {
                authz: authz.clone(),
                store: store.clone(),
                supervisor: supervisor.clone(),
                site: site.clone(),
                started_at: Timestamp::now(),
                latest_reach: Arc::default(),
                certificates: Arc::default(),
            },
            viewers,
            egress,
            sandboxes,
            authz,
            site,
            supervisor,
        };
        // Asking starts the trial of KVM, so that it is over by the time the set-up page is opened.
        services.runtimes.runtimes_for_setup().await?;
        Ok(Self(Arc::new(services)))
    }

    /// For a server that is about to exit: returns once the events that it has queued are written.
    pub async fn flush(&self) {
        self.supervisor.flush().await;
    }

    pub fn site(&self) -> &Site {
        &self.site
    }
}
