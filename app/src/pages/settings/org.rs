use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::Role;

use super::Settings;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, ui::*};

/// None for a field that was left blank.
#[cfg(feature = "ssr")]
pub(in crate::pages) fn read_policy(
    fields: &Fields,
    name: &str,
) -> pols_control::Result<Option<pols_api::EgressPolicy>> {
    let policy = fields.filled(name).map(|text| text.parse()).transpose();
    policy.map_err(|fault| pols_control::Error::invalid(format!("{fault}.")))
}

#[server(prefix = "/fn", endpoint = "set_org_egress")]
async fn set_org_egress(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let (default, ceiling) = (read_policy(&fields, "default")?, read_policy(&fields, "ceiling")?);
        let egress = pols_api::OrgEgress { default, ceiling };
        control.egress.set_org_egress(&actor, egress.clone(), fields.seen()?.as_ref()).await?;
        Ok(Done::saved(&egress))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "rename_org")]
async fn rename_org(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.team.rename_org(&actor, fields.text("name")).await?;
        Ok(Done::saying("Renamed the organization."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "leave_org")]
async fn leave_org(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, _| async move {
        control.team.leave_org(&actor).await?;
        Ok(Done::leaving_for(crate::paths::SANDBOXES))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_org")]
async fn delete_org(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.team.delete_org(&actor, fields.text("name")).await?;
        Ok(Done::leaving_for(crate::paths::SANDBOXES))
    })
    .await
}

pub(super) fn network(org: ReadSignal<Settings>) -> AnyView {
    let unavailable = org.read().only_for(Role::Admin);
    let fields = move |egress: pols_api::OrgEgress| {
        let [default, ceiling] = [egress.default, egress.ceiling]
            .map(|policy| policy.map(|policy| policy.to_string()).unwrap_or_default());
        view! {
            <fieldset class="grid gap-4 border-t p-4 sm:grid-cols-2 *:[.notice]:col-span-full" disabled=unavailable.is_some()>
                <Field label="Default" name="default" value=default placeholder="The server's" hint="For a new sandbox that names no policy. The server's is open unless its operator changed that." mono=true />
                <Field label="Ceiling" name="ceiling" value=ceiling placeholder="No ceiling" hint="No sandbox reaches more. It binds running ones at once." mono=true />
                <FormError />
            </fieldset>
        }
        .into_any()
    };
    let footer = view! {
        <div class="row justify-end rounded-b-lg bg-subtle">
            <Button kind=Kind::Primary submit=true label="Save the network policy" unavailable>"Save"</Button>
        </div>
    };
    view! {
        <Card title="Network" about="What sandboxes may reach: open, none, or a list such as @packages, *.example.com.">
            {settings_form((SetOrgEgress::PATH, "org-egress"), move || org.read().egress.clone(), fields, footer.into_any(), None)}
        </Card>
    }
    .into_any()
}

pub(super) fn card(org: ReadSignal<Settings>) -> AnyView {
    let name = org.read().identity.org.name.clone();
    let unavailable = org.read().only_for(Role::Owner);
    let last_owner = Signal::derive(move || {
        let Settings { identity, members, .. } = &*org.read();
        let another =
            members.iter().any(|member| member.role == Role::Owner && member.user.id != identity.user.id);
        (!another).then_some("Make someone else an owner first.")
    });
    let (leave, delete, value) = (format!("Leave {name}?"), format!("Delete {name}?"), name.clone());
    view! {
        <Card title="Organization">
            <ul>
                <Item symbol=icon("icon-[building-2]") title=name detail="Its members and those who are invited see this name.".into_any()>
                    <ActionDialog id="rename-org" text="Rename" title="Rename the organization" action=RenameOrg::PATH confirm="Save name" unavailable>
                        <Field label="Name" name="name" value required=true />
                    </ActionDialog>
                </Item>
                <Item symbol=icon("icon-[log-out]") title="Leave it" detail="Your sandboxes stay with it.".into_any()>
                    <ActionDialog id="leave-org" text="Leave" title=leave action=LeaveOrg::PATH confirm="Leave organization" danger=true unavailable=last_owner>
                        <p>"Your keys, links and personal secrets in it end. You need a new invitation to come back."</p>
                    </ActionDialog>
                </Item>
                <Item symbol=icon("icon-[trash-2]") title="Delete it" detail="Its sandboxes, templates and volumes must be deleted first.".into_any()>
                    <ActionDialog id="delete-org" text="Delete" title=delete action=DeleteOrg::PATH confirm="Delete organization" danger=true unavailable>
                        <p>"Every member loses it, and its vault is erased. This cannot be undone."</p>
                        <Field label="Type its name to confirm" name="name" required=true />
                    </ActionDialog>
                </Item>
            </ul>
        </Card>
    }
    .into_any()
}
