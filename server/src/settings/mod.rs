//! Settings. Each is a flag, a `POLS_*` variable and a key in a TOML file, in that order of precedence.

mod addresses;
mod cluster;
mod flags;

use std::{
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
pub use flags::{FolderFlags, ServeFlags};
use pols_api::{IpRange, RuntimeKind};
use pols_control::{Options, RateLimit};
use pols_supervisor::Prices;
use serde::{Deserialize, Serialize};

use crate::logging::{LogFormat, LogLevel};

const DEFAULT_DATA_DIR: &str = "/var/lib/pols";
const DEFAULT_FILE: &str = "/etc/pols/pols.toml";
const DEFAULT_RATE_LIMIT: RateLimit = RateLimit {
    requests_per_second: NonZeroU32::new(300).expect("it is not zero"),
    connections: NonZeroU32::new(1000).expect("it is not zero"),
};

/// The root process hands these to the unprivileged one.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub image_dir: PathBuf,
    given: ServeFlags,
}

impl Settings {
    pub fn gather(folders: FolderFlags, mut flags: ServeFlags) -> Result<Self> {
        // A second server on the host must not take on the first one's domain and address.
        let usual = Some(Path::new(DEFAULT_FILE)).filter(|file| folders.data_dir.is_none() && file.exists());
        let file = folders.config.as_deref().or(usual).map(ServeFlags::read).transpose()?;
        (flags.data_dir, flags.image_dir) = (folders.data_dir, folders.image_dir);
        let mut given = flags.or(file.unwrap_or_default())?;
        let absolute =
            |dir: Option<PathBuf>, default: &str| std::path::absolute(dir.unwrap_or_else(|| default.into()));
        Ok(Self {
            data_dir: absolute(given.data_dir.take(), DEFAULT_DATA_DIR).context("--data-dir")?,
            image_dir: absolute(given.image_dir.take(), pols_runtime::image::DEFAULT_DIR)
                .context("--image-dir")?,
            given,
        })
    }

    pub fn log(&self) -> (LogLevel, LogFormat) {
        (self.given.log.unwrap_or_default(), self.given.log_format.unwrap_or_default())
    }

    pub fn allows_mcp_sse(&self) -> bool {
        self.given.allow_mcp_sse.unwrap_or(false)
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.given.metrics_listen
    }

    pub fn trusted_proxies(&self) -> Vec<IpRange> {
        self.given.trusted_proxy.clone().unwrap_or_default()
    }

    pub fn runtime_config(&self) -> pols_runtime::Config {
        let (data_dir, image_dir) = (self.data_dir.clone(), self.image_dir.clone());
        let allow_emulation = self.given.allow_emulation.unwrap_or(false);
        pols_runtime::Config {
            data_dir,
            image_dir,
            guest_binary: crate::assets::GUEST_BINARY,
            allow_emulation,
            claims_dir: None,
        }
    }

    pub fn fixed_runtime(&self) -> Option<RuntimeKind> {
        self.given.runtime
    }

    /// For a server that listens on `port`.
    pub fn control_options(&self, port: u16) -> Result<Options> {
        let given = &self.given;
        let registries = given.allow_registry.iter().flatten();
        Ok(Options {
            site: self.site(port)?,
            default_egress: given.default_egress.clone().unwrap_or_default(),
            supervisor: pols_supervisor::Settings {
                timeline_days: given.timeline_days,
                warm_pool: given.warm_pool.as_deref().unwrap_or("1").parse()?,
                prices: Prices::new(
                    given.currency.as_deref().unwrap_or("EUR"),
                    given.price.as_deref().unwrap_or_default(),
                )?,
                registries: registries.map(|registry| registry.parse()).collect::<Result<_, _>>()?,
            },
            rate_limit: RateLimit {
                requests_per_second: given.rate_limit.unwrap_or(DEFAULT_RATE_LIMIT.requests_per_second),
                connections: given.connection_limit.unwrap_or(DEFAULT_RATE_LIMIT.connections),
            },
        })
    }

    /// Reads `--egress-ca`, so call it while still root.
    pub fn gateway_config(&self) -> Result<pols_gateway::Config> {
        Ok(pols_gateway::Config {
            state_dir: crate::privileges::STATE_MOUNT.into(),
            open_ranges: self.given.egress_allow_range.clone().unwrap_or_default(),
            proxy: self.given.egress_proxy.clone(),
            extra_cas_pem: read_pem("--egress-ca", self.given.egress_ca.as_deref())?.unwrap_or_default(),
        })
    }
}

fn read_pem(flag: &str, path: Option<&Path>) -> Result<Option<String>> {
    let Some(path) = path else { return Ok(None) };
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {flag} {} as PEM text", path.display()))?;
    // PEM parsers look for the first line's dashes at its very start.
    Ok(Some(text.trim_start_matches('\u{FEFF}').to_owned()))
}
