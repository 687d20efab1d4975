use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Event, ImageStatus, Link, Listener, Page, SandboxSummary, Service};
use serde::{Deserialize, Serialize};

use crate::{error::Error, files::Place, pages::first_run, ui::History};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tab {
    Overview,
    Desktop,
    Terminal,
    Workbench,
    Changes,
    Files,
    Network,
    Timeline,
    Replay,
    Settings,
}

impl Tab {
    pub const ALL: &[Self] = &[
        Self::Overview,
        Self::Desktop,
        Self::Terminal,
        Self::Workbench,
        Self::Changes,
        Self::Files,
        Self::Network,
        Self::Timeline,
        Self::Replay,
        Self::Settings,
    ];

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Overview => ("", "Overview", "icon-[gauge]"),
            Self::Desktop => ("desktop", "Desktop", "icon-[monitor]"),
            Self::Terminal => ("terminal", "Terminal", "icon-[square-terminal]"),
            Self::Workbench => ("workbench", "Workbench", "icon-[layout-panel-left]"),
            Self::Changes => ("changes", "Changes", "icon-[file-diff]"),
            Self::Files => ("files", "Files", "icon-[folder]"),
            Self::Network => ("network", "Network", "icon-[network]"),
            Self::Timeline => ("timeline", "Timeline", "icon-[history]"),
            Self::Replay => ("replay", "Replay", "icon-[circle-play]"),
            Self::Settings => ("settings", "Settings", "icon-[settings-2]"),
        }
    }

    /// The last part of its address.
    pub fn segment(self) -> &'static str {
        self.names().0
    }

    pub fn title(self) -> &'static str {
        self.names().1
    }

    pub fn icon(self) -> &'static str {
        self.names().2
    }

    pub fn has_screens(self) -> bool {
        matches!(self, Self::Desktop | Self::Terminal | Self::Workbench)
    }
}

/// What `tab` does not show is left empty.
#[derive(Serialize, Deserialize)]
pub struct Detail {
    pub tab: Tab,
    pub summary: SandboxSummary,
    /// Of the image that it waits for, if it does.
    pub image: Option<ImageStatus>,
    /// The secrets that a fork could add.
    pub attachable: Vec<crate::pages::secret_picker::Attachable>,
    pub first_run: Option<first_run::Progress>,
    pub history: History,
    pub viewers: Vec<pols_api::Viewer>,
    pub links: Vec<Link>,
    /// Those that are not published yet.
    pub listeners: Vec<Listener>,
    pub agent: Option<pols_api::Agent>,
    pub services: Vec<Service>,
    /// Of the service that the address names.
    pub service_logs: Option<String>,
    /// Their names.
    pub variables: Vec<String>,
    /// Those that the visitor could attach.
    pub volumes: Vec<String>,
    pub events: Page<Event>,
    pub may_redact: bool,
    pub replay_data: crate::replay::ReplayData,
    pub files: Option<Place>,
    pub changes: Option<crate::changes::Changes>,
    /// The id that the address gives for a restore or a fork, and its checkpoint.
    pub chosen: Option<(String, Option<pols_api::Checkpoint>)>,
    pub ceiling: Option<pols_api::EgressPolicy>,
    pub connections: Vec<pols_api::EgressConnection>,
}

