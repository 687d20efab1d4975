//! Stock OpenSSH, configured to reach sandboxes through two hidden commands of this program: one carries
//! the connection, and the other vouches for the host key, so there is no known_hosts to go stale.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use pols_client::Client;

use crate::{
    credentials::{config_dir, write_private},
    output::print,
    stdio::{self, Stream},
};

const DOMAIN: &str = ".pols";
const KEY_FILE: &str = "id_ed25519";
const INSTALL_OPENSSH: &str = "Install the OpenSSH client, 8.5 or newer";

/// Run ssh to a sandbox, through the server
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols ssh web
  pols ssh web -- uname -a
  pols ssh web -- -N -L 8080:localhost:3000

For scp, sftp, rsync and editors, see `pols ssh-config`.")]
pub struct Ssh {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Options for ssh, and then a command
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
}

impl Ssh {
    pub async fn run(self, client: &Client) -> Result<i32> {
        // From here, the cause of a failure is not buried under ssh's own complaints.
        let id = client.get_sandbox(&self.sandbox, 0).await?.id;
        client.get_ssh_host_keys(id.as_str()).await?;
        // A file of our own leaves out what the user's gives to trusted hosts, such as their agent.
        let file = config_dir()?.join("ssh_config");
        write_private(&file, configuration()?.as_bytes())?;
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(file).arg(format!("{id}{DOMAIN}")).args(self.args);
        #[cfg(unix)]
        let result = Err(std::os::unix::process::CommandExt::exec(&mut ssh));
        #[cfg(not(unix))]
        let result = ssh.status().map(|status| status.code().unwrap_or(255));
        result.with_context(|| format!("Cannot run ssh. {INSTALL_OPENSSH}"))
    }
}

/// Print the lines that let OpenSSH reach any sandbox as NAME.pols
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols ssh-config >> ~/.ssh/config
  ssh web.pols
  rsync -a src/ web.pols:project/")]
pub struct Config {}

impl Config {
    pub fn run(self) -> Result<()> {
        print(&configuration()?)
    }
}

fn configuration() -> Result<String> {
    let program = command_word(text(&std::env::current_exe()?)?);
    let key = text(&private_key()?)?.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    let host = command_word("%h");
    // The first line is empty, for a file that does not end with a newline.
    Ok(format!(
        "
# pols sandboxes, as in `ssh NAME{DOMAIN}`
Host *{DOMAIN}
  User user
  ProxyCommand {escaped_program} ssh-proxy -- {host}
  KnownHostsCommand {program} ssh-known-hosts -- {host}
  UserKnownHostsFile none
  StrictHostKeyChecking yes
  UpdateHostKeys no
  IdentityFile \"{key}\"
  IdentitiesOnly yes
  ForwardAgent no
  ForwardX11 no",
        escaped_program = program.replace('%', "%%"),
    ))
}

fn text(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control) && !text.contains("${"));
    text.with_context(|| format!("OpenSSH cannot be given the path {}. Use a plainer one.", path.display()))
}

fn command_word(text: &str) -> String {
    if cfg!(windows) { format!("\"{text}\"") } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Makes the key on first use. It opens nothing without an API key, so it needs no passphrase.
fn private_key() -> Result<PathBuf> {
    let parent = config_dir()?;
    let folder = parent.join("ssh");
    let key = folder.join(KEY_FILE);
    if key.exists() {
        return Ok(key);
    }
    // Both halves appear in one step, and the first of several programs to get there wins.
    let cannot_write = || format!("Cannot write {}", folder.display());
    fs::create_dir_all(&parent).with_context(cannot_write)?;
    let staging = tempfile::tempdir_in(&parent).with_context(cannot_write)?;
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "pols", "-f"]).arg(staging.path().join(KEY_FILE));
    let made = keygen
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("Cannot run ssh-keygen. {INSTALL_OPENSSH}"))?;
    ensure!(made.status.success(), "ssh-keygen failed: {}", String::from_utf8_lossy(&made.stderr).trim());
    if let Err(error) = fs::rename(staging.path(), &folder) {
        ensure!(key.exists(), "{}: {error}. Delete that folder, and a new key is made.", cannot_write());
    }
    Ok(key)
}

fn sandbox_of(host: &str) -> &str {
    host.strip_suffix(DOMAIN).unwrap_or(host)
}

/// OpenSSH's ProxyCommand
#[derive(Args)]
pub struct Proxy {
    host: String,
}

impl Proxy {
    pub async fn run(self, client: &Client) -> Result<()> {
        let path = private_key()?.with_extension("pub");
        let public_key =
            fs::read_to_string(&path).with_context(|| format!("Cannot read {}", path.display()))?;
        let query = pols_api::SshQuery { public_key: public_key.trim().to_owned() };
        let (input, mut output) = client.open_ssh(sandbox_of(&self.host), &query).await?.into_tunnel();
        tokio::spawn(async move {
            let mut stdin = stdio::stdin();
            while let Some(Ok(piece)) = stdin.recv().await {
                input.write(piece).await;
            }
            input.close().await;
        });
        while let Some(data) = output.next().await? {
            Stream::Stdout.write(data).await?;
        }
        Ok(())
    }
}

/// OpenSSH's KnownHostsCommand
#[derive(Args)]
pub struct KnownHosts {
    host: String,
}

impl KnownHosts {
    pub async fn run(self, client: &Client) -> Result<()> {
        let keys = client.get_ssh_host_keys(sandbox_of(&self.host)).await?.keys;
        keys.iter().try_for_each(|key| print(&format!("{} {key}", self.host)))
    }
}
