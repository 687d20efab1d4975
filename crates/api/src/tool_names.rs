//! The names of MCP tools, by which a policy's rule can mean an operation. A tool is only a way to an
//! operation, so a rule about a tool binds every other tool and route that leads there.

use crate::{
    ComputerAction,
    EventType::{self, *},
};

const COMPUTER_TOOLS: [&str; 6] = [
    "computer_click",
    "computer_double_click",
    "computer_drag",
    "computer_type",
    "computer_key",
    "computer_scroll",
];

const TOOLS: &[(&[EventType], &[&str])] = &[
    (&[SandboxCreate], &["sandbox_create", "sandbox_run"]),
    (&[SandboxRead], &["sandbox_list", "sandbox_get", "sandbox_inspect"]),
    (&[StatsRead], &["sandbox_stats", "org_stats", "sandbox_metrics"]),
    (&[ImageRead], &["check_installed"]),
    (&[VaultList], &["vault_list"]),
    (&[SandboxStop], &["sandbox_stop"]),
    (&[SandboxResume], &["sandbox_resume"]),
    (&[SandboxFork], &["sandbox_fork"]),
    (&[SandboxDelete], &["sandbox_delete", "sandbox_remove"]),
    (
        &[CommandRun, CommandStart],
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
    (&[CommandRead], &["command_poll"]),
    (&[CommandKill], &["command_kill"]),
    (
        &[FileRead, FileWatch],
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
    (&[FileWrite], &["file_write", "sandbox_fs_write", "write_file", "write_local_file"]),
    (&[FileMkdir], &["sandbox_fs_mkdir"]),
    (&[FileRemove], &["sandbox_fs_remove"]),
    (&[DesktopControl], &COMPUTER_TOOLS),
    (
        &[ComputerScreenshot, DesktopWatch, DesktopControl],
        &["computer_screenshot", "capture_screenshot", "capture_local_screenshot"],
    ),
    (&[DevtoolsOpen, DevtoolsConnect], &["browser_cdp"]),
    (&[HelpAsk], &["help_request"]),
    (&[HelpRead], &["help_wait"]),
    (&[ControlRead], &["control_wait"]),
    (&[VolumeRead], &["volume_list"]),
    (&[VolumeCreate], &["volume_create"]),
    (&[VolumeDelete], &["volume_remove"]),
];

pub fn all() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|(_, names)| names.iter().copied())
}

pub fn of_operation(operation: EventType) -> impl Iterator<Item = &'static str> {
    TOOLS
        .iter()
        .filter(move |(operations, _)| operations.contains(&operation))
        .flat_map(|(_, names)| names.iter().copied())
}

pub fn of_action(action: &ComputerAction) -> &'static str {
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
