//! Services. Their rows say what is to run, and the guest keeps it running.

use std::time::Duration;

use pols_api::{
    AddService, ErrorCode, ExecRequest, NextOperation, OutputPiece, Service, ServiceLogQuery, ServiceState,
    Status, limits, text::quoted,
};
use pols_channel::proto;
use pols_store as store;
use pols_store::{
    sandboxes::SandboxRow,
    services::{Program, ServiceRow},
};
use pols_supervisor::{GuestReport, commands::command_line, guest};

use crate::{
    Actor, Error, Result, WaitTime,
    authz::operations::Operation,
    checks::{name_taken, undeleted},
    sessions::{
        background::piece,
        exec::{Commands, checked_start},
    },
    validate,
};

/// The guest gives a service five seconds to end.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

impl Commands {
    /// By name.
    pub async fn list_services(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Service>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ListServices, sandbox).await?;
        let rows = store::services::list(&mut self.store.read(), &sandbox.id).await?;
        let report = self.supervisor.handle(&sandbox.id).map(|handle| handle.report()).unwrap_or_default();
        Ok(rows.into_iter().map(|row| service(row, &sandbox, &report)).collect())
    }

    /// A sandbox that is stopped starts it at its next boot.
    pub async fn add_service(&self, actor: &Actor, sandbox: &str, request: AddService) -> Result<Service> {
        let AddService { name, command, cwd } = request;
        let program = Program { command, cwd: cwd.filter(|cwd| !cwd.is_empty()) };
        if program.command.iter().chain(&program.cwd).map(|text| text.len() + 1).sum::<usize>()
            > limits::SERVICE_BYTES
        {
            let kib = limits::SERVICE_BYTES >> 10;
            return Err(Error::invalid(format!(
                "A service's command can have {kib} KiB. Put it in a script."
            )));
        }
        let request = ExecRequest {
            command: program.command.clone(),
            cwd: program.cwd.clone(),
            ..ExecRequest::default()
        };
        let actor = &actor.running(Operation::AddService, &request).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::AddService, sandbox).await?;
        validate::name(&name)?;
        checked_start(request, &sandbox)?;
        if sandbox.status == Status::Running {
            self.supervisor.running(&sandbox)?.require_current_guest().await?;
        }
        let line = command_line(&program.command, &self.supervisor.masks_of(&sandbox).await?);

        let mut tx = self.store.begin().await?;
        undeleted(&mut tx, &sandbox.id).await?;
        if store::services::list(&mut tx, &sandbox.id).await?.len() >= limits::SERVICES_PER_SANDBOX {
            let detail =
                format!("A sandbox can have {} services. Remove one first.", limits::SERVICES_PER_SANDBOX);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        if !store::services::insert(&mut tx, &sandbox.id, &name, &program).await? {
            return Err(name_taken("service", &name));
        }
        permit.commit(tx, &format!("{name}: {line}")).await?;
        self.once_started(&sandbox, &name).await
    }

    pub async fn restart_service(&self, actor: &Actor, sandbox: &str, name: &str) -> Result<Service> {
        let actor = &actor.with_object(name);
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::RestartService, sandbox).await?;
        self.supervisor.running(&sandbox)?;
        let mut tx = self.store.begin().await?;
        if !store::services::raise_revision(&mut tx, &sandbox.id, name).await? {
            return Err(unknown(&sandbox, name));
        }
        permit.commit(tx, name).await?;
        self.once_started(&sandbox, name).await
    }

    /// It ends with all that it started. In a paused sandbox it does so when that resumes.
    pub async fn remove_service(&self, actor: &Actor, sandbox: &str, name: &str) -> Result<()> {
        let actor = &actor.with_object(name);
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::RemoveService, sandbox).await?;
        let mut tx = self.store.begin().await?;
        if !store::services::delete(&mut tx, &sandbox.id, name).await? {
            return Err(unknown(&sandbox, name));
        }
        permit.commit(tx, name).await?;
        if let Ok(handle) = self.supervisor.running(&sandbox) {
            let has_ended = |report: &GuestReport| report.services.iter().all(|status| status.name != name);
            handle.until_reported_within(CHANGE_TIMEOUT, has_ended).await;
        }
        Ok(())
    }

    pub async fn read_service_logs(
        &self,
        actor: &Actor,
        sandbox: &str,
        name: &str,
        query: ServiceLogQuery,
    ) -> Result<OutputPiece> {
        let actor = &if query.offset.is_some() { actor.passive() } else { actor.clone() };
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadServiceLogs, sandbox).await?;
        let (offset, wait) = (query.offset.unwrap_or(0), WaitTime::new(query.wait_seconds)?.0);
        self.find_service(&sandbox, name).await?;
        let wait_millis = wait.as_millis().try_into().unwrap_or(u32::MAX);
        let read = proto::ServiceLogRead { name: name.to_owned(), offset, wait_millis };
        let mut client = self.supervisor.connection(&sandbox).await?.client();
        let reply = guest::reply_within(wait + guest::REPLY_TIMEOUT, client.read_service_log(read));
        // A page that shows them must not keep the sandbox from being idle.
        if wait.is_zero() {
            return Ok(piece(Some(reply.await?), offset));
        }
        tokio::select! {
            output = reply => Ok(piece(Some(output?), offset)),
            reason = permit.watch_revocation_and_pause(&sandbox)? => Err(reason),
        }
    }

    async fn once_started(&self, sandbox: &SandboxRow, name: &str) -> Result<Service> {
        let row = self.find_service(sandbox, name).await?;
        let Ok(handle) = self.supervisor.running(sandbox) else {
            return Ok(service(row, sandbox, &GuestReport::default()));
        };
        handle.until_reported_within(CHANGE_TIMEOUT, |report| status_of(&row, report).is_some()).await;
        Ok(service(row, sandbox, &handle.report()))
    }

    async fn find_service(&self, sandbox: &SandboxRow, name: &str) -> Result<ServiceRow> {
        let rows = store::services::list(&mut self.store.read(), &sandbox.id).await?;
        rows.into_iter().find(|row| row.name == name).ok_or_else(|| unknown(sandbox, name))
    }
}

fn unknown(sandbox: &SandboxRow, name: &str) -> Error {
    Error::not_found(format!("{} has no service {}. Check the name.", sandbox.name, quoted(name)))
        .next_on(NextOperation::ListServices, &sandbox.name)
}

fn status_of<'a>(row: &ServiceRow, report: &'a GuestReport) -> Option<&'a proto::ServiceStatus> {
    report.services.iter().find(|status| (&status.name, status.revision) == (&row.name, row.revision))
}

fn service(row: ServiceRow, sandbox: &SandboxRow, report: &GuestReport) -> Service {
    let status = status_of(&row, report);
    let state = match (sandbox.status, status) {
        (Status::Running, Some(status)) if status.running => ServiceState::Running,
        (Status::Running, Some(status)) if status.exit_code == Some(0) => ServiceState::Exited,
        (Status::Running, Some(_)) => ServiceState::Restarting,
        (Status::Running, None) => ServiceState::Starting,
        (status, _) if status.is_within_pause() => ServiceState::Paused,
        _ => ServiceState::Stopped,
    };
    Service {
        state,
        failures: status.map_or(0, |status| status.failures),
        exit_code: status.and_then(|status| status.exit_code),
        started_at: status.map(|status| status.started_unix_millis.into()),
        name: row.name,
        command: row.program.command,
        cwd: row.program.cwd,
    }
}
