//! The list of a sandbox's checkpoints.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Checkpoint, CheckpointKind, PREVIOUS};

use super::History;
use crate::{
    changes::{asked, checkpoint_title, described},
    error::Error,
    format, paths,
    ui::*,
};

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

pub(super) fn list(history: History) -> AnyView {
    let key =
        |checkpoint: &Checkpoint| format!("{} {} {}", checkpoint.id, checkpoint.kind, checkpoint.summary());
    let none = || {
        view! { <EmptyState icon="icon-[flag]" title="No checkpoints" text="One is taken after each step that writes." /> }.into_any()
    };
    let deleting = crate::pages::use_query_value(asked::DELETE);
    let doomed = move || {
        history.past.read().checkpoints.iter().find(|one| one.id.as_str() == *deleting.read()).cloned()
    };
    let delete = move |checkpoint: Checkpoint| {
        let body = view! { {hidden("sandbox", &*history.sandbox.read_value())} {described(&checkpoint)} <p>"The sandbox and its forks stay as they are. This cannot be undone."</p> };
        let form = (DeleteCheckpoint::PATH, "Delete checkpoint", Kind::Danger);
        asked::dialog(asked::DELETE, format!("Delete {}?", checkpoint.name_or_id()), form, body.into_any())
    };
    view! {
        <section aria-label="Checkpoints">
            <ul class="*:first:border-t-0">{each(history.past, |data| &data.checkpoints, key, move |checkpoint| row(history, checkpoint))}</ul>
            {when(move || history.past.read().checkpoints.is_empty(), none)}
        </section>
        <p class="border-t px-4 py-3 text-xs text-muted">"Automatic checkpoints thin out with age, and give way when disk space is short. Those that someone took stay until they are deleted."</p>
        {keyed(move || deleting.get(), move || doomed().map(delete).into_any())}
    }
    .into_any()
}

fn row(history: History, first: &Checkpoint) -> AnyView {
    let (id, title) = (first.id.to_string(), checkpoint_title(first));
    let now =
        follow(history.past, first, |data, first| data.checkpoints.iter().find(|other| other.id == first.id));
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
    let changes = paths::sandbox_tab(history.sandbox.read_value().as_str(), "changes");
    let compare = |query: &[(&str, &str)]| paths::with_query(&changes, query);
    let at = first.created_at.millis().to_string();
    let moment = move || paths::with_query(&history.path.read(), &[("at", &at)]);
    let (its_own, since) = (compare(&[("from", PREVIOUS), ("to", &id)]), compare(&[("from", &id)]));
    let action = |dialog, kind: Kind, text: &'static str| {
        match history.unavailable.get_untracked() {
            None => view! { <LinkButton href=asked::opening(dialog, id.clone()) kind attr:data-noscroll="">{text}</LinkButton> }.into_any(),
            Some(why) => view! { <Button kind unavailable=why>{text}</Button> }.into_any(),
        }
    };
    let (restore, fork) =
        (action(asked::RESTORE, Kind::Plain, "Restore"), action(asked::FORK, Kind::MenuItem, "Fork"));
    let delete = action(asked::DELETE, Kind::DangerMenuItem, "Delete");
    let (menu, label) = (format!("menu-{id}"), format!("More actions for {}", first.name_or_id()));
    view! {
        <Item symbol title detail=detail.into_any()>
            {restore}
            <Menu id=menu label>
                <a class="menu-item" href=moment data-noscroll>"Show its moment"</a>
                <a class="menu-item" href=its_own>"Changes that led to it"</a>
                <a class="menu-item" href=since>"Changes since"</a>
                {fork}
                {delete}
            </Menu>
        </Item>
    }
    .into_any()
}
