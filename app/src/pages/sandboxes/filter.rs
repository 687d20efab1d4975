//! Search, filter, order, view and page, all of which live in the address.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use pols_api::Status;
use serde::{Deserialize, Serialize};

use crate::{format, paths, ui::*};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    search: String,
    status: String,
    #[serde(default)]
    label: String,
    order: String,
    #[serde(default)]
    pub(super) view: String,
    pub(super) cursor: String,
}

impl Filter {
    fn read(value: impl Fn(&str) -> Option<String>) -> Self {
        let [search, status, label, order, view, cursor] =
            ["search", "status", "label", "order", "view", "cursor"]
                .map(|name| value(name).unwrap_or_default());
        Self { search, status, label, order, view, cursor }
    }

    pub(super) fn from_address() -> Memo<Self> {
        let query = use_location().search;
        Memo::new(move |_| Self::read(|name| Some(paths::query_value(&query.read(), name))))
    }

    fn fields(&self) -> [(&'static str, &str); 5] {
        [
            ("search", &self.search),
            ("status", &self.status),
            ("label", &self.label),
            ("order", &self.order),
            ("view", &self.view),
        ]
    }

    pub(super) fn hides_nothing(&self) -> bool {
        self.search.is_empty() && self.status.is_empty() && self.label.is_empty() && self.cursor.is_empty()
    }

    #[cfg(feature = "ssr")]
    pub(super) fn is_only_a_search(&self) -> bool {
        !self.search.trim().is_empty() && self.status.is_empty() && self.cursor.is_empty()
    }

    #[cfg(feature = "ssr")]
    pub(super) fn of_work(&self) -> Option<pols_api::WorkFilter> {
        match self.status.as_str() {
            "needs_you" => Some(pols_api::WorkFilter::NeedsYou),
            "agent" => Some(pols_api::WorkFilter::HasAgent),
            _ => None,
        }
    }

    pub(super) fn address(&self, cursor: &str) -> String {
        paths::with_query(&paths::with_query(paths::SANDBOXES, &self.fields()), &[("cursor", cursor)])
    }
}

/// A word that is not known filters nothing, which is also what the form then shows.
#[cfg(feature = "ssr")]
impl TryFrom<Filter> for pols_api::SandboxQuery {
    type Error = pols_control::Error;

    fn try_from(Filter { search, status, label, order, cursor, .. }: Filter) -> pols_control::Result<Self> {
        let (status, order, label) = (status.parse().ok(), order.parse().ok(), read_selector(&label)?);
        Ok(Self { search: Some(search), status, label, order, cursor: Some(cursor), ..Self::default() })
    }
}

pub(super) fn form(filter: Memo<Filter>) -> AnyView {
    let Filter { status, order, view: layout, .. } = filter.get_untracked();
    let mut states = options(&[("", "All states"), ("needs_you", "Needs you"), ("agent", "Has an agent")]);
    let settled = Status::ALL.iter().filter(|status| status.is_settled());
    states.extend(settled.map(|status| (status.to_string(), format::capitalized(status.as_str()))));
    let orders = options(&[("", "Newest first"), ("oldest", "Oldest first"), ("name", "By name")]);
    view! {
        <FilterForm path=paths::SANDBOXES names=&["search", "status", "label", "order", "view"] label="Search sandboxes" placeholder="Search names, tasks, commands">
            {label_filter()}
            <Select label="Filter by state" name="status" options=states value=status hide_label=true />
            <Select label="Order" name="order" options=orders value=order hide_label=true />
            <Select label="View" name="view" options=options(&[("", "Table"), ("wall", "Wall")]) value=layout hide_label=true />
        </FilterForm>
    }
    .into_any()
}
