//! A request as the policy judges it, and as a person is shown it.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use pols_api::{ExecRequest, LinkScope, tool_names::Names};
use pols_masking::{Credential, Masks};
use pols_store::sandboxes::Variables;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Actor, Error, Result,
    authz::{
        operations::{Operation, Scope},
        policy::rules::Subject,
    },
};

/// A longer command is judged on a thread of its own, so that no other request waits for it.
const JUDGED_AT_ONCE_BYTES: usize = 2 << 10;

/// Indenting can make a larger body a hundred times its size.
const INDENTED_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Call {
    /// Its method, path and query.
    pub(super) request: String,
    /// `None` when it is not known whole, and so cannot be approved.
    pub(super) body: Option<Bytes>,
    pub(super) command: Option<Arc<JudgedCommand>>,
    /// It is judged as each of these.
    pub(super) tools: Vec<Names>,
    /// What else it amounts to, and is judged as: the deletion that a limit leads to, or what a link opens.
    pub(super) effects: Vec<Operation>,
    /// What it acts on, in words, where the request has only an id.
    pub(super) object: String,
    pub(super) is_approved: AtomicBool,
    pub(super) has_acted: AtomicBool,
}

/// A command and what the policy says of it, which is found once for each call.
pub(super) struct JudgedCommand {
    pub operation: Operation,
    pub words: Arc<[String]>,
    pub variables: Variables,
    pub restriction: Option<super::Restriction>,
}

/// Leaves out the body, which may hold a secret.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.request)
    }
}

impl Actor {
    /// Whether a rule could park its calls, for which their bodies must be known.
    pub fn can_be_asked(&self) -> bool {
        self.policy().is_some_and(|policy| policy.org.can_ask() || policy.key.can_ask())
    }

    /// This actor, making this request.
    pub fn with_request(&self, request: String, body: Option<Bytes>) -> Self {
        self.with_call(Call { request, body, ..Call::default() })
    }

    /// A command's arguments may have come over a socket, after the request.
    pub(crate) async fn running(&self, operation: Operation, command: &ExecRequest) -> Result<Self> {
        let body = self.can_be_asked().then(|| serde_json::to_vec(command).ok()).flatten().map(Bytes::from);
        let command =
            Some(self.judge(operation, command.command.as_slice().into(), command.env.clone()).await?);
        Ok(self.with_call(Call { request: self.call.request.clone(), body, command, ..Call::default() }))
    }

    /// This actor, making the call that `earlier` is making. A command is judged again only if the rules have changed.
    pub(crate) async fn continuing(self, earlier: &Self) -> Result<Self> {
        let same_rules = match (self.policy(), earlier.policy()) {
            (Some(now), Some(before)) => {
                Arc::ptr_eq(&now.org, &before.org) && Arc::ptr_eq(&now.key, &before.key)
            }
            (now, before) => now.is_none() && before.is_none(),
        };
        match earlier.call.command.as_ref().filter(|_| !same_rules) {
            Some(command) => {
                let command = Some(
                    self.judge(command.operation, command.words.clone(), command.variables.clone()).await?,
                );
                Ok(self.with_call(Call { command, ..earlier.same_request() }))
            }
            None => Ok(Self { call: earlier.call.clone(), ..self }),
        }
    }

    async fn judge(
        &self,
        operation: Operation,
        words: Arc<[String]>,
        variables: Variables,
    ) -> Result<Arc<JudgedCommand>> {
        let is_long = words.iter().map(|word| word.len() + 1).sum::<usize>() > JUDGED_AT_ONCE_BYTES;
        let policy = self.policy().cloned();
        let judge = move || {
            let subject = Subject { operation, tools: &[], command: Some(&words) };
            let restriction = policy.and_then(|policy| policy.restriction(&subject));
            Arc::new(JudgedCommand { operation, words, variables, restriction })
        };
        if is_long { tokio::task::spawn_blocking(judge).await.map_err(Error::internal) } else { Ok(judge()) }
    }

    pub(crate) fn with_tools(&self, tools: impl IntoIterator<Item = Names>) -> Self {
        let tools = BTreeSet::from_iter(tools).into_iter().collect();
        self.with_call(Call { tools, ..self.same_request() })
    }

    pub(crate) fn amounting_to(&self, effects: impl IntoIterator<Item = Operation>) -> Self {
        self.with_call(Call { effects: effects.into_iter().collect(), ..self.same_request() })
    }

    /// Names what the call acts on, for whoever is asked to approve it. The approval then holds for that alone.
    pub(crate) fn with_object(&self, object: impl Into<String>) -> Self {
        self.with_call(Call { object: object.into(), ..self.same_request() })
    }

    fn same_request(&self) -> Call {
        let Call { request, body, effects, object, is_approved, .. } = &*self.call;
        Call {
            request: request.clone(),
            body: body.clone(),
            effects: effects.clone(),
            object: object.clone(),
            is_approved: is_approved.load(Ordering::Relaxed).into(),
            ..Call::default()
        }
    }

