//! Files in a sandbox. A relative path, or one that starts with `~/`, starts at /home/user.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// Permission bits. On the wire they are octal text, such as "0644".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, example = "0644"))]
pub struct FileMode(u32);

impl FileMode {
    pub fn new(bits: u32) -> Self {
        Self(bits & 0o7777)
    }

    pub fn bits(self) -> u32 {
        self.0
    }
}

impl FromStr for FileMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bits = u32::from_str_radix(text, 8).ok().filter(|bits| *bits <= 0o7777 && !text.starts_with('+'));
        bits.map(Self).ok_or("expected an octal mode such as \"0644\"")
    }
}

impl TryFrom<String> for FileMode {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for FileMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

impl From<FileMode> for String {
    fn from(mode: FileMode) -> Self {
        mode.to_string()
    }
}

wire_enum! {
    pub enum FileKind {
        File,
        Directory,
        Symlink,
        /// A device, socket or FIFO.
        Other,
    }
}

wire! {
    pub struct FileInfo {
        /// Absolute. A byte that is not UTF-8 is the character U+10FF00 plus its value, which the file calls take back.
        pub path: String,
        pub name: String,
        pub kind: FileKind,
        pub size_bytes: u64,
        pub mode: FileMode,
        pub modified_at: Timestamp,
        pub owner: String,
        pub link_target: Option<String>,
        pub links_to_directory: bool,
    }

    pub struct FilePage {
        /// The folder, as an absolute path.
        pub path: String,
        /// In the byte order of their names.
        pub items: Vec<FileInfo>,
        pub next_cursor: Option<String>,
        pub total_items: u64,
        /// How many entries are left out of this page because the caller may only watch.
        #[serde(default)]
        pub withheld_items: u32,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ListFiles {
        /// /home/user by default.
        pub path: String,
        pub root: bool,
        pub cursor: Option<String>,
        /// 1000 by default, and at most.
        pub limit: Option<u32>,
        /// List the folders before the rest.
        pub folders_first: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct SearchFiles {
        /// A folder or one file; /home/user by default.
        pub path: String,
        pub root: bool,
        /// Such as `*.rs`, for a name at any depth, or `src/**/*.{ts,tsx}`, for a path from the folder.
        pub glob: String,
        /// A regular expression for one line. Without it, each file is a match.
        pub pattern: String,
        /// Take `pattern` as plain text.
        pub literal: bool,
        /// In the pattern, or else in the glob.
        pub ignore_case: bool,
        /// Before and after each match, 10 at most.
        pub context_lines: u32,
        /// Also search what .gitignore and .ignore name.
        pub include_ignored: bool,
        /// 100 by default, 1000 at most.
        pub limit: Option<u32>,
    }

    pub struct FileMatches {
        /// The folder, as an absolute path.
        pub path: String,
        pub items: Vec<FileMatch>,
        /// How many matches came after these.
        pub omitted_items: u64,
        /// Files and folders that could not be read.
        pub unreadable_files: u64,
        /// Whether the search was given up after 20 seconds.
        pub timed_out: bool,
    }

    pub struct FileMatch {
        /// From the folder.
        pub path: String,
        /// From 1. Null without a pattern.
        pub line_number: Option<u64>,
        /// The line, or 400 bytes of it around the match.
        pub text: String,
        /// Whether the line is only near a match.
        pub is_context: bool,
    }

    #[derive(Default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct StatFile {
        pub path: String,
        #[serde(default)]
        pub root: bool,
        #[serde(default)]
        pub follow_symlink: bool,
    }

    #[derive(Default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ReadFile {
        pub path: String,
        #[serde(default)]
        pub root: bool,
        pub offset: Option<u64>,
        pub max_bytes: Option<u64>,
    }

    #[derive(Default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct WriteFile {
        pub path: String,
        #[serde(default)]
        pub root: bool,
        /// By default that of the file that is replaced, or 0644.
        pub mode: Option<FileMode>,
        #[serde(default)]
        pub make_parents: bool,
        /// Refuse unless the file still has this `modified_at`, so that nobody's work is overwritten.
        pub if_modified_at: Option<Timestamp>,
    }

