//! How to connect each client. Nothing here holds a key: `pols mcp` uses the one that `pols login` stored.

use leptos::prelude::*;

use crate::ui::{Card, CopyField, prose};

pub const CLAUDE_CODE_SET_UP: &str = "claude mcp add --scope user pols -- pols mcp";
const SERVERS_JSON: &str = r#"{"mcpServers": {"pols": {"command": "pols", "args": ["mcp"]}}}"#;

const OTHER_TOOLSETS: &str = "For tools that search, edit and patch code, add a second server with `--toolset coding`, and for those that read and fill in web pages, one with `--toolset browser`. For the tools of Microsandbox or Embedenv, add `--toolset microsandbox` or `--toolset embedenv`.";

const CLIENTS: [(&str, &str, &str); 4] = [
    ("Claude Code", "Run this.", CLAUDE_CODE_SET_UP),
    (
        "Claude Desktop",
        "Put this in `claude_desktop_config.json`, with the full path of `pols`.",
        SERVERS_JSON,
    ),
    ("Cursor", "Put this in `~/.cursor/mcp.json`.", SERVERS_JSON),
    (
        "Codex",
        "Run this. Codex passes on `POLS_URL` and `POLS_API_KEY` only if the server's `env_vars` in its config.toml lists them.",
        "codex mcp add pols -- pols mcp",
    ),
];

pub(super) fn card(origin: &str) -> AnyView {
    let install = step(
        "First",
        "Run this on the agent's computer. It installs `pols` and logs in, or says how to build it there.",
        format!("curl -fsSL {origin}/install.sh | sh"),
    );
    let login = step("Or log in", "Where `pols` is installed already.", format!("pols login --url {origin}"));
    let http = step(
        "Over HTTP",
        "Without the CLI, send an API key as `Authorization: Bearer KEY`.",
        format!("{origin}/mcp"),
    );
    view! {
        <Card title="Connect an agent" >
            <dl>{install} {login} {CLIENTS.map(|(client, how, text)| step(client, how, text.to_owned()))} {http}</dl>
            <p class="border-t px-4 py-3 text-muted [&_code]:whitespace-nowrap">{prose(OTHER_TOOLSETS)}</p>
        </Card>
    }
    .into_any()
}

fn step(title: &'static str, how: &'static str, text: String) -> AnyView {
    view! {
        <div class="grid items-center gap-x-4 gap-y-1 border-t px-4 py-3 @2xl:grid-cols-[8rem_minmax(0,1fr)]">
            <dt class="font-medium">{title}</dt>
            <dd><CopyField label=format!("{title} set-up") text /></dd>
            <dd class="text-xs text-muted @2xl:col-start-2">{prose(how)}</dd>
        </div>
    }
    .into_any()
}
