//! A sandbox's terminals. They live in the sandbox; a page only attaches to the one that it shows.

mod emulator;
mod functions;
mod search;
mod session;
mod socket;
mod tabs;

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Agent, AgentState, ControlState, SandboxId, Terminal};
use serde::{Deserialize, Serialize};

use self::{
    functions::{CloseTerminal, RenameTerminal},
    search::Search,
    tabs::Tabs,
};
use crate::{
    browser,
    screen::{ScreenState, follow_screen_state, full_screen_tool, tool},
    target::Target,
    ui::{Button, EmptyState, Field, FormDialog, Kind, each, follow, hidden, keyed, when},
};

const RENAME_DIALOG: &str = "rename-terminal";
const CLOSE_DIALOG: &str = "close-terminal";

/// What the page around the terminals has read, so that the server can render their tabs.
#[derive(Clone, Serialize, Deserialize)]
pub struct FirstRead {
    pub terminals: Vec<Terminal>,
    pub control: ControlState,
}

/// The terminal of the sandbox's `agent` is shown first.
pub fn terminals(
    target: Target,
    sandbox: SandboxId,
    can_control: bool,
    agent: Signal<Option<Agent>>,
    first: Option<FirstRead>,
) -> AnyView {
    let (open, control) = first.map(|first| (first.terminals, first.control)).unzip();
    let first_state = ScreenState { control: control.unwrap_or_default(), feed: None };
    let screen_state = follow_screen_state(target.clone(), false, first_state);
    let tabs = Tabs::new(target, sandbox, can_control, agent, open);
    let is_starting =
        Memo::new(move |_| agent.read().as_ref().is_some_and(|agent| agent.state == AgentState::Working));
    let search = Search::default();
    let full = RwSignal::new(false);

    let tools = move || {
        view! {
            {tool("icon-[search]", "Find", None, move || search.open.set(true))}
            {can_control.then(|| tool("icon-[pencil]", "Rename terminal", None, || browser::open_dialog(RENAME_DIALOG)))}
            {can_control.then(|| tool("icon-[trash-2]", "Close terminal", None, || browser::open_dialog(CLOSE_DIALOG)))}
        }
        .into_any()
    };
    let shown_id = move || tabs.shown.get().map(|terminal| terminal.id.to_string()).unwrap_or_default();
    let body = move || match tabs.shown.get_untracked() {
        Some(terminal) => {
            session::session(&tabs.target.get_value(), &terminal.id, can_control, search, screen_state)
        }
        None => (move || nothing_shown(tabs, can_control, is_starting.get())).into_any(),
    };
    let shown_label = move || format!("{:?}", tabs.shown.get());
    let dialogs =
        move || tabs.shown.get_untracked().map(|shown| dialogs(&tabs.target.get_value(), shown)).into_any();

    view! {
        <section class="card @container flex h-full flex-col overflow-hidden" aria-label="Terminal" data-full=move || full.get()>
            <div class="flex h-10 shrink-0 items-center gap-0.5 pr-1.5 pl-1 shadow-[inset_0_-1px_var(--color-line)]">
                <nav class="tabs min-w-0" aria-label="Terminals">
                    {each(tabs.all.read_only(), |all| all, |terminal| terminal.id.to_string(), move |first| tab(tabs, first))}
                </nav>
                <span class="contents" data-single-click>
                    {can_control.then(|| tool("icon-[plus]", "New terminal", None, move || tabs.open()))}
                </span>
                <span class="flex-1"></span>
                {when(move || tabs.shown.read().is_some(), tools)}
                {full_screen_tool(full)}
            </div>
            {keyed(shown_id, body)}
            {can_control.then(|| keyed(shown_label, dialogs))}
        </section>
    }
    .into_any()
}

fn tab(tabs: Tabs, first: &Terminal) -> AnyView {
    let terminal =
        follow(tabs.all.read_only(), first, |all, first| all.iter().find(|other| other.id == first.id));
    let current = move || tabs.shown.read().as_ref().is_some_and(|shown| shown.id == terminal.read().id);
    view! {
        <button
            type="button"
            class="tab"
            aria-current=move || current().then_some("true")
            on:click=move |_| tabs.choose.set(Some(terminal.get_untracked().id))
        >
            <span class="max-w-40 truncate">{move || terminal.get().name}</span>
        </button>
    }
    .into_any()
}

fn nothing_shown(tabs: Tabs, can_control: bool, is_agent_starting: bool) -> AnyView {
    const ICON: &str = "icon-[square-terminal]";
    let content = match tabs.loaded.get() {
        None => return view! { <div class="flex-1 bg-screen"></div> }.into_any(),
        Some(Err(text)) => {
            view! { <EmptyState icon="icon-[triangle-alert]" title="The terminals could not be read" text /> }.into_any()
        }
        Some(Ok(())) if is_agent_starting => {
            view! { <EmptyState icon=ICON title="The agent is starting" text="Its terminal shows here once its code is in place." /> }.into_any()
        }
        Some(Ok(())) if can_control => view! {
            <EmptyState icon=ICON title="No terminal is open" text="A terminal keeps running when you close this page.">
                <span class="contents" data-single-click>
                    <Button kind=Kind::Primary on:click=move |_| tabs.open()>"Open a terminal"</Button>
                </span>
            </EmptyState>
        }
        .into_any(),
        Some(Ok(())) => view! {
            <EmptyState icon=ICON title="No terminal is open" text="When someone opens one, you can watch it here." />
        }
        .into_any(),
    };
    view! { <div class="grid flex-1 place-items-center overflow-auto">{content}</div> }.into_any()
}

fn dialogs(target: &Target, Terminal { id, name }: Terminal) -> AnyView {
    let names_it = || (target.fields(), hidden("terminal", &id));
    let (to_rename, to_close, question) = (names_it(), names_it(), format!("Close {name}?"));
    view! {
        <FormDialog id=RENAME_DIALOG title="Rename terminal" action=RenameTerminal::PATH confirm="Rename">
            {to_rename}
            <Field label="Name" name="name" value=name required=true autofocus=true />
        </FormDialog>
        <FormDialog id=CLOSE_DIALOG title=question action=CloseTerminal::PATH confirm="Close terminal" kind=Kind::Danger>
            {to_close}
            <p>"This ends its shell and what runs in it, for everyone who has it open."</p>
        </FormDialog>
    }
    .into_any()
}
