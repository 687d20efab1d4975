//! Argon2id, off the async threads and a few at a time, since each hash takes 19 MiB.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::sync::Semaphore;

use crate::{Error, Result};

static HASHERS: Semaphore = Semaphore::const_new(2);

pub(crate) async fn hash(password: &str) -> Result<String> {
    let password = password.to_owned();
    with_hash_permit(move || {
        Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string())
    })
    .await?
    .map_err(Error::internal)
}

/// Takes as long without a stored hash as with one, so timing does not show who has an account.
pub(crate) async fn matches(password: &str, stored: Option<String>) -> Result<bool> {
    let Some(stored) = stored else { return hash(password).await.map(|_| false) };
    let password = password.to_owned();
    with_hash_permit(move || {
        PasswordHash::new(&stored)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    })
    .await
}

async fn with_hash_permit<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = HASHERS.acquire().await.map_err(Error::internal)?;
    let done = tokio::task::spawn_blocking(move || {
        let _held_even_if_the_caller_leaves = permit;
        work()
    });
    done.await.map_err(Error::internal)
}
