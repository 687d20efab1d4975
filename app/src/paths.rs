//! Every address that the console links to.

use std::fmt::Write;

pub const SANDBOXES: &str = "/sandboxes";
pub const TEMPLATES: &str = "/templates";
pub const VOLUMES: &str = "/volumes";
pub const VAULT: &str = "/vault";
pub const USAGE: &str = "/usage";
pub const USAGE_CSV: &str = "/usage.csv";
pub const SETTINGS: &str = "/settings";
pub const SYSTEM: &str = "/system";
pub const ACTIVITY: &str = "/activity";
pub const INBOX: &str = "/inbox";
pub const CONNECTIONS: &str = "/connections";
pub const REFERENCE: &str = "/reference";
pub const OPENAPI: &str = "/api/v1/openapi.json";
pub const TIMELINE_EXPORT: &str = "/timeline-export";
pub const ACCOUNT: &str = "/account";
pub const LOGIN: &str = "/login";
#[cfg(feature = "ssr")]
pub const LOGIN_CODE: &str = "/login/code";
pub const SSO: &str = "/sso/start";
pub const DEVICE_LOGIN: &str = "/login/cli";

pub fn sandbox(id_or_name: &str) -> String {
    format!("{SANDBOXES}/{}", escape(id_or_name))
}

pub fn sandbox_tab(id_or_name: &str, tab: &str) -> String {
    if tab.is_empty() { sandbox(id_or_name) } else { format!("{}/{tab}", sandbox(id_or_name)) }
}

/// For the value of the label that several tries share.
pub fn tries(value: &str) -> String {
    format!("/agents/tries/{}", escape(value))
}

/// A sandbox's history, at an event.
pub fn moment(sandbox: &str, event: u64) -> String {
    format!("{}?event={event}", sandbox_tab(sandbox, "history"))
}

/// The login page, which goes on to `next`.
pub fn login(next: &str) -> String {
    with_query(LOGIN, &[("next", if next == SANDBOXES { "" } else { next })])
}

/// Leaves out empty values, so that each view has one address.
pub fn with_query(path: &str, query: &[(&str, &str)]) -> String {
    let mut address = path.to_owned();
    for (name, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
        let separator = if address.contains('?') { '&' } else { '?' };
        _ = write!(address, "{separator}{name}={}", escape(value));
    }
    address
}

/// The value of `name` in a query; empty when it is absent.
pub fn query_value(query: &str, name: &str) -> String {
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let value = pairs.rfind(|(key, _)| *key == name).map_or("", |(_, value)| value).replace('+', " ");
    percent_encoding::percent_decode_str(&value).decode_utf8_lossy().into_owned()
}

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            escaped.push(byte.into());
        } else {
            _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

/// `next` if no browser could read it as another site, otherwise the first page.
#[cfg(any(feature = "ssr", test))]
pub fn local_or_home(next: &str) -> &str {
    let plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if plain && next.starts_with('/') && !next.starts_with("//") { next } else { SANDBOXES }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_on_only_to_this_server() {
        assert_eq!(local_or_home("/sandboxes/web?x=%2F"), "/sandboxes/web?x=%2F");
        for next in ["", "//a.test", "/\\a.test", "/\t/a.test", "https://a.test", "javascript:1", "/a\r\nb"] {
            assert_eq!(local_or_home(next), SANDBOXES, "{next:?}");
        }
    }

    #[test]
    fn query_values_stay_values() {
        assert_eq!(with_query("/a", &[("x", ""), ("y", "&é"), ("z", "1")]), "/a?y=%26%C3%A9&z=1");
        let value = "%2F a+b&c=d";
        assert_eq!(query_value(&with_query("", &[("x", "1"), ("y", value)])[1..], "y"), value);
    }
}
