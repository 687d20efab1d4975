use std::path::Path;
use std::process::ExitCode;

const USAGE: &str = "\
pols-guest runs inside a sandbox, started by pols.

Usage: pols-guest serve    answer the host
       pols-guest init     be PID 1 of an image without systemd
       pols-guest read     compare copies of a sandbox's disk
       pols-guest boot     be the first process of a virtual machine
       pols-guest hook     pass on an event of a coding agent";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("{error:#}");
        if rustix::process::getpid().is_init() {
            // A virtual machine's kernel panics at this exit, and drops what its console has yet to send.
            let _ = rustix::termios::tcdrain(std::io::stderr());
        }
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let words = std::env::args_os().map(|word| word.into_string()).collect::<Result<Vec<_>, _>>();
    let words = words.map_err(|word| anyhow::anyhow!("{} is not UTF-8", word.display()))?;
    let name = words.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let arguments: Vec<_> = words.iter().skip(1).map(String::as_str).collect();
    // One thread keeps an idle sandbox small, and goes on working when no process can be made.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match (name, &arguments[..]) {
        (Some("pols"), _) => return Ok(pols_guest::pols_command(&arguments)),
        (Some("pols-computer"), _) => runtime.block_on(pols_guest::computer_command(&arguments)),
        (Some("pols-browser"), _) => runtime.block_on(pols_guest::browser_command(&arguments)),
        (_, ["mcp"]) => return Ok(pols_guest::pols_command(&arguments)),
        (_, ["serve"]) => runtime.block_on(pols_guest::serve()),
        (_, ["init"]) => runtime.block_on(pols_guest::init()),
        (_, ["read"]) => runtime.block_on(pols_guest::read()),
        (_, ["boot"]) => pols_guest::boot().map(drop),
        (_, ["hook", agent, event, process]) => pols_guest::hook_command(agent, event, process),
        _ => anyhow::bail!(USAGE),
    }?;
    Ok(ExitCode::SUCCESS)
}
