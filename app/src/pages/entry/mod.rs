//! The pages by which people and their CLIs get in.

mod device_login;
mod invite;
mod login;
mod reset;
mod setup;

pub use device_login::DeviceLoginPage;
pub use invite::InvitePage;
use leptos::prelude::*;
use leptos_router::{NavigateOptions, hooks::use_navigate};
pub use login::{CodePage, LoginPage};
pub use reset::ResetPage;
pub use setup::SetupPage;

use crate::{
    paths,
    ui::{Field, PageTitle, icon, logo},
};

#[component]
pub fn Home() -> impl IntoView {
    #[cfg(feature = "ssr")]
    crate::server::redirect_page(paths::SANDBOXES);
    let navigate = use_navigate();
    Effect::new(move || navigate(paths::SANDBOXES, NavigateOptions { replace: true, ..Default::default() }));
}

fn centred(content: AnyView) -> AnyView {
    view! {
        <main class="flex min-h-dvh flex-col items-center gap-7 px-4 pt-[clamp(2rem,10dvh,9rem)] pb-10">
            <div class="scale-125">{logo()}</div>
            <div class="card w-full max-w-sm rounded-xl shadow-control">{content}</div>
        </main>
    }
    .into_any()
}

#[component]
fn Panel(#[prop(into)] title: String, #[prop(into)] about: String, children: Children) -> impl IntoView {
    let text = title.clone();
    view! {
        <PageTitle text />
        <div class="grid grid-cols-1 gap-5 p-6 sm:p-7">
            <div>
                <h1 class="text-lg font-semibold tracking-tight wrap-anywhere">{title}</h1>
                <p class="mt-1 text-muted">{about}</p>
            </div>
            {children()}
        </div>
    }
}

fn setup_link_needed() -> AnyView {
    view! {
        <Panel title="Open the set-up link" about="This server has no account yet.">
            <p>
                "When " <code>"pols-server serve"</code>
                " started, it printed a link that makes the first account. Open that link, or start the server again to see it."
            </p>
        </Panel>
    }
    .into_any()
}

#[cfg(feature = "ssr")]
fn begin_login(control: &pols_control::Control, token: &pols_control::BrowserToken) {
    crate::server::add_header(
        http::header::SET_COOKIE,
        &crate::server::cookies::login(control.site(), token),
    );
}

/// Nothing on a server without single sign-on.
fn sso_button(provider: Option<String>, next: &str, invitation: &str) -> Option<AnyView> {
    let (text, href) = (
        format!("Continue with {}", provider?),
        paths::with_query(paths::SSO, &[("next", next), ("invitation", invitation)]),
    );
    let button = view! {
        <a class="btn" href=href rel="external">{icon("icon-[building-2]")} <span class="truncate">{text}</span></a>
        <p class="flex items-center gap-3 text-xs text-muted before:flex-1 before:border-t after:flex-1 after:border-t">"or"</p>
    };
    Some(button.into_any())
}

pub(super) fn new_password_field(label: &'static str) -> AnyView {
    view! { <Field label name="password" kind="password" autocomplete="new-password" hint="At least 8 characters." required=true /> }.into_any()
}
