//! A sandbox's files. The guest opens them; the host never does.

mod withheld;

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use pols_api::{
    FileInfo, FileKind, FileMode, FilePage, ListFiles, MakeDirectory, MakeSymlink, MoveFile, ReadFile,
    RemoveFile, StatFile, Timestamp, WriteFile, limits,
};
use pols_channel::{
    Client, proto,
    proto::{FileAccess, file_read_output::Output, file_write_input::Input},
};
use pols_supervisor::{Supervisor, guest};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, permit::Permit},
    validate,
};

/// How long either end of a transfer may send nothing, and how long a flush or a removal may take.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// One operation's way to one path.
struct Access<'a> {
    permit: Permit<'a>,
    guest: Client,
    file: Option<proto::FileRef>,
}

#[derive(Clone)]
pub struct Files {
    pub(crate) authz: Authz,
    pub(crate) supervisor: Supervisor,
}

impl Files {
    pub async fn list_files(&self, actor: &Actor, sandbox: &str, request: ListFiles) -> Result<FilePage> {
        let path = if request.path.is_empty() { "~/" } else { &request.path };
        let Access { mut guest, file, .. } = self.to_read(actor, sandbox, path, request.root).await?;
        let limit = request.limit.unwrap_or(limits::FILE_PAGE_MAX_ITEMS);
        if !(1..=limits::FILE_PAGE_MAX_ITEMS).contains(&limit) {
            return Err(Error::invalid(format!("limit must be from 1 to {}.", limits::FILE_PAGE_MAX_ITEMS)));
        }
        let listing =
            proto::FileListing { directory: file, cursor: request.cursor.unwrap_or_default(), limit };
        let page = guest::reply(guest.list_files(listing)).await?;
        Ok(FilePage {
            path: page.path,
            items: page.entries.into_iter().take(limit as usize).map(info).collect(),
            next_cursor: Some(page.next_cursor).filter(|cursor| !cursor.is_empty()),
            total_items: page.total_entries,
            withheld_items: page.withheld_entries,
        })
    }

    pub async fn stat_file(&self, actor: &Actor, sandbox: &str, request: StatFile) -> Result<FileInfo> {
        let Access { mut guest, file, .. } =
            self.to_read(actor, sandbox, &request.path, request.root).await?;
        Ok(info(
            guest::reply(guest.stat_file(proto::FileStat { file, follow_symlink: request.follow_symlink }))
                .await?,
        ))
    }

    /// A regular file and its bytes. The stream fails, rather than ends, if the transfer is cut short.
    pub async fn read_file(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: ReadFile,
    ) -> Result<(FileInfo, BoxStream<'static, Result<Bytes>>)> {
        let Access { permit, mut guest, file } =
            self.to_read(actor, sandbox, &request.path, request.root).await?;
        let read =
            proto::FileRead { file, offset: request.offset.unwrap_or(0), max_bytes: request.max_bytes };
        let mut replies = guest::reply(guest.read_file(read)).await?;
        let Some(Output::Info(first)) = next_output(&mut replies).await? else {
            return Err(guest::malformed());
        };
        permit.record(&guest::absolute_path(&request.path)).await?;

        let room = request.max_bytes.unwrap_or(u64::MAX);
        let data = futures::stream::try_unfold(
            (replies, permit.watch_revocation()?, room),
            async |(mut replies, mut ended, room)| {
                let output = tokio::select! {
                    output = next_output(&mut replies) => output?,
                    reason = &mut ended => return Err(reason),
                };
                match output {
                    Some(Output::Data(data)) => {
                        let room = room.checked_sub(data.len() as u64).ok_or_else(guest::malformed)?;
                        Ok(Some((data, (replies, ended, room))))
                    }
                    Some(Output::Info(_)) => Err(guest::malformed()),
                    None => Ok(None),
                }
            },
        );
        Ok((info(first), data.boxed()))
    }

