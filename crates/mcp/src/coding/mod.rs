//! Tools for an agent that works on code in a sandbox, and has no others. Each result is sized for a model to read.

mod apply;
mod edit;
mod patch;
mod remote;
mod search;
mod shell;
mod text;

use crate::tool::Tool;

pub const INSTRUCTIONS: &str = "These tools work on code in a pols sandbox, a Linux machine with git, Docker and \
    sudo. Name one by its id or name. Relative paths start at /home/user. Find code with code_glob and code_grep, \
    read it with code_read, and change it with code_edit or code_patch. Use shell_run for a command that ends \
    within a minute, and shell_start for servers, long builds and programs that ask questions.";

pub fn tools() -> Vec<Tool> {
    [crate::pols::tools_to_get_a_sandbox(), search::tools(), edit::tools(), apply::tools(), shell::tools()]
        .concat()
}
