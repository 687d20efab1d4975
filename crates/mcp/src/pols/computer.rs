use pols_api::{
    ActionResult, ComputerAction, ComputerActions, DevTools, MouseButton, PictureFormat, Point, ScaledTo,
    ScreenSize, ScrollDirection,
};

use super::sandboxes::Named;
use crate::{
    call::{Call, Failure, Result},
    content::{Picture, RESULT_BYTES},
    tool::{Hint, Illustrated, Tool, arguments, results},
};

const DEFAULT_SCROLL_CLICKS: u32 = 3;
const ASK_FOR_LESS: &str = r#"Ask for a smaller form, such as {"max_width": 960, "format": "jpeg"}."#;

pub fn tools() -> Vec<Tool> {
    use Hint::{NotDestructive, OpenWorld, ReadOnly};
    vec![
        Tool::new(
            "computer_screenshot",
            ReadOnly,
            "Picture the whole desktop once it has settled, as a PNG unless you ask for a smaller form. The desktop \
             starts on first use.",
            screenshot,
        ),
        Tool::new(
            "computer_click",
            OpenWorld,
            "Click a mouse button at x, y.",
            async |call, Click { sandbox, x, y, button, hold, scaled_to }| {
                act(
                    call,
                    sandbox,
                    scaled_to,
                    ComputerAction::Click { x: Some(x), y: Some(y), button, count: None, hold },
                )
                .await
            },
        ),
        Tool::new(
            "computer_double_click",
            OpenWorld,
            "Double-click a mouse button at x, y.",
            async |call, Click { sandbox, x, y, button, hold, scaled_to }| {
                act(
                    call,
                    sandbox,
                    scaled_to,
                    ComputerAction::DoubleClick { x: Some(x), y: Some(y), button, hold },
                )
                .await
            },
        ),
        Tool::new(
            "computer_drag",
            OpenWorld,
            "Drag with the left button from x, y to to_x, to_y.",
            async |call, Drag { sandbox, x, y, to_x, to_y, scaled_to }| {
                act(
                    call,
                    sandbox,
                    scaled_to,
                    ComputerAction::Drag { x, y, to_x, to_y, via: Vec::new(), hold: None },
                )
                .await
            },
        ),
        Tool::new(
            "computer_type",
            OpenWorld,
            "Type up to 10,000 characters into the focused window.",
            async |call, Type { sandbox, text }| {
                act(call, sandbox, None, ComputerAction::Type { text }).await
            },
        ),
        Tool::new(
            "computer_key",
            OpenWorld,
            "Press keys, such as `Return`, `ctrl+l` or `Escape Tab Tab`.",
            async |call, Key { sandbox, keys }| {
                act(call, sandbox, None, ComputerAction::Key { keys, repeat: None }).await
            },
        ),
        Tool::new(
            "computer_scroll",
            OpenWorld,
            "Scroll up, down, left or right by 1 to 50 clicks of the wheel at x, y.",
            async |call, Scroll { sandbox, x, y, direction, clicks, scaled_to }| {
                let clicks = clicks.unwrap_or(DEFAULT_SCROLL_CLICKS);
                act(
                    call,
                    sandbox,
                    scaled_to,
                    ComputerAction::Scroll { x: Some(x), y: Some(y), direction, clicks, hold: None },
                )
                .await
            },
        ),
        Tool::new(
            "computer_actions",
            OpenWorld,
            "Do up to 50 actions on the desktop in turn. End with a screenshot to see what they did. Each is an object \
             with an `action` and its fields: click {x?, y?, button?, count?, hold?}, move {x, y}, down or up {x?, y?, \
             button?}, drag {x, y, to_x, to_y, via?: [{x, y}], hold?}, scroll {x?, y?, direction, clicks, hold?}, type \
             {text}, key {keys, repeat?}, key_down or key_up {keys}, hold_key {keys, seconds}, wait {seconds}, position, \
             screenshot {max_width?, format?}, zoom {x, y, width, height}, open_browser, navigate {url}, go_back, \
             go_forward, page_url. `hold` names keys that are down meanwhile, such as `shift`.",
            run_actions,
        ).with_items::<ComputerAction>("actions"),
        Tool::new(
            "browser_cdp",
            NotDestructive,
            "Get a WebSocket URL, valid for 5 minutes, with which Playwright (connectOverCDP) or Puppeteer drives \
             the browser on the sandbox's desktop.",
            devtools,
        ),
    ]
}

