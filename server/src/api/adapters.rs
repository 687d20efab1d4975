//! The endpoints whose arguments or replies differ from those of their method in `Control`.

use axum::{body::Body, extract::WebSocketUpgrade, response::Response};
use pols_api::*;
use pols_control::{Actor, ClientAddress, Control, WaitTime};

pub use crate::compat::computer_tools::answer_tool_calls;
use crate::{download, problem::Result, sockets};

pub async fn start_device_login(
    control: &Control,
    from: &ClientAddress,
    request: StartDeviceLogin,
) -> Result<DeviceLogin> {
    Ok(control.keys.start_device_login(&request.client_name, from.0)?)
}

pub async fn collect_device_login(
    control: &Control,
    _: &ClientAddress,
    request: CollectDeviceLogin,
) -> Result<DeviceLoginOutcome> {
    Ok(control.keys.collect_device_login(&request.device_code).await?)
}

pub async fn create_sandbox(
    control: &Control,
    actor: &Actor,
    request: CreateSandbox,
    key: Option<&str>,
    wait: WaitTime,
) -> Result<Sandbox> {
    let sandbox = control.sandboxes.create_sandbox(actor, request, key).await?;
    Ok(control.sandboxes.settled(actor, sandbox, wait).await?)
}

pub async fn fork_sandbox(
    control: &Control,
    actor: &Actor,
    sb: &str,
    request: ForkSandbox,
    key: Option<&str>,
    wait: WaitTime,
) -> Result<Sandbox> {
    let fork = control.sandboxes.fork_sandbox(actor, sb, request, key).await?;
    Ok(control.sandboxes.settled(actor, fork, wait).await?)
}

pub async fn fork_many(
    control: &Control,
    actor: &Actor,
    sb: &str,
    request: ForkMany,
    key: Option<&str>,
    wait: WaitTime,
) -> Result<Vec<Sandbox>> {
    let forks = control.sandboxes.fork_many(actor, sb, request, key).await?;
    Ok(futures::future::try_join_all(
        forks.into_iter().map(|fork| control.sandboxes.settled(actor, fork, wait)),
    )
    .await?)
}

pub async fn restore_sandbox(
    control: &Control,
    actor: &Actor,
    sb: &str,
    request: RestoreSandbox,
    wait: WaitTime,
) -> Result<Restored> {
    let restored = control.checkpoints.restore_sandbox(actor, sb, request).await?;
    Ok(Restored { sandbox: control.sandboxes.settled(actor, restored.sandbox, wait).await?, ..restored })
}

pub async fn get_patch(control: &Control, actor: &Actor, sb: &str, query: DiffQuery) -> Result<Response> {
    download::patch(control, actor, sb, query).await
}

pub async fn get_sandbox(control: &Control, actor: &Actor, sb: &str, wait: WaitTime) -> Result<Sandbox> {
    Ok(control.sandboxes.settled(actor, control.sandboxes.get_sandbox(actor, sb).await?, wait).await?)
}

pub async fn stop_sandbox(control: &Control, actor: &Actor, sb: &str, wait: WaitTime) -> Result<Sandbox> {
    Ok(control.sandboxes.settled(actor, control.sandboxes.stop_sandbox(actor, sb).await?, wait).await?)
}

pub async fn pause_sandbox(control: &Control, actor: &Actor, sb: &str, wait: WaitTime) -> Result<Sandbox> {
    Ok(control.sandboxes.settled(actor, control.sandboxes.pause_sandbox(actor, sb).await?, wait).await?)
}

pub async fn resume_sandbox(control: &Control, actor: &Actor, sb: &str, wait: WaitTime) -> Result<Sandbox> {
    Ok(control.sandboxes.settled(actor, control.sandboxes.resume_sandbox(actor, sb).await?, wait).await?)
}

pub async fn delete_sandbox(control: &Control, actor: &Actor, sb: &str, wait: WaitTime) -> Result<Sandbox> {
    Ok(control.sandboxes.settled(actor, control.sandboxes.delete_sandbox(actor, sb).await?, wait).await?)
}

pub async fn update_sandbox(
    control: &Control,
    actor: &Actor,
    sb: &str,
    request: UpdateSandbox,
) -> Result<Sandbox> {
    Ok(control.sandboxes.update_sandbox(actor, sb, request, None).await?)
}

pub async fn set_egress(
    control: &Control,
    actor: &Actor,
    sb: &str,
    request: SetEgress,
) -> Result<SandboxEgress> {
    Ok(control.egress.set_egress(actor, sb, request.policy, None).await?)
}

pub async fn rename_terminal(
    control: &Control,
    actor: &Actor,
    sb: &str,
    terminal: &TerminalId,
    request: RenameTerminal,
) -> Result<Terminal> {
    Ok(control.terminals.rename_terminal(actor, sb, terminal, &request.name).await?)
}

pub async fn choose_image(control: &Control, actor: &Actor, request: ChooseImage) -> Result<ImageStatus> {
    Ok(control.images.choose_default_image(actor, &request.name).await?)
}

pub async fn choose_runtime(control: &Control, actor: &Actor, request: ChooseRuntime) -> Result<Runtimes> {
    Ok(control.runtimes.choose_default_runtime(actor, request.runtime).await?)
}

pub async fn set_role(control: &Control, actor: &Actor, user: &UserId, request: SetRole) -> Result<()> {
    Ok(control.team.set_role(actor, user, request.role).await?)
}

