//! Importing OCI images. An image is untrusted input: skopeo fetches it as an unprivileged user, and
//! umoci, which must set owners, unpacks it with no network and no writable folder but the target.

mod adapt;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::progress::{self, Progress};
use super::reference::{LONGEST_NAME, is_word};
use super::store::Draft;
use super::{Error, Flavour, Reference, Store, digest, files, now};

const FETCH_SCRIPT: &str = include_str!("../../../../../image/import/fetch.sh");

/// Belongs to no account, to no server and to no sandbox.
const FETCHER_UID: u32 = 0x6FFF_0001;
const FETCHER_KEEPS: [&str; 9] = [
    "PATH",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
const UNPACKER_CAPABILITIES: [&str; 6] =
    ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_MKNOD", "CAP_SETFCAP"];
const CONFIG_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Source {
    /// An OCI archive or the output of `docker save`. Root opens this path, so it must never come
    /// from the unprivileged server.
    Archive(PathBuf),
    /// `plain_http` also accepts HTTP and unverified certificates; on loopback both always are.
    Registry { reference: String, plain_http: bool },
}

/// The parts of an OCI image's configuration that matter here.
#[derive(Deserialize)]
struct Config {
    os: String,
    architecture: String,
    config: Option<Process>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    env: Option<Vec<String>>,
    user: Option<String>,
    working_dir: Option<String>,
}

/// Refuses what can be refused before any work starts.
pub fn check(name: &str, source: &Source) -> Result<(), Error> {
    if let Source::Registry { reference, .. } = source {
        reference.parse::<Reference>()?;
    }
    if Flavour::from_name(name).is_some() {
        return Err(Error::Invalid(format!("{name} is the name of a built-in image; choose another")));
    }
    if !is_word(name, "._-:/@") || name.len() > LONGEST_NAME || name.starts_with(digest::PREFIX) {
        return Err(Error::Invalid(format!(
            "{name:?} cannot name an image; use up to {LONGEST_NAME} letters, digits and ._-:/@, not shaped like a digest"
        )));
    }
    Ok(())
}

pub fn import(
    store: &Store,
    source: &Source,
    scratch: &Path,
    report: &mut dyn FnMut(&Progress),
) -> Result<Draft> {
    for (program, package) in [("bwrap", "bubblewrap"), ("skopeo", "skopeo"), ("umoci", "umoci")] {
        progress::require(program, package)?;
    }
    let fetched = scratch.join("fetched");
    fetch(store, source, &fetched, report)?;
    let process = read_process(&fetched.join("config.json"))?;

    let folder = scratch.join("image");
    let unpacked = scratch.join("unpacked");
    files::create_folder(&unpacked)?;
    let unpacking = Progress::at("Unpacking the layers", 60);
    progress::follow(unpacker(&fetched, &unpacked)?, scratch, unpacking, report)?;
    if !fs::symlink_metadata(unpacked.join("rootfs"))?.is_dir() {
        bail!("the image's root is not a folder");
    }
    files::create_folder(&folder)?;
    files::rename(&unpacked.join("rootfs"), &folder.join("rootfs"))?;
    adapt::to_sandboxes(&folder.join("rootfs"), &process)
        .context("cannot prepare the image for sandboxes")?;
    Ok(Draft { folder, created_at: now() })
}

fn fetch(store: &Store, source: &Source, folder: &Path, report: &mut dyn FnMut(&Progress)) -> Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder)?;
    let give = |name: &str, content: &mut dyn Read| -> io::Result<()> {
        let mut file = File::create_new(folder.join(name))?;
        io::copy(content, &mut file)?;
        std::os::unix::fs::fchown(file, Some(FETCHER_UID), Some(FETCHER_UID))
    };

    let mut command = jail()?;
    command.envs(std::env::vars_os().filter(|(name, _)| FETCHER_KEEPS.iter().any(|kept| name == kept)));
    command.envs(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, "/var/tmp")));
    command.args(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]);
    command.args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]);
    command.arg("--bind").arg(folder).arg("/var/tmp");
    if matches!(source, Source::Archive(_)) {
        command.arg("--unshare-net");
    }
    command.args(["setpriv", "--clear-groups", "--inh-caps=-all"]);
    command.args([format!("--reuid={FETCHER_UID}"), format!("--regid={FETCHER_UID}")]);
    command.args(["env", "--chdir=/var/tmp", "bash", "-c", FETCH_SCRIPT, "fetch"]);

    let (step, logins) = match source {
        Source::Archive(path) => {
            File::open(path)
                .and_then(|mut archive| give("archive", &mut archive))
                .with_context(|| format!("cannot read {}", path.display()))?;
            command.arg("archive");
            ("Reading the archive", None)
        }
        Source::Registry { reference, plain_http } => {
            let reference: Reference = reference.parse()?;
            command.arg("registry").arg(reference.to_string());
            if *plain_http || reference.is_on_loopback() {
                command.arg("--src-tls-verify=false");
            }
            ("Downloading the image", fs::read(store.logins_file()).ok())
        }
    };
    give("auth.json", &mut logins.as_deref().unwrap_or(b"{}"))?;
    std::os::unix::fs::chown(folder, Some(FETCHER_UID), Some(FETCHER_UID))?;
    progress::follow(command, folder, Progress::at(step, 5), report)
}

fn unpacker(fetched: &Path, target: &Path) -> Result<Command> {
    let mut command = jail()?;
    command.env("PATH", "/usr/local/bin:/usr/bin").arg("--unshare-net");
    for capability in UNPACKER_CAPABILITIES {
        command.args(["--cap-add", capability]);
    }
    for system in ["/usr", "/lib", "/lib64"] {
        command.args(["--ro-bind-try", system, system]);
    }
    command.args(["--proc", "/proc"]);
    command.arg("--ro-bind").arg(fetched).arg("/in").arg("--bind").arg(target).arg("/out");
    command.args(["umoci", "raw", "unpack", "--image", "/in/layout:image", "/out/rootfs"]);
    Ok(command)
}

/// A command with no files, capabilities or environment but those added to it.
fn jail() -> Result<Command> {
    let mut command = crate::apparmor::command("bwrap")?;
    command.args([
        "--die-with-parent",
        "--new-session",
        "--unshare-pid",
        "--unshare-ipc",
        "--cap-drop",
        "ALL",
    ]);
    command.env_clear();
    Ok(command)
}

/// How the image's programs start, provided that the image can run on this host.
fn read_process(path: &Path) -> Result<Process> {
    // The fetcher wrote it, so it may be a link, a pipe or endless.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    let Config { os, architecture, config } =
        serde_json::from_reader(io::BufReader::new(file.take(CONFIG_BYTES)))
            .context("the image's configuration is not valid")?;
    let ours = host_architecture();
    if os != "linux" || architecture != ours {
        let platform = format!("{os:.20}/{architecture:.20}");
        bail!("the image is for {}; this host needs one for linux/{ours}", platform.escape_debug());
    }
    Ok(config.unwrap_or_default())
}

/// As OCI names it.
fn host_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
