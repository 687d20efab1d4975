//! The tools of Embedenv's cloud server. They all act in the key's own workspace.

mod code;
mod files;
mod web;

use crate::{
    call::{Call, Failure, Result},
    tool::Tool,
};

pub const INSTRUCTIONS: &str = "These tools act in your own Linux workspace, never on the user's computer, whatever \
    their names say. It is made on first use and deleted, with its files, after 30 idle minutes. Relative paths \
    start at /home/user. There is no root: install packages with install_package.";

const HOME: &str = "/home/user";

pub fn tools() -> Vec<Tool> {
    [code::tools(), files::tools(), web::tools()].concat()
}

impl Call {
    /// Its id.
    async fn workspace(&self) -> Result<String> {
        self.say("Starting the workspace");
        Ok(self.api(|api| api.open_workspace()).await?.id.to_string())
    }
}

/// A session is a folder of the workspace.
fn session_folder(session_id: Option<&str>) -> Result<String> {
    let is_plain = |id: &str| {
        id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    match session_id {
        None | Some("") => Ok(HOME.to_owned()),
        Some(id) if is_plain(id) => Ok(format!("{HOME}/sessions/{id}")),
        Some(_) => Err(Failure::new("session_id can have up to 64 letters, digits, dashes and underscores.")),
    }
}
