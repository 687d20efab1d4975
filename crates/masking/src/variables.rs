//! Tells a variable that holds a credential from an ordinary setting.

use crate::patterns;

/// Words of a name. A longer word that ends in one of the first few counts too, as in PGPASSWORD.
const SECRET_SUFFIXES: [&str; 6] = ["password", "passwd", "secret", "token", "apikey", "passphrase"];
const SECRET_WORDS: [&str; 14] = [
    "key",
    "keys",
    "pass",
    "pw",
    "pwd",
    "pat",
    "auth",
    "authorization",
    "credential",
    "credentials",
    "cookie",
    "salt",
    "dsn",
    "webhook",
];
/// As its last word, these make a name be about a credential rather than hold one.
const DESCRIBING_WORDS: [&str; 31] = [
    "file",
    "path",
    "dir",
    "sock",
    "socket",
    "host",
    "port",
    "url",
    "uri",
    "endpoint",
    "domain",
    "name",
    "user",
    "username",
    "type",
    "mode",
    "method",
    "provider",
    "driver",
    "backend",
    "algorithm",
    "header",
    "prefix",
    "size",
    "length",
    "limit",
    "count",
    "ttl",
    "timeout",
    "expiry",
    "enabled",
];
/// Their values look random, and are not secret.
const IDENTIFYING_WORDS: [&str; 9] =
    ["id", "uuid", "sha", "sha256", "commit", "hash", "digest", "revision", "version"];
const COMMON_VALUES: [&str; 24] = [
    "production",
    "development",
    "staging",
    "testing",
    "preview",
    "localhost",
    "127.0.0.1",
    "0.0.0.0",
    "default",
    "enabled",
    "disabled",
    "required",
    "optional",
    "warning",
    "verbose",
    "postgres",
    "postgresql",
    "sqlite",
    "database",
    "public",
    "private",
    "string",
    "undefined",
    "noninteractive",
];
const COMMON_FOLDERS: [&str; 13] = [
    "/home/", "/usr/", "/var/", "/tmp/", "/etc/", "/opt/", "/mnt/", "/srv/", "/run/", "/root/", "./", "../",
    "~/",
];
const SHORTEST_RANDOM_BYTES: usize = 20;

/// The lowercase words of `API_KEY`, `api-key` or `apiKey`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, next) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if previous.is_ascii_lowercase() && next.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if next.is_ascii_alphanumeric() { next.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let is_secret = |word: &String| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
        SECRET_WORDS.contains(&word) || SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
    };
    words.iter().any(is_secret) && words.last().is_some_and(|last| !DESCRIBING_WORDS.contains(&last.as_str()))
}

pub(crate) fn is_common_value(value: &str) -> bool {
    COMMON_VALUES.iter().any(|common| common.eq_ignore_ascii_case(value))
        || (COMMON_FOLDERS.iter().any(|folder| value.starts_with(folder)) && !value.contains('\n'))
}

/// Letters and digits in no order, as keys have and words, paths and versions do not.
pub(crate) fn looks_random(value: &str) -> bool {
    const LEAST_CHANGES: usize = 5;
    let is_token = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.".contains(&byte));
    let changes = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric) && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    };
    is_token
        && value.len() >= SHORTEST_RANDOM_BYTES
        && value.as_bytes().windows(2).filter(changes).count() >= LEAST_CHANGES
}

/// All of `value` if it is a credential. Otherwise any that it holds, such as the password of a URL.
pub(crate) fn secret_parts<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let identifies = words(name).last().is_some_and(|last| IDENTIFYING_WORDS.contains(&last.as_str()));
    // Whoever has a webhook's address can post to it.
    let is_secret = is_secret_name(name) || words(name).ends_with(&["webhook".to_owned(), "url".to_owned()]);
    if !is_common_value(value) && (is_secret || (looks_random(value) && !identifies)) {
        return vec![value];
    }
    let found = patterns::find(value).into_iter().map(|span| &value[span]);
    let password = url_password(value);
    found.filter(|part| Some(*part) != password).chain(password).collect()
}

/// People leave any character in it unescaped, which the patterns for free text must not match.
fn url_password(value: &str) -> Option<&str> {
    let (user, password) = value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?;
    let is_port_and_path = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (!user.contains('/') && !is_port_and_path).then_some(password)
}

/// Whether a vault entry is so plainly a setting that masking it would only hide ordinary text.
pub(crate) fn is_plain_setting(name: &str, value: &str) -> bool {
    is_common_value(value) && (!is_secret_name(name) || value.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_a_credential_by_its_name_or_its_value() {
        for (name, value, secret) in [
            ("OPENAI_API_KEY", "anything at all", "anything at all"),
            ("PGPASSWORD", "hunter22", "hunter22"),
            ("SECRET_KEY_BASE", "hunter22", "hunter22"),
            ("npm_config_authToken", "hunter22", "hunter22"),
            ("DB_PASS2", "123456", "123456"),
            ("MAILER", "a8F3k2L9q0Zx7Vb4Nm1c5R", "a8F3k2L9q0Zx7Vb4Nm1c5R"),
            ("DATABASE_URL", "postgres://app:hunter22@db/shop", "hunter22"),
            ("DATABASE_URL", "postgres://app:Xk9$m(Q@2;v/L@db/shop", "Xk9$m(Q@2;v/L"),
            ("CHAT_WEBHOOK_URL", "https://example.com/hook/abc", "https://example.com/hook/abc"),
            ("X", "sk-proj-abcdefghijklmnopqrstuvwx", "sk-proj-abcdefghijklmnopqrstuvwx"),
        ] {
            assert_eq!(secret_parts(name, value), [secret], "{name}");
        }
    }

    #[test]
    fn an_ordinary_setting_is_not() {
        for (name, value) in [
            ("NODE_ENV", "production"),
            ("PORT", "3000"),
            ("PWD", "/home/user/app"),
            ("SSH_AUTH_SOCK", "/agent.sock"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/user/key.json"),
            ("GIT_AUTHOR_NAME", "Build Robot"),
            ("MAX_TOKENS", "128000"),
            ("KEYBOARD", "german"),
            ("AUTH_URL", "https://login.example.com/authorize"),
            ("GIT_COMMIT", "8f3a2c9d0e7b4a1c5f6d8e9a0b1c2d3e4f5a6b7c"),
            ("MODEL", "claude-sonnet-4-5-20250929"),
            ("DATABASE_URL", "postgres://db:5432/shop"),
            ("REGISTRY", "https://example.com:8443/package@latest"),
        ] {
            assert_eq!(secret_parts(name, value), [""; 0], "{name}");
        }
    }

    #[test]
    fn a_vault_entry_is_masked_unless_it_is_plainly_a_setting() {
        assert!(is_plain_setting("NODE_ENV", "production") && is_plain_setting("DATA", "/home/user/data"));
        assert!(!is_plain_setting("DB_PASSWORD", "postgres") && !is_plain_setting("GREETING", "open sesame"));
    }
}
