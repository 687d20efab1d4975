//! Paths in a sandbox, and the addresses that lead to them.

use crate::{paths, target::Target};

/// `name` itself if it is a whole path.
pub fn join(folder: &str, name: &str) -> String {
    if name.starts_with('/') { name.to_owned() } else { format!("{}/{name}", folder.trim_end_matches('/')) }
}

pub fn parent(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit_once('/')
        .map(|(parent, _)| parent)
        .filter(|p| !p.is_empty())
        .unwrap_or("/")
}

/// The name and the path of each step from the root to an absolute path.
pub fn steps(path: &str) -> Vec<(String, String)> {
    let mut steps = vec![("/".to_owned(), "/".to_owned())];
    let mut so_far = String::new();
    for name in path.split('/').filter(|name| !name.is_empty()) {
        so_far = join(&so_far, name);
        steps.push((name.to_owned(), so_far.clone()));
    }
    steps
}

/// `path`, or the home folder if that is empty, on the page that shows the files.
pub fn page(path: &str, cursor: &str) -> String {
    paths::with_query(&format!("?path={}", paths::escape(path)), &[("cursor", cursor)])
}

pub fn download(target: &Target, path: &str) -> String {
    paths::with_query(&target.request(&format!("/files/{}", target.sandbox)), &[("path", path)])
}

/// As a tar file.
pub fn download_folder(target: &Target, path: &str) -> String {
    paths::with_query(&target.request(&format!("/folders/{}", target.sandbox)), &[("path", path)])
}

pub fn upload(target: &Target, path: &str) -> String {
    download(target, path) + "&make_parents=true"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_join_and_split_at_the_root_too() {
        assert_eq!([join("/", "a"), join("/a", "b c"), join("/a", "/b")], ["/a", "/a/b c", "/b"]);
        assert_eq!([parent("/a/b"), parent("/a/b/"), parent("/a"), parent("/")], ["/a", "/a", "/", "/"]);
        let paths: Vec<_> = steps("/a//b/").into_iter().map(|(_, path)| path).collect();
        assert_eq!(paths, ["/", "/a", "/a/b"]);
    }
}
