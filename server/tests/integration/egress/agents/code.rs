//! How the code and the keys get in, and several tries.

use pols_api::{AgentKind::Claude, AgentState};
use serde_json::json;

use super::*;
use crate::harness::assert_contains;

#[tokio::test]
async fn what_is_missing_is_named_with_its_fix_before_anything_is_created() {
    let lab = Lab::without_keys(json!({})).await;
    let refused = async |args: &[&str], cause: &str| {
        lab.start_command(Claude, args).args(&["Go"]).fails(125, cause).await
    };
    let fix = "pols vault set ANTHROPIC_API_KEY --kind bound --host api.anthropic.com";
    refused(&[], fix).await;
    refused(&["--dir", "shop"], fix).await;
    lab.server.pols(&["vault", "set", "ANTHROPIC_API_KEY"]).stdin(KEY).ok().await;
    refused(&[], "would enter the sandbox").await;
    lab.bind("ANTHROPIC_API_KEY", "api.anthropic.com", KEY).await;
    let private = "git@github.com:acme/private.git";
    refused(&["--repo", private], "pols vault set GITHUB_TOKEN --kind bound --host github.com").await;
    refused(&["--repo", "https://me:hunter2@github.com/acme/shop"], "put the token in the vault").await;
    refused(&["--egress", "@npm"], "must reach api.anthropic.com").await;
    refused(&["--dir", "nowhere"], "Cannot read nowhere").await;
    refused(&["--count", "21"], "from 1 to 20").await;
    assert_eq!(lab.server.pols(&["ls"]).json::<Vec<pols_api::Sandbox>>().await, []);

    lab.bind("GITHUB_TOKEN", "github.com", GIT_TOKEN).await;
    let sandbox = lab.agent(Claude, &["--repo", private, "Go"]).await;
    settles(&sandbox, AgentState::Done).await;
    assert_eq!(sandbox.sh("cd private; git fetch -q; cat cart.py").await, CART.trim_end());
    assert_eq!(files_with(&sandbox, GIT_TOKEN).await, "");

    // A sandbox that exists is left as it was, so that the same command can be given again.
    let (id, folder) = (sandbox.id.as_str(), ["--dir", "shop", "Go"]);
    let start_in = |kind| lab.server.pols(&["agent", "start", kind, "--sandbox", id]).args(&folder);
    sandbox.pols_in("egress", "set").args(&["open"]).ok().await;
    start_in("codex").fails(125, "pols vault set OPENAI_API_KEY").await;
    assert!(sandbox.events().await.iter().all(|event| event.operation != "file.write"));
    let key = key_with_rules(&lab.server, "deny tool agent.start").await;
    start_in("claude").env("POLS_API_KEY", &key).fails(125, "denied").await;
    assert_eq!(sandbox.sh("ls").await, "private");
    assert_eq!(start_in("claude").ok().await, "Hello.");

    let wrong = lab.agent(Claude, &["--repo", SHOP, "--branch", "nothing", "Go"]).await;
    assert_contains(settles(&wrong, AgentState::Failed).await.detail, "Remote branch nothing not found");
}

#[tokio::test]
async fn a_folder_comes_with_uncommitted_work_and_without_what_git_ignores_and_each_try_has_a_fork() {
    let lab = Lab::start(json!({ "Sign it": [{ "run": "hostname >signed; git add signed; git commit -qm Sign; echo more >>draft.txt" }, { "say": "Signed." }] })).await;
    lab.local(
        "echo old >gone.txt; git add gone.txt; git commit -qm More; rm gone.txt; echo '# edited' >>cart.py; echo draft >draft.txt
         echo hunter2 >keys.secret; git remote add origin https://me:hunter2@github.com/acme/shop; ln -s /etc/hostname link
         git init -q lib; echo code >'lib/a b.py'; echo junk >lib/junk; echo junk >lib/.gitignore",
    )
    .await;
    let tries: Vec<Agent> = lab
        .start_command(Claude, &["--dir", "shop", "--name", "try", "--count", "3", "Sign it"])
        .json()
        .await;
    assert_eq!(Vec::from_iter(tries.iter().map(|agent| &*agent.sandbox)), ["try", "try-2", "try-3"]);
    assert!(tries.iter().all(|agent| agent.tries().is_some() && agent.tries() == tries[0].tries()));
    for agent in &tries {
        let sandbox = lab.sandbox_of(agent);
        assert_eq!(settles(&sandbox, AgentState::Done).await.detail, "Signed.");
        assert_eq!(sandbox.sh("cat shop/signed").await, agent.sandbox);
    }
    let last = lab.sandbox_of(&tries[2]);
    assert_eq!(
        last.sh("cd shop; git status --short -uall; git log --format=%s").await,
        " M cart.py\n D gone.txt\n?? draft.txt\n?? lib/.gitignore\n?? \"lib/a b.py\"\n?? link\nSign\nMore\nStart"
    );
    assert_eq!(files_with(&last, "hunter2").await, "");
    let page = lab
        .server
        .get(&format!("/agents/tries/{}", tries[0].labels["tries"]))
        .cookie(&lab.server.log_in().await)
        .send()
        .await
        .text();
    assert_eq!(page.matches(">2 files changed, +2 −0<").count(), 3, "{page}");

    // The patch has only what the agent did, so it fits the folder as it still is.
    assert_eq!(
        lab.local("pols agent patch try-3 | git apply; cat signed draft.txt").await,
        "try-3\ndraft\nmore"
    );
    assert_eq!(
        lab.local("pols agent fetch try-2 --branch second; git log --format=%s second").await,
        "second\nSign it\nSign\nMore\nStart"
    );
    // A later fetch replaces its own commit, and never the user's.
    lab.sandbox_of(&tries[1]).sh("echo later >shop/later").await;
    lab.local("pols agent fetch try-2 --branch second; git cat-file -e second:later").await;
    lab.local_program("pols agent fetch try-3 --branch second").fails(1, "other work").await;
    lab.local("git branch -f second $(git commit-tree -p second -m Mine second^{tree})").await;
    lab.local_program("pols agent fetch try-2 --branch second").fails(1, "other work").await;
    assert_eq!(lab.local("git log -1 --format=%s second").await, "Mine");

    let fork = last.pols("fork").args(&["later"]).ok().await;
    lab.server.pols(&["agent", "patch", &fork]).fails(1, "pols agent fetch later").await;
    lab.server
        .pols(&["agent", "start", "claude", "--sandbox", "try", "--dir", "shop", "Go"])
        .fails(125, "has files in it")
        .await;
}
