//! What a visitor sees in place of the app.

use axum::response::Response;
use pols_api::ErrorCode;
use pols_control::{PortAddress, REDEEM_PATH, Site};

use super::entry::login_url;
use crate::problem::Refusal;

/// `path` is what they asked the app for.
pub fn render(
    site: &Site,
    address: &PortAddress,
    path: &str,
    refusal: &Refusal,
    is_framed: bool,
) -> Response {
    let path = if path.starts_with(REDEEM_PATH) { "/" } else { path };
    let again = || ("Try again", format!("{}{path}", site.port_origin(address)));
    let console = || ("Open the sandbox in pols", format!("{}/sandboxes/{}", site.origin(), address.sandbox));
    let log_in = || ("Log in", login_url(site, address, path));
    let (title, links) = match refusal.0.code {
        ErrorCode::NotRunning | ErrorCode::HumanInControl => {
            ("This app is not running", vec![again(), console()])
        }
        ErrorCode::GuestFailed => ("This app is not answering", vec![again(), console()]),
        ErrorCode::NotFound => ("No app is published here", vec![again(), console()]),
        ErrorCode::LinkExpired | ErrorCode::LinkRevoked | ErrorCode::ViewerRemoved => {
            ("Your link no longer opens this app", vec![log_in()])
        }
        ErrorCode::Unauthenticated | ErrorCode::LoginRequired => ("This app is private", vec![log_in()]),
        ErrorCode::Forbidden | ErrorCode::PolicyDenied | ErrorCode::PasswordRequired => {
            ("This app is private", vec![again()])
        }
        _ => ("This app cannot be opened now", vec![again()]),
    };
    match is_framed {
        true => refusal.page_in_frame(title, &[("Open it in a new tab", again().1)]),
        false => refusal.page(title, &links),
    }
}
