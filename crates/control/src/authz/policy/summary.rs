//! A call in words: for the person who is asked, and for the timeline.

use pols_api::text::shortened;
use pols_masking::{Credential, Masks};
use pols_supervisor::commands::command_line;

use crate::{
    Actor,
    authz::{operations::Operation, policy::Target},
};

const SUMMARY_CHARS: usize = 300;

pub(super) fn for_timeline(actor: &Actor, operation: Operation, on: &Target) -> String {
    let what = match &actor.call.command {
        Some(command) => {
            let own = Masks::new(Credential::among(&command.variables));
            command_line(
                &command.words.iter().map(|argument| own.apply(argument)).collect::<Vec<_>>(),
                &on.masks,
            )
        }
        None => on.masks.apply(&actor.call.request),
    };
    format!("{}: {what}", operation.row().name)
}

/// Such as "Delete the volume data".
pub(super) fn for_approval(actor: &Actor, operation: Operation, on: &Target) -> String {
    use Operation::*;
    let (object, sandbox) = (&actor.call.object, on.sandbox.map_or("", |sandbox| &sandbox.name));
    let words = match operation {
        CreateSandbox => "Create a sandbox".to_owned(),
        ForkSandbox => format!("Fork the sandbox {sandbox}"),
        UpdateSandbox => format!("Change the sandbox {sandbox}: {object}"),
        ResumeSandbox => format!("Resume the sandbox {sandbox}"),
        PauseSandbox => format!("Pause the sandbox {sandbox}"),
        StopSandbox => format!("Stop the sandbox {sandbox}"),
        DeleteSandbox => format!("Delete the sandbox {sandbox}"),
        CreateCheckpoint => format!("Take a checkpoint of {sandbox}"),
        DeleteCheckpoint => format!("Delete the checkpoint {object} of {sandbox}"),
        RestoreSandbox => {
            format!("Restore the whole disk of {sandbox} to {object}, which ends its processes")
        }
        RestorePaths => format!("Restore {object} in {sandbox}"),
        SetEgress => format!("Change the network policy of {sandbox}"),
        SaveTemplate => format!("Save {sandbox} as a template"),
        ShareTemplate => format!("Share the template {object} with the org"),
        UnshareTemplate => format!("Stop sharing the template {object}"),
        DeleteTemplate => format!("Delete the template {object}"),
        CreateVolume => "Create a volume".to_owned(),
        DeleteVolume => format!("Delete the volume {object}"),
        SetOwnSecret | SetOrgSecret if actor.call.effects.is_empty() => format!("Add {object} to the vault"),
        SetOwnSecret | SetOrgSecret => format!("Overwrite {object} in the vault"),
        DeleteOwnSecret | DeleteOrgSecret => format!("Delete {object} from the vault"),
        RotateVaultKey => "Rotate the vault's key".to_owned(),
        SetRole => format!("Make {object}"),
        RemoveMember => format!("Remove {object} from the org"),
        RenameOrg => format!("Rename the org to {object}"),
        SetQuota => format!("Change the quota of {object}"),
        RemoveImage => format!("Remove the image {object}"),
        RedactEvent => format!("Erase the text of {object}"),
        Exec | StartCommand => format!("Run a command in {sandbox}"),
        StartAgent => format!("Start {object}"),
        PromptAgent => format!("Send a prompt to the agent in {sandbox}"),
        StopAgent => format!("Stop the agent in {sandbox}"),
        UseAgentTool => format!("Use the tool {object} in {sandbox}"),
        ReadFiles if !object.is_empty() => format!("Read {object} in {sandbox}"),
        AddService => format!("Add a service to {sandbox}"),
        RestartService => format!("Restart the service {object} in {sandbox}"),
        RemoveService => format!("Remove the service {object} from {sandbox}"),
        KillCommand => format!("Kill {object} in {sandbox}"),
        WriteFile => format!("Write {object} in {sandbox}"),
        MoveFile => format!("Move {object} in {sandbox}"),
        RemoveFile => format!("Remove {object} in {sandbox}"),
        OpenTerminal => format!("Open a terminal in {sandbox}"),
        CloseTerminal => format!("Close the terminal {object} in {sandbox}"),
        OpenSsh => format!("Connect to {sandbox} over SSH"),
        ComputerInput => format!("Use the desktop of {sandbox}"),
        BrowserInput => format!("Use the browser of {sandbox}"),
        ShareView => format!("Make a view-only link to {sandbox}"),
        ShareControl => format!("Make a control link to {sandbox}"),
        SetLinkPorts => format!("Change the ports of {object} to {sandbox}"),
        RevokeLink => format!("Revoke {object} to {sandbox}"),
        RemoveViewer => format!("Remove {object} from the view of {sandbox}"),
        PublishPort => format!("Publish {object} of {sandbox}"),
        UnpublishPort => format!("Unpublish {object} of {sandbox}"),
        _ => {
            let of = if object.is_empty() { String::new() } else { format!(" for {object}") };
            let within = if sandbox.is_empty() { String::new() } else { format!(" on {sandbox}") };
            format!("Allow {}{of}{within}", operation.row().name)
        }
    };
    shortened(&on.masks.apply(&words), SUMMARY_CHARS)
}
