//! What a sandbox's page reads.

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Agent, ImageStatus, SandboxSummary, Service};
use serde::{Deserialize, Serialize};

use super::live;
use crate::{error::Error, files::Browsed, history::Past};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tab {
    Live,
    Changes,
    History,
    Files,
    Settings,
}

impl Tab {
    pub const ALL: &[Self] = &[Self::Live, Self::Changes, Self::History, Self::Files, Self::Settings];

    /// The last part of its address, its title and its icon.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Live => ("", "Live", "icon-[activity]"),
            Self::Changes => ("changes", "Changes", "icon-[file-diff]"),
            Self::History => ("history", "History", "icon-[history]"),
            Self::Files => ("files", "Files", "icon-[folder]"),
            Self::Settings => ("settings", "Settings", "icon-[settings-2]"),
        }
    }

    pub fn at(segment: &str) -> Option<Self> {
        let segment = if live::Panes::alone_at(segment).is_some() { "" } else { segment };
        Self::ALL.iter().copied().find(|tab| tab.names().0 == segment)
    }
}

/// What `tab` does not show is left empty.
#[derive(Serialize, Deserialize)]
pub struct Detail {
    pub tab: Tab,
    pub summary: SandboxSummary,
    pub agent: Option<Agent>,
    pub need: Option<pols_api::Need>,
    pub changed_files: Option<u32>,
    /// Of the image that it waits for, if it does.
    pub image: Option<ImageStatus>,
    /// The secrets that a fork could add.
    pub attachable: Vec<crate::pages::secret_picker::Attachable>,
    pub viewers: Vec<pols_api::Viewer>,
    /// The id that the address gives for a restore or a fork, and its checkpoint.
    pub chosen: Option<(String, Option<pols_api::Checkpoint>)>,
    pub live: live::LiveData,
    pub changes: Option<crate::changes::Changes>,
    pub past: Option<Past>,
    pub files: Option<Browsed>,
    pub services: Vec<Service>,
    /// Of the service that the address names.
    pub service_logs: Option<String>,
    /// Their names.
    pub variables: Vec<String>,
    /// Those that the visitor could attach.
    pub volumes: Vec<String>,
    pub ceiling: Option<pols_api::EgressPolicy>,
    pub connections: Vec<pols_api::EgressConnection>,
}

#[server(prefix = "/fn", endpoint = "sandbox_page", input = Json)]
pub async fn sandbox_page(
    sandbox: String,
    tab: String,
    #[server(default)] query: String,
) -> Result<Detail, Error> {
    use pols_api::{ErrorCode, Problem, Work};
    crate::server::run(|control, actor| async move {
        let no_such_tab =
            || Problem::new(ErrorCode::NotFound, "A sandbox has no such tab. Check the address.");
        let Work { summary, agent, need, changed_files, .. } = find(&control, &actor, &sandbox).await?;
        let id = summary.sandbox.id.to_string();
        let mut detail = Detail {
            tab: Tab::at(&tab).ok_or_else(no_such_tab)?,
            summary,
            agent,
            need,
            changed_files,
            image: None,
            attachable: Vec::new(),
            viewers: control.viewers.list_viewers(&actor, &id).await?,
            chosen: super::restore::chosen(&control, &actor, &id, &query).await?,
            live: Default::default(),
            changes: None,
            past: None,
            files: None,
            services: Vec::new(),
            service_logs: None,
            variables: Vec::new(),
            volumes: Vec::new(),
            ceiling: None,
            connections: Vec::new(),
        };
        let sandbox = &detail.summary.sandbox;
        if sandbox.status == pols_api::Status::Creating {
            let mut images = control.images.list_images_uncounted(&actor).await?.into_iter();
            detail.image = images.find(|image| image.name == sandbox.image).map(|image| image.status);
        }
        if detail.summary.can_control {
            detail.attachable =
                crate::pages::secret_picker::attachable(&control, &actor, &sandbox.secrets).await?;
        }
        match detail.tab {
            Tab::Live => detail.live = live::read(&control, &actor, &detail, &query).await?,
            Tab::Changes => detail.changes = crate::changes::first(&control, &actor, &id, &query).await,
            Tab::History => detail.past = Some(crate::history::read(&control, &actor, &id, &query).await?),
            Tab::Files => {
                detail.files = Some(crate::files::browse(&control, &actor, &id, None, &query).await)
            }
            Tab::Settings => read_settings(&control, &actor, &mut detail, &query).await?,
        }
        Ok(detail)
    })
    .await
}

#[cfg(feature = "ssr")]
async fn read_settings(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    detail: &mut Detail,
    query: &str,
) -> pols_control::Result<()> {
    let pols_api::Sandbox { id, runtime, volumes: attached, .. } = &detail.summary.sandbox;
    detail.ceiling = control.egress.org_egress(actor).await?.ceiling;
    detail.connections = control.egress.list_connections(actor, id.as_str()).await?;
    if detail.summary.can_control {
        detail.variables = control.sandboxes.variable_names(actor, id.as_str()).await?;
        let is_attachable = |volume: &pols_api::Volume| {
            volume.can_control
                && volume.runtime == *runtime
                && attached.iter().all(|at| at.volume != volume.name)
        };
        let volumes = control.volumes.list_volumes(actor, Default::default()).await?;
        detail.volumes = volumes.into_iter().filter(is_attachable).map(|volume| volume.name).collect();
        // A sandbox that will not answer lists none; the rest of the page still holds.
        detail.services =
            control.commands.list_services(&actor.passive(), id.as_str()).await.unwrap_or_default();
        detail.service_logs = super::services::logs(control, actor, id.as_str(), query).await;
    }
    Ok(())
}

/// A name that no sandbox has now leads to the last that had it, for its history.
#[cfg(feature = "ssr")]
async fn find(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    id_or_name: &str,
) -> pols_control::Result<pols_api::Work> {
    use pols_api::{ErrorCode, SandboxQuery, Status};
    match control.overview.work(actor, id_or_name).await {
        Err(missing) if missing.code == ErrorCode::NotFound => {
            let query = SandboxQuery {
                search: Some(id_or_name.to_owned()),
                status: Some(Status::Deleted),
                ..Default::default()
            };
            let mut deleted =
                control.sandboxes.list_sandboxes(actor, query).await.into_iter().flat_map(|page| page.items);
            control
                .overview
                .work(actor, deleted.find(|sandbox| sandbox.name == id_or_name).ok_or(missing)?.id.as_str())
                .await
        }
        found => found,
    }
}
