//! Many desktops at once. A thumbnail never starts a desktop or keeps a sandbox awake.

use leptos::{html, prelude::*};
use pols_api::{SandboxId, Status};

use super::{Listing, Row, each_row, now};
use crate::{boot::use_now, paths, ui::*};

const REFRESH_SECONDS: u32 = 2;

pub(super) fn wall(data: ReadSignal<Listing>) -> AnyView {
    let tiles = each_row(data, tile);
    view! { <ul class="grid grid-cols-[repeat(auto-fill,minmax(min(19rem,100%),1fr))] gap-3" aria-label="Desktops">{tiles}</ul> }
        .into_any()
}

fn tile(row: Memo<Row>) -> AnyView {
    let sandbox = row.read_untracked().lifecycle.clone();
    let status = Memo::new(move |_| row.read().lifecycle.status);
    let (work, (step, _)) = (Memo::new(move |_| row.read().work.clone()), now::follow_work(row));
    let has_desktop = move || status.get() == Status::Running && row.read().desktop_running;
    let address =
        if sandbox.status == Status::Deleted { sandbox.id.to_string() } else { sandbox.name.clone() };
    let href = paths::sandbox(&address);
    let (id, name) = (sandbox.id, sandbox.name.clone());
    let watchers = move || {
        let names = row.read().access.watchers.clone();
        (!names.is_empty()).then(|| {
            view! {
                <span class="flex items-center gap-1 text-xs text-muted" title=names.join(", ")>
                    {icon("icon-[eye]")} {names.len()} <span class="sr-only">"watching"</span>
                </span>
            }
        })
    };
    let placeholder = move || match status.get() {
        Status::Running => "The desktop has not been started",
        Status::Paused => "Paused, with its programs kept",
        _ => "Not running",
    };
    view! {
        <li class="card relative overflow-hidden outline-accent hover:border-line-strong has-focus-visible:outline-2">
            <div class="relative grid aspect-video place-items-center bg-screen text-xs text-white/65">
                {move || (!has_desktop()).then(placeholder)}
                {when(has_desktop, move || thumbnail(&id, &name))}
            </div>
            <div class="flex h-9 items-end gap-2.5 border-t px-3">
                <a class="mr-auto truncate font-medium outline-none after:absolute after:inset-0" href=href>{sandbox.name}</a>
                {watchers}
                {move || now::badge(status.get(), &work.read())}
            </div>
            <div class="px-3 pb-2.5 [&_a]:relative">{move || now::lines(&address, status.get(), &work.read(), step.read().as_ref())}</div>
        </li>
    }
    .into_any()
}

fn thumbnail(sandbox: &SandboxId, name: &str) -> AnyView {
    let (image, now) = (NodeRef::<html::Img>::new(), use_now());
    let address = format!("/thumbnails/{sandbox}");
    let first = address.clone();
    // The browser shows the old picture until the new one has come, and asks for one at a time.
    Effect::new(move |seconds: Option<u32>| {
        let (at, seconds) = (now.get(), seconds.unwrap_or(0) + 1);
        match image
            .get_untracked()
            .filter(|image| seconds >= REFRESH_SECONDS && image.complete() && is_in_sight(image))
        {
            Some(image) => {
                image.set_src(&format!("{address}?at={}", at.millis()));
                0
            }
            None => seconds,
        }
    });
    // There is none during a private entry. The first may have come before this page could listen.
    let is_missing = RwSignal::new(false);
    let look = move || {
        is_missing
            .set(image.get_untracked().is_some_and(|image| image.complete() && image.natural_width() == 0))
    };
    Effect::new(look);
    view! {
        {move || is_missing.get().then_some("The desktop is hidden for now")}
        <img
            class="absolute inset-0 size-full object-contain text-transparent data-missing:invisible"
            loading="lazy"
            src=first
            alt=format!("The desktop of {name}")
            data-missing=move || is_missing.get()
            on:load=move |_| look()
            on:error=move |_| look()
            node_ref=image
        />
    }
    .into_any()
}

fn is_in_sight(element: &web_sys::Element) -> bool {
    let (place, height) =
        (element.get_bounding_client_rect(), window().inner_height().ok().and_then(|h| h.as_f64()));
    !document().hidden() && place.bottom() > 0.0 && height.is_none_or(|height| place.top() < height)
}
