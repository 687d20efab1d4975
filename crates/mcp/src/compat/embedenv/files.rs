use bytes::Bytes;
use pols_api::{FileInfo, ListFiles, PictureFormat, ReadFile, ScreenshotQuery, WriteFile};

use super::session_folder;
use crate::{
    call::{Call, Result},
    content::{Picture, Text},
    tool::{Hint, Illustrated, Tool, arguments, results},
};

pub fn tools() -> Vec<Tool> {
    use Hint::{Destructive, ReadOnly};
    let aliased = [
        Tool::new(
            "read_local_file",
            ReadOnly,
            "Read a text file of the workspace, up to its first MiB.",
            read,
        )
        .with_alias("read_file"),
        Tool::new(
            "write_local_file",
            Destructive,
            "Create or overwrite a file in the workspace, and its folders.",
            write,
        )
        .with_alias("write_file"),
        Tool::new(
            "capture_local_screenshot",
            Destructive,
            "Picture the workspace's desktop, and save the PNG there if asked.",
            capture,
        )
        .with_alias("capture_screenshot"),
    ];
    let list = Tool::new(
        "list_files",
        ReadOnly,
        "List a folder of the workspace, up to its first 1000 entries.",
        list,
    );
    aliased.into_iter().flatten().chain([list]).collect()
}

arguments! {
    struct Read {
        path: String,
    }

    struct Write {
        path: String,
        content: String,
    }

    struct List {
        /// List that session's folder rather than /home/user.
        session_id: Option<String>,
        /// A folder within it.
        subdir: Option<String>,
    }

    struct Capture {
        /// Also save the PNG here in the workspace.
        save_path: Option<String>,
    }
}

results! {
    struct Listing {
        path: String,
        files: Vec<FileInfo>,
        truncated: bool,
    }

    struct Captured {
        saved_to: Option<String>,
    }
}

async fn read(call: Call, Read { path }: Read) -> Result<Text> {
    call.read(&call.workspace().await?, ReadFile { path: path.clone(), ..ReadFile::default() })
        .await?
        .into_text(&path)
}

async fn write(call: Call, Write { path, content }: Write) -> Result<FileInfo> {
    save(&call, &call.workspace().await?, path, content.into()).await
}

async fn save(call: &Call, workspace: &str, path: String, content: Bytes) -> Result<FileInfo> {
    call.write(workspace, WriteFile { path, make_parents: true, ..WriteFile::default() }, content).await
}

async fn list(call: Call, args: List) -> Result<Listing> {
    let folder = session_folder(args.session_id.as_deref())?;
    let path = match args.subdir {
        Some(path) if path.starts_with('/') => path,
        Some(subdir) => format!("{folder}/{subdir}"),
        None => folder,
    };
    let (workspace, request) = (call.workspace().await?, ListFiles { path, ..ListFiles::default() });
    let page = call.api(|api| api.list_files(&workspace, &request)).await?;
    Ok(Listing { path: page.path, files: page.items, truncated: page.next_cursor.is_some() })
}

async fn capture(call: Call, args: Capture) -> Result<Illustrated<Captured>> {
    let (workspace, query) = (call.workspace().await?, ScreenshotQuery::default());
    let png = call.api(|api| async { api.take_screenshot(&workspace, &query).await?.whole().await }).await?;
    let (saved_to, advice) = match args.save_path {
        Some(path) => (
            Some(save(&call, &workspace, path, png.clone().into()).await?.path),
            "It was saved to save_path.",
        ),
        None => (None, "Give save_path to keep it as a file."),
    };
    Ok(Illustrated(vec![Picture::new(&png, PictureFormat::Png, advice)?], Captured { saved_to }))
}
