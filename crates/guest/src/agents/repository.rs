//! Clones the repository that an agent is to work on.

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::AgentRepository;
use tonic::Status;

use super::progress::start_of;
use crate::error::Result;
use crate::process::{Launch, Streams};

const ERROR_BYTES: usize = 2 << 10;
/// It can be repeated after it was cut short, and leaves alone a folder that is there. The helper stays in the
/// repository's settings, for later fetches and pushes. What it gives is a placeholder, which the gateway replaces.
const SCRIPT: &str = r#"
set -e
folder=$1 url=$2 branch=$3 origin=$4 variable=$5
if [ -n "$(ls -A "$folder")" ]; then
  [ "$(git -C "$folder" config --local remote.origin.url)" = "$url" ] && exit
  echo "$folder has other files in it. Choose another folder." >&2
  exit 1
fi
set --
[ -z "$branch" ] || set -- --branch "$branch"
[ -z "$variable" ] || set -- "$@" --config \
  "credential.$origin.helper=!f() { echo username=x-access-token; echo \"password=\$$variable\"; }; f"
rm -rf "$folder.pols-new"
GIT_TERMINAL_PROMPT=0 git clone --quiet "$@" -- "$url" "$folder.pols-new"
rmdir "$folder"
mv "$folder.pols-new" "$folder"
"#;

pub async fn clone(launch: Launch, folder: &str, repository: &AgentRepository) -> Result<()> {
    let AgentRepository { url, branch, origin, token_variable } = repository;
    let arguments =
        ["sh", "-c", SCRIPT, "sh", folder, url, branch, origin, token_variable].map(String::from).into();
    let (mut process, Streams { errors, .. }) =
        Launch { program: "sh".into(), arguments, ..launch }.on_pipes()?;
    let mut said = Vec::new();
    while let Some(errors) = &errors
        && let Some(data) = errors.read(CHUNK_BYTES).await
    {
        said.extend(data.iter().take(CHUNK_BYTES.saturating_sub(said.len())));
    }
    match process.wait().await {
        0 => Ok(()),
        _ => {
            let said = start_of(String::from_utf8_lossy(&said).trim(), ERROR_BYTES);
            Err(Status::failed_precondition(format!("cannot clone {url}: {said}")))
        }
    }
}
