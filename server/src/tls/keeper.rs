//! Keeps a certificate for the console and for every published port.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use pols_api::{Check, Timestamp};
use pols_control::Control;
use prometheus_client::metrics::gauge::Gauge;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::{
    Authority,
    authority::is_problem,
    certificate::{CHECK_NAME, Certificate},
};
use crate::data_folder::write_whole;

/// A visitor who comes just after a port is published waits this long for its certificate.
const FIRST_ORDER_WAIT: Duration = Duration::from_secs(30);
/// Let's Encrypt allows a name five failures in an hour, and blocks one that fails for weeks at that rate.
const RETRY_SECONDS: [u64; 6] = [15, 60, 240, 960, HOUR, 6 * HOUR];
const HOUR: u64 = 3600;
const ROUND_PAUSE: Duration = Duration::from_secs(5);
const FIX: &str = "point the name's DNS record at this host, and let port 443 reach it from the internet; a \
                   restart tries again at once";
const RATE_LIMIT_FIX: &str = "wait, or give a wildcard certificate with --tls-cert";

pub struct Keeper {
    pub authority: Authority,
    control: Control,
    /// The account and NAME.pem for each name. Every authority has its own.
    folder: PathBuf,
    names: watch::Sender<HashMap<String, Standing>>,
    failing: Gauge,
}

#[derive(Clone, Default)]
struct Standing {
    certificate: Option<Certificate>,
    failure: Option<Failure>,
}

#[derive(Clone)]
struct Failure {
    cause: String,
    fix: &'static str,
    earlier_ones: usize,
    retry_at: Timestamp,
}

impl Failure {
    fn of(error: &anyhow::Error, last: Option<Self>) -> Self {
        let (cause, earlier_ones) = (format!("{error:#}"), last.map_or(0, |last| last.earlier_ones + 1));
        let pause = RETRY_SECONDS[earlier_ones.min(RETRY_SECONDS.len() - 1)];
        let (pause, fix) =
            if is_problem(error, "rateLimited") { (pause.max(HOUR), RATE_LIMIT_FIX) } else { (pause, FIX) };
        Self { cause, fix, earlier_ones, retry_at: Timestamp::now().plus_seconds(pause) }
    }
}

impl Standing {
    fn is_due(&self) -> bool {
        let after_failure = self.failure.as_ref().map(|failure| failure.retry_at);
        let due_at = after_failure.or(self.certificate.as_ref().map(|certificate| certificate.renew_at));
        due_at.is_none_or(|at| at <= Timestamp::now())
    }
}

impl Keeper {
    pub fn new(authority: Authority, control: Control, state_dir: &Path, failing: Gauge) -> Self {
        let tag = hex::encode(&Sha256::digest(authority.directory.as_str())[..8]);
        Self {
            authority,
            control,
            folder: state_dir.join("certificates").join(tag),
            names: Default::default(),
            failing,
        }
    }

    /// A stranger's handshake never causes an order.
    pub async fn certificate_for(&self, name: &str) -> Option<Certificate> {
        if !self.names.borrow().contains_key(name) {
            self.control.site().destination(name)?;
            self.control.ports.served_names().await.ok()?.iter().find(|served| *served == name)?;
        }
        let mut names = self.names.subscribe();
        let names =
            tokio::time::timeout(FIRST_ORDER_WAIT, names.wait_for(|names| names.contains_key(name))).await;
        names.ok()?.ok()?.get(name)?.certificate.clone()
    }

    pub async fn keep_forever(self: Arc<Self>) {
        self.remove_expired_files();
        loop {
            match self.control.ports.served_names().await {
                Ok(served) => self.keep(&served).await,
                Err(error) => tracing::warn!("cannot list the names that need a certificate: {error}"),
            }
            let _ = tokio::time::timeout(ROUND_PAUSE, self.control.ports.until_port_is_published()).await;
        }
    }

    async fn keep(&self, served: &[String]) {
        self.names.send_modify(|names| {
            let mut known = std::mem::take(names);
            let stored =
                |name: &str| Some(Standing { certificate: Some(read(&self.file_of(name))?), failure: None });
            names.extend(
                served
                    .iter()
                    .filter_map(|name| Some((name.clone(), known.remove(name).or_else(|| stored(name))?))),
            );
        });
        for name in served {
            let standing = self.names.borrow().get(name).cloned().unwrap_or_default();
            if standing.is_due() {
                let standing = self.renew(name, standing).await;
                self.names.send_modify(|names| drop(names.insert(name.clone(), standing)));
            }
        }
        self.report();
    }

    async fn renew(&self, name: &str, old: Standing) -> Standing {
        let ordered = async {
            fs::create_dir_all(&self.folder)?;
            let pem = self.authority.order(name, &self.folder).await?;
            let certificate = Certificate::from_pem(&pem, &pem)?;
            // Ordering again would not help, and the authority allows only so many.
            if let Err(error) = write_whole(&self.file_of(name), &pem) {
                tracing::warn!(name, "{error:#}");
            }
            anyhow::Ok(certificate)
        };
        match ordered.await {
            Ok(certificate) => {
                tracing::info!(name, "got a certificate, valid until {}", certificate.expires_at);
                Standing { certificate: Some(certificate), failure: None }
            }
            Err(error) => {
                let failure = Failure::of(&error, old.failure);
                let Failure { cause, fix, retry_at, .. } = &failure;
                tracing::error!(
                    name,
                    "cannot get a certificate, and will try again at {retry_at}: {cause}; {fix}"
                );
                Standing { failure: Some(failure), ..old }
            }
        }
    }

    fn report(&self) {
        let names = self.names.borrow();
        let failed: Vec<_> =
            names.iter().filter_map(|(name, standing)| Some((name, standing.failure.as_ref()?))).collect();
        self.failing.set(failed.len().try_into().unwrap_or(i64::MAX));
        self.control.health.report_certificates(
            match failed.iter().min_by_key(|(name, _)| (name.len(), *name)) {
                Some((name, failure)) => Check::fail(
                    CHECK_NAME,
                    format!("the order for {name} failed: {}", failure.cause),
                    failure.fix,
                ),
                None => Check::ok(
                    CHECK_NAME,
                    format!("{} from {}, renewed by themselves", names.len(), self.authority.directory),
                ),
            },
        );
    }

    fn file_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.pem"))
    }

    /// The others stay, for a port that is published again.
    fn remove_expired_files(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if read(&entry.path()).is_some_and(|certificate| certificate.expires_at < Timestamp::now()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn read(path: &Path) -> Option<Certificate> {
    let pem = fs::read_to_string(path).ok()?;
    Certificate::from_pem(&pem, &pem).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_keeps_failing_or_meets_a_rate_limit_waits_for_hours() {
        let refusal = |kind: &str| {
            let problem = serde_json::json!({"type": format!("urn:ietf:params:acme:error:{kind}")});
            anyhow::Error::from(instant_acme::Error::Api(serde_json::from_value(problem).unwrap()))
        };
        let in_an_hour = Timestamp::now().plus_seconds(HOUR);
        assert!(Failure::of(&refusal("dns"), None).retry_at < in_an_hour);
        let tenth = (0..10).fold(None, |last, _| Some(Failure::of(&refusal("dns"), last))).unwrap();
        assert!(tenth.retry_at > in_an_hour.plus_seconds(HOUR));
        let limited = Failure::of(&refusal("rateLimited"), None);
        assert!(limited.retry_at >= in_an_hour && limited.fix.contains("wildcard"));
    }
}
