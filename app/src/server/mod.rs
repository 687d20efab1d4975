//! What server functions share: the caller, the response's status, and answers to plain forms.

pub mod cookies;
mod flash;
mod holder;
mod visit;

use std::net::IpAddr;

use cookie::{Cookie, SameSite, time::Duration};
pub use flash::take_flash;
pub use holder::{run_by, submit_by};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};
use leptos::prelude::*;
use leptos_axum::ResponseOptions;
use pols_api::{ErrorCode, Problem};
use pols_control::{Actor, Browser, BrowserTokens, ClientAddress, Control};
pub use visit::Visit;

use crate::{
    boot::Theme,
    error::Error,
    paths,
    ui::{Done, Fields},
};

const THEME_COOKIE: &str = "pols_theme";
const CHECKLIST_COOKIE: &str = "pols_checklist";
/// app/js/boot.ts sets it.
const ZONE_COOKIE: &str = "pols_zone";

pub fn control() -> Result<Control, Problem> {
    use_context().ok_or_else(|| Problem::new(ErrorCode::Internal, "The console has no control plane."))
}

pub fn headers() -> HeaderMap {
    with_context(|request: &Parts| request.headers.clone()).unwrap_or_default()
}

pub fn tokens(control: &Control) -> BrowserTokens {
    with_context(|request: &Parts| cookies::read(control.site(), &request.headers)).unwrap_or_default()
}

pub fn browser() -> Result<Browser, Problem> {
    Ok(browser_of(client_address()?, &headers()))
}

pub fn browser_of(address: IpAddr, headers: &HeaderMap) -> Browser {
    Browser::new(
        address,
        headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default(),
    )
}

pub fn client_address() -> Result<IpAddr, Problem> {
    let address =
        with_context(|request: &Parts| request.extensions.get::<ClientAddress>().copied()).flatten();
    Ok(address.ok_or_else(|| Problem::new(ErrorCode::Internal, "The request has no address."))?.0)
}

/// Does `work` as the person who is logged in. A problem sets the status of the response.
pub async fn run<T, F>(work: impl FnOnce(Control, Actor) -> F) -> Result<T, Error>
where
    F: Future<Output = pols_control::Result<T>>,
{
    answer(as_member(work).await)
}

/// Does what a form asks, as the person who is logged in.
pub async fn submit<F>(fields: Fields, work: impl FnOnce(Control, Actor, Fields) -> F) -> Result<Done, Error>
where
    F: Future<Output = pols_control::Result<Done>>,
{
    let result = as_member(|control, actor| work(control, actor, fields.clone())).await;
    answer_form(fields, result)
}

async fn as_member<T, F>(work: impl FnOnce(Control, Actor) -> F) -> Result<T, Problem>
where
    F: Future<Output = pols_control::Result<T>>,
{
    let control = control()?;
    let actor = control.authz.console_actor(&tokens(&control)).await?;
    Ok(work(control, actor).await?)
}

/// Gives the response the status of `result`. A page that needs a login is sent to get one.
pub fn answer<T>(result: Result<T, Problem>) -> Result<T, Error> {
    if let Err(problem) = &result {
        match page_address().filter(|_| problem.code == ErrorCode::Unauthenticated) {
            Some(here) => redirect(&paths::login(&here)),
            None => set_status(problem.status),
        }
    }
    result.map_err(Error)
}

/// Whether the browser itself posted the form, and expects a page.
pub fn is_plain_post() -> bool {
    headers()
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|types| types.contains("text/html"))
}

/// A script gets `result` itself. A browser that posted the form is sent on, or back, and finds it there.
pub fn answer_form(fields: Fields, mut result: Result<Done, Problem>) -> Result<Done, Error> {
    let headers = headers();
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let came_from = text(header::REFERER).parse::<http::Uri>().unwrap_or_default();
    if let Ok(Done { location: Some(query), .. }) = &mut result
        && query.starts_with('?')
    {
        query.insert_str(0, paths::local_or_home(came_from.path()));
    }
    if !is_plain_post() {
        return answer(result);
    }
    let back = paths::local_or_home(came_from.path_and_query().map_or("", |path| path.as_str()));
    redirect(result.as_ref().ok().and_then(|done| done.location.as_deref()).unwrap_or(back));
    flash::leave(fields, result);
    Ok(Done::default())
}

/// The path and query of the page being rendered. None in a call from the browser.
fn page_address() -> Option<String> {
    with_context(|request: &Parts| {
        let is_page = matches!(request.method, Method::GET | Method::HEAD);
        request.uri.path_and_query().filter(|_| is_page).map(ToString::to_string)
    })?
}

/// Whether a page is being rendered, rather than a call from the browser answered.
pub fn is_page() -> bool {
    page_address().is_some()
}

/// Sends the page being rendered elsewhere. A call from the browser is answered as usual.
pub fn redirect_page(path: &str) {
    if is_page() {
        redirect(path);
    }
}

fn redirect(path: &str) {
    set_status(StatusCode::SEE_OTHER.as_u16());
    if let (Some(response), Ok(path)) = (use_context::<ResponseOptions>(), HeaderValue::from_str(path)) {
        response.insert_header(header::LOCATION, path);
    }
}

pub fn set_status(status: u16) {
    if let (Some(response), Ok(status)) = (use_context::<ResponseOptions>(), StatusCode::from_u16(status)) {
        response.set_status(status);
    }
}

pub fn add_header(name: HeaderName, value: &str) {
    if let (Some(response), Ok(value)) = (use_context::<ResponseOptions>(), HeaderValue::from_str(value)) {
        response.append_header(name, value);
    }
}

pub fn theme() -> Theme {
    Theme::parse(&read_cookie(THEME_COOKIE).unwrap_or_default())
}

pub fn remember_theme(theme: Theme) {
    write_cookie(THEME_COOKIE, theme.as_str(), Duration::days(400));
}

/// How far the visitor's clock is ahead of UTC. Zero until their browser has said.
pub fn offset_minutes() -> i32 {
    read_cookie(ZONE_COOKIE)
        .and_then(|minutes| minutes.parse::<i16>().ok())
        .map_or(0, |minutes| minutes.clamp(-1440, 1440).into())
}

pub fn is_checklist_hidden() -> bool {
    read_cookie(CHECKLIST_COOKIE).is_some()
}

pub fn hide_checklist() {
    write_cookie(CHECKLIST_COOKIE, "hidden", Duration::days(400));
}

pub fn read_cookie(name: &str) -> Option<String> {
    let headers = headers();
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name)?;
    Some(found.value().to_owned())
}

pub fn write_cookie(name: &str, value: &str, life: Duration) {
    let secure = control().is_ok_and(|control| control.site().is_https());
    let cookie = Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax);
    add_header(header::SET_COOKIE, &cookie.secure(secure).max_age(life).to_string());
}
