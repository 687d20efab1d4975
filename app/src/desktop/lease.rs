//! Taking control, and handing it back.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Contender, ControlHolder, HelpRequest};

use super::Controls;
use crate::{
    browser,
    error::Error,
    pages::AnswerHelp,
    screen::{ScreenState, tool},
    target::Target,
    ui::*,
};

#[server(prefix = "/fn", endpoint = "move_control")]
async fn move_control(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    use pols_control::Move;
    crate::server::submit_by(fields, |control, actor, fields| async move {
        let wanted = match fields.text("intent") {
            "take" => Move::Take,
            "seize" => Move::Seize,
            "ask" => Move::Ask,
            "pass" => Move::Pass { to: fields.text("to").to_owned() },
            "help" => Move::Help { request: fields.parse("request", "the id of a request")? },
            "hand_back" => Move::HandBack { note: fields.text("note").to_owned() },
            "hold" | "let_through" => Move::HoldCommands(fields.text("intent") == "hold"),
            "private" | "public" => Move::Private(fields.text("intent") == "private"),
            _ => {
                return Err(pols_control::Error::invalid("Choose what to do with control. Reload the page."));
            }
        };
        control.takeover.move_control(&actor, fields.text("sandbox"), wanted).await?;
        Ok(Done::default())
    })
    .await
}

#[derive(Clone, Copy)]
pub struct Lease {
    target: StoredValue<Target>,
    screen_state: ReadSignal<ScreenState>,
    holder: Memo<Option<ControlHolder>>,
    can_control: bool,
    controls: Controls,
}

impl Lease {
    pub(super) fn new(
        target: Target,
        screen_state: ReadSignal<ScreenState>,
        can_control: bool,
        controls: Controls,
    ) -> Self {
        let holder = Memo::new(move |_| screen_state.read().control.holder.clone());
        Self { target: StoredValue::new(target), screen_state, holder, can_control, controls }
    }

    /// An icon, and words on who is driving.
    pub fn role(self) -> Signal<(&'static str, String)> {
        Signal::derive(move || {
            let (symbol, words) = match self.holder.get() {
                Some(holder) if holder.person.is_you => {
                    ("icon-[mouse-pointer-2] text-accent", "You have control".to_owned())
                }
                Some(holder) => ("icon-[hand]", format!("{} has control", holder.person.name)),
                None if self.screen_state.read().control.agent_active => {
                    ("icon-[bot]", "The agent is driving".to_owned())
                }
                None if self.can_control => ("icon-[mouse-pointer-2]", "Click or type to use it".to_owned()),
                None => return ("icon-[eye]", "View only".to_owned()),
            };
            (symbol, if self.can_control { words } else { format!("View only · {words}") })
        })
    }

