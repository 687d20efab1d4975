//! Computer use. Positions are pixels from the top left of the desktop, or of the scaled picture that a call names.

use crate::{Point, ScreenSize, Timestamp};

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
        Back,
        Forward,
    }
}

wire_enum! {
    pub enum Vendor {
        Anthropic,
        Openai,
        Gemini,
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
        /// Scale the picture down to this width, from 16 to 3840.
        pub max_width: Option<u32>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub format: Option<PictureFormat>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ScaledTo {
        /// The size of the picture in which the positions were read, such as `1280x720`.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>))]
        pub scaled_to: Option<ScreenSize>,
    }

    /// Without `x` and `y`, the mouse acts where it is. `hold` names keys that are down meanwhile, such as
    /// `ctrl+shift`. A key or a button that stays down is let go 30 seconds after the last action, and at once
    /// when a person takes control or the call that pressed it fails.
    #[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
    pub enum ComputerAction {
        Click {
            x: Option<u32>,
            y: Option<u32>,
            #[serde(default)]
            button: MouseButton,
            /// From 1 to 3.
            count: Option<u32>,
            hold: Option<String>,
        },
        DoubleClick {
            x: Option<u32>,
            y: Option<u32>,
            #[serde(default)]
            button: MouseButton,
            hold: Option<String>,
        },
        Move { x: u32, y: u32 },
        /// Presses a mouse button, and keeps it down.
        Down {
            x: Option<u32>,
            y: Option<u32>,
            #[serde(default)]
            button: MouseButton,
        },
        Up {
            x: Option<u32>,
            y: Option<u32>,
            #[serde(default)]
            button: MouseButton,
        },
        /// With the left button.
        Drag {
            x: u32,
            y: u32,
            to_x: u32,
            to_y: u32,
            /// Up to 200 points on the way.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            via: Vec<Point>,
            hold: Option<String>,
        },
        /// From 1 to 50 clicks of the wheel.
        Scroll { x: Option<u32>, y: Option<u32>, direction: ScrollDirection, clicks: u32, hold: Option<String> },
        /// Up to 10,000 characters, into the focused window.
        Type { text: String },
        /// Chords to press in turn, such as "ctrl+l" or "Escape Tab Tab".
        Key {
            keys: String,
            /// From 1 to 100.
            repeat: Option<u32>,
        },
        /// Presses one chord, and keeps it down.
        KeyDown { keys: String },
        KeyUp { keys: String },
        /// For up to 30 seconds.
        HoldKey { keys: String, seconds: f64 },
        Wait { seconds: f64 },
        /// Gives the pointer's `position`.
        Position {},
        /// Gives a `picture`, once the screen has settled.
        Screenshot {
            max_width: Option<u32>,
            #[serde(default)]
            format: PictureFormat,
        },
        /// Gives a `picture` of this area, enlarged to fit a screenshot.
        Zoom {
            x: u32,
            y: u32,
            width: u32,
            height: u32,
            #[serde(default)]
            format: PictureFormat,
        },
        /// Starts the browser unless it is running.
        OpenBrowser {},
        /// In the browser's front tab. This and the next three give its `url`.
        Navigate { url: String },
        GoBack {},
        GoForward {},
        PageUrl {},
    }

    #[serde(deny_unknown_fields)]
    pub struct ComputerActions {
        /// From 1 to 50. All are checked before the first is done.
        pub actions: Vec<ComputerAction>,
        /// Pictures have this size, and positions are their pixels. By default it is the desktop's.
        pub scaled_to: Option<ScreenSize>,
    }

    pub struct ActionResults {
        /// One for each action.
        pub results: Vec<ActionResult>,
    }

    #[derive(Default)]
    pub struct ActionResult {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub position: Option<Point>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub picture: Option<Picture>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
    }

    pub struct Picture {
        pub format: PictureFormat,
        pub width: u32,
        pub height: u32,
        /// Pixels of the desktop to each of its own, from left to right.
        pub scale: f64,
        /// In base64.
        pub data: String,
    }

    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ToolCallQuery {
        #[cfg_attr(feature = "openapi", param(inline))]
        pub vendor: Vendor,
        /// The size of screenshots, in whose pixels the model answers. By default it fits within 1366x800.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>))]
        pub scaled_to: Option<ScreenSize>,
        /// A person has confirmed the calls that the vendor's safety check stopped.
        pub confirmed: Option<bool>,
    }

    /// Items in the form of a model's API.
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    pub struct VendorJson(pub serde_json::Value);

    /// A way to the DevTools of the browser on the desktop, for Playwright or Puppeteer.
    pub struct DevTools {
        /// It needs no other credential, so treat it as a secret.
        pub websocket_url: String,
        /// After this it opens no new connection. One that is open lasts as long as its maker's key.
        pub expires_at: Timestamp,
    }
}

impl ComputerAction {
    /// Whether it leaves the desktop as it is.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Wait { .. }
                | Self::Position {}
                | Self::Screenshot { .. }
                | Self::Zoom { .. }
                | Self::PageUrl {}
        )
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

            /// Use the mouse or the keyboard once
            send_input(sb: Path<str>, action: Json<ComputerAction>, query: Query<ScaledTo>) -> NoContent {
                route: POST "/sandboxes/{sb}/computer/input", tag: computer, reply: "Done",
                who: Controller, scope: Desktop, by: desktops.act,
                seconds: limits::DESKTOP_ACTION_SECONDS,
            }

            /// Do several actions in turn, screenshots among them
            run_actions(sb: Path<str>, request: Json<ComputerActions>) -> Json<ActionResults> {
                route: POST "/sandboxes/{sb}/computer/actions", tag: computer, reply: "What each action gave",
                who: Controller, scope: Desktop, by: desktops.run_actions,
                seconds: limits::DESKTOP_ACTION_SECONDS,
            }

            /// Do a model's calls of its computer tool
            ///
            /// The body is one call, or all that the model said in a turn. Whatever else that holds is skipped.
            answer_tool_calls(sb: Path<str>, calls: Json<VendorJson>, query: Query<ToolCallQuery>) -> Json<VendorJson> {
                route: POST "/sandboxes/{sb}/computer/tool-calls", tag: computer,
                reply: "The list of results to send to the model",
                who: Controller, scope: Desktop, by: adapter,
                seconds: limits::DESKTOP_ACTION_SECONDS,
            }

            /// Navigate, read, click or fill in the browser on the desktop
            use_browser(sb: Path<str>, action: Json<BrowserAction>) -> Json<BrowserResult> {
                route: POST "/sandboxes/{sb}/browser", tag: computer, reply: "The tabs, and what was read",
                who: Controller, scope: Desktop, by: desktops.use_browser,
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
