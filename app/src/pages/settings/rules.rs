use leptos::{prelude::*, server_fn::ServerFn};

use super::Settings;
use crate::{error::Error, format, ui::*};

pub const RULES_PLACEHOLDER: &str = "allow command git *\nask class destructive\ndeny tool sandbox_fork";
pub const RULES_HINT: &str = "One to a line: allow, ask or deny; then a class (read, write, execute, destructive), an MCP tool \
    or a command, as in \"ask class destructive\", \"deny tool sandbox_fork\" or \"allow command git *\". The first that fits \
    decides, and # starts a comment. Command patterns are a guard rail, not a boundary.";

#[server(prefix = "/fn", endpoint = "set_org_rules")]
async fn set_org_rules(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let wait = fields.parse("wait", "a number of seconds")?;
        let rules = control
            .policies
            .set_org_rules(&actor, fields.text("rules"), wait, fields.seen()?.as_ref())
            .await?;
        Ok(Done::saved(&(rules, wait)))
    })
    .await
}

pub(super) fn card(data: ReadSignal<Settings>) -> AnyView {
    let unavailable = data.read().only_for(pols_api::Role::Admin);
    let stored = move || data.with(|data| (data.policy.org_rules.clone(), data.policy.approval_seconds));
    let fields = move |(rules, wait): (String, u32)| {
        let waits = std::collections::BTreeSet::from([60, 600, 3600, 8 * 3600, 24 * 3600, wait]);
        let waits = waits
            .into_iter()
            .map(|seconds| (seconds.to_string(), format::duration(seconds.into())))
            .collect();
        view! {
            <fieldset class="grid gap-4 border-t p-4" disabled=unavailable.is_some()>
                <TextArea label="Rules" name="rules" value=rules placeholder=RULES_PLACEHOLDER hint=RULES_HINT />
                <div class="max-w-64"><Select label="A call waits for approval" name="wait" options=waits value=wait.to_string() hint="After that it is denied." /></div>
                <FormError />
            </fieldset>
        }
        .into_any()
    };
    let footer = view! {
        <div class="row justify-end rounded-b-lg bg-subtle">
            <Button kind=Kind::Primary submit=true label="Save the tool policy" unavailable>"Save"</Button>
        </div>
    };
    view! {
        <Card title="Tool policy" about="Binds every API key here, over MCP, REST and the CLI alike. A key can have stricter rules of its own.">
            {settings_form((SetOrgRules::PATH, "org-rules"), stored, fields, footer.into_any(), None)}
        </Card>
    }
    .into_any()
}
