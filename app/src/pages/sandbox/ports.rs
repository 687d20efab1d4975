use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{HostHeader, Listener, Port, PortAccess};

use super::Shown;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, pages::lifecycle, ui::*};

#[cfg(feature = "ssr")]
const PORT_RANGE: &str = "a number from 1 to 65535";
#[cfg(feature = "ssr")]
const ACCESS: &str = "private, org or public";

/// Its tone, its icon, its name, and the words for changing to it.
fn look(access: PortAccess) -> (Tone, &'static str, &'static str, &'static str) {
    match access {
        PortAccess::Private => (Tone::Neutral, "icon-[lock]", "Private", "Make private"),
        PortAccess::Org => (Tone::Accent, "icon-[users]", "Org", "Open to the organization"),
        PortAccess::Public => (Tone::Warn, "icon-[globe]", "Public", "Make public"),
    }
}

/// Its icon and its name.
fn host_header_look(host_header: HostHeader) -> (&'static str, &'static str) {
    match host_header {
        HostHeader::Auto => ("icon-[wand-sparkles]", "automatic"),
        HostHeader::Public => ("icon-[globe]", "public name"),
        HostHeader::Localhost => ("icon-[house]", "localhost"),
    }
}

#[server(prefix = "/fn", endpoint = "publish_port")]
pub async fn publish_port(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let access = fields.optional("intent", ACCESS)?.or(fields.optional("access", ACCESS)?);
        let (sandbox, port) = (fields.text("sandbox"), fields.parse("port", PORT_RANGE)?);
        let published = control.ports.list_ports(&actor, sandbox).await?;
        let wakes = published.iter().any(|other| other.port == port && other.wake);
        let request = pols_api::PublishPort {
            port,
            // A change of access alone leaves it as it is.
            wake: if fields.filled("intent").is_some() { wakes } else { fields.is_on("wake") },
            org: access == Some(PortAccess::Org),
            public: access == Some(PortAccess::Public),
            host_header: None,
        };
        let port = control.ports.publish_port(&actor, sandbox, request).await?;
        Ok(Done::saying(format!("Port {} is open to {}.", port.port, port.access().audience())))
    })
    .await
}

/// The port as it is now, since the page may be older than another admin's change of who may use it.
#[cfg(feature = "ssr")]
async fn as_published(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    fields: &Fields,
) -> pols_control::Result<pols_api::PublishPort> {
    let port = fields.parse("port", PORT_RANGE)?;
    let ports = control.ports.list_ports(actor, fields.text("sandbox")).await?;
    let Some(&Port { org, public, wake, .. }) = ports.iter().find(|other| other.port == port) else {
        return Err(pols_control::Error::not_found(format!("Port {port} is no longer published.")));
    };
    Ok(pols_api::PublishPort { port, org, public, wake, host_header: None })
}

#[server(prefix = "/fn", endpoint = "set_host_header")]
async fn set_host_header(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let mut request = as_published(&control, &actor, &fields).await?;
        request.host_header = Some(fields.parse("intent", "auto, public or localhost")?);
        let Port { port, host_header, .. } =
            control.ports.publish_port(&actor, fields.text("sandbox"), request).await?;
        Ok(Done::saying(format!("Host header of port {port}: {}.", host_header_look(host_header).1)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_port_wake")]
async fn set_port_wake(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let mut request = as_published(&control, &actor, &fields).await?;
        request.wake = fields.is_on("wake");
        let Port { port, wake, .. } =
            control.ports.publish_port(&actor, fields.text("sandbox"), request).await?;
        let effect =
            if wake { "starts the sandbox, even when it is stopped" } else { "no longer starts the sandbox" };
        Ok(Done::saying(format!("A visit to port {port} {effect}.")))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "unpublish_port")]
async fn unpublish_port(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let port = fields.parse("port", PORT_RANGE)?;
        control.ports.unpublish_port(&actor, fields.text("sandbox"), port).await?;
        Ok(Done::saying(format!("Port {port} is no longer published.")))
    })
    .await
}

pub(super) fn card(shown: Shown) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let published = each(
        shown.detail,
        |detail| &detail.summary.ports,
        |port| port.port.to_string(),
        move |port| published(shown, port),
    );
    let noticed = each(
        shown.detail,
        |detail| &detail.live.listeners,
        |listener| format!("{} {}", listener.port, listener.process),
        move |listener| noticed(shown, listener),
    );
    let nothing = move || {
        shown.detail.with(|detail| detail.summary.ports.is_empty() && detail.live.listeners.is_empty())
    };
    let choices =
        PortAccess::ALL.iter().map(|&access| (access.to_string(), look(access).2.to_owned())).collect();
    view! {
        <Card title="Ports" about="Open a web app in the sandbox at an address of its own. A private one is for those who control the sandbox.">
            <ul>{published} {noticed}</ul>
            <p class="row text-muted" hidden=move || !nothing()>"Start a server in the sandbox and its port appears here."</p>
            <Form action=PublishPort::PATH name="publish-port" class="row rounded-b-lg bg-subtle *:[.notice]:w-full">
                {hidden("sandbox", shown.id())}
                <div class="w-28">
                    <Field label="Port" hide_label=true name="port" kind="number" placeholder="Port" mono=true required=true />
                </div>
                <Select label="Who may use it" hide_label=true name="access" options=choices />
                <Checkbox label="Start on a visit" name="wake" />
                <div class="ml-auto"><Button submit=true unavailable>"Publish"</Button></div>
                <FormError />
            </Form>
        </Card>
    }
    .into_any()
}

