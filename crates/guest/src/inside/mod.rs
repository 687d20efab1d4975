//! The local socket, through which hooks and `pols` speak for this sandbox alone, with no key.
//!
//! A connection carries one `GuestCall` and its `HostReply`, each after its length. Hanging up cancels the call.

mod commands;
mod host;
mod mcp;

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::sync::Arc;
use std::time::Duration;

pub use commands::{hook_command, pols_command};
pub use host::Host;
use pols_channel::proto::guest_call::Call;
use pols_channel::proto::{GuestCall, HostReply};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use crate::account::Account;
use crate::agents::CodingAgent;
use crate::error::{Context, Result};
use crate::machine::Machine;

const SOCKET: &str = "/run/pols-guest/local.sock";
const MAX_CONNECTIONS: usize = 128;
/// A hook is given the whole of a file that its agent writes.
const MAX_CALL_BYTES: usize = 16 << 20;
/// After a failure to accept, as when no descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What a call gives, or why it failed.
pub type Outcome = std::result::Result<Vec<u8>, String>;

/// For root and `user`. A service's own account cannot use it.
pub fn listen(machine: &Machine, host: Arc<Host>, agent: Arc<CodingAgent>) -> Result<()> {
    let (path, user) = (machine.path(SOCKET), Account::user(machine)?);
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path).cannot_on("listen at", &path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))
        .and_then(|()| chown(&path, Some(user.uid.as_raw()), None))
        .cannot_on("change the owner of", &path)?;
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (host, agent) = (host.clone(), agent.clone());
            tokio::spawn(async move { (answer(stream, &host, &agent).await, slot).0 });
        }
    });
    Ok(())
}

async fn answer(mut stream: UnixStream, host: &Host, agent: &CodingAgent) -> io::Result<()> {
    let call = GuestCall::decode(&*read_message(&mut stream, MAX_CALL_BYTES).await?)?.call;
    let outcome = async {
        match call {
            Some(Call::Hook(hook)) => agent.hook(hook).await,
            Some(call @ (Call::Ask(_) | Call::Checkpoint(_) | Call::Mcp(_))) => host.call(call).await,
            _ => Err("The local socket has no such call.".into()),
        }
    };
    let reply = tokio::select! {
        outcome = outcome => match outcome {
            Ok(data) => HostReply { data: data.into(), ..HostReply::default() },
            Err(error) => HostReply { error, ..HostReply::default() },
        },
        _ = stream.read_u8() => return Ok(()),
    };
    stream.write_all(&framed(&reply)).await
}

fn framed(message: &impl Message) -> Vec<u8> {
    [&(message.encoded_len() as u32).to_be_bytes()[..], &message.encode_to_vec()].concat()
}

async fn read_message(stream: &mut UnixStream, max_bytes: usize) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await? as usize;
    if length > max_bytes {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = Vec::new();
    AsyncReadExt::take(stream, length as u64).read_to_end(&mut message).await?;
    Ok(message)
}

/// The client's side of one call.
struct Client(std::os::unix::net::UnixStream);

impl Client {
    fn send(call: Call) -> std::result::Result<Self, String> {
        let call = GuestCall { id: 0, call: Some(call) };
        if call.encoded_len() > MAX_CALL_BYTES {
            return Err(format!("A call to pols can be at most {} MiB.", MAX_CALL_BYTES >> 20));
        }
        let mut stream = std::os::unix::net::UnixStream::connect(SOCKET).map_err(unreachable)?;
        stream.write_all(&framed(&call)).map_err(unreachable).map(|()| Self(stream))
    }

    fn reply(&self) -> Outcome {
        let (mut length, mut stream) = ([0; 4], &self.0);
        stream.read_exact(&mut length).map_err(unreachable)?;
        let mut message = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut message).map_err(unreachable)?;
        host::outcome(HostReply::decode(&*message).map_err(|error| unreachable(error.into()))?)
    }

    fn hang_up(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

fn unreachable(error: io::Error) -> String {
    format!("pols cannot be reached at {SOCKET}: {error}. Try again, as `user` or as root.")
}
