//! A sandbox's files. The guest opens them; the host never does.

mod search;
mod transfer;
pub(super) mod withheld;

use std::time::Duration;

use pols_api::{
    FileInfo, FileKind, FileMode, FilePage, ListFiles, MakeDirectory, MakeSymlink, MoveFile, RemoveFile,
    StatFile, limits,
};
use pols_channel::{Client, proto, proto::FileAccess};
use pols_supervisor::{Supervisor, guest};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, permit::Permit},
    validate,
};

/// How long either end of a transfer may send nothing, and how long a flush or a removal may take.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

const READ_OR_WATCH: [Operation; 2] = [Operation::ReadFiles, Operation::WatchFiles];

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
        let Access { mut guest, file, .. } =
            self.to_read(actor, READ_OR_WATCH, sandbox, path, request.root).await?;
        let limit = request.limit.unwrap_or(limits::FILE_PAGE_MAX_ITEMS);
        if !(1..=limits::FILE_PAGE_MAX_ITEMS).contains(&limit) {
            return Err(Error::invalid(format!("limit must be from 1 to {}.", limits::FILE_PAGE_MAX_ITEMS)));
        }
        let listing = proto::FileListing {
            directory: file,
            cursor: request.cursor.unwrap_or_default(),
            limit,
            folders_first: request.folders_first,
        };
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
            self.to_read(actor, READ_OR_WATCH, sandbox, &request.path, request.root).await?;
        Ok(info(
            guest::reply(guest.stat_file(proto::FileStat { file, follow_symlink: request.follow_symlink }))
                .await?,
        ))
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
        let actor =
            &actor.amounting_to(request.overwrite.then_some(Operation::RemoveFile)).with_object(object);
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::MoveFile, sandbox, &request.path, request.root).await?;
        check_path("to", &request.to)?;
        let change = proto::FileMove { file, to: request.to, overwrite: request.overwrite };
        let moving = async move { guest::reply_within(STALL_TIMEOUT, guest.move_file(change)).await };
        permit.perform(moving, guest::if_done(format!("{from} → {to}"))).await.map(info)
    }

    pub async fn remove_file(&self, actor: &Actor, sandbox: &str, request: RemoveFile) -> Result<()> {
        let path = guest::absolute_path(&request.path);
        let actor = &actor.with_object(if request.recursive {
            format!("{path} and all in it")
        } else {
            path.clone()
        });
        let Access { permit, mut guest, file } =
            self.to_change(actor, Operation::RemoveFile, sandbox, &request.path, request.root).await?;
        let sandbox = self.authz.find_for(actor, sandbox).await?;
        // An older guest would empty a volume on its way.
        if request.recursive
            && !sandbox.booted.as_ref().map_or(&sandbox.mounts, |booted| &booted.mounts).is_empty()
        {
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
        [read, watch]: [Operation; 2],
        sandbox: &str,
        path: &str,
        root: bool,
    ) -> Result<Access<'a>> {
        if root {
            return self.to_change(actor, read, sandbox, path, root).await;
        }
        let (permit, sandbox) = self.authz.permit_either(actor, [read, watch], sandbox).await?;
        let access = if permit.operation == read {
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

fn info(reported: proto::FileInfo) -> FileInfo {
    let kind = guest::file_kind(reported.kind());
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
