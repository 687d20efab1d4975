//! What the built programs say of their own commands and tools.

use std::path::Path;

use serde_json::Value;

use super::{McpClient, Program, Server};

/// Each command of both programs with its help, in the order in which that lists them.
pub async fn commands() -> Vec<(String, String)> {
    let (mut commands, mut pending) = (Vec::new(), vec!["pols-server".to_owned(), "pols".to_owned()]);
    while let Some(command) = pending.pop() {
        let words = Vec::from_iter(command.split(' '));
        let program = Path::new(env!("CARGO_BIN_EXE_pols-server")).with_file_name(words[0]);
        let help = Program::new(program).args(&words[1..]).args(&["-h"]).ok().await;
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        pending.extend(Vec::from_iter(names.map(|name| format!("{command} {name}"))).into_iter().rev());
        commands.push((command, help));
    }
    commands
}

/// Each MCP toolset with its tools.
pub async fn toolsets() -> Vec<(&'static str, Vec<Value>)> {
    let (server, mut toolsets) = (Server::unstarted(&[]), Vec::new());
    for toolset in ["pols", "coding", "browser", "microsandbox", "embedenv", "local"] {
        let skills = if toolset == "local" { &["--skills", "files,shell,web,screen"][..] } else { &[] };
        let mut mcp = McpClient::start(server.pols(&["mcp", "--toolset", toolset]).args(skills)).await;
        toolsets.push((toolset, mcp.tools().await));
    }
    toolsets
}
