//! What pols measures and remembers.

use axum::response::Response;
use http::StatusCode;
use pols_api::{Event, EventQuery, ExportQuery, OrgStats, Page, SandboxStats, Usage, UsageQuery};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Query},
};
use crate::{download, problem::Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_org_stats))
        .routes(routes!(get_sandbox_stats))
        .routes(routes!(list_events))
        .routes(routes!(export_events))
        .routes(routes!(redact_event))
        .routes(routes!(get_usage))
        .routes(routes!(export_usage))
}

/// CPU, memory and disk, summed over the org's running sandboxes
#[utoipa::path(get, path = "/stats", tag = "records", responses((status = 200, description = "The totals", body = OrgStats)))]
async fn get_org_stats(Caller(control, actor): Caller) -> Result<Json<OrgStats>> {
    Ok(Json(control.stats.org_stats(&actor).await?))
}

/// A sandbox's CPU, memory and disk, now and over the last hour
#[utoipa::path(get, path = "/sandboxes/{sb}/stats", tag = "records",
    responses((status = 200, description = "The samples", body = SandboxStats)))]
async fn get_sandbox_stats(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<SandboxStats>> {
    Ok(Json(control.stats.sandbox_stats(&actor, &sb).await?))
}

/// The timeline of the org or of one sandbox
#[utoipa::path(get, path = "/events", tag = "records", params(EventQuery),
    responses((status = 200, description = "Newest first, unless asked otherwise", body = Page<Event>)))]
async fn list_events(
    Caller(control, actor): Caller,
    Query(query): Query<EventQuery>,
) -> Result<Json<Page<Event>>> {
    Ok(Json(control.timeline.list_events(&actor, query).await?))
}

/// The same as a file, oldest first and without a limit
#[utoipa::path(get, path = "/events/export", tag = "records", params(EventQuery, ExportQuery), responses(
    (status = 200, description = "A line for each event", content((String = "application/jsonl"), (String = "text/csv")))))]
async fn export_events(
    Caller(control, actor): Caller,
    Query(query): Query<EventQuery>,
    Query(export): Query<ExportQuery>,
) -> Result<Response> {
    download::events(&control, &actor, query, export).await
}

/// Erase an event's text (admins only)
///
/// Who did what and when stays. A command's start and end are erased together, and the redaction is recorded.
#[utoipa::path(post, path = "/events/{event}/redact", tag = "records", responses((status = 204, description = "Erased")))]
async fn redact_event(Caller(control, actor): Caller, Path(event): Path<u64>) -> Result<StatusCode> {
    control.timeline.redact_event(&actor, event).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A month's running time and its cost
#[utoipa::path(get, path = "/usage", tag = "records", params(UsageQuery),
    responses((status = 200, description = "By sandbox and by day", body = Usage)))]
async fn get_usage(Caller(control, actor): Caller, Query(query): Query<UsageQuery>) -> Result<Json<Usage>> {
    Ok(Json(control.metering.usage(&actor, query).await?))
}

/// The same as CSV
#[utoipa::path(get, path = "/usage.csv", tag = "records", params(UsageQuery),
    responses((status = 200, description = "A row for each sandbox", body = String, content_type = "text/csv")))]
async fn export_usage(Caller(control, actor): Caller, Query(query): Query<UsageQuery>) -> Result<Response> {
    download::usage_csv(&control.metering.usage(&actor, query).await?)
}
