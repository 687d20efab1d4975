use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::{Args, Subcommand};
use pols_api::{
    ActionResult, ComputerAction, ComputerActions, MouseButton, PictureFormat, ScaledTo, ScreenSize,
    ScreenshotQuery, ScrollDirection, ToolCallQuery, Vendor, limits,
};
use pols_client::Client;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;

use crate::{format::inert, output::Output};

/// See and drive a sandbox's desktop
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols computer screenshot web screen.png
  pols computer click web 640 360 --count 3
  pols computer type web example.com
  pols computer key web ctrl+l Return
  pols computer scroll web 640 360 down 5
  pols computer actions web < actions.json

Positions are pixels from the top left of the desktop. A key or a button that stays down is let go 30 seconds
after the last action.")]
pub enum Computer {
    /// Save a picture of the desktop, once it has settled
    Screenshot {
        #[command(flatten)]
        target: Target,
        /// A PNG, or a JPEG if it ends in .jpg or .jpeg; - writes a PNG to standard output
        file: PathBuf,
        /// Scale the picture down to this width
        #[arg(long, value_name = "PIXELS")]
        max_width: Option<u32>,
    },
    /// Save an enlarged picture of an area
    Zoom {
        #[command(flatten)]
        target: Scaled,
        /// A PNG, or a JPEG if it ends in .jpg or .jpeg; - writes a PNG to standard output
        file: PathBuf,
        #[command(flatten)]
        at: Place,
        /// In pixels
        width: u32,
        /// In pixels
        height: u32,
    },
    /// Click a mouse button
    Click {
        #[command(flatten)]
        click: Clicking,
        /// 2 for a double click, 3 for a triple one
        #[arg(long)]
        count: Option<u32>,
    },
    /// Click a mouse button twice
    DoubleClick(Clicking),
    /// Move the pointer
    Move {
        #[command(flatten)]
        target: Scaled,
        #[command(flatten)]
        to: Place,
    },
    /// Press a mouse button, and keep it down
    Down(Button),
    /// Let go of a mouse button
    Up(Button),
    /// Print where the pointer is
    Position(Scaled),
    /// Drag with the left button
    Drag {
        #[command(flatten)]
        target: Scaled,
        #[command(flatten)]
        from: Place,
        /// Where to let go, from the left
        to_x: u32,
        /// Where to let go, from the top
        to_y: u32,
        #[command(flatten)]
        keys: Hold,
    },
    /// Turn the mouse wheel
    Scroll {
        #[command(flatten)]
        target: Scaled,
        #[command(flatten)]
        at: Place,
        /// up, down, left or right
        direction: ScrollDirection,
        /// From 1 to 50
        #[arg(default_value_t = 3)]
        clicks: u32,
        #[command(flatten)]
        keys: Hold,
    },
    /// Type up to 10,000 characters into the focused window
    Type {
        #[command(flatten)]
        target: Target,
        /// Up to 10,000 characters
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Press keys in turn
    Key {
        #[command(flatten)]
        target: Target,
        /// X key names, such as Return or ctrl+l
        #[arg(required = true)]
        keys: Vec<String>,
        /// Press them this many times
        #[arg(long, value_name = "TIMES")]
        repeat: Option<u32>,
        /// Keep one chord down for this long
        #[arg(long, conflicts_with = "repeat")]
        seconds: Option<f64>,
    },
    /// Press a chord, and keep it down
    KeyDown(Chord),
    /// Let go of a chord
    KeyUp(Chord),
    /// Do the actions that standard input has, as {"actions": [...]}, and print their results
    Actions(Scaled),
    /// Do the calls of a model's computer tool that standard input has, and print the results to send it
    ToolCalls {
        #[command(flatten)]
        target: Scaled,
        /// anthropic, openai or gemini
        vendor: Vendor,
        /// A person has confirmed the calls that the vendor's safety check stopped
        #[arg(long)]
        confirmed: bool,
    },
    /// Print an address, valid for 5 minutes, for Playwright or Puppeteer to drive the browser
    Cdp(Target),
}

#[derive(Args)]
pub struct Target {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    pub(super) sandbox: String,
}

#[derive(Args)]
pub struct Scaled {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Positions are pixels of a screenshot of this size
    #[arg(long, value_name = "WxH")]
    scaled_to: Option<ScreenSize>,
}

#[derive(Args)]
pub struct Place {
    /// Pixels from the left
    x: u32,
    /// Pixels from the top
    y: u32,
}

#[derive(Args)]
pub struct Hold {
    /// Keys that are down meanwhile, such as shift or ctrl+shift
    #[arg(long, value_name = "KEYS")]
    hold: Option<String>,
}

#[derive(Args)]
pub struct Button {
    #[command(flatten)]
    target: Scaled,
    /// Pixels from the left [default: where the pointer is]
    #[arg(requires = "y")]
    x: Option<u32>,
    /// Pixels from the top
    y: Option<u32>,
    /// left, middle, right, back or forward
    #[arg(long, default_value_t)]
    button: MouseButton,
}

#[derive(Args)]
pub struct Clicking {
    #[command(flatten)]
    button: Button,
    #[command(flatten)]
    keys: Hold,
}

#[derive(Args)]
pub struct Chord {
    #[command(flatten)]
    target: Target,
    /// Such as shift or ctrl+shift
    keys: String,
}

impl From<Target> for Scaled {
    fn from(Target { sandbox }: Target) -> Self {
        Self { sandbox, scaled_to: None }
    }
}

impl Computer {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        use ComputerAction as Action;
        let (Scaled { sandbox, scaled_to }, action) = match self {
            Self::Screenshot { target, file, max_width } => {
                let format = format_of(&file);
                let query = ScreenshotQuery { max_width, format: Some(format) };
                let picture = client.take_screenshot(&target.sandbox, &query).await?;
                return out.save(&file, format.as_str(), picture.whole().await?.into()).await;
            }
            Self::Zoom { target, file, at: Place { x, y }, width, height } => {
                let zoom = Action::Zoom { x, y, width, height, format: format_of(&file) };
                let picture =
                    target.result_of(client, zoom).await?.picture.context("The server sent no picture")?;
                return out
                    .save(&file, picture.format.as_str(), BASE64_STANDARD.decode(picture.data)?.into())
                    .await;
            }
            Self::Position(target) => {
                let at = target
                    .result_of(client, Action::Position {})
                    .await?
                    .position
                    .context("The server sent no position")?;
                return out.show(&at, || format!("{} {}", at.x, at.y));
            }
            Self::Actions(Scaled { sandbox, scaled_to }) => {
                let request = read_json::<ComputerActions>().await?;
                let request = ComputerActions { scaled_to: scaled_to.or(request.scaled_to), ..request };
                return Output { json: true }
                    .show(&client.run_actions(&sandbox, &request).await?.results, String::new);
            }
            Self::ToolCalls { target: Scaled { sandbox, scaled_to }, vendor, confirmed } => {
                let query = ToolCallQuery { vendor, scaled_to, confirmed: Some(confirmed) };
                let results = client.answer_tool_calls(&sandbox, &read_json().await?, &query).await?;
                return Output { json: true }.show(&results, String::new);
            }
            Self::Cdp(target) => {
                let devtools = client.open_devtools(&target.sandbox).await?;
                return out.show(&devtools, || inert(&devtools.websocket_url));
            }
            Self::Click { click: Clicking { button: Button { target, x, y, button }, keys }, count } => {
                (target, Action::Click { x, y, button, count, hold: keys.hold })
            }
            Self::DoubleClick(Clicking { button: Button { target, x, y, button }, keys }) => {
                (target, Action::DoubleClick { x, y, button, hold: keys.hold })
            }
            Self::Move { target, to: Place { x, y } } => (target, Action::Move { x, y }),
            Self::Down(Button { target, x, y, button }) => (target, Action::Down { x, y, button }),
            Self::Up(Button { target, x, y, button }) => (target, Action::Up { x, y, button }),
            Self::Drag { target, from: Place { x, y }, to_x, to_y, keys } => {
                (target, Action::Drag { x, y, to_x, to_y, via: Vec::new(), hold: keys.hold })
            }
            Self::Scroll { target, at, direction, clicks, keys } => {
                (target, Action::Scroll { x: Some(at.x), y: Some(at.y), direction, clicks, hold: keys.hold })
            }
            Self::Type { target, text } => (target.into(), Action::Type { text }),
            Self::Key { target, keys, seconds: Some(seconds), .. } => {
                (target.into(), Action::HoldKey { keys: keys.join(" "), seconds })
            }
            Self::Key { target, keys, repeat, .. } => {
                (target.into(), Action::Key { keys: keys.join(" "), repeat })
            }
            Self::KeyDown(Chord { target, keys }) => (target.into(), Action::KeyDown { keys }),
            Self::KeyUp(Chord { target, keys }) => (target.into(), Action::KeyUp { keys }),
        };
        client.send_input(&sandbox, &action, &ScaledTo { scaled_to }).await?;
        if out.json { out.show(&action, String::new) } else { Ok(()) }
    }
}

impl Scaled {
    async fn result_of(self, client: &Client, action: ComputerAction) -> Result<ActionResult> {
        let request = ComputerActions { actions: vec![action], scaled_to: self.scaled_to };
        Ok(client.run_actions(&self.sandbox, &request).await?.results.pop().unwrap_or_default())
    }
}

fn format_of(file: &Path) -> PictureFormat {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "jpg" || extension == "jpeg" { PictureFormat::Jpeg } else { PictureFormat::Png }
}

async fn read_json<T: DeserializeOwned>() -> Result<T> {
    let (mut bytes, most) = (Vec::new(), limits::JSON_BODY_BYTES);
    tokio::io::stdin().take(most as u64 + 1).read_to_end(&mut bytes).await?;
    anyhow::ensure!(bytes.len() <= most, "Standard input is past {} MiB. Send fewer actions.", most >> 20);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_malformed, "Standard input is not UTF-8. Save the file as UTF-8.");
    serde_json::from_str(&text).context("Standard input is not the JSON that this command takes")
}
