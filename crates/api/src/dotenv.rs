//! Reads `.env` files. Where the common readers of the format would disagree about a line, it refuses
//! the whole file rather than pick one meaning.

mod references;

use std::{collections::BTreeMap, fmt};

use references::Value;

const UNDECODED: char = char::REPLACEMENT_CHARACTER;
const NOT_TEXT: &str = "This is not UTF-8 or UTF-16 text, or has lost a character. Save the file as UTF-8.";

/// What to do with `${NAME}` outside single quotes, which some readers expand and others keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum References {
    Refuse,
    /// From earlier lines of the file, never from the environment.
    Expand,
    Keep,
}

/// It never quotes a value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    /// The fault and its fix.
    pub reason: String,
    /// Choosing to expand or keep references is the fix.
    pub is_reference: bool,
}

impl Error {
    fn new(line: usize, reason: String) -> Self {
        Self { line, reason, is_reference: false }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Line {}: {}", self.line, self.reason)
    }
}

impl std::error::Error for Error {}

/// The WHATWG name of the file's encoding. UTF-16 need not have a byte order mark, since a `.env` file
/// starts with an ASCII character.
pub fn encoding(file: &[u8]) -> &'static str {
    match file {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => "utf-16le",
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => "utf-16be",
        _ => "utf-8",
    }
}

/// `text` has U+FFFD for what could not be decoded, which matters only outside comments.
pub fn parse(text: &str, references: References) -> Result<BTreeMap<String, String>, Error> {
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    if let Some((before, _)) = text.split_once('\0') {
        return Err(Error::new(before.matches('\n').count() + 1, NOT_TEXT.into()));
    }
    let mut entries = Vec::new();
    let mut seen = BTreeMap::<&str, (usize, String)>::new();
    let (mut rest, mut line) = (text.as_str(), 1);
    while !rest.is_empty() {
        let (entry, after) = entry(rest).map_err(|reason| {
            Error::new(line, if split_line(rest).0.contains(UNDECODED) { NOT_TEXT.into() } else { reason })
        })?;
        if let Some((name, value)) = entry {
            if value.text.contains(UNDECODED) {
                return Err(Error::new(line, NOT_TEXT.into()));
            }
            let (first_line, first_value) = seen.entry(name).or_insert((line, value.text.clone()));
            if *first_value != value.text {
                return Err(Error::new(
                    line,
                    format!("{name} has another value on line {first_line}. Keep one."),
                ));
            }
            entries.push((line, name, value));
        }
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    references::resolve(entries, references)
}

/// Files that were joined carry a byte order mark in the middle too.
fn is_blank(c: char) -> bool {
    (c.is_whitespace() && c != '\n') || c == '\u{FEFF}'
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

type Entry<'a> = (&'a str, Value);

/// The variable that starts on the first line of `text`, if one does, and the text after it.
fn entry(text: &str) -> Result<(Option<Entry<'_>>, &str), String> {
    let text = text.trim_start_matches(is_blank);
    let (line, next_line) = split_line(text);
    if line.is_empty() || line.starts_with('#') {
        return Ok((None, next_line));
    }
    let equals = line.find('=').ok_or(
        "This is not NAME=VALUE. Start a comment with #, and put a value that has several lines in quotes.",
    )?;
    let name = line[..equals].trim_end_matches(is_blank);
    let name = name
        .strip_prefix("export")
        .filter(|rest| rest.starts_with(is_blank))
        .unwrap_or(name)
        .trim_matches(is_blank);
    if !name.starts_with(|c: char| !c.is_ascii_digit())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Err(
            "What comes before = is not a name. Use letters, digits and underscores, not a digit first."
                .into(),
        );
    }
    let value = text[equals + 1..].trim_start_matches(is_blank);
    let (value, after) = match value.chars().next() {
        Some('\'') => single_quoted(&value[1..]).and_then(close),
        Some('"') => double_quoted(&value[1..]).and_then(close),
        _ => unquoted(&line[equals + 1..]).map(|value| (Value::unquoted(value), next_line)),
    }
    .map_err(|fault| format!("The value of {name} {fault}"))?;
    Ok((Some((name, value)), after))
}

