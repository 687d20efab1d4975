//! Computer use. Positions are pixels of the full-size desktop, from its top left.

use crate::Timestamp;

pub const DESKTOP_WIDTH: u32 = 1920;
pub const DESKTOP_HEIGHT: u32 = 1080;

wire_enum! {
    #[derive(Default)]
    pub enum PictureFormat {
        #[default]
        Png,
        Jpeg,
    }
}

impl PictureFormat {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }
}

wire_enum! {
    #[derive(Default)]
    pub enum MouseButton {
        #[default]
        Left,
        Middle,
        Right,
    }
}

wire_enum! {
    pub enum ScrollDirection {
        Up,
        Down,
        Left,
        Right,
    }
}

wire! {
    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ScreenshotQuery {
        /// Scale the picture down to this width, from 16 to 1920.
        pub max_width: Option<u32>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub format: Option<PictureFormat>,
    }

    #[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
    pub enum ComputerAction {
        Click {
            x: u32,
            y: u32,
            #[serde(default)]
            button: MouseButton,
        },
        DoubleClick {
            x: u32,
            y: u32,
            #[serde(default)]
            button: MouseButton,
        },
        /// With the left button.
        Drag { x: u32, y: u32, to_x: u32, to_y: u32 },
        /// Up to 10,000 characters, into the focused window.
        Type { text: String },
        /// Chords to press in turn, such as "ctrl+l" or "Escape Tab Tab".
        Key { keys: String },
        /// From 1 to 50 clicks of the wheel.
        Scroll { x: u32, y: u32, direction: ScrollDirection, clicks: u32 },
    }

    /// A way to the DevTools of the browser on the desktop, for Playwright or Puppeteer.
    pub struct DevTools {
        /// It needs no other credential, so treat it as a secret.
        pub websocket_url: String,
        /// After this it opens no new connection. One that is open lasts as long as its maker's key.
        pub expires_at: Timestamp,
    }
}

#[macro_export]
macro_rules! computer_endpoints {
    ($declare:ident) => {
        $declare! {
            /// Picture the desktop, starting it if need be
            take_screenshot(sb: Path<str>, query: Query<ScreenshotQuery>) -> Download {
                route: GET "/sandboxes/{sb}/computer/screenshot", tag: computer, reply: "The picture",
                who: Viewer, scope: Desktop, by: adapter,
                types: ["image/png", "image/jpeg"],
            }

            /// Click, drag, type, press keys or scroll
            send_input(sb: Path<str>, action: Json<ComputerAction>) -> NoContent {
                route: POST "/sandboxes/{sb}/computer/input", tag: computer, reply: "Done",
                who: Controller, scope: Desktop, by: desktops.act,
                seconds: limits::DESKTOP_ACTION_SECONDS,
            }

            /// Get an address, valid for 5 minutes, of the DevTools of the browser on the desktop
            open_devtools(sb: Path<str>) -> Json<DevTools> {
                route: POST "/sandboxes/{sb}/computer/devtools", tag: computer, reply: "The address",
                who: Controller, scope: Desktop, by: desktops.open_devtools,
                seconds: limits::DESKTOP_ACTION_SECONDS,
            }
        }
    };
}
