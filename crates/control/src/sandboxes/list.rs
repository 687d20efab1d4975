//! Lists of sandboxes, plain for the API and with their surroundings for the console.

use pols_api::{Page, Sandbox, SandboxId, SandboxOrder, SandboxQuery, SandboxSummary, Status, Timestamp};
use sqlx::{QueryBuilder, Sqlite};

use super::{SandboxRow, row::SELECT};
use crate::{
    Actor, Control, Result,
    access::Operation,
    live::Observed,
    store::{PageSize, parse_cursor},
};

impl Control {
    pub async fn list_sandboxes(&self, actor: &Actor, query: SandboxQuery) -> Result<Page<Sandbox>> {
        let Page { items, next_cursor } = self.page_of_rows(actor, query).await?;
        Ok(Page { items: items.into_iter().map(Sandbox::from).collect(), next_cursor })
    }

    pub async fn list_summaries(&self, actor: &Actor, query: SandboxQuery) -> Result<Page<SandboxSummary>> {
        let Page { items, next_cursor } = self.page_of_rows(actor, query).await?;
        Ok(Page { items: self.summarize(actor, items).await?, next_cursor })
    }

    pub async fn sandbox_summary(&self, actor: &Actor, sandbox: &str) -> Result<SandboxSummary> {
        let (_, sandbox) = self.permit_on(actor, Operation::ReadSandbox, sandbox).await?;
        Ok(self.summarize(actor, vec![sandbox]).await?.remove(0))
    }

    async fn page_of_rows(&self, actor: &Actor, query: SandboxQuery) -> Result<Page<SandboxRow>> {
        self.permit(actor, Operation::ReadSandbox)?;
        let size = PageSize::new(query.limit)?;
        let mut sql = QueryBuilder::new(SELECT);
        sql.push(" WHERE s.org_id = ").push_bind(actor.org.as_str());
        if let Some(status) = query.status {
            sql.push(" AND s.status = ").push_bind(status.as_str());
        }
        if let Some(ephemeral) = query.ephemeral {
            sql.push(" AND s.ephemeral = ").push_bind(ephemeral);
        }
        if query.include_deleted != Some(true) && query.status != Some(Status::Deleted) {
            sql.push(" AND s.status <> 'deleted'");
        }
        if let Some(search) =
            query.search.map(|search| search.trim().to_lowercase()).filter(|search| !search.is_empty())
        {
            sql.push(" AND (s.id = ")
                .push_bind(&search)
                .push(" OR instr(s.name, ")
                .push_bind(&search)
                .push(") > 0)");
        }
        let (key, beyond, order) = match query.order.unwrap_or_default() {
            SandboxOrder::Newest => ("s.serial", "<", "s.serial DESC"),
            SandboxOrder::Oldest => ("s.serial", ">", "s.serial"),
            SandboxOrder::Name => ("s.name, s.serial", ">", "s.name, s.serial"),
        };
        if let Some(last) = parse_cursor::<SandboxId>(query.cursor.as_deref())? {
            sql.push(format_args!(" AND ({key}) {beyond} (SELECT {key} FROM sandboxes s WHERE s.id = "));
            sql.push_bind(last.as_str()).push(" AND s.org_id = ").push_bind(actor.org.as_str()).push(")");
        }
        sql.push(format_args!(" ORDER BY {order} LIMIT ")).push_bind(size.rows_to_fetch());
        let rows = sql.build_query_as().fetch_all(self.store.read()).await?;
        Ok(size.page(rows, |row: &SandboxRow| row.id.to_string()))
    }

    async fn summarize(&self, actor: &Actor, rows: Vec<SandboxRow>) -> Result<Vec<SandboxSummary>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let mut ports = about("SELECT sandbox_id, port, org, public FROM ports", &rows);
        let ports: Vec<(String, u16, bool, bool)> =
            ports.push(" ORDER BY port").build_query_as().fetch_all(self.store.read()).await?;
        let mut links = about("SELECT sandbox_id, COUNT(*) FROM links", &rows);
        links.push(" AND revoked_at IS NULL AND expires_at > ").push_bind(Timestamp::now().millis());
        let links: Vec<(String, u32)> =
            links.push(" GROUP BY sandbox_id").build_query_as().fetch_all(self.store.read()).await?;

        let summary = |row: SandboxRow| {
            let own_ports = ports.iter().filter(|(id, ..)| id == row.id.as_str());
            SandboxSummary {
                recent: self.recent_samples(&row),
                ports: own_ports
                    .map(|(_, port, org, public)| self.port(&row.id, *port, *org, *public))
                    .collect(),
                live_links: links.iter().find(|(id, _)| id == row.id.as_str()).map_or(0, |(_, count)| *count),
                watchers: self.viewers(actor, &row.id).into_iter().map(|viewer| viewer.name).collect(),
                desktop_running: self.live.read(&row.id, |observed| observed.guest.desktop_running),
                last_activity: self.live.read(&row.id, Observed::last_activity),
                can_control: Operation::Exec.check(actor, Some(&row.owner_id)).is_ok(),
                sandbox: row.into(),
            }
        };
        Ok(rows.into_iter().map(summary).collect())
    }
}

/// `select`, narrowed to these sandboxes.
fn about(select: &str, rows: &[SandboxRow]) -> QueryBuilder<Sqlite> {
    let mut sql = QueryBuilder::new(select);
    let mut ids = sql.push(" WHERE sandbox_id IN (").separated(", ");
    for row in rows {
        ids.push_bind(row.id.as_str());
    }
    sql.push(")");
    sql
}
