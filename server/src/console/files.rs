//! The Files tab's downloads and uploads, which are streamed and so cannot be server functions.

use axum::{
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::stream::BoxStream;
use http::{HeaderMap, StatusCode};
use pols_api::{ArchiveQuery, ReadFile, WriteFile};
use pols_control::Control;

use crate::{
    api::extract::{ByLink, Path, Query, Tokens},
    download,
    problem::Result,
};

pub async fn download(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Query(request): Query<ReadFile>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let answer: Result<Response> = async {
        let actor = control.authz.browser_actor(&tokens, by.link.as_ref()).await?;
        let (info, bytes) = control.files.read_file(&actor, &sb, request).await?;
        Ok(attachment(&info.name, bytes))
    }
    .await;
    answer.unwrap_or_else(|refusal| refusal.negotiate(&headers))
}

pub async fn download_folder(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Query(request): Query<ArchiveQuery>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let answer: Result<Response> = async {
        let actor = control.authz.browser_actor(&tokens, by.link.as_ref()).await?;
        let (info, bytes) = control.files.read_archive(&actor, &sb, request).await?;
        Ok(attachment(&format!("{}.tar", info.name), bytes))
    }
    .await;
    answer.unwrap_or_else(|refusal| refusal.negotiate(&headers))
}

fn attachment(name: &str, bytes: BoxStream<'static, pols_control::Result<Bytes>>) -> Response {
    // A published port is same-site, and its pages could otherwise embed a file with the login's cookie.
    let private = [("cross-origin-resource-policy", "same-origin")];
    (private, download::attachment(name, download::OPAQUE, Body::from_stream(bytes))).into_response()
}

pub async fn upload(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Query(request): Query<WriteFile>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    content: Body,
) -> Result<StatusCode> {
    let actor = control.authz.browser_actor(&tokens, by.link.as_ref()).await?;
    control.files.write_file(&actor, &sb, request, content.into_data_stream()).await?;
    Ok(StatusCode::NO_CONTENT)
}
