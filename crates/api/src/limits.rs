//! Limits that clients can rely on. docs/limits.md explains each.

pub const JSON_BODY_BYTES: usize = 4 << 20;
pub const EXEC_OUTPUT_BYTES: usize = 512 << 10;
/// The least that a request can lower that to.
pub const EXEC_MIN_OUTPUT_BYTES: usize = 256;
pub const EXEC_DEFAULT_TIMEOUT_SECONDS: u64 = 600;
pub const EXEC_MAX_TIMEOUT_SECONDS: u64 = 7 * 24 * 3600;
/// A foreground command is killed once it has had no client for this long, as after a restart of the server.
pub const EXEC_DETACH_SECONDS: u32 = 120;
/// How much stdin a client of a resumable command may send beyond what has been acknowledged.
pub const EXEC_STDIN_WINDOW_BYTES: usize = 1 << 20;
/// The end of each stream of a background command that outlasts its sandbox's boot.
pub const BACKGROUND_STORED_BYTES: usize = 64 << 10;
/// Of each sandbox, the latest that have ended.
pub const BACKGROUND_STORED_COMMANDS: u32 = 64;
pub const ENV_BYTES: usize = 128 << 10;
pub const LINK_DEFAULT_SECONDS: u64 = 3600;
pub const LINK_MAX_SECONDS: u64 = 30 * 24 * 3600;
pub const LINKS_PER_SANDBOX: usize = 100;
pub const PORTS_PER_SANDBOX: usize = 100;
pub const VOLUMES_PER_SANDBOX: usize = 8;
pub const VOLUME_DEFAULT_BYTES: u64 = 10 << 30;
pub const VOLUME_MIN_BYTES: u64 = 16 << 20;
pub const VOLUME_MAX_BYTES: u64 = 1 << 40;
pub const SANDBOX_MAX_CPUS: u32 = 256;
pub const SANDBOX_MIN_MEMORY_BYTES: u64 = 256 << 20;
pub const SANDBOX_MAX_MEMORY_BYTES: u64 = 1 << 40;
pub const SANDBOX_MIN_DISK_BYTES: u64 = 1 << 30;
pub const SANDBOX_MAX_DISK_BYTES: u64 = 2 << 40;
pub const LABELS_PER_OBJECT: usize = 32;
pub const LABEL_KEY_CHARS: usize = 63;
pub const LABEL_VALUE_CHARS: usize = 256;
/// Those that someone asked for.
pub const CHECKPOINTS_PER_SANDBOX: usize = 50;
pub const AUTOMATIC_CHECKPOINTS_PER_SANDBOX: usize = 250;
/// So much of a sandbox's automatic checkpoints is left out of the quota.
pub const CHECKPOINT_UNCOUNTED_BYTES: u64 = 64 << 20;
pub const FORKS_PER_CALL: u32 = 100;
pub const RESTORED_PATHS: usize = 1000;
/// Past this, the largest folders are folded.
pub const DIFF_ITEMS: u32 = 3000;
/// The same with `all`.
pub const DIFF_ALL_ITEMS: u32 = 50_000;
/// How long two states of a disk are compared for.
pub const DIFF_SECONDS: u32 = 120;
pub const REHEARSAL_SECONDS: u64 = 120;
pub const REHEARSALS_PER_ORG: u32 = 4;
pub const SERVICES_PER_SANDBOX: usize = 16;
/// A service's command and folder together.
pub const SERVICE_BYTES: usize = 16 << 10;
/// How long after a boot a request to a waking port waits for something to listen there.
pub const WAKING_PORT_SECONDS: u64 = 60;
/// For idle pause, idle stop and maximum life.
pub const TIMER_MAX_SECONDS: u64 = 365 * 24 * 3600;
pub const BACKGROUND_STDIN_BYTES: usize = 256 << 10;
pub const FILE_PAGE_MAX_ITEMS: u32 = 1000;
pub const SEARCH_DEFAULT_MATCHES: u32 = 100;
pub const SEARCH_MAX_MATCHES: u32 = 1000;
pub const SEARCH_CONTEXT_LINES: u32 = 10;
pub const TYPED_CHARS: usize = 10_000;
pub const SCROLL_CLICKS: u32 = 50;
pub const ACTIONS_PER_CALL: usize = 50;
/// All the waits of one call together.
pub const DESKTOP_WAIT_SECONDS: u64 = 240;
/// In base64. A call that has this much takes no further picture.
pub const PICTURE_BYTES_PER_CALL: usize = 32 << 20;
/// Of a page's text or tree, in one result.
pub const PAGE_TEXT_CHARS: usize = 50_000;
/// The end of a command's output that the timeline keeps.
pub const TIMELINE_OUTPUT_BYTES: usize = 4 << 10;
/// The start of a command's input that the timeline keeps.
pub const TIMELINE_STDIN_BYTES: usize = 4 << 10;
pub const POLICY_BYTES: usize = 16 << 10;
pub const APPROVAL_MAX_SECONDS: u32 = 24 * 3600;
pub const APPROVALS_PER_KEY: usize = 10;
/// For a request for help, and a note to the agent.
pub const NOTE_CHARS: usize = 1000;
pub const HELP_REQUESTS_PER_HOUR: u32 = 30;
pub const PROMPT_BYTES: usize = 32 << 10;
/// That an agent has yet to take up.
pub const WAITING_PROMPTS: usize = 20;
pub const TRIES_PER_PROMPT: u32 = 20;
/// The start of an agent's message or question that the timeline keeps.
pub const AGENT_MESSAGE_BYTES: usize = 8 << 10;
/// Calls and reported events from inside one sandbox. More are slowed down.
pub const INSIDE_CALLS_PER_SECOND: u32 = 5;
pub const INSIDE_CALLS_AT_ONCE: u32 = 1000;
/// From one sandbox, with the approvals that it withdraws.
pub const AGENT_QUESTIONS_PER_HOUR: u32 = 60;
pub const RECORDING_MAX_DAYS: u32 = 3650;
pub const RECORDING_MIN_BYTES: u64 = 1 << 20;
pub const SECRET_BYTES: usize = 64 << 10;
pub const SECRETS_PER_SANDBOX: usize = 100;
/// All that one sandbox's secrets hold together, when they are attached.
pub const SECRET_BYTES_PER_SANDBOX: usize = 512 << 10;
pub const SECRETS_PER_ORG: usize = 2000;
pub const INVITATION_DEFAULT_SECONDS: u64 = 7 * 24 * 3600;
pub const KEY_MAX_SECONDS: u64 = 10 * 365 * 24 * 3600;
/// For sandboxes, and everything else that is named by a DNS label.
pub const NAME_CHARS: usize = 40;
/// For the free-text names of people, orgs, keys and terminals.
pub const LABEL_CHARS: usize = 80;
pub const PASSWORD_MIN_CHARS: usize = 8;
pub const PASSWORD_MAX_CHARS: usize = 1024;
pub const PAGE_DEFAULT_ITEMS: u32 = 50;
pub const PAGE_MAX_ITEMS: u32 = 500;
pub const WAIT_MAX_SECONDS: u64 = 600;
pub const TERMINAL_MAX_CELLS_A_SIDE: u16 = 1000;
/// The largest WebSocket message that the server takes. A command's socket opens with a JSON request.
pub const SOCKET_MESSAGE_BYTES: usize = JSON_BODY_BYTES;
/// How often the server pings a WebSocket, and sends a heartbeat on those that a page reads.
pub const HEARTBEAT_SECONDS: u64 = 5;
/// A WebSocket that has been silent for this long is dead.
pub const SOCKET_SILENCE_SECONDS: u64 = 30;

/// Covers a cold start of the desktop and the browser, or typing the longest text.
pub const DESKTOP_ACTION_SECONDS: u64 = 300;

/// A container's uids and gids are below this.
pub const CONTAINER_IDS: u32 = 1 << 19;

/// Threads count as processes.
pub const PROCESSES_PER_CPU: u32 = 2048;
