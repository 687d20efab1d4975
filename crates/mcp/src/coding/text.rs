//! A text file as lines, which turns back into the same bytes wherever it is not changed.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::call::{Failure, Result};

const NAMED_MATCHES: usize = 10;
/// Each takes memory, however short it is.
const MAX_LINES: usize = 500_000;

#[derive(Clone)]
pub struct Line {
    pub text: String,
    /// Only the last line can have an empty one.
    pub end: &'static str,
}

#[derive(Clone)]
pub struct TextFile {
    pub lines: Vec<Line>,
    encoding: &'static Encoding,
    byte_order_mark: Vec<u8>,
    /// It is not UTF-8, and nobody has said what it is. Each byte then stands for itself, and only ASCII can be added.
    pub is_encoding_unknown: bool,
}

pub fn lines_of(text: &str) -> Vec<Line> {
    let line = |line: &str| {
        let end = ["\r\n", "\n"].into_iter().find(|end| line.ends_with(end)).unwrap_or("");
        Line { text: line[..line.len() - end.len()].to_owned(), end }
    };
    text.split_inclusive('\n').map(line).collect()
}

pub fn check_lines(text: &str) -> Result<()> {
    if text.bytes().filter(|byte| *byte == b'\n').count() > MAX_LINES {
        return Err(Failure::new(format!(
            "These tools take up to {MAX_LINES} lines. Use code_grep, or sed in a shell."
        )));
    }
    Ok(())
}

impl TextFile {
    /// A byte order mark decides the encoding, or else `label` does.
    pub fn decode(bytes: &[u8], label: Option<&str>) -> Result<Self> {
        let named = label.map(|label| {
            let unknown =
                format!("{label:?} is no encoding. Give one such as latin1, shift_jis or utf-16le.");
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| Failure::new(unknown))
        });
        let marked = Encoding::for_bom(bytes);
        let (mark, body) = bytes.split_at(marked.map_or(0, |(_, length)| length));
        let known = marked.map(|(encoding, _)| encoding).or(named.transpose()?);
        let is_encoding_unknown = known.is_none() && str::from_utf8(body).is_err();
        let encoding = known.unwrap_or(if is_encoding_unknown { WINDOWS_1252 } else { UTF_8 });
        let text = encoding.decode_without_bom_handling(body).0;
        if text.contains('\0') {
            return Err(Failure::new(
                "It is binary, or UTF-16 with no byte order mark. For the latter, give `encoding` as utf-16le or utf-16be.",
            ));
        }
        check_lines(&text)?;
        let file =
            Self { lines: lines_of(&text), encoding, byte_order_mark: mark.into(), is_encoding_unknown };
        if file.encode().ok().as_deref() != Some(bytes) {
            return Err(Failure::new(format!(
                "It is not valid {}. Give its `encoding`, or use a command.",
                encoding.name()
            )));
        }
        Ok(file)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let text: String = self.lines.iter().flat_map(|line| [&line.text, line.end]).collect();
        let mut bytes = self.byte_order_mark.clone();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            let (encoded, _, has_others) = self.encoding.encode(&text);
            if has_others {
                let name = self.encoding.name();
                return Err(Failure::new(format!(
                    "The new text has a character that its encoding, {name}, lacks."
                )));
            }
            bytes.extend_from_slice(&encoded);
        }
        Ok(bytes)
    }

    /// That of the line at `index`, or else of the one before.
    pub fn line_end_near(&self, index: usize) -> &'static str {
        let mut before = self.lines[..self.lines.len().min(index + 1)].iter().rev();
        before.find(|line| !line.end.is_empty()).map_or("\n", |line| line.end)
    }

    pub fn check_addition(&self, text: &str) -> Result<()> {
        if self.is_encoding_unknown && !text.is_ascii() {
            return Err(Failure::new(
                "It is not UTF-8, so only ASCII can be added until you give its `encoding`, such as latin1.",
            ));
        }
        Ok(())
    }

    /// Gives it a whole new text, with the line ends that it had.
    pub fn rewrite(&mut self, text: &str) -> Result<()> {
        self.check_addition(text)?;
        let text = if self.byte_order_mark.is_empty() { text } else { text.trim_start_matches('\u{feff}') };
        check_lines(text)?;
        let old_end = self.lines.first().map(|line| line.end).filter(|end| !end.is_empty());
        self.lines = lines_of(text);
        self.lines
            .iter_mut()
            .filter(|line| !line.end.is_empty())
            .for_each(|line| line.end = old_end.unwrap_or(line.end));
        Ok(())
    }

    /// Line ends of either kind fit each other. Returns the numbers of the lines on which the replacements start.
    pub fn replace(&mut self, old: &str, new: &str, all: bool) -> Result<Vec<usize>> {
        let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
        if old.is_empty() || old == new {
            return Err(Failure::new("old_text must not be empty, nor the same as new_text."));
        }
        let (mut text, mut starts) = (String::new(), Vec::new());
        for line in &self.lines {
            starts.push(text.len());
            text.extend([line.text.as_str(), if line.end.is_empty() { "" } else { "\n" }]);
        }
        let index_at = |offset| starts.partition_point(|&start| start <= offset) - 1;
        let mut found: Vec<usize> = text.match_indices(&old).map(|(offset, _)| offset).collect();
        match found[..] {
            [] => return Err(absent(&self.lines, &old)),
            // A second one may overlap the first.
            [first] if !all => {
                let next = text.ceil_char_boundary(first + 1);
                found.extend(text[next..].find(&old).map(|offset| next + offset));
            }
            _ => {}
        }
        if found.len() > 1 && !all {
            let numbers: Vec<_> =
                found.iter().take(NAMED_MATCHES).map(|&at| (index_at(at) + 1).to_string()).collect();
            let more = if found.len() > NAMED_MATCHES { " and others" } else { "" };
            return Err(Failure::new(format!(
                "old_text occurs {} times, on lines {}{more}. Add the lines around the one that you mean, or set replace_all.",
                found.len(),
                numbers.join(", ")
            )));
        }
        let growth = new.len().saturating_sub(old.len()).saturating_mul(found.len());
        super::remote::check_size(text.len().saturating_add(growth) as u64)?;

        // What both texts start and end with is left as it is, with its own line ends.
        let same_start = common_bytes(old.chars(), new.chars());
        let same_end = common_bytes(old[same_start..].chars().rev(), new[same_start..].chars().rev());
        let added = &new[same_start..new.len() - same_end];
        self.check_addition(added)?;
        let (mut result, mut copied) = (String::new(), 0);
        let mut copy = |result: &mut String, until: usize, resume: usize| {
            for piece in text[copied..until].split_inclusive('\n') {
                match piece.strip_suffix('\n') {
                    Some(start) => result.extend([start, self.lines[index_at(copied)].end]),
                    None => result.push_str(piece),
                }
                copied += piece.len();
            }
            copied = resume;
        };
        for &offset in &found {
            copy(&mut result, offset + same_start, offset + old.len() - same_end);
            result.push_str(&added.replace('\n', self.line_end_near(index_at(offset + same_start))));
        }
        copy(&mut result, text.len(), text.len());
        let (gained, lost) = (new.matches('\n').count(), old.matches('\n').count());
        let numbers =
            found.iter().enumerate().map(|(nth, &at)| index_at(at) + 1 + nth * gained - nth * lost).collect();
        check_lines(&result)?;
        self.lines = lines_of(&result);
        Ok(numbers)
    }
}