arguments! {
    struct Screenshot {
        /// The sandbox's id or name.
        sandbox: String,
        /// Scale the picture down to this width.
        #[schema(minimum = 16, maximum = 3840)]
        max_width: Option<u32>,
        /// png by default. jpeg is far smaller for photos and video.
        format: Option<PictureFormat>,
    }

    struct Click {
        /// The sandbox's id or name.
        sandbox: String,
        /// Pixels from the left.
        x: u32,
        /// Pixels from the top.
        y: u32,
        /// left by default.
        #[serde(default)]
        button: MouseButton,
        /// Keys that are down meanwhile, such as `shift`.
        hold: Option<String>,
        /// The size of the screenshot in which you read the position, if it was scaled, such as 1280x720.
        scaled_to: Option<ScreenSize>,
    }

    struct Drag {
        /// The sandbox's id or name.
        sandbox: String,
        /// Pixels from the left.
        x: u32,
        /// Pixels from the top.
        y: u32,
        /// Where to let go, in pixels from the left.
        to_x: u32,
        /// Where to let go, in pixels from the top.
        to_y: u32,
        /// The size of the screenshot in which you read the position, if it was scaled, such as 1280x720.
        scaled_to: Option<ScreenSize>,
    }

    struct Type {
        /// The sandbox's id or name.
        sandbox: String,
        /// A newline presses Return.
        #[schema(max_length = 10000)]
        text: String,
    }

    struct Key {
        /// The sandbox's id or name.
        sandbox: String,
        /// X key names. `+` joins a chord, and spaces part chords that are pressed in turn.
        keys: String,
    }

    struct Scroll {
        /// The sandbox's id or name.
        sandbox: String,
        /// Pixels from the left.
        x: u32,
        /// Pixels from the top.
        y: u32,
        direction: ScrollDirection,
        /// Clicks of the wheel.
        #[schema(default = 3, minimum = 1, maximum = 50)]
        clicks: Option<u32>,
        /// The size of the screenshot in which you read the position, if it was scaled, such as 1280x720.
        scaled_to: Option<ScreenSize>,
    }

    struct Actions {
        /// The sandbox's id or name.
        sandbox: String,
        /// Such as [{"action": "click", "x": 10, "y": 20}, {"action": "screenshot"}].
        #[schema(value_type = Vec<Object>, min_items = 1, max_items = 50)]
        actions: Vec<ComputerAction>,
        /// Such as 1280x720. Screenshots then have this size, and positions are their pixels.
        scaled_to: Option<ScreenSize>,
    }
}

results! {
    struct Scale {
        /// The picture's.
        width: u32,
        height: u32,
        /// Desktop pixels to each pixel of the picture.
        scale: f64,
        /// How to click on what the picture shows.
        note: String,
    }

    struct Results {
        /// The size of each picture above.
        pictures: Vec<ScreenSize>,
        positions: Vec<Point>,
        urls: Vec<String>,
    }

    struct Done {
        ok: bool,
    }
}

async fn screenshot(
    call: Call,
    Screenshot { sandbox, max_width, format }: Screenshot,
) -> Result<Illustrated<Scale>> {
    let actions = vec![ComputerAction::Screenshot { max_width, format: format.unwrap_or_default() }];
    let request = ComputerActions { actions, scaled_to: None };
    let result = call.api(|api| api.run_actions(&sandbox, &request)).await?.results.pop().unwrap_or_default();
    let taken = result.picture.ok_or_else(|| Failure::new("The server sent no picture."))?;
    let (width, height, scale) = (taken.width, taken.height, taken.scale);
    let note = match scale == 1.0 {
        true => "Positions in the picture are positions on the desktop.".into(),
        false => format!("To click on a position in the picture, also give scaled_to: \"{width}x{height}\"."),
    };
    Ok(Illustrated(
        vec![Picture::encoded(taken.data, taken.format, ASK_FOR_LESS)?],
        Scale { width, height, scale, note },
    ))
}

async fn run_actions(
    call: Call,
    Actions { sandbox, actions, scaled_to }: Actions,
) -> Result<Illustrated<Results>> {
    let request = ComputerActions { actions, scaled_to };
    let (mut pictures, mut bytes) = (Vec::new(), 0);
    let mut all = Results { pictures: Vec::new(), positions: Vec::new(), urls: Vec::new() };
    for ActionResult { position, picture, url } in
        call.api(|api| api.run_actions(&sandbox, &request)).await?.results
    {
        all.positions.extend(position);
        all.urls.extend(url);
        let Some(taken) = picture else { continue };
        bytes += taken.data.len();
        if bytes > RESULT_BYTES {
            let most = RESULT_BYTES >> 10;
            return Err(Failure::new(format!(
                "The actions were done, but their pictures are past {most} KiB. {ASK_FOR_LESS}"
            )));
        }
        all.pictures.push(ScreenSize { width: taken.width, height: taken.height });
        pictures.push(Picture::encoded(taken.data, taken.format, ASK_FOR_LESS)?);
    }
    Ok(Illustrated(pictures, all))
}

async fn act(
    call: Call,
    sandbox: String,
    scaled_to: Option<ScreenSize>,
    action: ComputerAction,
) -> Result<Done> {
    let query = ScaledTo { scaled_to };
    call.api(|api| api.send_input(&sandbox, &action, &query)).await?;
    Ok(Done { ok: true })
}

async fn devtools(call: Call, args: Named) -> Result<DevTools> {
    call.say("Starting the browser");
    call.api(|api| api.open_devtools(&args.sandbox)).await
}
