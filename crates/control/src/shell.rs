//! Finds the simple commands in a command, for guard rails. It reads what a shell would plainly run,
//! and expands nothing, so whoever wants to hide a command from it can.

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ash"];
/// Words that come before the program that really runs.
const PREFIXES: [&str; 19] = [
    "sudo", "doas", "env", "exec", "nohup", "nice", "time", "timeout", "setsid", "xargs", "if", "then",
    "else", "elif", "while", "until", "do", "{", "!",
];
const OPTIONS_WITH_VALUES: [&str; 5] = ["-u", "-g", "-s", "--user", "--group"];
const MAX_DEPTH: usize = 8;

pub(crate) type Words = Vec<String>;

/// For a shell that is given a script, the script's commands. For any other, itself.
pub(crate) fn simple_commands(command: &[String]) -> Vec<Words> {
    let mut found = Vec::new();
    collect(command.to_vec(), 0, &mut found);
    found
}

/// `words`, then what is left after each prefix, variable or prefix's option, with the program's folder cut off.
pub(crate) fn unwrapped(words: &[String]) -> Vec<Words> {
    let is_prefix = |(index, word): &(usize, &String)| {
        PREFIXES.contains(&program(word))
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || words[..*index].last().is_some_and(|option| OPTIONS_WITH_VALUES.contains(&option.as_str()))
    };
    let prefixes = words.iter().enumerate().take(MAX_DEPTH).take_while(is_prefix).count();
    let from = |start: usize| {
        let (first, rest) = words[start..].split_first()?;
        Some([&[program(first).to_owned()], rest].concat())
    };
    (0..=prefixes).filter_map(from).collect()
}

