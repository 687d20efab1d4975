use leptos::{prelude::*, server_fn::ServerFn};

use super::Settings;
use crate::{error::Error, ui::*};

const FORM: &str = "set-webhook";

#[server(prefix = "/fn", endpoint = "set_webhook")]
async fn set_webhook(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        if fields.text("intent") == "test" {
            control.webhooks.test_webhook(&actor).await?;
            return Ok(Done::saying("The webhook took a test message."));
        }
        let secret = control
            .webhooks
            .set_webhook(&actor, fields.filled("url").as_deref(), fields.seen()?.as_ref())
            .await?;
        let message = secret.is_none().then(|| "There is no webhook now.".to_owned());
        Ok(Done { message, value: secret, ..Done::saved(&control.webhooks.webhook_url(&actor).await?) })
    })
    .await
}

pub(super) fn card(org: ReadSignal<Settings>) -> AnyView {
    let secret = RwSignal::new(has_flash(FORM).and_then(|flash| flash.ok()?.value));
    let on_done =
        Callback::new(move |done: Done| done.value.into_iter().for_each(|value| secret.set(Some(value))));
    let unavailable = org.read().only_for(pols_api::Role::Admin);
    let untestable = Signal::derive(move || {
        unavailable.or(org.read().webhook.is_none().then_some("Save an address first."))
    });
    let fields = move |url: Option<String>| {
        view! {
            <fieldset class="grid gap-4 border-t p-4" disabled=unavailable.is_some()>
                <Field label="Address" name="url" value=url.unwrap_or_default() placeholder="https://example.com/hooks/pols" hint="Saving makes a new signing secret. Leave it empty for no webhook." mono=true />
                <FormError />
            </fieldset>
        }
        .into_any()
    };
    let footer = view! {
        <div class="row flex-row-reverse gap-x-2 rounded-b-lg bg-subtle">
            <Button kind=Kind::Primary submit=true label="Save the webhook" unavailable>"Save"</Button>
            <Button intent="test" unavailable=untestable>"Send a test"</Button>
        </div>
    };
    let stored = move || org.read().webhook.clone();
    view! {
        <Card title="Webhook" about="Tells your own server when an agent asks or ends, and when a call waits. It is signed as Standard Webhooks asks.">
            {shown_once(secret, "Copy the signing secret now. It is not shown again.", "Signing secret")}
            {settings_form((SetWebhook::PATH, FORM), stored, fields, footer.into_any(), Some(on_done))}
        </Card>
    }
    .into_any()
}
