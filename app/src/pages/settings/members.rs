use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Member, Role};

use super::{Settings, role_field};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, ui::*};

#[server(prefix = "/fn", endpoint = "set_role")]
async fn set_role(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control
            .team
            .set_role(&actor, &fields.parse("user", "the id of a person")?, super::read_role(&fields)?)
            .await?;
        Ok(Done::saying("Changed the role."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "remove_member")]
async fn remove_member(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.team.remove_member(&actor, &fields.parse("user", "the id of a person")?).await?;
        Ok(Done::saying("Removed the member."))
    })
    .await
}

pub(super) fn card(org: ReadSignal<Settings>) -> AnyView {
    let state = |member: &Member| {
        format!(
            "{} {} {} {} {}",
            member.user.id, member.user.name, member.email, member.role, member.has_totp
        )
    };
    let unavailable = org.read().only_for(Role::Admin);
    let invite = view! { <Button icon="icon-[user-plus]" opens=super::invitations::DIALOG palette="Invite someone" unavailable>"Invite"</Button> };
    view! { <Card title="Members" action=invite.into_any()><ul>{each(org, |org| &org.members, state, move |member| row(org, member))}</ul></Card> }.into_any()
}

fn row(org: ReadSignal<Settings>, member: &Member) -> AnyView {
    let Member { user, email, role, has_totp, joined_at, can_manage } = member.clone();
    let is_you = user.id == org.read().identity.user.id;
    let unavailable = org.read().only_for(Role::Admin).or((!can_manage).then_some("Only an owner can."));
    let not_removable = is_you.then_some("To go, leave the organization below.").or(unavailable);
    let badges = view! {
        {is_you.then(|| view! { <Badge tone=Tone::Accent>"You"</Badge> })}
        {has_totp.then(|| view! { <Badge icon="icon-[smartphone]">"Two-step"</Badge> })}
    };
    let detail = view! { {email} " · Joined " {relative_time(joined_at)} }.into_any();
    let (id, name) = (user.id.clone(), user.name.clone());
    let (for_role, for_removal) = (hidden("user", &id), hidden("user", &id));
    view! {
        <Item symbol=avatar(&user.name) title=user.name badges=badges.into_any() detail>
            <span class="w-18">{format::capitalized(role.as_str())}</span>
            <ActionDialog id=format!("role-{id}") text="Change role" object=format!("of {name}") title=format!("The role of {name}") action=SetRole::PATH confirm="Save role" unavailable>
                {for_role}
                {role_field(org, role)}
                <p class="text-muted">"Their keys, links and open connections follow the new role at once."</p>
            </ActionDialog>
            <ActionDialog id=format!("remove-{id}") text="Remove" object=name.clone() title=format!("Remove {name}?") action=RemoveMember::PATH confirm="Remove member" danger=true unavailable=not_removable>
                {for_removal}
                <p>"Their keys, links and personal secrets in this organization end at once, and they no longer see it. Their sandboxes stay."</p>
            </ActionDialog>
        </Item>
    }
    .into_any()
}
