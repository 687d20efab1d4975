//! Templates and volumes.

use http::StatusCode;
use pols_api::{CreateVolume, Page, SaveTemplate, Template, UpdateTemplate, Volume};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, IdempotencyKey, Json, Path},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_templates, save_template))
        .routes(routes!(get_template, update_template, delete_template))
        .routes(routes!(list_volumes, create_volume))
        .routes(routes!(get_volume, delete_volume))
}

/// List the templates that you may use
#[utoipa::path(get, path = "/templates", tag = "templates", responses((status = 200, description = "By name", body = Page<Template>)))]
async fn list_templates(Caller(control, actor): Caller) -> Result<Json<Page<Template>>> {
    Ok(Json(Page::whole(control.templates.list_templates(&actor).await?)))
}

/// Save a sandbox's disk as a template
///
/// A disk holds credentials, so the template is its maker's and the admins' until it is shared with the org.
#[utoipa::path(post, path = "/templates", tag = "templates", request_body = SaveTemplate, params(IdempotencyKey),
    responses((status = 201, description = "The template", body = Template)))]
async fn save_template(
    Caller(control, actor): Caller,
    IdempotencyKey(key): IdempotencyKey,
    Json(request): Json<SaveTemplate>,
) -> Result<(StatusCode, Json<Template>)> {
    Ok((StatusCode::CREATED, Json(control.templates.save_template(&actor, request, key.as_deref()).await?)))
}

/// Get a template
#[utoipa::path(get, path = "/templates/{template}", tag = "templates",
    responses((status = 200, description = "The template", body = Template)))]
async fn get_template(
    Caller(control, actor): Caller,
    Path(template): Path<String>,
) -> Result<Json<Template>> {
    Ok(Json(control.templates.get_template(&actor, &template).await?))
}

/// Share a template with the org, or take it back
#[utoipa::path(patch, path = "/templates/{template}", tag = "templates", request_body = UpdateTemplate,
    responses((status = 200, description = "The template", body = Template)))]
async fn update_template(
    Caller(control, actor): Caller,
    Path(template): Path<String>,
    Json(request): Json<UpdateTemplate>,
) -> Result<Json<Template>> {
    Ok(Json(control.templates.update_template(&actor, &template, request).await?))
}

/// Delete a template. Sandboxes made from it are unharmed.
#[utoipa::path(delete, path = "/templates/{template}", tag = "templates", responses((status = 204, description = "Deleted")))]
async fn delete_template(Caller(control, actor): Caller, Path(template): Path<String>) -> Result<StatusCode> {
    control.templates.delete_template(&actor, &template).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the org's volumes
#[utoipa::path(get, path = "/volumes", tag = "volumes", responses((status = 200, description = "By name", body = Page<Volume>)))]
async fn list_volumes(Caller(control, actor): Caller) -> Result<Json<Page<Volume>>> {
    Ok(Json(Page::whole(control.volumes.list_volumes(&actor).await?)))
}

/// Create an empty volume
#[utoipa::path(post, path = "/volumes", tag = "volumes", request_body = CreateVolume, params(IdempotencyKey),
    responses((status = 201, description = "The volume", body = Volume)))]
async fn create_volume(
    Caller(control, actor): Caller,
    IdempotencyKey(key): IdempotencyKey,
    Json(request): Json<CreateVolume>,
) -> Result<(StatusCode, Json<Volume>)> {
    Ok((StatusCode::CREATED, Json(control.volumes.create_volume(&actor, request, key.as_deref()).await?)))
}

/// Get a volume
#[utoipa::path(get, path = "/volumes/{volume}", tag = "volumes", responses((status = 200, description = "The volume", body = Volume)))]
async fn get_volume(Caller(control, actor): Caller, Path(volume): Path<String>) -> Result<Json<Volume>> {
    Ok(Json(control.volumes.get_volume(&actor, &volume).await?))
}

/// Delete a volume that no sandbox has
#[utoipa::path(delete, path = "/volumes/{volume}", tag = "volumes", responses((status = 204, description = "Deleted")))]
async fn delete_volume(Caller(control, actor): Caller, Path(volume): Path<String>) -> Result<StatusCode> {
    control.volumes.delete_volume(&actor, &volume).await?;
    Ok(StatusCode::NO_CONTENT)
}