const UNCLOSED: &str = "has no closing quote. Add it.";

fn unquoted(text: &str) -> Result<&str, &'static str> {
    let comment = text.match_indices('#').map(|(at, _)| at).find(|&at| text[..at].ends_with(is_blank));
    let (value, comment) = text.split_at(comment.unwrap_or(text.len()));
    let value = value.trim_matches(is_blank);
    if value.is_empty() && comment.chars().nth(1).is_some_and(|c| !is_blank(c)) {
        Err("starts with # and could be a comment. Put it in single quotes, or put a space after the #.")
    } else if value.starts_with(['`', '‘', '‚', '“', '„']) {
        Err("starts with a curly quote or a backtick. Use straight quotes.")
    } else {
        Ok(value)
    }
}

fn single_quoted(text: &str) -> Result<(Value, &str), &'static str> {
    let (value, after) = text.split_once('\'').ok_or(UNCLOSED)?;
    Ok((Value { text: value.to_owned(), dollars: Vec::new() }, after))
}

fn double_quoted(text: &str) -> Result<(Value, &str), &'static str> {
    let (mut value, mut dollars) = (String::new(), Vec::new());
    let mut has_control_escape = false;
    // As in "C:\new", where \n can hardly be meant as a line end.
    let mut has_plain_backslash = matches!(text.as_bytes(), [_, b':', b'\\', next, ..] if *next != b'\\');
    let mut chars = text.chars();
    loop {
        match chars.next().ok_or(UNCLOSED)? {
            '"' => break,
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                literal @ ('"' | '\\' | '$') => value.push(literal),
                letter @ ('n' | 'r' | 't') => {
                    has_control_escape = true;
                    value.push(if letter == 'n' {
                        '\n'
                    } else if letter == 'r' {
                        '\r'
                    } else {
                        '\t'
                    });
                }
                '\n' => return Err("has a backslash at the end of a line. Remove it, or use single quotes."),
                other => {
                    has_plain_backslash = true;
                    value.extend(['\\', other]);
                }
            },
            c => {
                dollars.extend((c == '$').then_some(value.len()));
                value.push(c);
            }
        }
    }
    if has_control_escape && has_plain_backslash {
        return Err(
            "has backslashes that may or may not be escapes. Use single quotes, or double each plain one.",
        );
    }
    Ok((Value { text: value, dollars }, chars.as_str()))
}

