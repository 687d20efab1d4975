//! Links that open parts of a sandbox to people outside the console.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Audience, Change, Link, LinkScope, SCREENS_ARE_UNFILTERED};

use super::Shown;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    boot::use_now, browser, error::Error, live::use_live, pages::lifecycle, shared_view::scope_names, ui::*,
};

pub(super) const DIALOG: &str = "share";
const FORM: &str = "share-form";
const PORT: &str = "port-";

#[server(prefix = "/fn", endpoint = "create_link")]
async fn create_link(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::CreateLink {
            scopes: LinkScope::ALL.iter().copied().filter(|scope| fields.is_on(scope.as_str())).collect(),
            ports: fields.is_on(LinkScope::Ports.as_str()).then(|| picked_ports(&fields)),
            control: fields.is_on("control"),
            expires_in_seconds: Some(fields.parse("expiry", "a number of seconds")?),
            audience: if fields.filled("audience").is_some() {
                fields.parse("audience", "anyone or org")?
            } else {
                Audience::Anyone
            },
            password: Some(fields.text("password"))
                .filter(|text| !text.is_empty())
                .map(|text| pols_api::Hidden(text.into())),
        };
        let link = control.links.create_link(&actor, fields.text("sandbox"), request).await?;
        Ok(Done { value: link.url, ..Done::default() })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "revoke_link")]
