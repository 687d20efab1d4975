use anyhow::Result;
use clap::{Args, Subcommand};
use pols_api::{
    Audience, CreateLink, Hidden, Link, LinkId, LinkScope, SCREENS_ARE_UNFILTERED, UpdateLink, ViewerId,
};
use pols_client::Client;

use crate::{
    browser,
    format::{self, inert},
    output::Output,
    parse, secret_input,
    table::cell,
};

#[derive(Args)]
pub struct Expiry {
    /// How long the link works, up to 30d [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    expires: Option<u64>,
}

/// Make a link to a sandbox's desktop, print it and open it
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols desktop web
  pols desktop web --view-only --expires 15m --no-open

The link needs no login. Unless it is view-only, it is as good as a shell in the sandbox.")]
pub struct Desktop {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Let its holders watch, but send no input
    #[arg(long)]
    view_only: bool,
    #[command(flatten)]
    expiry: Expiry,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
}

impl Desktop {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let request = CreateLink {
            scopes: vec![LinkScope::Desktop],
            control: !self.view_only,
            expires_in_seconds: self.expiry.expires,
            ..CreateLink::default()
        };
        let link = client.create_link(&self.sandbox, &request).await?;
        announce(&link, out)?;
        if let Some(url) = link.url.filter(|_| !self.no_open) {
            browser::open(&url);
        }
        Ok(())
    }
}

fn announce(link: &Link, out: Output) -> Result<()> {
    out.show(link, || inert(link.url.as_deref().unwrap_or_default()))?;
    out.note(&format!(
        "{} with this link{} can {} the sandbox. It expires {}; `pols share revoke {}` ends it sooner.",
        if link.audience == Audience::Org { "Any member of the org" } else { "Anyone" },
        if link.has_password { " and its password" } else { "" },
        access(link),
        format::until(link.expires_at),
        link.id,
    ));
    if link.scopes.contains(&LinkScope::Ports) {
        out.note(&ports_in_words(link));
    }
    if link.scopes.iter().any(|scope| matches!(scope, LinkScope::Desktop | LinkScope::Terminal)) {
        out.note(SCREENS_ARE_UNFILTERED);
    }
    Ok(())
}

fn ports_in_words(link: &Link) -> String {
    match link.ports.as_slice() {
        [] => format!("It opens no port. `pols share ports {} PORT` picks one.", link.id),
        ports => format!("Its holders can use the apps on these ports in full: {}.", joined(ports, ", ")),
    }
}

fn joined(ports: &[u16], separator: &str) -> String {
    ports.iter().map(u16::to_string).collect::<Vec<_>>().join(separator)
}

fn opens(link: &Link) -> String {
    let scopes = link.scopes.iter().map(|scope| match scope {
        LinkScope::Ports if link.ports.is_empty() => format!("{scope}(none)"),
        LinkScope::Ports => format!("{scope}({})", joined(&link.ports, ",")),
        _ => scope.to_string(),
    });
    scopes.collect::<Vec<_>>().join(",")
}

fn access(link: &Link) -> &'static str {
    if link.control { "control" } else { "watch" }
}

/// Make, list and revoke links to a sandbox, and see who is watching
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols share new web --scope desktop --expires 8h
  pols share new web --scope terminal,files --control --org-only
  pols share new web --scope stats --password < password.txt
  pols share new web --scope ports --port 3000
  pols share ls web
  pols share revoke lnk-7k2m9x4qh0vd")]
pub enum Share {
    /// Make a link and print it
    New {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// What the link opens, separated by commas
        #[arg(long, required = true, value_delimiter = ',')]
        #[arg(value_parser = parse::one_of(LinkScope::ALL, LinkScope::as_str))]
        scope: Vec<LinkScope>,
        /// With the ports scope: a port whose app its holders may use [default: those published now]
        #[arg(long, value_delimiter = ',', value_parser = parse::port)]
        port: Vec<u16>,
        /// Let its holders send input, which is as good as a shell and exposes the sandbox's secrets
        #[arg(long)]
        control: bool,
        /// Admit only members of the org, once they log in
        #[arg(long)]
        org_only: bool,
        /// Have it ask for a password, which is read from stdin
        #[arg(long)]
        password: bool,
        #[command(flatten)]
        expiry: Expiry,
    },
    /// List a sandbox's live links
    Ls {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Choose the ports that a link opens
    Ports {
        /// The link's id, from `pols share ls`
        id: LinkId,
        /// They replace those that it opened; give none to close them all
        #[arg(value_name = "PORT", value_delimiter = ',', value_parser = parse::port)]
        ports: Vec<u16>,
    },
    /// End a link and disconnect its holders
    Revoke {
        /// The link's id, from `pols share ls`
        id: LinkId,
    },
    /// List who has a sandbox's desktop, a terminal or a link open
    Viewers {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Disconnect one holder of a link and keep their browser out
    Kick {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The viewer's id, from `pols share viewers`
        viewer: ViewerId,
    },
}

impl Share {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::New { sandbox, scope, port, control, org_only, password, expiry } => {
                let request = CreateLink {
                    scopes: scope,
                    ports: Some(port).filter(|ports| !ports.is_empty()),
                    control,
                    expires_in_seconds: expiry.expires,
                    audience: if org_only { Audience::Org } else { Audience::Anyone },
                    password: password
                        .then(|| secret_input::text("The link's password").map(Hidden))
                        .transpose()?,
                };
                announce(&client.create_link(&sandbox, &request).await?, out)
            }
            Self::Ls { sandbox } => out.list(
                &client.list_links(&sandbox).await?,
                &format!("{sandbox} has no live links. Make one with `pols desktop {sandbox}`."),
                ["ID", "OPENS", "ACCESS", "FOR", "MADE BY", "EXPIRES", "URL"],
                |link| {
                    [
                        cell(&link.id),
                        cell(opens(link)),
                        cell(access(link)),
                        cell(format!(
                            "{}{}",
                            link.audience,
                            if link.has_password { ", password" } else { "" }
                        )),
                        cell(&link.created_by.name),
                        cell(format::until(link.expires_at)),
                        cell(link.url.as_deref().unwrap_or("-")),
                    ]
                },
            ),
            Self::Viewers { sandbox } => out.list(
                &client.list_viewers(&sandbox).await?,
                &format!("Nobody is watching {sandbox}."),
                ["NAME", "LINK", "ID"],
                |viewer| {
                    [
                        cell(&viewer.name),
                        cell(viewer.link_id.as_ref().map_or("-", LinkId::as_str)),
                        cell(viewer.id.as_ref().map_or("-", ViewerId::as_str)),
                    ]
                },
            ),
            Self::Kick { sandbox, viewer } => {
                client.remove_viewer(&sandbox, &viewer).await?;
                out.note("Removed. To keep them from coming back in another browser, revoke the link.");
                Ok(())
            }
            Self::Ports { id, ports } => {
                let link = client.update_link(&id, &UpdateLink { ports }).await?;
                out.done(&link, &ports_in_words(&link))
            }
            Self::Revoke { id } => {
                client.revoke_link(&id).await?;
                out.note(&format!("{id} is revoked."));
                Ok(())
            }
        }
    }
}
