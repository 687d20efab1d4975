//! Writing the files that stand beside the database.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

/// Replaces a file in one step that survives a power cut. Only its owner can read it.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    // Always the same name, so that drafts of keys do not pile up after crashes.
    let draft = path.with_extension("new");
    let _ = fs::remove_file(&draft);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(path.with_file_name("."))?.sync_all()
}
