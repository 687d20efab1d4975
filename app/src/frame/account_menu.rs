use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Identity, Membership, OrgId};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    boot::{Theme, use_theme},
    error::Error,
    format::org_name,
    paths,
    ui::*,
};

#[server(prefix = "/fn", endpoint = "log_out")]
async fn log_out(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, _| async move {
        control.accounts.log_out(&actor).await?;
        server::add_header(http::header::SET_COOKIE, &server::cookies::forget_login(control.site()));
        Ok(Done::leaving_for(paths::LOGIN))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_theme")]
async fn set_theme(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |_, _, fields| async move {
        let theme = Theme::parse(fields.text("intent"));
        server::remember_theme(theme);
        Ok(Done::with_value(theme.as_str()))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "switch_org")]
async fn switch_org(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.team.switch_org(&actor, &fields.parse("org", "the id of an organization")?).await?;
        Ok(Done::leaving_for(paths::SANDBOXES))
    })
    .await
}

/// Nothing for someone who is in only one.
fn org_switcher(current: &OrgId, memberships: Vec<Membership>) -> Option<AnyView> {
    if memberships.len() < 2 {
        return None;
    }
    let item = |Membership { org, .. }: &Membership| {
        let name = org_name(org, memberships.iter().map(|other| &other.org));
        let (here, palette, id) = (org.id == *current, format!("Switch to {name}"), hidden("org", &org.id));
        let icon = if here { "icon-[check]" } else { "icon-[building-2]" };
        view! {
            <Form action=SwitchOrg::PATH>
                {id}
                <Button kind=Kind::MenuItem icon submit=true palette attr:aria-current=here.then_some("true")>
                    <span class="max-w-56 flex-1 wrap-anywhere">{name}</span>
                </Button>
            </Form>
        }
    };
    let items = memberships.iter().map(item).collect_view();
    Some(view! { <div class="max-h-60 overflow-y-auto" role="group" aria-label="Organizations">{items}</div> <hr /> }.into_any())
}

pub(super) fn account_menu(
    Identity { user, email, org, .. }: Identity,
    memberships: Vec<Membership>,
) -> AnyView {
    let org_name = org_name(&org, memberships.iter().map(|other| &other.org));
    let orgs = org_switcher(&org.id, memberships);
    let theme = use_theme();
    let chosen = Callback::new(move |done: Done| theme.set(Theme::parse(&done.value.unwrap_or_default())));
    let theme_button = move |option: Theme| {
        let symbol = match option {
            Theme::System => "icon-[monitor]",
            Theme::Light => "icon-[sun]",
            Theme::Dark => "icon-[moon]",
        };
        let word = option.as_str();
        view! {
            <Button
                kind=Kind::Quiet
                icon=symbol
                intent=word
                label=format!("{} theme", crate::format::capitalized(word))
                palette=format!("Use the {word} theme")
                attr:aria-pressed=move || if theme.get() == option { "true" } else { "false" }
            />
        }
    };
    view! {
        <div class="account relative flex items-center gap-2.5 p-1.5 lg:pr-7">
            {avatar(&user.name)}
            <p class="grid flex-1 max-lg:hidden">
                <span class="truncate font-medium">{user.name}</span>
                <span class="truncate text-xs text-muted">{org_name}</span>
            </p>
            <Menu
                id="account-menu"
                label="Account menu"
                class="absolute inset-0 flex items-center justify-end rounded-lg pr-2 hover:bg-hover"
                face=icon("icon-[chevrons-up-down] text-faint max-lg:hidden")
            >
                <p class="max-w-48 truncate px-2 py-1.5 text-muted">{email}</p>
                <hr />
                {orgs}
                <a href=paths::ACCOUNT class="menu-item" data-palette="Go to Account and API keys">
                    {icon("icon-[key-round]")}
                    "Account and API keys"
                </a>
                <Form action=SetTheme::PATH on_done=chosen class="flex items-center gap-0.5 pl-2">
                    <span class="mr-auto flex items-center gap-2 pr-3">{icon("icon-[palette] opacity-70")} "Theme"</span>
                    {Theme::ALL.into_iter().map(theme_button).collect_view()}
                </Form>
                <hr />
                <Form action=LogOut::PATH>
                    <Button kind=Kind::MenuItem icon="icon-[log-out]" submit=true palette="Log out">"Log out"</Button>
                </Form>
            </Menu>
        </div>
    }
    .into_any()
}
