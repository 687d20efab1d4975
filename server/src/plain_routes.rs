//! The routes that are neither REST nor Leptos: probes, links, downloads and WebSockets.

use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};
use http::{HeaderMap, header};
use pols_api::{DiffQuery, ErrorCode, EventQuery, ExportQuery, FrameQuery, UsageQuery};
use pols_control::Control;

use crate::{
    api::extract::{ByLink, Path, Query, Tokens},
    download, port_proxy,
    problem::{Refusal, Result},
    sockets::{desktop, devtools, live, terminal},
    sso,
};

pub const WEBSOCKIFY: &str = "/websockify";
const HEALTH: &str = "/healthz";
const READY: &str = "/readyz";

fn routes() -> Vec<(&'static str, MethodRouter<Control>)> {
    vec![
        (HEALTH, get(async || "ok\n")),
        (READY, get(ready)),
        ("/s/{token}", get(enter_link)),
        (port_proxy::TICKET_ROUTE, get(port_proxy::issue_ticket)),
        ("/usage.csv", get(export_usage)),
        ("/timeline-export", get(export_events)),
        ("/patches/{sb}", get(patch)),
        ("/recordings/{sb}", get(recorded_frame)),
        ("/recordings/{sb}/{recording}", get(recorded_terminal)),
        ("/thumbnails/{sb}", get(thumbnail)),
        ("/sso/start", get(sso::start)),
        ("/sso/callback", get(sso::callback)),
        ("/devtools/{ticket}", get(devtools::for_ticket)),
        (WEBSOCKIFY, get(desktop::for_stock_client)),
        ("/ws/live", get(live::for_console)),
        ("/ws/sandboxes/{sb}/terminals/{terminal}", get(terminal::for_console)),
        ("/ws/sandboxes/{sb}/desktop", get(desktop::for_console)),
        ("/ws/links/{link}/desktop", get(desktop::for_link)),
        ("/ws/links/{link}/live", get(live::for_link)),
    ]
}

pub fn router() -> Router<Control> {
    routes().into_iter().fold(Router::new(), |router, (path, handler)| router.route(path, handler))
}

pub fn route_list() -> Vec<String> {
    routes().iter().map(|(path, _)| format!("GET {path}")).collect()
}

pub fn is_probe(path: &str) -> bool {
    path == HEALTH || path == READY
}

async fn ready(State(control): State<Control>) -> Result<&'static str> {
    if control.images.is_ready().await {
        return Ok("ready\n");
    }
    Err(Refusal::new(
        ErrorCode::Unavailable,
        "The sandbox image is not built yet. The console shows its progress.",
    ))
}

/// Moves the token into a cookie, so that it stays out of the address bar and of Referer headers.
async fn enter_link(
    State(control): State<Control>,
    Path(token): Path<String>,
    Tokens(tokens): Tokens,
) -> Result<Response> {
    let private = [(header::REFERRER_POLICY, "no-referrer")];
    match control.authz.enter_link(&token, &tokens).await {
        Ok((id, pass)) => {
            let cookie = pols_app::cookies::link(control.site(), &id, &pass);
            Ok((private, [(header::SET_COOKIE, cookie)], Redirect::to(&format!("/view/{id}")))
                .into_response())
        }
        Err(error) if error.code == ErrorCode::Unauthenticated => {
            Ok((private, Redirect::to("/view/unknown")).into_response())
        }
        Err(error) => Err(error.into()),
    }
}

async fn export_usage(
    State(control): State<Control>,
    Query(query): Query<UsageQuery>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let export = async {
        download::usage_csv(
            &control.metering.usage(&control.authz.console_actor(&tokens).await?, query).await?,
        )
    };
    export.await.unwrap_or_else(|refusal| refusal.negotiate(&headers))
}

/// 204 while the desktop is not running.
async fn thumbnail(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
) -> Result<Response> {
    Ok(download::jpeg(
        control
            .desktops
            .thumbnail(&control.authz.browser_actor(&tokens, by.link.as_ref()).await?, &sb)
            .await?,
    ))
}

async fn export_events(
    State(control): State<Control>,
    Query(query): Query<EventQuery>,
    Query(export): Query<ExportQuery>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let export = async {
        download::events(
            &control,
            &control.authz.browser_actor(&tokens, by.link.as_ref()).await?,
            query,
            export,
        )
        .await
    };
    export.await.unwrap_or_else(|refusal| refusal.negotiate(&headers))
}

async fn patch(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Query(query): Query<DiffQuery>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let patch = async {
        let actor = control.authz.browser_actor(&tokens, by.link.as_ref()).await?;
        download::patch(&control, &actor, &sb, query).await
    };
    patch.await.unwrap_or_else(|refusal| refusal.negotiate(&headers))
}

async fn recorded_frame(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Query(query): Query<FrameQuery>,
    Tokens(tokens): Tokens,
) -> Result<Response> {
    Ok(download::frame(
        control
            .recordings
            .recorded_frame(&control.authz.console_actor(&tokens).await?, &sb, query.at)
            .await?,
    ))
}

async fn recorded_terminal(
    State(control): State<Control>,
    Path((sb, recording)): Path<(String, String)>,
    Tokens(tokens): Tokens,
) -> Result<Response> {
    let actor = control.authz.console_actor(&tokens).await?;
    Ok(download::cast(&recording, control.recordings.recorded_terminal(&actor, &sb, &recording).await?))
}
