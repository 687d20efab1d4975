use pols_api::{
    ComputerAction, DESKTOP_WIDTH, DevTools, MouseButton, PictureFormat, ScreenshotQuery, ScrollDirection,
};

use super::sandboxes::Named;
use crate::{
    call::{Call, Result},
    content::Picture,
    tool::{Hint, Illustrated, Tool, arguments, results},
};

const DEFAULT_SCROLL_CLICKS: u32 = 3;

pub fn tools() -> Vec<Tool> {
    use Hint::{NotDestructive, OpenWorld, ReadOnly};
    vec![
        Tool::new(
            "computer_screenshot",
            ReadOnly,
            "Picture the whole 1920x1080 desktop, as a PNG unless you ask for a smaller form. The desktop starts \
             on first use.",
            screenshot,
        ),
        Tool::new("computer_click", OpenWorld, "Click a mouse button at x, y.", async |call, args: Click| {
            act(call, args.sandbox, ComputerAction::Click { x: args.x, y: args.y, button: args.button }).await
        }),
        Tool::new(
            "computer_double_click",
            OpenWorld,
            "Double-click a mouse button at x, y.",
            async |call, Click { sandbox, x, y, button }| {
                act(call, sandbox, ComputerAction::DoubleClick { x, y, button }).await
            },
        ),
        Tool::new(
            "computer_drag",
            OpenWorld,
            "Drag with the left button from x, y to to_x, to_y.",
            async |call, Drag { sandbox, x, y, to_x, to_y }| {
                act(call, sandbox, ComputerAction::Drag { x, y, to_x, to_y }).await
            },
        ),
        Tool::new(
            "computer_type",
            OpenWorld,
            "Type up to 10,000 characters into the focused window.",
            async |call, Type { sandbox, text }| act(call, sandbox, ComputerAction::Type { text }).await,
        ),
        Tool::new(
            "computer_key",
            OpenWorld,
            "Press keys, such as `Return`, `ctrl+l` or `Escape Tab Tab`.",
            async |call, Key { sandbox, keys }| act(call, sandbox, ComputerAction::Key { keys }).await,
        ),
        Tool::new(
            "computer_scroll",
            OpenWorld,
            "Scroll up, down, left or right by 1 to 50 clicks of the wheel at x, y.",
            async |call, Scroll { sandbox, x, y, direction, clicks }| {
                let clicks = clicks.unwrap_or(DEFAULT_SCROLL_CLICKS);
                act(call, sandbox, ComputerAction::Scroll { x, y, direction, clicks }).await
            },
        ),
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
        #[schema(default = 1920, minimum = 16, maximum = 1920)]
        max_width: Option<u32>,
        /// png by default. jpeg is far smaller for photos and video.
        format: Option<PictureFormat>,
    }

    struct Click {
        /// The sandbox's id or name.
        sandbox: String,
        /// Pixels from the left of the full-size desktop.
        #[schema(maximum = 1919)]
        x: u32,
        /// Pixels from its top.
        #[schema(maximum = 1079)]
        y: u32,
        /// left by default.
        #[serde(default)]
        button: MouseButton,
    }

    struct Drag {
        /// The sandbox's id or name.
        sandbox: String,
        /// Pixels from the left of the full-size desktop.
        #[schema(maximum = 1919)]
        x: u32,
        /// Pixels from its top.
        #[schema(maximum = 1079)]
        y: u32,
        /// Where to let go, in pixels from the left.
        #[schema(maximum = 1919)]
        to_x: u32,
        /// Where to let go, in pixels from the top.
        #[schema(maximum = 1079)]
        to_y: u32,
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
        /// Pixels from the left of the full-size desktop.
        #[schema(maximum = 1919)]
        x: u32,
        /// Pixels from its top.
        #[schema(maximum = 1079)]
        y: u32,
        direction: ScrollDirection,
        /// Clicks of the wheel.
        #[schema(default = 3, minimum = 1, maximum = 50)]
        clicks: Option<u32>,
    }
}

results! {
    struct Scale {
        /// The picture's.
        width: u32,
        /// Desktop pixels to each pixel of the picture.
        scale: f64,
        /// How to click on what the picture shows.
        note: String,
    }

    struct Done {
        ok: bool,
    }
}

async fn screenshot(call: Call, args: Screenshot) -> Result<Illustrated<Scale>> {
    let Screenshot { sandbox, max_width, format } = args;
    let query = ScreenshotQuery { max_width, format };
    let bytes = call.api(|api| async { api.take_screenshot(&sandbox, &query).await?.whole().await }).await?;
    let advice = r#"Ask for a smaller form, such as {"max_width": 960, "format": "jpeg"}."#;
    let picture = Picture::new(&bytes, format.unwrap_or_default(), advice)?;
    let width = max_width.unwrap_or(DESKTOP_WIDTH);
    let scale = f64::from(DESKTOP_WIDTH) / f64::from(width);
    let note = match width {
        DESKTOP_WIDTH => "Positions in the picture are positions on the desktop.".into(),
        _ => format!("Multiply a position in the picture by {scale} before you click it."),
    };
    Ok(Illustrated(picture, Scale { width, scale, note }))
}

async fn act(call: Call, sandbox: String, action: ComputerAction) -> Result<Done> {
    call.api(|api| api.send_input(&sandbox, &action)).await?;
    Ok(Done { ok: true })
}

async fn devtools(call: Call, args: Named) -> Result<DevTools> {
    call.say("Starting the browser");
    call.api(|api| api.open_devtools(&args.sandbox)).await
}
