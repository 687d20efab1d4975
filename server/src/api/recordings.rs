use axum::response::Response;
use pols_api::{FrameQuery, Page, Recording, RecordingStatus};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Query},
    files::FileContent,
};
use crate::{download, problem::Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_recordings))
        .routes(routes!(get_recorded_terminal))
        .routes(routes!(get_recorded_frame))
        .routes(routes!(get_recording_status))
}

/// List a sandbox's recordings. A deleted one is found by its id.
#[utoipa::path(get, path = "/sandboxes/{sb}/recordings", tag = "recordings",
    responses((status = 200, description = "Oldest first", body = Page<Recording>)))]
async fn list_recordings(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<Page<Recording>>> {
    Ok(Json(Page::whole(control.recordings.list_recordings(&actor, &sb).await?)))
}

/// Download a terminal's recording
#[utoipa::path(get, path = "/sandboxes/{sb}/recordings/{recording}", tag = "recordings",
    responses((status = 200, description = "Asciicast, version 2", body = String, content_type = "application/x-asciicast")))]
async fn get_recorded_terminal(
    Caller(control, actor): Caller,
    Path((sb, recording)): Path<(String, String)>,
) -> Result<Response> {
    Ok(download::cast(&recording, control.recordings.recorded_terminal(&actor, &sb, &recording).await?))
}

/// The desktop as it was at a moment
///
/// The headers `Pols-Since` and `Pols-Until` say when the answer began and ceased to hold, if it has.
#[utoipa::path(get, path = "/sandboxes/{sb}/recorded-frame", tag = "recordings", params(FrameQuery), responses(
    (status = 200, description = "The picture", content((FileContent = "image/jpeg"))),
    (status = 204, description = "Nothing was recorded then")))]
async fn get_recorded_frame(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(query): Query<FrameQuery>,
) -> Result<Response> {
    Ok(download::frame(control.recordings.recorded_frame(&actor, &sb, query.at).await?))
}

/// Whether the org records, and how much it keeps
#[utoipa::path(get, path = "/org/recording", tag = "recordings",
    responses((status = 200, description = "Its settings and use", body = RecordingStatus)))]
async fn get_recording_status(Caller(control, actor): Caller) -> Result<Json<RecordingStatus>> {
    Ok(Json(control.recordings.recording_status(&actor).await?))
}
