//! What an operator can set, as flags, variables and the keys of a file.

use std::{
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Args, builder::BoolishValueParser};
use pols_api::{EgressPolicy, IpRange, RuntimeKind};
use pols_gateway::UpstreamProxy;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::logging::{LogFormat, LogLevel};

/// The flags that every command takes.
#[derive(Args)]
pub struct FolderFlags {
    /// Where the database and the sandboxes' disks are kept [default: /var/lib/pols]
    #[arg(long, env = "POLS_DATA_DIR", value_name = "DIR", global = true)]
    pub(super) data_dir: Option<PathBuf>,
    /// The image store, which several data folders can share [default: /var/lib/pols-images]
    #[arg(long, env = "POLS_IMAGE_DIR", value_name = "DIR", global = true)]
    pub(super) image_dir: Option<PathBuf>,
    /// A TOML file of settings, with keys such as public_url [default: /etc/pols/pols.toml, unless --data-dir is given]
    #[arg(long, env = "POLS_CONFIG", value_name = "FILE", global = true)]
    pub(super) config: Option<PathBuf>,
}

// These are also the keys of the file.
#[derive(Args, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServeFlags {
    #[arg(skip)]
    pub(super) data_dir: Option<PathBuf>,
    #[arg(skip)]
    pub(super) image_dir: Option<PathBuf>,
    /// Serve HTTPS under this name, with certificates from Let's Encrypt, whose terms you thereby accept
    #[arg(long, env = "POLS_DOMAIN", value_name = "DOMAIN")]
    pub(super) domain: Option<String>,
    /// The address to listen on [default: 127.0.0.1:7657; with HTTPS, port 443 of every address]
    #[arg(long, env = "POLS_LISTEN", value_name = "ADDRESS")]
    pub(super) listen: Option<SocketAddr>,
    /// Where people reach the console; every link starts with it [default: from --domain, or http://localhost:PORT]
    #[arg(long, env = "POLS_PUBLIC_URL", value_name = "URL")]
    pub(super) public_url: Option<String>,
    /// The domain beneath which published ports get their names [default: --domain, or localhost]
    #[arg(long, env = "POLS_PORTS_DOMAIN", value_name = "DOMAIN")]
    pub(super) ports_domain: Option<String>,
    /// The directory of another ACME certificate authority
    #[arg(long, env = "POLS_ACME_DIRECTORY", value_name = "URL")]
    pub(super) acme_directory: Option<String>,
    /// Where the certificate authority can write to you
    #[arg(long, env = "POLS_ACME_EMAIL", value_name = "EMAIL")]
    pub(super) acme_email: Option<String>,
    /// A PEM file of the CAs by which to trust --acme-directory, if it is a private one
    #[arg(long, env = "POLS_ACME_CA", value_name = "FILE")]
    pub(super) acme_ca: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain, for the console's name and *.PORTS_DOMAIN
    #[arg(long, env = "POLS_TLS_CERT", value_name = "FILE")]
    pub(super) tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, env = "POLS_TLS_KEY", value_name = "FILE")]
    pub(super) tls_key: Option<PathBuf>,
    /// The address or range of a reverse proxy whose X-Forwarded-For header is believed
    #[arg(long, env = "POLS_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',')]
    pub(super) trusted_proxy: Option<Vec<IpRange>>,
    /// Requests a second for each person, key and address, in bursts of ten times as many [default: 300]
    #[arg(long, env = "POLS_RATE_LIMIT", value_name = "COUNT")]
    pub(super) rate_limit: Option<NonZeroU32>,
    /// Open connections for each person, key and address [default: 1000]
    #[arg(long, env = "POLS_CONNECTION_LIMIT", value_name = "COUNT")]
    pub(super) connection_limit: Option<NonZeroU32>,
    /// An address at which to offer /metrics to Prometheus, with no login
    #[arg(long, env = "POLS_METRICS_LISTEN", value_name = "ADDRESS")]
    pub(super) metrics_listen: Option<SocketAddr>,
    /// How much to log; debug adds a line for every request [default: info]
    #[arg(long, env = "POLS_LOG", value_name = "LEVEL")]
    pub(super) log: Option<LogLevel>,
    /// The form of the log on stderr [default: text]
    #[arg(long, env = "POLS_LOG_FORMAT", value_name = "FORMAT")]
    pub(super) log_format: Option<LogFormat>,
    /// Allow unencrypted HTTP beyond this machine, where anyone on the path can read passwords and keys
    #[arg(long, env = "POLS_ALLOW_PLAIN_HTTP", num_args = 0..=1, require_equals = true, default_missing_value = "true",
          value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub(super) allow_plain_http: Option<bool>,
    /// Offer MCP's older HTTP+SSE transport, whose address holds the API key and so ends up in logs
    #[arg(long, env = "POLS_ALLOW_MCP_SSE", num_args = 0..=1, require_equals = true, default_missing_value = "true",
          value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub(super) allow_mcp_sse: Option<bool>,
    /// What runs new sandboxes: container, vm or kubernetes [default: the console's choice, at first container]
    #[arg(long, env = "POLS_RUNTIME")]
    pub(super) runtime: Option<RuntimeKind>,
    /// Run virtual machines in software where KVM does not work: over ten times slower, and only for tests
    #[arg(long, env = "POLS_ALLOW_EMULATION", num_args = 0..=1, require_equals = true, default_missing_value = "true",
          value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub(super) allow_emulation: Option<bool>,
    /// The image of sandboxes' Pods, from `pols-server image export pod`; giving it connects to a cluster
    #[arg(long, env = "POLS_KUBERNETES_IMAGE", value_name = "IMAGE")]
    pub(super) kubernetes_image: Option<String>,
    /// How to reach the cluster [default: as the service account of the server's own Pod]
    #[arg(long, env = "POLS_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Where sandboxes' Pods and claims are made [default: that of the kubeconfig's context, or the server's own]
    #[arg(long, env = "POLS_KUBERNETES_NAMESPACE", value_name = "NAME")]
    pub(super) kubernetes_namespace: Option<String>,
    /// The storage class of new claims [default: the cluster's]
    #[arg(long, env = "POLS_KUBERNETES_STORAGE_CLASS", value_name = "NAME")]
    pub(super) kubernetes_storage_class: Option<String>,
    /// The storage class can clone claims, so templates and stopped sandboxes need not be streamed
    #[arg(long, env = "POLS_KUBERNETES_CLONES", num_args = 0..=1, require_equals = true, default_missing_value = "true",
          value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub(super) kubernetes_clones: Option<bool>,
    /// The RuntimeClass of sandboxes' Pods [default: the cluster's]
    #[arg(long, env = "POLS_KUBERNETES_RUNTIME_CLASS", value_name = "NAME")]
    pub(super) kubernetes_runtime_class: Option<String>,
    /// A label that a node must have to run sandboxes
    #[arg(long, env = "POLS_KUBERNETES_NODE_SELECTOR", value_name = "KEY=VALUE", value_delimiter = ',')]
    pub(super) kubernetes_node_selector: Option<Vec<String>>,
    /// A taint that sandboxes' Pods tolerate
    #[arg(long, env = "POLS_KUBERNETES_TOLERATION", value_name = "KEY", value_delimiter = ',')]
    pub(super) kubernetes_toleration: Option<Vec<String>>,
    /// The Secret with which nodes pull --kubernetes-image
    #[arg(long, env = "POLS_KUBERNETES_PULL_SECRET", value_name = "NAME")]
    pub(super) kubernetes_pull_secret: Option<String>,
    /// How much of a size's CPUs and memory the scheduler sets aside for it [default: 25]
    #[arg(long, env = "POLS_KUBERNETES_RESERVE", value_name = "PERCENT")]
    pub(super) kubernetes_reserve: Option<u64>,
    /// Machines kept booted for new sandboxes: a count for every size, or a list such as default=4,small=1 [default: 1]
    #[arg(long, env = "POLS_WARM_POOL", value_name = "COUNT")]
    #[serde(default, deserialize_with = "number_or_text")]
    pub(super) warm_pool: Option<String>,
    /// Delete the timeline's events when they are this old [default: keep them]
    #[arg(long, env = "POLS_TIMELINE_DAYS", value_name = "DAYS")]
    pub(super) timeline_days: Option<std::num::NonZeroU32>,
    /// A registry that `--image` may pull from, with a path to allow only part of it, after http:// if it has no TLS
    #[arg(long, env = "POLS_ALLOW_REGISTRY", value_name = "HOST", value_delimiter = ',')]
    pub(super) allow_registry: Option<Vec<String>>,
    /// What an hour of a size costs, such as small=0.02 [default: 0.01 for each CPU]
    #[arg(long, env = "POLS_PRICE", value_name = "SIZE=AMOUNT", value_delimiter = ',')]
    pub(super) price: Option<Vec<String>>,
    /// What new sandboxes may reach unless their org chooses: open, none or a list [default: open]
    #[arg(long, env = "POLS_DEFAULT_EGRESS", value_name = "POLICY")]
    pub(super) default_egress: Option<EgressPolicy>,
    /// A private range that sandboxes may reach if their policy allows it
    #[arg(long, env = "POLS_EGRESS_ALLOW_RANGE", value_name = "CIDR", value_delimiter = ',')]
    pub(super) egress_allow_range: Option<Vec<IpRange>>,
    /// An HTTP proxy through which the gateway makes its connections
    #[arg(long, env = "POLS_EGRESS_PROXY", value_name = "URL", hide_env_values = true)]
    pub(super) egress_proxy: Option<UpstreamProxy>,
    /// A PEM file of further CAs for the gateway and the sandboxes to trust
    #[arg(long, env = "POLS_EGRESS_CA", value_name = "FILE")]
    pub(super) egress_ca: Option<PathBuf>,
    /// The currency of the prices [default: EUR]
    #[arg(long, env = "POLS_CURRENCY", value_name = "CODE")]
    pub(super) currency: Option<String>,
}

fn number_or_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let value = Option::<toml::Value>::deserialize(from)?;
    Ok(value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
}

impl ServeFlags {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read --config {shown}"))?;
        let text = String::from_utf8(bytes)
            .with_context(|| format!("{shown} is not UTF-8 text. Save it as UTF-8"))?;
        let mut file: Self = toml::from_str(&text).with_context(|| format!("{shown} is not valid"))?;
        // A relative path means the same from wherever the server is started.
        let Self { data_dir, image_dir, egress_ca, acme_ca, tls_cert, tls_key, kubeconfig, .. } = &mut file;
        for named in
            [data_dir, image_dir, egress_ca, acme_ca, tls_cert, tls_key, kubeconfig].into_iter().flatten()
        {
            *named = path.with_file_name("").join(&named);
        }
        Ok(file)
    }

    /// These, with each that is not set taken from `others`.
    pub(super) fn or(self, others: Self) -> Result<Self> {
        let fields = |flags| serde_json::to_value(flags).and_then(serde_json::from_value::<Map<_, _>>);
        let mut merged = fields(others)?;
        merged.extend(fields(self)?.into_iter().filter(|(_, value)| !value.is_null()));
        Ok(serde_json::from_value(Value::Object(merged))?)
    }
}
