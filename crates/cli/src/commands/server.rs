use anyhow::{Result, ensure};
use pols_api::{CheckStatus, RuntimeKind, ServerStatus};
use pols_client::Client;

use crate::{
    format::bytes,
    output::Output,
    table::{Table, cell},
};

pub async fn status(client: &Client, out: Output) -> Result<()> {
    let status = client.get_server().await?;
    out.show(&status, || describe(&status))?;
    let failed = status.checks.iter().filter(|check| check.status == CheckStatus::Fail).count();
    ensure!(failed == 0, "{failed} of the server's checks failed.");
    Ok(())
}

pub async fn runtimes(client: &Client, chosen: Option<RuntimeKind>, out: Output) -> Result<()> {
    let runtimes = match chosen {
        Some(runtime) => client.choose_runtime(&pols_api::ChooseRuntime { runtime }).await?,
        None => client.list_runtimes().await?,
    };
    out.show(&runtimes, || {
        let rows = runtimes.offers.iter().map(|offer| {
            let status = if offer.runtime == runtimes.default { "default" } else { offer.readiness.as_str() };
            [cell(offer.runtime), cell(status), cell(&offer.detail)]
        });
        Table::new(["RUNTIME", "STATUS", "DETAIL"], rows).to_string()
    })
}

fn describe(status: &ServerStatus) -> String {
    let ServerStatus { version, public_url, capacity, running_sandboxes, spares, checks, .. } = status;
    let rows = checks.iter().flat_map(|check| {
        let fix = check.fix.iter().map(|fix| [cell(""), cell(""), cell(format!("Fix: {fix}"))]);
        [[cell(&check.name), cell(check.status), cell(&check.detail)]].into_iter().chain(fix)
    });
    let facts = [
        ["Server".to_owned(), format!("pols {version} at {public_url}")],
        ["Sandboxes".to_owned(), format!("{running_sandboxes} running, {spares} spare")],
        ["CPUs".to_owned(), capacity.cpus.to_string()],
        [
            "Memory".to_owned(),
            format!("{} free of {}", bytes(capacity.memory_available_bytes), bytes(capacity.memory_bytes)),
        ],
        [
            "Disk".to_owned(),
            format!("{} free of {}", bytes(capacity.disk_available_bytes), bytes(capacity.disk_bytes)),
        ],
    ];
    let facts = facts.map(|[name, value]| [cell(name), cell(""), cell(value)]);
    Table::new(["WHAT", "STATUS", "DETAIL"], facts.into_iter().chain(rows)).to_string()
}
