//! Errors as HTTP responses: a problem document for programs, a small page for people.

use axum::response::{Html, IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use pols_api::{ErrorCode, Problem};

#[derive(Debug)]
pub struct Refusal(pub Problem);

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        Self(Problem::new(code, detail))
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRequest, detail)
    }

    fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// A page if the request came from a browser's address bar.
    pub fn negotiate(self, request: &HeaderMap) -> Response {
        self.render(wants_page(request))
    }

    pub fn render(self, as_page: bool) -> Response {
        if as_page {
            self.page(&self.0.title, &[("Go to the console", "/".into())])
        } else {
            self.into_response()
        }
    }

    /// It needs nothing from the console, since it is also served on other origins. Each link is a label and a URL.
    pub fn page(&self, title: &str, links: &[(&str, String)]) -> Response {
        self.page_with(title, links, "_self")
    }

    /// Its links open in a new tab.
    pub fn page_in_frame(&self, title: &str, links: &[(&str, String)]) -> Response {
        self.page_with(title, links, "_blank")
    }

    fn page_with(&self, title: &str, links: &[(&str, String)], target: &str) -> Response {
        let escape = html_escape::encode_text;
        let link = |(label, url): &(&str, String)| {
            format!(
                r#"<a href="{}" target="{target}">{label}</a>"#,
                html_escape::encode_double_quoted_attribute(url)
            )
        };
        let links: String = links.iter().map(link).collect();
        let page = include_str!("problem.html")
            .replace("{title}", &escape(title))
            .replace(
                "{links}",
                &if links.is_empty() { links } else { format!("<nav>{links}</nav>") }.replace('{', "%7B"),
            )
            .replace("{detail}", &escape(&self.0.detail));
        let policy = [(
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
        )];
        (self.status(), policy, [(header::CACHE_CONTROL, "no-store")], Html(page)).into_response()
    }
}

pub fn wants_page(request: &HeaderMap) -> bool {
    crate::host_router::header_text(request, header::ACCEPT)
        .is_some_and(|accept| accept.contains("text/html"))
}

impl From<pols_control::Error> for Refusal {
    fn from(error: pols_control::Error) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.status(), content_type, axum::Json(&self.0)).into_response();
        if self.0.code == ErrorCode::Unauthenticated {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if matches!(self.0.code, ErrorCode::HumanInControl | ErrorCode::RateLimited) {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, self.0.retry_after_seconds.unwrap_or(5).into());
        }
        response
    }
}
