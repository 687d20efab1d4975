//! Members, orgs and quotas. Invitations are made in the console alone, since each can outlive a key.

use http::StatusCode;
use pols_api::{Member, NameOrg, Org, OrgId, OrgOverview, Page, Quota, QuotaStatus, SetRole, UserId};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_members))
        .routes(routes!(set_role, remove_member))
        .routes(routes!(rename_org))
        .routes(routes!(get_quota))
        .routes(routes!(list_orgs, create_org))
        .routes(routes!(set_quota))
}

/// List the org's members
#[utoipa::path(get, path = "/members", tag = "team", responses((status = 200, description = "By name", body = Page<Member>)))]
async fn list_members(Caller(control, actor): Caller) -> Result<Json<Page<Member>>> {
    Ok(Json(Page::whole(control.team.list_members(&actor).await?)))
}

/// Change a member's role
#[utoipa::path(patch, path = "/members/{user}", tag = "team", request_body = SetRole, responses((status = 204, description = "Changed")))]
async fn set_role(
    Caller(control, actor): Caller,
    Path(user): Path<UserId>,
    Json(request): Json<SetRole>,
) -> Result<StatusCode> {
    control.team.set_role(&actor, &user, request.role).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a member: their logins, keys and links end, and their sandboxes stay
#[utoipa::path(delete, path = "/members/{user}", tag = "team", responses((status = 204, description = "Removed")))]
async fn remove_member(Caller(control, actor): Caller, Path(user): Path<UserId>) -> Result<StatusCode> {
    control.team.remove_member(&actor, &user).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Rename the org
#[utoipa::path(patch, path = "/org", tag = "team", request_body = NameOrg, responses((status = 200, description = "The org", body = Org)))]
async fn rename_org(Caller(control, actor): Caller, Json(request): Json<NameOrg>) -> Result<Json<Org>> {
    Ok(Json(control.team.rename_org(&actor, &request.name).await?))
}

/// The org's quota, and how much of it is used
#[utoipa::path(get, path = "/quota", tag = "team", responses((status = 200, description = "Limits and use", body = QuotaStatus)))]
async fn get_quota(Caller(control, actor): Caller) -> Result<Json<QuotaStatus>> {
    Ok(Json(control.quotas.quota_status(&actor).await?))
}

/// List the server's orgs (operator only)
#[utoipa::path(get, path = "/orgs", tag = "team", responses((status = 200, description = "By name", body = Page<OrgOverview>)))]
async fn list_orgs(Caller(control, actor): Caller) -> Result<Json<Page<OrgOverview>>> {
    Ok(Json(Page::whole(control.quotas.list_orgs(&actor).await?)))
}

/// Create an org, with yourself as its owner (operator only)
#[utoipa::path(post, path = "/orgs", tag = "team", request_body = NameOrg, responses((status = 201, description = "The org", body = Org)))]
async fn create_org(
    Caller(control, actor): Caller,
    Json(request): Json<NameOrg>,
) -> Result<(StatusCode, Json<Org>)> {
    Ok((StatusCode::CREATED, Json(control.team.create_org(&actor, &request.name).await?)))
}

/// Replace an org's quota (operator only)
#[utoipa::path(put, path = "/orgs/{org}/quota", tag = "team", request_body = Quota,
    responses((status = 200, description = "Limits and use", body = QuotaStatus)))]
async fn set_quota(
    Caller(control, actor): Caller,
    Path(org): Path<OrgId>,
    Json(quota): Json<Quota>,
) -> Result<Json<QuotaStatus>> {
    Ok(Json(control.quotas.set_quota(&actor, &org, quota, None).await?))
}
