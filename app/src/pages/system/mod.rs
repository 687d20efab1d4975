//! The operator's page.

mod accounts;
mod health;
mod images;
mod orgs;
mod runtimes;
mod sso;

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{AccountOverview, Change, Image, OrgOverview, Runtimes, SsoProvider};
use serde::{Deserialize, Serialize};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    error::Error,
    load::{aside, load},
    ui::*,
};

#[derive(Serialize, Deserialize)]
pub struct System {
    orgs: Vec<OrgOverview>,
    accounts: Vec<AccountOverview>,
    images: Vec<Image>,
    runtimes: Runtimes,
    sso: Option<SsoProvider>,
    sso_redirect_url: String,
}

#[server(prefix = "/fn", endpoint = "system_page", input = Json)]
async fn system_page() -> Result<System, Error> {
    server::run(|control, actor| async move {
        Ok(System {
            orgs: control.quotas.list_orgs(&actor).await?,
            accounts: control.accounts.list_accounts(&actor).await?,
            images: control.images.list_images(&actor).await?,
            runtimes: control.runtimes.list_runtimes(&actor).await?,
            sso: control.accounts.sso_provider(&actor).await?,
            sso_redirect_url: control.accounts.sso_redirect_url(),
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "rotate_vault_key")]
async fn rotate_vault_key(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, _| async move {
        control.vault.rotate_vault_key(&actor).await?;
        Ok(Done::saying("Every secret is now sealed under a new key."))
    })
    .await
}

#[component]
pub fn SystemPage() -> impl IntoView {
    view! {
        <div class="page *:max-w-4xl [&_.card]:max-w-4xl">
            <PageHeader title="System" about="What every organization on this server shares." />
            {aside(load(health::server_health, |change| matches!(change, Change::Samples | Change::Sandbox { .. }), health::card))}
            {load(system_page, |change| matches!(change, Change::Image | Change::Sandbox { .. }), system)}
        </div>
    }
}

fn system(data: ReadSignal<System>) -> AnyView {
    view! {
        {runtimes::card(data)}
        {images::card(data)}
        {orgs::card(data)}
        {accounts::card(data)}
        <Card title="Security">
            <ul>
                {sso::item(data)}
                <Item symbol=icon("icon-[lock-keyhole]") title="Vault key" detail="Seals every secret, and is kept outside the database.".into_any()>
                    <ActionDialog id="rotate-key" text="Rotate" title="Rotate the vault key?" action=RotateVaultKey::PATH confirm="Rotate key">
                        <p>"Every secret is sealed again under a new key, and the old key is erased. Older copies of the database can then be read only with a copy of the old key."</p>
                    </ActionDialog>
                </Item>
            </ul>
        </Card>
    }
    .into_any()
}
