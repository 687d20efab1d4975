//! HTTPS, with the operator's certificate or with one for each name from an ACME authority.

mod authority;
mod certificate;
mod keeper;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use pols_control::Control;
use prometheus_client::metrics::gauge::Gauge;
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

pub use self::authority::Authority;
use self::{authority::CHALLENGE_PROTOCOL, certificate::Certificate, keeper::Keeper};

pub enum Source {
    Files(Certificate),
    Acme(Authority),
}

impl Source {
    pub fn files(chain_pem: &str, key_pem: &str) -> Result<Self> {
        Certificate::from_pem(chain_pem, key_pem)
            .map(Self::Files)
            .context("cannot use --tls-cert and --tls-key")
    }
}

#[derive(Clone)]
pub enum Certificates {
    Fixed(Certificate),
    ByName(Arc<Keeper>),
}

impl Certificates {
    /// Starts the work of keeping them fresh, or of watching the operator's grow old.
    pub fn start(source: Source, control: &Control, state_dir: &Path, failing: Gauge) -> Self {
        match source {
            Source::Files(certificate) => {
                tokio::spawn(certificate.clone().report_forever(control.clone()));
                Self::Fixed(certificate)
            }
            Source::Acme(authority) => {
                let keeper = Arc::new(Keeper::new(authority, control.clone(), state_dir, failing));
                tokio::spawn(keeper.clone().keep_forever());
                Self::ByName(keeper)
            }
        }
    }

    /// Waits this long for each of the client's turns.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        wait: Duration,
    ) -> Option<TlsStream<S>> {
        let start = timeout(wait, LazyConfigAcceptor::new(Acceptor::default(), stream)).await.ok()?.ok()?;
        let config = match self {
            Self::Fixed(certificate) => certificate.config.clone(),
            Self::ByName(keeper) => {
                let hello = start.client_hello();
                let name = hello.server_name()?.to_ascii_lowercase();
                if hello.alpn().is_some_and(|protocols| protocols.eq([CHALLENGE_PROTOCOL])) {
                    // The handshake is the whole answer.
                    let _ = timeout(wait, start.into_stream(keeper.authority.proof_for(&name)?)).await;
                    return None;
                }
                keeper.certificate_for(&name).await?.config
            }
        };
        timeout(wait, start.into_stream(config)).await.ok()?.ok()
    }
}
