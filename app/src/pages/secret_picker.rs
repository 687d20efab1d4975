//! Choosing vault entries for a new sandbox or a fork.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ui::*;

const PREFIX: &str = "secret-";
/// The field for the names of those that are not listed.
const OTHERS: &str = "other_secrets";
const LISTED_ENTRIES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Attachable {
    id: String,
    name: String,
    kind: String,
}

/// The first entries that `actor` may use, but for those named in `present`.
#[cfg(feature = "ssr")]
pub(super) async fn attachable(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    present: &[String],
) -> pols_control::Result<Vec<Attachable>> {
    let usable = control
        .vault
        .list_secrets(actor)
        .await?
        .into_iter()
        .filter(|entry| entry.can_use && !present.contains(&entry.name));
    let attachable = |entry: pols_api::VaultEntry| {
        let whose =
            if entry.access == pols_api::SecretAccess::Personal { "yours" } else { "the organization's" };
        Attachable { id: entry.id.to_string(), name: entry.name, kind: format!("{}, {whose}", entry.kind) }
    };
    Ok(usable.take(LISTED_ENTRIES).map(attachable).collect())
}

#[cfg(feature = "ssr")]
pub(super) fn chosen(fields: &Fields) -> Vec<String> {
    let typed = fields.text(OTHERS).split([',', ' ']).filter(|name| !name.is_empty());
    fields.ticked(PREFIX).chain(typed).map(str::to_owned).collect()
}

pub(super) fn field<D: Send + Sync + 'static>(
    legend: &'static str,
    data: ReadSignal<D>,
    entries: fn(&D) -> &[Attachable],
) -> AnyView {
    let item = |entry: &Attachable| {
        check_item(format!("{PREFIX}{}", entry.id), entry.name.clone(), entry.kind.clone(), false)
    };
    let others = || {
        let hint = "Not all of the vault is listed. Give names, with commas between them.";
        view! { <Field label="Other secrets" name=OTHERS hint mono=true /> }.into_any()
    };
    view! {
        <fieldset class="field">
            <legend>{legend}</legend>
            <div class="-mx-1 max-h-44 overflow-y-auto px-1">{each(data, entries, |entry| entry.id.clone(), item)}</div>
            <p hidden=move || !entries(&data.read()).is_empty()>"The vault has none that you could add."</p>
        </fieldset>
        {when(move || entries(&data.read()).len() == LISTED_ENTRIES, others)}
    }
    .into_any()
}
