//! Pictures the screen with whichever program the system has for that.

use std::{io::ErrorKind, process::Stdio, sync::Arc, time::Duration};

use pols_api::PictureFormat;
use tokio::process::Command;

use super::Folder;
use crate::{
    call::{Failure, Result},
    content::Picture,
    tool::{Hint, Illustrated, Tool, arguments, results},
};

const CAPTURE_WAIT: Duration = Duration::from_secs(30);

/// Each takes the file to write as its last argument.
const PROGRAMS: &[&[&str]] = if cfg!(target_os = "macos") {
    &[&["screencapture", "-x"]]
} else {
    &[&["grim"], &["gnome-screenshot", "--file"], &["scrot"], &["import", "-window", "root"]]
};

arguments! {
    struct Capture {
        /// Also save the PNG here, within the chosen folder.
        save_path: Option<String>,
    }
}

results! {
    struct Captured {
        saved_to: Option<String>,
    }
}

pub fn tool(folder: Arc<Folder>) -> Tool {
    let description = "Picture the user's own screen, and save the PNG if save_path is given.";
    Tool::new("capture_local_screenshot", Hint::Destructive, description, move |_, args| {
        capture(folder.clone(), args)
    })
}

async fn capture(folder: Arc<Folder>, args: Capture) -> Result<Illustrated<Captured>> {
    let png = picture().await?;
    let (saved_to, advice) = match args.save_path {
        Some(path) => (Some(folder.write(path, png.clone()).await?), "It was saved to save_path."),
        None => (None, "Give save_path to keep it as a file."),
    };
    Ok(Illustrated(vec![Picture::new(&png, PictureFormat::Png, advice)?], Captured { saved_to }))
}

async fn picture() -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()
        .map_err(|error| Failure::new(format!("Cannot make a temporary folder: {error}.")))?;
    let mut faults = Vec::new();
    for words in PROGRAMS {
        let (program, file) = (words[0], scratch.path().join(format!("{}.png", words[0])));
        let mut command = Command::new(program);
        command.args(&words[1..]).arg(&file).stdin(Stdio::null()).kill_on_drop(true);
        faults.push(match tokio::time::timeout(CAPTURE_WAIT, command.output()).await {
            Ok(Ok(output)) => match tokio::fs::read(&file).await {
                Ok(png) if output.status.success() => return Ok(png),
                _ => format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
            },
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => format!("{program} is not installed"),
            Ok(Err(error)) => format!("{program} did not start: {error}"),
            Err(_) => format!("{program} did not finish"),
        });
    }
    Err(Failure::new(format!(
        "Cannot picture the screen ({}). It takes one of these programs, and a display that this process can use.",
        faults.join("; ")
    )))
}
