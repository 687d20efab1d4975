use std::{fs, path::Path};

fn sources(folder: &Path) -> String {
    let text_of = |path: &Path| if path.is_dir() { sources(path) } else { fs::read_to_string(path).unwrap() };
    fs::read_dir(folder).unwrap().map(|entry| text_of(&entry.unwrap().path())).collect()
}

#[test]
fn an_area_uses_only_those_that_stand_before_it_in_the_crate() {
    let source = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let modules = root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let areas: Vec<&str> = modules.filter(|name| source.join(name).is_dir()).collect();
    assert!(areas.len() > 5, "{areas:?}");
    for (place, area) in areas.iter().enumerate() {
        let text = sources(&source.join(area));
        for import in text.split("use crate::").skip(1).filter_map(|rest| rest.split(';').next()) {
            // The first name of each path in the braces, or the one name without them.
            let mut depth = 0;
            let top: String = import
                .chars()
                .filter(|c| {
                    depth += i32::from(*c == '{') - i32::from(*c == '}');
                    depth <= i32::from(import.starts_with('{')) && !"{} \n".contains(*c)
                })
                .collect();
            for used in top.split(',').filter_map(|path| path.split("::").next()) {
                assert!(!areas[place + 1..].contains(&used) && used != "Control", "{area} uses {used}");
            }
        }
    }
}

#[test]
fn the_domain_names_no_command_of_the_cli_and_reads_no_headers() {
    let crates = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("..");
    let text = sources(&crates.join("control/src")) + &sources(&crates.join("supervisor/src"));
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let found = Vec::from_iter(code.filter(|line| line.contains("`pols ") || line.contains("&HeaderMap")));
    assert!(found.is_empty(), "{found:#?}");
}
