//! Gives arguments the types that a tool's schema has, where they can mean only one thing. Some clients send every
//! value as text, and their model cannot change that.

use rmcp::model::JsonObject;
use serde_json::{Number, Value};

/// As a number, 644 could be octal or decimal.
const AMBIGUOUS_AS_NUMBER: &str = "mode";
/// Up to here, a float holds each whole number exactly.
const EXACT_FLOAT: f64 = 9e15;

/// `schemas` are those of which the object may fit any.
pub fn fields(object: &mut JsonObject, schemas: &[&Value]) {
    for (name, value) in object.iter_mut().filter(|(name, _)| *name != AMBIGUOUS_AS_NUMBER) {
        let candidates =
            schemas.iter().flat_map(|schema| [&schema["properties"][name], &schema["additionalProperties"]]);
        convert(value, candidates.collect());
    }
}

fn convert(value: &mut Value, mut schemas: Vec<&Value>) {
    let mut next = 0;
    while let Some(&schema) = schemas.get(next) {
        schemas.extend(["oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
        next += 1;
    }
    let takes = |kind: &str| {
        let names =
            |types: &Value| types == kind || types.as_array().is_some_and(|all| all.contains(&kind.into()));
        schemas.iter().any(|schema| names(&schema["type"]))
    };
    let fits = |value: &Value| match value {
        Value::Null => false,
        Value::Bool(_) => takes("boolean"),
        Value::Number(number) => takes("number") || (takes("integer") && !number.is_f64()),
        Value::String(_) => takes("string"),
        Value::Array(_) => takes("array"),
        Value::Object(_) => takes("object"),
    };
    if !fits(value)
        && let Some(converted) = readings(value).into_iter().flatten().find(fits)
    {
        *value = converted;
    }
    match value {
        Value::Object(object) => fields(object, &schemas),
        Value::Array(items) => {
            items
                .iter_mut()
                .for_each(|item| convert(item, schemas.iter().map(|schema| &schema["items"]).collect()));
        }
        _ => {}
    }
}

/// What else the value could be.
fn readings(value: &Value) -> [Option<Value>; 2] {
    let whole = |number: &Number| {
        number
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() < EXACT_FLOAT)
            .map(|float| (float as i64).into())
    };
    match value {
        Value::String(text) => {
            let parsed: Option<Value> = serde_json::from_str(text).ok();
            let other = match &parsed {
                Some(Value::Number(number)) => whole(number),
                _ => text.trim().to_lowercase().parse::<bool>().ok().map(Value::from),
            };
            [parsed, other]
        }
        // 1.10 has lost its last digit by now, so it does not become text.
        Value::Number(number) if number.is_f64() => [whole(number), None],
        Value::Number(_) | Value::Bool(_) => [Some(value.to_string().into()), None],
        _ => [None, None],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn converted(mut arguments: Value) -> Value {
        let schema = json!({ "properties": {
            "count": { "type": "integer" }, "root": { "type": "boolean" }, "text": { "type": "string" },
            "mode": { "type": "string" }, "env": { "type": "object", "additionalProperties": { "type": "string" } },
            "command": { "type": "array", "items": { "type": "string" } },
            "actions": { "type": "array", "items": crate::schema::of::<pols_api::ComputerAction>() },
        } });
        fields(arguments.as_object_mut().unwrap(), &[&schema]);
        arguments
    }

    #[test]
    fn what_can_mean_one_thing_gets_the_type_of_its_schema() {
        assert_eq!(
            converted(
                json!({ "count": "30", "root": "True", "text": 42, "command": "[\"sleep\", 1]", "env": { "A": 1 } })
            ),
            json!({ "count": 30, "root": true, "text": "42", "command": ["sleep", "1"], "env": { "A": "1" } })
        );
        assert_eq!(converted(json!({ "count": 30.0 })), json!({ "count": 30 }));
        assert_eq!(
            converted(
                json!({ "actions": [{ "action": "click", "x": "1", "y": 2.0 }, { "action": "type", "text": "3" }] })
            ),
            json!({ "actions": [{ "action": "click", "x": 1, "y": 2 }, { "action": "type", "text": "3" }] })
        );
    }

    #[test]
    fn what_is_ambiguous_is_left_to_be_refused() {
        for arguments in [
            json!({ "count": "1.5", "root": "yes", "text": 1.10, "command": "ls -l", "mode": 644 }),
            json!({ "count": "30s", "root": 1, "text": "true", "command": "\"ls\"", "unknown": "1" }),
        ] {
            assert_eq!(converted(arguments.clone()), arguments);
        }
    }
}
