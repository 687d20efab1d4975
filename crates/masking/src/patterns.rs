//! Finds text that looks like a credential. No match holds a shell's operator, so none can hide a command.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::variables::{is_common_value, is_secret_name, looks_random};

/// Each is masked whole, or its one group is.
const SHAPES: &[&str] = &[
    // The prefixes that issuers give their keys.
    r"\b(?:sk-|sk_live_|sk_test_|rk_live_|rk_test_|whsec_|glpat-|github_pat_|xox[abeprs]-|xapp-|xai-|pypi-Ag|dckr_pat_|dop_v1_|ya29\.)[\w-]{16,}",
    r"\b(?:gh[oprsu]|npm|hf|gsk|e2b|pols)_[A-Za-z0-9]{20,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bAIza[\w-]{35}",
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}",
    // A JSON Web Token.
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    // pols's own links, invitations and tickets, which would give a watcher their rights.
    r"\b(?:lnk|inv)-[a-z0-9]{12}_([\w-]{16,})",
    r"\bkey-[a-z0-9]{12}\.sbx-[a-z0-9]{12}\.\d+_([\w-]{16,})",
    r"hooks\.slack\.com/services/([\w/]{20,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,})",
    // Its lines may end in an escaped line end, as in JSON.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])+([A-Za-z0-9+/=]{16,}(?:(?:\r?\n|(?:\\r)?\\n)[A-Za-z0-9+/=]{40,})*(?:(?:\r?\n|(?:\\r)?\\n)[A-Za-z0-9+/]*=+)?)",
    r"\b([A-Za-z0-9+/]{4,})(?:\s|\\[nr])+-----END [A-Z ]*PRIVATE KEY",
    // A URL's password, or a token in the place of its user.
    r#"://[^\s/:@'"]*:([^\s/@'"`$;&|<>()\[\]{}]+)@"#,
    r"://([\w-]{20,})@",
    r"(?i)\bauthorization\\?['\x22]?\s*[:=]\s*\\?['\x22]?(?:bearer|basic|token) +([\w.~+/=-]{6,})",
    r"\bBearer +([\w.~+/=-]{20,})",
    r#"\bcurl [^\n|;]{0,200}?(?:-u|--user) +['"]?[^\s:'"]+:([^\s'"`$;&|<>()\[\]]+)"#,
];

/// A name that might be a credential's, what joins it to its value, and that value. It starts from the
/// telling word, since the search then skips ahead to one.
const ASSIGNMENT: &str = concat!(
    r"(?i)(?:key|token|secret|pass|pwd?|pat|auth|credential|cookie|salt|dsn|webhook)[\w-]{0,40}",
    r#"(?<joint>=\\?['"]?|\\?['"]?[ \t]?[:=][ \t]{0,2}\\?['"]?| ['"]?)"#,
    r#"(?<value>[^\s'"`$;&|<>()\[\]{}\\,=:-][^\s'"`$;&|<>()\[\]{}\\,]{5,})"#,
);

static COMPILED: LazyLock<(Vec<Regex>, Regex)> = LazyLock::new(|| {
    let compile =
        |pattern: &str| RegexBuilder::new(pattern).unicode(false).build().expect("it is a constant");
    (SHAPES.iter().map(|shape| compile(shape)).collect(), compile(ASSIGNMENT))
});

/// So that the first command does not wait for it.
pub fn compile() {
    LazyLock::force(&COMPILED);
}

pub(crate) fn find(text: &str) -> Vec<Range<usize>> {
    let (shapes, assignment) = &*COMPILED;
    let bytes = text.as_bytes();
    let shaped =
        shapes.iter().filter(|shape| shape.is_match(bytes)).flat_map(|shape| shape.captures_iter(bytes));
    let mut spans: Vec<_> = shaped.filter_map(|found| Some(found.get(1).or(found.get(0))?.range())).collect();
    let mut from = 0;
    while let Some(found) = assignment.captures_at(bytes, from) {
        let Some(value) = found.name("value") else { break };
        let is_secret = is_assigned_secret(text, &found) == Some(true);
        spans.extend(is_secret.then(|| value.range()));
        // An ordinary value may hold another assignment, as a URL does.
        from = if is_secret || value.len() > RESCANNED_BYTES { value.end() } else { value.start() };
    }
    spans.retain(|span| text.get(span.clone()).is_some());
    spans
}

/// Where a credential would start that more text could complete.
pub(crate) fn unfinished(text: &str) -> Option<usize> {
    const LOOKED_AT_BYTES: usize = 512;
    /// It completes any of the shapes that has begun.
    const ENDING: &str = "A1B2C3D4E5F6G7H8I9J0K1L2M3N4O5P6Q7R8S9T0@";
    let from = text.floor_char_boundary(text.len().saturating_sub(LOOKED_AT_BYTES));
    let spans = find(&[&text[from..], ENDING].concat()).into_iter();
    let open = spans.filter(|span| from + span.start < text.len() && from + span.end > text.len());
    open.map(|span| from + span.start).min()
}

/// Bounds how often the same text is searched.
const RESCANNED_BYTES: usize = 256;
const LONGEST_NAME_BYTES: usize = 128;

