//! The list of a sandbox's checkpoints.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Checkpoint, CheckpointKind, PREVIOUS};

use super::{Shown, asked};
use crate::{error::Error, format, paths, ui::*};

#[server(prefix = "/fn", endpoint = "create_checkpoint")]
async fn create_checkpoint(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::CreateCheckpoint { name: fields.filled("name") };
        let checkpoint =
            control.checkpoints.create_checkpoint(&actor, fields.text("sandbox"), request).await?;
        Ok(Done::saying(format!("Took the checkpoint {}.", checkpoint.name_or_id())))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_checkpoint")]
async fn delete_checkpoint(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control
            .checkpoints
            .delete_checkpoint(&actor, fields.text("sandbox"), fields.text("checkpoint"))
            .await?;
        Ok(asked::done(&fields, "Deleted the checkpoint.".to_owned()))
    })
    .await
}

/// Its name, or why it was taken.
pub fn title(checkpoint: &Checkpoint) -> String {
    pols_api::text::shortened(
        &super::file::visible(&checkpoint.name.clone().unwrap_or_else(|| checkpoint.summary())),
        90,
    )
}

/// For a dialog that acts on it.
pub fn described(checkpoint: &Checkpoint) -> AnyView {
    view! {
        <p class="rounded-md border bg-subtle px-3 py-2 wrap-anywhere">
            <span class="block font-medium">{title(checkpoint)}</span>
            <span class="text-xs text-muted"><span class="font-mono">{checkpoint.id.to_string()}</span> " · " {relative_time(checkpoint.created_at)}</span>
            {hidden("checkpoint", &checkpoint.id)}
        </p>
    }
    .into_any()
}

pub(super) fn take_button(shown: Shown) -> AnyView {
    view! {
        <ActionDialog id="new-checkpoint" text="Take a checkpoint" title="Take a checkpoint" action=CreateCheckpoint::PATH confirm="Take checkpoint" unavailable=shown.unavailable>
            {shown.target.read_value().fields()}
            <p class="text-muted">"It keeps the disk as it is now, until you delete it. It holds no memory and no volume."</p>
            <Field label="Name" name="name" hint="Optional. Letters, digits, dots, dashes and underscores." mono=true autofocus=true />
        </ActionDialog>
    }
    .into_any()
}

pub(super) fn list(shown: Shown) -> AnyView {
    let key =
        |checkpoint: &Checkpoint| format!("{} {} {}", checkpoint.id, checkpoint.kind, checkpoint.summary());
    let none = || {
        view! { <EmptyState icon="icon-[flag]" title="No checkpoints" text="One is taken after each step that writes." /> }.into_any()
    };
    let deleting = crate::pages::use_query_value(asked::DELETE);
    let doomed =
        move || shown.data.read().checkpoints.iter().find(|one| one.id.as_str() == *deleting.read()).cloned();
    let delete = move |checkpoint: Checkpoint| {
        let body = view! { {shown.target.read_value().fields()} {described(&checkpoint)} <p>"The sandbox and its forks stay as they are. This cannot be undone."</p> };
        let form = (DeleteCheckpoint::PATH, "Delete checkpoint", Kind::Danger);
        asked::dialog(asked::DELETE, format!("Delete {}?", checkpoint.name_or_id()), form, body.into_any())
    };
    view! {
        <section class="card" aria-label="Checkpoints">
            <ul class="*:first:border-t-0">{each(shown.data, |data| &data.checkpoints, key, move |checkpoint| row(shown, checkpoint))}</ul>
            {when(move || shown.is_loaded.get() && shown.data.read().checkpoints.is_empty(), none)}
        </section>
        <p class="text-xs text-muted">"Automatic checkpoints thin out with age, and give way when disk space is short. Those that someone took stay until they are deleted."</p>
        {keyed(move || deleting.get(), move || doomed().map(delete).into_any())}
    }
    .into_any()
}

fn row(shown: Shown, first: &Checkpoint) -> AnyView {
    let (id, title) = (first.id.to_string(), title(first));
    let now =
        follow(shown.data, first, |data, first| data.checkpoints.iter().find(|other| other.id == first.id));
    let symbol = icon(match first.kind {
        CheckpointKind::Creation => "icon-[plus]",
        CheckpointKind::Automatic => "icon-[git-commit-horizontal]",
        CheckpointKind::BeforeRestore => "icon-[undo-2]",
        CheckpointKind::Manual => "icon-[flag] text-accent",
    });
    let maker = first.name.is_some().then(|| format!(" · {}", first.summary()));
    let detail = view! {
        <span class="font-mono">{id.clone()}</span> " · " {relative_time(first.created_at)} {maker}
        {move || format!(" · {}", format::bytes(now.read().held_bytes))}
    };
    let compare = |query: &[(&str, &str)]| paths::with_query(&shown.path(), query);
    let (its_own, since) = (compare(&[("from", PREVIOUS), ("to", &id)]), compare(&[("from", &id)]));
    let action = |dialog, kind: Kind, text: &'static str| {
        let href = asked::opening(dialog, id.clone());
        shown.may_act().then(|| view! { <LinkButton href kind attr:data-noscroll="">{text}</LinkButton> })
    };
    let (restore, fork) =
        (action(asked::RESTORE, Kind::Plain, "Restore"), action(asked::FORK, Kind::MenuItem, "Fork"));
    let delete = action(asked::DELETE, Kind::DangerMenuItem, "Delete");
    let (menu, label) = (format!("menu-{id}"), format!("More actions for {}", first.name_or_id()));
    view! {
        <Item symbol title detail=detail.into_any()>
            {restore}
            <Menu id=menu label>
                <a class="menu-item" href=its_own>"Changes that led to it"</a>
                <a class="menu-item" href=since>"Changes since"</a>
                {fork}
                {delete}
            </Menu>
        </Item>
    }
    .into_any()
}
