//! A disk as a tar archive of one sparse file, which stays small through any tool that copies it.

use std::fs::File;

use anyhow::Result;

use super::{Disk, pool::nameless_file_in};
use crate::{
    support::{Tool, if_present, run},
    sys,
};

const MEMBER: &str = "disk.ext4";

impl Disk {
    /// A nameless copy, or `None` if there is no disk. One that is in use is copied as a power cut
    /// would leave it just after a flush. It is not frozen, since no server would thaw it if this
    /// process were killed.
    pub fn copy_without_pause(&self) -> Result<Option<File>> {
        let Some(source) = if_present(File::open(&self.path))? else { return Ok(None) };
        if !self.is_for_vm && self.is_attached()? {
            self.mount()?.flush()?;
        }
        let copy = nameless_file_in(&self.path.with_file_name(""))?;
        rustix::fs::ioctl_ficlone(&copy, &source)?;
        // A delete unlinks the file and then empties it.
        Ok((rustix::fs::fstat(&source)?.st_nlink > 0).then(|| copy.into()))
    }

    /// Call it on a draft.
    pub fn unpack(&self, archive: File) -> Result<()> {
        let mut tar = Tool::TAR.command()?;
        let name = self.path.file_name().unwrap_or_default().display();
        tar.args([
            "--extract",
            "--file=-",
            "--directory=/proc/self/fd/3",
            &format!("--transform=s,.*,{name},"),
            MEMBER,
        ]);
        // The pool's path holds a descriptor of this process, so tar gets the folder as one of its own.
        let _placeholders =
            sys::pass_descriptors(&mut tar, &[File::open(self.path.with_file_name(""))?.into()])?;
        run(tar.stdin(archive))
    }
}

pub fn pack(copy: File, archive: File) -> Result<()> {
    let mut tar = Tool::TAR.command()?;
    tar.args(["--create", "--file=-", "--format=posix", "--sparse", "--dereference", "--absolute-names"]);
    run(tar.args([&format!("--transform=s,.*,{MEMBER},"), "/proc/self/fd/0"]).stdin(copy).stdout(archive))
}
