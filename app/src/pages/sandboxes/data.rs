//! What the list reads. A row holds only what it shows, since every open list reads all of them again and again.

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{AgentState, ImageStatus, Labels, LatestStep, Need, QuotaStatus, Timestamp};
use serde::{Deserialize, Serialize};

use super::filter::Filter;
use crate::{
    error::Error,
    pages::{first_run, lifecycle::Lifecycle},
    ui::Sparkline,
};

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub rows: Vec<Row>,
    pub next_cursor: Option<String>,
    /// The deleted sandboxes that a search also fits.
    pub deleted: Vec<Lifecycle>,
    pub totals: Totals,
    pub quota: Option<QuotaStatus>,
    pub image: ImageStatus,
    pub may_create: bool,
    pub operator: bool,
    pub origin: String,
    pub first_run: Option<first_run::Progress>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub sandboxes: u32,
    pub running: u32,
    pub needing_a_person: u32,
    pub working_agents: u32,
    /// Like memory: what is in use, the most there is, and whose limit that is.
    pub cpu_millicores: (u64, u64, String),
    pub memory_bytes: (u64, u64, String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub lifecycle: Lifecycle,
    pub owner: String,
    pub labels: Labels,
    pub work: Now,
    pub step: Option<LatestStep>,
    pub changed_files: Option<u32>,
    pub access: Access,
    pub cpu: Option<Sparkline>,
    pub memory_bytes: Option<u64>,
    pub desktop_running: bool,
}

/// What a row says of the present, apart from the latest step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Now {
    pub need: Option<Need>,
    /// Its state, its task and its last words.
    pub agent: Option<(AgentState, String, String)>,
    /// Why the sandbox does not run.
    pub reason: Option<String>,
    pub since: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// Each with its address, and whether it is public.
    pub ports: Vec<(u16, String, bool)>,
    pub links: u32,
    pub watchers: Vec<String>,
}

#[cfg(feature = "ssr")]
impl From<pols_api::Work> for Row {
    fn from(pols_api::Work { summary, agent, need, step, changed_files }: pols_api::Work) -> Self {
        let line =
            |text: &str| pols_api::text::shortened(text.trim().lines().next().unwrap_or_default(), 160);
        let (lifecycle, sandbox) = (Lifecycle::from(&summary), summary.sandbox);
        let agent = agent.map(|agent| {
            let task = format!("{}: {}", agent.kind.facts().title, crate::pages::agents::task_of(&agent));
            (agent.state, line(&task), line(&agent.detail))
        });
        Self {
            lifecycle,
            owner: sandbox.owner.name,
            labels: sandbox.labels,
            work: Now {
                need: need.map(|need| Need { text: line(&need.text), ..need }),
                agent,
                reason: sandbox.last_error.or(sandbox.stop_reason).as_deref().map(line),
                since: sandbox.status_changed_at,
            },
            step,
            changed_files,
            access: Access {
                ports: summary.ports.into_iter().map(|port| (port.port, port.url, port.public)).collect(),
                links: summary.live_links,
                watchers: summary.watchers,
            },
            cpu: Sparkline::new(crate::ui::Metric::Cpu, &summary.recent),
            memory_bytes: summary.recent.last().map(|sample| sample.memory_bytes),
            desktop_running: summary.desktop_running,
        }
    }
}

#[server(prefix = "/fn", endpoint = "sandboxes_page", input = Json)]
pub async fn sandboxes_page(filter: Filter) -> Result<Listing, Error> {
    use pols_api::{SandboxQuery, Status};
    crate::server::run(|control, actor| async move {
        let identity = control.accounts.identity(&actor).await?;
        let (is_whole, only, is_search) =
            (filter.hides_nothing(), filter.of_work(), filter.is_only_a_search());
        let query = SandboxQuery::try_from(filter)?;
        let mut deleted = Vec::new();
        if is_search {
            let query = SandboxQuery { status: Some(Status::Deleted), limit: Some(10), ..query.clone() };
            deleted.extend(
                control.sandboxes.list_summaries(&actor, query).await?.items.iter().map(Lifecycle::from),
            );
        }
        let list = control.overview.list_work(&actor, query, only).await?;
        let (used, host) = (control.stats.org_stats(&actor).await?, control.stats.host_size(&actor).await?);
        let quota = control.quotas.quota_status_if_limited(&actor).await?;
        let least = |used: u64, of_sandboxes: u64, of_host: Option<u64>, of_quota: Option<u64>| {
            let limits = [(of_quota, "in the quota"), (of_host, "on this host")].into_iter();
            let least =
                limits.filter_map(|(limit, whose)| Some((limit?, whose))).min_by_key(|(limit, _)| *limit);
            let (limit, whose) = least.unwrap_or((of_sandboxes, "allotted"));
            (used, limit, whose.to_owned())
        };
        let memory_quota = quota.as_ref().and_then(|status| status.quota.memory_bytes);
        Ok(Listing {
            rows: list.page.items.into_iter().map(Row::from).collect(),
            next_cursor: list.page.next_cursor,
            deleted,
            totals: Totals {
                sandboxes: used.sandboxes,
                running: used.running,
                needing_a_person: list.needing_a_person,
                working_agents: list.working_agents,
                cpu_millicores: least(
                    used.cpu_millicores.into(),
                    used.cpu_limit_millicores.into(),
                    host.map(|(cpus, _)| u64::from(cpus) * 1000),
                    None,
                ),
                memory_bytes: least(
                    used.memory_bytes,
                    used.memory_limit_bytes,
                    host.map(|(_, bytes)| bytes),
                    memory_quota,
                ),
            },
            quota,
            image: control.images.image_status(&actor).await?,
            may_create: identity.role >= pols_api::Role::Member,
            operator: identity.operator,
            origin: control.site().origin().to_owned(),
            first_run: if is_whole { first_run::read(&control, &actor).await? } else { None },
        })
    })
    .await
}
