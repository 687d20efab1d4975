use pols_api::{ControlState, HelpId, HelpRequest, limits};

use crate::{
    call::{Call, Result, in_range},
    tool::{Hint, Tool, arguments},
};

/// Short of the minute after which some clients give up.
const DEFAULT_WAIT_SECONDS: u64 = 45;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "help_request",
            Hint::NotDestructive,
            "Ask a person to take over the sandbox's desktop, as for a login or a CAPTCHA, and wait for them. While \
             `status` is waiting or helping, go on with help_wait. Once it is done, read `note` and take a screenshot.",
            ask,
        ),
        Tool::new(
            "help_wait",
            Hint::ReadOnly,
            "Wait for the answer to a request for help, or look at it.",
            wait_for_help,
        ),
        Tool::new(
            "control_wait",
            Hint::ReadOnly,
            "After a human_in_control error, wait until the person hands back. `holder` is then null, and \
             `last_hand_back` has any note for you.",
            wait_for_control,
        ),
    ]
}

arguments! {
    struct Ask {
        /// The sandbox's id or name.
        sandbox: String,
        /// What the person should do.
        #[schema(max_length = 1000)]
        reason: String,
        /// How long to wait for the answer; 0 returns at once.
        #[schema(default = 45, maximum = 600)]
        wait_seconds: Option<u64>,
    }

    struct WaitForHelp {
        /// The id that help_request returned.
        help_id: HelpId,
        /// 0 returns at once.
        #[schema(default = 45, maximum = 600)]
        wait_seconds: Option<u64>,
    }

    struct WaitForControl {
        /// The sandbox's id or name.
        sandbox: String,
        /// 0 returns at once.
        #[schema(default = 45, maximum = 600)]
        wait_seconds: Option<u64>,
    }
}

fn checked_wait(wait_seconds: Option<u64>) -> Result<u64> {
    in_range("wait_seconds", wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS), 0..=limits::WAIT_MAX_SECONDS)
}

async fn ask(call: Call, Ask { sandbox, reason, wait_seconds }: Ask) -> Result<HelpRequest> {
    checked_wait(wait_seconds)?;
    let request = pols_api::AskForHelp { reason };
    let help_id = call.api(|api| api.ask_for_help(&sandbox, &request)).await?.id;
    wait_for_help(call, WaitForHelp { help_id, wait_seconds }).await
}

async fn wait_for_help(call: Call, args: WaitForHelp) -> Result<HelpRequest> {
    let seconds = checked_wait(args.wait_seconds)?;
    call.say("Waiting for a person");
    call.api(|api| api.get_help(&args.help_id, seconds)).await
}

async fn wait_for_control(call: Call, args: WaitForControl) -> Result<ControlState> {
    let seconds = checked_wait(args.wait_seconds)?;
    call.say("Waiting for the person to hand back");
    call.api(|api| api.get_control(&args.sandbox, seconds)).await
}
