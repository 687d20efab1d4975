//! Stock sshd, started for one connection and one key. Nothing listens on a port.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::sync::Mutex;
use tonic::Status;

use crate::account::{self, Account};
use crate::error::{Context, Result};
use crate::machine::{Machine, Owner};
use crate::{environment, privacy};

const SSHD: &str = "/usr/sbin/sshd";
const HOST_KEY: &str = "/etc/ssh/ssh_host_ed25519_key";
const SFTP_SERVERS: [&str; 3] =
    ["/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server"];
const MAX_KEY_BYTES: usize = 8 << 10;

/// The image's own sshd_config is not read, so no edit there can lock the owner out or let others in.
const SETTINGS: &str = "\
AuthenticationMethods publickey
PermitRootLogin prohibit-password
StrictModes no
PrintMotd no
AcceptEnv COLORTERM NO_COLOR
StreamLocalBindUnlink yes
ClientAliveInterval 15
ClientAliveCountMax 3
LogLevel ERROR
";

/// sshd's own ways to set variables cannot carry every value, so each session starts with a script.
const START_SESSION: &str = r#"
if [ -z "${SSH_ORIGINAL_COMMAND+set}" ]; then exec "$SHELL" -l; fi
set -- "$SSH_ORIGINAL_COMMAND"
unset SSH_ORIGINAL_COMMAND
exec "$SHELL" -c "$1"
"#;

#[derive(Default)]
pub struct Ssh {
    making_key: Mutex<()>,
    connections: AtomicU64,
}

/// One connection's configuration and key, which go when it is dropped.
pub struct Server(PathBuf);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Ssh {
    pub async fn host_key(&self, machine: &Machine) -> Result<String> {
        if !machine.path(SSHD).exists() {
            return Err(Status::failed_precondition(
                "this sandbox has no SSH server; install openssh-server in it",
            ));
        }
        let _only_maker = self.making_key.lock().await;
        let (private, public) = (machine.path(HOST_KEY), format!("{HOST_KEY}.pub"));
        if !private.exists() || machine.read(&public)?.is_empty() {
            let _ = fs::remove_file(&private);
            fs::create_dir_all(machine.path("/etc/ssh")).cannot("create /etc/ssh")?;
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(private).stdin(Stdio::null());
            let made = keygen.kill_on_drop(true).output().await.cannot("run ssh-keygen")?;
            if !made.status.success() {
                let cause = String::from_utf8_lossy(&made.stderr);
                return Err(Status::failed_precondition(format!("cannot make a host key: {}", cause.trim())));
            }
        }
        bare_key(&machine.read(&public)?)
            .ok_or_else(|| Status::failed_precondition(format!("{public} is damaged; remove it")))
    }

    pub async fn start_server(&self, machine: &Machine, public_key: &str) -> Result<(UnixStream, Server)> {
        let public_key = bare_key(public_key).ok_or_else(|| {
            Status::invalid_argument("the public key must be one line, such as the content of id_ed25519.pub")
        })?;
        self.host_key(machine).await?;
        privacy::refuse_during_entry(machine)?;
        let number = self.connections.fetch_add(1, Ordering::Relaxed);
        let directory = format!("/run/pols-guest/ssh/{}-{number}", std::process::id());
        let server = Server(machine.path(&directory));
        let sftp = SFTP_SERVERS.into_iter().find(|path| machine.path(path).exists());
        // An imported image's own user logs in as `user` too.
        let mut accounts = vec![(account::USER, Account::user(machine)?)];
        accounts.extend(machine.allows_root().then(|| ("root", Account::root(machine))));
        let configuration = format!(
            "{SETTINGS}AllowUsers {names}\nHostKey {host_key}\nAuthorizedKeysFile {own}/key\n\
             ForceCommand exec /bin/sh {own}/$USER.sh\n{sftp}\n",
            names = accounts.iter().map(|(login, _)| *login).collect::<Vec<_>>().join(" "),
            host_key = machine.path(HOST_KEY).display(),
            own = server.0.display(),
            sftp = sftp.map(|path| format!("Subsystem sftp {path}")).unwrap_or_default(),
        );
        machine.write(&format!("{directory}/sshd_config"), &configuration, 0o600, Owner::Root)?;
        machine.write(&format!("{directory}/key"), format!("{public_key}\n"), 0o644, Owner::Root)?;
        let folder = environment::shell_quoted(&account::working_directory(machine).to_string_lossy());
        for (login, account) in accounts {
            let variables = environment::as_script(&environment::for_account(machine, &account));
            let script = format!("cd {folder}\n{variables}{START_SESSION}");
            machine.write(
                &format!("{directory}/{login}.sh"),
                &script,
                0o640,
                Owner::RootAndGroup(account.gid),
            )?;
        }
        let spawn = || {
            fs::create_dir_all(machine.path("/run/sshd"))?;
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let mut sshd = Command::new(machine.path(SSHD));
            sshd.args(["-i", "-e", "-f"]).arg(server.0.join("sshd_config"));
            // It ends by itself when the stream does, hanging up on its sessions.
            let mut sshd =
                sshd.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).spawn()?;
            // It starts no session before the client has spoken, which is after this returns.
            let cgroup = machine.new_cgroup();
            if let Some((cgroup, process)) = cgroup.as_ref().zip(sshd.id()) {
                cgroup.adopt(process)?;
            }
            tokio::spawn(async move { (sshd.wait().await, cgroup) });
            ours.set_nonblocking(true)?;
            UnixStream::from_std(ours)
        };
        Ok((spawn().cannot("start sshd")?, server))
    }
}

/// "ALGORITHM BASE64": no options and no comment.
fn bare_key(line: &str) -> Option<String> {
    let line = line.trim();
    let mut words = line.split(' ');
    let (algorithm, blob) = (words.next()?, words.next()?);
    let consists =
        |word: &str, marks: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    let is_key = ["ssh-", "ecdsa-", "sk-"].iter().any(|family| algorithm.starts_with(family))
        && consists(algorithm, "-@.")
        && blob.starts_with("AAAA")
        && consists(blob, "+/=");
    (is_key && line.len() <= MAX_KEY_BYTES && !line.contains('\n')).then(|| format!("{algorithm} {blob}"))
}
