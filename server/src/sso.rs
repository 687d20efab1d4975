//! The two ends of the trip to the single sign-on provider.

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, header};
use pols_api::ErrorCode;
use pols_app::cookies;
use pols_control::{Browser, BrowserTokens, ClientAddress, Control, LoginStep, SsoIntent, SsoOutcome};
use serde::Deserialize;

use crate::{
    api::extract::{Query, Tokens},
    problem::{Refusal, Result, wants_page},
};

#[derive(Deserialize)]
pub struct Departure {
    #[serde(default)]
    next: String,
    invitation: Option<String>,
}

#[derive(Deserialize)]
pub struct Arrival {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
}

pub async fn start(
    State(control): State<Control>,
    Query(departure): Query<Departure>,
    headers: HeaderMap,
) -> Response {
    let invitation = departure.invitation.filter(|token| !token.is_empty());
    match control
        .accounts
        .begin_sso(SsoIntent::LogIn { next: pols_app::local_or_home(&departure.next).to_owned(), invitation })
        .await
    {
        Ok((url, flow)) => {
            ([(header::SET_COOKIE, cookies::sso(control.site(), &flow))], Redirect::to(&url)).into_response()
        }
        Err(error) => failure(error.into(), &headers),
    }
}

pub async fn callback(
    State(control): State<Control>,
    Extension(ClientAddress(address)): Extension<ClientAddress>,
    Query(arrival): Query<Arrival>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    arrive(&control, arrival, &tokens, pols_app::browser_of(address, &headers))
        .await
        .unwrap_or_else(|refusal| failure(refusal, &headers))
}

fn failure(refusal: Refusal, request: &HeaderMap) -> Response {
    match wants_page(request) {
        true => refusal.page("Single sign-on did not work", &[("Back to the login page", "/login".into())]),
        false => refusal.into_response(),
    }
}

async fn arrive(
    control: &Control,
    arrival: Arrival,
    tokens: &BrowserTokens,
    browser: Browser,
) -> Result<Response> {
    let code = arrival.code.ok_or_else(|| {
        let detail = format!(
            "The provider did not sign you on ({:.40}). Try again.",
            arrival.error.unwrap_or_default()
        );
        Refusal::new(ErrorCode::Forbidden, detail)
    })?;
    Ok(match control.accounts.finish_sso(tokens, &arrival.state, &code, &browser).await? {
        SsoOutcome::Linked => Redirect::to("/account").into_response(),
        SsoOutcome::LoggedIn { step: LoginStep::Done(login), next, .. } => {
            ([(header::SET_COOKIE, cookies::login(control.site(), &login))], Redirect::to(&next))
                .into_response()
        }
        SsoOutcome::LoggedIn { step: LoginStep::NeedsCode { challenge }, next, invitation } => {
            let pairs =
                [("challenge", challenge), ("next", next), ("invitation", invitation.unwrap_or_default())];
            let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
            Redirect::to(&format!("/login/code?{query}")).into_response()
        }
    })
}
