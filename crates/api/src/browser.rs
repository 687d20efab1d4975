//! The browser on the desktop, driven without pixels.

use std::fmt;

wire! {
    #[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
    pub enum BrowserAction {
        /// Starts the browser if need be, and waits for the page to load.
        Navigate { url: String },
        Back {},
        Forward {},
        Reload {},
        ListTabs {},
        /// Starts the browser if need be.
        OpenTab { url: Option<String> },
        SwitchTab { tab: String },
        /// The one in front, unless another is named.
        CloseTab { tab: Option<String> },
        /// The page's text, as a person would copy it.
        Text {
            /// An earlier result's `next_offset`.
            #[serde(default)]
            offset: u32,
        },
        /// The accessibility tree, with a reference for each element.
        Tree {
            /// Only what can be clicked or filled.
            #[serde(default)]
            interactive: bool,
            /// An earlier result's `next_offset`.
            #[serde(default)]
            offset: u32,
        },
        Click {
            #[serde(rename = "ref")]
            reference: String,
            /// Answer OK if the page asks for confirmation. By default the answer is Cancel.
            #[serde(default)]
            confirm: bool,
        },
        /// Replaces a field's text, chooses an option by its label, or sets a checkbox to `true` or `false`.
        Fill {
            #[serde(rename = "ref")]
            reference: String,
            value: String,
            /// Press Enter afterwards.
            #[serde(default)]
            submit: bool,
        },
        /// Clicks what opens a file chooser, and chooses these files of the sandbox.
        Upload {
            #[serde(rename = "ref")]
            reference: String,
            paths: Vec<String>,
        },
        /// The latest messages and errors of the page.
        Console {},
        /// What the page has requested.
        Network {},
    }

    pub struct BrowserTab {
        pub id: String,
        pub url: String,
        pub title: String,
    }

    #[derive(Default)]
    pub struct BrowserResult {
        /// After the action. The first is in front, and actions apply to it.
        pub tabs: Vec<BrowserTab>,
        /// What was read, at most 50,000 characters of it.
        pub text: Option<String>,
        /// Where the rest of it starts, if there is more.
        pub next_offset: Option<u32>,
        /// What else happened, such as a dialog that the page opened.
        pub notes: Vec<String>,
    }
}

/// For a person or a model to read.
impl fmt::Display for BrowserResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, BrowserTab { id, url, title }) in self.tabs.iter().enumerate() {
            writeln!(f, "Tab {id}{}: {title:?} {url}", if index == 0 { " (in front)" } else { "" })?;
        }
        if self.tabs.is_empty() {
            writeln!(f, "No tab is open.")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        if let Some(offset) = self.next_offset {
            writeln!(f, "This is only a part. The rest starts at offset {offset}.")?;
        }
        match self.text.as_deref().map(str::trim_end) {
            Some("") => writeln!(f, "\n(nothing)"),
            Some(text) => writeln!(f, "\n{text}"),
            None => Ok(()),
        }
    }
}

impl BrowserAction {
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::ListTabs {} | Self::Text { .. } | Self::Tree { .. } | Self::Console {} | Self::Network {}
        )
    }
}
