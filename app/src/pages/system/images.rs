//! The images that sandboxes start from.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Image, ImageStatus};

use super::System;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    error::Error,
    format,
    pages::image::{BuildImage, progress_bar},
    ui::*,
};

#[server(prefix = "/fn", endpoint = "choose_image")]
async fn choose_image(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.images.choose_default_image(&actor, fields.text("image")).await?;
        Ok(Done::saying(format!("New sandboxes start from {}.", fields.text("image"))))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "remove_image")]
async fn remove_image(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.images.remove_image(&actor, fields.text("image")).await?;
        Ok(Done::saying("Deleted the image."))
    })
    .await
}

pub(super) fn card(data: ReadSignal<System>) -> AnyView {
    let old = || {
        view! {
            <Notice tone=Tone::Warn>
                "The default image is old and has probably missed security updates. Refresh it, and new sandboxes get them."
            </Notice>
        }
        .into_any()
    };
    let rows = each(
        data,
        |data| &data.images,
        |image| image.name.clone(),
        move |first| {
            row(follow(data, first, |data, first| data.images.iter().find(|image| image.name == first.name)))
        },
    );
    view! {
        {when(move || data.read().images.iter().any(|image| image.default && image.old), old)}
        <Card title="Images" about="A refresh builds an image again with today's updates. Existing disks keep the one they were made on.">
            <ul>{rows}</ul>
            <p class="row block rounded-b-lg bg-subtle py-3 text-muted">
                {prose("To add your own, run `pols-server image import` on the host.")}
            </p>
        </Card>
    }
    .into_any()
}

/// The build that is under way or has failed, whether it is the first or a refresh.
fn job(image: &Image) -> &ImageStatus {
    image.refresh.as_ref().unwrap_or(&image.status)
}

fn row(image: Memo<Image>) -> AnyView {
    let Image { name, recipe, .. } = image.get_untracked();
    let untested = recipe.as_ref().is_some_and(|recipe| !recipe.tested);
    let title = match &recipe {
        Some(recipe) => recipe.title.clone(),
        None if name.starts_with("sha256:") => "Replaced image".to_owned(),
        None => name.clone(),
    };
    let actions = actions(image, &name, recipe.is_some());
    let badges = move || {
        let Image { default, old, .. } = *image.read();
        view! {
            {default.then(|| view! { <Badge tone=Tone::Accent>"Default"</Badge> })}
            {old.then(|| view! { <Badge tone=Tone::Warn icon="icon-[triangle-alert]">"Old"</Badge> })}
            {untested.then(|| view! { <Badge>"Not tested"</Badge> })}
        }
    };
    let facts = move || {
        let Image { built_at, size_bytes, used_by, .. } = *image.read();
        let Some(built_at) = built_at else { return "Not built".into_any() };
        let rest = format!(
            " · {} · Used by {}",
            format::bytes(size_bytes),
            format::count(used_by as usize, "disk", "disks")
        );
        view! { "Built " {relative_time(built_at)} {rest} }.into_any()
    };
    let progress = move || match job(&image.read()).clone() {
        ImageStatus::Building { step, percent, last_line } => progress_bar(step, percent, last_line),
        ImageStatus::Failed { error } => {
            view! { <Notice tone=Tone::Bad><p class="whitespace-pre-line">{prose(&error)}</p></Notice> }
                .into_any()
        }
        _ => ().into_any(),
    };
    view! {
        <li class="row py-3">
            <div class="min-w-0 flex-1 basis-72">
                <div class="flex flex-wrap items-center gap-x-2"><h3 class="leading-6 font-medium wrap-anywhere">{title}</h3> {badges}</div>
                <p class="mt-0.5 text-xs text-muted">
                    <code class="inline-block max-w-40 truncate align-bottom">{name}</code> " · " {facts}
                </p>
            </div>
            {actions}
            <div class="w-full empty:hidden">{progress}</div>
        </li>
    }
    .into_any()
}

fn actions(image: Memo<Image>, name: &str, has_recipe: bool) -> AnyView {
    let built = move || image.read().built_at.is_some();
    let building = Signal::derive(move || {
        matches!(job(&image.read()), ImageStatus::Building { .. }).then_some("It is being built.")
    });
    let is_default = Signal::derive(move || image.read().default.then_some("It is the default."));
    let needed = Signal::derive(move || {
        let unbuilt = (!built()).then_some("It has not been built.");
        is_default
            .get()
            .or(unbuilt)
            .or((image.read().used_by > 0).then_some("Disks or templates rest on it."))
    });
    let field = || hidden("image", name);
    let (for_build, for_choice) = (field(), field());
    let build = has_recipe.then(|| {
        view! {
            <Form action=BuildImage::PATH>
                {for_build}
                <input type="hidden" name="refresh" value=move || built().to_string() />
                <Button submit=true unavailable=building>{move || if built() { "Refresh" } else { "Build" }}</Button>
            </Form>
        }
    });
    view! {
        <div class="flex gap-2">
            {build}
            <Form action=ChooseImage::PATH>{for_choice} <Button submit=true unavailable=is_default>"Make default"</Button></Form>
            <DeleteButton
                id=format!("delete-{name}")
                object=name
                action=RemoveImage::PATH
                field=("image", name.to_owned())
                confirm="Delete image"
                effect="To use it again, it must be built or imported again."
                unavailable=needed
            />
        </div>
    }
    .into_any()
}
