//! The unprivileged process: HTTP, the database and the guests' channels. Its stdin leads to the runtime.

use std::{io::Write, net::SocketAddr, os::fd::AsFd, sync::Arc};

use anyhow::{Result, bail};
use pols_control::{Control, Site};
use pols_driver::Drivers;
use pols_kubernetes::Cluster;
use pols_runtime::RuntimeClient;
use rustix::process::Signal;
use tokio::net::TcpListener;

use super::serve::{listen, stop_signal};
use crate::{
    host_router::HostRouter, installer::Installer, listener::HttpListener, privileges, settings::Settings,
    tls,
};

pub fn run(settings: &Settings) -> Result<()> {
    let listener = listen(settings.listen_address(), "--listen")?;
    let metrics_listener =
        settings.metrics_address().map(|address| listen(address, "--metrics-listen")).transpose()?;
    let redirecting = settings.redirect_address().and_then(|address| {
        listen(address, "--listen")
            .inspect_err(|_| tracing::warn!("{address} is taken, so http:// will not lead to https://"))
            .ok()
    });
    let address = listener.local_addr()?;
    let options = settings.control_options(address.port())?;
    let (gateway_config, certificate_source) = (settings.gateway_config()?, settings.certificate_source()?);
    let cluster = settings.cluster()?;
    let installer = Installer::open(&options.site, &std::env::current_exe().unwrap_or_default());
    let runtime_socket = std::io::stdin().as_fd().try_clone_to_owned()?;
    let state_dir = privileges::give_up_root(&settings.data_dir)?;
    // After the change of user, which clears it.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;

    super::block_on(async {
        let stop_signal = stop_signal()?;
        let runtime = Arc::new(RuntimeClient::new(runtime_socket)?);
        let gateway = pols_gateway::Gateway::start(gateway_config)?;
        let cluster = match cluster {
            Some((settings, access)) => {
                Some(Arc::new(Cluster::connect(settings, access, state_dir, runtime.clone()).await?) as _)
            }
            None => None,
        };
        let drivers = Drivers {
            host: runtime.clone(),
            local: runtime.clone(),
            cluster,
            fixed: settings.fixed_runtime(),
        };
        let control = Control::start(state_dir, options, drivers, gateway).await?;
        let router = HostRouter::new(control.clone(), address, settings, installer);
        if let Some(listener) = metrics_listener {
            let metrics = router.metrics.clone().router(control.clone());
            tokio::spawn(axum::serve(TcpListener::from_std(listener)?, metrics).into_future());
        }
        let link = control.accounts.setup_link().await?.unwrap_or_else(|| control.site().origin().to_owned());
        // Whoever started the server may have stopped reading its output.
        let _ = writeln!(
            std::io::stdout(),
            "{}Open {link}",
            greeting(control.site(), address, certificate_source.as_ref())
        );

        let failing = router.metrics.failing_certificates.clone();
        let certificates =
            certificate_source.map(|source| tls::Certificates::start(source, &control, state_dir, failing));
        let drain = router.drain.clone();
        let http = HttpListener::new(router, certificates);
        for listener in [listener].into_iter().chain(redirecting) {
            tokio::spawn(http.clone().serve(TcpListener::from_std(listener)?));
        }
        return_free_memory();
        tokio::select! {
        () = runtime.closed() => bail!("the runtime process has ended"),
        () = stop_signal => {}
        }
        drain.finish().await;
        control.flush().await;
        // Unwinding would drop the commands' streams, which counts as their clients' hanging up.
        std::process::exit(0)
    })
}

/// Starting takes megabytes for a moment, which glibc would keep.
#[allow(unsafe_code)]
fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes a plain number, and any thread may call it.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn greeting(site: &Site, address: SocketAddr, certificates: Option<&tls::Source>) -> String {
    let scheme = if certificates.is_some() { "https" } else { "http" };
    let listening = format!("pols is listening on {scheme}://{address}\n");
    if certificates.is_none() {
        return listening;
    }
    let ports = format!("*.{}", site.ports_domain());
    let width = ports.len().max(site.console_name().len());
    let records = [site.console_name(), &ports]
        .map(|name| format!("  {name:width$}  A  this host's public IPv4 address\n"));
    format!("{listening}It needs these DNS records, and AAAA ones too if it has IPv6:\n{}", records.concat())
}