    /// A link's holder has no policy, so making one is judged as all that it opens.
    pub(crate) fn sharing(&self, scopes: &[LinkScope], control: bool) -> Self {
        self.amounting_to(
            Operation::ALL.iter().copied().filter(|operation| operation.is_opened_by(scopes, control)),
        )
    }

    /// For the use of a ticket or the resumption of a command, whose start was approved if it had to be.
    pub(crate) fn approved(&self) -> Self {
        self.with_call(Call {
            is_approved: true.into(),
            command: self.call.command.clone(),
            ..Call::default()
        })
    }

    fn with_call(&self, call: Call) -> Self {
        Self { call: Arc::new(call), ..self.clone() }
    }
}

/// All of `body` but passwords and vault values.
pub(super) fn shown(operation: Operation, body: &[u8], masks: &Masks) -> String {
    let is_vault = operation.row().scope == Scope::Vault;
    let json = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .ok()
        .filter(|_| operation != Operation::WriteFile);
    match (json, str::from_utf8(body)) {
        (Some(Value::Object(mut fields)), _) => {
            fields.retain(|_, value| !value.is_null());
            let variables: Option<Variables> =
                fields.get("env").and_then(|env| serde_json::from_value(env.clone()).ok());
            let own = Masks::new(Credential::among(&variables.unwrap_or_default()));
            for (name, value) in &mut fields {
                mask_strings(value, &own);
                match (name.as_str(), value) {
                    ("values", Value::Object(values)) => {
                        values.values_mut().for_each(|value| *value = "(hidden)".into())
                    }
                    ("password" | "value" | "values", value) => *value = "(hidden)".into(),
                    (_, value) => mask_strings(value, masks),
                }
            }
            let json = Value::Object(fields);
            if body.len() <= INDENTED_BYTES { format!("{json:#}") } else { json.to_string() }
        }
        (_, Ok(text)) if !is_vault || text.is_empty() => masks.apply(text),
        _ if is_vault => format!("{} bytes, hidden", body.len()),
        _ => format!(
            "{} bytes that are not text, with SHA-256 {}",
            body.len(),
            hex::encode(Sha256::digest(body))
        ),
    }
}

/// Before they are encoded, which would change a value that holds a quote.
fn mask_strings(value: &mut Value, masks: &Masks) {
    match value {
        Value::String(text) => *text = masks.apply(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(item, masks)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_strings(field, masks)),
        _ => {}
    }
}

/// Spells out what could make text look other than it is.
pub(super) fn visible(text: &str) -> String {
    let hides = |c: char| {
        (c.is_control() && !"\n\t".contains(c))
            || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    text.chars().fold(String::new(), |mut shown, c| {
        if hides(c) {
            shown.extend(c.escape_unicode())
        } else {
            shown.push(c)
        }
        shown
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unmasked(operation: Operation, body: &str) -> String {
        shown(operation, body.as_bytes(), &Masks::default())
    }

    #[test]
    fn a_calls_own_credentials_are_masked_and_its_settings_are_not() {
        let body =
            r#"{"command":["echo","hunter22"],"env":{"DB_PASSWORD":"hunter22","NODE_ENV":"production"}}"#;
        let shown = unmasked(Operation::Exec, body);
        assert!(!shown.contains("hunter22") && shown.contains("production"), "{shown}");
    }

    #[test]
    fn a_vault_value_is_never_shown_however_it_is_sent() {
        for body in [
            r#"{"value":"marker"}"#,
            r#"{"values":{"A":"marker"}}"#,
            "\u{feff}{\"value\":\"marker\"}",
            "marker",
        ] {
            assert!(!unmasked(Operation::SetOwnSecret, body).contains("marker"), "{body}");
        }
        assert!(!unmasked(Operation::ShareView, "\u{feff}{\"password\":\"marker\"}").contains("marker"));
        assert_eq!(unmasked(Operation::WriteFile, r#"{"value":"marker"}"#), r#"{"value":"marker"}"#);
        let masks = Masks::of(&[("KEY", r#"mark"er"#)]);
        assert!(shown(Operation::Exec, br#"{"command":["a mark\"er"]}"#, &masks).contains("a [secret:KEY]"));
    }

    #[test]
    fn a_large_body_is_shown_at_its_own_size() {
        let body =
            format!("{{\"a\":{}{}0{}}}", "[".repeat(100), "0,".repeat(INDENTED_BYTES), "]".repeat(100));
        assert_eq!(unmasked(Operation::DeleteSandbox, &body), body);
    }

    #[test]
    fn text_cannot_reverse_or_hide_itself() {
        assert_eq!(visible("rm \u{202e}fr-\r\né"), "rm \\u{202e}fr-\\u{d}\né");
    }
}
