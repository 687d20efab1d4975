//! What pols asks of whatever runs its sandboxes. Only the server's binary names an implementation.

pub mod bounds;
mod checkpoints;
mod error;
#[cfg(feature = "fake")]
pub mod fake;
mod host;
mod runtime;

use std::sync::Arc;

pub use checkpoints::*;
pub use error::*;
pub use host::*;
use pols_api::RuntimeKind;
pub use runtime::*;

#[derive(Clone)]
pub struct Drivers {
    /// Keeps the images for every runtime.
    pub host: Arc<dyn HostDriver>,
    /// Runs containers and virtual machines on the host.
    pub local: Arc<dyn Runtime>,
    pub cluster: Option<Arc<dyn Runtime>>,
    /// The default runtime, if the operator gave it when starting the server.
    pub fixed: Option<RuntimeKind>,
}

impl Drivers {
    pub fn of(&self, kind: RuntimeKind) -> Result<&dyn Runtime> {
        match kind {
            RuntimeKind::Container | RuntimeKind::Vm => Ok(&*self.local),
            RuntimeKind::Kubernetes => self.cluster.as_deref().ok_or_else(|| {
                let message = "This server is not connected to a cluster. Start it with --kubernetes-image.";
                Error::new(ErrorKind::Failed, message)
            }),
        }
    }

    pub fn capabilities(&self, kind: RuntimeKind) -> Result<Capabilities> {
        Ok(self.of(kind)?.capabilities(kind))
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Runtime> {
        [&*self.local].into_iter().chain(self.cluster.as_deref())
    }
}
