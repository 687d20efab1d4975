//! `${NAME}` and `$NAME` in a value.

use std::collections::{BTreeMap, BTreeSet};

use super::{Error, References};

/// A few lines that each repeat the one before could otherwise fill the memory.
const MAX_EXPANDED_BYTES: usize = 4 << 20;

pub(super) struct Value {
    pub text: String,
    /// Where `text` has a `$` that is neither escaped nor in single quotes.
    pub dollars: Vec<usize>,
}

impl Value {
    pub fn unquoted(text: &str) -> Self {
        let unescaped = text.match_indices('$').map(|(at, _)| at).filter(|at| !text[..*at].ends_with('\\'));
        Self { text: text.to_owned(), dollars: unescaped.collect() }
    }
}

/// `entries` are each a line's number, its name and its value, in the file's order.
pub(super) fn resolve(
    entries: Vec<(usize, &str, Value)>,
    references: References,
) -> Result<BTreeMap<String, String>, Error> {
    let names: BTreeSet<&str> = entries.iter().map(|(_, name, _)| *name).collect();
    let (mut resolved, mut room) = (BTreeMap::<String, String>::new(), MAX_EXPANDED_BYTES);
    for (line, name, Value { text, dollars }) in entries {
        let refuse = |fault: &str| Error::new(line, format!("The value of {name} {fault}"));
        let (mut value, mut done) = (String::new(), 0);
        for at in dollars.into_iter().filter(|_| references != References::Keep) {
            if at < done {
                continue;
            }
            let Some((inside, length)) = reference_at(&text, at, &names) else { continue };
            if references == References::Refuse {
                return Err(Error { is_reference: true, ..refuse("refers to another variable with $.") });
            }
            let expansion = expand(inside, &resolved).map_err(refuse)?;
            room = room.checked_sub(expansion.len()).ok_or_else(|| refuse("expands to more than 4 MiB."))?;
            value.extend([&text[done..at], expansion]);
            done = at + length;
        }
        resolved.insert(name.to_owned(), value + &text[done..]);
    }
    Ok(resolved)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len()))
}

/// What the reference that starts at this `$` holds, and its length. Passwords and hashes are full of
/// dollars, so a bare `$NAME` counts only if the file sets that name or it looks like `$HOME`.
fn reference_at<'a>(text: &'a str, at: usize, names: &BTreeSet<&str>) -> Option<(&'a str, usize)> {
    let after = &text[at + 1..];
    if let Some(braced) = after.strip_prefix('{') {
        let inside = braced.split(['}', '$']).next().filter(|inside| inside.len() < braced.len())?;
        let is_named = inside.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        // With the `$` of a nested reference, so that `expand` refuses it.
        let nested = usize::from(braced[inside.len()..].starts_with('$'));
        return is_named.then_some((&braced[..inside.len() + nested], inside.len() + 3));
    }
    let (name, _) = split_name(after);
    let looks_like_a_variable = name.len() > 1
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && !name.contains(|c: char| c.is_ascii_lowercase())
        && !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '$');
    (names.contains(name) || looks_like_a_variable).then_some((name, name.len() + 1))
}

fn expand<'a>(inside: &'a str, earlier: &'a BTreeMap<String, String>) -> Result<&'a str, &'static str> {
    let (name, operator) = split_name(inside);
    let value = earlier.get(name).map(String::as_str);
    match (operator.strip_prefix(":-"), operator.strip_prefix('-')) {
        _ if operator.is_empty() => value.ok_or(
            "refers to a variable that no earlier line sets. Set that first, or put this value in single quotes.",
        ),
        (Some(default), _) if !default.contains('$') => Ok(value.filter(|set| !set.is_empty()).unwrap_or(default)),
        (_, Some(default)) if !default.contains('$') => Ok(value.unwrap_or(default)),
        _ => Err("has a reference other than ${NAME} or ${NAME:-default}. Write the value out."),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{References::*, parse};

    const START: &str = "SHOP=Corner\nEMPTY=\n";

    #[test]
    fn a_reference_is_named_by_its_line_until_it_is_expanded_or_kept() {
        for (written, kept, expanded) in [
            (r#""${SHOP}""#, "${SHOP}", "Corner"),
            ("$SHOP/é${SHOP}s", "$SHOP/é${SHOP}s", "Corner/éCorners"),
            ("${EMPTY:-a}${EMPTY-b}${UNSET-c}", "${EMPTY:-a}${EMPTY-b}${UNSET-c}", "ac"),
        ] {
            let file = format!("{START}SENDER={written}");
            let error = parse(&file, Refuse).unwrap_err();
            assert!(error.is_reference && error.line == 3 && error.reason.contains("SENDER"), "{error}");
            assert_eq!(parse(&file, Keep).unwrap()["SENDER"], kept);
            assert_eq!(parse(&file, Expand).unwrap()["SENDER"], expanded);
        }
    }

    #[test]
    fn a_dollar_in_a_password_or_in_single_quotes_needs_no_choice() {
        for written in
            ["'${SHOP}'", r#""\${SHOP}""#, "pa$$word", "$2b$10$N9qo8uLO", "5$", "a$BCD", "${", "${1}"]
        {
            let file = format!("{START}A={written}");
            assert_eq!(parse(&file, Refuse), parse(&file, Keep), "{written}");
            assert!(parse(&file, Refuse).is_ok(), "{written}");
        }
    }

    #[test]
    fn what_cannot_be_expanded_is_refused() {
        let doubling: String = (0..40).map(|n| format!("V{}=${{V{n}}}${{V{n}}}\n", n + 1)).collect();
        for (file, fault) in [
            ("A=$HOME/bin".to_owned(), "no earlier line"),
            ("A=app_$S3_BUCKET".to_owned(), "no earlier line"),
            ("A=$DB".to_owned(), "no earlier line"),
            ("A=${B}\nB=1".to_owned(), "no earlier line"),
            ("A=${B:-${C}}".to_owned(), "Write the value out"),
            ("A=${B:?missing}".to_owned(), "Write the value out"),
            (format!("V0=x\n{doubling}"), "more than 4 MiB"),
        ] {
            assert!(parse(&file, Expand).unwrap_err().reason.contains(fault), "{file}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_value_is_expanded_or_refused(value in r#""?[$A{}:é\\-]{0,12}"?"#) {
            let file = format!("A=1\nB={value}");
            if let Ok(read) = parse(&file, Refuse) {
                proptest::prop_assert_eq!(parse(&file, Expand), Ok(read));
            } else if let Err(error) = parse(&file, Expand) {
                proptest::prop_assert_eq!(error.line, 2);
            }
        }
    }
}
