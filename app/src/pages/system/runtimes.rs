//! What runs new sandboxes.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{RuntimeKind, RuntimeOffer, RuntimeReadiness};

use super::System;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "choose_runtime")]
async fn choose_runtime(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let unknown = |error| pols_control::Error::invalid(format!("The runtime is unknown: {error}."));
        let runtime: RuntimeKind = fields.text("runtime").parse().map_err(unknown)?;
        control.runtimes.choose_default_runtime(&actor, runtime).await?;
        Ok(Done::saying(format!("New sandboxes use the {runtime} runtime.")))
    })
    .await
}

pub(super) fn card(data: ReadSignal<System>) -> AnyView {
    let runtimes = Memo::new(move |_| data.read().runtimes.clone());
    let rows = move || {
        let runtimes = runtimes.read();
        let row = |offer: &RuntimeOffer| row(offer, offer.runtime == runtimes.default, runtimes.fixed);
        runtimes.offers.iter().map(row).collect::<Vec<_>>()
    };
    view! {
        <Card title="Runtimes" about="The default runs new sandboxes. Existing ones, their forks, templates and volumes stay where they are.">
            <ul>{rows}</ul>
        </Card>
    }
    .into_any()
}

fn row(offer: &RuntimeOffer, is_default: bool, is_fixed: bool) -> AnyView {
    let symbol = icon(match offer.runtime {
        RuntimeKind::Container => "icon-[container]",
        RuntimeKind::Vm => "icon-[cpu]",
        RuntimeKind::Kubernetes => "icon-[ship-wheel]",
    });
    let unavailable = match offer.readiness {
        _ if is_default => Some("It is the default."),
        RuntimeReadiness::Checking => Some("It is being tried."),
        RuntimeReadiness::Unavailable => Some("It does not work on this server."),
        RuntimeReadiness::Ready => is_fixed.then_some("The server was started with --runtime."),
    };
    let badges = view! {
        {is_default.then(|| view! { <Badge tone=Tone::Accent>"Default"</Badge> })}
        {(offer.recommended && !is_default).then(|| view! { <Badge>"Recommended"</Badge> })}
        {(offer.readiness == RuntimeReadiness::Unavailable).then(|| view! { <Badge>"Unavailable"</Badge> })}
    };
    let field = hidden("runtime", offer.runtime.as_str());
    view! {
        <Item symbol title=offer.runtime.title() badges=badges.into_any() detail=offer.detail.clone().into_any()>
            <Form action=ChooseRuntime::PATH>
                {field} <Button submit=true unavailable=Signal::stored(unavailable)>"Make default"</Button>
            </Form>
        </Item>
    }
    .into_any()
}
