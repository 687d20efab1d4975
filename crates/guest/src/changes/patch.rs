//! Changes in the form that `git apply` takes.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::{Chunk, FoldKind};
use rustix::fs::FileType;
use sha1::{Digest, Sha1};
use tonic::Status;

use super::Send;
use super::lines::{NO_NEWLINE, contents, hunks, is_binary, size_bytes};
use super::list::{Comparison, Item};
use super::tree::{Entry, Tree};
use crate::error::Result;

/// Both sides together.
const FILE_BYTES: u64 = 64 << 20;
/// Git takes no larger patch.
const PATCH_BYTES: u64 = 512 << 20;
const NAMED_OMISSIONS: usize = 50;
/// What one line of a binary patch holds.
const BINARY_LINE_BYTES: usize = 52;

pub fn send_patch(comparison: &Comparison, send: Send<'_, Chunk>) -> Result<()> {
    let (changes, trees, mut base) = (comparison.changes()?, &comparison.trees, comparison.base());
    if changes
        .items
        .iter()
        .any(|item| item.path == base && item.after.or(item.before).is_some_and(|it| !it.is_folder()))
    {
        base = base.parent().unwrap_or(base);
    }
    let is_whole = changes.is_complete && changes.groups.iter().all(|group| group.kind != FoldKind::Many);
    let name = |path: &Path| quoted("", path.strip_prefix(base).unwrap_or(path));
    let mut omissions = Vec::new();
    for group in &changes.groups {
        let what = match group.kind {
            FoldKind::Dependencies | FoldKind::Packages => "dependencies",
            FoldKind::BuildOutput => "build output",
            FoldKind::Logs => "logs",
            _ => continue,
        };
        omissions.push(format!("{what} in ./{}", name(&group.path)));
    }
    let mut items = Vec::new();
    for item in changes.items.iter().filter(|item| item.path != base && !is_of_git(item)) {
        match why_omitted(item) {
            Some(why) => omissions.push(format!("{}, {why}", name(&item.path))),
            None => items.push(item),
        }
    }
    if !is_whole
        || items.iter().filter(|item| !item.has_same_content).map(|item| size_bytes(item)).sum::<u64>()
            > PATCH_BYTES
    {
        return Err(Status::resource_exhausted(
            "There are too many changes for one patch. Give a path further down.",
        ));
    }
    let more = omissions.split_off(omissions.len().min(NAMED_OMISSIONS)).len();
    omissions.extend((more > 0).then(|| format!("{more} more")));
    let withheld = changes.withheld_items;
    omissions.extend((withheld > 0).then(|| format!("{withheld} that watchers are not shown")));

    let mut out =
        omissions.iter().map(|what| format!("# Left out: {what}\n")).collect::<String>().into_bytes();
    let mut flush = |out: &mut Vec<u8>| {
        std::mem::take(out)
            .chunks(CHUNK_BYTES)
            .try_for_each(|data| send(Chunk { data: data.to_vec().into() }))
    };
    for item in items {
        if item.before.zip(item.after).is_some_and(|(before, after)| before.kind != after.kind) {
            add_file(&mut out, trees, base, &Item { after: None, ..item.clone() })?;
            add_file(&mut out, trees, base, &Item { before: None, ..item.clone() })?;
        } else {
            add_file(&mut out, trees, base, item)?;
        }
        if out.len() >= CHUNK_BYTES {
            flush(&mut out)?;
        }
    }
    flush(&mut out)
}

/// Git refuses a patch that names these.
fn is_of_git(item: &Item) -> bool {
    item.old_path.iter().chain([&item.path]).flatten().any(|name| name.eq_ignore_ascii_case(".git"))
}

fn why_omitted(item: &Item) -> Option<&'static str> {
    let entries = || item.before.iter().chain(&item.after);
    if entries().any(Entry::is_folder) {
        Some("a folder, of which a patch knows only the files")
    } else if !entries().all(Entry::has_content) {
        Some("a special file")
    } else if item.has_same_content {
        let is_news = item.old_path.is_some() || item.before.map(git_mode) != item.after.map(git_mode);
        (!is_news).then_some("a change of mode or owner that a patch cannot hold")
    } else if item.is_content_withheld {
        Some("a deleted file, whose content watchers are not shown")
    } else {
        (size_bytes(item) > FILE_BYTES).then_some("a file of over 64 MiB")
    }
}

