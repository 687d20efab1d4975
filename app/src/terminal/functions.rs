use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{LinkId, Terminal};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    error::Error,
    ui::{Done, Fields},
};

#[server(prefix = "/fn", endpoint = "list_terminals", input = Json)]
pub async fn list_terminals(sandbox: String, link: Option<LinkId>) -> Result<Vec<Terminal>, Error> {
    server::run_by(
        link,
        |control, actor| async move { control.terminals.list_terminals(&actor, &sandbox).await },
    )
    .await
}

#[server(prefix = "/fn", endpoint = "open_terminal", input = Json)]
pub async fn open_terminal(sandbox: String, link: Option<LinkId>) -> Result<Terminal, Error> {
    server::run_by(link, |control, actor| async move {
        control.terminals.open_terminal(&actor, &sandbox, Default::default()).await
    })
    .await
}

#[server(prefix = "/fn", endpoint = "rename_terminal")]
pub async fn rename_terminal(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit_by(fields, |control, actor, fields| async move {
        let terminal = fields.parse("terminal", "a terminal's id")?;
        control
            .terminals
            .rename_terminal(&actor, fields.text("sandbox"), &terminal, fields.text("name"))
            .await?;
        Ok(Done::default())
    })
    .await
}

#[server(prefix = "/fn", endpoint = "close_terminal")]
pub async fn close_terminal(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit_by(fields, |control, actor, fields| async move {
        let terminal = fields.parse("terminal", "a terminal's id")?;
        control.terminals.close_terminal(&actor, fields.text("sandbox"), &terminal).await?;
        Ok(Done::default())
    })
    .await
}
