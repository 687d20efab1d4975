//! A certificate with its key, ready to be served.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use pols_api::{Check, Timestamp};
use pols_control::Control;
use pols_gateway::crypto_provider;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

pub const CHECK_NAME: &str = "certificates";
const REPORT_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Certificate {
    pub config: Arc<ServerConfig>,
    /// Once two thirds of its life are over.
    pub renew_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Certificate {
    pub fn from_pem(chain_pem: &str, key_pem: &str) -> Result<Self> {
        let chain = CertificateDer::pem_slice_iter(chain_pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.context("the certificate's PEM is damaged")?;
        let own = chain.first().context("there is no BEGIN CERTIFICATE block in the certificate's file")?;
        let (_, own) = x509_parser::parse_x509_certificate(own).context("the certificate is damaged")?;
        let (from, until) = (own.validity().not_before.timestamp(), own.validity().not_after.timestamp());
        let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())
            .map_err(|_| anyhow!("the key's file has no PEM private key that opens without a password"))?;
        let key = CertifiedKey::from_der(chain, key, &crypto_provider())
            .context("the key must be that of the file's first certificate, and RSA, ECDSA or Ed25519")?;
        let at = |seconds: i64| Timestamp::from(0).plus_seconds(seconds.try_into().unwrap_or(0));
        Ok(Self {
            config: serving(key, b"http/1.1")?,
            renew_at: at(until - (until - from) / 3),
            expires_at: at(until),
        })
    }

    pub async fn report_forever(self, control: Control) {
        let fix = "renew the files of --tls-cert and --tls-key, and restart the server";
        loop {
            let (now, end) = (Timestamp::now(), self.expires_at);
            control.health.report_certificates(match () {
                () if now >= end => Check::fail(CHECK_NAME, format!("--tls-cert expired at {end}"), fix),
                () if now >= self.renew_at => {
                    Check::warn(CHECK_NAME, format!("--tls-cert expires at {end}"), fix)
                }
                () => Check::ok(CHECK_NAME, format!("--tls-cert is valid until {end}")),
            });
            tokio::time::sleep(REPORT_PAUSE).await;
        }
    }
}

pub fn serving(key: CertifiedKey, protocol: &[u8]) -> Result<Arc<ServerConfig>> {
    let mut config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
    config.alpn_protocols = vec![protocol.to_vec()];
    Ok(Arc::new(config))
}
