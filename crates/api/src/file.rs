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
        /// Absolute.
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
