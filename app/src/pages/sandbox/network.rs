//! What the sandbox may reach, and what it has tried.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Denial, EgressConnection, EgressEntry, EgressPolicy, EgressPreset, Verdict};

use super::Shown;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, pages::lifecycle, ui::*};

const DIALOG: &str = "egress-policy";

/// A preset is chosen by a field of its own name, such as `@npm`.
#[server(prefix = "/fn", endpoint = "set_egress")]
async fn set_egress(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let presets = fields.0.keys().map(String::as_str).filter(|name| name.starts_with('@'));
        let text = match fields.text("mode") {
            "list" => presets.chain([fields.text("hosts")]).collect::<Vec<_>>().join(" "),
            whole => whole.to_owned(),
        };
        if text.trim().is_empty() {
            return Err(pols_control::Error::invalid("The list is empty. Add a host or a preset."));
        }
        let policy = text.parse().map_err(|error| pols_control::Error::invalid(format!("{error}.")))?;
        control.egress.set_egress(&actor, fields.text("sandbox"), policy, fields.seen()?.as_ref()).await?;
        Ok(Done::saying("Saved the policy."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "allow_egress")]
async fn allow_egress(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.egress.allow_egress(&actor, fields.text("sandbox"), fields.text("entry")).await?;
        Ok(Done::saying(format!("Allowed {}.", fields.text("entry"))))
    })
    .await
}

pub(super) fn network(shown: Shown) -> AnyView {
    view! { <div class="grid grid-cols-1 gap-4">{policy(shown)} {connections(shown)}</div> }.into_any()
}

fn policy(shown: Shown) -> AnyView {
    let policy = Memo::new(move |_| shown.summary.read().sandbox.egress.clone());
    let ceiling = Memo::new(move |_| shown.detail.read().ceiling.clone());
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let change = view! { <Button opens=DIALOG palette="Change the network policy" unavailable>"Change policy"</Button> };
    let ceiling_fact = move || {
        let note = view! { <p class="mt-1.5 text-xs text-muted">"Set by the organization. No policy reaches more."</p> };
        Some(fact("Ceiling", (described(&ceiling.get()?), note)))
    };
    let ceiling_notice = move || {
        let text =
            format!("It must stay within the organization's ceiling: {}", ceiling.get()?).replace(',', ", ");
        Some(view! { <Notice>{text}</Notice> })
    };
    view! {
        <Card title="Network policy" about="Private networks and the host stay closed unless the operator opens them." action=change.into_any()>
            <dl class="facts">{fact("May reach", move || described(&policy.read()))} {ceiling_fact}</dl>
        </Card>
        <FormDialog id=DIALOG title="Network policy" action=SetEgress::PATH confirm="Save policy">
            {hidden("sandbox", shown.id())}
            {ceiling_notice}
            {keyed(move || policy.read().to_string(), move || policy_fields(policy.get_untracked()))}
            <p class="text-muted">"It applies at once, and closes the connections that it no longer allows."</p>
        </FormDialog>
    }
    .into_any()
}

fn described(policy: &EgressPolicy) -> AnyView {
    let chip = |entry: &EgressEntry| {
        let hosts = if let EgressEntry::Preset(preset) = entry { Some(hosts_of(*preset)) } else { None };
        view! { <li class="rounded border bg-subtle px-1.5 font-mono text-xs/5" title=hosts>{entry.to_string()}</li> }
    };
    match policy {
        EgressPolicy::Open => "The whole internet".into_any(),
        EgressPolicy::None => "Nothing".into_any(),
        EgressPolicy::List(entries) => {
            view! { <ul class="flex flex-wrap gap-1.5">{entries.iter().map(chip).collect_view()}</ul> }
                .into_any()
        }
    }
}

fn hosts_of(preset: EgressPreset) -> String {
    preset.hosts().collect::<Vec<_>>().join(", ")
}

