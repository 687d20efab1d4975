//! The visitor's API keys, on their account's page and among the org's settings.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{ApiKey, KeyScope};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    boot::use_now,
    error::Error,
    format,
    pages::settings::{RULES_HINT, RULES_PLACEHOLDER},
    ui::*,
};

const DIALOG: &str = "new-key";
const SCOPE: &str = "scope-";

#[server(prefix = "/fn", endpoint = "create_key")]
async fn create_key(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let unknown = |error| pols_control::Error::invalid(format!("That is not a scope: {error}."));
        let mut scopes: Vec<KeyScope> =
            fields.ticked(SCOPE).map(str::parse).collect::<Result<_, _>>().map_err(unknown)?;
        scopes.extend((fields.text("access") == "manage").then_some(KeyScope::Manage));
        let request = pols_api::CreateKey {
            name: fields.text("name").to_owned(),
            scopes: Some(scopes).filter(|scopes| !scopes.is_empty()),
            read_only: fields.text("access") == "read",
            rules: if fields.text("access") == "ask" {
                pols_api::ASK_BEFORE_DESTRUCTIVE.to_owned()
            } else {
                String::new()
            },
            expires_in_seconds: fields.optional("expiry", "a number of seconds")?,
        };
        let made = control.keys.create_key(&actor, request).await?;
        Ok(Done { stored: Some(made.key.id.to_string()), ..Done::with_value(made.secret) })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "revoke_key")]
async fn revoke_key(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.keys.revoke_key(&actor, &fields.parse("key", "the id of a key")?).await?;
        Ok(Done::saying("Revoked the key."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_key_rules")]
async fn set_key_rules(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control
            .policies
            .set_key_rules(
                &actor,
                &fields.parse("key", "the id of a key")?,
                fields.text("rules"),
                fields.seen()?.as_ref(),
            )
            .await?;
        Ok(Done::saying("Saved the key's rules."))
    })
    .await
}

pub(super) fn card<D: Send + Sync + 'static>(data: ReadSignal<D>, keys: fn(&D) -> &[ApiKey]) -> AnyView {
    let (secret, made) = (RwSignal::new(dialog_value(DIALOG)), StoredValue::new(None::<String>));
    let keys = Memo::new(move |_| keys(&data.read()).to_vec());
    // The new key's secret goes when the key does.
    Effect::new(move |was_listed: Option<bool>| {
        let is_listed = keys.read().iter().any(|key| made.read_value().as_deref() == Some(key.id.as_str()));
        if was_listed == Some(true) && !is_listed {
            secret.set(None);
        }
        is_listed
    });
    let on_done = Callback::new(move |done: Done| {
        made.set_value(done.stored);
        secret.set(done.value);
    });
    let (listed, set_listed) = signal(keys.get_untracked());
    Effect::new(move || set_listed.set(keys.get()));
    let action =
        view! { <Button icon="icon-[plus]" opens=DIALOG palette="New API key">"New API key"</Button> };
    view! {
        <Card title="API keys" about="Your own. A key acts as you in this organization, and never with more rights." action=action.into_any()>
            {shown_once(secret, "Copy your new key now. It is not shown again.", "New API key")}
            <ul>{each(listed, Vec::as_slice, |key| format!("{} {}", key.id, key.rules), move |key| row(keys, key))}</ul>
            <p class="row text-muted" hidden=move || !keys.read().is_empty()>
                "You have no keys. Make one for each agent or script, so that you can revoke it alone."
            </p>
            {dialog(on_done)}
        </Card>
    }
    .into_any()
}

