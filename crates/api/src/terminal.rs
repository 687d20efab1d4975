use crate::{Problem, TerminalId};

wire! {
    #[derive(Copy)]
    pub struct WindowSize {
        pub cols: u16,
        pub rows: u16,
    }

    /// A shell that lives in the sandbox until it exits, whoever is watching.
    pub struct Terminal {
        pub id: TerminalId,
        pub name: String,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct OpenTerminal {
        pub name: Option<String>,
        pub size: Option<WindowSize>,
    }

    #[serde(deny_unknown_fields)]
    pub struct RenameTerminal {
        pub name: String,
    }

    /// A text message to a terminal's socket. Binary messages are keystrokes.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum TerminalControl {
        Resize(WindowSize),
        /// This many more bytes of output have been drawn. Output pauses without these.
        Ack { bytes: u32 },
    }

    /// A text message from a terminal's socket. Binary messages are output.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum TerminalEvent {
        /// Reset the emulator to this size; the output that follows redraws the screen.
        Reset(WindowSize),
        Resized(WindowSize),
        Exit { exit_code: i32 },
        /// The last message of a socket that fails.
        Error(Problem),
        /// Lets a page, which cannot see pings, tell a quiet connection from a dead one.
        Heartbeat,
    }
}

#[macro_export]
macro_rules! terminal_endpoints {
    ($declare:ident) => { $declare! {
        /// List a sandbox's terminals
        list_terminals(sb: Path<str>) -> List<Terminal> {
            route: GET "/sandboxes/{sb}/terminals", tag: terminals, reply: "Oldest first",
            who: Viewer, scope: Commands, by: terminals.list_terminals,
        }

        /// Open a terminal with a login shell
        open_terminal(sb: Path<str>, request: Json<OpenTerminal>) -> Created<Terminal> {
            route: POST "/sandboxes/{sb}/terminals", tag: terminals, reply: "The terminal",
            who: Controller, scope: Commands, by: terminals.open_terminal,
        }

        /// Rename a terminal
        rename_terminal(
            sb: Path<str>, terminal: Path<TerminalId>, request: Json<RenameTerminal>
        ) -> Json<Terminal> {
            route: PATCH "/sandboxes/{sb}/terminals/{terminal}", tag: terminals, reply: "The terminal",
            who: Controller, scope: Commands, by: adapter,
        }

        /// Close a terminal and hang up its shell
        close_terminal(sb: Path<str>, terminal: Path<TerminalId>) -> NoContent {
            route: DELETE "/sandboxes/{sb}/terminals/{terminal}", tag: terminals, reply: "Closed",
            who: Controller, scope: Commands, by: terminals.close_terminal,
        }

        /// Attach to a terminal over a WebSocket
        ///
        /// Binary messages are keystrokes one way and output the other. Text messages are `TerminalControl`
        /// and `TerminalEvent`. Acknowledge each message of output, or it pauses.
        attach_terminal(sb: Path<str>, terminal: Path<TerminalId>) -> Socket {
            route: GET "/sandboxes/{sb}/terminals/{terminal}/stream", tag: terminals, reply: "A WebSocket",
            who: Viewer, scope: Commands, by: socket_adapter,
        }
    } };
}
