//! One list of rules: reading it, and finding the rule that decides a call.

use std::str::FromStr;

use pols_api::{limits, text::quoted, tool_names};

use crate::{
    Error, Result,
    authz::{
        operations::{Class, Operation},
        policy::rule_index::RuleIndex,
    },
    shell,
};

/// In rising order of strictness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub effect: Effect,
    pub text: String,
    about: About,
}

#[derive(Debug)]
enum About {
    Class(Class),
    Tool(String),
    /// Any of these ways to read the pattern may fit. Each is the patterns of commands in a row.
    Command(Vec<Vec<String>>),
}

#[derive(Debug)]
pub(super) struct Rules {
    rules: Vec<Rule>,
    index: RuleIndex,
}

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub operation: Operation,
    /// Where several tools with different effects share the operation.
    pub tools: tool_names::Names,
    pub command: Option<&'a [String]>,
}

impl FromStr for Rules {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > limits::POLICY_BYTES {
            return Err(Error::invalid(format!(
                "Rules can be {} KiB long in all.",
                limits::POLICY_BYTES >> 10
            )));
        }
        let lines = (1..)
            .zip(text.lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let rule = |(number, line): (u32, &str)| {
            parse(line).map_err(|fault| Error::invalid(format!("Line {number}, {}: {fault}.", quoted(line))))
        };
        let rules: Vec<Rule> = lines.map(rule).collect::<Result<_>>()?;
        let patterns = rules
            .iter()
            .enumerate()
            .flat_map(|(number, rule)| rule.first_patterns().map(move |pattern| (number, pattern)));
        let index = RuleIndex::new(&patterns.collect::<Vec<_>>());
        Ok(Self { rules, index })
    }
}

fn parse(line: &str) -> Result<Rule, &'static str> {
    let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
    let effect = match words.first().copied() {
        Some("allow") => Effect::Allow,
        Some("ask") => Effect::Ask,
        Some("deny") => Effect::Deny,
        _ => return Err("a rule starts with allow, ask or deny"),
    };
    let about = match words[1..] {
        ["class", "read"] => About::Class(Class::Read),
        ["class", "write"] => About::Class(Class::Write),
        ["class", "execute"] => About::Class(Class::Execute),
        ["class", "destructive"] => About::Class(Class::Destructive),
        ["class", ..] => return Err("name one class: read, write, execute or destructive"),
        ["tool", pattern] if all_names().any(|name| matches(pattern, name)) => {
            About::Tool(pattern.to_owned())
        }
        ["tool", ..] => return Err("name one MCP tool or operation, such as sandbox_delete or file.*"),
        ["command", _, ..] => {
            let pattern = line.split_once("command").map_or("", |(_, pattern)| pattern);
            let as_shell: Vec<String> = shell::split(pattern).iter().map(|words| words.join(" ")).collect();
            // Allowing `a | b` would allow `a; b` too.
            let counts = as_shell.len() == 1 || (as_shell.len() > 1 && effect != Effect::Allow);
            // Without its operator, `* &` would fit every command.
            let counts = counts && as_shell.iter().any(|part| part.contains(|c| !"* ".contains(c)));
            About::Command(
                [vec![words[2..].join(" ")]].into_iter().chain(counts.then_some(as_shell)).collect(),
            )
        }
        _ => return Err("it must go on with `class NAME`, `tool NAME` or `command PATTERN`"),
    };
    Ok(Rule { effect, text: words.join(" "), about })
}

impl Rules {
    pub fn can_ask(&self) -> bool {
        self.rules.iter().any(|rule| rule.effect == Effect::Ask)
    }

