//! Brings an agent's work to this machine: as a patch, or as a branch.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pols_api::{DiffQuery, ExecRequest};
use pols_client::Client;
use serde_json::json;

use crate::{commands::diff::print_patch, git, output::Output};

const REF: &str = "refs/pols/work";
/// Commits what is uncommitted on top of HEAD. The agent's own index and branch stay as they are.
const SNAPSHOT: &str = r#"
set -e
index=$(git rev-parse --git-path index)
export GIT_INDEX_FILE="$index.pols"
trap 'rm -f "$GIT_INDEX_FILE"' EXIT
[ ! -e "$index" ] || cp -p "$index" "$GIT_INDEX_FILE"
git add --all
tree=$(git write-tree)
head=$(git rev-parse --verify --quiet HEAD) || true
last=$(git rev-parse --verify --quiet "$1") || true
if [ "$tree" = "$(git rev-parse --verify --quiet 'HEAD^{tree}')" ]; then
  git update-ref "$1" "$head"
elif [ -z "$last" ] || [ "$tree $head" != "$(git log -1 --format='%T %P' "$last")" ]; then
  git update-ref "$1" "$(git commit-tree ${head:+-p "$head"} -m "$2" "$tree")"
fi
"#;

pub async fn patch(client: &Client, sandbox: &str) -> Result<()> {
    let agent = client.get_agent(sandbox, 0).await?;
    let base = agent.base_checkpoint.with_context(|| {
        format!(
            "{0} has no checkpoint from before its agent's first prompt: it is a later fork, its code is not in place \
             yet, or that checkpoint was deleted. `pols agent fetch {0}` brings all its work",
            agent.sandbox
        )
    })?;
    let query = DiffQuery { from: Some(base.to_string()), path: Some(agent.folder), ..DiffQuery::default() };
    print_patch(client, sandbox, &query).await
}

pub async fn fetch(client: &Client, sandbox: &str, branch: Option<String>, out: Output) -> Result<()> {
    let here = Path::new(".");
    ensure!(
        git::place_of(here).is_some(),
        "This folder is in no git repository. Run this in yours, or use `pols agent patch`."
    );
    let agent = client.get_agent(sandbox, 0).await?;
    let branch = branch.unwrap_or_else(|| format!("pols/{}", agent.sandbox));
    let target = format!("refs/heads/{branch}");
    git::run(here, ["check-ref-format", &target])
        .ok()
        .with_context(|| format!("{branch:?} cannot name a branch. Choose another"))?;

    let subject = pols_api::text::shortened(agent.task.lines().next().unwrap_or("Work of an agent"), 72);
    let command = ["sh", "-c", SNAPSHOT, "sh", REF, &subject].map(String::from).into();
    let request = ExecRequest { command, cwd: Some(agent.folder.clone()), ..ExecRequest::default() };
    let snapshot = client.exec(agent.sandbox_id.as_str(), &request).await?;
    ensure!(
        snapshot.exit_code == 0,
        "Cannot commit the work in {}: {}\n`pols agent patch` needs no repository.",
        agent.folder,
        snapshot.stderr.trim()
    );

    // Git's own protocol sends only what is missing here, and checks what a sandbox sends.
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let upload = shlex::try_join([&*program, "exec", agent.sandbox_id.as_str(), "--", "git", "upload-pack"])?;
    // What this command last fetched from this sandbox may be replaced, but no other work.
    let (mark, tip) = (format!("refs/pols/fetched/{}/{branch}", agent.sandbox_id), |name: &str| {
        git::run(here, ["rev-parse", "--verify", "--quiet", name]).ok()
    });
    let force = if tip(&target) == tip(&mark) { "+" } else { "" };
    let options =
        ["-c", "fetch.fsckObjects=true", "fetch", "--no-tags", "--no-recurse-submodules", "--atomic"];
    let source = [
        "--upload-pack",
        &upload,
        &agent.folder,
        &format!("{force}{REF}:{target}"),
        &format!("+{REF}:{mark}"),
    ];
    git::run(here, options.into_iter().chain(source)).with_context(|| {
        format!(
            "Cannot update {branch}. If it has other work or is checked out, choose another with --branch"
        )
    })?;
    let commit = tip(&target).unwrap_or_default();
    out.show(&json!({ "branch": branch, "commit": commit.trim() }), || branch.clone())
}
