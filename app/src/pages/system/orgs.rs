use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::OrgOverview;

use super::System;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, pages::quota, ui::*};

#[server(prefix = "/fn", endpoint = "create_org")]
async fn create_org(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let org = control.team.create_org(&actor, fields.text("name")).await?;
        Ok(Done::saying(format!("Created {}. Switch to it from the account menu.", org.name)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_quota")]
async fn set_quota(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let gib = |name| {
            fields
                .optional::<u32>(name, "a whole number of GiB")
                .map(|gib| gib.map(|gib| u64::from(gib) << 30))
        };
        let quota = pols_api::Quota {
            running_sandboxes: fields.optional::<u32>("count", "a whole number")?.map(u64::from),
            memory_bytes: gib("memory")?,
            disk_bytes: gib("disk")?,
            monthly_budget_micros: fields
                .optional("budget", "an amount such as 250 or 19.50")?
                .map(|Micros(micros)| micros),
        };
        control
            .quotas
            .set_quota(
                &actor,
                &fields.parse("org", "the id of an organization")?,
                quota,
                fields.seen()?.as_ref(),
            )
            .await?;
        Ok(Done::saying("Saved the quota."))
    })
    .await
}

/// An amount of money as a person types it.
struct Micros(u64);

impl std::str::FromStr for Micros {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let micros = format!("{whole}{fraction:0<6}").parse().ok();
        micros.filter(|_| fraction.len() <= 6 && !whole.is_empty()).map(Self).ok_or(())
    }
}

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = format!("{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

pub(super) fn card(data: ReadSignal<System>) -> AnyView {
    let create = view! {
        <ActionDialog id="new-org" text="New organization" title="New organization" action=CreateOrg::PATH confirm="Create organization">
            <Field label="Name" name="name" hint="You are its first owner, and can leave once you have invited another." required=true autofocus=true />
        </ActionDialog>
    };
    let state = |org: &OrgOverview| format!("{} {} {:?}", org.org.id, org.org.name, org.usage.quota);
    let rows = each(
        data,
        |data| &data.orgs,
        state,
        move |first| {
            let name = format::org_name(&first.org, data.read().orgs.iter().map(|other| &other.org));
            row(
                follow(data, first, |data, first| data.orgs.iter().find(|org| org.org.id == first.org.id)),
                name,
            )
        },
    );
    view! { <Card title="Organizations" about="Each has its own people, sandboxes, vault and quota." action=create.into_any()><ul>{rows}</ul></Card> }.into_any()
}

/// As the form has them.
fn quota_texts(org: &OrgOverview) -> [String; 4] {
    let quota = org.usage.quota;
    let gib = |bytes: u64| bytes.div_ceil(1 << 30).to_string();
    let budget = quota.monthly_budget_micros.map(|micros| Micros(micros).to_string());
    [
        quota.running_sandboxes.map(|count| count.to_string()),
        quota.memory_bytes.map(gib),
        quota.disk_bytes.map(gib),
        budget,
    ]
    .map(Option::unwrap_or_default)
}

fn row(overview: Memo<OrgOverview>, name: String) -> AnyView {
    let first = overview.get_untracked();
    let [count, memory, disk, budget] = quota_texts(&first);
    let id = first.org.id;
    let about = format!(
        "Leave a field empty for no limit. The budget is in {}. What already runs goes on, unless the budget is spent.",
        first.usage.currency
    );
    let (dialog, object, title) =
        (format!("quota-{id}"), format!("of {name}"), format!("The quota of {name}"));
    let members = move || {
        overview.with(|now| {
            format!("{} · {}", format::count(now.members as usize, "member", "members"), now.org.id)
        })
    };
    view! {
        <Item symbol=icon("icon-[building-2]") title=name detail=members.into_any()>
            <ActionDialog id=dialog text="Set quota" object title action=SetQuota::PATH confirm="Save quota">
                {hidden("org", id)}
                {seen(&first.usage.quota)}
                <p class="text-muted">{about}</p>
                <div class="grid grid-cols-2 gap-4">
                    <Field label="Running sandboxes" name="count" kind="number" value=count />
                    <Field label="Monthly budget" name="budget" value=budget />
                    <Field label="Memory in GiB" name="memory" kind="number" value=memory />
                    <Field label="Disk in GiB" name="disk" kind="number" value=disk />
                </div>
            </ActionDialog>
        </Item>
        <li class="px-4 pb-3.5 sm:pl-14">{move || quota::meters(&overview.read().usage, true)}</li>
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_reads_back_as_it_was_typed() {
        for text in ["0", "250", "19.5", "0.000001"] {
            assert_eq!(text.parse::<Micros>().unwrap().to_string(), text);
        }
        assert_eq!("19.50".parse::<Micros>().unwrap().0, 19_500_000);
        for text in [".", "-1", "1,5", "1.0000001", "1e3", "99999999999999999999"] {
            assert!(text.parse::<Micros>().is_err(), "{text}");
        }
    }
}
