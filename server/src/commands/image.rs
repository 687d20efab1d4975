//! `image`: the store of root file systems.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use pols_api::Timestamp;
use pols_driver::VmSupport;
use pols_runtime::{
    image::{Flavour, Job, Progress, Source, Store},
    vm::Hypervisor,
};

use crate::{privileges::require_root, settings::Settings};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build the sandbox image, unless it is already built, and print its digest
    Build {
        /// Build it again, with today's updates; existing disks keep their base
        #[arg(long)]
        refresh: bool,
        /// debian (13, with Chromium) or ubuntu (24.04, with Google Chrome; untested)
        #[arg(long, default_value = "debian")]
        flavour: Flavour,
        /// Also prepare it for virtual machines: get QEMU and the guests' kernel, and try KVM
        #[arg(long)]
        vm: bool,
    },
    /// Import an OCI image, and print its digest
    #[command(after_help = "Examples:
  pols-server image import python:3.13 --name python
  docker save app:1.0 | pols-server image import /dev/stdin --name app")]
    Import {
        /// An OCI archive, the output of `docker save`, or a registry reference
        source: String,
        /// What `pols new --image` calls it [default: the reference, or the file's name up to .tar]
        #[arg(long)]
        name: Option<String>,
        /// Accept plain HTTP and unverified certificates from the registry
        #[arg(long)]
        plain_http: bool,
    },
    /// Make an OCI image for Kubernetes, from Debian's packages and this program
    #[command(after_help = "Example:
  pols-server image export pod pod.tar --name registry.example.com/pols-pod:1
  skopeo copy oci-archive:pod.tar docker://registry.example.com/pols-pod:1")]
    Export {
        /// What it is to run: a sandbox's Pod, or the server
        #[arg(value_parser = ["pod", "server"])]
        role: String,
        /// The OCI archive to write
        archive: PathBuf,
        /// Its name and tag [default: pols-ROLE:VERSION]
        #[arg(long)]
        name: Option<String>,
    },
    /// List the images in the store
    Ls,
    /// Remove an image that no disk needs
    Rm {
        /// A name, a digest or the start of one
        image: String,
    },
}

pub fn run(settings: &Settings, command: Command) -> Result<()> {
    require_root("image")?;
    let store = Store::open(&settings.image_dir)?;
    match command {
        Command::Build { refresh, flavour, vm } => {
            let digest = run_job(&store, &Job::Build { flavour, refresh })?;
            if vm {
                if refresh {
                    store.refresh_vm_kit(&mut show_progress())?;
                }
                match prepare_for_vms(settings)? {
                    VmSupport::Emulated(reason) | VmSupport::Unavailable(reason) => {
                        eprintln!("KVM cannot be used: {reason}.")
                    }
                    VmSupport::Kvm | VmSupport::Checking => eprintln!("KVM works."),
                }
                store.vm_base_disk(&digest)?;
            }
            Ok(())
        }
        Command::Import { source, name, plain_http } => {
            run_job(&store, &import_job(source, name, plain_http)?).map(drop)
        }
        Command::Export { role, archive, name } => {
            let name = name.unwrap_or_else(|| format!("pols-{role}:{}", env!("CARGO_PKG_VERSION")));
            store.export_oci(&role, &name, &archive, &mut show_progress())?;
            println!("{name}");
            Ok(())
        }
        Command::Ls => list(&store),
        Command::Rm { image } => Ok(store.remove(&image)?),
    }
}

fn import_job(source: String, name: Option<String>, plain_http: bool) -> Result<Job> {
    let path = Path::new(&source);
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = [".tar", ".tar.gz", ".tgz"].iter().find_map(|suffix| file_name.strip_suffix(suffix));
    // A mistyped file name must not be looked up in a public registry.
    if stem.is_some() || source.starts_with(['/', '.']) || path.is_file() {
        let Some(name) = name.or(stem.map(str::to_owned)) else {
            bail!("say what to call the image from {source}, with --name");
        };
        return Ok(Job::Import { name, source: Source::Archive(PathBuf::from(source)) });
    }
    let name = name.unwrap_or_else(|| source.clone());
    Ok(Job::Import { name, source: Source::Registry { reference: source, plain_http } })
}

fn run_job(store: &Store, job: &Job) -> Result<String> {
    let digest = store.run(job, &mut show_progress())?;
    println!("{digest}");
    Ok(digest)
}

/// Gets QEMU if it is missing, and finds out how it can run here.
pub fn prepare_for_vms(settings: &Settings) -> Result<VmSupport> {
    let store = Store::open(&settings.image_dir)?;
    store.vm_kit(&mut show_progress())?;
    Hypervisor::new(store, settings.runtime_config().allow_emulation).find_support(&mut show_progress())
}

fn show_progress() -> impl FnMut(&Progress) {
    let mut shown = (String::new(), 0);
    move |progress| {
        let stage = (progress.step.to_string(), progress.percent / 10);
        if stage != shown {
            eprintln!("{:3}%  {}", progress.percent, progress.step);
            shown = stage;
        }
    }
}

fn list(store: &Store) -> Result<()> {
    println!("{:19}  {:10}  {:>9}  {:>7}  NAMES", "DIGEST", "BUILT", "SIZE", "USED BY");
    let pin_counts = store.pin_counts()?;
    for image in store.list()? {
        let pins = pin_counts.get(&image.digest).unwrap_or(&0);
        let built = Timestamp::from(0).plus_seconds(image.created_at).to_string();
        let (size, names) = (format!("{} MiB", image.size_bytes >> 20), image.names.join(", "));
        let warning = if image.is_old() { "  (old: `image build --refresh` brings in updates)" } else { "" };
        println!("{:.19}  {built:.10}  {size:>9}  {pins:>7}  {names}{warning}", image.digest);
    }
    Ok(())
}
