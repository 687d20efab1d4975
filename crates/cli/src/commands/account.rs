use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use pols_api::{DeviceLogin, DeviceLoginOutcome, ErrorCode, limits};
use pols_client::{Client, ServerUrl};

use crate::{
    browser,
    credentials::{self, Credentials},
    output::{Output, say, warn},
    progress::Progress,
    table::{Table, cell},
};

/// Log in, by confirming in the browser
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols login
  pols login --url https://pols.example.com")]
pub struct Login {
    /// The server [default: POLS_URL, the latest login's, or http://localhost:7657]
    #[arg(long)]
    url: Option<ServerUrl>,
    /// Only print the address to confirm at
    #[arg(long)]
    no_open: bool,
}

impl Login {
    pub async fn run(self, out: Output) -> Result<()> {
        let stored = Credentials::load()?;
        let server = self.url.map_or_else(|| stored.server(), Ok)?;
        if !server.is_https() && !server.is_loopback() {
            warn(&format!("{server} is plain HTTP, so the key will cross the network unencrypted."));
        }
        let anonymous = Client::new(server.clone(), None)?;
        let name = format!("pols CLI on {}", gethostname::gethostname().to_string_lossy());
        let client_name = name.chars().take(limits::LABEL_CHARS).collect();
        let login = anonymous.start_device_login(&pols_api::StartDeviceLogin { client_name }).await?;
        say(&format!("Open {}\nand confirm the code {}", login.verification_url, login.user_code));
        if !self.no_open {
            browser::open(&login.verification_url);
        }
        let api_key = confirmation(&anonymous, &login).await?;

        // Minutes may have passed, and another login with them.
        let mut stored = Credentials::load()?;
        let replaced = stored.remember(&server, api_key.clone());
        stored.save()?;
        if let Some(replaced) = replaced {
            revoke(&server, &replaced).await;
        }
        let identity = Client::new(server.clone(), Some(&api_key))?.get_identity().await?;
        if credentials::variable("POLS_API_KEY").is_some() || stored.server().ok().as_ref() != Some(&server) {
            warn("POLS_URL or POLS_API_KEY is set, and overrides this login until you unset it.");
        }
        out.done(&identity, &format!("Logged in to {server} as {}.", identity.email))?;
        super::mcp::offer_to_claude_code(out);
        Ok(())
    }
}

/// Choose the server that later commands talk to
#[derive(Args)]
#[command(after_help = "\
Each server keeps its own login.

Examples:
  pols use https://pols.example.com")]
pub struct Use {
    /// The server's address
    url: ServerUrl,
}

impl Use {
    pub fn run(self) -> Result<()> {
        let mut stored = Credentials::load()?;
        let next = if stored.choose(&self.url) { "" } else { " Run `pols login` next." };
        stored.save()?;
        say(&format!("Using {}.{next}", self.url));
        Ok(())
    }
}

async fn confirmation(client: &Client, login: &DeviceLogin) -> Result<String> {
    let _progress = Progress::spinner("Waiting for you to confirm");
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        match client
            .collect_device_login(&pols_api::CollectDeviceLogin { device_code: login.device_code.clone() })
            .await
        {
            Ok(DeviceLoginOutcome::Pending) => {}
            Ok(DeviceLoginOutcome::Approved { api_key }) => return Ok(api_key),
            Ok(DeviceLoginOutcome::Denied) => bail!("The login was refused in the browser."),
            Err(error) if error.code() == Some(ErrorCode::NotFound) => {
                bail!("The login was not confirmed in time. Run `pols login` again.")
            }
            Err(error) => return Err(error.into()),
        }
    }
}

pub async fn logout(out: Output) -> Result<()> {
    let mut stored = Credentials::load()?;
    let server = stored.server()?;
    if let Some(api_key) = stored.forget(&server) {
        stored.save()?;
        revoke(&server, &api_key).await;
        out.note(&format!("Logged out of {server}."));
    } else {
        out.note(&format!("You were not logged in to {server}."));
    }
    if credentials::variable("POLS_API_KEY").is_some() {
        warn("POLS_API_KEY is set, and that key still works.");
    }
    Ok(())
}

/// Ends a key that is no longer stored.
async fn revoke(server: &ServerUrl, api_key: &str) {
    let revoked = async { Client::new(server.clone(), Some(api_key))?.revoke_current_key().await };
    if let Err(error) = revoked.await
        && error.code() != Some(ErrorCode::Unauthenticated)
    {
        warn(&format!("The old key is forgotten, but not revoked. Revoke it at {server}/account.\n{error}"));
    }
}

pub async fn whoami(client: &Client, out: Output) -> Result<()> {
    let identity = client.get_identity().await?;
    out.show(&identity, || {
        let operator = if identity.operator { ", operator" } else { "" };
        let facts = [
            ("Server", cell(client.server())),
            ("Account", cell(format!("{} <{}>", identity.user.name, identity.email))),
            ("Org", cell(&identity.org.name)),
            ("Role", cell(format!("{}{operator}", identity.role))),
        ];
        Table::facts(facts).to_string()
    })
}
