//! For the few operations that change something outside the database.

use crate::{Error, Result};

/// Runs `work` to its end even if the caller hangs up, so that it leaves nothing half done.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(Error::internal)?
}
