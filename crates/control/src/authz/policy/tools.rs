//! The names by which a rule can mean an operation. A tool is only a way to an operation, so a rule
//! about a tool binds every other tool and route that leads there.

use pols_api::ComputerAction;

use crate::authz::operations::Operation::{self, *};

const COMPUTER_TOOLS: [&str; 6] = [
    "computer_click",
    "computer_double_click",
    "computer_drag",
    "computer_type",
    "computer_key",
    "computer_scroll",
];

const TOOLS: &[(&[Operation], &[&str])] = &[
    (&[CreateSandbox], &["sandbox_create", "sandbox_run"]),
    (&[ReadSandbox], &["sandbox_list", "sandbox_get", "sandbox_inspect"]),
    (&[ReadStats], &["sandbox_stats", "org_stats", "sandbox_metrics"]),
    (&[ReadImages], &["check_installed"]),
    (&[ListSecrets], &["vault_list"]),
    (&[StopSandbox], &["sandbox_stop"]),
    (&[ResumeSandbox], &["sandbox_resume"]),
    (&[ForkSandbox], &["sandbox_fork"]),
    (&[DeleteSandbox], &["sandbox_delete", "sandbox_remove"]),
    (
        &[Exec, ResumeExec, StartCommand],
        &[
            "sandbox_exec",
            "sandbox_shell",
            "command_start",
            "execute_local_command",
            "run_code",
            "install_package",
            "web_fetch",
            "local_page_scrape",
        ],
    ),
    (&[ReadCommands], &["command_poll"]),
    (&[KillCommand], &["command_kill"]),
    (
        &[ReadFiles, WatchFiles],
        &[
            "file.read",
            "file_read",
            "sandbox_fs_read",
            "sandbox_fs_list",
            "sandbox_fs_stat",
            "read_file",
            "read_local_file",
            "list_files",
        ],
    ),
    (&[WriteFile], &["file_write", "sandbox_fs_write", "write_file", "write_local_file"]),
    (&[MakeDirectory], &["sandbox_fs_mkdir"]),
    (&[RemoveFile], &["sandbox_fs_remove"]),
    (&[ControlDesktop], &COMPUTER_TOOLS),
    (
        &[Screenshot, WatchDesktop, ControlDesktop],
        &["computer_screenshot", "capture_screenshot", "capture_local_screenshot"],
    ),
    (&[OpenDevTools, ConnectDevTools], &["browser_cdp"]),
    (&[AskForHelp], &["help_request"]),
    (&[ReadHelp], &["help_wait"]),
    (&[ReadControl], &["control_wait"]),
    (&[ReadVolumes], &["volume_list"]),
    (&[CreateVolume], &["volume_create"]),
    (&[DeleteVolume], &["volume_remove"]),
];

pub(super) fn all_names() -> impl Iterator<Item = &'static str> {
    let operations = Operation::ALL.iter().map(|operation| operation.row().name.as_str());
    operations.chain(TOOLS.iter().flat_map(|(_, names)| names.iter().copied()))
}

pub(super) fn names_of(
    operation: Operation,
    tool: Option<&'static str>,
) -> impl Iterator<Item = &'static str> {
    let tools = TOOLS.iter().filter(move |(operations, _)| operations.contains(&operation));
    [operation.row().name.as_str()]
        .into_iter()
        .chain(tools.flat_map(|(_, names)| names.iter().copied()))
        .chain(tool)
}

pub(super) fn of_action(action: &ComputerAction) -> &'static str {
    let [click, double_click, drag, typing, key, scroll] = COMPUTER_TOOLS;
    match action {
        ComputerAction::Click { .. } => click,
        ComputerAction::DoubleClick { .. } => double_click,
        ComputerAction::Drag { .. } => drag,
        ComputerAction::Type { .. } => typing,
        ComputerAction::Key { .. } => key,
        ComputerAction::Scroll { .. } => scroll,
    }
}
