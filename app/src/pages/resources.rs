//! CPUs, memory and disk, as the forms for a new sandbox and for its settings ask for them.

use leptos::prelude::*;
use pols_api::{UpdateSandbox, text::size_in_words};

use crate::ui::*;

fn texts(size: &UpdateSandbox) -> [String; 3] {
    let [memory, disk] = [size.memory_bytes, size.disk_bytes].map(|bytes| bytes.map(size_in_words));
    [size.cpus.map(|cpus| cpus.to_string()), memory, disk].map(Option::unwrap_or_default)
}

pub(super) fn fields(present: &UpdateSandbox) -> AnyView {
    let [cpus, memory, disk] = texts(present);
    view! {
        <div class="grid grid-cols-3 gap-4">
            <Field label="CPUs" name="cpus" kind="number" value=cpus />
            <Field label="Memory" name="memory" value=memory placeholder="Such as 6 GiB" />
            <Field label="Disk" name="disk" value=disk placeholder="Such as 30 GiB" />
        </div>
    }
    .into_any()
}

/// Only what was edited, since the text of an amount may be rounded.
#[cfg(feature = "ssr")]
pub(super) fn read(fields: &Fields, shown: &UpdateSandbox) -> pols_control::Result<UpdateSandbox> {
    let [_, memory, disk] = texts(shown);
    let bytes = |name: &str, shown: String| {
        let typed = fields.filled(name).filter(|typed| *typed != shown);
        let unclear = |fix| pols_control::Error::invalid(format!("The {name} is not clear: {fix}."));
        typed.map(|typed| pols_api::text::parse_size(&typed).map_err(unclear)).transpose()
    };
    Ok(UpdateSandbox {
        cpus: fields.optional("cpus", "a whole number")?.filter(|cpus| Some(*cpus) != shown.cpus),
        memory_bytes: bytes("memory", memory)?,
        disk_bytes: bytes("disk", disk)?,
        ..UpdateSandbox::default()
    })
}
