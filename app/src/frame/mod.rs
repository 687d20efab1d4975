//! What surrounds every page of a person who is logged in.

mod account_menu;
mod commands;
mod palette;
mod waiting;

use leptos::{prelude::*, server_fn::codec::Json};
use leptos_router::{components::Outlet, hooks::use_location};
use pols_api::{Change, Identity, Membership};
use serde::{Deserialize, Serialize};
pub use waiting::notifications_button;

use crate::{
    browser,
    error::Error,
    live::{Connection, Live, provide_live},
    load::{aside, load},
    paths,
    ui::{icon, keyed, logo},
};

/// Address, icon, title, and other words by which the palette finds it.
type Section = [&'static str; 4];

const SYSTEM: Section =
    [paths::SYSTEM, "icon-[server]", "System", "images accounts organizations quotas sso"];
const PAGES: &[Section] = &[
    [paths::SANDBOXES, "icon-[box]", "Sandboxes", "list wall agents"],
    [paths::INBOX, "icon-[inbox]", "Inbox", "approvals help questions"],
    [paths::ACTIVITY, "icon-[history]", "Activity", "audit events log timeline"],
    [paths::TEMPLATES, "icon-[layers]", "Templates", "snapshots"],
    [paths::VOLUMES, "icon-[hard-drive]", "Volumes", "storage disks"],
    [paths::VAULT, "icon-[key-round]", "Vault", "secrets tokens env"],
    [paths::CONNECTIONS, "icon-[plug]", "Connections", "agents mcp clients"],
    [paths::USAGE, "icon-[chart-column]", "Usage", "cost billing"],
    [
        paths::SETTINGS,
        "icon-[settings]",
        "Org settings",
        "team members roles keys rules policy network recording webhook quota",
    ],
    [paths::REFERENCE, "icon-[book-open]", "API reference", "rest routes openapi docs"],
];

#[derive(Serialize, Deserialize)]
pub struct Visitor {
    identity: Identity,
    memberships: Vec<Membership>,
    /// Whether the operator has an image to look after.
    image_is_old: bool,
    waiting: Vec<waiting::Waiting>,
}

#[server(prefix = "/fn", endpoint = "whoami", input = Json)]
async fn whoami() -> Result<Visitor, Error> {
    crate::server::run(|control, actor| async move {
        let identity = control.accounts.identity(&actor).await?;
        let images = if identity.operator {
            control.images.list_images_uncounted(&actor).await.unwrap_or_default()
        } else {
            Vec::new()
        };
        let memberships = control.team.list_memberships(&actor).await?;
        Ok(Visitor {
            identity,
            memberships,
            waiting: waiting::read(&control, &actor).await?,
            image_is_old: images.iter().any(|image| image.default && image.old),
        })
    })
    .await
}

#[component]
pub fn Frame() -> impl IntoView {
    let live = provide_live("/ws/live".to_owned());
    Effect::new(move || {
        if matches!(live.connection(), Connection::Ended(_)) {
            browser::log_in_again();
        }
    });
    view! {
        <a href="#content" rel="external" class="btn fixed top-2 left-2 z-50 not-focus:-translate-y-16">
            "Skip to content"
        </a>
        <div class="flex min-h-dvh flex-col lg:flex-row">
            <header class="sidebar flex shrink-0 flex-wrap items-center gap-x-1 gap-y-2 px-3 py-2.5 lg:sticky lg:top-0 lg:h-dvh lg:w-56 lg:flex-col lg:flex-nowrap lg:items-stretch lg:gap-y-3 lg:py-4">
                <a href=paths::SANDBOXES class="mr-auto rounded-md px-1.5 py-1" aria-label="pols">{logo()}</a>
                <palette::PaletteButton />
                {aside(load(whoami, |change| matches!(change, Change::Image | Change::Inbox), navigation))}
            </header>
            <main
                id="content"
                class="@container flex min-w-0 flex-1 flex-col border-t bg-surface lg:my-2 lg:mr-2 lg:rounded-xl lg:border"
            >
                <Outlet />
            </main>
        </div>
        {connection_status(live)}
        <palette::Palette />
    }
}

fn navigation(visitor: ReadSignal<Visitor>) -> AnyView {
    let identity = visitor.read().identity.clone();
    let links = PAGES
        .iter()
        .map(|&section| nav_link(section, (section[0] == paths::INBOX).then(|| waiting::count(visitor))))
        .collect_view();
    let old_image = view! {
        <span
            class="icon-[triangle-alert] ml-auto text-warn"
            role="img"
            aria-label="The image is old"
            hidden=move || !visitor.read().image_is_old
        ></span>
    };
    let system = identity.operator.then(|| nav_link(SYSTEM, Some(old_image.into_any())));
    // Pages decide what to offer once, from the org and the role.
    Effect::new(move || {
        let now = &visitor.read().identity;
        if (&now.org.id, now.role) != (&identity.org.id, identity.role) {
            browser::log_in_again();
        }
    });
    let names = move || {
        let Visitor { identity, memberships, .. } = &*visitor.read();
        let orgs: Vec<&str> = memberships.iter().map(|membership| membership.org.name.as_str()).collect();
        format!("{} {} {}", identity.user.name, identity.email, orgs.join(" "))
    };
    let here = use_location().pathname;
    Effect::new(move || {
        here.track();
        browser::reveal_current("nav[aria-label=Main]");
    });
    view! {
        <nav
            class="flex gap-0.5 overflow-x-auto [scrollbar-width:none] max-lg:order-last max-lg:w-full lg:flex-1 lg:flex-col"
            aria-label="Main"
        >
            {links}
            {system}
        </nav>
        {keyed(names, move || visitor.with(|now| account_menu::account_menu(now.identity.clone(), now.memberships.clone())))}
    }
    .into_any()
}

fn nav_link([path, symbol, text, keywords]: Section, mark: Option<AnyView>) -> AnyView {
    let here = use_location().pathname;
    view! {
        <a
            href=path
            class="nav-link"
            title=text
            data-palette=format!("Go to {text}")
            data-keywords=keywords
            aria-current=move || here.read().starts_with(path).then_some("page")
        >
            {icon(symbol)}
            {text}
            {mark}
        </a>
    }
    .into_any()
}

fn connection_status(live: Live) -> AnyView {
    let warning = move || {
        (live.connection() == Connection::Lost).then(|| view! {
            <p class="flex items-center gap-2 rounded-full border border-warn/40 bg-raised px-3.5 py-1.5 font-medium text-warn shadow-float">
                {icon("icon-[loader-circle] animate-spin")}
                "Reconnecting. This page may be out of date."
            </p>
        })
    };
    view! {
        <div
            class="pointer-events-none fixed inset-x-0 top-4 z-50 flex justify-center"
            role="status"
            aria-label="Connection"
        >
            {warning}
        </div>
    }
    .into_any()
}
