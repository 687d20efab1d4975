use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Event, LinkScope, Page, Port, SharedView, Viewer};
use serde::{Deserialize, Serialize};
#[cfg(feature = "ssr")]
use {
    crate::server,
    pols_api::{ErrorCode, LinkId, Problem},
};

use crate::{
    error::Error,
    files::Browsed,
    terminal::FirstRead,
    ui::{Done, Fields, History},
};

/// What `tab` does not show is left empty.
#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub view: SharedView,
    pub tab: LinkScope,
    pub viewers: Vec<Viewer>,
    /// The desktop as a data URL, in the first response alone.
    pub picture: Option<String>,
    pub terminals: Option<FirstRead>,
    pub files: Option<Browsed>,
    pub changes: Option<crate::changes::Changes>,
    pub ports: Vec<Port>,
    pub history: History,
    /// Of CPU, memory and disk.
    pub limits: [u64; 3],
    pub events: Page<Event>,
}

#[cfg(feature = "ssr")]
fn link_id(text: &str) -> Result<LinkId, Problem> {
    text.parse().map_err(|_| Problem::new(ErrorCode::NotFound, "There is no such link."))
}

/// A tab that the link does not open stands for its first.
#[server(prefix = "/fn", endpoint = "shared_view", input = Json)]
pub async fn read_shared_view(
    link: String,
    #[server(default)] tab: String,
    #[server(default)] query: String,
) -> Result<Opened, Error> {
    use base64::prelude::*;
    let is_page = server::is_page();
    let opened = async {
        let control = server::control()?;
        let holder = control.authz.link_actor(&server::tokens(&control), &link_id(&link)?).await?;
        if is_page {
            // If it does not wake, the page says that it is paused, and its button says why.
            _ = control.sandboxes.wake_linked_sandbox(&holder).await;
        }
        let view = control.links.shared_view(&holder).await?;
        let id = view.sandbox_id.to_string();
        let asked = view.scopes.iter().find(|scope| scope.as_str() == tab);
        let mut opened = Opened {
            tab: asked.or(view.scopes.first()).copied().unwrap_or(LinkScope::Desktop),
            view,
            viewers: control.viewers.list_viewers(&holder, &id).await?,
            picture: None,
            terminals: None,
            files: None,
            changes: None,
            ports: Vec::new(),
            history: History::default(),
            limits: [0; 3],
            events: Page::whole(Vec::new()),
        };
        match opened.tab {
            LinkScope::Desktop if is_page => {
                let jpeg = control.desktops.thumbnail(&holder, &id).await.ok().flatten();
                opened.picture =
                    jpeg.map(|jpeg| format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg)));
            }
            LinkScope::Terminal if is_page => {
                let passive = holder.passive();
                let read = tokio::try_join!(
                    control.terminals.list_terminals(&passive, &id),
                    control.takeover.control_state(&holder, &id, pols_control::WaitTime::NONE)
                );
                opened.terminals = read.ok().map(|(terminals, control)| FirstRead { terminals, control });
            }
            LinkScope::Desktop | LinkScope::Terminal => {}
            LinkScope::Files => {
                opened.files = Some(
                    crate::files::browse(&control, &holder, &id, Some(opened.view.link_id.clone()), &query)
                        .await,
                )
            }
            LinkScope::Changes => {
                opened.changes = crate::changes::first(&control, &holder, &id, &query).await
            }
            LinkScope::Ports => {
                opened.ports = control.ports.list_ports(&holder, &id).await?;
                if let ([_], [only]) = (&opened.view.scopes[..], &opened.ports[..]) {
                    server::redirect_page(&crate::paths::with_query(
                        &format!("/ports/{}-{id}", only.port),
                        &[("link", &link)],
                    ));
                }
            }
            LinkScope::Stats => {
                let stats = control.stats.sandbox_stats(&holder, &id).await?;
                opened.history = History::new(&stats.samples, pols_api::Timestamp::now());
                opened.limits =
                    [stats.cpu_limit_millicores.into(), stats.memory_limit_bytes, stats.disk_limit_bytes];
            }
            LinkScope::Timeline => {
                opened.events =
                    control.timeline.list_events(&holder, crate::timeline::asked(Some(id), &query)?).await?;
            }
        }
        Ok::<_, Problem>(opened)
    };
    // A holder may have no login, so is never sent to get one.
    opened.await.inspect_err(|problem| server::set_status(problem.status)).map_err(Error)
}

#[server(prefix = "/fn", endpoint = "unlock_link")]
pub async fn unlock_link(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    let result = async {
        let (link, from) = (link_id(fields.text("link"))?, server::client_address()?);
        let control = server::control()?;
        let pass = control
            .authz
            .unlock_link(&server::tokens(&control), &link, fields.text("password"), from)
            .await?;
        server::add_header(http::header::SET_COOKIE, &server::cookies::link(control.site(), &link, &pass));
        Ok(Done::going_to(format!("/view/{link}")))
    };
    let result = result.await;
    server::answer_form(fields, result)
}

#[server(prefix = "/fn", endpoint = "wake_by_link")]
pub async fn wake_by_link(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    let result = async {
        let control = server::control()?;
        let holder =
            control.authz.link_actor(&server::tokens(&control), &link_id(fields.text("link"))?).await?;
        control.sandboxes.wake_linked_sandbox(&holder).await?;
        Ok(Done::default())
    };
    let result = result.await;
    server::answer_form(fields, result)
}
