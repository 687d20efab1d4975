use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::AccountOverview;

use super::System;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, ui::*};

#[server(prefix = "/fn", endpoint = "issue_reset_link")]
async fn issue_reset_link(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        Ok(Done::with_value(
            control.accounts.issue_reset_link(&actor, &fields.parse("user", "the id of a person")?).await?,
        ))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_any_account")]
async fn delete_any_account(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.accounts.delete_any_account(&actor, &fields.parse("user", "the id of a person")?).await?;
        Ok(Done::saying("Deleted the account."))
    })
    .await
}

pub(super) fn card(data: ReadSignal<System>) -> AnyView {
    let state = |account: &AccountOverview| {
        format!(
            "{} {} {} {} {}",
            account.user.id, account.user.name, account.email, account.has_totp, account.orgs
        )
    };
    view! {
        <Card title="Accounts" about="A reset link lets back in someone who has lost their password or their authenticator.">
            <ul>{each(data, |data| &data.accounts, state, row)}</ul>
        </Card>
    }
    .into_any()
}

fn row(account: &AccountOverview) -> AnyView {
    let AccountOverview { user, email, operator, has_totp, orgs } = account.clone();
    let (id, name, dialog) = (user.id.to_string(), user.name.clone(), format!("reset-{}", user.id));
    let link = RwSignal::new(dialog_value(&dialog));
    let made = Callback::new(move |done: Done| link.set(done.value));
    let badges = view! {
        {operator.then(|| view! { <Badge tone=Tone::Accent>"Operator"</Badge> })}
        {has_totp.then(|| view! { <Badge icon="icon-[smartphone]">"Two-step"</Badge> })}
    };
    let detail =
        format!("{email} · {}", format::count(orgs as usize, "organization", "organizations")).into_any();
    let (no_reset, no_delete) =
        operator.then_some(("Change yours on the Account page.", "The server needs its operator.")).unzip();
    let field = hidden("user", &id);
    view! {
        <Item symbol=avatar(&user.name) title=user.name badges=badges.into_any() detail>
            <ActionDialog id=dialog text="Reset link" object=format!("for {name}") title=format!("Make a reset link for {name}?") action=IssueResetLink::PATH confirm="Make link" unavailable=no_reset on_done=made>
                {field}
                <p>"Whoever opens it sets a new password for this account and turns its two-step login off. Be sure of who is asking."</p>
            </ActionDialog>
            <DeleteButton
                id=format!("delete-{id}")
                object=format!("the account of {name}")
                action=DeleteAnyAccount::PATH
                field=("user", id)
                confirm="Delete account"
                effect="They leave every organization, and their logins, keys, links and personal secrets end. Their sandboxes stay. This cannot be undone."
                unavailable=no_delete
            />
        </Item>
        <li hidden=move || link.read().is_none()>{shown_once(link, "Pass this link on. It works once, for a day, and is not shown again.", "Reset link")}</li>
    }
    .into_any()
}
