use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{RecordingSettings, Role};

use super::Settings;
use crate::{error::Error, format, ui::*};

#[server(prefix = "/fn", endpoint = "set_recording")]
async fn set_recording(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let settings = RecordingSettings {
            enabled: fields.is_on("enabled"),
            max_days: fields.parse("days", "a whole number")?,
            max_bytes: fields.parse::<u64>("size", "a whole number of MiB")?.saturating_mul(1 << 20),
        };
        control.recordings.set_recording(&actor, settings, fields.seen()?.as_ref()).await?;
        Ok(Done::saved(&settings))
    })
    .await
}

pub(super) fn card(org: ReadSignal<Settings>) -> AnyView {
    let unavailable = org.read().only_for(Role::Admin);
    let fields = move |RecordingSettings { enabled, max_days, max_bytes }| {
        view! {
            <fieldset class="grid gap-4 border-t p-4 sm:grid-cols-2 *:[.notice,label]:col-span-full" disabled=unavailable.is_some()>
                <Checkbox label="Record desktops and terminals" name="enabled" checked=enabled />
                <Field label="Keep for days" name="days" kind="number" value=max_days.to_string() required=true />
                <Field label="Keep at most MiB" name="size" kind="number" value=(max_bytes >> 20).to_string() required=true />
                <FormError />
            </fieldset>
        }
        .into_any()
    };
    let footer = view! {
        <div class="row justify-between rounded-b-lg bg-subtle">
            <p class="text-muted">{move || format!("{} recorded", format::bytes(org.read().recording.used_bytes))}</p>
            <Button kind=Kind::Primary submit=true label="Save the recording settings" unavailable>"Save"</Button>
        </div>
    };
    view! {
        <Card title="Recording" about="Desktops and terminals are recorded for replay. Past either limit, the oldest recordings are dropped.">
            {settings_form((SetRecording::PATH, "set-recording"), move || org.read().recording.settings, fields, footer.into_any(), None)}
        </Card>
    }
    .into_any()
}