#[server(prefix = "/fn", endpoint = "sandbox_page", input = Json)]
pub async fn sandbox_page(
    sandbox: String,
    tab: String,
    #[server(default)] query: String,
) -> Result<Detail, Error> {
    use pols_api::{ErrorCode, Problem, Sandbox, Timestamp, Volume};
    crate::server::run(|control, actor| async move {
        let no_such_tab =
            || Problem::new(ErrorCode::NotFound, "A sandbox has no such tab. Check the address.");
        let summary = find(&control, &actor, &sandbox).await?;
        let id = summary.sandbox.id.to_string();
        let mut detail = Detail {
            tab: Tab::ALL.iter().copied().find(|known| known.segment() == tab).ok_or_else(no_such_tab)?,
            summary,
            image: None,
            attachable: Vec::new(),
            first_run: None,
            history: History::default(),
            viewers: control.viewers.list_viewers(&actor, &id).await?,
            links: Vec::new(),
            listeners: Vec::new(),
            agent: None,
            services: Vec::new(),
            service_logs: None,
            variables: Vec::new(),
            volumes: Vec::new(),
            events: Page::whole(Vec::new()),
            may_redact: false,
            replay_data: Default::default(),
            files: None,
            changes: None,
            chosen: super::restore::chosen(&control, &actor, &id, &query).await?,
            ceiling: None,
            connections: Vec::new(),
        };
        if detail.summary.sandbox.status == pols_api::Status::Creating {
            let own = |image: &pols_api::Image| image.name == detail.summary.sandbox.image;
            detail.image = control
                .images
                .list_images_uncounted(&actor)
                .await?
                .into_iter()
                .find(own)
                .map(|image| image.status);
        }
        if detail.summary.can_control {
            detail.attachable =
                crate::pages::secret_picker::attachable(&control, &actor, &detail.summary.sandbox.secrets)
                    .await?;
        }
        match detail.tab {
            Tab::Overview => {
                detail.first_run = first_run::read(&control, &actor, Some(&detail.summary)).await?;
                detail.history =
                    History::new(&control.stats.sandbox_stats(&actor, &id).await?.samples, Timestamp::now());
                detail.agent = control.agents.get_agent(&actor, &id, pols_control::WaitTime::NONE).await.ok();
                detail.links = control.links.list_links(&actor, &id).await?;
                // A sandbox that is stopped, or will not answer, has none; the rest of the page still holds.
                detail.listeners =
                    control.ports.list_listeners(&actor.passive(), &id).await.unwrap_or_default();
                let published = &detail.summary.ports;
                detail.listeners.retain(|listener| published.iter().all(|port| port.port != listener.port));
                detail.listeners.sort_by_key(|listener| listener.port);
                detail.listeners.dedup_by_key(|listener| listener.port);
                if detail.summary.can_control {
                    detail.services =
                        control.commands.list_services(&actor.passive(), &id).await.unwrap_or_default();
                    detail.service_logs = super::services::logs(&control, &actor, &id, &query).await;
                }
            }
            Tab::Settings if detail.summary.can_control => {
                detail.variables = control.sandboxes.variable_names(&actor, &id).await?;
                let Sandbox { runtime, volumes: attached, .. } = &detail.summary.sandbox;
                let is_attachable = |volume: &Volume| {
                    volume.can_control
                        && volume.runtime == *runtime
                        && attached.iter().all(|at| at.volume != volume.name)
                };
                let volumes = control.volumes.list_volumes(&actor, Default::default()).await?;
                detail.volumes =
                    volumes.into_iter().filter(is_attachable).map(|volume| volume.name).collect();
            }
            Tab::Files | Tab::Workbench => {
                detail.files = Some(crate::files::look(&control, &actor, &id, &query).await)
            }
            Tab::Changes => detail.changes = crate::changes::first(&control, &actor, &id, &query).await,
            Tab::Network => {
                detail.ceiling = control.egress.org_egress(&actor).await?.ceiling;
                detail.connections = control.egress.list_connections(&actor, &id).await?;
            }
            Tab::Timeline => {
                detail.may_redact = actor.may_redact();
                detail.events =
                    control.timeline.list_events(&actor, crate::timeline::asked(Some(id), &query)?).await?
            }
            Tab::Replay => detail.replay_data = crate::replay::read(&control, &actor, &id, &query).await?,
            _ => {}
        }
        Ok(detail)
    })
    .await
}

/// A name that no sandbox has now leads to the last that had it, for its timeline and replay.
#[cfg(feature = "ssr")]
async fn find(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    id_or_name: &str,
) -> pols_control::Result<SandboxSummary> {
    use pols_api::{ErrorCode, SandboxQuery, Status};
    match control.sandboxes.sandbox_summary(actor, id_or_name).await {
        Err(missing) if missing.code == ErrorCode::NotFound => {
            let query = SandboxQuery {
                search: Some(id_or_name.to_owned()),
                status: Some(Status::Deleted),
                ..Default::default()
            };
            let mut deleted =
                control.sandboxes.list_summaries(actor, query).await.into_iter().flat_map(|page| page.items);
            deleted.find(|summary| summary.sandbox.name == id_or_name).ok_or(missing)
        }
        found => found,
    }
}