fn policy_fields(policy: EgressPolicy) -> AnyView {
    let seen = seen(&policy);
    let (mode, entries) = match policy {
        EgressPolicy::Open => ("open", Vec::new()),
        EgressPolicy::None => ("none", Vec::new()),
        EgressPolicy::List(entries) => ("list", entries),
    };
    let choices = vec![
        Choice::new("open", "Open", "The whole internet."),
        Choice::new("none", "None", "No connection leaves it."),
        Choice::new("list", "List", "Only the hosts that you name."),
    ];
    let checkbox = |&preset: &EgressPreset| {
        let (name, text) = (format!("@{preset}"), format!("@{preset}"));
        let checked = kept(&name).map_or(entries.contains(&EgressEntry::Preset(preset)), |on| on == "true");
        view! {
            <label class="flex min-h-7 items-center gap-2 font-mono text-xs" title=hosts_of(preset)>
                <input type="checkbox" name=name value="true" checked=checked />
                {text}
            </label>
        }
    };
    let presets = EgressPreset::ALL.iter().map(checkbox).collect_view();
    let hosts = entries.iter().filter(|entry| matches!(entry, EgressEntry::Hosts(..)));
    let value = hosts.map(ToString::to_string).collect::<Vec<_>>().join("\n");
    view! {
        {seen}
        <Choices label="It may reach" name="mode" choices value=mode />
        <div class="grid gap-4 [form:not(:has([value=list]:checked))_&]:hidden">
            <TextArea
                label="Hosts"
                name="hosts"
                value
                placeholder="example.com"
                hint="One to a line: example.com, *.example.com or 203.0.113.0/24, each with an optional :PORT."
            />
            <fieldset class="field">
                <legend>"Presets"</legend>
                <div class="grid grid-cols-2 gap-x-4 sm:grid-cols-3">{presets}</div>
                <p>"@packages holds those from @apt to @rubygems, and @models those after it."</p>
            </fieldset>
        </div>
    }
    .into_any()
}

fn connections(shown: Shown) -> AnyView {
    const COLUMNS: &[(&str, &str)] = &[
        ("Destination", ""),
        ("Sent", "w-24 text-right @max-2xl:hidden"),
        ("Received", "w-24 text-right @max-2xl:hidden"),
        ("When", "w-32 @max-2xl:hidden"),
        ("Verdict", "w-24"),
        (" Actions", "w-0"),
    ];
    let is_empty = move || shown.detail.read().connections.is_empty();
    let none = || {
        let text = "Each connection that the sandbox opens, or tries to, appears here as it happens.";
        view! { <div class="border-t"><EmptyState icon="icon-[network]" title="No connections yet" text /></div> }.into_any()
    };
    let rows = each(
        shown.detail,
        |detail| &detail.connections,
        // Ids start again with the server.
        |connection| format!("{} {} {}", connection.id, connection.host, connection.port),
        move |first| {
            let connection = follow(shown.detail, first, |detail, first| {
                detail.connections.iter().find(|connection| connection.id == first.id)
            });
            row(shown, connection)
        },
    );
    view! {
        <Card title="Connections" about="Those that are open and the latest others, since the server started.">
            <div class="max-h-120 overflow-y-auto" tabindex="0" hidden=is_empty><table class="table border-t" aria-label="Connections">{table_head(COLUMNS)} <tbody>{rows}</tbody></table></div>
            {when(is_empty, none)}
        </Card>
    }
    .into_any()
}

