//! Commands that the sandbox starts at every boot.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Service, ServiceState};

use super::Shown;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    error::Error,
    format,
    pages::{lifecycle, use_query_value},
    paths,
    ui::*,
};

const DIALOG: &str = "add-service";
/// In the address's query: the service whose logs are open.
const LOGS: &str = "logs";
const SHELL: [&str; 2] = ["sh", "-c"];

#[server(prefix = "/fn", endpoint = "add_service")]
async fn add_service(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let line = fields.filled("command").ok_or_else(|| pols_control::Error::invalid("Give a command."))?;
        let request = pols_api::AddService {
            name: fields.text("name").trim().to_owned(),
            command: SHELL.into_iter().map(str::to_owned).chain([line]).collect(),
            cwd: fields.filled("cwd"),
        };
        let service = control.commands.add_service(&actor, fields.text("sandbox"), request).await?;
        Ok(Done::saying(format!("Added the service {}.", service.name)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "restart_service")]
async fn restart_service(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let service =
            control.commands.restart_service(&actor, fields.text("sandbox"), fields.text("service")).await?;
        Ok(Done::saying(format!("Restarted {}.", service.name)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "remove_service")]
async fn remove_service(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.commands.remove_service(&actor, fields.text("sandbox"), fields.text("service")).await?;
        Ok(Done::saying("Removed the service."))
    })
    .await
}

/// The end of the logs that `query` asks for, or why there are none.
#[cfg(feature = "ssr")]
pub(super) async fn logs(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    query: &str,
) -> Option<String> {
    const SHOWN_BYTES: usize = 16 << 10;
    let name = Some(paths::query_value(query, LOGS)).filter(|name| !name.is_empty())?;
    Some(
        match control.commands.read_service_logs(&actor.passive(), sandbox, &name, Default::default()).await {
            Ok(piece) if piece.text.is_empty() => {
                "It has printed nothing since the sandbox started.".to_owned()
            }
            Ok(piece) => piece.text
                [piece.text.floor_char_boundary(piece.text.len().saturating_sub(SHOWN_BYTES))..]
                .to_owned(),
            Err(refusal) => refusal.to_string(),
        },
    )
}

pub(super) fn card(shown: Shown) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let rows = each(
        shown.detail,
        |detail| &detail.services,
        |service| format!("{} {:?}", service.name, service.command),
        move |first| {
            row(
                shown,
                follow(shown.detail, first, |detail, first| {
                    detail.services.iter().find(|other| other.name == first.name)
                }),
            )
        },
    );
    let add = view! { <Button icon="icon-[plus]" opens=DIALOG palette="Add a service" unavailable>"Add service"</Button> };
    view! {
        <Card title="Services" about="Commands that start at every boot, and again when they fail." action=add.into_any()>
            <ul>{rows}</ul>
            <FormDialog id=DIALOG title="Add a service" action=AddService::PATH confirm="Add service">
                {hidden("sandbox", shown.id())}
                <Field label="Name" name="name" hint="Lowercase letters, digits and dashes." mono=true required=true autofocus=true />
                <Field label="Command" name="command" placeholder="npm run dev" hint="It should stay in the foreground. Forks and templates get it too." mono=true required=true />
                <Field label="Folder" name="cwd" placeholder="/home/user" mono=true />
            </FormDialog>
        </Card>
    }
    .into_any()
}

fn row(shown: Shown, service: Memo<Service>) -> AnyView {
    let Service { name, command, .. } = service.get_untracked();
    let unavailable = lifecycle::why_not_change(shown.lifecycle);
    let line = match command.as_slice() {
        [shell, flag, line] if [shell, flag] == SHELL => line.clone(),
        words => words.join(" "),
    };
    let state = move || {
        let Service { state, failures, exit_code, .. } = *service.read();
        let tone = match state {
            ServiceState::Running => Tone::Good,
            ServiceState::Restarting => Tone::Bad,
            _ => Tone::Neutral,
        };
        let code = exit_code.map(|code| format!(", last exit code {code}")).unwrap_or_default();
        let failures =
            (failures > 0).then(|| format::count(failures as usize, "failure", "failures") + &code);
        view! { <Badge tone>{format::capitalized(state.as_str())}</Badge> <span class="text-xs text-muted">{failures}</span> }
    };
    let asked = use_query_value(LOGS);
    let is_open = move || *asked.read() == service.read().name;
    let toggle = move || {
        let name = if is_open() { String::new() } else { service.read().name.clone() };
        paths::with_query(&paths::sandbox_tab(&shown.name(), "settings"), &[(LOGS, &name)])
    };
    let logs = move || {
        view! {
            <li class="px-4 pb-3">
                <pre class="output flex max-h-72 flex-col-reverse overflow-y-auto" tabindex="0" role="log" aria-label="Logs">
                    <span>{move || shown.detail.read().service_logs.clone()}</span>
                </pre>
            </li>
        }
        .into_any()
    };
    let fields = move || (hidden("sandbox", shown.id()), hidden("service", &service.read_untracked().name));
    let [logs_of, restart, remove] = ["Logs of", "Restart", "Remove"].map(|verb| format!("{verb} {name}"));
    let (dialog, object) = (format!("remove-service-{name}"), name.clone());
    view! {
        <Item symbol=icon("icon-[repeat]") title=name badges=state.into_any() detail=view! { <code class="line-clamp-2">{line}</code> }.into_any()>
            <a class="btn" href=toggle data-noscroll aria-label=logs_of aria-expanded=move || is_open().to_string()>"Logs"</a>
            <Form action=RestartService::PATH>{fields()} <Button submit=true label=restart unavailable>"Restart"</Button></Form>
            <ActionDialog id=dialog text="Remove" object title=format!("{remove}?") action=RemoveService::PATH confirm="Remove service" danger=true unavailable>
                {fields()}
                <p>"It ends now and does not start again. Its logs are erased."</p>
            </ActionDialog>
        </Item>
        {when(is_open, logs)}
    }
    .into_any()
}
