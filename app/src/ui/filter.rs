//! A form whose fields live in the address's query.

use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};
use wasm_bindgen::JsCast;

use super::{Button, icon};
use crate::{browser, paths};

/// A search box if `names` has `search`, and as children the other fields.
#[component]
pub fn FilterForm(
    #[prop(into)] path: String,
    names: &'static [&'static str],
    #[prop(optional)] label: &'static str,
    #[prop(optional)] placeholder: &'static str,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let (navigate, query, action) = (use_navigate(), use_location().search, path.clone());
    let apply = Callback::new(move |()| {
        if browser::find("#filter:invalid").is_some() {
            return;
        }
        let form = browser::find("#filter")
            .and_then(|form| web_sys::FormData::new_with_form(form.unchecked_ref()).ok());
        let typed = |name| form.as_ref().and_then(|form| form.get(name).as_string()).unwrap_or_default();
        let address = names
            .iter()
            .fold(path.clone(), |address, name| paths::with_query(&address, &[(name, &typed(name))]));
        navigate(&address, NavigateOptions { replace: true, scroll: false, ..Default::default() });
    });
    Effect::new(move |hydrated: Option<()>| {
        let query = query.get();
        // The address can also change by a link or by Back.
        for name in names.iter().filter(|_| hydrated.is_some()) {
            if let Some(control) = browser::find(&format!("#filter [name={name}]:not(:focus)")) {
                _ = js_sys::Reflect::set(&control, &"value".into(), &paths::query_value(&query, name).into());
                control.dyn_ref().inspect(|input: &&web_sys::HtmlInputElement| input.set_custom_validity(""));
            }
        }
    });
    let search = move || {
        view! {
            <div class="relative flex min-w-full items-center sm:mr-auto sm:w-72 sm:min-w-0">
                {icon("icon-[search] pointer-events-none absolute left-2.5 text-faint")}
                <input
                    class="peer input pl-8"
                    type="search"
                    name="search"
                    value=paths::query_value(&query.read_untracked(), "search")
                    aria-label=label
                    aria-keyshortcuts="/"
                    placeholder=placeholder
                    autocomplete="off"
                    spellcheck="false"
                />
                <kbd class="needs-script absolute right-2 peer-not-placeholder-shown:hidden peer-focus:hidden max-sm:hidden">"/"</kbd>
            </div>
        }
    };
    view! {
        <form
            id="filter"
            class="flex flex-wrap gap-2 *:max-sm:flex-auto"
            role="search"
            action=action
            on:input=move |_| apply.run(())
            on:submit=move |event| {
                event.prevent_default();
                apply.run(());
            }
        >
            {names.contains(&"search").then(search)}
            {children.map(|fields| fields())}
            <div class="hidden noscript:block"><Button submit=true>"Apply"</Button></div>
        </form>
    }
}
