//! The names of MCP tools, by which a policy's rule can mean an operation. A tool is only a way to an
//! operation, so a rule about a tool binds every other tool and route that leads there.

use crate::{
    BrowserAction, ComputerAction,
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

static BROWSER_TOOLS: [&str; 9] = [
    "browser_navigate",
    "browser_tabs",
    "browser_text",
    "browser_tree",
    "browser_click",
    "browser_fill",
    "browser_upload",
    "browser_console",
    "browser_network",
];

/// Tools that all have some effect, so that a rule about any of them is about it.
pub type Names = &'static [&'static str];

const TOOLS: &[(&[EventType], &[&str])] = &[
    (&[SandboxCreate], &["sandbox_create", "sandbox_run"]),
    (&[SandboxRead], &["sandbox_list", "sandbox_get", "sandbox_inspect"]),
    (&[StatsRead], &["sandbox_stats", "org_stats", "sandbox_metrics"]),
    (&[ImageRead], &["check_installed"]),
    (&[VaultList], &["vault_list"]),
    (&[SandboxStop], &["sandbox_stop"]),
    (&[SandboxPause], &["sandbox_pause"]),
    (&[SandboxUpdate], &["sandbox_update"]),
    (&[PortList, PortListeners], &["port_list"]),
    (&[PortPublish], &["port_publish"]),
    (&[ServiceAdd], &["service_add"]),
    (&[ServiceList], &["service_list"]),
    (&[ServiceLogs], &["service_logs"]),
    (&[ServiceRestart], &["service_restart"]),
    (&[ServiceRemove], &["service_remove"]),
    (&[SandboxResume], &["sandbox_resume"]),
    (&[SandboxFork], &["sandbox_fork"]),
    (&[CheckpointCreate], &["checkpoint_create"]),
    (&[CheckpointList], &["checkpoint_list"]),
    (&[FileDiff], &["sandbox_diff"]),
    (&[SandboxRestore, FileRestore], &["sandbox.restore", "sandbox_restore"]),
    (&[SandboxDelete], &["sandbox_delete", "sandbox_remove"]),
    (
        &[CommandRun, CommandStart, CommandInput, ServiceAdd],
        &[
            "sandbox_exec",
            "sandbox_shell",
            "command_start",
            "shell_run",
            "shell_start",
            "shell_send",
            "execute_local_command",
            "run_code",
            "install_package",
            "web_fetch",
            "local_page_scrape",
        ],
    ),
    (&[CommandRead], &["command_poll", "shell_read"]),
    (&[CommandKill], &["command_kill", "shell_stop"]),
    (
        &[FileRead, FileWatch, FileDiff],
        &[
            "file.read",
            "file_read",
            "sandbox_fs_read",
            "sandbox_fs_list",
            "sandbox_fs_stat",
            "read_file",
            "read_local_file",
            "list_files",
            "code_read",
            "code_glob",
            "code_grep",
        ],
    ),
    (
        &[FileWrite],
        &[
            "file_write",
            "sandbox_fs_write",
            "write_file",
            "write_local_file",
            "code_write",
            "code_edit",
            "code_patch",
        ],
    ),
    (&[FileMkdir], &["sandbox_fs_mkdir"]),
    (&[FileRemove], &["sandbox_fs_remove"]),
    (&[DesktopControl], &COMPUTER_TOOLS),
    (&[ComputerInput], &["computer_actions"]),
    (
        &[ComputerScreenshot, DesktopWatch, DesktopControl],
        &["computer_screenshot", "capture_screenshot", "capture_local_screenshot"],
    ),
    (&[DevtoolsOpen, DevtoolsConnect, BrowserInput, BrowserRead], &["browser_cdp"]),
    (&[HelpAsk], &["help_request"]),
    (&[HelpRead], &["help_wait"]),
    (&[ControlRead], &["control_wait"]),
    (&[VolumeRead], &["volume_list"]),
    (&[VolumeCreate], &["volume_create"]),
    (&[VolumeDelete], &["volume_remove"]),
];

pub fn all() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|(_, names)| names.iter().copied()).chain(BROWSER_TOOLS)
}

pub fn of_operation(operation: EventType) -> impl Iterator<Item = &'static str> {
    TOOLS
        .iter()
        .filter(move |(operations, _)| operations.contains(&operation))
        .flat_map(|(_, names)| names.iter().copied())
}

/// The action is judged once as each of these. A move or a wait has no tool of its own.
pub fn of_action(action: &ComputerAction) -> impl Iterator<Item = Names> {
    use ComputerAction::*;
    const KEY: Names = &["computer_key"];
    let (own, hold): (Names, _) = match action {
        Click { count: Some(2..), hold, .. } => (&["computer_double_click", "computer_click"], hold),
        Click { hold, .. } => (&["computer_click"], hold),
        DoubleClick { hold, .. } => (&["computer_double_click"], hold),
        Down { .. } | Up { .. } => (&["computer_drag", "computer_click", "computer_double_click"], &None),
        Drag { hold, .. } => (&["computer_drag"], hold),
        Scroll { hold, .. } => (&["computer_scroll"], hold),
        Type { .. } => (&["computer_type"], &None),
        Key { .. } | KeyDown { .. } | KeyUp { .. } | HoldKey { .. } => (KEY, &None),
        OpenBrowser {} | Navigate { .. } | GoBack {} | GoForward {} => (&["browser_navigate"], &None),
        Move { .. } => (&[], &None),
        Wait { .. } | Position {} | Screenshot { .. } | Zoom { .. } | PageUrl {} => {
            return None.into_iter().chain(None);
        }
    };
    Some(own).into_iter().chain(hold.as_ref().map(|_| KEY))
}

/// DevTools can do what each of them does.
pub fn of_devtools() -> impl Iterator<Item = Names> {
    BROWSER_TOOLS.chunks(1)
}

/// Its own tool is first. A rule against clicking, typing or seeing the screen also holds in the browser.
pub fn of_browser_action(action: &BrowserAction) -> Names {
    use BrowserAction::*;
    match action {
        Navigate { .. } | Back {} | Forward {} | Reload {} | OpenTab { .. } => &["browser_navigate"],
        ListTabs {} | SwitchTab { .. } | CloseTab { .. } => &["browser_tabs"],
        Text { .. } => &["browser_text", "computer_screenshot"],
        Tree { .. } => &["browser_tree", "computer_screenshot"],
        Click { .. } => &["browser_click", "computer_click"],
        Fill { .. } => &["browser_fill", "computer_type"],
        Upload { .. } => &["browser_upload", "computer_click"],
        Console {} => &["browser_console"],
        Network {} => &["browser_network"],
    }
}
