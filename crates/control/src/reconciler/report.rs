//! Gives a guest its identity, and follows what it reports.

use std::time::Duration;

use pols_api::{Change, ErrorCode, Listener, Terminal, limits};
use pols_channel::{Connection, proto};
use pols_runtime::ByteStream;
use tonic::Streaming;

use super::Reconciler;
use crate::{Error, Result, guest, live::GuestReport, ports, sandboxes::SandboxRow, validate::shortened};

const FIRST_REPORT_WAIT: Duration = Duration::from_secs(10);
/// Bounds how often a guest can make every open page read again.
const REPORT_PAUSE: Duration = Duration::from_millis(100);
const MAX_REPORTED_ITEMS: usize = 200;

pub(super) struct Reports {
    connection: Connection,
    stream: Streaming<proto::GuestState>,
}

impl Drop for Reports {
    /// Ends every command, terminal and tunnel that still uses the channel.
    fn drop(&mut self) {
        self.connection.close();
    }
}

impl Reconciler {
    /// Once this returns, the sandbox is usable.
    pub(super) async fn greet(&self, stream: ByteStream, sandbox: &SandboxRow) -> Result<Reports> {
        let connection = pols_channel::connect(stream)
            .await
            .map_err(|error| Error::new(ErrorCode::GuestFailed, error.to_string()))?;
        let mut given = self.live.configuring.lock().await;
        self.desk(sandbox).configure(&connection, &mut given).await?;
        let stream = guest::reply(connection.client().watch(proto::Empty {})).await?;
        let mut reports = Reports { connection, stream };
        let first = tokio::time::timeout(FIRST_REPORT_WAIT, reports.stream.message()).await;
        self.take_report(first.map_err(|_| guest::lost())??.ok_or_else(guest::lost)?, sandbox);
        self.live.connection.send_replace(Some(reports.connection.clone()));
        Ok(reports)
    }

    /// Returns when the channel ends.
    pub(super) async fn follow(&self, mut reports: Reports, sandbox: &SandboxRow) {
        while let Ok(Some(state)) = reports.stream.message().await {
            self.take_report(state, sandbox);
            tokio::time::sleep(REPORT_PAUSE).await;
        }
    }

    pub(super) fn disconnect(&self) {
        self.live.connection.send_replace(None);
        self.live.observed.lock().guest = GuestReport::default();
    }

    fn take_report(&self, state: proto::GuestState, sandbox: &SandboxRow) {
        let report = bounded(state);
        let mut observed = self.live.observed.lock();
        if observed.guest != report {
            if observed.guest.running_commands && !report.running_commands {
                observed.uses.command_ended();
            }
            observed.guest.running_commands = report.running_commands;
            let id = self.id.clone();
            let change = if observed.guest == report { Change::Work { id } } else { Change::Sandbox { id } };
            observed.guest = report;
            self.control.changes.publish(&sandbox.org_id, change);
        }
    }
}

fn bounded(state: proto::GuestState) -> GuestReport {
    let text = |text: &str| shortened(text, limits::LABEL_CHARS);
    let listener = |listener: &proto::Listener| {
        let port =
            u16::try_from(listener.port).ok().filter(|port| *port != 0 && !ports::is_reserved(*port))?;
        Some(Listener { port, process: text(&listener.process) })
    };
    let terminal = |terminal: &proto::Terminal| {
        Some(Terminal { id: terminal.id.parse().ok()?, name: text(&terminal.name) })
    };
    GuestReport {
        listeners: state.listeners.iter().filter_map(listener).take(MAX_REPORTED_ITEMS).collect(),
        terminals: state.terminals.iter().filter_map(terminal).take(MAX_REPORTED_ITEMS).collect(),
        desktop_running: state.desktop_running,
        running_commands: state.running_commands > 0,
        revision: state.revision,
    }
}
