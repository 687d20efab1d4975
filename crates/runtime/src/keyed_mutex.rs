use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::OwnedMutexGuard;

use crate::support::lock;

/// A lock for each sandbox, template and volume.
#[derive(Default)]
pub struct KeyedMutex(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl KeyedMutex {
    pub async fn lock(&self, ids: &[&str]) -> Vec<OwnedMutexGuard<()>> {
        // Always in one order, so that no two calls can wait for each other.
        let ids: std::collections::BTreeSet<&str> = ids.iter().copied().collect();
        let mut guards = Vec::new();
        for id in ids {
            guards.push(self.mutex(id).lock_owned().await);
        }
        guards
    }

    fn mutex(&self, id: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut mutexes = lock(&self.0);
        mutexes.retain(|_, mutex| mutex.strong_count() > 0);
        let mutex = mutexes.get(id).and_then(Weak::upgrade).unwrap_or_default();
        mutexes.insert(id.to_owned(), Arc::downgrade(&mutex));
        mutex
    }
}