    /// Replaces the file in one step once all of `content` has arrived, and otherwise leaves it as it was.
    pub async fn write_file<E>(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: WriteFile,
        mut content: impl Stream<Item = Result<Bytes, E>> + Send + Unpin,
    ) -> Result<FileInfo> {
        let path = guest::absolute_path(&request.path);
        let actor = &actor.about(&path);
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::WriteFile, sandbox, &request.path, request.root).await?;
        let start = proto::FileWrite {
            file,
            mode: request.mode.map(FileMode::bits),
            make_parents: request.make_parents,
            if_modified_unix_millis: request.if_modified_at.map(Timestamp::millis),
        };
        let (pieces, requests) =
            guest::requests(vec![Input::Start(start)], |piece: Option<Bytes>| match piece {
                Some(data) => guest::pieces(data).map(Input::Data).collect(),
                None => vec![Input::Commit(proto::Empty {})],
            });
        let ended = permit.watch_revocation()?;
        let (still_waiting, caller_gone) = tokio::sync::oneshot::channel::<()>();
        let writing = async move {
            let requests = requests.map(|input| proto::FileWriteInput { input: Some(input) });
            let abandoned = async {
                let _ = caller_gone.await;
                tokio::time::sleep(STALL_TIMEOUT).await;
            };
            tokio::select! {
                written = guest.write_file(requests) => Ok(written?.into_inner()),
                () = abandoned => Err(guest::silent()),
            }
        };
        let writing = permit.perform(writing, move |written: &Result<proto::FileInfo>| {
            Some(format!("{path} ({} bytes)", written.as_ref().ok()?.size_bytes))
        });
        let sent = async {
            let _while_sending = still_waiting;
            loop {
                let piece = match tokio::time::timeout(STALL_TIMEOUT, content.next()).await {
                    Ok(None) => None,
                    Ok(Some(Ok(data))) => Some(data),
                    _ => {
                        return Error::invalid(
                            "The upload broke off, and the file is unchanged. Send it again.",
                        );
                    }
                };
                let is_last = piece.is_none();
                match tokio::time::timeout(STALL_TIMEOUT, pieces.send(piece)).await {
                    Ok(Ok(())) if !is_last => {}
                    Ok(_) => break,
                    Err(_) => return guest::silent(),
                }
            }
            // The guest's answer, good or bad, is due.
            drop(pieces);
            tokio::time::sleep(STALL_TIMEOUT).await;
            guest::silent()
        };
        tokio::select! {
            written = writing => written.map(info),
            error = sent => Err(error),
            reason = ended => Err(reason),
        }
    }

    pub async fn make_directory(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: MakeDirectory,
    ) -> Result<FileInfo> {
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::MakeDirectory, sandbox, &request.path, request.root).await?;
        let new = proto::NewDirectory {
            directory: file,
            mode: request.mode.map(FileMode::bits),
            make_parents: request.make_parents,
        };
        let making = async move { guest::reply(guest.make_directory(new)).await };
        permit.perform(making, guest::if_done(guest::absolute_path(&request.path))).await.map(info)
    }

    pub async fn make_symlink(&self, actor: &Actor, sandbox: &str, request: MakeSymlink) -> Result<FileInfo> {
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::MakeSymlink, sandbox, &request.path, request.root).await?;
        check_path("target", &request.target)?;
        let detail = format!("{} → {}", guest::absolute_path(&request.path), request.target);
        let new = proto::NewSymlink { link: file, target: request.target };
        let making = async move { guest::reply(guest.make_symlink(new)).await };
        permit.perform(making, guest::if_done(detail)).await.map(info)
    }

    pub async fn move_file(&self, actor: &Actor, sandbox: &str, request: MoveFile) -> Result<FileInfo> {
        let (from, to) = (guest::absolute_path(&request.path), guest::absolute_path(&request.to));
        let object = format!("{from} {} {to}", if request.overwrite { "over" } else { "to" });
        let actor = &actor.amounting_to(request.overwrite.then_some(Operation::RemoveFile)).about(object);
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::MoveFile, sandbox, &request.path, request.root).await?;
        check_path("to", &request.to)?;
        let change = proto::FileMove { file, to: request.to, overwrite: request.overwrite };
        let moving = async move { guest::reply_within(STALL_TIMEOUT, guest.move_file(change)).await };
        permit.perform(moving, guest::if_done(format!("{from} → {to}"))).await.map(info)
    }

    pub async fn remove_file(&self, actor: &Actor, sandbox: &str, request: RemoveFile) -> Result<()> {
        let path = guest::absolute_path(&request.path);
        let actor =
            &actor.about(if request.recursive { format!("{path} and all in it") } else { path.clone() });
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::RemoveFile, sandbox, &request.path, request.root).await?;
        let sandbox = self.authz.find_for(actor, sandbox).await?;
        // An older guest would empty a volume on its way.
        if request.recursive && !sandbox.volumes.is_empty() {
            self.supervisor.running(&sandbox)?.require_current_guest().await?;
        }
        let removal = proto::FileRemoval { file, recursive: request.recursive };
        let removing = async move { guest::reply_within(STALL_TIMEOUT, guest.remove_file(removal)).await };
        permit.perform(removing, guest::if_done(path)).await.map(drop)
    }

    /// Who may only watch is confined to /home/user, without what is withheld.
    async fn to_read<'a>(
        &'a self,
        actor: &'a Actor,
        sandbox: &str,
        path: &str,
        root: bool,
    ) -> Result<Access<'a>> {
        if root {
            return self.to_change(actor, Operation::ReadFiles, sandbox, path, root).await;
        }
        let (permit, sandbox) =
            self.authz.permit_either(actor, [Operation::ReadFiles, Operation::WatchFiles], sandbox).await?;
        let access = if permit.operation == Operation::ReadFiles {
            FileAccess::User
        } else {
            self.supervisor.running(&sandbox)?.require_current_guest().await?;
            FileAccess::Confined
        };
        Ok(Access { file: file_ref(path, access)?, guest: permit.client(&sandbox).await?, permit })
    }

    async fn to_change<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        sandbox: &str,
        path: &str,
        root: bool,
    ) -> Result<Access<'a>> {
        let (permit, sandbox) = self.authz.permit_on(actor, operation, sandbox).await?;
        let access = if root { FileAccess::Root } else { FileAccess::User };
        Ok(Access { file: file_ref(path, access)?, guest: permit.client(&sandbox).await?, permit })
    }
}

