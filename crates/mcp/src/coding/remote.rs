//! Reads a sandbox's file whole, and writes it back only if nobody has changed it meanwhile.

use pols_api::{ErrorCode, FileInfo, FileMode, ReadFile, StatFile, WriteFile};

use crate::call::{Call, Failure, Result};

const MAX_BYTES: u64 = 8 << 20;
/// Clients send several edits of one file at once.
const ATTEMPTS: usize = 20;

pub struct Stored {
    pub info: FileInfo,
    pub bytes: Vec<u8>,
}

pub struct Remote<'a> {
    pub call: &'a Call,
    pub sandbox: &'a str,
    pub root: bool,
}

pub fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Failure::new(format!(
            "These tools take files of up to {limit} MiB. Use code_grep, or sed in a shell."
        )));
    }
    Ok(())
}

impl Remote<'_> {
    pub async fn stat(&self, path: &str, follow_symlink: bool) -> Result<FileInfo> {
        let stat = StatFile { path: path.into(), root: self.root, follow_symlink };
        self.call.api(|api| api.stat_file(self.sandbox, &stat)).await
    }

    pub async fn read(&self, path: &str) -> Result<Stored> {
        let info = self.stat(path, true).await?;
        let (path, root) = (path.to_owned(), self.root);
        check_size(info.size_bytes)?;
        let read = self
            .call
            .read(self.sandbox, ReadFile { path, root, offset: None, max_bytes: Some(MAX_BYTES) })
            .await?;
        check_size(read.bytes.len() as u64 + u64::from(read.truncated))?;
        Ok(Stored { info, bytes: read.bytes })
    }

    pub async fn read_if_present(&self, path: &str) -> Result<Option<Stored>> {
        match self.read(path).await {
            // An unknown sandbox has the same code, which the write then meets.
            Err(failure) if failure.code == Some(ErrorCode::NotFound) => Ok(None),
            stored => stored.map(Some),
        }
    }

    /// `before` is the file as it was read.
    pub async fn write(
        &self,
        path: &str,
        bytes: Vec<u8>,
        mode: Option<FileMode>,
        before: Option<&FileInfo>,
    ) -> Result<FileInfo> {
        let if_modified_at = before.map(|info| info.modified_at);
        let file = WriteFile { path: path.into(), root: self.root, mode, make_parents: true, if_modified_at };
        self.call.write(self.sandbox, file, bytes).await
    }
}

/// Repeats a change, from its read on, for as long as someone else writes the file first.
pub async fn until_unopposed<T, F: Future<Output = Result<T>>>(change: impl Fn() -> F) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match change().await {
            Err(failure) if failure.code == Some(ErrorCode::Conflict) => {}
            outcome => return outcome,
        }
    }
    change().await
}

/// For a fault that was found before anything was written.
pub fn unchanged(path: &str) -> impl Fn(Failure) -> Failure {
    move |failure| failure.after(&format!("{path} is unchanged."))
}
