//! Reading lines, and changing one file.

use super::{
    remote::{Remote, unchanged, until_unopposed},
    text::TextFile,
};
use crate::{
    call::{Call, Failure, Result, in_range},
    tool::{Hint, Plain, Tool, arguments},
};

const DEFAULT_LINES: u64 = 2000;
const SHOWN_BYTES: usize = 64 << 10;
const SHOWN_LINE_CHARS: usize = 2000;
const LINES_AROUND_EDIT: usize = 3;
const LINES_OF_EDIT: usize = 30;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "code_read",
            Hint::ReadOnly,
            "Read a range of a text file's lines. Each comes after its number and a tab, which are not part of it.",
            read,
        ),
        Tool::new(
            "code_write",
            Hint::Destructive,
            "Create a text file and its folders, or replace its whole content. One that exists keeps its line ends, \
             encoding and mode.",
            write,
        ),
        Tool::new(
            "code_edit",
            Hint::Edits,
            "Replace an exact text in a file. If it is absent or occurs twice, nothing changes. The file keeps its \
             line ends, encoding and mode.",
            edit,
        ),
    ]
}

arguments! {
    struct Read {
        /// The sandbox's id or name.
        sandbox: String,
        /// A relative path starts at /home/user.
        path: String,
        /// The first line is 1. With -20, the last 20 are read.
        #[schema(default = 1)]
        start_line: Option<i64>,
        /// Fewer are returned if they have over 64 KiB.
        #[schema(default = 2000, minimum = 1)]
        line_count: Option<u64>,
        /// Such as latin1, for a file that is not UTF-8 and has no byte order mark.
        encoding: Option<String>,
        /// Read as root.
        #[serde(default)]
        root: bool,
    }

    struct Write {
        /// The sandbox's id or name.
        sandbox: String,
        /// A relative path starts at /home/user.
        path: String,
        content: String,
        /// Such as latin1, for a file that is not UTF-8 and has no byte order mark.
        encoding: Option<String>,
        /// Write as root.
        #[serde(default)]
        root: bool,
    }

    struct Edit {
        /// The sandbox's id or name.
        sandbox: String,
        /// A relative path starts at /home/user.
        path: String,
        /// With its exact indentation, and enough around it to occur only once.
        old_text: String,
        new_text: String,
        /// Replace it wherever it occurs.
        #[serde(default)]
        replace_all: bool,
        /// Such as latin1, for a file that is not UTF-8 and has no byte order mark.
        encoding: Option<String>,
        /// Write as root.
        #[serde(default)]
        root: bool,
    }
}

async fn read(call: Call, args: Read) -> Result<Plain> {
    let count =
        in_range("line_count", args.line_count.unwrap_or(DEFAULT_LINES), 1..=u32::MAX.into())? as usize;
    let stored = Remote { call: &call, sandbox: &args.sandbox, root: args.root }.read(&args.path).await?;
    let file = TextFile::decode(&stored.bytes, args.encoding.as_deref())
        .map_err(|failure| failure.after(&format!("Cannot read {}.", args.path)))?;
    let (total, start) = (file.lines.len(), args.start_line.unwrap_or(1));
    let distance = usize::try_from(start.unsigned_abs()).unwrap_or(usize::MAX);
    let first = if start < 0 { total.saturating_sub(distance) } else { distance.saturating_sub(1) };
    if total == 0 {
        return Ok(Plain("[The file is empty.]".into()));
    }
    if first >= total {
        return Err(Failure::new(format!(
            "start_line is {start}, but the last line of {} is {total}.",
            args.path
        )));
    }
    let (mut shown, last) = numbered(&file, first, count);
    if last < total {
        shown +=
            &format!("[Lines {} to {last} of {total}. Go on with start_line {}.]\n", first + 1, last + 1);
    }
    if file.is_encoding_unknown {
        shown += "[The file is not UTF-8, and is shown as latin1. If that is wrong, give its `encoding`.]\n";
    }
    Ok(Plain(shown))
}

/// As many of the lines from the index `first` as fit, and the number of the last.
fn numbered(file: &TextFile, first: usize, count: usize) -> (String, usize) {
    let (mut shown, mut number) = (String::new(), first);
    for line in file.lines.iter().skip(first).take(count) {
        let (text, rest) = line
            .text
            .split_at(line.text.char_indices().nth(SHOWN_LINE_CHARS).map_or(line.text.len(), |(at, _)| at));
        let cut = if rest.is_empty() {
            String::new()
        } else {
            format!("[... {} bytes of this line left out]", rest.len())
        };
        let row = format!("{}\t{text}{cut}\n", number + 1);
        if shown.len() + row.len() > SHOWN_BYTES {
            break;
        }
        (shown, number) = (shown + &row, number + 1);
    }
    (shown, number)
}

async fn write(call: Call, args: Write) -> Result<Plain> {
    let remote = Remote { call: &call, sandbox: &args.sandbox, root: args.root };
    let stored = remote.read_if_present(&args.path).await?;
    let rewritten = || {
        let mut file =
            TextFile::decode(stored.as_ref().map_or(&[], |old| &old.bytes), args.encoding.as_deref())?;
        file.rewrite(&args.content)?;
        Ok((file.encode()?, file.lines.len()))
    };
    let (bytes, lines) = rewritten().map_err(unchanged(&args.path))?;
    let info = remote.write(&args.path, bytes, None, None).await?;
    let verb = if stored.is_some() { "Rewrote" } else { "Created" };
    Ok(Plain(format!("{verb} {}, with {}.", info.path, counted(lines, "line"))))
}

async fn edit(call: Call, args: Edit) -> Result<Plain> {
    let remote = Remote { call: &call, sandbox: &args.sandbox, root: args.root };
    until_unopposed(|| async {
        let stored = remote.read(&args.path).await?;
        let edited = || {
            let mut file = TextFile::decode(&stored.bytes, args.encoding.as_deref())?;
            let numbers = file.replace(&args.old_text, &args.new_text, args.replace_all)?;
            Ok((file.encode()?, file, numbers))
        };
        let (bytes, file, numbers) = edited().map_err(unchanged(&args.path))?;
        let info = remote.write(&args.path, bytes, None, Some(&stored.info)).await?;
        let first = numbers.first().map_or(0, |number| number.saturating_sub(1 + LINES_AROUND_EDIT));
        let count = args.new_text.lines().count().min(LINES_OF_EDIT) + 2 * LINES_AROUND_EDIT;
        let (replaced, lines) = (counted(numbers.len(), "occurrence"), numbered(&file, first, count).0);
        Ok(Plain(format!("Replaced {replaced} in {}. It now has:\n{lines}", info.path)))
    })
    .await
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
