//! An agent's files, read and written with the rights of `user`: root could be led astray by a symlink.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::account::Account;
use crate::error::{Context, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;

pub struct Home(pub Account);

impl Home {
    /// A relative path starts at the home. A FIFO would block the whole guest, so only a regular file opens.
    pub fn open(&self, path: &str) -> io::Result<File> {
        let path = self.0.home.join(path);
        let file = self.0.acting(|| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path))?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    /// A missing file reads as empty.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        match self.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            opened => opened.and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut content)),
        }
        .cannot_on("read", path)?;
        Ok(content)
    }

    pub fn write(&self, path: &str, content: &str) -> Result<()> {
        let path = self.0.home.join(path);
        let draft = path.with_added_extension("pols-new");
        let replace = || {
            fs::create_dir_all(path.parent().unwrap_or(Path::new("/")))?;
            let _ = fs::remove_file(&draft);
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&draft)?
                .write_all(content.as_bytes())?;
            fs::rename(&draft, &path)
        };
        self.0.acting(replace).cannot_on("write", &path)
    }

    pub fn make_folder(&self, path: &str) -> Result<()> {
        self.0.acting(|| fs::create_dir_all(path)).cannot_on("create", path)
    }
}