fn git_mode(entry: Entry) -> &'static str {
    match entry.kind {
        FileType::Symlink => "120000",
        _ if entry.mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

fn add_file(out: &mut Vec<u8>, trees: &[Tree; 2], base: &Path, item: &Item) -> Result<()> {
    let paths = [item.old_path.as_ref().unwrap_or(&item.path), &item.path];
    let [old_path, new_path] = paths.map(|path| path.strip_prefix(base).unwrap_or(path));
    let (old_name, new_name) = (quoted("a/", old_path), quoted("b/", new_path));
    let mut head = format!("diff --git {old_name} {new_name}\n");
    head += &match (item.before.map(git_mode), item.after.map(git_mode)) {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    if item.old_path.is_some() {
        head += &format!("rename from {}\nrename to {}\n", quoted("", old_path), quoted("", new_path));
    }
    if item.has_same_content {
        out.extend(head.bytes());
        return Ok(());
    }
    let [old, new] = contents(trees, item)?;
    let kept_mode = item.before.map(git_mode).filter(|mode| Some(*mode) == item.after.map(git_mode));
    let kept_mode = kept_mode.map(|mode| format!(" {mode}")).unwrap_or_default();
    head += &format!("index {}..{}{kept_mode}\n", blob_id(item.before, &old), blob_id(item.after, &new));
    out.extend(head.bytes());
    if is_binary(&old) || is_binary(&new) {
        out.extend(b"GIT binary patch\n");
        [new, old].iter().for_each(|content| add_literal(out, content));
    } else if old != new {
        let side = |entry: Option<Entry>, name: String| entry.map_or("/dev/null".to_owned(), |_| name);
        out.extend(
            format!("--- {}\n+++ {}\n", side(item.before, old_name), side(item.after, new_name)).bytes(),
        );
        add_hunks(out, &old, &new);
    }
    Ok(())
}

fn add_hunks(out: &mut Vec<u8>, old: &[u8], new: &[u8]) {
    let span =
        |lines: Range<usize>| format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len());
    for hunk in hunks(old, new) {
        out.extend(format!("@@ -{} +{} @@\n", span(hunk.old), span(hunk.new)).bytes());
        for (sign, line) in hunk.lines {
            out.push(sign);
            out.extend(line);
            if !line.ends_with(b"\n") {
                out.extend(format!("\n{NO_NEWLINE}\n").bytes());
            }
        }
    }
}

fn add_literal(out: &mut Vec<u8>, content: &[u8]) {
    out.extend(format!("literal {}\n", content.len()).bytes());
    for piece in miniz_oxide::deflate::compress_to_vec_zlib(content, 1).chunks(BINARY_LINE_BYTES) {
        let letters = (b'A'..=b'Z').chain(b'a'..=b'z');
        out.extend(letters.skip(piece.len() - 1).take(1));
        let mut padded = piece.to_vec();
        padded.resize(piece.len().next_multiple_of(4), 0);
        out.extend(base85::encode(&padded).bytes().chain([b'\n']));
    }
    out.push(b'\n');
}

fn blob_id(entry: Option<Entry>, content: &[u8]) -> String {
    let digest = |_| {
        Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize().into()
    };
    hex::encode::<[u8; 20]>(entry.map(digest).unwrap_or_default())
}

/// A name as git reads it: in quotes, with C's escapes, unless it is plain ASCII without a space.
fn quoted(prefix: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let escape = |byte: &u8| match *byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        other => format!("\\{other:03o}"),
    };
    let text: String = bytes.iter().map(escape).collect();
    if text.len() == bytes.len() && !text.contains(' ') {
        format!("{prefix}{text}")
    } else {
        format!("\"{prefix}{text}\"")
    }
}
