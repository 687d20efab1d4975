//! Where a reset link from the operator leads.

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};

use super::{Panel, centred, new_password_field};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, load::load, pages::use_query_value, ui::*};

/// The account's email.
#[server(prefix = "/fn", endpoint = "reset_page", input = Json)]
async fn reset_page(token: String) -> Result<String, Error> {
    server::answer(server::control()?.accounts.reset_offer(&token).await.map_err(Into::into))
}

#[server(prefix = "/fn", endpoint = "use_reset_link")]
async fn use_reset_link(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    let result = async {
        server::control()?.accounts.use_reset_link(fields.text("token"), fields.text("password")).await?;
        Ok(Done::going_to(crate::paths::with_query(crate::paths::LOGIN, &[("after", "reset")])))
    }
    .await;
    server::answer_form(fields, result)
}

#[component]
pub fn ResetPage() -> impl IntoView {
    let token = use_query_value("token");
    centred(load(move || reset_page(token.get()), |_| false, move |email| form(token.get(), &email.read())))
}

fn form(token: String, email: &str) -> AnyView {
    let about = format!("For {email}. This also turns two-step login off and ends the account's logins.");
    view! {
        <Panel title="Choose a new password" about>
            <Form action=UseResetLink::PATH name="reset" class="grid gap-4">
                {hidden("token", token)}
                {new_password_field("New password")}
                <FormError />
                <Button kind=Kind::Primary submit=true>"Set password"</Button>
            </Form>
        </Panel>
    }
    .into_any()
}
