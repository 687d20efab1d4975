use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use pols_api::{ComputerAction, MouseButton, PictureFormat, ScreenshotQuery, ScrollDirection};
use pols_client::Client;

use crate::{format::inert, output::Output};

/// See and drive a sandbox's desktop and browser
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols computer screenshot web screen.png
  pols computer click web 640 360
  pols computer type web example.com
  pols computer key web ctrl+l Return
  pols computer scroll web 640 360 down 5

Positions are pixels of the 1920x1080 desktop, from its top left.")]
pub enum Computer {
    /// Save a picture of the desktop
    Screenshot {
        #[command(flatten)]
        target: Target,
        /// A PNG, or a JPEG if it ends in .jpg or .jpeg; - writes a PNG to standard output
        file: PathBuf,
        /// Scale the picture down to this width
        #[arg(long, value_name = "PIXELS")]
        max_width: Option<u32>,
    },
    /// Click a mouse button
    Click(Click),
    /// Click a mouse button twice
    DoubleClick(Click),
    /// Drag with the left button
    Drag {
        #[command(flatten)]
        target: Target,
        /// Pixels from the left
        x: u32,
        /// Pixels from the top
        y: u32,
        /// Where to let go, from the left
        to_x: u32,
        /// Where to let go, from the top
        to_y: u32,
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
    },
    /// Turn the mouse wheel
    Scroll {
        #[command(flatten)]
        target: Target,
        /// Pixels from the left
        x: u32,
        /// Pixels from the top
        y: u32,
        /// up, down, left or right
        direction: ScrollDirection,
        /// From 1 to 50
        #[arg(default_value_t = 3)]
        clicks: u32,
    },
    /// Print an address, valid for 5 minutes, for Playwright or Puppeteer to drive the browser
    Cdp(Target),
}

#[derive(Args)]
pub struct Target {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
}

#[derive(Args)]
pub struct Click {
    #[command(flatten)]
    target: Target,
    /// Pixels from the left
    x: u32,
    /// Pixels from the top
    y: u32,
    /// left, middle or right
    #[arg(long, default_value_t)]
    button: MouseButton,
}

impl Computer {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (target, action) = match self {
            Self::Screenshot { target, file, max_width } => {
                return screenshot(client, out, &target.sandbox, file, max_width).await;
            }
            Self::Cdp(target) => {
                let devtools = client.open_devtools(&target.sandbox).await?;
                return out.show(&devtools, || inert(&devtools.websocket_url));
            }
            Self::Click(Click { target, x, y, button }) => (target, ComputerAction::Click { x, y, button }),
            Self::DoubleClick(Click { target, x, y, button }) => {
                (target, ComputerAction::DoubleClick { x, y, button })
            }
            Self::Drag { target, x, y, to_x, to_y } => (target, ComputerAction::Drag { x, y, to_x, to_y }),
            Self::Type { target, text } => (target, ComputerAction::Type { text }),
            Self::Key { target, keys } => (target, ComputerAction::Key { keys: keys.join(" ") }),
            Self::Scroll { target, x, y, direction, clicks } => {
                (target, ComputerAction::Scroll { x, y, direction, clicks })
            }
        };
        client.send_input(&target.sandbox, &action).await?;
        if out.json { out.show(&action, String::new) } else { Ok(()) }
    }
}

async fn screenshot(
    client: &Client,
    out: Output,
    sandbox: &str,
    file: PathBuf,
    max_width: Option<u32>,
) -> Result<()> {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    let format =
        if extension == "jpg" || extension == "jpeg" { PictureFormat::Jpeg } else { PictureFormat::Png };
    let picture =
        client.take_screenshot(sandbox, &ScreenshotQuery { max_width, format: Some(format) }).await?;
    out.save(&file, format.as_str(), picture.whole().await?.into()).await
}
