//! An app in the console's frame. Where that cannot work, the frame says why and offers a new tab.

use axum::response::Response;
use http::{HeaderMap, HeaderValue, header};
use pols_api::ErrorCode;
use pols_control::{PortAddress, Site};

use crate::problem::Refusal;

pub const COOKIES_REFUSED: &str = "Your browser's cookie rules keep it from logging in inside this page.";
pub const FRAMES_REFUSED: &str = "It does not allow other pages to show it in a frame.";

/// `path` is what the app was asked for.
pub fn in_place_of_app(site: &Site, address: &PortAddress, path: &str, cause: &str) -> Response {
    let link = ("Open it in a new tab", format!("{}{path}", site.port_origin(address)));
    Refusal::new(ErrorCode::Forbidden, cause).page_in_frame("This app cannot be shown here", &[link])
}

/// Whether a browser would refuse to show an answer with these headers inside the console.
pub fn refuses_frames(site: &Site, headers: &HeaderMap) -> bool {
    let texts = |name| headers.get_all(name).iter().filter_map(|value: &HeaderValue| value.to_str().ok());
    let directives = texts(header::CONTENT_SECURITY_POLICY).flat_map(|policy| policy.split([';', ',']));
    let ancestors =
        Vec::from_iter(directives.filter_map(|directive| directive.trim().strip_prefix("frame-ancestors")));
    let may_be_console = |source: &str| match source.trim_end_matches('/') {
        "'none'" | "'self'" => false,
        source => source.contains('*') || source.ends_with(':') || site.origin().ends_with(source),
    };
    match ancestors.is_empty() {
        true => texts(header::X_FRAME_OPTIONS)
            .any(|value| ["deny", "sameorigin"].contains(&&*value.trim().to_lowercase())),
        false => ancestors.iter().any(|sources| !sources.split_whitespace().any(may_be_console)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frame_ancestors_decides_before_x_frame_options() {
        let site = Site::new("https://pols.example", "apps.example").unwrap();
        let refuses = |sent: &[(&str, &str)]| {
            let headers = sent.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            refuses_frames(&site, &headers.collect())
        };
        let (deny, policy) = (("x-frame-options", "DENY"), "content-security-policy");
        assert!(refuses(&[deny]) && refuses(&[(policy, "img-src *;frame-ancestors 'self'")]));
        assert!(!refuses(&[]) && !refuses(&[(policy, "default-src 'self'")]));
        assert!(!refuses(&[deny, (policy, "frame-ancestors 'self' https://pols.example")]));
    }
}
