//! What the tab reads for an address: the folder or file, and the tree that leads to it.

use pols_api::{FileInfo, FilePage, Problem};
use serde::{Deserialize, Serialize};
#[cfg(feature = "ssr")]
use {
    super::address,
    crate::{changes::file::HOME, paths::query_value, target::Target},
    pols_api::{FileKind, LinkId, ListFiles, StatFile},
    pols_control::{Actor, Control},
};

use super::{search::Found, text::Content};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Browsed {
    pub place: Place,
    pub tree: Vec<Branch>,
    /// Like `found`, in a page's first response alone. Each read of these is an event, and so causes another of this.
    pub content: Option<Content>,
    pub found: Option<Found>,
}

/// What the address leads to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Folder(FilePage),
    File(FileInfo),
    Refused { path: String, problem: Problem },
}

/// A row of the tree.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub depth: usize,
    pub name: String,
    pub path: String,
    pub kind: BranchKind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum BranchKind {
    File,
    Folder,
    OpenFolder,
    /// Stands for the entries that are left out.
    More,
}

impl Place {
    pub fn path(&self) -> &str {
        match self {
            Self::Folder(FilePage { path, .. })
            | Self::File(FileInfo { path, .. })
            | Self::Refused { path, .. } => path,
        }
    }

    /// The folder itself, or the one that the file is in.
    pub fn folder(&self) -> &str {
        if let Self::Folder(page) = self { &page.path } else { super::address::parent(self.path()) }
    }

    /// A view lasts as long as this stays the same.
    pub fn identity(&self) -> String {
        match self {
            Self::Folder(page) => format!("folder {}", page.path),
            Self::File(file) => format!("file {}", file.path),
            Self::Refused { path, problem } => format!("refused {path} {}", problem.detail),
        }
    }
}

/// Without a path in `query`, it is the home folder.
#[cfg(feature = "ssr")]
pub async fn browse(
    control: &Control,
    actor: &Actor,
    sandbox: &str,
    link: Option<LinkId>,
    query: &str,
) -> Browsed {
    // A page reads again at every change, and so would undo each pause.
    let actor = &actor.passive();
    let place = look(control, actor, sandbox, query).await;
    let (target, search) =
        (Target { sandbox: sandbox.to_owned(), link }, query_value(query, super::search::FIND));
    let (mut content, mut found) = (None, None);
    match &place {
        _ if !crate::server::is_page() => {}
        _ if !search.is_empty() => {
            found = super::search::find(control, actor, sandbox, place.folder(), &search).await.ok()
        }
        Place::File(file) if file.kind == FileKind::File && !super::file::is_picture(&file.path) => {
            content =
                super::functions::content_of(control, actor, &target, file.path.clone()).await.ok().flatten();
        }
        _ => {}
    }
    Browsed { tree: tree(control, actor, sandbox, &place).await, place, content, found }
}

#[cfg(feature = "ssr")]
async fn look(control: &Control, actor: &Actor, sandbox: &str, query: &str) -> Place {
    const PAGE_ITEMS: u32 = 200;
    let [path, cursor] = ["path", "cursor"].map(|name| query_value(query, name));
    let path = if path.is_empty() { "~/".to_owned() } else { path };
    let place = async {
        let stat = StatFile { path: path.clone(), follow_symlink: true, root: false };
        let info = control.files.stat_file(actor, sandbox, stat).await?;
        if info.kind != FileKind::Directory {
            return Ok(Place::File(info));
        }
        let listing = ListFiles {
            path: info.path,
            cursor: Some(cursor),
            limit: Some(PAGE_ITEMS),
            folders_first: true,
            root: false,
        };
        control.files.list_files(actor, sandbox, listing).await.map(Place::Folder)
    };
    place.await.unwrap_or_else(|error| Place::Refused { path, problem: error.into() })
}

/// From the home, or else the root, with each folder open that leads to `place`.
#[cfg(feature = "ssr")]
async fn tree(control: &Control, actor: &Actor, sandbox: &str, place: &Place) -> Vec<Branch> {
    const ROWS_PER_FOLDER: u32 = 60;
    const MOST_OPEN: usize = 10;
    let mut open = address::steps(if place.path().starts_with('/') { place.folder() } else { HOME });
    let home = open.iter().position(|(_, path)| path == HOME).unwrap_or(0);
    open.drain(..home.max(open.len().saturating_sub(MOST_OPEN)));
    let list = |(_, path): &(String, String)| {
        let listing = ListFiles {
            path: path.clone(),
            limit: Some(ROWS_PER_FOLDER),
            folders_first: true,
            ..Default::default()
        };
        control.files.list_files(actor, sandbox, listing)
    };
    let pages = futures::future::join_all(open.iter().map(list)).await;
    let mut rows = Vec::<Branch>::new();
    // From the deepest up, each folder's rows take their place among those of its parent.
    for (depth, ((name, path), page)) in open.into_iter().zip(pages).enumerate().rev() {
        let (entries, total) = page
            .map_or((Vec::new(), 0), |page| (page.items, page.total_items - u64::from(page.withheld_items)));
        let left_out = total.saturating_sub(entries.len() as u64);
        let (mut inside, name) = (std::mem::take(&mut rows), if path == HOME { "~".into() } else { name });
        rows.push(Branch { depth, name, path: path.clone(), kind: BranchKind::OpenFolder });
        for FileInfo { name, path, kind, links_to_directory, .. } in entries {
            let kind = if kind == FileKind::Directory || links_to_directory {
                BranchKind::Folder
            } else {
                BranchKind::File
            };
            match inside.first().is_some_and(|folder| folder.path == path) {
                true => rows.append(&mut inside),
                false => rows.push(Branch { depth: depth + 1, name, path, kind }),
            }
        }
        rows.append(&mut inside);
        if left_out > 0 {
            rows.push(Branch {
                depth: depth + 1,
                name: format!("{left_out} more"),
                path,
                kind: BranchKind::More,
            });
        }
    }
    rows
}