    #[derive(Default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct RemoveFile {
        pub path: String,
        #[serde(default)]
        pub root: bool,
        #[serde(default)]
        pub recursive: bool,
    }

    #[derive(Default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ArchiveQuery {
        /// The folder.
        pub path: String,
        #[serde(default)]
        pub root: bool,
    }

    pub struct Unpacked {
        pub files: u64,
        pub size_bytes: u64,
        /// How many entries could not be made.
        pub failed_entries: u64,
        /// The reasons for the first 100 of them.
        pub failures: Vec<String>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct MakeDirectory {
        pub path: String,
        #[serde(default)]
        pub root: bool,
        pub mode: Option<FileMode>,
        /// As with `mkdir -p`, a folder that is already there is then no error.
        #[serde(default)]
        pub make_parents: bool,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct MakeSymlink {
        /// Replaces a file or link that is already there.
        pub path: String,
        #[serde(default)]
        pub root: bool,
        pub target: String,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct MoveFile {
        pub path: String,
        #[serde(default)]
        pub root: bool,
        /// The new path itself, not a folder to move into.
        pub to: String,
        #[serde(default)]
        pub overwrite: bool,
    }
}

#[macro_export]
macro_rules! file_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List a folder
            ///
            /// A relative path starts at /home/user. A caller who may only watch sees nothing outside it, and nothing
            /// there that may hold a credential.
            list_files(sb: Path<str>, request: Query<ListFiles>) -> Json<FilePage> {
                route: GET "/sandboxes/{sb}/files", tag: files, reply: "One page",
                who: Viewer, scope: Files, by: files.list_files,
            }

            /// Remove a file, a link or a folder
            ///
            /// A folder that is or holds a mount, such as a volume, is refused whole.
            remove_file(sb: Path<str>, request: Query<RemoveFile>) -> NoContent {
                route: DELETE "/sandboxes/{sb}/files", tag: files, reply: "Removed",
                who: Controller, scope: Files, by: files.remove_file,
                seconds: limits::WAIT_MAX_SECONDS,
            }

            /// Find files by name, or lines in them
            ///
            /// It passes over `.git`, symlinks and the content of binary files.
            search_files(sb: Path<str>, request: Query<SearchFiles>) -> Json<FileMatches> {
                route: GET "/sandboxes/{sb}/files/search", tag: files, reply: "In the order of their paths",
                who: Viewer, scope: Files, by: files.search_files,
            }

            /// Describe a path
            stat_file(sb: Path<str>, request: Query<StatFile>) -> Json<FileInfo> {
                route: GET "/sandboxes/{sb}/files/stat", tag: files, reply: "What is there",
                who: Viewer, scope: Files, by: files.stat_file,
            }

            /// Download a regular file
            read_file(sb: Path<str>, request: Query<ReadFile>) -> Download {
                route: GET "/sandboxes/{sb}/files/content", tag: files, reply: "Its bytes, streamed",
                who: Viewer, scope: Files, by: adapter,
                types: ["application/octet-stream"],
            }

            /// Upload a file
            ///
            /// It is replaced in one step once all of the body has arrived. A broken upload changes nothing. A
            /// file that has a hard link, or that a container mounts, is then overwritten in place.
            write_file(sb: Path<str>, request: Query<WriteFile>, content: Upload) -> Json<FileInfo> {
                route: PUT "/sandboxes/{sb}/files/content", tag: files, reply: "The new file",
                who: Controller, scope: Files, by: files.write_file,
            }

            /// Download a folder as a tar archive
            ///
            /// Its paths start at the folder. For each entry that is left out, a global pax header has the reason
            /// as its `comment`.
            read_archive(sb: Path<str>, request: Query<ArchiveQuery>) -> Download {
                route: GET "/sandboxes/{sb}/files/archive", tag: files, reply: "A tar archive, streamed",
                who: Viewer, scope: Files, by: adapter,
                types: ["application/x-tar"],
            }

            /// Unpack a tar archive into a folder
            ///
            /// The folder is made if need be. Each file is replaced in one step, and links are made last. An entry
            /// that cannot be made is named in the answer, and the rest goes on.
            write_archive(sb: Path<str>, request: Query<ArchiveQuery>, content: Upload) -> Json<Unpacked> {
                route: PUT "/sandboxes/{sb}/files/archive", tag: files, reply: "What was unpacked",
                who: Controller, scope: Files, by: files.write_archive,
            }

            /// Make a folder
            make_directory(sb: Path<str>, request: Json<MakeDirectory>) -> Json<FileInfo> {
                route: POST "/sandboxes/{sb}/files/directories", tag: files, reply: "The folder",
                who: Controller, scope: Files, by: files.make_directory,
            }

            /// Make a symbolic link
            make_symlink(sb: Path<str>, request: Json<MakeSymlink>) -> Json<FileInfo> {
                route: POST "/sandboxes/{sb}/files/symlinks", tag: files, reply: "The link",
                who: Controller, scope: Files, by: files.make_symlink,
            }

            /// Move or rename
            move_file(sb: Path<str>, request: Json<MoveFile>) -> Json<FileInfo> {
                route: POST "/sandboxes/{sb}/files/move", tag: files, reply: "The file at its new path",
                who: Controller, scope: Files, by: files.move_file,
            }
        }
    };
}
