//! Refuses what a route would otherwise ignore, such as a misspelt parameter. The OpenAPI document
//! says what each route takes.

use axum::extract::MatchedPath;
use http::{Method, request::Parts};
use serde_json::Value;

use super::{PREFIX, document};
use crate::problem::{Refusal, Result};

/// A route's entry in the OpenAPI document.
pub struct Described(&'static Value);

impl Described {
    pub fn of(head: &Parts) -> Option<Self> {
        let path = head.extensions.get::<MatchedPath>()?.as_str().strip_prefix(PREFIX)?;
        let method = if head.method == Method::HEAD { &Method::GET } else { &head.method };
        document()["paths"][path].get(method.as_str().to_ascii_lowercase()).map(Self)
    }

    pub fn check_query(&self, query: &str) -> Result<()> {
        let parameters = self.0["parameters"].as_array().into_iter().flatten();
        let known: Vec<_> = parameters
            .filter(|each| each["in"] == "query")
            .filter_map(|each| each["name"].as_str())
            .collect();
        let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
        let is_known = |name: &str| known.contains(&name) || (name == "cursor" && self.is_collection());
        let Some(unknown) = names.find(|name| !is_known(name)) else {
            return Ok(());
        };
        let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Err(Refusal::invalid(format!(
            "There is no query parameter `{unknown:.64}`. This route takes {takes}."
        )))
    }

    /// Embedenv's clients send bodies of their own to the workspace routes.
    pub fn refuses_a_body(&self) -> bool {
        self.0.get("requestBody").is_none() && self.0["tags"][0] != "workspaces"
    }

    /// Whether the reply is a page, even if there is only ever one.
    fn is_collection(&self) -> bool {
        let schema = &self.0["responses"]["200"]["content"]["application/json"]["schema"]["$ref"];
        schema.as_str().is_some_and(|name| name.contains("/Page_"))
    }
}

/// `body` is `None` if it is too long to hold. Clients send an empty object with every POST.
pub fn check_no_body(body: Option<&[u8]>) -> Result<()> {
    match body.map(<[u8]>::trim_ascii) {
        Some(b"" | b"{}" | b"null") => Ok(()),
        _ => Err(Refusal::invalid("This route takes no body. Its options, if it has any, go in the query.")),
    }
}