    pub fn why_input_is_dropped(self) -> Option<&'static str> {
        match self.holder.get() {
            _ if !self.can_control => None,
            _ if !self.controls.is_live() => Some("The desktop is not connected, so your input is not sent."),
            Some(holder) => {
                (!holder.person.is_you).then_some("Someone else has control, so your input is not sent.")
            }
            None => self
                .screen_state
                .read()
                .control
                .agent_active
                .then_some("The agent is driving. Take control to step in."),
        }
    }

    /// For the toolbar. A brief lease changes nothing here, so the picture never moves under a click.
    pub fn button(self) -> AnyView {
        let kind = move || match self.holder.get().filter(|holder| !holder.brief) {
            _ if !self.can_control => "",
            None => "take",
            Some(holder) if holder.person.is_you || holder.private => "",
            Some(_) if self.screen_state.read().control.waiting.iter().any(|person| person.is_you) => "asked",
            Some(_) => "ask",
        };
        let is_member = self.target.read_value().link.is_none();
        let content = move || match kind() {
            "take" => {
                view! { <Button kind=Kind::Primary icon="icon-[hand]" intent="take">"Take control"</Button> }
                    .into_any()
            }
            "ask" => view! { <Button icon="icon-[hand]" intent="ask">"Ask for control"</Button> }.into_any(),
            "asked" if is_member => {
                view! { <Button icon="icon-[hand]" intent="seize">"Take it anyway"</Button> }.into_any()
            }
            "asked" => {
                view! { <Button icon="icon-[hand]" unavailable="They have been told.">"Asked"</Button> }
                    .into_any()
            }
            _ => ().into_any(),
        };
        self.form("needs-script mr-1.5 flex *:[.btn]:h-7", keyed(move || kind().to_owned(), content))
    }

    /// Beneath the toolbar: a request for help, and the holder's choices.
    pub fn bars(self) -> AnyView {
        let help = Memo::new(move |_| self.screen_state.read().control.help.clone());
        (move || help.get().map(|help| self.help(help)), when(move || self.is_mine(), move || self.choices()))
            .into_any()
    }

    pub fn is_mine(self) -> bool {
        self.holder.read().as_ref().is_some_and(|holder| holder.person.is_you && !holder.brief)
    }

    fn form(self, class: &'static str, content: AnyView) -> AnyView {
        let on_done = Callback::new(move |_| self.controls.with(|viewer| viewer.focus_unless_touch()));
        view! { <Form action=MoveControl::PATH class on_done>{self.target.read_value().fields()} {content}</Form> }.into_any()
    }

    fn help(self, HelpRequest { id, reason, helper, .. }: HelpRequest) -> AnyView {
        // It came after they took control, so handing back answers it only if they say so.
        let (is_untaken, request) = (helper.is_none(), id.clone());
        let accept = move || {
            self.form(
                "",
                view! { {hidden("request", &request)} <Button intent="help">"Help with this"</Button> }
                    .into_any(),
            )
        };
        let decline = (self.can_control && helper.is_none()).then(|| {
            view! {
                <Form action=AnswerHelp::PATH>
                    {self.target.read_value().fields()} {hidden("request", id)}
                    <Button kind=Kind::Quiet intent="decline">"Decline"</Button>
                </Form>
            }
        });
        // Whoever has taken it on has read it, and on a phone needs the room.
        let is_whole = RwSignal::new(true);
        let is_mine = Memo::new(move |_| self.is_mine());
        Effect::new(move || is_whole.set(!(is_mine.get() && !is_untaken && browser::is_small())));
        let fold =
            tool("icon-[chevrons-up-down]", "Show the whole request", Some(is_whole.into()), move || {
                is_whole.update(|is| *is = !*is)
            });
        view! {
            <div class="flex shrink-0 flex-wrap items-center justify-end gap-x-2.5 gap-y-1 border-b bg-warn/8 py-1 pr-1.5 pl-3.5 short:py-0 short:text-xs" role="group" aria-label="Request for help">
                {icon("icon-[life-buoy] text-warn")}
                <p class="max-h-[30dvh] min-w-0 grow basis-52 overflow-y-auto whitespace-pre-line wrap-anywhere data-folded:truncate" role="status" tabindex="0" data-folded=move || !is_whole.get()>
                    <b class="font-medium">"The agent asks for help: "</b> {reason}
                </p>
                {fold}
                {when(move || is_untaken && self.is_mine(), accept)}
                {decline}
            </div>
        }
        .into_any()
    }

    fn choices(self) -> AnyView {
        let chosen = move |read: fn(&ControlHolder) -> bool| {
            Memo::new(move |_| self.holder.read().as_ref().is_some_and(read))
        };
        let (private, holds_commands) =
            (chosen(|holder| holder.private), chosen(|holder| holder.holds_commands));
        let switch = |on: Memo<bool>, [turn_on, turn_off]: [&'static str; 2], symbol, text: &'static str| {
            view! {
                <button class="btn" title=text name="intent" value=move || if on.get() { turn_off } else { turn_on } aria-pressed=move || on.get().to_string()>
                    {icon(symbol)} <span class="@max-lg:sr-only">{text}</span>
                </button>
            }
        };
        let switches = (
            switch(private, ["private", "public"], "icon-[eye-off]", "Private entry"),
            switch(holds_commands, ["hold", "let_through"], "icon-[pause]", "Hold back commands"),
        );
        let hand_back = view! {
            <input class="input min-w-0 flex-1" name="note" maxlength="1000" autocomplete="off" aria-label="Note to the agent" placeholder="Note to the agent (optional)" />
            <Button kind=Kind::Primary icon="icon-[undo-2]" intent="hand_back">"Hand back"</Button>
        };
        let warning = move || match private.get() {
            true => {
                "Hidden from others and not recorded until you end it. The agent's commands are paused; the browser and servers run on. A note is kept."
            }
            false => {
                "The agent's clicks and keys are refused. Programs already running in the sandbox are not held back."
            }
        };
        let pass = move |Contender { id, name, .. }: &Contender| {
            let (text, label) = (format!("{name} asks for control."), format!("Give control to {name}"));
            let content = view! { {hidden("to", id)} <span role="status">{text}</span> <Button intent="pass" label>"Give control"</Button> };
            self.form("flex w-full items-center gap-3", content.into_any())
        };
        view! {
            <div class="flex shrink-0 flex-wrap items-center gap-x-2 border-b bg-accent/6 px-1.5 py-1 **:[.btn,.input]:h-7" role="group" aria-label="You have control">
                {self.form("flex gap-2", switches.into_any())}
                {self.form("flex flex-1 basis-52 gap-2", hand_back.into_any())}
                <p class="choice-note" role="status" data-private=move || private.get()>{warning}</p>
                {each(self.screen_state, |screen_state| &screen_state.control.waiting, |person| person.id.clone(), pass)}
            </div>
        }
        .into_any()
    }
}