pub async fn create_org(control: &Control, actor: &Actor, request: NameOrg) -> Result<Org> {
    Ok(control.team.create_org(actor, &request.name).await?)
}

pub async fn rename_org(control: &Control, actor: &Actor, request: NameOrg) -> Result<Org> {
    Ok(control.team.rename_org(actor, &request.name).await?)
}

pub async fn set_quota(control: &Control, actor: &Actor, org: &OrgId, quota: Quota) -> Result<QuotaStatus> {
    Ok(control.quotas.set_quota(actor, org, quota, None).await?)
}

pub async fn set_org_rules(control: &Control, actor: &Actor, request: SetOrgRules) -> Result<ToolPolicy> {
    let present = control.policies.tool_policy(actor).await?;
    let approval_seconds = request.approval_seconds.unwrap_or(present.approval_seconds);
    let org_rules = control.policies.set_org_rules(actor, &request.rules, approval_seconds, None).await?;
    Ok(ToolPolicy { org_rules, approval_seconds, ..present })
}

pub async fn set_key_rules(
    control: &Control,
    actor: &Actor,
    key: &KeyId,
    request: SetKeyRules,
) -> Result<()> {
    Ok(control.policies.set_key_rules(actor, key, &request.rules, None).await?)
}

pub async fn get_webhook(control: &Control, actor: &Actor) -> Result<Webhook> {
    Ok(Webhook { url: control.webhooks.webhook_url(actor).await?, secret: None })
}

pub async fn set_webhook(control: &Control, actor: &Actor, request: SetWebhook) -> Result<Webhook> {
    let secret = control.webhooks.set_webhook(actor, Some(&request.url), None).await?;
    Ok(Webhook { url: Some(request.url), secret })
}

pub async fn remove_webhook(control: &Control, actor: &Actor) -> Result<()> {
    Ok(control.webhooks.set_webhook(actor, None, None).await.map(drop)?)
}

pub async fn read_file(control: &Control, actor: &Actor, sb: &str, request: ReadFile) -> Result<Response> {
    let (info, bytes) = control.files.read_file(actor, sb, request).await?;
    Ok(download::attachment(&info.name, download::OPAQUE, Body::from_stream(bytes)))
}

pub async fn read_archive(
    control: &Control,
    actor: &Actor,
    sb: &str,
    request: ArchiveQuery,
) -> Result<Response> {
    let (info, bytes) = control.files.read_archive(actor, sb, request).await?;
    Ok(download::attachment(&format!("{}.tar", info.name), "application/x-tar", Body::from_stream(bytes)))
}

pub async fn take_screenshot(
    control: &Control,
    actor: &Actor,
    sb: &str,
    query: ScreenshotQuery,
) -> Result<Response> {
    let format = query.format.unwrap_or_default();
    Ok(download::inert(format.media_type(), control.desktops.screenshot(actor, sb, query).await?))
}

pub async fn export_events(
    control: &Control,
    actor: &Actor,
    query: EventQuery,
    export: ExportQuery,
) -> Result<Response> {
    download::events(control, actor, query, export).await
}

pub async fn export_usage(control: &Control, actor: &Actor, query: UsageQuery) -> Result<Response> {
    download::usage_csv(&control.metering.usage(actor, query).await?)
}

pub async fn get_recorded_terminal(
    control: &Control,
    actor: &Actor,
    sb: &str,
    recording: &str,
) -> Result<Response> {
    Ok(download::cast(recording, control.recordings.recorded_terminal(actor, sb, recording).await?))
}

pub async fn get_recorded_frame(
    control: &Control,
    actor: &Actor,
    sb: &str,
    query: FrameQuery,
) -> Result<Response> {
    Ok(download::frame(control.recordings.recorded_frame(actor, sb, query.at).await?))
}

pub async fn exec_stream(
    upgrade: WebSocketUpgrade,
    control: &Control,
    actor: &Actor,
    sb: &str,
    query: ExecStreamQuery,
) -> Result<Response> {
    let sandbox = control.sandboxes.get_sandbox(actor, sb).await?;
    let (control, actor) = (control.clone(), actor.clone());
    Ok(upgrade.on_upgrade(move |socket| sockets::exec::run(socket, control, actor, sandbox.id, query)))
}

pub async fn attach_terminal(
    upgrade: WebSocketUpgrade,
    control: &Control,
    actor: &Actor,
    sb: &str,
    terminal: &TerminalId,
) -> Result<Response> {
    let session = control.terminals.attach_terminal(actor, sb, terminal).await?;
    Ok(upgrade.on_upgrade(|socket| sockets::terminal::run(socket, Ok(session))))
}

pub async fn open_ssh(
    upgrade: WebSocketUpgrade,
    control: &Control,
    actor: &Actor,
    sb: &str,
    query: SshQuery,
) -> Result<Response> {
    let (tunnel, ended) = control.tunnels.open_ssh(actor, sb, &query.public_key).await?;
    Ok(upgrade.on_upgrade(|socket| sockets::tunnel::run(socket, tunnel, ended)))
}

pub async fn forward_port(
    upgrade: WebSocketUpgrade,
    control: &Control,
    actor: &Actor,
    sb: &str,
    port: u16,
) -> Result<Response> {
    let (tunnel, ended) = control.tunnels.forward_port(actor, sb, port).await?;
    Ok(upgrade.on_upgrade(|socket| sockets::tunnel::run(socket, tunnel, ended)))
}
