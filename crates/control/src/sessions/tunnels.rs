//! Byte streams into a sandbox: SSH, and forwarded ports.

use pols_api::SshHostKeys;
use pols_channel::{Target, Tunnel, proto};
use pols_supervisor::{Supervisor, guest};

use crate::{
    Actor, Ended, Error, Result,
    authz::{Authz, operations::Operation},
};

const MAX_KEY_BYTES: usize = 4096;
const MAX_HOST_KEYS: usize = 8;

#[derive(Clone)]
pub struct Tunnels {
    pub(crate) authz: Authz,
    pub(crate) supervisor: Supervisor,
}

impl Tunnels {
    pub async fn ssh_host_keys(&self, actor: &Actor, sandbox: &str) -> Result<SshHostKeys> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadHostKeys, sandbox).await?;
        let reported =
            guest::reply(permit.client(&sandbox).await?.get_ssh_host_keys(proto::Empty {})).await?;
        // They go into the caller's known_hosts, where anything more could vouch for other hosts.
        let keys =
            reported.keys.iter().take(MAX_HOST_KEYS).map(|key| bare_key(key).ok_or_else(guest::malformed));
        Ok(SshHostKeys { keys: keys.collect::<Result<_>>()? })
    }

    /// Leads to an SSH server that accepts this key and no other.
    pub async fn open_ssh(&self, actor: &Actor, sandbox: &str, public_key: &str) -> Result<(Tunnel, Ended)> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::OpenSsh, sandbox).await?;
        let public_key = bare_key(public_key).ok_or_else(|| {
            Error::invalid("public_key must be the line of a .pub file, such as `ssh-ed25519 AAAA…`.")
        })?;
        let tunnel = guest::dial(&self.supervisor.connection(&sandbox).await?, Target::Ssh { public_key })
            .await?
            .ok_or_else(guest::lost)?;
        permit.record("").await?;
        Ok((tunnel, permit.watch_revocation()?))
    }

    pub async fn forward_port(&self, actor: &Actor, sandbox: &str, port: u16) -> Result<(Tunnel, Ended)> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ForwardPort, sandbox).await?;
        let tunnel = guest::dial(&self.supervisor.connection(&sandbox).await?, Target::Port(port))
            .await?
            .ok_or_else(|| guest::nothing_listens(port))?;
        permit.record(&port.to_string()).await?;
        Ok((tunnel, permit.watch_revocation()?))
    }
}

/// `ALGORITHM BASE64`, without any comment.
fn bare_key(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let (algorithm, blob) = (words.next()?, words.next()?);
    let only =
        |word: &str, extra: &[u8]| word.bytes().all(|b| b.is_ascii_alphanumeric() || extra.contains(&b));
    let is_key = line.len() <= MAX_KEY_BYTES
        && ["ssh-", "ecdsa-", "sk-"].iter().any(|start| algorithm.starts_with(start));
    (is_key && only(algorithm, b"-@.") && only(blob, b"+/=")).then(|| format!("{algorithm} {blob}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_carries_no_options_markers_or_further_lines() {
        assert_eq!(bare_key("ssh-ed25519 AAAA+/= me@host\n* ssh-rsa BBBB").unwrap(), "ssh-ed25519 AAAA+/=");
        for line in [
            "",
            "ssh-ed25519",
            "@cert-authority * ssh-rsa AAAA",
            "command=\"id\" ssh-rsa AAAA",
            "ssh-rsa AA,AA",
        ] {
            assert_eq!(bare_key(line), None, "{line}");
        }
    }
}
