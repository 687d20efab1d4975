//! pols's own toolset.

mod checkpoints;
mod commands;
mod computer;
mod files;
mod people;
mod sandboxes;
mod serving;
mod update;

use crate::tool::Tool;

pub const INSTRUCTIONS: &str = "pols sandboxes are Linux machines with a desktop, a browser and Docker. Name one \
    by its id or name. Commands run as `user` in /home/user, with sudo. Running time is metered, so pause, stop or \
    delete a sandbox when you are done with it. For a command that may take over a minute, use command_start \
    and command_poll. sandbox_diff shows what has changed on the disk, and sandbox_restore undoes it. \
    When only a person can go on, as at a login or a CAPTCHA, call help_request.";

/// For the toolsets that are enough by themselves.
pub fn tools_to_get_a_sandbox() -> Vec<Tool> {
    let wanted = ["sandbox_create", "sandbox_list", "sandbox_resume", "sandbox_stop"];
    sandboxes::tools().into_iter().filter(|tool| wanted.contains(&&*tool.definition.name)).collect()
}

pub fn tools() -> Vec<Tool> {
    [
        sandboxes::tools(),
        update::tools(),
        checkpoints::tools(),
        commands::tools(),
        serving::tools(),
        files::tools(),
        computer::tools(),
        people::tools(),
    ]
    .concat()
}
