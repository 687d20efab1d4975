//! The command for what the server suggests after a failure.

use pols_api::{NextOperation, NextStep};

pub fn command_for(step: &NextStep) -> Option<String> {
    let sandbox = step.sandbox.as_deref().unwrap_or("SANDBOX");
    let words = match step.operation {
        NextOperation::CreateSandbox => "new".to_owned(),
        NextOperation::GetControl => format!("control {sandbox} --wait"),
        NextOperation::GetSandbox => format!("get {sandbox}"),
        NextOperation::ListCheckpoints => format!("checkpoint ls {sandbox}"),
        NextOperation::ListEvents => "events".to_owned(),
        NextOperation::ListHelp => "inbox".to_owned(),
        NextOperation::ListLinks => format!("share ls {sandbox}"),
        NextOperation::ListPorts => format!("host ls {sandbox}"),
        NextOperation::ListRecordings => format!("replay ls {sandbox}"),
        NextOperation::ListSandboxes => "ls".to_owned(),
        NextOperation::ListSecrets => "vault ls".to_owned(),
        NextOperation::ListServices => format!("service ls {sandbox}"),
        NextOperation::ListTemplates => "template ls".to_owned(),
        NextOperation::ListVolumes => "volume ls".to_owned(),
        NextOperation::PublishPort => format!("host {sandbox} 3000"),
        NextOperation::ResumeSandbox => format!("resume {sandbox}"),
        NextOperation::SetSecret => {
            let (name, host) =
                step.secret.as_ref().map_or(("NAME", "example.com"), |secret| (&secret.name, &secret.host));
            format!("vault set {name} --kind bound --host {host}")
        }
        NextOperation::StartAgent => format!("agent start claude --sandbox {sandbox} PROMPT"),
        NextOperation::StopAgent => format!("agent stop {sandbox}"),
        NextOperation::StartDeviceLogin => "login".to_owned(),
        NextOperation::Other => return None,
    };
    Some(format!("pols {words}"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_suggested_command_is_valid() {
        for &operation in NextOperation::ALL.iter().filter(|operation| **operation != NextOperation::Other) {
            let command =
                command_for(&NextStep { operation, sandbox: Some("demo".into()), secret: None }).unwrap();
            assert!(crate::Cli::try_parse_from(command.split(' ')).is_ok(), "{command}");
        }
    }
}
