//! Finding files by name, and lines by content.

use pols_api::{FileMatches, SearchFiles};

use crate::{
    call::{Call, Failure, Result},
    tool::{Hint, Plain, Tool, arguments},
};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "code_glob",
            Hint::ReadOnly,
            "List the files beneath a folder whose paths fit a glob. It passes over what .gitignore names.",
            glob,
        ),
        Tool::new(
            "code_grep",
            Hint::ReadOnly,
            "Find the lines that fit a regular expression, as ripgrep does, and return each as PATH:LINE:TEXT. It \
             passes over binary files and what .gitignore names.",
            grep,
        ),
    ]
}

arguments! {
    struct Glob {
        /// The sandbox's id or name.
        sandbox: String,
        /// Such as `*.rs`, for a name at any depth, or `src/**/*.{ts,tsx}`, for a path from the folder.
        pattern: String,
        /// The folder; /home/user by default.
        path: Option<String>,
        /// Also list what .gitignore names.
        #[serde(default)]
        include_ignored: bool,
        #[schema(default = 100, minimum = 1, maximum = 1000)]
        limit: Option<u32>,
        /// Search as root.
        #[serde(default)]
        root: bool,
    }

    struct Grep {
        /// The sandbox's id or name.
        sandbox: String,
        /// A regular expression for one line.
        pattern: String,
        /// A folder or one file; /home/user by default.
        path: Option<String>,
        /// Search only the files that fit, such as `*.py`.
        glob: Option<String>,
        /// Take the pattern as plain text.
        #[serde(default)]
        literal: bool,
        #[serde(default)]
        ignore_case: bool,
        /// How many lines to show before and after each match, as PATH-LINE-TEXT.
        #[schema(default = 0, maximum = 10)]
        context_lines: Option<u32>,
        /// Also search what .gitignore names.
        #[serde(default)]
        include_ignored: bool,
        /// How many matches to show.
        #[schema(default = 100, minimum = 1, maximum = 1000)]
        limit: Option<u32>,
        /// Search as root.
        #[serde(default)]
        root: bool,
    }
}

async fn glob(call: Call, args: Glob) -> Result<Plain> {
    let Glob { sandbox, pattern, path, include_ignored, limit, root } = args;
    let path = path.unwrap_or_default();
    search(
        call,
        sandbox,
        SearchFiles { path, root, glob: pattern, include_ignored, limit, ..Default::default() },
    )
    .await
}

async fn grep(call: Call, args: Grep) -> Result<Plain> {
    let Grep {
        sandbox,
        pattern,
        path,
        glob,
        literal,
        ignore_case,
        context_lines,
        include_ignored,
        limit,
        root,
    } = args;
    if pattern.is_empty() {
        return Err(Failure::new("pattern is empty. To list files, use code_glob."));
    }
    let (path, glob, context_lines) =
        (path.unwrap_or_default(), glob.unwrap_or_default(), context_lines.unwrap_or(0));
    search(
        call,
        sandbox,
        SearchFiles {
            path,
            root,
            glob,
            pattern,
            literal,
            ignore_case,
            context_lines,
            include_ignored,
            limit,
        },
    )
    .await
}

async fn search(call: Call, sandbox: String, query: SearchFiles) -> Result<Plain> {
    let FileMatches { path, items, omitted_items, unreadable_files, timed_out } =
        call.api(|api| api.search_files(&sandbox, &query)).await?;
    // So that each path can be given to the other tools as it is.
    let folder = format!("{}/", path.trim_end_matches('/'));
    let folder = folder.strip_prefix("/home/user/").unwrap_or(&folder);
    let mut lines: Vec<String> = Vec::new();
    for item in &items {
        let (path, separator) = (format!("{folder}{}", item.path), if item.is_context { '-' } else { ':' });
        let path = if path.contains(char::is_control) { format!("{path:?}") } else { path };
        let line = item.line_number.map(|number| format!("{separator}{number}{separator}{}", item.text));
        lines.push(path + &line.unwrap_or_default());
    }
    let unless_ignored = if query.include_ignored { "" } else { ", except perhaps in what .gitignore names" };
    let remarks = [
        (items.is_empty() && !timed_out, format!("No match in {path}{unless_ignored}.")),
        (
            omitted_items > 0,
            format!("{omitted_items} more matches are left out. Narrow the search, or raise limit."),
        ),
        (unreadable_files > 0, format!("{unreadable_files} files or folders could not be read.")),
        (timed_out, "The search took too long, and was stopped here. Give a narrower path.".to_owned()),
    ];
    lines
        .extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| format!("[{remark}]")));
    Ok(Plain(lines.join("\n")))
}