/// Only a comment may follow a closing quote.
fn close((value, after): (Value, &str)) -> Result<(Value, &str), &'static str> {
    let (rest, next_line) = split_line(after.trim_start_matches(is_blank));
    if rest.is_empty() || rest.starts_with('#') {
        Ok((value, next_line))
    } else {
        Err("goes on after its closing quote. Check for a missing quote, or write an inner \" as \\\".")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(file: &[u8]) -> Result<BTreeMap<String, String>, Error> {
        let encoding = encoding_rs::Encoding::for_label(encoding(file).as_bytes()).unwrap();
        super::parse(&encoding.decode(file).0, References::Keep)
    }

    fn pairs(file: &[u8]) -> Vec<(String, String)> {
        parse(file).unwrap().into_iter().collect()
    }

    #[test]
    fn each_form_of_a_line_gives_its_value() {
        for (text, value) in [
            ("A=", ""),
            ("A= # nothing", ""),
            ("  export\tA = two words  ", "two words"),
            ("A=postgres://u:p@h/db?x=1#y", "postgres://u:p@h/db?x=1#y"),
            ("A=#fff", "#fff"),
            ("A=3000 # the port", "3000"),
            ("A=$HOME${B}", "$HOME${B}"),
            (r#"A={"it's": 1}"#, r#"{"it's": 1}"#),
            (r"A=C:\new\", r"C:\new\"),
            (r"A=' a # \n $B ' # it's a comment", r" a # \n $B "),
            (r#"A="a\n\"b\" \\ \$B $B""#, "a\n\"b\" \\ $B $B"),
            (r#"A="^\d+$""#, r"^\d+$"),
            ("A=\"one\n# two\n\nB=three\"", "one\n# two\n\nB=three"),
            ("# A=0\n\nA=1\nA='1'", "1"),
        ] {
            assert_eq!(pairs(text.as_bytes()), [("A".to_owned(), value.to_owned())], "{text}");
        }
        assert_eq!(pairs(b"# Schl\xFCssel\nA=1 # f\xFCr"), [("A".to_owned(), "1".to_owned())]);
        assert_eq!(pairs(b"exported=1"), [("exported".to_owned(), "1".to_owned())]);
    }

    #[test]
    fn encodings_and_line_ends_change_nothing() {
        let text = "A=é🙂\nB='one\ntwo'\n";
        let expected = [("A".to_owned(), "é🙂".to_owned()), ("B".to_owned(), "one\ntwo".to_owned())];
        for (mark, line_end) in [("", "\n"), ("\u{FEFF}", "\r\n"), ("", "\r")] {
            let text = format!("{mark}{}", text.replace('\n', line_end));
            assert_eq!(pairs(text.as_bytes()), expected);
            for to_pair in [u16::to_le_bytes, u16::to_be_bytes] {
                assert_eq!(pairs(&text.encode_utf16().flat_map(to_pair).collect::<Vec<_>>()), expected);
            }
        }
    }

    #[test]
    fn an_ambiguous_line_is_named_without_its_value() {
        for (text, fault) in [
            (&b"secret"[..], "not NAME=VALUE"),
            (b"B: secret", "not NAME=VALUE"),
            (b"=secret", "not a name"),
            (b"set B=secret", "not a name"),
            (b"A=secret", "another value on line 1"),
            (b"B='secret\nC=3", "no closing quote"),
            (b"B=\"secret\nC=\"3\"", "after its closing quote"),
            (b"B= #secret", "could be a comment"),
            (b"B=`secret`", "straight quotes"),
            (br#"B="C:\new-secret""#, "may or may not be escapes"),
            (b"B=secr\xE9t", "Save the file as UTF-8"),
            (b"B\xE9=secret", "Save the file as UTF-8"),
            (b"B=secret\0", "Save the file as UTF-8"),
        ] {
            let error = parse(&[b"A='one\r\ntwo'\r\n", text].concat()).unwrap_err();
            assert!(
                error.line == 3 && error.reason.contains(fault) && !error.reason.contains("secr"),
                "{error}"
            );
        }
    }

    #[test]
    fn no_short_file_causes_a_panic() {
        let pieces = ["A", "=", "\"", "'", "\\", "#", " ", "\n", "é", "\u{A0}"];
        let files = (0..100_000_usize)
            .map(|n| (0..5).map(|place| pieces[n / 10_usize.pow(place) % 10]).collect::<String>());
        let accepted = files.filter(|file| parse(format!("A={file}").as_bytes()).is_ok()).count();
        assert!((1..100_000).contains(&accepted));
    }

    proptest::proptest! {
        #[test]
        fn any_file_is_read_or_refused(start in "(\u{FEFF}|export )?", file in r#"([A-C_]{0,2}[= ]{0,2}["'`#\\$ {}nxé\r\n\x00]{0,6})*"#, end: Vec<u8>) {
            for file in [[start.as_bytes(), file.as_bytes()].concat(), [b"\xFF\xFE", &end[..]].concat(), end] {
                for (name, _) in parse(&file).into_iter().flatten() {
                    proptest::prop_assert!(!name.is_empty() && !name.contains(['=', ' ', '\n']), "{name:?}");
                }
            }
        }

        #[test]
        fn a_value_in_single_quotes_comes_back_as_it_is(value in "[^'\r\x00\u{FFFD}]*") {
            proptest::prop_assert_eq!(pairs(format!("A='{value}'").as_bytes()), [("A".to_owned(), value)]);
        }
    }
}