async fn revoke_link(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.links.revoke_link(&actor, &fields.parse("link", "the id of a link")?).await?;
        Ok(Done::saying("Revoked the link."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_link_ports")]
async fn set_link_ports(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::UpdateLink { ports: picked_ports(&fields) };
        control.links.update_link(&actor, &fields.parse("link", "the id of a link")?, request).await?;
        Ok(Done::saying("Saved the link's ports."))
    })
    .await
}

#[cfg(feature = "ssr")]
fn picked_ports(fields: &Fields) -> Vec<u16> {
    fields.ticked(PORT).filter_map(|port| port.parse().ok()).collect()
}

/// A checkbox for each port that is published or was `picked`. A new link has them all ticked.
fn port_fields(shown: Shown, picked: Option<Vec<u16>>) -> AnyView {
    let picked = StoredValue::new(picked);
    let ports = move || {
        let published: Vec<_> = shown.summary.read().ports.iter().map(|port| port.port).collect();
        published
            .into_iter()
            .chain(picked.get_value().into_iter().flatten())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let item = move |port: u16| {
        let checked = picked.read_value().as_ref().is_none_or(|picked| picked.contains(&port));
        check_item(format!("{PORT}{port}"), format!("Port {port}"), String::new(), checked)
    };
    view! {
        <fieldset class="field">
            <legend>"Apps that they may use"</legend>
            <div class="grid grid-cols-3"><For each=ports key=|port| *port children=item /></div>
            <p>{move || match ports().is_empty() {
                true => "No port is published. One that is published later stays closed to this link.",
                false => "They can do all that the app allows, even with a view-only link.",
            }}</p>
        </fieldset>
    }
    .into_any()
}

pub(super) fn share_dialog(shown: Shown) -> AnyView {
    let url = RwSignal::new(dialog_value(DIALOG));
    let made = Callback::new(move |done: Done| {
        url.set(done.value);
        request_animation_frame(|| _ = browser::find("#share .copy-field button").map(|copy| copy.focus()));
    });
    let access = vec![
        Choice::new("false", "View only", "They watch. The server drops their input."),
        Choice::new("true", "Control", "They type, click and change files."),
    ];
    let lifetimes = options(&[
        ("900", "15 minutes"),
        ("3600", "1 hour"),
        ("28800", "8 hours"),
        ("86400", "1 day"),
        ("604800", "7 days"),
        ("2592000", "30 days"),
    ]);
    let audiences = options(&[("anyone", "Anyone with the link"), ("org", "Members of this org")]);
    let scopes = LinkScope::ALL.iter().map(|&scope| {
        view! { <Checkbox label=scope_names(scope).0 name=scope.as_str() checked=scope == LinkScope::Desktop /> }
    });
    let result = move || {
        url.get().map(|text| {
            view! {
                <div class="dialog-body">
                    <p class="text-muted">"The link works until it expires. You can copy it again or revoke it under Details on the Live tab."</p>
                    <CopyField label="New link" text />
                </div>
                <div class="dialog-actions"><Button closes=DIALOG>"Done"</Button></div>
            }
        })
    };
    view! {
        <Dialog id=DIALOG title=Signal::derive(move || format!("Share {}", shown.name())) open=has_flash(FORM).is_some() on:close=move |_: web_sys::Event| url.set(None)>
            {result}
            // Without scripts nothing could bring the form back, so it stays.
            <div class=move || url.read().is_some().then_some("hidden noscript:block")>
                <Form action=CreateLink::PATH name=FORM on_done=made>
                    <div class="group/share dialog-body">
                        <fieldset class="field">
                            <legend>"What it opens"</legend>
                            <div class="grid grid-cols-3">{scopes.collect_view()}</div>
                            <p class="hidden group-has-[:is([name=desktop],[name=terminal]):checked]/share:block">{SCREENS_ARE_UNFILTERED}</p>
                            <p class="hidden group-has-[[name=changes]:checked]/share:block">"Changes also shows what the home's files held at earlier checkpoints."</p>
                        </fieldset>
                        <div class="hidden group-has-[[name=ports]:checked]/share:block">{port_fields(shown, None)}</div>
                        {hidden("sandbox", shown.id())}
                        <Choices label="Access" name="control" choices=access value="false" />
                        <div class="hidden group-has-[[name=control][value=true]:checked]/share:block">
                            <Notice tone=Tone::Warn>"Control is as good as a shell. Whoever has it can read this sandbox's secrets."</Notice>
                        </div>
                        <div class="grid gap-4 sm:grid-cols-2">
                            <Select label="Who can open it" name="audience" options=audiences value="anyone" />
                            <Select label="Expires after" name="expiry" options=lifetimes value="3600" />
                        </div>
                        <Field label="Password" name="password" kind="password" autocomplete="new-password" hint="Optional. At least 8 characters." />
                        <FormError />
                    </div>
                    <div class="dialog-actions">
                        <Button closes=DIALOG>"Cancel"</Button>
                        <Button kind=Kind::Primary submit=true>"Create link"</Button>
                    </div>
                </Form>
            </div>
        </Dialog>
    }
    .into_any()
}

pub(super) fn card(shown: Shown) -> AnyView {
    let (now, live) = (use_now(), use_live());
    // Nothing happens on the server when a link expires, so it announces nothing.
    Effect::new(move || {
        let now = now.get();
        if let Some(live) =
            live.filter(|_| shown.detail.read_untracked().live.links.iter().any(|link| link.expires_at < now))
        {
            live.announce(&Change::Sandbox { id: shown.id() });
        }
    });
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let action = view! { <Button icon="icon-[plus]" opens=DIALOG unavailable>"New link"</Button> };
    view! {
        <Card title="Shared links" about="Let someone watch or take over, without the rest of the console." action=action.into_any()>
            <ul>{each(shown.detail, |detail| &detail.live.links, |link| format!("{} {:?}", link.id, link.ports), move |link| row(shown, link, unavailable))}</ul>
            <p class="row text-muted" hidden=move || !shown.detail.read().live.links.is_empty()>"No links are live."</p>
        </Card>
    }
    .into_any()
}

fn row(shown: Shown, link: &Link, unavailable: Signal<Option<&'static str>>) -> AnyView {
    let Link { id, control, url, created_by, expires_at, scopes, ports, audience, has_password, .. } =
        link.clone();
    let name =
        |&scope: &LinkScope| match (scope, ports.iter().map(u16::to_string).collect::<Vec<_>>().join(", ")) {
            (LinkScope::Ports, none) if none.is_empty() => "Ports (none)".to_owned(),
            (LinkScope::Ports, picked) => format!("Ports ({picked})"),
            _ => scope_names(scope).0.to_owned(),
        };
    let parts: Vec<_> = scopes.iter().map(name).collect();
    let pick_ports = scopes.contains(&LinkScope::Ports).then(|| {
        let link = hidden("link", &id);
        view! {
            <ActionDialog id=format!("ports-{id}") text="Pick ports" title="The ports that this link opens" action=SetLinkPorts::PATH confirm="Save ports" unavailable>
                {link}
                {port_fields(shown, Some(ports))}
            </ActionDialog>
        }
    });
    let terms = [(audience == Audience::Org, " · members only"), (has_password, " · password")];
    let terms: String = terms.into_iter().filter_map(|(holds, words)| holds.then_some(words)).collect();
    let (tone, symbol, access, kind) = if control {
        (Tone::Warn, "icon-[mouse-pointer-2]", "Control", "control")
    } else {
        (Tone::Neutral, "icon-[eye]", "View only", "view-only")
    };
    let (dialog, title) =
        (format!("revoke-{id}"), format!("Revoke the {kind} link that {} made?", created_by.name));
    let opens = dialog.clone();
    view! {
        <li class="row">
            <span class="flex w-22"><Badge tone icon=symbol>{access}</Badge></span>
            <p class="min-w-0 flex-1 text-xs wrap-anywhere text-muted @2xl:w-56 @2xl:flex-none">
                <span class="block text-ink">{parts.join(", ") + &terms}</span>
                "Expires " {relative_time(expires_at)} " · " {created_by.name}
            </p>
            <div class="flex-1 @max-2xl:order-last @max-2xl:basis-full">
                {url.map(|text| view! { <CopyField label="Link" text /> })}
            </div>
            {pick_ports}
            <Button opens unavailable>"Revoke"</Button>
            <FormDialog id=dialog title action=RevokeLink::PATH confirm="Revoke link" kind=Kind::Danger>
                {hidden("link", id)}
                <p>"Whoever has it open is disconnected at once, and it never works again."</p>
            </FormDialog>
        </li>
    }
    .into_any()
}
