//! Which runtimes the server has, and which one new sandboxes get.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use pols_api::{Change, RuntimeCapabilities, RuntimeKind, RuntimeOffer, RuntimeReadiness, Runtimes};
use pols_driver::VmSupport;
use pols_store as store;
use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
};

#[derive(Clone)]
pub struct RuntimeSettings {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) trying_kvm: Arc<AtomicBool>,
}

impl RuntimeSettings {
    pub async fn list_runtimes(&self, actor: &Actor) -> Result<Runtimes> {
        self.authz.permit(actor, Operation::ReadRuntimes).await?;
        Ok(Runtimes {
            default: self.supervisor.images.default_runtime().await?,
            fixed: self.supervisor.drivers.fixed.is_some(),
            offers: self.offers().await?,
        })
    }

    /// What the first account may choose from: nothing once it exists, or if the default is fixed.
    pub async fn runtimes_for_setup(&self) -> Result<Vec<RuntimeOffer>> {
        if self.supervisor.drivers.fixed.is_some() || store::users::any_exists(&mut self.store.read()).await?
        {
            return Ok(Vec::new());
        }
        self.offers().await
    }

    /// Existing sandboxes, templates and volumes stay where they are.
    pub async fn choose_default_runtime(&self, actor: &Actor, runtime: RuntimeKind) -> Result<Runtimes> {
        let permit = self.authz.permit(actor, Operation::ChooseRuntime).await?;
        if let Some(fixed) = self.supervisor.drivers.fixed.filter(|fixed| *fixed != runtime) {
            return Err(Error::conflict(format!(
                "The server was started with --runtime {fixed}. Start it without that setting to choose here."
            )));
        }
        let offer = self.offer(runtime, &self.supervisor.drivers.host.vm_support().await?);
        if offer.readiness != RuntimeReadiness::Ready {
            return Err(Error::conflict(offer.detail));
        }
        let mut tx = self.store.begin().await?;
        store::settings::set_default_runtime(&mut tx, runtime).await?;
        permit.commit(tx, runtime.as_str()).await?;

        self.list_runtimes(actor).await
    }

    async fn offers(&self) -> Result<Vec<RuntimeOffer>> {
        let support = self.supervisor.drivers.host.vm_support().await?;
        if support == VmSupport::Checking && !self.trying_kvm.swap(true, Ordering::Relaxed) {
            tokio::spawn(self.clone().announce_kvm_verdict());
        }
        Ok(RuntimeKind::ALL.iter().map(|runtime| self.offer(*runtime, &support)).collect())
    }

    async fn announce_kvm_verdict(self) {
        while matches!(self.supervisor.drivers.host.vm_support().await, Ok(VmSupport::Checking)) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.store.outbox().publish_to_all(Change::Image);
    }

    fn offer(&self, runtime: RuntimeKind, support: &VmSupport) -> RuntimeOffer {
        use RuntimeReadiness::{Checking, Ready, Unavailable};
        let (readiness, detail) = match (runtime, support) {
            (RuntimeKind::Container, _) => {
                (Ready, "Quickest to start and smallest. Sandboxes share the host's kernel.".into())
            }
            (RuntimeKind::Vm, VmSupport::Kvm) => (
                Ready,
                "Each sandbox has its own kernel, which is the stronger isolation for untrusted code.".into(),
            ),
            (RuntimeKind::Vm, VmSupport::Emulated(reason)) => {
                (Ready, format!("Emulated, over ten times slower and only for tests, as {reason}."))
            }
            (RuntimeKind::Vm, VmSupport::Checking) => (
                Checking,
                "pols is trying whether KVM works on this host, which takes about a minute.".into(),
            ),
            (RuntimeKind::Vm, VmSupport::Unavailable(reason)) => (Unavailable, VmSupport::refusal(reason)),
            (RuntimeKind::Kubernetes, _) => match self.supervisor.drivers.of(runtime) {
                Ok(_) => (
                    Ready,
                    "Each sandbox is a container in a Pod of its own, on whichever node has room.".into(),
                ),
                Err(error) => (Unavailable, error.message),
            },
        };
        let best = if *support == VmSupport::Kvm { RuntimeKind::Vm } else { RuntimeKind::Container };
        let capabilities =
            self.supervisor.drivers.capabilities(runtime).ok().map(|can| RuntimeCapabilities {
                pauses_in_memory: can.pauses_in_memory,
                resizes_in_place: can.resizes_in_place,
                shares_volumes: can.shares_volumes,
            });
        RuntimeOffer {
            capabilities,
            runtime,
            readiness,
            detail,
            recommended: runtime == best && *support != VmSupport::Checking,
        }
    }
}
