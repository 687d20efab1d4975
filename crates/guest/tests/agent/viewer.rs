//! A terminal's viewer, with an emulator of its own.

use std::os::unix::fs::PermissionsExt;

use pols_channel::proto::terminal_input::Input;
use pols_channel::proto::terminal_output::Output;
use pols_channel::proto::*;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use crate::support::{Guest, in_time};

pub const SIZE: WindowSize = WindowSize { cols: 40, rows: 10 };

pub struct Viewer {
    input: mpsc::UnboundedSender<Input>,
    output: Streaming<TerminalOutput>,
    pub emulator: avt::Terminal,
    /// Since the last reset.
    pub received: String,
    pub resets: usize,
    pub exit_code: Option<i32>,
}

impl Guest {
    pub async fn open(&self, id: &str) -> Result<Terminal, Status> {
        let new = NewTerminal { id: id.into(), name: "shell".into(), size: Some(SIZE), by_agent: false };
        Ok(self.client().open_terminal(new).await?.into_inner())
    }

    /// Runs a script in place of the shell, once its first viewer is there.
    pub async fn open_running(&self, id: &str, script: &str) -> Viewer {
        let path = self.path(&format!("shell-{id}"));
        // Through a child, since a file that this process has had open for writing may be "busy".
        self.put(
            "script",
            format!("#!/bin/bash\nstty -echo; printf .; read -r; printf '\\b \\b'\n{script}\n"),
        );
        assert!(
            std::process::Command::new("cp").arg(self.path("script")).arg(&path).status().unwrap().success()
        );
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        self.set_shell(path.to_str().unwrap());
        self.open(id).await.unwrap();
        let mut viewer = self.attach(id).await.unwrap();
        viewer.until_shown(".").await;
        viewer.type_text("\n");
        viewer
    }

    pub async fn attach(&self, id: &str) -> Result<Viewer, Status> {
        let (input, queued) = mpsc::unbounded_channel();
        input.send(Input::Attach(TerminalRef { id: id.into() })).unwrap();
        let messages = UnboundedReceiverStream::new(queued).map(|input| TerminalInput { input: Some(input) });
        let output = self.client().attach_terminal(messages).await?.into_inner();
        let emulator = avt::Terminal::new(1, 1).unwrap();
        Ok(Viewer { input, output, emulator, received: String::new(), resets: 0, exit_code: None })
    }

    pub async fn close(&self, id: &str) -> Result<(), Status> {
        self.client().close_terminal(TerminalRef { id: id.into() }).await.map(drop)
    }
}

impl Viewer {
    pub fn send(&self, input: Input) {
        let _ = self.input.send(input);
    }

    pub fn type_text(&self, text: &str) {
        self.send(Input::Data(text.to_owned().into()));
    }

    /// Draws one message, and returns its length, which is still to be acknowledged.
    pub async fn draw(&mut self) -> u32 {
        let message = in_time(self.output.message()).await.unwrap();
        match message.unwrap_or_else(|| panic!("it ended with {:?}", self.text())).output.unwrap() {
            Output::Reset(size) => {
                self.emulator = avt::Terminal::new(size.cols as usize, size.rows as usize).unwrap();
                self.received.clear();
                self.resets += 1;
            }
            Output::Resized(size) => self.emulator.resize(size.cols as usize, size.rows as usize),
            Output::ExitCode(code) => self.exit_code = Some(code),
            Output::Data(data) => {
                let text = str::from_utf8(&data).unwrap();
                self.emulator.feed(text);
                self.received += text;
                return data.len() as u32;
            }
        }
        0
    }

    pub async fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            let drawn = self.draw().await;
            self.send(Input::AckBytes(drawn));
        }
    }

    pub async fn until_shown(&mut self, text: &str) {
        self.until(|viewer| viewer.text().contains(text)).await;
    }

    pub fn text(&self) -> String {
        self.emulator.screen().text().join("\n")
    }
}
