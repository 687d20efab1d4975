use http::StatusCode;
use pols_api::{BuildImage, ChooseImage, Image, ImageStatus, Page};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_image, choose_image))
        .routes(routes!(build_image))
        .routes(routes!(list_images))
        .routes(routes!(remove_image))
}

/// The state of the image that new sandboxes start from
#[utoipa::path(get, path = "/image", tag = "images", responses((status = 200, description = "Its state", body = ImageStatus)))]
async fn get_image(Caller(control, actor): Caller) -> Result<Json<ImageStatus>> {
    Ok(Json(control.images.image_status(&actor).await?))
}

/// Choose the image that new sandboxes start from (operator only)
#[utoipa::path(put, path = "/image", tag = "images", request_body = ChooseImage,
    responses((status = 200, description = "Its state", body = ImageStatus)))]
async fn choose_image(
    Caller(control, actor): Caller,
    Json(request): Json<ChooseImage>,
) -> Result<Json<ImageStatus>> {
    Ok(Json(control.images.choose_default_image(&actor, &request.name).await?))
}

/// Start to build or refresh an image (operator only)
#[utoipa::path(post, path = "/image/build", tag = "images", request_body = BuildImage,
    responses((status = 200, description = "Its state", body = ImageStatus)))]
async fn build_image(
    Caller(control, actor): Caller,
    Json(request): Json<BuildImage>,
) -> Result<Json<ImageStatus>> {
    Ok(Json(control.images.build_image(&actor, request).await?))
}

/// List the images that the server has or can build
#[utoipa::path(get, path = "/images", tag = "images", responses((status = 200, description = "Recipes first", body = Page<Image>)))]
async fn list_images(Caller(control, actor): Caller) -> Result<Json<Page<Image>>> {
    Ok(Json(Page::whole(control.images.list_images(&actor).await?)))
}

/// Remove an image that no disk needs (operator only)
#[utoipa::path(delete, path = "/images/{image}", tag = "images", responses((status = 204, description = "Removed")))]
async fn remove_image(Caller(control, actor): Caller, Path(image): Path<String>) -> Result<StatusCode> {
    control.images.remove_image(&actor, &image).await?;
    Ok(StatusCode::NO_CONTENT)
}
