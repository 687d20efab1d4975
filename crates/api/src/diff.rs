//! What differs between two states of a sandbox's disk.

use crate::{Checkpoint, FileKind, FileMode};

/// Stands for the disk as it is, unless a checkpoint has this name.
pub const NOW: &str = "now";
/// As `from`, it stands for the checkpoint that `to` followed.
pub const PREVIOUS: &str = "previous";

wire_enum! {
    pub enum ChangeKind {
        Added,
        Modified,
        Deleted,
        Renamed,
    }
}

wire_enum! {
    /// Why some files are shown as one line.
    pub enum FoldKind {
        /// Of the system's package manager.
        Packages,
        Dependencies,
        BuildOutput,
        Caches,
        Logs,
        /// A repository's own records, such as `.git`.
        Repository,
        Docker,
        /// What pols and a boot write.
        System,
        /// There are more than a list holds. Ask for that path.
        Many,
    }
}

wire_enum! {
    /// Why a change has no `hunks`.
    pub enum NoLines {
        Binary,
        TooLarge,
        /// The answer had no room left. Ask for its path alone.
        NoRoom,
        /// Watchers get no content of a file that has been deleted.
        Withheld,
    }
}

wire! {
    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct DiffQuery {
        /// A checkpoint's id or name, `creation` (the default), `now`, or `previous` for the one before `to`.
        pub from: Option<String>,
        /// A checkpoint's id or name, `creation`, or `now` (the default).
        pub to: Option<String>,
        /// Only this file or folder. A patch's paths are relative to it, and it is /home/user by default there.
        pub path: Option<String>,
        /// List each file of dependencies, caches, build output and logs too.
        pub all: Option<bool>,
        /// List only the files that are otherwise folded for this reason.
        #[cfg_attr(feature = "openapi", param(inline))]
        pub fold: Option<FoldKind>,
        /// Add the changed lines of text files.
        pub hunks: Option<bool>,
    }

    pub struct Diff {
        /// Null for the bare image, where the sandbox has no checkpoint of its creation, and for `now`.
        pub from: Option<Checkpoint>,
        /// Null for `now`.
        pub to: Option<Checkpoint>,
        /// By path, and the folded ones last.
        pub items: Vec<FileChange>,
        /// How many more changes the rule for watchers hides.
        pub withheld_items: u64,
        /// False if the comparison ran out of time, or met paths too long to follow.
        pub complete: bool,
    }

    pub struct FileChange {
        /// Absolute. For folded files, the deepest folder that holds them all.
        pub path: String,
        pub change: ChangeKind,
        /// Where it was before it was renamed.
        pub old_path: Option<String>,
        /// The bytes of `path`, if they are not UTF-8.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub path_hex: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub old_path_hex: Option<String>,
        pub before: Option<FileState>,
        pub after: Option<FileState>,
        /// Of a text file.
        pub added_lines: Option<u32>,
        pub removed_lines: Option<u32>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub hunks: Vec<Hunk>,
        pub no_lines: Option<NoLines>,
        /// Set if it stands for several files.
        pub folded: Option<Folded>,
    }

    pub struct FileState {
        pub kind: FileKind,
        pub mode: FileMode,
        pub size_bytes: u64,
        pub uid: u32,
        pub gid: u32,
    }

    /// Changed lines with three on either side.
    pub struct Hunk {
        /// The number of its first line on each side, from 1.
        pub old_start: u32,
        pub new_start: u32,
        /// Each starts with `+`, `-`, a space, or `\` for a remark on the line before.
        pub lines: Vec<String>,
    }

    pub struct Folded {
        pub kind: FoldKind,
        pub added: u64,
        pub modified: u64,
        pub deleted: u64,
        /// The first 200 that were installed, removed or replaced there.
        pub packages: Vec<PackageChange>,
        pub omitted_packages: u64,
    }

    pub struct PackageChange {
        pub name: String,
        pub old_version: Option<String>,
        pub new_version: Option<String>,
    }
}

impl FoldKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Packages => "System packages",
            Self::Dependencies => "Dependencies",
            Self::BuildOutput => "Build output",
            Self::Caches => "Caches",
            Self::Logs => "Logs",
            Self::Repository => "Repository records",
            Self::Docker => "Docker's data",
            Self::System => "Written by pols and the boot",
            Self::Many => "Too many to list",
        }
    }
}

