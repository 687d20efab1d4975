//! The manual, held to the product.

mod references;

use std::{collections::HashMap, fs, path::PathBuf};

use regex_lite::Regex;

use crate::harness::{checkout, interfaces};

fn pages() -> Vec<(PathBuf, String)> {
    let files = ["docs", "docs/reference"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(checkout().join(folder)).unwrap());
    let paths = files
        .map(|file| file.unwrap().path())
        .chain(["README.md", "CHANGELOG.md"].map(|name| checkout().join(name)));
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let headings =
        page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let kept = |heading: &str| {
        heading.to_lowercase().replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "")
    };
    headings.map(|heading| kept(heading).replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (link, mut broken) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap(), Vec::new());
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    for (path, page) in pages() {
        let name = path.strip_prefix(checkout()).unwrap().display().to_string();
        if name != "README.md" && !readme.contains(&format!("]({name})")) {
            broken.push(format!("README.md does not list {name}"));
        }
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has = |anchor: regex_lite::Match| {
                anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{name}: {}", &found[0]));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

#[tokio::test]
async fn every_command_and_flag_that_it_shows_exists() {
    let helps: HashMap<_, _> = interfaces::commands().await.into_iter().collect();
    let code = Regex::new(r"(?s)```sh\n(.*?)```|```.*?```|`([^`]+)`").unwrap();
    let call =
        Regex::new(r"(?m)(?:^|sudo |\| |&& |\$\(|-- |=\S+ )(pols(?:-server)?(?: +[^\s|&;#<>)]+)+)").unwrap();
    let (mut checked, mut wrong) = (0, Vec::new());
    for (path, page) in pages() {
        let pieces = code.captures_iter(&page).filter_map(|found| found.get(1).or(found.get(2)));
        for found in pieces.flat_map(|piece| call.captures_iter(piece.as_str())) {
            let words = Vec::from_iter(found[1].split_whitespace().take_while(|word| *word != "--"));
            let known =
                (1..=words.len()).rev().find(|count| helps.contains_key(&words[..*count].join(" "))).unwrap();
            let (help, rest) = (&helps[&words[..known].join(" ")], &words[known..]);
            let needs_command =
                help.lines().any(|line| line.starts_with("Usage:") && line.ends_with("<COMMAND>"));
            let is_unknown = needs_command
                && rest.first().is_some_and(|word| word.chars().all(|it| it.is_ascii_lowercase()));
            let mut flags = rest.iter().filter_map(|word| {
                word.trim_matches(['[', ']', '.']).split('=').next().filter(|it| it.starts_with("--"))
            });
            if is_unknown
                || flags
                    .any(|flag| ![' ', '\n', '['].iter().any(|end| help.contains(&format!(" {flag}{end}"))))
            {
                wrong.push(format!("{}: {}", path.display(), &found[1]));
            }
            checked += 1;
        }
    }
    assert_eq!(wrong, Vec::<String>::new());
    assert!(checked > 200, "{checked}");
}