fn dialog(on_done: Callback<Done>) -> AnyView {
    let access = vec![
        Choice::new("all", "Read and write", "Does what your role may do."),
        Choice::new(
            "ask",
            "Ask before destructive",
            "Asks you before a call that stops, deletes or revokes. Commands and file writes run unasked.",
        ),
        Choice::new("read", "Read only", "Does only what a viewer may."),
        Choice::new("manage", "Administration", covers(KeyScope::Manage)),
    ];
    let lifetimes = options(&[
        ("", "Never"),
        ("86400", "In 1 day"),
        ("604800", "In 7 days"),
        ("2592000", "In 30 days"),
        ("7776000", "In 90 days"),
        ("31536000", "In 1 year"),
    ]);
    let scope = |scope: &KeyScope| {
        check_item(
            format!("{SCOPE}{scope}"),
            format::capitalized(scope.as_str()),
            covers(*scope).to_owned(),
            false,
        )
    };
    view! {
        <FormDialog id=DIALOG title="New API key" action=CreateKey::PATH confirm="Create key" on_done>
            <Field
                label="Name"
                name="name"
                placeholder="Nightly tests"
                hint="The timeline shows this name beside all that the key does."
                required=true
                autofocus=true
            />
            <Choices label="Access" name="access" choices=access value="all" />
            <Select label="Expires" name="expiry" options=lifetimes />
            <details class="disclosure" open=kept("name").is_some()>
                <summary>{icon("icon-[chevron-right]")} "Choose its scopes"</summary>
                <fieldset class="field mt-2" aria-label="Scopes">
                    {KeyScope::ALL.iter().filter(|scope| **scope != KeyScope::Manage).map(scope).collect_view()}
                    <p>"With none ticked it has all of them, unless it is for administration. Every key can list and read sandboxes. For finer limits, use its Rules button once it is made."</p>
                </fieldset>
            </details>
        </FormDialog>
    }
    .into_any()
}

fn covers(scope: KeyScope) -> &'static str {
    match scope {
        KeyScope::Sandboxes => "Create, fork, edit, pause, stop, resume, delete",
        KeyScope::Commands => "Exec, services, terminals, SSH, forwarding",
        KeyScope::Files => "Read and write files",
        KeyScope::Desktop => "Watch and use the desktop",
        KeyScope::Sharing => "Links and published ports",
        KeyScope::Storage => "Templates and volumes",
        KeyScope::Vault => "Set and attach secrets",
        KeyScope::Records => "Stats, usage, the timeline",
        KeyScope::Admin => "Members, quotas, images, redaction",
        KeyScope::Manage => {
            "For a script, never an agent. Manages members, keys, rules and the webhook, and no sandbox unless you choose scopes."
        }
    }
}

fn row(keys: Memo<Vec<ApiKey>>, key: &ApiKey) -> AnyView {
    let ApiKey { id, name, created_at, scopes, read_only, rules, expires_at, .. } = key.clone();
    let (this, now) = (id.clone(), use_now());
    let expired = move || expires_at.is_some_and(|at| at <= now.get());
    let last_use =
        move || match keys.read().iter().find(|key| key.id == this).and_then(|key| key.last_used_at) {
            Some(at) => view! { " · Last used " {relative_time(at)} }.into_any(),
            None => " · Never used".into_any(),
        };
    let words =
        |scopes: Vec<KeyScope>| scopes.into_iter().map(KeyScope::as_str).collect::<Vec<_>>().join(", ");
    let scopes = scopes.map_or_else(|| "All scopes".to_owned(), |scopes| format::capitalized(&words(scopes)));
    let detail = view! {
        {scopes} " · Made " {relative_time(created_at)} {last_use}
        {expires_at.map(|at| view! { {move || if expired() { " · Expired " } else { " · Expires " }} {relative_time(at)} })}
    };
    let asks = rules == pols_api::ASK_BEFORE_DESTRUCTIVE;
    let badges = view! {
        {read_only.then(|| view! { <Badge>"Read only"</Badge> })}
        {(!rules.is_empty()).then(|| view! { <Badge tone=Tone::Accent>{if asks { "Asks before destructive" } else { "Has rules" }}</Badge> })}
        {move || expired().then(|| view! { <Badge tone=Tone::Warn>"Expired"</Badge> })}
    };
    let (dialog, object, title) = (format!("revoke-{id}"), name.clone(), format!("Revoke {name}?"));
    let (rules_of, key) = (format!("Rules of {name}"), (hidden("key", &id), seen(&rules)));
    let rules = view! {
        <ActionDialog id=format!("rules-{id}") text="Rules" object=format!("of {name}") title=rules_of action=SetKeyRules::PATH confirm="Save rules">
            {key}
            <TextArea label="Rules" name="rules" value=rules placeholder=RULES_PLACEHOLDER hint=RULES_HINT />
        </ActionDialog>
    };
    view! {
        <Item symbol=icon("icon-[key-round]") title=name badges=badges.into_any() detail=detail.into_any()>
            {rules}
            <ActionDialog id=dialog text="Revoke" object title action=RevokeKey::PATH confirm="Revoke key" danger=true>
                {hidden("key", id)}
                <p>"Whatever uses this key is refused from now on, and the links that it made end."</p>
            </ActionDialog>
        </Item>
    }
    .into_any()
}
