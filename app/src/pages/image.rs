//! What pages say while there is no image for sandboxes to start from.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::ImageStatus;

use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "build_image")]
pub async fn build_image(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::BuildImage { name: fields.filled("image"), refresh: fields.is_on("refresh") };
        control.images.build_image(&actor, request).await?;
        Ok(Done::default())
    })
    .await
}

pub(super) fn image_banner(status: Signal<ImageStatus>, operator: bool) -> AnyView {
    let problem = move || match status.get() {
        ImageStatus::Failed { error } => Some(error),
        ImageStatus::Missing => Some("It has not been built yet.".to_owned()),
        _ => None,
    };
    let progress = move || image_progress(&status.read());
    let failure = move || {
        let unavailable = (!operator).then_some("Only the server's operator can build the image.");
        view! {
            <Notice tone=Tone::Bad>
                <p class="font-medium">"Sandboxes cannot start without the image"</p>
                <p class="mt-0.5 whitespace-pre-line">{move || prose(&problem().unwrap_or_default())}</p>
                <Form action=BuildImage::PATH class="mt-2.5">
                    <Button icon="icon-[rotate-cw]" submit=true unavailable>"Build again"</Button>
                </Form>
            </Notice>
        }
        .into_any()
    };
    view! { {progress} {when(move || problem().is_some(), failure)} }.into_any()
}

/// Nothing, unless it is being built.
pub(super) fn image_progress(status: &ImageStatus) -> AnyView {
    let ImageStatus::Building { step, percent, last_line } = status.clone() else { return ().into_any() };
    view! {
        <section class="card grid grid-cols-1 gap-2.5 p-4" aria-label="Image build">
            <div class="flex items-start gap-2.5">
                {icon("icon-[loader-circle] mt-0.5 animate-spin text-base text-accent")}
                <div class="flex-1">
                    <h2 class="font-medium">"Building the sandbox image"</h2>
                    <p class="text-muted">"Sandboxes that need it wait, and start by themselves when it is done."</p>
                </div>
            </div>
            {progress_bar(step, percent, last_line)}
        </section>
    }
    .into_any()
}

pub(super) fn progress_bar(step: String, percent: u8, last_line: String) -> AnyView {
    view! {
        <div>
            <div class="meter" data-tone="accent" role="progressbar" aria-label="Image build" aria-valuenow=percent.to_string()>
                <span style=format!("width:{percent}%")></span>
            </div>
            <p class="mt-2 flex gap-3 text-xs">
                <span class="shrink-0">{step}</span>
                <span class="flex-1 truncate font-mono text-muted">{last_line}</span>
                <span class="font-medium tabular-nums">{format!("{percent}%")}</span>
            </p>
        </div>
    }
    .into_any()
}
