//! What the palette offers: the page's own links and buttons that carry `data-palette`, those of other pages, and
//! sandboxes with their actions.

use std::time::Duration;

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{SandboxId, Status};
use web_sys::HtmlElement;

use crate::{browser, error::Error, paths, ui::Toasts};

/// The `data-palette` of each, its icon and its page.
const OF_OTHER_PAGES: [[&str; 3]; 8] = [
    ["Start an agent", "icon-[bot]", paths::SANDBOXES],
    ["New sandbox", "icon-[plus]", paths::SANDBOXES],
    ["New vault entry", "icon-[plus]", paths::VAULT],
    ["Import a .env file", "icon-[file-input]", paths::VAULT],
    ["New volume", "icon-[plus]", paths::VOLUMES],
    ["Invite someone", "icon-[user-plus]", paths::SETTINGS],
    ["New API key", "icon-[plus]", paths::SETTINGS],
    ["Export usage as CSV", "icon-[download]", paths::USAGE],
];

/// The word that finds each, the tab that has it, and its `data-palette` unless the tab itself is meant.
const OF_A_SANDBOX: [[&str; 3]; 14] = [
    ["desktop", "desktop", ""],
    ["terminal", "terminal", ""],
    ["changes", "changes", ""],
    ["history", "history", ""],
    ["files", "files", ""],
    ["settings", "settings", ""],
    ["share", "settings", "Share this sandbox"],
    ["fork", "settings", "Fork this sandbox"],
    ["template", "settings", "Save as a template"],
    ["checkpoint", "changes", "Take a checkpoint"],
    ["pause", "settings", "Pause this sandbox"],
    ["resume", "settings", "Resume this sandbox"],
    ["stop", "settings", "Stop this sandbox"],
    ["delete", "settings", "Delete this sandbox"],
];

#[derive(Clone)]
pub struct Command {
    pub text: String,
    pub icon: String,
    /// Of a sandbox.
    pub status: Option<Status>,
    /// Where to go first.
    pub page: Option<String>,
    /// The `data-palette` of what to press there, and a selector for what must be around it.
    press: Option<(String, String)>,
}

/// Those that are deleted come last.
#[server(prefix = "/fn", endpoint = "find_sandboxes", input = Json)]
async fn find_sandboxes(search: String) -> Result<Vec<(SandboxId, String, Status)>, Error> {
    crate::server::run(|control, actor| async move {
        let mut found = Vec::new();
        let kinds = [(None, 8), (Some(Status::Deleted), 3)];
        for (status, limit) in kinds.into_iter().take(if search.trim().is_empty() { 1 } else { 2 }) {
            let query = pols_api::SandboxQuery {
                search: Some(search.clone()),
                status,
                limit: Some(limit),
                ..Default::default()
            };
            found.extend(control.sandboxes.list_sandboxes(&actor, query).await?.items);
        }
        // Newer ones whose names hold this one's could crowd it out.
        let exact =
            control.sandboxes.sandbox_summary(&actor, search.trim()).await.ok().map(|exact| exact.sandbox);
        found.retain(|other| exact.as_ref().is_none_or(|exact| exact.id != other.id));
        Ok(exact.into_iter().chain(found).map(|sandbox| (sandbox.id, sandbox.name, sandbox.status)).collect())
    })
    .await
}

fn title(element: &HtmlElement) -> String {
    element.get_attribute("data-palette").unwrap_or_default()
}

/// All but the sandboxes. This page's come first.
pub fn matching(search: &str) -> Vec<Command> {
    let search = search.trim().to_ascii_lowercase();
    let fits =
        |words: String| search.split_whitespace().all(|word| words.to_ascii_lowercase().contains(word));
    let (mut links, mut buttons) = (Vec::new(), Vec::new());
    let mut seen = Vec::new();
    for element in ["main [data-palette]", "[data-palette]"].into_iter().flat_map(browser::find_all) {
        let text = title(&element);
        if !seen.contains(&text)
            && fits(format!("{text} {}", element.get_attribute("data-keywords").unwrap_or_default()))
        {
            let icon = element.first_element_child().map(|icon| icon.class_name()).unwrap_or_default();
            // Until something is typed, links come first, so that a stray Enter changes nothing.
            let list =
                if element.has_attribute("href") || !search.is_empty() { &mut links } else { &mut buttons };
            list.push(Command {
                text: text.clone(),
                icon,
                status: None,
                page: None,
                press: Some((text.clone(), String::new())),
            });
        }
        seen.push(text);
    }
    let others = OF_OTHER_PAGES
        .iter()
        .filter(|[text, ..]| !seen.iter().any(|seen| seen == text) && fits((*text).into()));
    let others = others.map(|&[text, icon, page]| Command {
        text: text.into(),
        icon: icon.into(),
        status: None,
        page: Some(page.into()),
        press: Some((text.into(), "main".into())),
    });
    links.into_iter().chain(buttons).chain(others).collect()
}

/// Two words name a sandbox and one of its actions, in either order.
pub async fn of_sandboxes(search: String) -> Vec<Command> {
    let search = search.to_ascii_lowercase();
    let actions_of =
        |word: &str| Vec::from_iter(OF_A_SANDBOX.iter().filter(|[action, ..]| action.starts_with(word)));
    let (name, actions) = match search.split_whitespace().collect::<Vec<_>>()[..] {
        [name, word] if !actions_of(word).is_empty() => (name, actions_of(word)),
        [word, name] if !actions_of(word).is_empty() => (name, actions_of(word)),
        _ => (search.as_str(), vec![&["", "", ""]]),
    };
    let mut commands = Vec::new();
    for (id, name, status) in find_sandboxes(name.to_owned()).await.unwrap_or_default() {
        // A deleted sandbox's name may belong to another by now.
        let address = if status == Status::Deleted { id.as_str() } else { &name };
        commands.extend(actions.iter().map(|&&[word, tab, button]| Command {
            text: if word.is_empty() { name.clone() } else { format!("{name}: {word}") },
            icon: "icon-[box]".into(),
            status: Some(status),
            page: Some(paths::sandbox_tab(address, tab)),
            press: (!button.is_empty()).then(|| (button.into(), format!("[data-sandbox='{id}']"))),
        }));
    }
    commands
}

impl Command {
    /// The one that it presses, if that is on the page.
    pub fn button(&self) -> Option<web_sys::HtmlElement> {
        let (text, around) = self.press.as_ref()?;
        browser::find_all(&format!("{around} [data-palette]"))
            .into_iter()
            .find(|element| title(element) == *text)
    }

    /// Waits for its button, if its page is still loading.
    pub async fn press(self, toasts: Toasts) {
        let Some((text, _)) = &self.press else { return };
        for _ in 0..50 {
            if let Some(element) = self.button() {
                return match element
                    .get_attribute("aria-description")
                    .filter(|_| element.has_attribute("aria-disabled"))
                {
                    Some(why_not) => toasts.info(&why_not),
                    None => element.click(),
                };
            }
            browser::sleep(Duration::from_millis(100)).await;
        }
        toasts.info(&format!("“{text}” is not possible now."));
    }
}
