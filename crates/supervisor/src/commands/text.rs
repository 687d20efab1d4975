//! Commands and their output as the timeline shows them.

use pols_api::{
    limits::TIMELINE_OUTPUT_BYTES,
    text::{must_be_escaped, spelled_out},
};
use pols_masking::Masks;

/// More than is shown, for the escapes that are taken out and a secret that begins before it.
pub(super) const KEPT_BYTES: usize = 4 * TIMELINE_OUTPUT_BYTES;

/// The command as bash would take it. Arguments are masked before quoting can disguise a secret, and
/// again afterwards for one that follows its option.
pub fn command_line(arguments: &[String], masks: &Masks) -> String {
    let quoted = |argument: &String| {
        let argument = masks.apply(argument);
        match shlex::try_quote(&argument) {
            Ok(quoted) if !argument.contains(must_be_escaped) => quoted.into_owned(),
            _ => format!("$'{}'", spelled_out(&argument.replace('\\', "\\\\").replace('\'', "\\'"))),
        }
    };
    Masks::default().apply(&arguments.iter().map(quoted).collect::<Vec<_>>().join(" "))
}

/// Until the output `is_whole`, an end that could be the start of a secret is left out.
pub(super) fn end_of_output(tail: &[u8], masks: &Masks, is_whole: bool) -> String {
    let text = without_escapes(&String::from_utf8_lossy(tail));
    // A full tail may begin in the middle of a secret.
    let unsure = if tail.len() == KEPT_BYTES { Masks::LONGEST_BYTES.min(text.len()) } else { 0 };
    let start = text.ceil_char_boundary(text.len().saturating_sub(TIMELINE_OUTPUT_BYTES).max(unsure));
    let end = if is_whole { text.len() } else { masks.safe_end(&text) };
    let shown = masks.apply_to(&text, start.min(end)..end);
    if start > 0 { format!("…{shown}") } else { shown }
}

/// For a command that a guest tells of once it has ended.
pub fn reported_output(output: &[u8], masks: &Masks) -> String {
    end_of_output(&output[output.len().saturating_sub(KEPT_BYTES)..], masks, true)
}

pub(super) fn start_of_input(head: &[u8], masks: &Masks) -> String {
    let text = String::from_utf8_lossy(head);
    let end = text.floor_char_boundary(pols_api::limits::TIMELINE_STDIN_BYTES);
    spelled_out(&masks.apply_to(&text, 0..end)) + if end < text.len() { "…" } else { "" }
}

/// Drops colours and other controls, and keeps line ends and tabs.
fn without_escapes(text: &str) -> String {
    // The library keeps line feeds alone, so tabs and the lines of a progress bar are split off first.
    let stripped =
        |line: &str| line.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t");
    let lines: Vec<_> = text.replace("\r\n", "\n").split(['\r', '\n']).map(stripped).collect();
    lines.join("\n").replace(must_be_escaped, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "sk-0123456789abcdef";

    #[test]
    fn no_cut_shows_a_part_of_a_secret() {
        let masks = Masks::of(&[("KEY", SECRET)]);
        for padding in TIMELINE_OUTPUT_BYTES - SECRET.len()..=TIMELINE_OUTPUT_BYTES {
            let output = format!("{}{SECRET}{}", "x".repeat(100), "x".repeat(padding));
            let shown = end_of_output(output.as_bytes(), &masks, true);
            assert_eq!(shown.replace("[secret:KEY]", "").replace('x', ""), "…", "{padding}");
        }
        assert_eq!(end_of_output(format!("key {}", &SECRET[..12]).as_bytes(), &masks, false), "key ");
    }

    #[test]
    fn bash_reads_a_line_back_as_the_same_arguments() {
        let arguments = ["echo one # harmless\ntouch x", "it's", "a\r\x1b[2J\\n'\u{202e}", "", "é $HOME"]
            .map(String::from);
        let line = command_line(&arguments, &Masks::default());
        assert!(!line.contains(must_be_escaped), "{line}");
        let mut bash = std::process::Command::new("bash");
        let printed =
            bash.env("LC_ALL", "C.UTF-8").args(["-c", &format!("printf '%s\\0' {line}")]).output().unwrap();
        assert_eq!(String::from_utf8(printed.stdout).unwrap(), arguments.join("\0") + "\0");
    }

    #[test]
    fn colours_neither_show_nor_hide_a_secret() {
        let output = "\x1b[1;31msk-01\x1b[0m23456789abcdef\r\n50%\r100%\x07\n";
        assert_eq!(
            end_of_output(output.as_bytes(), &Masks::of(&[("KEY", SECRET)]), true),
            "[secret:KEY]\n50%\n100%\n"
        );
    }
}
