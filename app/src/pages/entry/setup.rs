use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};

use pols_api::{Recipe, RuntimeOffer, RuntimeReadiness};
use serde::{Deserialize, Serialize};

use super::{Panel, centred, setup_link_needed};
use crate::{error::Error, load::load, pages::use_query_value, ui::*};
#[cfg(feature = "ssr")]
use crate::{paths, server};

#[derive(Serialize, Deserialize)]
pub struct Offers {
    recipes: Vec<Recipe>,
    runtimes: Vec<RuntimeOffer>,
}

#[server(prefix = "/fn", endpoint = "setup_page", input = Json)]
async fn setup_page() -> Result<Offers, Error> {
    let control = server::control()?;
    if !server::answer(control.accounts.needs_setup().await.map_err(Into::into))? {
        server::redirect_page(paths::LOGIN);
    }
    let runtimes = server::answer(control.runtimes.runtimes_for_setup().await.map_err(Into::into))?;
    Ok(Offers { recipes: control.images.recipes(), runtimes })
}

#[server(prefix = "/fn", endpoint = "set_up")]
async fn set_up(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    let result = async {
        let control = server::control()?;
        let [name, email, password, org] =
            ["name", "email", "password", "org"].map(|f| fields.text(f).to_owned());
        let account = pols_control::NewAccount { name, email, password, org };
        let token = control.accounts.set_up(fields.text("token"), account, &server::browser()?).await?;
        super::begin_login(&control, &token);
        let operator = control.authz.authenticate(pols_control::Credential::Login(&token.secret)).await?;
        // The account exists by now. If a choice does not take, System is where to make it again.
        let mut all_took = true;
        if let Ok(runtime) = fields.text("runtime").parse() {
            all_took &= control.runtimes.choose_default_runtime(&operator, runtime).await.is_ok();
        }
        if let Some(other) =
            control.images.recipes().into_iter().skip(1).find(|other| other.name == fields.text("image"))
        {
            all_took &= control.images.choose_default_image(&operator, &other.name).await.is_ok();
        }
        Ok(Done::going_to(if all_took { paths::SANDBOXES } else { paths::SYSTEM }))
    }
    .await;
    server::answer_form(fields, result)
}

#[component]
pub fn SetupPage() -> impl IntoView {
    let token = use_query_value("token");
    centred(load(
        setup_page,
        |_| false,
        move |offers| {
            if token.read().is_empty() { setup_link_needed() } else { form(token.get(), &offers.read()) }
        },
    ))
}

fn form(token: String, Offers { recipes, runtimes }: &Offers) -> AnyView {
    let choice = |recipe: &Recipe| {
        let detail =
            if recipe.tested { "pols is tested on this one." } else { "pols is not tested on this one." };
        Choice::new(&recipe.name, &recipe.title, detail)
    };
    let choices = recipes.iter().map(choice).collect();
    let value = recipes.first().map(|recipe| recipe.name.clone()).unwrap_or_default();
    let runtimes = runtime_choices(runtimes);
    view! {
        <Panel title="Set up pols" about="The first account runs this server and owns its first organization.">
            <Form action=SetUp::PATH name="setup" class="grid gap-4">
                {hidden("token", token)}
                <Field label="Your name" name="name" autocomplete="name" required=true autofocus=true />
                <Field label="Email" name="email" kind="email" autocomplete="username" required=true />
                {super::new_password_field("Password")}
                <Field label="Organization" name="org" autocomplete="organization" required=true />
                <Choices label="Sandbox image" name="image" choices value />
                {runtimes}
                <FormError />
                <Button kind=Kind::Primary submit=true>"Create account"</Button>
            </Form>
        </Panel>
    }
    .into_any()
}

/// Nothing, where there is nothing to choose.
fn runtime_choices(offers: &[RuntimeOffer]) -> AnyView {
    if offers.iter().any(|offer| offer.readiness == RuntimeReadiness::Checking) {
        let notice = "pols is trying whether this host can run virtual machines. Reload in a minute to choose them, or do so later under System.";
        return view! { <p class="text-xs text-muted">{notice}</p> }.into_any();
    }
    let mut ready: Vec<_> =
        offers.iter().filter(|offer| offer.readiness == RuntimeReadiness::Ready).collect();
    ready.sort_by_key(|offer| !offer.recommended);
    let [best, _, ..] = ready[..] else { return ().into_any() };
    let choice = |offer: &&RuntimeOffer| {
        let title =
            format!("{}{}", offer.runtime.title(), if offer.recommended { " (recommended)" } else { "" });
        Choice::new(offer.runtime.as_str(), &title, &offer.detail)
    };
    let (choices, value) = (ready.iter().map(choice).collect(), best.runtime.as_str());
    view! { <Choices label="Run sandboxes in" name="runtime" choices value /> }.into_any()
}