fn program(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn collect(words: Words, depth: usize, found: &mut Vec<Words>) {
    let plain = unwrapped(&words).pop().unwrap_or_default();
    let script = script_of(&plain).filter(|_| depth < MAX_DEPTH);
    let is_installed =
        |path: &String| ["", "/bin/", "/usr/bin/"].contains(&path.trim_end_matches(program(path)));
    let is_only_a_shell =
        script.is_some() && plain.len() == words.len() && words.first().is_some_and(is_installed);
    if !is_only_a_shell {
        found.push(words);
    }
    for words in script.map(split).unwrap_or_default() {
        collect(words, depth + 1, found);
    }
}

fn script_of(words: &[String]) -> Option<&str> {
    words.first().filter(|first| SHELLS.contains(&first.as_str()))?;
    let is_option = |index: &usize| {
        words[*index].starts_with(['-', '+'])
            || (words[index - 1].starts_with(['-', '+']) && words[index - 1].ends_with(['o', 'O']))
    };
    // What follows a script's file belongs to that script.
    let operand = (1..words.len()).find(|index| !is_option(index))?;
    let asks_for_script =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    words[1..operand].iter().any(asks_for_script).then(|| words[operand].as_str())
}

/// The script itself, or a substitution within it.
#[derive(Default)]
struct Level {
    words: Words,
    word: Option<String>,
    in_quotes: bool,
    closed_by: Option<char>,
}

impl Level {
    fn push(&mut self, character: char) {
        self.word.get_or_insert_default().push(character);
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }

    fn end_command(&mut self, found: &mut Vec<Words>) {
        self.end_word();
        found.extend(Some(std::mem::take(&mut self.words)).filter(|words| !words.is_empty()));
    }
}

pub(crate) fn split(script: &str) -> Vec<Words> {
    let (mut found, mut outer, mut level) = (Vec::new(), Vec::new(), Level::default());
    let (mut chars, mut document_ends) = (script.chars().peekable(), Vec::new());
    while let Some(next) = chars.next() {
        match next {
            '\\' => chars.next().into_iter().filter(|c| *c != '\n').for_each(|c| level.push(c)),
            _ if Some(next) == level.closed_by && !level.in_quotes => {
                level.end_command(&mut found);
                level = outer.pop().unwrap_or_default();
            }
            '`' => {
                outer.push(std::mem::replace(&mut level, Level { closed_by: Some('`'), ..Level::default() }))
            }
            '$' if chars.next_if_eq(&'(').is_some() => {
                level.push('$');
                outer.push(std::mem::replace(&mut level, Level { closed_by: Some(')'), ..Level::default() }));
            }
            '"' => level.in_quotes = !level.in_quotes,
            _ if level.in_quotes => level.push(next),
            '\'' => chars.by_ref().take_while(|c| *c != '\'').for_each(|c| level.push(c)),
            '#' if level.word.is_none() => while chars.next_if(|c| *c != '\n').is_some() {},
            '<' if chars.next_if_eq(&'<').is_some() => {
                while chars.next_if(|c| "- ".contains(*c)).is_some() {}
                let end =
                    std::iter::from_fn(|| chars.next_if(|c| !c.is_whitespace() && !";&|<>)".contains(*c)));
                let end: String = end.filter(|c| !"'\"\\".contains(*c)).collect();
                document_ends
                    .extend(Some(end).filter(|end| end.starts_with(|c: char| c.is_alphabetic() || c == '_')));
                while chars.next_if_eq(&'<').is_some() {}
            }
            '&' if chars.peek() == Some(&'>')
                || level.word.as_ref().is_some_and(|word| word.ends_with('>')) =>
            {
                level.push(next);
            }
            '\n' => {
                level.end_command(&mut found);
                // The lines of a here-document are data.
                for end in document_ends.drain(..) {
                    while chars.peek().is_some()
                        && chars.by_ref().take_while(|c| *c != '\n').collect::<String>().trim() != end
                    {
                    }
                }
            }
            ';' | '&' | '|' | '(' | ')' => level.end_command(&mut found),
            _ if next.is_whitespace() => level.end_word(),
            _ => level.push(next),
        }
    }
    outer.push(level);
    outer.iter_mut().for_each(|level| level.end_command(&mut found));
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn commands(script: &str) -> Vec<String> {
        simple_commands(&["/bin/bash", "-lc", script].map(String::from))
            .iter()
            .map(|words| words.join(" "))
            .collect()
    }

    #[test]
    fn commands_are_found_in_lists_substitutions_and_inner_shells() {
        assert_eq!(commands("a 1 && b '2;3' | c 2>&1; (d)&\ne"), ["a 1", "b 2;3", "c 2>&1", "d", "e"]);
        assert_eq!(commands(r#"echo "x $(id -u) `who`""#), ["id -u", "who", "echo x $ "]);
        assert_eq!(commands("sudo sh -c 'a; b'"), ["sudo sh -c a; b", "a", "b"]);
    }

    #[test]
    fn comments_and_here_documents_are_no_commands() {
        assert_eq!(commands("cat <<'END' >f # sudo\nsudo x\nEND\nls"), ["cat >f", "ls"]);
        assert_eq!(commands("cat <<< word\nls"), ["cat word", "ls"]);
    }

    #[test]
    fn prefixes_and_folders_come_off_the_program() {
        let forms = unwrapped(&["A=1", "sudo", "-n", "/bin/rm", "x"].map(String::from));
        assert_eq!(forms[1], ["sudo", "-n", "/bin/rm", "x"]);
        assert_eq!(forms.last().unwrap(), &["rm", "x"]);
    }

    #[test]
    fn only_a_real_shell_that_is_given_a_script_stands_for_it() {
        let found = |line: &str| simple_commands(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(found("bash -eo pipefail -c ls"), [["ls"]]);
        assert_eq!(found("bash x.sh -c ls"), [["bash", "x.sh", "-c", "ls"]]);
        assert_eq!(found("/tmp/sh -c ls"), [vec!["/tmp/sh", "-c", "ls"], vec!["ls"]]);
        let forms = unwrapped(&["sudo", "-u", "root", "rm", "x"].map(String::from));
        assert_eq!(forms.last().unwrap(), &["rm", "x"]);
    }

    proptest! {
        #[test]
        fn no_script_yields_an_empty_command(script in r#"([a-c é\n'"`$()<>&|;#\\-]|sh -c ){0,60}"#) {
            let found = simple_commands(&["sh".into(), "-c".into(), script]);
            prop_assert!(found.iter().all(|words| !words.is_empty()));
        }
    }
}