/// Source code is full of `token = next_token` and `password: string`, so the looser the form, the
/// more the value must look like a secret.
fn is_assigned_secret(text: &str, found: &Captures) -> Option<bool> {
    let (joint, value) = (found.name("joint")?.range(), found.name("value")?.range());
    let is_name_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let name_bytes =
        text.as_bytes()[..joint.start].iter().rev().take(LONGEST_NAME_BYTES).take_while(is_name_byte);
    let (before, name) = text.get(..joint.start)?.split_at_checked(joint.start - name_bytes.count())?;
    let (joint, after, value) = (text.get(joint)?, text.get(value.end..)?, text.get(value)?);
    // The first is a mask of ours.
    if before.ends_with('[')
        || after.starts_with(['(', '['])
        || !is_secret_name(name)
        || is_common_value(value)
    {
        return Some(false);
    }
    if ["key", "keys", "pass", "auth", "pat"]
        .contains(&name.trim_start_matches('-').to_ascii_lowercase().as_str())
        && name.contains(|c: char| c.is_ascii_lowercase())
    {
        return Some(looks_random(value));
    }
    let is_flag = name.starts_with("--");
    if joint.starts_with(' ') && !joint.contains([':', '=']) {
        return Some(is_flag && !name.ends_with("stdin"));
    }
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
    let is_exact = joint.starts_with('=') && (is_variable || is_flag || before.ends_with(['?', '&', ';']));
    let has_digit =
        value.contains(|c: char| c.is_ascii_digit()) && value.contains(|c: char| !c.is_ascii_digit());
    Some(
        is_exact
            || joint.ends_with(['"', '\''])
            || (has_digit && !value.contains('.'))
            || looks_random(value),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::Masks;

    /// Joined here, so that no scanner takes this file for a leak.
    fn marker(prefix: &str) -> String {
        format!("{prefix}{}", "Zq7MARK3Rx9vTb2Kd5Lw8Hn4Yc6Jf1Gs0PaE")
    }

    #[test]
    fn what_looks_like_a_credential_is_masked() {
        let key_line = marker("MIIEvQIBADANBgkqhkiG9w0BAQEF");
        for text in [
            marker("sk-ant-api03-"),
            marker("token ghp_"),
            marker("pols_"),
            marker("http://localhost/s/lnk-7k2m9x4qh0vd_"),
            "git clone https://robot:MARK3R@example.com/a.git".to_owned(),
            "curl -H 'Authorization: Bearer MARK3R' example.com".to_owned(),
            "curl -s -u robot:MARK3R example.com".to_owned(),
            "export DB_PASSWORD=MARKER; psql".to_owned(),
            "API_KEY='MARKER' make".to_owned(),
            "login --password MARKER --user a".to_owned(),
            "GET /a?keyword=shoes&access_token=MARKER".to_owned(),
            r#"{"clientSecret": "MARKER"}"#.to_owned(),
            "aws_secret_access_key = MARK3R".to_owned(),
            "  password: MARK3R".to_owned(),
            format!(
                "-----BEGIN PRIVATE {}-----\n{key_line}\n{key_line}\nMARK\n-----END PRIVATE KEY-----",
                "KEY"
            ),
            format!(r"-----BEGIN RSA PRIVATE {}-----\n{key_line}\nMARKER==\n", "KEY"),
        ] {
            let masked = Masks::default().apply(&text);
            assert!(!masked.contains("MARK") && masked.contains("[secret]"), "{masked}");
            assert_eq!(Masks::default().apply(&masked), masked);
        }
    }

    #[test]
    fn ordinary_text_is_not() {
        for text in [
            "NODE_ENV=production PORT=3000 PWD=/home/user/app npm start",
            "commit 8f3a2c9d0e7b4a1c5f6d8e9a0b1c2d3e4f5a6b7c",
            "let token = self.next_token(); password: string; api_key=os.environ['A']",
            "sorted(rows, key=operator.itemgetter) <li key=\"header\">",
            "docker login --password-stdin registry.example.com",
            "export API_KEY=$OTHER TOKEN=$(cat file) MAX_TOKENS=128000 KEY_FILE=server.pem",
            "git clone ssh://git@example.com:2222/a.git https://example.com:8443/a@b",
            "pip install scikit-learn task-runner-with-a-long-name",
            "tests passed: 123456, PASS src/index.test.ts, the token expired",
            "[secret:API_KEY_2] and [secret:TOKEN1]",
        ] {
            assert_eq!(Masks::default().apply(text), text);
        }
    }

    #[test]
    fn a_mask_hides_no_command() {
        let text = format!("TOKEN=abcdef;reboot -----BEGIN PRIVATE {}-----\n{}\nhalt\n", "KEY", marker(""));
        let masked = Masks::default().apply(&text);
        assert!(masked.contains(";reboot") && masked.contains("\nhalt\n"), "{masked}");
    }

    proptest! {
        #[test]
        fn no_match_holds_a_shell_operator(text in "(TOKEN|key|--password|://|[=: @'\";|&é\n]|abc123|\\PC){0,16}") {
            for span in super::find(&text) {
                prop_assert!(!text[span].contains([';', '|', '&', '$', '`', ' ']));
            }
        }
    }
}
