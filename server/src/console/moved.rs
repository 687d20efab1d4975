//! Addresses that were published, and whose content is now part of another page.

use http::Uri;

/// Where `address` leads now, if it has moved.
pub fn new_address(address: &Uri) -> Option<String> {
    let query = address.query().unwrap_or_default();
    let asks_for = |pair: &str| query.split('&').any(|other| other.starts_with(pair));
    let (path, added, anchor) = match address.path().split('/').skip(1).collect::<Vec<_>>()[..] {
        ["team"] => ("/settings".to_owned(), "", ""),
        ["agents"] => ("/sandboxes".to_owned(), "status=agent", ""),
        ["agents", sandbox] => (format!("/sandboxes/{sandbox}"), "", ""),
        ["sandboxes", sandbox, "workbench"] if asks_for("path=") => {
            (format!("/sandboxes/{sandbox}/files"), "", "")
        }
        ["sandboxes", sandbox, "workbench"] => {
            (format!("/sandboxes/{sandbox}"), "panes=desktop,terminal,steps", "")
        }
        ["sandboxes", sandbox, "timeline" | "replay"] => (format!("/sandboxes/{sandbox}/history"), "", ""),
        ["sandboxes", sandbox, "changes"] if asks_for("view=checkpoints") => {
            (format!("/sandboxes/{sandbox}/history"), "", "")
        }
        ["sandboxes", sandbox, "network"] => (format!("/sandboxes/{sandbox}/settings"), "", "#network"),
        _ => return None,
    };
    let query = [added, query].join("&");
    let query = query.trim_matches('&');
    Some(format!("{path}{}{query}{anchor}", if query.is_empty() { "" } else { "?" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_has_moved_keeps_its_query() {
        let moved = |address: &str| new_address(&address.parse().unwrap());
        assert_eq!(
            moved("/sandboxes/web/replay?event=7&at=9").unwrap(),
            "/sandboxes/web/history?event=7&at=9"
        );
        assert_eq!(moved("/sandboxes/web/network").unwrap(), "/sandboxes/web/settings#network");
        assert_eq!(moved("/agents?label=a").unwrap(), "/sandboxes?status=agent&label=a");
        for address in ["/sandboxes/web/changes?from=a", "/agents/tries/a", "/view/a/timeline", "//team"] {
            assert_eq!(moved(address), None, "{address}");
        }
    }
}
