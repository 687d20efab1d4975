//! An app of the sandbox in a frame. It runs on its port's own origin, so it cannot reach the console.

use leptos::{
    ev,
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{Listener, Port};

use super::super::{Shown, ports::PublishPort};
use crate::{
    error::Error,
    pages::lifecycle,
    screen::{full_screen_tool, run_while_mounted, tool},
    ui::*,
};

/// An address that lets the visitor in once, for the frame to load.
#[server(prefix = "/fn", endpoint = "enter_preview", input = Json)]
async fn enter_preview(sandbox: String, port: u16, #[server(default)] path: String) -> Result<String, Error> {
    crate::server::run(|control, actor| async move {
        let id = control.sandboxes.sandbox_summary(&actor, &sandbox).await?.sandbox.id;
        let address = pols_control::PortAddress { port, sandbox: id };
        let (ticket, origin) =
            (control.ports.issue_port_ticket(&actor, &address).await?, control.site().port_origin(&address));
        Ok(crate::paths::with_query(
            &format!("{origin}{}", pols_control::REDEEM_PATH),
            &[("ticket", &ticket), ("path", &path)],
        ))
    })
    .await
}

pub(super) fn pane(shown: Shown) -> AnyView {
    let (picked, path, loads, full) =
        (RwSignal::new(None::<u16>), RwSignal::new("/".to_owned()), RwSignal::new(0), RwSignal::new(false));
    let port = Memo::new(move |before: Option<&Option<(u16, String)>>| {
        let detail = shown.detail.read();
        let published = |wanted: u16| detail.summary.ports.iter().find(|port| port.port == wanted);
        let wanted = [
            picked.get(),
            before.and_then(|before| Some(before.as_ref()?.0)),
            detail.live.served.first().copied(),
        ];
        let port = wanted.into_iter().flatten().find_map(published).or(detail.summary.ports.first())?;
        Some((port.port, port.url.trim_end_matches('/').to_owned()))
    });
    // An app that was not there yet is loaded again once it listens.
    Effect::new(move |was_served: Option<bool>| {
        let detail = shown.detail.read();
        if detail.tab != super::super::Tab::Live {
            return was_served == Some(true);
        }
        let is_served = port.read().as_ref().is_some_and(|(port, _)| detail.live.served.contains(port));
        if is_served && was_served == Some(false) {
            loads.update(|count| *count += 1);
        }
        is_served
    });
    let go = move |event: ev::KeyboardEvent| {
        if event.key() == "Enter" {
            // Only printable ASCII is a path, and what was typed may hold escapes already.
            let typed =
                String::from(js_sys::encode_uri(event_target_value(&event).trim())).replace("%25", "%");
            path.set(format!("/{}", typed.trim_start_matches('/')));
            loads.update(|count| *count += 1);
        }
    };
    let chosen =
        Signal::derive(move || port.read().as_ref().map(|(port, _)| port.to_string()).unwrap_or_default());
    let choice = move |Port { port, .. }: &Port| option((&port.to_string(), &format!("Port {port}")), chosen);
    let bar = move || {
        view! {
            <select class="input h-7 w-auto text-xs" aria-label="Port to preview" on:change=move |event| picked.set(event_target_value(&event).parse().ok())>
                {each(shown.detail, |detail| &detail.summary.ports, |port| port.port.to_string(), choice)}
            </select>
            <input class="input needs-script h-7 flex-1 font-mono text-xs" aria-label="Path to preview" value="/" spellcheck="false" autocapitalize="none" on:keydown=go />
            {tool("icon-[refresh-cw]", "Reload the preview", None, move || loads.update(|count| *count += 1))}
            <a class="btn btn-quiet btn-small" data-icon-only href=move || port.get().map(|(_, url)| url + &path.read()) target="_blank" rel="noopener" title="Open in a new tab" aria-label="Open in a new tab">
                {icon("icon-[external-link]")}
            </a>
        }
        .into_any()
    };
    let content = move || match port.get() {
        Some((port, _)) => frame(shown, port, path.get()),
        None => nothing_published(shown),
    };
    view! {
        <section class="card flex h-full flex-col overflow-hidden" aria-label="Preview" data-full=move || full.get()>
            <div class="flex h-10 shrink-0 items-center gap-1 border-b px-1.5">
                {when(move || port.read().is_some(), bar)}
                <h2 class="flex-1 pl-2 font-medium" hidden=move || port.read().is_some()>"Preview"</h2>
                {full_screen_tool(full)}
            </div>
            {keyed(move || format!("{} {}", chosen.get(), loads.get()), content)}
        </section>
    }
    .into_any()
}

fn frame(shown: Shown, port: u16, path: String) -> AnyView {
    let entry = RwSignal::new(None::<Result<String, Error>>);
    Effect::new(move || {
        let entering = enter_preview(shown.id().to_string(), port, path.clone());
        run_while_mounted(async move { entry.set(Some(entering.await)) });
    });
    let content = move || {
        Some(match entry.get()? {
            // The referrer tells the port that the frame is the console's. The app cannot lead this page elsewhere.
            // A sandboxed tab could not pass through the console to log in.
            Ok(address) => view! {
                <iframe
                    class="min-h-0 w-full flex-1 bg-white"
                    title=format!("The app on port {port}")
                    sandbox="allow-scripts allow-same-origin allow-forms allow-popups allow-popups-to-escape-sandbox allow-modals allow-downloads"
                    referrerpolicy="origin"
                    src=address
                ></iframe>
            }
            .into_any(),
            Err(Error(problem)) => view! { <EmptyState icon="icon-[lock]" title="This app cannot be shown" text=problem.detail /> }.into_any(),
        })
    };
    content.into_any()
}

fn nothing_published(shown: Shown) -> AnyView {
    let offer = move |Listener { port, process }: &Listener| {
        let (fields, text) = (
            (hidden("sandbox", shown.id()), hidden("port", port)),
            format!("Preview {} on port {port}", crate::format::visible(process)),
        );
        view! { <Form action=PublishPort::PATH>{fields} <Button submit=true unavailable=lifecycle::why_not_change(shown.lifecycle)>{text}</Button></Form> }.into_any()
    };
    view! {
        <div class="grid flex-1 place-items-center overflow-auto">
            <EmptyState icon="icon-[app-window]" title="No app to show yet" text="Start a web server in the sandbox. Previewing it publishes its port, only to those who control the sandbox.">
                {each(shown.detail, |detail| &detail.live.listeners, |listener| listener.port.to_string(), offer)}
            </EmptyState>
        </div>
    }
    .into_any()
}