    /// The first rule that fits. Each part of a script is judged by itself, and the strictest decides.
    pub fn judge(&self, subject: &Subject) -> Option<&Rule> {
        let parts = subject.command.map(shell::simple_commands).unwrap_or_default();
        let forms_of = |words: &shell::Words| {
            [words.clone()].into_iter().chain(shell::unwrapped(words)).map(|form| form.join(" ")).collect()
        };
        let commands: Vec<Vec<String>> = parts.iter().map(forms_of).collect();
        let without_command = self.rules.iter().position(|rule| rule.fits(subject, &[]));
        let first_for = |start: usize| {
            let candidates =
                commands.get(start).map(|forms| self.index.candidates(forms)).unwrap_or_default();
            let mut earlier = candidates
                .into_iter()
                .take_while(|number| without_command.is_none_or(|first| *number < first));
            let number = earlier
                .find(|number| self.rules[*number].fits(subject, &commands[start..]))
                .or(without_command)?;
            Some(&self.rules[number])
        };
        (0..commands.len().max(1)).filter_map(first_for).max_by_key(|rule| rule.effect)
    }
}

impl Rule {
    /// One for each way to read a command rule.
    fn first_patterns(&self) -> impl Iterator<Item = &str> {
        let readings = if let About::Command(readings) = &self.about { &readings[..] } else { &[] };
        readings.iter().filter_map(|patterns| patterns.first().map(String::as_str))
    }

    /// `commands` are the one to judge and those after it, each as it was written and then without its prefixes.
    fn fits(&self, subject: &Subject, commands: &[Vec<String>]) -> bool {
        match &self.about {
            About::Class(class) => subject.operation.row().class == *class,
            About::Tool(pattern) => {
                let operation = subject.operation.row().name;
                let mut names = tool_names::of_operation(operation)
                    .chain([operation.as_str()])
                    .chain(subject.tools.iter().copied());
                names.any(|name| matches(pattern, name))
            }
            About::Command(readings) => readings.iter().any(|patterns| {
                patterns.len() <= commands.len()
                    && patterns.iter().zip(commands).all(|(pattern, forms)| self.fits_command(pattern, forms))
            }),
        }
    }

    fn fits_command(&self, pattern: &str, forms: &[String]) -> bool {
        // To allow `ls` is not to allow `sudo ls`.
        let counted = if self.effect == Effect::Allow { 1 } else { forms.len() };
        let without_arguments = pattern.strip_suffix(" *").unwrap_or(pattern);
        forms.iter().take(counted).any(|form| matches(pattern, form) || form == without_arguments)
    }
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let after = |text: &'_ str| {
        middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
    };
    between.is_some_and(after)
}

