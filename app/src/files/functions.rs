use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{LinkId, Timestamp};
#[cfg(feature = "ssr")]
use {
    super::{Place, address},
    crate::server,
    pols_api::{ErrorCode, FileKind, ListFiles, Problem, StatFile},
    pols_control::{Actor, Control},
};

use super::text::Text;
use crate::{
    error::Error,
    ui::{Done, Fields},
};

/// What is at `path`, or in the home folder if that is empty.
#[cfg(feature = "ssr")]
pub async fn look(control: &Control, actor: &Actor, sandbox: &str, query: &str) -> Place {
    const PAGE_ITEMS: u32 = 200;
    // A page reads again at every change, and so would undo each pause.
    let actor = &actor.passive();
    let [path, cursor] = ["path", "cursor"].map(|name| crate::paths::query_value(query, name));
    let path = if path.is_empty() { "~/".to_owned() } else { path };
    let place = async {
        let stat = StatFile { path: path.clone(), follow_symlink: true, root: false };
        let info = control.files.stat_file(actor, sandbox, stat).await?;
        if info.kind != FileKind::Directory {
            return Ok(Place::File(info));
        }
        let listing =
            ListFiles { path: info.path, cursor: Some(cursor), limit: Some(PAGE_ITEMS), root: false };
        control.files.list_files(actor, sandbox, listing).await.map(Place::Folder)
    };
    place.await.unwrap_or_else(|error| Place::Refused { path, problem: error.into() })
}

/// None if the file is not text.
#[server(prefix = "/fn", endpoint = "read_text", input = Json)]
pub async fn read_text(sandbox: String, link: Option<LinkId>, path: String) -> Result<Option<Text>, Error> {
    use futures::TryStreamExt;
    server::run_by(link, |control, actor| async move {
        let max_bytes = Some(super::text::TEXT_BYTES as u64 + 1);
        let request = pols_api::ReadFile { path, max_bytes, ..Default::default() };
        let (info, pieces) = control.files.read_file(&actor, &sandbox, request).await?;
        Ok(Text::read(&pieces.map_ok(Vec::from).try_concat().await?, info.modified_at))
    })
    .await
}

/// Returns the file's new time.
#[server(prefix = "/fn", endpoint = "save_text", input = Json)]
pub async fn save_text(
    sandbox: String,
    link: Option<LinkId>,
    path: String,
    content: String,
    if_modified_at: Option<Timestamp>,
) -> Result<Timestamp, Error> {
    server::run_by(link, |control, actor| async move {
        let request = pols_api::WriteFile {
            path,
            if_modified_at,
            make_parents: if_modified_at.is_none(),
            ..Default::default()
        };
        let content = futures::stream::iter([Ok::<_, ()>(content.into())]);
        Ok(control.files.write_file(&actor, &sandbox, request, content).await?.modified_at)
    })
    .await
}

#[server(prefix = "/fn", endpoint = "file_exists", input = Json)]
pub async fn file_exists(sandbox: String, link: Option<LinkId>, path: String) -> Result<bool, Error> {
    server::run_by(link, |control, actor| async move {
        let stat = |path| control.files.stat_file(&actor, &sandbox, StatFile { path, ..Default::default() });
        match stat(path).await {
            // A sandbox that is not there is an error, unlike a file.
            Err(error) if error.code == ErrorCode::NotFound => stat("~/".into()).await.map(|_| false),
            found => found.map(|_| true),
        }
    })
    .await
}

/// The path that the field `name` gives, from `folder`.
#[cfg(feature = "ssr")]
fn named(fields: &Fields, folder: &str) -> Result<String, Problem> {
    let name = Some(fields.text("name")).filter(|name| !name.trim().is_empty());
    let name = name.ok_or_else(|| Problem::new(ErrorCode::InvalidRequest, "The name is empty. Type one."))?;
    Ok(address::join(folder, name))
}

#[server(prefix = "/fn", endpoint = "make_folder")]
pub async fn make_folder(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit_by(fields, |control, actor, fields| async move {
        let path = named(&fields, fields.text("folder"))?;
        let request =
            pols_api::MakeDirectory { path, make_parents: fields.is_on("parents"), ..Default::default() };
        control.files.make_directory(&actor, fields.text("sandbox"), request).await?;
        Ok(Done::default())
    })
    .await
}

#[server(prefix = "/fn", endpoint = "make_file")]
pub async fn make_file(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit_by(fields, |control, actor, fields| async move {
        let (sandbox, path) = (fields.text("sandbox"), named(&fields, fields.text("folder"))?);
        // As root, so that whoever may only watch is refused here, and not told that the name is free.
        let existing = StatFile { path: path.clone(), root: true, ..Default::default() };
        match control.files.stat_file(&actor, sandbox, existing).await {
            Err(error) if error.code == ErrorCode::NotFound => {}
            Err(error) => return Err(error),
            Ok(_) => {
                return Err(Problem::new(
                    ErrorCode::Conflict,
                    format!("{path} already exists. Choose another name."),
                )
                .into());
            }
        }
        let request = pols_api::WriteFile { path, ..Default::default() };
        let made = control.files.write_file::<()>(&actor, sandbox, request, futures::stream::empty()).await?;
        Ok(Done::going_to(address::page(&made.path, "")))
    })
    .await
}

/// With `shown`, the page is the file's own, and follows it.
#[server(prefix = "/fn", endpoint = "rename_file")]
pub async fn rename_file(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit_by(fields, |control, actor, fields| async move {
        let (sandbox, path) = (fields.text("sandbox"), fields.text("path").to_owned());
        let request =
            pols_api::MoveFile { to: named(&fields, address::parent(&path))?, path, ..Default::default() };
        let moved = control.files.move_file(&actor, sandbox, request).await?;
        let location = fields.is_on("shown").then(|| address::page(&moved.path, ""));
        Ok(Done { location, ..Done::with_value(moved.path) })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "remove_file")]
pub async fn remove_file(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit_by(fields, |control, actor, fields| async move {
        let (sandbox, path) = (fields.text("sandbox"), fields.text("path"));
        let request =
            pols_api::RemoveFile { path: path.to_owned(), recursive: fields.is_on("recursive"), root: false };
        control.files.remove_file(&actor, sandbox, request).await?;
        let location = fields.is_on("shown").then(|| address::page(address::parent(path), ""));
        Ok(Done { location, ..Done::saying(format!("Removed {path}.")) })
    })
    .await
}
