//! The interfaces that programs are written against, held to snapshots of what has been released.

mod promises;

use std::fs;

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use crate::harness::{Server, interfaces, test_file};

fn assert_keeps_its_promises(name: &str, described: &Value) {
    let path = test_file(&format!("compatibility/{name}.json"));
    let (now, snapshot) =
        (promises::without_prose(described), serde_json::from_slice(&fs::read(&path).unwrap()).unwrap());
    let breaks = promises::breaks(&snapshot, &now);
    assert!(breaks.is_empty(), "programs written against {name} would break:\n{}", breaks.join("\n"));
    if now != snapshot {
        fs::write(&path, one_entry_a_line(&now, 3) + "\n").unwrap();
        panic!("{name} has grown, and breaks nothing. {path} now holds the additions: commit it.");
    }
}

/// Compact beneath `depth`, so that a diff shows which route, tool or command changed.
fn one_entry_a_line(value: &Value, depth: usize) -> String {
    let Some(fields) = value.as_object().filter(|fields| depth > 0 && !fields.is_empty()) else {
        return value.to_string();
    };
    let lines =
        fields.iter().map(|(key, field)| format!("{}: {}", json!(key), one_entry_a_line(field, depth - 1)));
    format!("{{\n  {}\n}}", Vec::from_iter(lines).join(",\n").replace('\n', "\n  "))
}

#[tokio::test]
async fn the_mcp_tools_only_grow() {
    let named = |tool: Value| (tool["name"].as_str().unwrap().to_owned(), tool);
    let toolsets = interfaces::toolsets().await.into_iter();
    let toolsets =
        Map::from_iter(toolsets.map(|(name, tools)| (name.into(), tools.into_iter().map(named).collect())));
    assert_keeps_its_promises("mcp", &toolsets.into());
}

#[tokio::test]
async fn the_commands_and_their_flags_only_grow() {
    let helps = interfaces::commands().await.into_iter();
    let commands = Map::from_iter(helps.map(|(command, help)| (command, described_by(&help))));
    assert!(
        commands.contains_key("pols vault set")
            && commands["pols-server serve"]["flags"].to_string().contains("--domain <>")
    );
    assert_keeps_its_promises("cli", &json!({"commands": commands}));
}

fn described_by(help: &str) -> Value {
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    // A choice among flags may gain another.
    let usage = Regex::new(r"<--.*?>>(\.\.\.)?").unwrap().replace(usage, "<ONE_FLAG>");
    let words = usage.split(' ').filter(|word| word.starts_with(['<', '[', '-']) && *word != "[OPTIONS]");
    let mut arguments = Vec::from_iter(words.clone().map(|word| word.replace(['<', '>', '[', ']'], "")));
    // What takes several also takes one.
    arguments.extend(arguments.clone().iter().filter_map(|word| word.strip_suffix("...")).map(str::to_owned));
    let required = Vec::from_iter(words.filter(|word| word.starts_with(['<', '-'])));
    let (mut flags, mut variables) = (Vec::new(), Vec::new());
    for line in help.lines().map(str::trim) {
        variables.extend(line.split_once("[env: ").and_then(|(_, rest)| rest.split(['=', ']']).next()));
        if line.starts_with('-') {
            let spelling = line.split("  ").next().unwrap();
            let value = if spelling.contains(" <") { " <>" } else { "" };
            flags.extend(
                spelling
                    .split([',', ' '])
                    .filter(|word| word.starts_with('-'))
                    .map(|flag| format!("{flag}{value}")),
            );
        }
    }
    json!({"arguments": arguments, "required": required, "flags": flags, "variables": variables})
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn the_rest_api_only_grows() {
        let server = Server::fake(&[]).await;
        assert_keeps_its_promises(
            "openapi",
            &server.get("/api/v1/openapi.json").send().await.expect(200).json(),
        );
    }
}
