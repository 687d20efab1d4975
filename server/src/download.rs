//! Answers that a browser saves, and never shows as a page on the console's origin.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{StatusCode, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pols_api::{DiffQuery, EventQuery, ExportFormat, ExportQuery, PictureFormat, Usage};
use pols_control::{Actor, Control, Frame};

use crate::problem::Result;

pub const OPAQUE: &str = "application/octet-stream";
const CSV: &str = "text/csv; charset=utf-8";
const MAX_NAME_CHARS: usize = 255;

/// `name` may be a guest's text.
pub fn attachment(name: &str, media_type: &'static str, body: impl IntoResponse) -> Response {
    let name: String = name.chars().take(MAX_NAME_CHARS).collect();
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    let disposition = format!(
        "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
        utf8_percent_encode(&name, NON_ALPHANUMERIC)
    );
    inert(media_type, ([(header::CONTENT_DISPOSITION, disposition)], body))
}

/// For a guest's bytes, which need not be what `media_type` says.
pub fn inert(media_type: &'static str, body: impl IntoResponse) -> Response {
    (
        [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        ],
        body,
    )
        .into_response()
}

pub fn usage_csv(usage: &Usage) -> Result<Response> {
    Ok(attachment(&format!("pols-usage-{}.csv", usage.month), CSV, pols_control::usage_csv(usage)?))
}

pub async fn events(
    control: &Control,
    actor: &Actor,
    query: EventQuery,
    export: ExportQuery,
) -> Result<Response> {
    let format = export.format.unwrap_or_default();
    let media_type = if format == ExportFormat::Csv { CSV } else { "application/jsonl" };
    let body = Body::from_stream(control.timeline.export_events(actor, query, format).await?);
    Ok(attachment(&format!("pols-timeline.{format}"), media_type, body))
}

pub async fn patch(control: &Control, actor: &Actor, sandbox: &str, query: DiffQuery) -> Result<Response> {
    let (name, pieces) = control.checkpoints.patch(actor, sandbox, query).await?;
    Ok(attachment(&format!("{name}.patch"), OPAQUE, Body::from_stream(pieces)))
}

pub fn cast(name: &str, content: Bytes) -> Response {
    attachment(name, "application/x-asciicast", content)
}

/// 204 where there is none.
pub fn jpeg(picture: Option<Bytes>) -> Response {
    picture.map_or(StatusCode::NO_CONTENT.into_response(), |picture| {
        inert(PictureFormat::Jpeg.media_type(), picture)
    })
}

pub fn frame(Frame { jpeg: picture, since, until }: Frame) -> Response {
    let header = |name, at: Option<_>| at.map(|at: pols_api::Timestamp| [(name, at.to_string())]);
    (header("pols-since", since), header("pols-until", until), jpeg(picture)).into_response()
}