impl NoLines {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::TooLarge => "too large to show",
            Self::NoRoom => "lines not loaded",
            Self::Withheld => "watchers are not shown what a deleted file held",
        }
    }
}

impl Folded {
    /// Such as "120 added, 3 modified".
    pub fn counts(&self) -> String {
        let counts = [(self.added, "added"), (self.modified, "modified"), (self.deleted, "deleted")];
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        counts.collect::<Vec<_>>().join(", ")
    }
}

impl std::fmt::Display for PackageChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.old_version, &self.new_version) {
            (Some(old), Some(new)) => write!(f, "{} {old} → {new}", self.name),
            (Some(old), None) => write!(f, "-{} {old}", self.name),
            (None, new) => write!(f, "+{} {}", self.name, new.as_deref().unwrap_or_default()),
        }
    }
}

impl FileChange {
    /// Such as "+3 -1", if lines of it changed.
    pub fn line_counts(&self) -> Option<String> {
        let (added, removed) = self.added_lines.zip(self.removed_lines).filter(|counts| *counts != (0, 0))?;
        Some(format!("+{added} -{removed}"))
    }

    /// All but its kind of change, its path and its lines, in one line.
    pub fn note(&self) -> String {
        let Some(folded) = &self.folded else {
            let from = self.old_path.iter().map(|path| format!("from {path}"));
            return from.chain(self.remarks()).collect::<Vec<_>>().join(", ");
        };
        let more = (folded.omitted_packages > 0).then(|| format!("{} more", folded.omitted_packages));
        let packages: Vec<String> = folded.packages.iter().map(ToString::to_string).chain(more).collect();
        let packages =
            if packages.is_empty() { String::new() } else { format!(" ({})", packages.join(", ")) };
        format!("{}: {}{packages}", folded.kind.title(), folded.counts())
    }

    /// What its lines do not show: its kind, mode and owner, and why it has none.
    pub fn remarks(&self) -> Vec<String> {
        let noun = |state: &FileState| match state.kind {
            FileKind::File => "file",
            FileKind::Directory => "folder",
            FileKind::Symlink => "link",
            FileKind::Other => "special file",
        };
        let mut remarks = Vec::new();
        match (&self.before, &self.after) {
            (Some(before), Some(after)) if before.kind != after.kind => {
                remarks.push(format!("{} → {}", noun(before), noun(after)));
            }
            (Some(state), _) | (_, Some(state)) if state.kind != FileKind::File => {
                remarks.push(noun(state).to_owned());
            }
            _ => {}
        }
        if let (Some(before), Some(after)) = (&self.before, &self.after) {
            if before.kind == after.kind && before.mode != after.mode {
                remarks.push(format!("mode {} → {}", before.mode, after.mode));
            }
            if (before.uid, before.gid) != (after.uid, after.gid) {
                remarks.push(format!("owner {}:{} → {}:{}", before.uid, before.gid, after.uid, after.gid));
            }
        }
        remarks
            .extend(self.no_lines.filter(|why| *why != NoLines::NoRoom).map(|why| why.in_words().to_owned()));
        remarks
    }
}

#[macro_export]
macro_rules! diff_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List the files that differ between two checkpoints, or from creation to now
            ///
            /// It works whether the sandbox is running, paused or stopped, and wakes nothing.
            get_diff(sb: Path<str>, query: Query<DiffQuery>) -> Json<Diff> {
                route: GET "/sandboxes/{sb}/diff", tag: checkpoints, reply: "The changes",
                who: Viewer, scope: Files, by: checkpoints.diff,
                seconds: limits::WAIT_MAX_SECONDS,
            }

            /// The same as a patch for `git apply`
            ///
            /// Lines at its start that begin with `#` name what it leaves out.
            get_patch(sb: Path<str>, query: Query<DiffQuery>) -> Download {
                route: GET "/sandboxes/{sb}/diff.patch", tag: checkpoints, reply: "The patch",
                who: Viewer, scope: Files, by: adapter,
                types: ["application/octet-stream"],
                seconds: limits::WAIT_MAX_SECONDS,
            }
        }
    };
}
