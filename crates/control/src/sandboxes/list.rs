//! Lists of sandboxes, plain for the API and with their surroundings for the console.

use pols_api::{Page, Sandbox, SandboxId, SandboxQuery, SandboxSummary, Status};
use pols_store as store;
use pols_store::sandboxes::{Filter, SandboxRow};
use pols_supervisor::Handle;

use crate::{
    Actor, Result,
    authz::operations::Operation,
    paging::{PageSize, parse_cursor},
    sandboxes::lifecycle::Sandboxes,
    sharing::ports::port_of,
};

impl Sandboxes {
    pub async fn list_sandboxes(&self, actor: &Actor, query: SandboxQuery) -> Result<Page<Sandbox>> {
        let Page { items, next_cursor } = self.page_of_rows(actor, query).await?;
        Ok(Page { items: items.into_iter().map(|row| self.shown(row)).collect(), next_cursor })
    }

    pub async fn list_summaries(&self, actor: &Actor, query: SandboxQuery) -> Result<Page<SandboxSummary>> {
        let Page { items, next_cursor } = self.page_of_rows(actor, query).await?;
        Ok(Page { items: self.summarize(actor, items).await?, next_cursor })
    }

    pub async fn sandbox_summary(&self, actor: &Actor, sandbox: &str) -> Result<SandboxSummary> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadSandbox, sandbox).await?;
        Ok(self.summarize(actor, vec![sandbox]).await?.remove(0))
    }

    async fn page_of_rows(&self, actor: &Actor, query: SandboxQuery) -> Result<Page<SandboxRow>> {
        self.authz.permit(actor, Operation::ReadSandbox).await?;
        let (filter, size) = filter_of(actor, query)?;
        let rows = store::sandboxes::list(&mut self.store.read(), &actor.org, filter).await?;
        Ok(size.page(rows, |row: &SandboxRow| row.id.to_string()))
    }

    pub(crate) async fn summarize(
        &self,
        actor: &Actor,
        rows: Vec<SandboxRow>,
    ) -> Result<Vec<SandboxSummary>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<&SandboxId> = rows.iter().map(|row| &row.id).collect();
        let ports = store::ports::list(&mut self.store.read(), &ids).await?;
        let links = store::links::count_live(&mut self.store.read(), &ids).await?;
        let summary = |row: SandboxRow| {
            let handle = self.supervisor.handle(&row.id);
            let running = handle.as_ref().filter(|_| row.status == Status::Running);
            SandboxSummary {
                recent: running.map(Handle::recent_samples).unwrap_or_default(),
                ports: ports
                    .iter()
                    .filter(|port| port.sandbox_id == row.id)
                    .map(|port| port_of(&self.site, port))
                    .collect(),
                live_links: links.get(&row.id).copied().unwrap_or(0),
                watchers: self
                    .viewers
                    .viewers(actor, &row.id)
                    .into_iter()
                    .map(|viewer| viewer.name)
                    .collect(),
                desktop_running: handle.as_ref().is_some_and(Handle::is_desktop_running),
                can_control: Operation::Exec.check(actor, Some(&row.owner_id)).is_ok(),
                sandbox: self.shown(row),
            }
        };
        Ok(rows.into_iter().map(summary).collect())
    }
}

pub(crate) fn filter_of(actor: &Actor, query: SandboxQuery) -> Result<(Filter, PageSize)> {
    let size = PageSize::new(query.limit)?;
    let filter = Filter {
        status: query.status,
        label: query.label,
        owner: (query.mine == Some(true)).then(|| actor.user.id.clone()),
        ephemeral: query.ephemeral,
        include_deleted: query.include_deleted == Some(true) || query.status == Some(Status::Deleted),
        search: query
            .search
            .map(|search| search.trim().to_ascii_lowercase())
            .filter(|search| !search.is_empty()),
        order: query.order.unwrap_or_default(),
        after: parse_cursor(query.cursor.as_deref())?,
        limit: size.rows_to_fetch(),
        ..Filter::default()
    };
    Ok((filter, size))
}
