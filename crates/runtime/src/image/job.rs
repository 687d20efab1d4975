//! Jobs that make images. One runs per name on the whole host; others follow its progress.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use pols_api::ImageStatus;
use serde::{Deserialize, Serialize};

use super::files::{self, Lock};
use super::{Error, Flavour, Progress, Reference, Result, Source, Store, build, import};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Job {
    /// Builds a flavour's recipe. With `refresh`, builds it again from today's packages.
    Build { flavour: Flavour, refresh: bool },
    /// Imports an OCI image, which takes the name from any earlier one.
    Import { name: String, source: Source },
}

impl Job {
    /// An import named after its reference. Allow-lists go by how a reference starts, so it must
    /// start with the registry that it would really come from.
    pub fn pull(reference: String, plain_http: bool) -> Result<Self> {
        let first = reference.split('/').next().unwrap_or_default();
        if !first.eq_ignore_ascii_case(reference.parse::<Reference>()?.registry()) {
            return Err(Error::Invalid(format!(
                "{reference} does not start with a registry; a registry's name has a dot or a port, as in {first}:443"
            )));
        }
        Ok(Self::Import { name: reference.clone(), source: Source::Registry { reference, plain_http } })
    }

    /// The name that the image gets.
    pub fn name(&self) -> &str {
        match self {
            Self::Build { flavour, .. } => flavour.name(),
            Self::Import { name, .. } => name,
        }
    }

    fn replaces(&self) -> bool {
        match self {
            Self::Build { refresh, .. } => *refresh,
            Self::Import { .. } => true,
        }
    }
}

enum Claimed {
    Done(String),
    Theirs(Progress),
    Ours(Claim),
}

/// The right to make the image of one name.
struct Claim {
    record: PathBuf,
    _lock: Lock,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Running(Progress),
    Failed(String),
}

impl Store {
    /// Ready whenever the name has an image, even while a newer one is being made.
    pub fn status(&self, name: &str) -> Result<ImageStatus> {
        // In this order, a job that ends between the two looks is not taken for a missing image.
        let job = self.job_status(name)?;
        Ok(match self.resolve(name)? {
            Some(digest) => ImageStatus::Ready { digest },
            None => job.unwrap_or(ImageStatus::Missing),
        })
    }

    /// The progress of the name's running job, in any process, or why its last one failed.
    pub fn job_status(&self, name: &str) -> Result<Option<ImageStatus>> {
        let _lock = self.lock()?;
        Ok(match self.job_record(name) {
            Some(Record::Failed(error)) => Some(ImageStatus::Failed { error }),
            Some(Record::Running(progress)) if Lock::try_take(&self.job_file(name, "lock"))?.is_none() => {
                let Progress { step, percent, last_line } = progress;
                Some(ImageStatus::Building { step, percent, last_line })
            }
            _ => None,
        })
    }

    /// Starts the job on a thread of its own, unless it is needless or already running.
    pub fn start(&self, job: Job) -> Result<()> {
        if let Claimed::Ours(claim) = self.try_claim(&job)? {
            let store = self.clone();
            let work = move || {
                if let Err(error) = store.perform(&job, claim, &mut |_| {}) {
                    tracing::error!("cannot make the image {}: {error}", job.name());
                }
            };
            std::thread::Builder::new().name("image".into()).spawn(work).context("cannot start a thread")?;
        }
        Ok(())
    }

    /// Does the job, or follows whoever is already doing it, and returns the image's digest.
    pub fn run(&self, job: &Job, report: &mut dyn FnMut(&Progress)) -> Result<String> {
        let mut reported = None;
        loop {
            match self.try_claim(job)? {
                Claimed::Done(digest) => return Ok(digest),
                Claimed::Ours(claim) => return self.perform(job, claim, report),
                Claimed::Theirs(progress) => {
                    if reported.as_ref() != Some(&progress) {
                        report(reported.insert(progress));
                    }
                    std::thread::sleep(PROGRESS_INTERVAL);
                }
            }
        }
    }

    fn try_claim(&self, job: &Job) -> Result<Claimed> {
        if let Job::Import { name, source } = job {
            import::check(name, source)?;
        }
        let name = job.name();
        let _lock = self.lock()?;
        if !job.replaces()
            && let Some(digest) = self.resolve(name)?
        {
            return Ok(Claimed::Done(digest));
        }
        let Some(lock) = Lock::try_take(&self.job_file(name, "lock"))? else {
            return Ok(Claimed::Theirs(match self.job_record(name) {
                Some(Record::Running(progress)) => progress,
                _ => Progress::at("Finishing", 99),
            }));
        };
        let claim = Claim { record: self.job_file(name, "json"), _lock: lock };
        files::write_record(&claim.record, &Record::Running(Progress::at("Starting", 0)))?;
        Ok(Claimed::Ours(claim))
    }

    fn job_record(&self, name: &str) -> Option<Record> {
        files::read_record(&self.job_file(name, "json")).ok().flatten()
    }

    fn perform(&self, job: &Job, claim: Claim, report: &mut dyn FnMut(&Progress)) -> Result<String> {
        let mut shared: Option<(Instant, String)> = None;
        let mut share = |progress: &Progress| {
            if shared
                .as_ref()
                .is_none_or(|(at, step)| at.elapsed() > PROGRESS_INTERVAL || *step != progress.step)
            {
                shared = Some((Instant::now(), progress.step.clone()));
                // Progress is a courtesy; a full disk will fail the job itself.
                let _ = files::write_hint(&claim.record, &Record::Running(progress.clone()));
            }
            report(progress);
        };
        let outcome = self.make(job, &mut share);

        // One step, so that whoever sees the failure can start again at once.
        let _lock = self.lock()?;
        let recorded = match &outcome {
            Ok(_) => files::remove_record(&claim.record),
            Err(error) => files::write_record(&claim.record, &Record::Failed(error.to_string())),
        };
        drop(claim);
        outcome.and_then(|digest| recorded.map(|()| digest).map_err(Error::from))
    }

    fn make(&self, job: &Job, report: &mut dyn FnMut(&Progress)) -> Result<String> {
        self.sweep()?;
        let scratch = self.scratch()?;
        let draft = match job {
            Job::Import { source, .. } => import::import(self, source, scratch.path(), report)?,
            Job::Build { flavour, refresh } => {
                build::build(self, *flavour, *refresh, scratch.path(), report)?
            }
        };
        report(&Progress::at("Computing the digest", 95));
        self.add(job.name(), draft)
    }
}
