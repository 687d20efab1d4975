use pols_api::{
    FileInfo, FileKind, ListFiles, MakeDirectory, ReadFile, RemoveFile, StatFile, Timestamp, WriteFile,
};

use crate::{
    call::{Call, Result},
    content::Text,
    tool::{Hint, Tool, arguments, results},
};

pub fn tools() -> Vec<Tool> {
    use Hint::{Destructive, NotDestructive, ReadOnly};
    vec![
        Tool::new("sandbox_fs_read", ReadOnly, "Read a text file, up to its first MiB.", read),
        Tool::new("sandbox_fs_list", ReadOnly, "List a directory, up to its first 1000 entries.", list),
        Tool::new("sandbox_fs_stat", ReadOnly, "Get a file's kind, size, mode and time of change.", stat),
        Tool::new(
            "sandbox_fs_write",
            Destructive,
            "Write a text file, making its parent directories.",
            write,
        ),
        Tool::new("sandbox_fs_mkdir", NotDestructive, "Make a directory and its parents.", mkdir),
        Tool::new("sandbox_fs_remove", Destructive, "Remove a file, or a directory and all in it.", remove),
    ]
}

arguments! {
    struct Place {
        /// The sandbox's name.
        name: String,
        path: String,
    }

    struct Write {
        /// The sandbox's name.
        name: String,
        path: String,
        content: String,
    }
}

results! {
    struct Entry {
        path: String,
        kind: FileKind,
        /// In bytes.
        size: u64,
        /// Permission bits.
        mode: u32,
        modified: Timestamp,
    }

    struct Listing {
        entries: Vec<Entry>,
        /// Whether there are more.
        truncated: bool,
    }

    struct Removed {
        path: String,
        removed: bool,
    }
}

impl From<FileInfo> for Entry {
    fn from(FileInfo { path, kind, size_bytes, mode, modified_at, .. }: FileInfo) -> Self {
        Self { path, kind, size: size_bytes, mode: mode.bits(), modified: modified_at }
    }
}

async fn read(call: Call, Place { name, path }: Place) -> Result<Text> {
    call.read(&name, ReadFile { path: path.clone(), root: true, ..Default::default() })
        .await?
        .into_text(&path)
}

async fn list(call: Call, Place { name, path }: Place) -> Result<Listing> {
    let folder = ListFiles { path, root: true, ..Default::default() };
    let page = call.api(|api| api.list_files(&name, &folder)).await?;
    Ok(Listing {
        entries: page.items.into_iter().map(Entry::from).collect(),
        truncated: page.next_cursor.is_some(),
    })
}

async fn stat(call: Call, Place { name, path }: Place) -> Result<Entry> {
    let file = StatFile { path, root: true, follow_symlink: false };
    Ok(call.api(|api| api.stat_file(&name, &file)).await?.into())
}

async fn write(call: Call, Write { name, path, content }: Write) -> Result<Entry> {
    let file = WriteFile { path, root: true, make_parents: true, ..Default::default() };
    Ok(call.write(&name, file, content).await?.into())
}

async fn mkdir(call: Call, Place { name, path }: Place) -> Result<Entry> {
    let folder = MakeDirectory { path, root: true, mode: None, make_parents: true };
    Ok(call.api(|api| api.make_directory(&name, &folder)).await?.into())
}

async fn remove(call: Call, Place { name, path }: Place) -> Result<Removed> {
    let file = RemoveFile { path, root: true, recursive: true };
    call.api(|api| api.remove_file(&name, &file)).await?;
    Ok(Removed { path: file.path, removed: true })
}
