//! The agents that work from outside: which are connected, and how to connect one.

mod set_up;

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Change, McpClient, McpTransport, Sandbox, SandboxSummary};
use serde::{Deserialize, Serialize};
pub(super) use set_up::CLAUDE_CODE_SET_UP;

use super::lifecycle::{self, Lifecycle};
use crate::{error::Error, load::load, paths, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Connections {
    origin: String,
    clients: Vec<McpClient>,
    ephemeral: Vec<SandboxSummary>,
}

#[server(prefix = "/fn", endpoint = "connections_page", input = Json)]
async fn connections_page() -> Result<Connections, Error> {
    crate::server::run(|control, actor| async move {
        let query = pols_api::SandboxQuery {
            ephemeral: Some(true),
            limit: Some(pols_api::limits::PAGE_MAX_ITEMS),
            ..Default::default()
        };
        Ok(Connections {
            origin: control.site().origin().to_owned(),
            clients: control.mcp_clients.list_mcp_clients(&actor).await?,
            ephemeral: control.sandboxes.list_summaries(&actor, query).await?.items,
        })
    })
    .await
}

#[component]
pub fn ConnectionsPage() -> impl IntoView {
    load(
        connections_page,
        |change| {
            matches!(change, Change::Agents | Change::Sandbox { .. } | Change::Work { .. } | Change::Samples)
        },
        page,
    )
}

fn page(data: ReadSignal<Connections>) -> AnyView {
    const CLIENTS: &[(&str, &str)] = &[
        ("Client", ""),
        ("Transport", "w-32 @max-2xl:hidden"),
        ("Key", "w-1/4 @max-2xl:hidden"),
        ("Last call", "w-2/5 @2xl:w-1/4"),
    ];
    const SANDBOXES: &[(&str, &str)] = &[
        ("Name", ""),
        ("State", "w-28"),
        ("CPU", "w-44 @max-2xl:hidden"),
        ("Memory", "w-44 @max-2xl:hidden"),
        (" Actions", "w-10"),
    ];
    let (no_clients, no_sandboxes) =
        (move || data.read().clients.is_empty(), move || data.read().ephemeral.is_empty());
    let clients = each(
        data,
        |data| &data.clients,
        |one| format!("{} {} {:?}", one.connected_at, one.name, one.last_call_at),
        client,
    );
    let sandboxes = each(
        data,
        |data| &data.ephemeral,
        |one| one.sandbox.id.to_string(),
        move |first| {
            sandbox(follow(data, first, |data, first| {
                data.ephemeral.iter().find(|other| other.sandbox.id == first.sandbox.id)
            }))
        },
    );
    view! {
        <div class="page *:max-w-4xl">
            <PageHeader title="Connections" about="The agents that use this organization from outside.">
                <a class="btn" href=format!("{}#keys", paths::SETTINGS) target="_self">"Keys and tool policy"</a>
            </PageHeader>
            <Card title="MCP clients" about="Each is listed under the name that it gives itself.">
                <table class="table border-t" aria-label="MCP clients" hidden=no_clients>{table_head(CLIENTS)} <tbody>{clients}</tbody></table>
                <p class="row text-muted" hidden=move || !no_clients()>"None is connected. Set one up below, and it appears here."</p>
            </Card>
            <Card title="Ephemeral sandboxes" about="Agents' workspaces, and others that are deleted when they are idle.">
                <table class="table border-t" aria-label="Ephemeral sandboxes" hidden=no_sandboxes>{table_head(SANDBOXES)} <tbody>{sandboxes}</tbody></table>
                <p class="row text-muted" hidden=move || !no_sandboxes()><span>"There are none. " <code>"pols new --ephemeral"</code> " makes one."</span></p>
            </Card>
            {set_up::card(&data.read().origin)}
        </div>
    }
    .into_any()
}

fn client(client: &McpClient) -> AnyView {
    let McpClient {
        name,
        version,
        transport,
        toolset,
        key_name,
        owner,
        connected_at,
        last_tool,
        last_call_at,
    } = client.clone();
    let transport = match transport {
        McpTransport::Stdio => "stdio",
        McpTransport::Http => "HTTP",
        McpTransport::Sse => "HTTP+SSE",
    };
    let two_lines = |first: AnyView, second: AnyView| view! { <p class="truncate">{first}</p> <p class="truncate text-xs text-muted">{second}</p> };
    let last_call = match last_tool.zip(last_call_at) {
        Some((tool, at)) => {
            two_lines(view! { <span class="font-mono text-xs">{tool}</span> }.into_any(), relative_time(at))
                .into_any()
        }
        None => view! { <span class="text-muted">"None yet"</span> }.into_any(),
    };
    view! {
        <tr>
            {name_cell(format!("{name} {version}").into_any(), ().into_any(), format!("{toolset} tools"), connected_at)}
            <td class="@max-2xl:hidden">{transport}</td>
            <td class="max-w-0 @max-2xl:hidden">{two_lines(key_name.into_any(), owner.name.into_any())}</td>
            <td class="max-w-0">{last_call}</td>
        </tr>
    }
    .into_any()
}

fn sandbox(summary: Memo<SandboxSummary>) -> AnyView {
    let Sandbox { id, name, owner, created_at, .. } = summary.read_untracked().sandbox.clone();
    let (label, state) = (format!("Delete {name}"), Memo::new(move |_| Lifecycle::from(&*summary.read())));
    let line = move |metric| move || sparkline(metric, Sparkline::new(metric, &summary.read().recent));
    let link = view! { <a class="hover:underline" href=paths::sandbox(id.as_str())>{name}</a> }.into_any();
    view! {
        <tr>
            {name_cell(link, ().into_any(), owner.name, created_at)}
            <td>{move || status_badge(summary.read().sandbox.status)}</td>
            <td class="@max-2xl:hidden">{line(Metric::Cpu)}</td>
            <td class="@max-2xl:hidden">{line(Metric::Memory)}</td>
            <td class="pl-0!">
                <Button kind=Kind::Quiet icon="icon-[trash-2]" label opens=lifecycle::delete_dialog_id(state) unavailable=lifecycle::why_not_change(state) />
                {lifecycle::delete_dialog(state, false)}
            </td>
        </tr>
    }
    .into_any()
}