fn published(shown: Shown, port: &Port) -> AnyView {
    let Port { port, url, .. } = port.clone();
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let access = Memo::new(move |_| {
        let summary = shown.summary.read();
        summary.ports.iter().find(|other| other.port == port).map_or(PortAccess::Private, Port::access)
    });
    let badge = move || {
        let (tone, icon, text, _) = look(access.get());
        view! { <Badge tone icon>{text}</Badge> }
    };
    let choice = move |&other: &PortAccess| {
        let (_, icon, _, text) = look(other);
        let unavailable =
            Signal::derive(move || unavailable.get().or((access.get() == other).then_some("It already is.")));
        view! { <Button kind=Kind::MenuItem icon intent=other.as_str() unavailable>{text}</Button> }
    };
    let host = url.split_once("://").map_or(url.as_str(), |(_, host)| host).trim_end_matches('/').to_owned();
    let href = url.clone();
    view! {
        <li class="row">
            <span class="flex w-22">{badge}</span>
            <div class="flex min-w-0 flex-1 basis-48 items-center gap-1">
                <a class="link truncate font-mono text-xs/6" href=href target="_blank" rel="noopener">{host}</a>
                <CopyButton text=url what=format!("the address of port {port}") />
            </div>
            <Form action=PublishPort::PATH class="ml-auto">
                {fields(shown, port)}
                <Menu id=format!("access-{port}") label=format!("Access to port {port}") class="btn" face=("Access", icon("icon-[chevron-down]")).into_any()>
                    {PortAccess::ALL.iter().map(choice).collect_view()}
                </Menu>
            </Form>
            {wake_button(shown, port)}
            {host_header_menu(shown, port)}
            <Form action=UnpublishPort::PATH>
                {fields(shown, port)}
                <Button submit=true unavailable label=format!("Unpublish port {port}")>"Unpublish"</Button>
            </Form>
        </li>
    }
    .into_any()
}

fn wake_button(shown: Shown, port: u16) -> AnyView {
    let wakes = move || shown.summary.read().ports.iter().any(|other| other.port == port && other.wake);
    view! {
        <Form action=SetPortWake::PATH class="[&_[aria-pressed=true]]:border-accent [&_[aria-pressed=true]]:text-accent">
            {fields(shown, port)}
            <input type="hidden" name="wake" value=move || (!wakes()).to_string() />
            <Button
                submit=true
                icon="icon-[alarm-clock]"
                label=format!("Start on a visit to port {port}")
                unavailable=lifecycle::why_not_change(shown.lifecycle)
                attr:title="Start on a visit"
                attr:aria-pressed=move || wakes().to_string()
            />
        </Form>
    }
    .into_any()
}

fn host_header_menu(shown: Shown, port: u16) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let current = Memo::new(move |_| {
        shown.summary.read().ports.iter().find(|other| other.port == port).map(|port| port.host_header)
    });
    let choice = move |&other: &HostHeader| {
        let (icon, name) = host_header_look(other);
        let unavailable = Signal::derive(move || {
            unavailable.get().or((current.get() == Some(other)).then_some("It already is."))
        });
        view! {
            <Button kind=Kind::MenuItem icon intent=other.as_str() unavailable>
                {format!("Host header: {name}")}
            </Button>
        }
    };
    view! {
        <Form action=SetHostHeader::PATH>
            {fields(shown, port)}
            <Menu id=format!("host-header-{port}") label=format!("Host header of port {port}")>
                {HostHeader::ALL.iter().map(choice).collect_view()}
            </Menu>
        </Form>
    }
    .into_any()
}

fn noticed(shown: Shown, listener: &Listener) -> AnyView {
    let Listener { port, process } = listener.clone();
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    view! {
        <li class="row flex-nowrap">
            <span class="flex w-22 shrink-0"><Badge tone=Tone::Accent icon="dot">"Listening"</Badge></span>
            <p class="min-w-0 flex-1 truncate font-mono text-xs">
                {port.to_string()}
                <span class="ml-2 text-muted">{process}</span>
            </p>
            <Form action=PublishPort::PATH>
                {fields(shown, port)}
                <Button submit=true unavailable label=format!("Publish port {port}")>"Publish"</Button>
            </Form>
        </li>
    }
    .into_any()
}

fn fields(shown: Shown, port: u16) -> AnyView {
    view! { {hidden("sandbox", shown.id())} {hidden("port", port)} }.into_any()
}
