//! Seeing what has changed on a sandbox's disk, and going back.

use std::fmt::Write;

use pols_api::{Checkpoint, CreateCheckpoint, Diff, DiffQuery, RestoreSandbox, Restored, Status, limits};

use super::sandboxes::Named;
use crate::{
    call::{Call, Result, arrived},
    tool::{Hint, Plain, Tool, arguments, results},
};

/// A model reads all of it.
const DIFF_BYTES: usize = 64 << 10;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "checkpoint_create",
            Hint::NotDestructive,
            "Keep a sandbox's disk as it is now, to compare, restore or fork later. It takes a moment and ends \
             nothing, so take one before a risky change. It holds no memory and no volume.",
            create,
        ),
        Tool::new(
            "checkpoint_list",
            Hint::ReadOnly,
            "List a sandbox's checkpoints, oldest first. One is taken automatically after each step that writes.",
            list,
        ),
        Tool::new(
            "sandbox_diff",
            Hint::ReadOnly,
            "List the files that changed since a sandbox was made, or between two checkpoints, with or without git. \
             Dependencies, caches, build output and logs fold into one line each.",
            diff,
        ),
        Tool::new(
            "sandbox_restore",
            Hint::Destructive,
            "Put a sandbox's disk, or some paths, back to a checkpoint. Restoring the whole disk ends its processes. \
             `undo` in the result is a checkpoint of the state just before.",
            restore,
        ),
    ]
}

arguments! {
    struct Create {
        /// The sandbox's id or name.
        sandbox: String,
        /// Up to 40 letters, digits, dots, dashes and underscores.
        name: Option<String>,
    }

    struct Compare {
        /// The sandbox's id or name.
        sandbox: String,
        /// A checkpoint's id or name, `creation` (the default), or `previous` for the checkpoint before `to`.
        from: Option<String>,
        /// A checkpoint's id or name. It is the disk as it is now by default.
        to: Option<String>,
        /// Only this file or folder.
        path: Option<String>,
        /// Fold nothing.
        #[serde(default)]
        all: bool,
        /// Show the changed lines too.
        #[serde(default)]
        lines: bool,
    }

    struct Restore {
        /// The sandbox's id or name.
        sandbox: String,
        /// A checkpoint's id or name, or `creation`.
        checkpoint: String,
        /// Only these files and folders, which ends no process.
        #[serde(default)]
        paths: Vec<String>,
    }
}

results! {
    struct Checkpoints {
        checkpoints: Vec<Checkpoint>,
    }
}

async fn create(call: Call, args: Create) -> Result<Checkpoint> {
    let request = CreateCheckpoint { name: args.name };
    call.api(|api| api.create_checkpoint(&args.sandbox, &request)).await
}

async fn list(call: Call, args: Named) -> Result<Checkpoints> {
    Ok(Checkpoints { checkpoints: call.api(|api| api.list_checkpoints(&args.sandbox)).await? })
}

async fn diff(call: Call, args: Compare) -> Result<Plain> {
    let Compare { sandbox, from, to, path, all, lines } = args;
    let query = DiffQuery { from, to, path, all: Some(all), hunks: Some(lines), fold: None };
    Ok(Plain(in_text(&call.api(|api| api.get_diff(&sandbox, &query)).await?)))
}

fn in_text(diff: &Diff) -> String {
    let mut text = String::new();
    for (shown, item) in diff.items.iter().enumerate() {
        if text.len() > DIFF_BYTES {
            _ = writeln!(text, "[{} more changes. Give a path to see them.]", diff.items.len() - shown);
            break;
        }
        let kind = if item.folded.is_some() { "folded" } else { item.change.as_str() };
        let facts =
            [kind, &format!("{:?}", item.path), &item.line_counts().unwrap_or_default(), &item.note()];
        _ = writeln!(
            text,
            "{}",
            facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(" ")
        );
        for hunk in &item.hunks {
            let lines = format!("@@ -{} +{} @@\n{}\n", hunk.old_start, hunk.new_start, hunk.lines.join("\n"));
            if text.len() + lines.len() > DIFF_BYTES {
                text += "[Its other lines do not fit. Read the file instead.]\n";
                break;
            }
            text += &lines;
        }
    }
    if diff.withheld_items > 0 {
        _ = writeln!(text, "[Changes that are hidden from those who only watch: {}.]", diff.withheld_items);
    }
    if !diff.complete {
        text += "[The comparison did not cover everything. Give a path to compare a smaller part.]\n";
    }
    if text.is_empty() { "Nothing has changed.".to_owned() } else { text }
}

async fn restore(call: Call, args: Restore) -> Result<Restored> {
    let request = RestoreSandbox { checkpoint: args.checkpoint, paths: args.paths, paths_hex: Vec::new() };
    let seconds = limits::WAIT_MAX_SECONDS;
    let restored = call.api(|api| api.restore_sandbox(&args.sandbox, &request, seconds)).await?;
    if restored.sandbox.status == Status::Stopped || !request.paths.is_empty() {
        return Ok(restored);
    }
    let done = format!("The disk is restored, and restoring {} undoes that.", restored.undo.id);
    let sandbox =
        arrived(restored.sandbox, Status::Running, seconds).map_err(|failure| failure.after(&done))?;
    Ok(Restored { sandbox, ..restored })
}
