use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::Login;

use super::Account;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "end_login")]
async fn end_login(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.accounts.end_login(&actor, &fields.parse("login", "the id of a login")?).await?;
        Ok(Done::saying("Ended the login."))
    })
    .await
}

pub(super) fn card(data: ReadSignal<Account>) -> AnyView {
    view! {
        <Card title="Logins" about="The browsers in which you are logged in. End any that you do not know.">
            <ul>{each(data, |data| &data.logins, |login| login.id.to_string(), row)}</ul>
        </Card>
    }
    .into_any()
}

fn row(login: &Login) -> AnyView {
    let Login { id, current, address, user_agent, created_at, last_used_at } = login.clone();
    let title = browser_name(&user_agent);
    let label = format!("End login in {title}");
    let detail = view! { {address} " · Began " {relative_time(created_at)} " · Last used " {relative_time(last_used_at)} };
    let badges = current.then(|| view! { <Badge tone=Tone::Accent>"This browser"</Badge> });
    let unavailable = current.then_some("Log out from the account menu.");
    view! {
        <Item symbol=icon("icon-[app-window]") title badges=badges.into_any() detail=detail.into_any()>
            <Form action=EndLogin::PATH>{hidden("login", id)} <Button submit=true label unavailable>"End login"</Button></Form>
        </Item>
    }
    .into_any()
}

fn browser_name(user_agent: &str) -> String {
    // Each also claims to be those that come after it.
    const BROWSERS: &[(&str, &str)] = &[
        ("Edg", "Edge"),
        ("Firefox", "Firefox"),
        ("Chrome", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ];
    const SYSTEMS: &[(&str, &str)] = &[
        ("Android", "Android"),
        ("like Mac OS", "iOS"),
        ("Mac OS", "macOS"),
        ("Windows", "Windows"),
        ("Linux", "Linux"),
    ];
    let find = |known: &[(&str, &'static str)]| {
        known.iter().find(|(mark, _)| user_agent.contains(mark)).map(|found| found.1)
    };
    let browser = find(BROWSERS).unwrap_or("An unknown browser");
    find(SYSTEMS).map_or_else(|| browser.to_owned(), |system| format!("{browser} on {system}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_browser_is_named_for_what_it_is_and_not_what_it_imitates() {
        assert_eq!(
            browser_name("Mozilla/5.0 (Linux; Android 15) Chrome/140 Safari/537 EdgA/140"),
            "Edge on Android"
        );
        assert_eq!(browser_name("curl/8"), "An unknown browser");
    }
}
