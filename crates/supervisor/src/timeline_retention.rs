//! Deletes the events that are older than the operator keeps them.

use std::{num::NonZeroU32, time::Duration};

use pols_api::Timestamp;
use pols_store::{Store, events};

use crate::Result;

const ROUND_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// Few enough that other writers hardly wait.
const BATCH_EVENTS: u32 = 200;
const BATCH_PAUSE: Duration = Duration::from_millis(20);

pub(crate) async fn enforce(store: Store, days: NonZeroU32) {
    loop {
        if let Err(error) =
            expire(&store, Timestamp::now().minus_seconds(u64::from(days.get()) * 24 * 3600)).await
        {
            tracing::warn!("cannot delete old events: {error:#}");
        }
        tokio::time::sleep(ROUND_PAUSE).await;
    }
}

async fn expire(store: &Store, before: Timestamp) -> Result<()> {
    let mut has_deleted = false;
    loop {
        let mut tx = store.begin().await?;
        pols_store::commands::expire(&mut tx, before).await?;
        let found_some = events::expire(&mut tx, before, BATCH_EVENTS).await?;
        tx.commit().await?;
        if !found_some {
            break;
        }
        has_deleted = true;
        tokio::time::sleep(BATCH_PAUSE).await;
    }
    if has_deleted {
        store.discard_search_index().await?;
    }
    Ok(())
}