fn common_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(same, _)| same.len_utf8()).sum()
}

fn absent(lines: &[Line], old: &str) -> Failure {
    let wanted: Vec<_> = old.trim().lines().collect();
    Failure::new(format!("old_text is not in it.{}", nearest(lines, &wanted)))
}

/// Says where lines that were not found come closest, and how they differ there.
pub fn nearest(lines: &[Line], wanted: &[&str]) -> String {
    /// Bounds the work on a file of many equal lines.
    const TRIED_STARTS: usize = 20;
    // The text may start and end within a line.
    let is_outer = |nth: usize| nth == 0 || nth + 1 == wanted.len();
    let trimmed: Vec<&str> = wanted.iter().map(|line| line.trim()).collect();
    let is_alike = |line: &Line, nth: usize| match (line.text.trim(), trimmed[nth]) {
        // So that a long text is not scanned for each short line.
        (line, wanted) if line.len() < wanted.len() => false,
        (line, wanted) => line == wanted || (is_outer(nth) && !wanted.is_empty() && line.contains(wanted)),
    };
    let fitting = |start: usize| {
        lines[start..].iter().zip(0..wanted.len()).take_while(|&(line, nth)| is_alike(line, nth)).count()
    };
    let starts = (0..lines.len()).filter(|&start| !wanted.is_empty() && is_alike(&lines[start], 0));
    let Some((fits, start)) = starts.take(TRIED_STARTS).map(|start| (fitting(start), start)).max() else {
        return " Read the file again, and copy the text exactly.".into();
    };
    let is_same = |line: &Line, nth: usize| match nth {
        0 => line.text.ends_with(wanted[0]),
        _ if is_outer(nth) => line.text.starts_with(wanted[nth]),
        _ => line.text == wanted[nth],
    };
    let differs = lines[start..].iter().zip(0..wanted.len()).position(|(line, nth)| !is_same(line, nth));
    let index = start + if fits == wanted.len() { differs.unwrap_or(0) } else { fits };
    let shown = |line: &Line| format!("{:?}", line.text.chars().take(200).collect::<String>());
    match lines.get(index).map(shown) {
        Some(line) if fits == wanted.len() => {
            format!(" It nearly fits, so check the white space: line {} is {line}.", index + 1)
        }
        Some(line) => format!(" Its start is on line {}, but line {} is {line}.", start + 1, index + 1),
        None => format!(" Its start is on line {}, but the file ends first.", start + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(
        bytes: &[u8],
        old: &str,
        new: &str,
        label: Option<&str>,
    ) -> std::result::Result<Vec<u8>, String> {
        let edit = || {
            let mut file = TextFile::decode(bytes, label)?;
            file.replace(old, new, false)?;
            file.encode()
        };
        edit().map_err(|failure| failure.message)
    }

    #[test]
    fn each_line_keeps_its_end_and_a_new_one_gets_its_neighbours() {
        assert_eq!(replaced(b"a\r\nb\r\nc", "a\nb", "a\nx\nb", None).unwrap(), b"a\r\nx\r\nb\r\nc");
        assert_eq!(replaced(b"a\nb\r\nc\n", "a\r\nb\r\nc", "a\nB\nc", None).unwrap(), b"a\nB\r\nc\n");
        assert_eq!(replaced(b"a\r\nb", "b", "b\nc", None).unwrap(), b"a\r\nb\r\nc");
        assert_eq!(replaced(b"a\rb\n", "b\n", "", None).unwrap(), b"a\r");
    }

    #[test]
    fn a_file_keeps_its_encoding_and_is_never_guessed_at() {
        assert_eq!(replaced(b"\xef\xbb\xbfa\n", "a", "é", None).unwrap(), b"\xef\xbb\xbf\xc3\xa9\n");
        assert_eq!(replaced(b"\xff\xfea\0\n\0", "a", "é", None).unwrap(), b"\xff\xfe\xe9\0\n\0");
        assert_eq!(replaced(b"caf\xe9 \x81 1", "1", "2", None).unwrap(), b"caf\xe9 \x81 2");
        assert!(replaced(b"caf\xe9", "caf", "ü", None).unwrap_err().contains("`encoding`"));
        assert_eq!(replaced(b"caf\xe9", "caf", "ü", Some("latin1")).unwrap(), b"\xfc\xe9");
        assert!(replaced(b"caf\xe9", "caf", "語", Some("latin1")).unwrap_err().contains("lacks"));
        assert!(replaced(b"a\0b", "a", "b", None).unwrap_err().contains("binary"));
    }

    #[test]
    fn a_rewritten_file_keeps_its_kind_of_line_end() {
        for (old, new, expected) in
            [("a\n", "b\r\n", "b\n"), ("a\r\n", "b\n", "b\r\n"), ("", "b\r\n", "b\r\n")]
        {
            let mut file = TextFile::decode(old.as_bytes(), None).unwrap();
            file.rewrite(new).unwrap();
            assert_eq!(file.encode().unwrap(), expected.as_bytes());
        }
    }

    #[test]
    fn text_that_is_absent_or_ambiguous_is_refused_with_where_to_look() {
        assert!(replaced(b"x\ny\nx\n", "x", "z", None).unwrap_err().contains("2 times, on lines 1, 3"));
        assert!(replaced(b"aaa", "aa", "b", None).unwrap_err().contains("2 times"));
        let error = replaced(b"if a:\n\tb\n", "if a:\n    b", "c", None).unwrap_err();
        assert!(error.contains(r#"white space: line 2 is "\tb""#), "{error}");
        assert!(replaced(b"if a: \nb\n", "a:\nb", "c", None).unwrap_err().contains(r#"line 1 is "if a: ""#));
        assert!(replaced(b"a\nb\n", "a\nc", "d", None).unwrap_err().contains(r#"line 2 is "b""#));
    }

    proptest::proptest! {
        #[test]
        fn replacing_all_in_a_crlf_file_is_as_in_its_lf_twin(text in "[aé\n]{0,12}", old in "[aé\n]{1,3}", new in "[abé\n]{0,4}") {
            let text = format!("x\n{text}");
            let mut file = TextFile::decode(text.replace('\n', "\r\n").as_bytes(), None).unwrap();
            proptest::prop_assert_eq!(file.replace(&old, &new, true).is_ok(), text.contains(&old) && old != new);
            proptest::prop_assert_eq!(file.encode().unwrap(), text.replace(&old, &new).replace('\n', "\r\n").into_bytes());
        }
    }
}
