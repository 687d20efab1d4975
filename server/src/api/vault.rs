use http::StatusCode;
use pols_api::{ImportSecrets, Page, SetSecret, VaultEntry};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, SecretJson},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_secrets, import_secrets))
        .routes(routes!(set_secret, delete_secret))
        .routes(routes!(rotate_vault_key))
}

/// List the org's vault entries and your own. No route returns a value.
#[utoipa::path(get, path = "/secrets", tag = "vault", responses((status = 200, description = "By name", body = Page<VaultEntry>)))]
async fn list_secrets(Caller(control, actor): Caller) -> Result<Json<Page<VaultEntry>>> {
    Ok(Json(Page::whole(control.vault.list_secrets(&actor).await?)))
}

/// Set several entries: all of them, or none
#[utoipa::path(post, path = "/secrets", tag = "vault", request_body = ImportSecrets,
    responses((status = 200, description = "The entries that were set", body = Page<VaultEntry>)))]
async fn import_secrets(
    Caller(control, actor): Caller,
    SecretJson(request): SecretJson<ImportSecrets>,
) -> Result<Json<Page<VaultEntry>>> {
    Ok(Json(Page::whole(control.vault.import_secrets(&actor, request).await?)))
}

/// Make or change an entry
#[utoipa::path(put, path = "/secrets/{secret}", tag = "vault", request_body = SetSecret,
    responses((status = 200, description = "The entry", body = VaultEntry)))]
async fn set_secret(
    Caller(control, actor): Caller,
    Path(secret): Path<String>,
    SecretJson(request): SecretJson<SetSecret>,
) -> Result<Json<VaultEntry>> {
    Ok(Json(control.vault.set_secret(&actor, &secret, request).await?))
}

/// Delete an entry, and withdraw it from the sandboxes that have it
#[utoipa::path(delete, path = "/secrets/{secret}", tag = "vault", responses((status = 204, description = "Deleted")))]
async fn delete_secret(Caller(control, actor): Caller, Path(secret): Path<String>) -> Result<StatusCode> {
    control.vault.delete_secret(&actor, &secret).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Seal every stored secret under a new key (operator only)
#[utoipa::path(post, path = "/vault-key/rotate", tag = "vault", responses((status = 204, description = "Rotated")))]
async fn rotate_vault_key(Caller(control, actor): Caller) -> Result<StatusCode> {
    control.vault.rotate_vault_key(&actor).await?;
    Ok(StatusCode::NO_CONTENT)
}
