use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{LinkId, Timestamp};
#[cfg(feature = "ssr")]
use {
    super::address,
    crate::{server, target::Target},
    pols_api::{ErrorCode, FileKind, Problem, StatFile},
    pols_control::{Actor, Control},
};

use super::text::Content;
use crate::{
    error::Error,
    ui::{Done, Fields},
};

/// None if the file is not text.
#[cfg(feature = "ssr")]
pub async fn content_of(
    control: &Control,
    actor: &Actor,
    target: &Target,
    path: String,
) -> pols_control::Result<Option<Content>> {
    use futures::TryStreamExt;

    use super::{
        markdown,
        text::{TEXT_BYTES, Text},
    };
    let request = pols_api::ReadFile { path, max_bytes: Some(TEXT_BYTES as u64 + 1), ..Default::default() };
    let (info, pieces) = control.files.read_file(actor, &target.sandbox, request).await?;
    let text = Text::read(&pieces.map_ok(Vec::from).try_concat().await?, info.modified_at);
    Ok(text.map(|text| {
        let html =
            markdown::is_markdown(&info.path).then(|| markdown::to_html(&text.shown(), target, &info.path));
        Content { text, html }
    }))
}

#[server(prefix = "/fn", endpoint = "read_text", input = Json)]
pub async fn read_text(
    sandbox: String,
    link: Option<LinkId>,
    path: String,
) -> Result<Option<Content>, Error> {
    let target = Target { sandbox, link: link.clone() };
    server::run_by(link, |control, actor| async move { content_of(&control, &actor, &target, path).await })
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
    Ok(match name.strip_prefix("~/") {
        Some(rest) => address::join(crate::changes::file::HOME, rest.trim_start_matches('/')),
        None => address::join(folder, name),
    })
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
        let mut to = named(&fields, address::parent(&path))?;
        // As with mv, a slash at the end means into that folder, or else names a folder.
        if to.ends_with('/') {
            let is_folder = async |path: &str| {
                let stat = StatFile { path: path.to_owned(), follow_symlink: true, root: false };
                control
                    .files
                    .stat_file(&actor, sandbox, stat)
                    .await
                    .is_ok_and(|info| info.kind == FileKind::Directory)
            };
            let plain = to.trim_end_matches('/').to_owned();
            to = match is_folder(&to).await {
                true if plain != path => address::join(&to, path.rsplit('/').next().unwrap_or_default()),
                _ if is_folder(&path).await => plain,
                _ => {
                    return Err(pols_control::Error::not_found(format!(
                        "There is no folder {plain}. Create it first."
                    )));
                }
            };
        }
        let request = pols_api::MoveFile { to, path, ..Default::default() };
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