fn file_ref(path: &str, access: FileAccess) -> Result<Option<proto::FileRef>> {
    check_path("path", path)?;
    let mut file = proto::FileRef { path: path.to_owned(), access: access.into(), ..Default::default() };
    if access == FileAccess::Confined {
        file.withheld_names = withheld::AT_ANY_DEPTH.iter().map(ToString::to_string).collect();
        file.withheld_home_names = withheld::IN_HOME.iter().map(ToString::to_string).collect();
    }
    Ok(Some(file))
}

/// An empty path would mean the home folder, which an unset variable in a script must not remove.
fn check_path(field: &str, path: &str) -> Result<()> {
    if path.is_empty() {
        return Err(Error::invalid(format!("{field} is empty. Give a path, such as /home/user/notes.txt.")));
    }
    validate::path(field, path)
}

async fn next_output(replies: &mut tonic::Streaming<proto::FileReadOutput>) -> Result<Option<Output>> {
    let reply = tokio::time::timeout(guest::REPLY_TIMEOUT, replies.message())
        .await
        .map_err(|_| guest::silent())??;
    reply.map(|reply| reply.output.ok_or_else(guest::malformed)).transpose()
}

fn info(reported: proto::FileInfo) -> FileInfo {
    let kind = match reported.kind() {
        proto::FileKind::File => FileKind::File,
        proto::FileKind::Directory => FileKind::Directory,
        proto::FileKind::Symlink => FileKind::Symlink,
        proto::FileKind::Other => FileKind::Other,
    };
    FileInfo {
        path: reported.path,
        name: reported.name,
        kind,
        size_bytes: reported.size_bytes,
        mode: FileMode::new(reported.mode),
        modified_at: reported.modified_unix_millis.into(),
        owner: reported.owner,
        link_target: (kind == FileKind::Symlink).then_some(reported.link_target),
        links_to_directory: reported.links_to_directory,
    }
}
