//! `/install.sh`, which installs the CLI that lies beside this server's binary.

use std::{fs::File, io, os::unix::fs::FileExt, sync::Arc};

use axum::{Router, body::Body, extract::State, response::Response, routing::get};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use pols_api::ErrorCode;
use pols_control::{Error, Site};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::{
    assets, download,
    problem::{Refusal, Result},
};

const SCRIPT: &str = "/install.sh";
const PROGRAM: &str = "/install/pols";
const PIECE_BYTES: usize = 256 << 10;

pub struct Installer {
    origin: String,
    /// Held open, so that the checksum stays true when an upgrade replaces the file.
    program: Option<Arc<File>>,
    checksum: OnceCell<String>,
}

pub fn route_list() -> Vec<String> {
    [SCRIPT, PROGRAM].map(|path| format!("GET {path}")).into()
}

impl Installer {
    /// Call it while still root: the binary may lie in a private folder.
    pub fn open(site: &Site, server_program: &std::path::Path) -> Self {
        let program = File::open(server_program.with_file_name("pols"));
        Self {
            origin: site.origin().to_owned(),
            program: program.ok().map(Arc::new),
            checksum: OnceCell::new(),
        }
    }

    pub fn router(self) -> Router {
        Router::new().route(SCRIPT, get(script)).route(PROGRAM, get(program)).with_state(Arc::new(self))
    }
}

async fn script(State(installer): State<Arc<Installer>>) -> Result<Response> {
    let measure = async || {
        let Some(program) = installer.program.clone() else { return Ok(String::new()) };
        let hash = pieces(program).try_fold(Sha256::new(), async |hash, piece| Ok(hash.chain_update(piece)));
        hash.await.map(|hash| hex::encode(hash.finalize()))
    };
    let checksum = installer.checksum.get_or_try_init(measure).await.map_err(Error::internal)?;
    let script = include_str!("install.sh")
        .replace("@PLATFORM@", &format!("Linux {}", std::env::consts::ARCH))
        .replace("@CHECKSUM@", checksum)
        .replace("@NOTICES@", &format!("{}/{}", assets::BASE, assets::NOTICES))
        .replace("@URL@", &installer.origin.replace('\'', r"'\''"));
    Ok(download::inert("text/plain; charset=utf-8", script))
}

async fn program(State(installer): State<Arc<Installer>>) -> Result<Response> {
    let absent = || {
        Refusal::new(
            ErrorCode::NotFound,
            "No `pols` lay beside pols-server when it started. Build it from source.",
        )
    };
    let program = installer.program.clone().ok_or_else(absent)?;
    Ok(download::attachment("pols", download::OPAQUE, Body::from_stream(pieces(program))))
}

fn pieces(file: Arc<File>) -> impl Stream<Item = io::Result<Bytes>> {
    futures::stream::try_unfold(0, move |offset: u64| {
        let file = file.clone();
        let read = move || {
            let mut piece = vec![0; PIECE_BYTES];
            let length = file.read_at(&mut piece, offset)?;
            Ok((length > 0).then(|| (Bytes::from(piece).slice(..length), offset + length as u64)))
        };
        async { tokio::task::spawn_blocking(read).await? }
    })
}
