//! Puts files back, all or none.
//!
//! Their content is gathered in a folder apart. Once the list of steps is written there too, they are carried
//! out even after a crash. Each step can be repeated.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pols_channel::proto::restore_step::Step;
use pols_channel::proto::{RestoreAction, RestoreEntry, RestoreResult, RestoreStep};
use prost::Message;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use tokio::sync::{mpsc, oneshot};
use tonic::{Status, Streaming};

use super::restore::MAX_ENTRIES;
use super::tree::{open_beneath, path_of, relative};
use crate::error::{Context, Result, log_failure};
use crate::lock;

const STAGE: &str = "var/lib/pols/restore";
const PLAN: &str = "plan";

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Nothing changes unless the steps end with `commit`.
pub async fn apply_restore(root: PathBuf, mut steps: Streaming<RestoreStep>) -> Result<RestoreResult> {
    let ((sender, mut received), (done, outcome)) = (mpsc::channel(4), oneshot::channel());
    let thread = move || {
        let _alone = lock(&ONE_AT_A_TIME);
        log_failure(finish(&root));
        let staged = stage(&root, std::iter::from_fn(|| received.blocking_recv()));
        let finished = finish(&root);
        let _ = done.send(staged.and_then(|entries| finished.map(|()| RestoreResult { entries })));
    };
    std::thread::Builder::new().spawn(thread).cannot("start a thread")?;
    while let Some(step) = steps.message().await?.and_then(|message| message.step) {
        if sender.send(step).await.is_err() {
            break;
        }
    }
    drop(sender);
    outcome.await.map_err(|_| Status::internal("the restore crashed"))?
}

/// Carries out or drops a restore that a crash has cut off.
pub fn finish_restore(root: &Path) -> Result<()> {
    ONE_AT_A_TIME.try_lock().map_or(Ok(()), |_alone| finish(root))
}

/// Returns how many entries there are.
fn stage(root: &Path, steps: impl Iterator<Item = Step>) -> Result<u64> {
    let (folder, top) = (root.join(STAGE), File::open(root).cannot("open the disk")?);
    let make_folder = || {
        folder.parent().iter().try_for_each(fs::create_dir_all)?;
        DirBuilder::new().mode(0o700).create(&folder)
    };
    make_folder().cannot("prepare the restore")?;
    let (mut entries, mut steps) = (Vec::<RestoreEntry>::new(), steps.peekable());
    while let Some(step) = steps.next().filter(|_| entries.len() <= MAX_ENTRIES) {
        match step {
            Step::Entry(entry) => {
                let data =
                    std::iter::from_fn(|| match steps.next_if(|step| matches!(step, Step::Data(_)))? {
                        Step::Data(data) => Some(data),
                        _ => None,
                    });
                let staged = check_mount(&top, &entry)
                    .and_then(|()| make(&folder.join(entries.len().to_string()), &entry, data));
                staged.cannot_on("restore", path_of(&entry.path))?;
                entries.push(entry);
            }
            Step::Commit(_) => {
                let plan: Vec<u8> =
                    entries.iter().flat_map(Message::encode_length_delimited_to_vec).collect();
                let commit = || {
                    let draft = folder.join("plan.new");
                    fs::write(&draft, plan)?;
                    rustix::fs::syncfs(&top)?;
                    fs::rename(draft, folder.join(PLAN))?;
                    File::open(&folder)?.sync_all()
                };
                return commit().cannot("prepare the restore").map(|()| entries.len() as u64);
            }
            Step::Data(_) => break,
        }
    }
    Err(Status::aborted("The restore broke off, and nothing was changed. Try again."))
}

fn check_mount(top: &File, entry: &RestoreEntry) -> io::Result<()> {
    match open_beneath(top, &relative(path_of(&entry.path)), OFlags::PATH | OFlags::NOFOLLOW) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            Err(io::Error::other("something is mounted there"))
        }
        _ => Ok(()),
    }
}

/// It has the present as its time, so that builds notice it.
fn make(path: &Path, entry: &RestoreEntry, data: impl Iterator<Item = bytes::Bytes>) -> io::Result<()> {
    let state = entry.state.unwrap_or_default();
    match entry.action() {
        RestoreAction::MakeFile => {
            let mut file = File::create_new(path)?;
            for piece in data {
                match piece.iter().all(|byte| *byte == 0) {
                    true => drop(file.seek(SeekFrom::Current(piece.len() as i64))?),
                    false => file.write_all(&piece)?,
                }
            }
            file.set_len(state.size_bytes)?;
        }
        RestoreAction::MakeSymlink => {
            symlink(path_of(&data.flatten().collect::<Vec<u8>>()), path)?;
            return lchown(path, Some(state.uid), Some(state.gid));
        }
        RestoreAction::MakeFifo => rustix::fs::mknodat(CWD, path, FileType::Fifo, Mode::empty(), 0)?,
        _ => return Ok(()),
    }
    lchown(path, Some(state.uid), Some(state.gid))?;
    fs::set_permissions(path, fs::Permissions::from_mode(state.mode))
}

fn finish(root: &Path) -> Result<()> {
    let folder = root.join(STAGE);
    if !folder.exists() {
        return Ok(());
    }
    let (top, plan) =
        (File::open(root).cannot("open the disk")?, fs::read(folder.join(PLAN)).unwrap_or_default());
    let (mut rest, mut first_failure) = (&plan[..], Ok(()));
    let entries = std::iter::from_fn(|| RestoreEntry::decode_length_delimited(&mut rest).ok());
    for (place, entry) in entries.enumerate() {
        let done = carry_out(&top, &folder.join(place.to_string()), &entry);
        first_failure = first_failure.and(done.cannot_on("restore", path_of(&entry.path)));
    }
    let clean_up = || {
        rustix::fs::syncfs(&top)?;
        fs::remove_dir_all(&folder)?;
        // A plan that came back after a power cut would undo later work.
        io::Result::Ok(rustix::fs::syncfs(&top)?)
    };
    let outcome = first_failure.and(clean_up().cannot("finish the restore"));
    outcome.map_err(|failure| {
        Status::data_loss(format!("The rest was restored, but pols {}.", failure.message()))
    })
}

fn carry_out(top: &File, staged: &Path, entry: &RestoreEntry) -> io::Result<()> {
    let path = path_of(&entry.path);
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let parent = open_beneath(top, &relative(parent), OFlags::DIRECTORY);
    let remove = |parent: io::Result<File>, flags| {
        match parent.and_then(|parent| Ok(rustix::fs::unlinkat(parent, name, flags)?)) {
            // What is of the other kind is the restored one already.
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => Ok(()),
                _ => Err(error),
            },
            removed => removed,
        }
    };
    match entry.action() {
        RestoreAction::RemoveFile => remove(parent, AtFlags::empty()),
        RestoreAction::RemoveFolder => remove(parent, AtFlags::REMOVEDIR),
        RestoreAction::MakeFolder => {
            let (parent, state) = (parent?, entry.state.unwrap_or_default());
            match rustix::fs::mkdirat(&parent, name, Mode::RWXU) {
                Err(Errno::EXIST) => {}
                made => made?,
            }
            let folder = open_beneath(&parent, Path::new(name), OFlags::DIRECTORY)?;
            fchown(&folder, Some(state.uid), Some(state.gid))?;
            folder.set_permissions(fs::Permissions::from_mode(state.mode))
        }
        _ if staged.symlink_metadata().is_err() => Ok(()),
        _ => Ok(rustix::fs::renameat(CWD, staged, parent?, name)?),
    }
}
