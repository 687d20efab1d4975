use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use pols_api::{
    FileInfo, FilePage, ListFiles, MakeDirectory, MakeSymlink, MoveFile, ReadFile, RemoveFile, StatFile,
    WriteFile,
};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Query},
};
use crate::{download, problem::Result};

/// A file's bytes, for the OpenAPI document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(super) struct FileContent(Body);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_files, remove_file))
        .routes(routes!(stat_file))
        .routes(routes!(read_file, write_file))
        .routes(routes!(make_directory))
        .routes(routes!(make_symlink))
        .routes(routes!(move_file))
}

impl IntoResponse for FileContent {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

/// List a folder
///
/// A relative path starts at /home/user. A caller who may only watch sees nothing outside it, and nothing
/// there that may hold a credential.
#[utoipa::path(get, path = "/sandboxes/{sb}/files", tag = "files", params(ListFiles),
    responses((status = 200, description = "One page", body = FilePage)))]
async fn list_files(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(request): Query<ListFiles>,
) -> Result<Json<FilePage>> {
    Ok(Json(control.files.list_files(&actor, &sb, request).await?))
}

/// Remove a file, a link or a folder
///
/// A folder that is or holds a mount, such as a volume, is refused whole.
#[utoipa::path(delete, path = "/sandboxes/{sb}/files", tag = "files", params(RemoveFile),
    responses((status = 204, description = "Removed")))]
async fn remove_file(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(request): Query<RemoveFile>,
) -> Result<StatusCode> {
    control.files.remove_file(&actor, &sb, request).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Describe a path
#[utoipa::path(get, path = "/sandboxes/{sb}/files/stat", tag = "files", params(StatFile),
    responses((status = 200, description = "What is there", body = FileInfo)))]
async fn stat_file(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(request): Query<StatFile>,
) -> Result<Json<FileInfo>> {
    Ok(Json(control.files.stat_file(&actor, &sb, request).await?))
}

/// Download a regular file
#[utoipa::path(get, path = "/sandboxes/{sb}/files/content", tag = "files", params(ReadFile),
    responses((status = 200, description = "Its bytes, streamed", body = FileContent, content_type = "application/octet-stream")))]
async fn read_file(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(request): Query<ReadFile>,
) -> Result<Response> {
    let (info, bytes) = control.files.read_file(&actor, &sb, request).await?;
    Ok(download::attachment(&info.name, download::OPAQUE, FileContent(Body::from_stream(bytes))))
}

/// Upload a file
///
/// It is replaced in one step once all of the body has arrived. A broken upload changes nothing.
#[utoipa::path(put, path = "/sandboxes/{sb}/files/content", tag = "files", params(WriteFile),
    request_body(content = FileContent, content_type = "application/octet-stream"),
    responses((status = 200, description = "The new file", body = FileInfo)))]
async fn write_file(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(request): Query<WriteFile>,
    content: Body,
) -> Result<Json<FileInfo>> {
    Ok(Json(control.files.write_file(&actor, &sb, request, content.into_data_stream()).await?))
}

/// Make a folder
#[utoipa::path(post, path = "/sandboxes/{sb}/files/directories", tag = "files", request_body = MakeDirectory,
    responses((status = 200, description = "The folder", body = FileInfo)))]
async fn make_directory(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<MakeDirectory>,
) -> Result<Json<FileInfo>> {
    Ok(Json(control.files.make_directory(&actor, &sb, request).await?))
}

/// Make a symbolic link
#[utoipa::path(post, path = "/sandboxes/{sb}/files/symlinks", tag = "files", request_body = MakeSymlink,
    responses((status = 200, description = "The link", body = FileInfo)))]
async fn make_symlink(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<MakeSymlink>,
) -> Result<Json<FileInfo>> {
    Ok(Json(control.files.make_symlink(&actor, &sb, request).await?))
}

/// Move or rename
#[utoipa::path(post, path = "/sandboxes/{sb}/files/move", tag = "files", request_body = MoveFile,
    responses((status = 200, description = "The file at its new path", body = FileInfo)))]
async fn move_file(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<MoveFile>,
) -> Result<Json<FileInfo>> {
    Ok(Json(control.files.move_file(&actor, &sb, request).await?))
}
