//! Dialogs and menus are the browser's own, so they open before the WASM has loaded, or without it.

use leptos::{ev, prelude::*};
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};
use wasm_bindgen::JsCast;

use super::{Button, Done, Form, FormError, Kind, has_flash};
use crate::{browser, paths};

/// Open it with `<Button opens=id>`.
#[component]
pub fn Dialog(
    #[prop(into)] id: String,
    #[prop(into)] title: Signal<String>,
    /// Whether the page arrives with it open.
    #[prop(optional)]
    open: bool,
    children: Children,
) -> impl IntoView {
    let (title_id, closes) = (format!("{id}-title"), id.clone());
    let (labelled_by, own_forms) = (title_id.clone(), format!("[id='{id}'] form"));
    let clear_error = super::form::error_clearer();
    // What was cancelled, such as a password, must not be there the next time.
    let forget = move |_: ev::Event| {
        browser::find_all(&own_forms)
            .iter()
            .for_each(|form| form.unchecked_ref::<web_sys::HtmlFormElement>().reset());
        clear_error();
    };
    view! {
        <dialog id=id class="dialog" aria-labelledby=labelled_by closedby="closerequest" open=open on:close=forget>
            <h2 id=title_id>{move || title.get()}</h2>
            {children()}
            <div class="absolute top-3.5 right-3.5">
                <Button kind=Kind::Quiet icon="icon-[x]" label="Close" closes />
            </div>
        </dialog>
    }
}

/// A dialog that is one form. It closes when the form succeeds.
#[component]
pub fn FormDialog(
    #[prop(into)] id: String,
    #[prop(into)] title: Signal<String>,
    action: &'static str,
    /// The text of the button that submits.
    confirm: &'static str,
    #[prop(default = Kind::Primary)] kind: Kind,
    #[prop(optional)] on_done: Option<Callback<Done>>,
    /// Whether the page arrives with it open.
    #[prop(optional)]
    open: bool,
    children: Children,
) -> impl IntoView {
    let (name, closes, dialog) = (format!("{id}-form"), id.clone(), id.clone());
    let on_done = Callback::new(move |done| {
        browser::close_dialog(&dialog);
        if let Some(on_done) = on_done {
            on_done.try_run(done);
        }
    });
    view! {
        <Dialog id title open=open || has_flash(&name).is_some_and(|result| result.is_err())>
            <Form action name on_done>
                <div class="dialog-body">{children()}</div>
                <div class="dialog-actions">
                    <FormError />
                    <Button closes>"Cancel"</Button>
                    <Button kind submit=true>{confirm}</Button>
                </div>
            </Form>
        </Dialog>
    }
}

/// A button and the [`FormDialog`] that it opens.
#[component]
pub fn ActionDialog(
    #[prop(into)] id: String,
    /// The text of the button.
    text: &'static str,
    /// Completes the button's accessible name, where a page has several with the same text.
    #[prop(optional, into)]
    object: Option<String>,
    #[prop(into)] title: String,
    action: &'static str,
    confirm: &'static str,
    #[prop(optional)] danger: bool,
    #[prop(optional, into)] unavailable: MaybeProp<&'static str>,
    #[prop(default = Callback::new(|_| ()))] on_done: Callback<Done>,
    children: Children,
) -> impl IntoView {
    let (opens, kind) = (id.clone(), if danger { Kind::Danger } else { Kind::Primary });
    let label = object.map_or_else(|| text.to_owned(), |object| format!("{text} {object}"));
    view! {
        <Button opens label unavailable>{text}</Button>
        <FormDialog id title action confirm kind on_done>{children()}</FormDialog>
    }
}

/// A button that asks before it destroys something.
#[component]
pub fn DeleteButton(
    #[prop(into)] id: String,
    /// What is destroyed, by name.
    #[prop(into)]
    object: String,
    action: &'static str,
    field: (&'static str, String),
    confirm: &'static str,
    effect: &'static str,
    #[prop(into)] unavailable: MaybeProp<&'static str>,
) -> impl IntoView {
    let (opens, label) = (id.clone(), format!("Delete {object}"));
    view! {
        <Button kind=Kind::Quiet icon="icon-[trash-2]" label opens unavailable />
        <FormDialog id title=format!("Delete {object}?") action confirm kind=Kind::Danger>
            {super::hidden(field.0, field.1)}
            <p>{effect}</p>
        </FormDialog>
    }
}

/// For a dialog that an address opens with `?{name}=VALUE`. Gives that value, until the dialog is closed.
pub fn asked_by_address(dialog: &'static str, name: &'static str) -> RwSignal<String> {
    let (location, navigate) = (use_location(), use_navigate());
    let asked = move || paths::query_value(&location.search.read(), name);
    let value = RwSignal::new(untrack(asked));
    Effect::new(move || {
        if !asked().is_empty() {
            value.set(asked());
            navigate(
                &location.pathname.get_untracked(),
                NavigateOptions { replace: true, ..Default::default() },
            );
            request_animation_frame(move || browser::open_as_modal(dialog));
        }
    });
    value
}

/// The value that the [`FormDialog`] of this id got, if the browser posted it just before this page.
pub fn dialog_value(id: &str) -> Option<String> {
    has_flash(&format!("{id}-form"))?.ok()?.value
}

/// A button that opens a list of actions.
#[component]
pub fn Menu(
    #[prop(into)] id: String,
    #[prop(into)] label: String,
    #[prop(default = "btn btn-quiet")] class: &'static str,
    /// What the button shows; three dots by default.
    #[prop(optional)]
    face: Option<AnyView>,
    children: Children,
) -> impl IntoView {
    let (target, name, icon_only) = (id.clone(), label.clone(), face.is_none());
    let close_after_choice = |event: ev::MouseEvent| {
        if browser::closest(&event_target(&event), ".menu-item:not([aria-disabled])").is_some() {
            browser::close_menus();
        }
    };
    view! {
        <button type="button" class=class data-icon-only=icon_only aria-label=name popovertarget=target>
            {face.unwrap_or_else(|| super::icon("icon-[ellipsis]"))}
        </button>
        <div id=id popover="auto" class="menu" role="group" aria-label=label on:click=close_after_choice>
            {children()}
        </div>
    }
}

/// Does what `commandfor` asks in browsers that do not yet know it.
pub fn support_dialog_commands() {
    Effect::new(|| {
        window_event_listener(ev::click, |event| {
            let target = event.target().and_then(|target| target.dyn_into().ok());
            let Some(button) = target.and_then(|target| browser::closest(&target, "[command]")) else {
                return;
            };
            if js_sys::Reflect::has(&button, &"commandForElement".into()) == Ok(false) {
                let dialog = button.get_attribute("commandfor").unwrap_or_default();
                match button.get_attribute("command").as_deref() {
                    Some("close") => browser::close_dialog(&dialog),
                    _ => browser::open_dialog(&dialog),
                }
            }
        });
    });
}
