//! Labels on sandboxes, templates and volumes, and the selectors that find them.

use std::{collections::BTreeMap, fmt, str::FromStr};

use crate::{
    limits,
    text::{is_unsafe_to_show, quoted},
};

pub type Labels = BTreeMap<String, String>;

/// The fault and its fix.
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let is_key_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte);
    if !(1..=limits::LABEL_KEY_CHARS).contains(&key.len()) || !key.bytes().all(is_key_byte) {
        return Err(format!(
            "{} cannot be a label's key. Use up to {} letters, digits, dots, dashes, underscores and slashes.",
            quoted(key),
            limits::LABEL_KEY_CHARS
        ));
    }
    let has_length = (1..=limits::LABEL_VALUE_CHARS).contains(&value.chars().count());
    if !has_length || value != value.trim() || value.contains(is_unsafe_to_show) {
        return Err(format!(
            "The label {key} needs a value: one line of 1 to {} characters, with no space at either end.",
            limits::LABEL_VALUE_CHARS
        ));
    }
    Ok(())
}

/// Reads `KEY=VALUE`.
pub fn parse_label(text: &str) -> Result<(String, String), String> {
    let no_value = || format!("{} is not a label. Write it as KEY=VALUE, such as job=42.", quoted(text));
    let (key, value) = text.split_once('=').ok_or_else(no_value)?;
    let (key, value) = (key.trim(), value.trim());
    check_label(key, value).map(|()| (key.to_owned(), value.to_owned()))
}

/// Refuses a key that is given two values.
pub fn collect_labels(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Labels, String> {
    let mut labels = Labels::new();
    for (key, value) in pairs {
        if labels.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(format!("The label {key} is given two values, and can have one. Keep one."));
        }
        labels.insert(key, value);
    }
    Ok(labels)
}

/// Such as "job=42, team=web".
pub fn labels_in_words(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

/// Selects what has all of its labels. It is never empty, so it cannot mean everything.
///
/// Its text is `job=42,team=web`, with a backslash before a comma or backslash in a value.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector(Labels);

impl Selector {
    /// `None` for no labels.
    pub fn new(labels: Labels) -> Option<Self> {
        (!labels.is_empty()).then_some(Self(labels))
    }

    pub fn labels(&self) -> &Labels {
        &self.0
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut pairs, mut pair, mut characters) = (Vec::new(), String::new(), text.chars());
        while let Some(character) = characters.next() {
            match character {
                '\\' => pair.push(characters.next().unwrap_or(character)),
                ',' => pairs.push(parse_label(&std::mem::take(&mut pair))?),
                _ => pair.push(character),
            }
        }
        pairs.push(parse_label(&pair)?);
        if pairs.len() > limits::LABELS_PER_OBJECT {
            return Err(format!("A selector can have {} labels. Give fewer.", limits::LABELS_PER_OBJECT));
        }
        collect_labels(pairs).map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (key, value)) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(f, "{separator}{key}={}", value.replace('\\', r"\\").replace(',', r"\,"))?;
        }
        Ok(())
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

wire! {
    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct LabelQuery {
        /// Only those that have all of these labels, such as `job=42,team=web`.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>), schema(value_type = Option<String>))]
        pub label: Option<Selector>,
    }
}

impl LabelQuery {
    pub fn admits(&self, labels: &Labels) -> bool {
        self.label.as_ref().is_none_or(|selector| selector.selects(labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_survives_a_selectors_text() {
        let labels = Labels::from([("a".into(), r"x,y=z\".into()), ("b/c".into(), "日本 語".into())]);
        let selector = Selector::new(labels).unwrap();
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }

    #[test]
    fn a_selector_that_names_no_whole_label_is_refused() {
        for text in ["", " ", ",", "job", "job=", "=42", "job=1,", "job=1,job=2", "a b=1", "job=\u{1b}"] {
            assert!(text.parse::<Selector>().is_err(), "{text:?}");
        }
    }
}
