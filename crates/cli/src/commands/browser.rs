use anyhow::Result;
use clap::{Args, Subcommand};
use pols_api::BrowserAction;
use pols_client::Client;

use super::computer::Target;
use crate::output::{Output, inert_lines};

/// Navigate, read, click and fill in a sandbox's browser
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols browser go web localhost:3000
  pols browser tree web --interactive
  pols browser fill web 3fa1c-42 'a search' --submit

Each acts on the tab in front, and prints the tabs.")]
pub enum Browser {
    /// Go to an address and wait for the page, starting the browser if need be
    Go {
        #[command(flatten)]
        target: Target,
        /// Such as example.com or file:///home/user/index.html
        url: String,
        /// Open it in a new tab
        #[arg(long)]
        new_tab: bool,
    },
    /// Go back
    Back(Target),
    /// Go forward
    Forward(Target),
    /// Load the page again
    Reload(Target),
    /// List the tabs
    Tabs(Target),
    /// Bring a tab to the front
    Switch {
        #[command(flatten)]
        target: Target,
        /// Its id
        tab: String,
    },
    /// Close a tab
    Close {
        #[command(flatten)]
        target: Target,
        /// Its id [default: the one in front]
        tab: Option<String>,
    },
    /// Print the page's text
    Text(Reading),
    /// Print the page's accessibility tree, with a reference for each element
    Tree {
        #[command(flatten)]
        reading: Reading,
        /// Only what can be clicked or filled
        #[arg(long)]
        interactive: bool,
    },
    /// Click an element
    Click {
        #[command(flatten)]
        element: Element,
        /// Answer OK, not Cancel, if the page asks for confirmation
        #[arg(long)]
        confirm: bool,
    },
    /// Replace a field's text, choose an option, or set a checkbox
    Fill {
        #[command(flatten)]
        element: Element,
        /// The text, an option's label, or true or false
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Press Enter afterwards
        #[arg(long)]
        submit: bool,
    },
    /// Click what opens a file chooser, and choose files
    Upload {
        #[command(flatten)]
        element: Element,
        /// In the sandbox
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// Print the page's latest console messages and errors
    Console(Target),
    /// List what the page has requested
    Network(Target),
}

#[derive(Args)]
pub struct Reading {
    #[command(flatten)]
    target: Target,
    /// Where to go on in a long page
    #[arg(long, default_value_t = 0)]
    offset: u32,
}

#[derive(Args)]
pub struct Element {
    #[command(flatten)]
    target: Target,
    /// From `pols browser tree`
    #[arg(value_name = "REF")]
    reference: String,
}

impl Browser {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (target, action) = match self {
            Self::Go { target, url, new_tab: false } => (target, BrowserAction::Navigate { url }),
            Self::Go { target, url, new_tab: true } => (target, BrowserAction::OpenTab { url: Some(url) }),
            Self::Back(target) => (target, BrowserAction::Back {}),
            Self::Forward(target) => (target, BrowserAction::Forward {}),
            Self::Reload(target) => (target, BrowserAction::Reload {}),
            Self::Tabs(target) => (target, BrowserAction::ListTabs {}),
            Self::Switch { target, tab } => (target, BrowserAction::SwitchTab { tab }),
            Self::Close { target, tab } => (target, BrowserAction::CloseTab { tab }),
            Self::Text(Reading { target, offset }) => (target, BrowserAction::Text { offset }),
            Self::Tree { reading: Reading { target, offset }, interactive } => {
                (target, BrowserAction::Tree { interactive, offset })
            }
            Self::Click { element: Element { target, reference }, confirm } => {
                (target, BrowserAction::Click { reference, confirm })
            }
            Self::Fill { element: Element { target, reference }, value, submit } => {
                (target, BrowserAction::Fill { reference, value, submit })
            }
            Self::Upload { element: Element { target, reference }, paths } => {
                (target, BrowserAction::Upload { reference, paths })
            }
            Self::Console(target) => (target, BrowserAction::Console {}),
            Self::Network(target) => (target, BrowserAction::Network {}),
        };
        let result = client.use_browser(&target.sandbox, &action).await?;
        out.show(&result, || inert_lines(result.to_string().trim_end()))
    }
}
