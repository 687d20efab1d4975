//! Applies a patch to a sandbox's files: all of it, or none.

use std::collections::HashSet;

use pols_api::{ErrorCode, FileInfo, FileKind, FileMode, RemoveFile};

use super::{
    edit::counted,
    patch::{self, FilePatch},
    remote::{Remote, Stored, until_unopposed},
    text::TextFile,
};
use crate::{
    call::{Call, Failure, Result},
    tool::{Hint, Plain, Tool, arguments},
};

const MAX_FILES: usize = 200;
/// Of the old contents, which are held until the end in case they must be put back.
const MAX_HELD_BYTES: usize = 32 << 20;

pub fn tools() -> Vec<Tool> {
    vec![Tool::new(
        "code_patch",
        Hint::Edits,
        "Apply a patch that changes, adds, renames or deletes text files: a unified diff as from `git diff`, or one \
         between `*** Begin Patch` and `*** End Patch`. Line numbers may be off, but context must be exact. If a \
         hunk does not fit, nothing changes.",
        apply,
    )]
}

arguments! {
    struct Apply {
        /// The sandbox's id or name.
        sandbox: String,
        patch: String,
        /// The folder at which its paths start; /home/user by default.
        cwd: Option<String>,
        /// Such as latin1, for files that are not UTF-8 and have no byte order mark.
        encoding: Option<String>,
        /// Write as root.
        #[serde(default)]
        root: bool,
    }
}

/// One write or removal.
struct Step {
    path: String,
    before: Option<Stored>,
    /// `None` removes it.
    after: Option<Vec<u8>>,
    mode: Option<FileMode>,
}

async fn apply(call: Call, args: Apply) -> Result<Plain> {
    let remote = Remote { call: &call, sandbox: &args.sandbox, root: args.root };
    let refused = |failure: Failure| failure.after("Nothing is changed.");
    let mut files = patch::parse(&args.patch).map_err(refused)?;
    if files.len() > MAX_FILES {
        return Err(refused(Failure::new(format!(
            "A patch can have {MAX_FILES} files. Use `git apply` in a shell."
        ))));
    }
    let folder = args
        .cwd
        .as_deref()
        .map(|cwd| format!("{}/", cwd.trim_end_matches('/')))
        .filter(|_| args.cwd.as_deref() != Some(""));
    for path in files.iter_mut().flat_map(|file| [&mut file.from, &mut file.to]).flatten() {
        path.insert_str(0, folder.as_deref().filter(|_| !path.starts_with('/')).unwrap_or_default());
    }
    until_unopposed(|| async {
        let steps = plan(&remote, &files, args.encoding.as_deref()).await.map_err(refused)?;
        perform(&remote, &steps).await
    })
    .await?;
    let summary = |file: &FilePatch| match (&file.from, &file.to) {
        (Some(from), Some(to)) if from == to => format!("changed {to}"),
        (Some(from), Some(to)) => {
            format!("{} {from} to {to}", if file.is_copy { "copied" } else { "renamed" })
        }
        (None, Some(to)) => format!("added {to}"),
        (from, None) => format!("deleted {}", from.as_deref().unwrap_or_default()),
    };
    let lines: Vec<_> = files.iter().map(summary).collect();
    Ok(Plain(format!("Patched {}:\n{}", counted(files.len(), "file"), lines.join("\n"))))
}

