use leptos::{prelude::*, server_fn::codec::Json};
use leptos_router::hooks::use_location;
use pols_api::{Change, Event, Page};

use crate::{error::Error, load::load, timeline::timeline, ui::PageHeader};

/// The events, and whether the visitor may redact them.
#[server(prefix = "/fn", endpoint = "activity_page", input = Json)]
async fn activity_page(#[server(default)] query: String) -> Result<(Page<Event>, bool), Error> {
    crate::server::run(|control, actor| async move {
        Ok((
            control.timeline.list_events(&actor, crate::timeline::asked(None, &query)?).await?,
            actor.may_redact(),
        ))
    })
    .await
}

#[component]
pub fn ActivityPage() -> impl IntoView {
    let query = use_location().search;
    let events = load(
        move || activity_page(query.get()),
        |change| *change == Change::Events,
        |data| {
            timeline(
                data,
                |(events, _)| events,
                None,
                |(_, may_redact)| *may_redact,
                crate::timeline::StepActions::All,
            )
        },
    );
    view! {
        <div class="page">
            <PageHeader title="Activity" about="Who did what in this organization, newest first." />
            {events}
        </div>
    }
}