fn row(shown: Shown, connection: Memo<EgressConnection>) -> AnyView {
    let EgressConnection { host, port, .. } = connection.get_untracked();
    let port = (port != 0).then(|| format!(":{port}"));
    let notes = move || {
        let EgressConnection { address, denial, reason, attempts, secrets, host, .. } = connection.get();
        // The gateway's own words would repeat the destination.
        let reason = match denial {
            Some(Denial::Policy) => Some(match EgressPreset::listing(&host) {
                Some(preset) => format!("Not in the policy; @{preset} has it"),
                None => "Not in the policy".to_owned(),
            }),
            Some(Denial::Ceiling) => Some("Beyond the organization's ceiling".to_owned()),
            _ => reason,
        };
        let attempts = (attempts > 1).then(|| format!("{attempts} attempts"));
        let secrets = (!secrets.is_empty()).then(|| format!("with {}", secrets.join(", ")));
        [reason.or(address), attempts, secrets].into_iter().flatten().collect::<Vec<_>>().join(" · ")
    };
    let sent = move || amount(format::bytes(connection.read().sent_bytes));
    let received = move || amount(format::bytes(connection.read().received_bytes));
    let at = move || relative_time(connection.read().at);
    let verdict = move || {
        let (tone, icon, text) = match *connection.read() {
            EgressConnection { verdict: Verdict::Denied, .. } => (Tone::Bad, "icon-[ban]", "Denied"),
            EgressConnection { verdict: Verdict::Failed, .. } => {
                (Tone::Warn, "icon-[triangle-alert]", "Failed")
            }
            EgressConnection { open: true, .. } => (Tone::Good, "dot", "Open"),
            _ => (Tone::Neutral, "icon-[check]", "Allowed"),
        };
        view! { <Badge tone icon>{text}</Badge> }
    };
    let can_be_listed = move || matches!(connection.read().denial, Some(Denial::Policy | Denial::Ceiling));
    view! {
        <tr>
            <td class="py-2! wrap-anywhere">
                <p class="font-mono text-xs/5">{host} <span class="text-muted">{port}</span></p>
                <p class="text-xs text-muted">{notes}</p>
                <p class="text-xs text-muted @2xl:hidden">{sent} " sent · " {received} " received · " {at}</p>
            </td>
            <td class="text-right @max-2xl:hidden">{sent}</td>
            <td class="text-right @max-2xl:hidden">{received}</td>
            <td class="text-muted @max-2xl:hidden">{at}</td>
            <td class="@max-2xl:px-0!">{verdict}</td>
            <td class="pl-0!">{when(can_be_listed, move || allow_button(shown, &connection.read_untracked()))}</td>
        </tr>
    }
    .into_any()
}

fn allow_button(shown: Shown, EgressConnection { host, port, .. }: &EgressConnection) -> AnyView {
    // The guest chose this text, and a wildcard or a preset would allow more than one host.
    if pols_api::host_name(host).is_none() && host.parse::<std::net::Ipv4Addr>().is_err() {
        return ().into_any();
    }
    let label = format!("Allow {host}");
    let list = |text: &str| Some(StoredValue::new(EgressPolicy::List(vec![text.parse().ok()?])));
    let Some(whole) = list(host) else { return ().into_any() };
    let one_port = list(&format!("{host}:{port}")).unwrap_or(whole);
    // The widest entry that the ceiling has room for.
    let entry = Memo::new(move |_| {
        let ceiling = shown.detail.read().ceiling.clone().unwrap_or_default();
        [whole, one_port]
            .map(|entry| entry.get_value())
            .into_iter()
            .find(|entry| entry.beyond(&ceiling).is_none())
    });
    let unavailable = Signal::derive(move || {
        let summary = shown.summary.read();
        if entry.read().is_none() {
            Some("It is beyond the organization's ceiling, which an admin can raise.")
        } else if one_port.read_value().beyond(&summary.sandbox.egress).is_none() {
            Some("The policy allows it now.")
        } else {
            lifecycle::cannot_change(&shown.lifecycle.read())
        }
    });
    view! {
        <Form action=AllowEgress::PATH>
            {hidden("sandbox", shown.id())}
            <input type="hidden" name="entry" value=move || entry.get().map(|entry| entry.to_string()) />
            <Button submit=true label unavailable>"Allow"</Button>
        </Form>
    }
    .into_any()
}