/// All that a `tool` rule can name.
fn all_names() -> impl Iterator<Item = &'static str> {
    Operation::ALL.iter().map(|operation| operation.row().name.as_str()).chain(tool_names::all())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_script(rules: &str, script: &str) -> Option<Effect> {
        let command = ["bash", "-lc", script].map(String::from);
        let subject = Subject { operation: Operation::Exec, tools: &[], command: Some(&command) };
        rules.parse::<Rules>().unwrap().judge(&subject).map(|rule| rule.effect)
    }

    #[test]
    fn an_allowed_command_carries_no_other_through() {
        let rules = "allow command git *\ndeny class execute";
        for (script, effect) in [
            ("git status && git", Effect::Allow),
            ("git status; curl x", Effect::Deny),
            ("git log $(curl x)", Effect::Deny),
            ("sudo git status", Effect::Deny),
            ("github", Effect::Deny),
            ("", Effect::Deny),
        ] {
            assert_eq!(on_script(rules, script), Some(effect), "{script}");
        }
    }

    #[test]
    fn a_pattern_of_operators_alone_does_not_fit_every_command() {
        for rule in ["deny command * &", "deny command *|*"] {
            assert_eq!(on_script(rule, "cd /; ls"), None, "{rule}");
        }
    }

    #[test]
    fn a_denied_command_is_found_behind_prefixes() {
        for script in [
            "rm -rf x",
            "cd /; sudo /bin/rm -rf x",
            "A=1 nohup sh -c 'rm -rf x'",
            "if true; then rm  -rf x; fi",
        ] {
            assert_eq!(on_script("deny command rm -rf *", script), Some(Effect::Deny), "{script}");
        }
        assert_eq!(on_script("deny command rm -rf *", "echo 'rm -rf x'"), None);
    }

    #[test]
    fn a_rule_that_is_written_as_in_a_shell_denies_what_it_says() {
        for (rule, script) in [
            ("deny command rm -rf *  # never", "rm -rf x"),
            ("deny command rm -rf * #it's bad", "rm -rf x"),
            ("deny class execute # all of it", "ls"),
            (r#"deny command git commit -m "fix #1""#, "git commit -m 'fix #1'"),
            ("deny command 'rm' -rf *;", "rm -rf x"),
            ("deny command curl * | sh", "cd /; curl -s x|sudo sh"),
        ] {
            assert_eq!(on_script(rule, script), Some(Effect::Deny), "{rule}");
        }
        assert_eq!(on_script("deny command curl * | sh", "curl x | tee y"), None);
        assert_eq!(on_script("allow command a | *\ndeny class execute", "a; b"), Some(Effect::Deny));
    }

    #[test]
    fn a_tool_binds_its_operation_and_computer_tools_only_themselves() {
        let rules: Rules = "deny tool computer_type\nask tool sandbox_exec".parse().unwrap();
        let effect = |operation, tools| {
            rules.judge(&Subject { operation, tools, command: None }).map(|rule| rule.effect)
        };
        assert_eq!(effect(Operation::ComputerInput, &["computer_type"]), Some(Effect::Deny));
        assert_eq!(effect(Operation::ComputerInput, &["computer_click"]), None);
        assert_eq!(effect(Operation::StartCommand, &[]), Some(Effect::Ask));
    }

    #[test]
    fn a_wrong_rule_is_refused_by_its_line() {
        for (line, fault) in [
            ("forbid class read", "starts with"),
            ("deny", "must go on"),
            ("deny command", "must go on"),
            ("deny command # rm", "must go on"),
            ("ask class dangerous", "one class"),
            ("ask tool sandbox_delte", "one MCP tool"),
        ] {
            let error = format!("# note\r\n\r\n{line}").parse::<Rules>().unwrap_err();
            assert!(error.detail.starts_with("Line 3, ") && error.detail.contains(fault), "{error}");
        }
    }

    #[test]
    fn stars_stand_for_any_text() {
        assert!(matches("a*b*c", "abc") && matches("a*b*c", "a-b-b-c") && matches("*", ""));
        assert!(!matches("a*a", "a") && !matches("a*b*c", "acb") && !matches("a", "ab"));
    }

    proptest::proptest! {
        #[test]
        fn the_index_finds_the_rule_that_trying_each_would(
            text in "((allow|ask|deny) (class execute|command [ab*]{1,3}( [ab*|]{1,2}){0,2})\n){0,6}",
            script in "(sudo )?[ab]{1,3}( [ab;|]{1,2}){0,4}",
        ) {
            let (rules, command) = (text.parse::<Rules>().unwrap(), ["sh", "-c", &script].map(String::from));
            let subject = Subject { operation: Operation::Exec, tools: &[], command: Some(&command) };
            let every_rule: Vec<_> = (0..rules.rules.len()).map(|number| (number, "*")).collect();
            let unindexed = Rules { index: RuleIndex::new(&every_rule), ..text.parse().unwrap() };
            let text_of = |rules: &Rules| rules.judge(&subject).map(|rule| rule.text.clone());
            proptest::prop_assert_eq!(text_of(&rules), text_of(&unindexed));
        }

        #[test]
        fn any_text_is_rules_or_is_refused_with_its_line(
            text in "((allow|ask|deny|#|\\PC) ((class|command|tool|read|execute|sandbox\\.\\*|\\*|rm|\\PC{0,3}) ){0,3}\n){0,3}",
            script in "\\PC{0,20}",
        ) {
            match text.parse::<Rules>() {
                Ok(_) => _ = on_script(&text, &script),
                Err(error) => proptest::prop_assert!(error.detail.starts_with("Line "), "{error}"),
            }
        }
    }
}
