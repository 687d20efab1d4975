//! Finds the changes to an interface's description that would break a program written against it.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

const PROSE: [&str; 6] = ["description", "summary", "title", "examples", "tags", "info"];

/// Only what a program can depend on.
pub fn without_prose(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_prose).collect(),
        Value::Object(fields) => Value::Object(
            fields
                .iter()
                .filter(|(key, _)| !PROSE.contains(&key.as_str()))
                .map(|(key, field)| match (key.as_str(), field) {
                    // The keys here are names, whatever they are.
                    ("properties", Value::Object(named)) => (
                        key.clone(),
                        named
                            .iter()
                            .map(|(name, one)| (name.clone(), without_prose(one)))
                            .collect::<Map<_, _>>()
                            .into(),
                    ),
                    _ => (key.clone(), without_prose(field)),
                })
                .collect(),
        ),
        other => other.clone(),
    }
}

pub fn breaks(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    Comparison { documents: [old, new], input_schemas: input_schemas(new), found: &mut found }
        .compare("", old, new, false);
    found
}

struct Comparison<'a> {
    documents: [&'a Value; 2],
    input_schemas: BTreeSet<String>,
    found: &'a mut Vec<String>,
}

impl Comparison<'_> {
    /// What a program sends may demand no more, and what it gets may hold no less.
    fn compare(&mut self, path: &str, old: &Value, new: &Value, is_input: bool) {
        let is_input = is_input
            || ["/requestBody", "/parameters", "/inputSchema", "/commands"]
                .iter()
                .any(|end| path.ends_with(end))
            || self.input_schemas.contains(&format!("#{path}"));
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => {
                for (key, before) in old {
                    match new.get(key) {
                        after if is_input && demands_no_more(key, before, after) => {}
                        Some(after) => self.compare(&format!("{path}/{key}"), before, after, is_input),
                        None => self.found.push(format!("{path}/{key} is gone")),
                    }
                }
                let demands = new.get("required").and_then(Value::as_array).into_iter().flatten();
                for demand in
                    demands.filter(|demand| is_input && !items(old.get("required")).contains(demand))
                {
                    self.found.push(format!("{path} now needs {demand}"));
                }
                for parameter in
                    items(new.get("parameters")).iter().filter(|parameter| parameter["required"] == true)
                {
                    if !items(old.get("parameters")).iter().any(|known| known["name"] == parameter["name"]) {
                        self.found.push(format!("{path} now needs {}", parameter["name"]));
                    }
                }
            }
            (Value::Array(old), Value::Array(new)) => {
                // Order does not count: each item is held against its closest match.
                for before in old {
                    let faults = new.iter().map(|after| {
                        let mut found = Vec::new();
                        Comparison {
                            documents: self.documents,
                            input_schemas: self.input_schemas.clone(),
                            found: &mut found,
                        }
                        .compare(path, before, after, is_input);
                        found
                    });
                    if faults.clone().all(|faults| !faults.is_empty()) {
                        self.found.push(format!("{path} no longer has {before}"));
                    }
                }
            }
            // A schema's name is not on the wire, so another is held to the promises of the old one.
            (Value::String(old), Value::String(new)) if old != new && path.ends_with("/$ref") => {
                let [before, after] =
                    [(0, old), (1, new)].map(|(side, name)| self.documents[side].pointer(&name[1..]));
                self.compare(path, before.unwrap(), after.unwrap_or(&Value::Null), is_input);
            }
            _ if old != new => self.found.push(format!("{path} was {old} and is {new}")),
            _ => {}
        }
    }
}

/// Whether this rule of an input still admits all that it did. What is newly required is found apart.
fn demands_no_more(key: &str, before: &Value, after: Option<&Value>) -> bool {
    match key {
        "required" => before.is_array(),
        "maximum" => before.is_number() && after.is_none_or(|after| after.as_f64() >= before.as_f64()),
        "type" => items(after).contains(before),
        _ => false,
    }
}

fn items(array: Option<&Value>) -> &[Value] {
    array.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The references to every schema of an OpenAPI document that a request can hold.
fn input_schemas(document: &Value) -> BTreeSet<String> {
    let operations = children(&document["paths"]).into_iter().flat_map(children);
    let mut pending: Vec<&Value> =
        operations.flat_map(|one| [&one["requestBody"], &one["parameters"]]).collect();
    let mut found = BTreeSet::new();
    while let Some(value) = pending.pop() {
        if let Some(reference) =
            value["$ref"].as_str().filter(|reference| found.insert(reference.to_string()))
        {
            pending.extend(document.pointer(&reference[1..]));
        }
        pending.extend(children(value));
    }
    found
}

fn children(value: &Value) -> Vec<&Value> {
    value.as_object().map_or_else(|| items(Some(value)).iter().collect(), |fields| fields.values().collect())
}

#[test]
fn additions_pass_and_each_kind_of_break_is_found() {
    let document = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let old = r##"{"paths": {"/a": {"post": {"parameters": [{"name": "limit", "required": false}], "requestBody": {"$ref": "#/schemas/In"}}}},
        "schemas": {"In": {"properties": {"size": {"enum": ["small", "large"]}, "cpus": {"type": "number", "maximum": 8}}, "required": ["cpus"]},
        "Out": {"properties": {"id": {"type": "string"}}, "required": ["id"]}}}"##;
    let breaks_by = |from: &str, to: &str| breaks(&document(old), &document(&old.replace(from, to))).len();
    assert_eq!(breaks_by(r#""small", "large""#, r#""large", "medium", "small""#), 0);
    assert_eq!(breaks_by(r#"["id"]"#, r#"["id", "name"]"#), 0);
    assert_eq!(breaks_by(r#"[{"name""#, r#"[{"name": "after", "required": false}, {"name""#), 0);
    assert_eq!(breaks_by(r#"["cpus"]"#, "[]"), 0);
    assert_eq!(breaks_by(r#""number", "maximum": 8"#, r#"["number", "null"], "maximum": 9"#), 0);
    for (from, to) in [
        (": 8", ": 7"),
        (r#""number""#, r#"["boolean", "null"]"#),
        (r#""string""#, r#"["string", "null"]"#),
        (r#""/a""#, r#""/b""#),
        (r#""small", "#, ""),
        ("string", "integer"),
        (r#"["id"]"#, "[]"),
        ("false", "true"),
        (r#"["cpus"]"#, r#"["cpus", "size"]"#),
        (r#"[{"name""#, r#"[{"name": "after", "required": true}, {"name""#),
    ] {
        assert_eq!(breaks_by(from, to), 1, "{from} to {to}");
    }
}

#[test]
fn a_reference_to_another_schema_breaks_only_if_that_schema_does() {
    let document = |name: &str| {
        let schemas = serde_json::json!({"Old": {"enum": ["a", "b"]}, "More": {"enum": ["a", "b", "c"]}, "Less": {"enum": ["a"]}});
        serde_json::json!({"field": {"$ref": format!("#/schemas/{name}")}, "schemas": schemas})
    };
    assert_eq!(
        ["More", "Less", "Missing"].map(|name| breaks(&document("Old"), &document(name)).len()),
        [0, 1, 1]
    );
}