/// Reads each file and works out its new content. Removals come last.
async fn plan(remote: &Remote<'_>, files: &[FilePatch], encoding: Option<&str>) -> Result<Vec<Step>> {
    let (mut steps, mut held_bytes) = (Vec::new(), 0);
    for patch in files {
        let Some(name) = patch.from.as_ref().or(patch.to.as_ref()) else {
            return Err(Failure::new("A file of the patch has no name."));
        };
        let in_file = |failure: Failure| failure.after(&format!("In {name}:"));
        if patch.from.is_some()
            && patch.from != patch.to
            && remote.stat(name, false).await?.kind == FileKind::Symlink
        {
            return Err(in_file(Failure::new("It is a symlink. Move or delete it in a shell.")));
        }
        let mut before = match &patch.from {
            Some(from) => Some(remote.read(from).await?),
            None => None,
        };
        let old = before.as_ref().map_or(&[][..], |stored| &stored.bytes);
        held_bytes += old.len();
        if held_bytes > MAX_HELD_BYTES {
            return Err(Failure::new("The patch's files are too large together. Send it in parts."));
        }
        let new = patched(patch, old, encoding).map_err(in_file)?;
        let old_mode = before.as_ref().map(|stored| stored.info.mode);
        if let Some(to) = &patch.to {
            let is_in_place = patch.from == patch.to;
            if is_in_place && new == old && patch.mode.is_none() {
                return Err(in_file(Failure::new(
                    "The patch leaves it as it is. Line ends are always kept.",
                )));
            }
            if !is_in_place && remote.read_if_present(to).await?.is_some() {
                return Err(Failure::new(format!("{to} exists already. Patch it, or delete it first.")));
            }
            let mode = patch.mode.or(old_mode.filter(|_| !is_in_place));
            steps.push(Step {
                path: to.clone(),
                before: before.take_if(|_| is_in_place),
                after: Some(new),
                mode,
            });
        } else if !patch.deletes_unseen && !TextFile::decode(&new, encoding)?.lines.is_empty() {
            return Err(in_file(Failure::new("It has lines that the patch does not delete.")));
        }
        if let Some(before) = before.filter(|_| !patch.is_copy) {
            steps.push(Step { path: name.clone(), before: Some(before), after: None, mode: None });
        }
    }
    let mut paths = HashSet::new();
    if let Some(twice) = steps.iter().find(|step| !paths.insert(&step.path)) {
        return Err(Failure::new(format!("The patch has {} twice. Put its hunks together.", twice.path)));
    }
    steps.sort_by_key(|step| step.after.is_none());
    Ok(steps)
}

/// A file without hunks is only moved or removed, so it may be binary.
fn patched(patch: &FilePatch, old: &[u8], encoding: Option<&str>) -> Result<Vec<u8>> {
    if patch.hunks.is_empty() {
        return Ok(old.into());
    }
    let mut file = TextFile::decode(old, encoding)?;
    patch.apply(&mut file)?;
    file.encode()
}

async fn perform(remote: &Remote<'_>, steps: &[Step]) -> Result<()> {
    let mut done = Vec::new();
    for step in steps {
        let before = step.before.as_ref().map(|stored| &stored.info);
        let failure = match put(remote, &step.path, step.after.clone(), step.mode, before).await {
            Ok(now) => {
                done.push((step, now));
                continue;
            }
            Err(failure) => failure,
        };
        let mut left = Vec::new();
        for (step, now) in done.iter().rev() {
            let (bytes, mode) = step.before.as_ref().map(|old| (old.bytes.clone(), old.info.mode)).unzip();
            if put(remote, &step.path, bytes, mode, now.as_ref()).await.is_err() {
                left.push(step.path.as_str());
            }
        }
        return Err(match left[..] {
            [] => failure.after("Nothing is changed."),
            _ => Failure::new(format!(
                "{} The patch could not be taken back from {}.",
                failure.message,
                left.join(", ")
            )),
        });
    }
    Ok(())
}

async fn put(
    remote: &Remote<'_>,
    path: &str,
    bytes: Option<Vec<u8>>,
    mode: Option<FileMode>,
    before: Option<&FileInfo>,
) -> Result<Option<FileInfo>> {
    if let Some(bytes) = bytes {
        return remote.write(path, bytes, mode, before).await.map(Some);
    }
    // An edit may have come since the file was read.
    if let Some(before) = before
        && remote.stat(path, true).await?.modified_at != before.modified_at
    {
        let mut failure = Failure::new(format!("{path} has changed since it was read."));
        failure.code = Some(ErrorCode::Conflict);
        return Err(failure);
    }
    let removal = RemoveFile { path: path.into(), root: remote.root, recursive: false };
    remote.call.api(|api| api.remove_file(remote.sandbox, &removal)).await.map(|()| None)
}
