//! The accessibility tree as indented lines, each with the reference by which to click or fill its element.

use std::collections::HashMap;

use pols_api::text::shortened;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cdp::LINE_CHARS,
    page::{Document, Page},
};
use crate::Result;

const MAX_INDENT: usize = 30;
const MAX_TREE_BYTES: usize = 8 << 20;
/// These only group or lay out others, unless they have a name or take the focus.
const PLAIN_ROLES: [&str; 7] =
    ["none", "generic", "paragraph", "LabelText", "LineBreak", "MenuListPopup", "StaticText"];
const STATES: [&str; 9] =
    ["checked", "disabled", "expanded", "focused", "level", "pressed", "required", "selected", "url"];

#[derive(Deserialize)]
struct Tree {
    nodes: Vec<Node>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Node {
    node_id: String,
    ignored: bool,
    role: Boxed,
    name: Boxed,
    value: Boxed,
    properties: Vec<Property>,
    child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    element: Option<u64>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Boxed {
    value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Boxed,
}

/// A node that has yet to be printed.
struct Pending {
    document: usize,
    id: String,
    depth: usize,
    /// Of the nearest printed node above it. Its own text need not be said again.
    said: [String; 2],
}

pub(super) async fn read(page: &mut Page<'_>, only_interactive: bool) -> Result<String> {
    let documents = page.documents().await?;
    // Each node is taken out as it is printed, so a cycle cannot repeat one.
    let mut trees: HashMap<usize, HashMap<String, Node>> = HashMap::new();
    let (mut lines, mut pending) = (String::new(), Vec::new());
    pending.extend(load(page, &documents, 0, 0, &mut trees).await?);
    while let Some(Pending { document, id, depth, said }) =
        pending.pop().filter(|_| lines.len() < MAX_TREE_BYTES)
    {
        let Some(node) = trees.get_mut(&document).and_then(|nodes| nodes.remove(&id)) else { continue };
        let is_shown = node.is_worth_a_line(&said) && (!only_interactive || node.is_interactive());
        if is_shown {
            lines +=
                &format!("{}{}\n", "  ".repeat(depth.min(MAX_INDENT)), node.line(&documents[document].tag));
        }
        let depth = depth + usize::from(is_shown);
        let said = if is_shown {
            [&node.name, &node.value].map(|part| shortened(&part.text(), LINE_CHARS))
        } else {
            said
        };
        let children = node
            .child_ids
            .iter()
            .rev()
            .filter(|id| trees.get(&document).is_some_and(|nodes| nodes.contains_key(*id)));
        pending.extend(children.map(|id| Pending { document, id: id.clone(), depth, said: said.clone() }));
        if node.role.value == "Iframe" && trees.len() < documents.len() {
            let described = page
                .cdp
                .call(
                    &documents[document].session,
                    "DOM.describeNode",
                    json!({"backendNodeId": node.element}),
                )
                .await;
            let frame = described.map(|mut reply| reply["node"]["frameId"].take()).unwrap_or_default();
            if let Some(inner) = documents
                .iter()
                .position(|inner| frame == *inner.frame)
                .filter(|inner| !trees.contains_key(inner))
            {
                pending.extend(load(page, &documents, inner, depth, &mut trees).await.ok().flatten());
            }
        }
    }
    Ok(lines)
}

/// Returns its root.
async fn load(
    page: &mut Page<'_>,
    documents: &[Document],
    document: usize,
    depth: usize,
    trees: &mut HashMap<usize, HashMap<String, Node>>,
) -> Result<Option<Pending>> {
    let Some(Document { session, frame, .. }) = documents.get(document) else { return Ok(None) };
    let nodes = trees.entry(document).or_default();
    let tree: Tree =
        page.cdp.call_for(session, "Accessibility.getFullAXTree", json!({"frameId": frame})).await?;
    let root = tree.nodes.first().map(|root| Pending {
        document,
        id: root.node_id.clone(),
        depth,
        said: Default::default(),
    });
    nodes.extend(tree.nodes.into_iter().map(|node| (node.node_id.clone(), node)));
    Ok(root)
}

impl Boxed {
    fn text(&self) -> String {
        match &self.value {
            Value::Null => String::new(),
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        }
    }
}

impl Node {
    fn is_interactive(&self) -> bool {
        let is_on = |property: &Property| property.value.value == true;
        self.role.value != "RootWebArea"
            && self
                .properties
                .iter()
                .any(|property| ["focusable", "disabled"].contains(&&*property.name) && is_on(property))
    }

    fn is_worth_a_line(&self, said: &[String; 2]) -> bool {
        let (role, name) = (self.role.text(), self.name.text());
        let is_plain = PLAIN_ROLES.contains(&&*role) && !self.is_interactive();
        !self.ignored && self.element.is_some() && !(is_plain && (name.is_empty() || said.contains(&name)))
    }

    fn line(&self, tag: &str) -> String {
        // Quoted, so that a page's text cannot pass for a line or a reference.
        let quoted = |text: &str| json!(shortened(text, LINE_CHARS)).to_string();
        let role = self.role.text().replace("StaticText", "text").replace("RootWebArea", "page");
        let mut parts = vec![role.chars().filter(char::is_ascii_alphanumeric).collect()];
        parts.extend(Some(self.name.text()).filter(|name| !name.is_empty()).map(|name| quoted(&name)));
        parts.push(format!("[ref={tag}-{}]", self.element.unwrap_or(0)));
        parts.extend(
            Some(self.value.text())
                .filter(|value| !value.is_empty())
                .map(|value| format!("value={}", quoted(&value))),
        );
        for Property { name, value } in
            self.properties.iter().filter(|property| STATES.contains(&&*property.name))
        {
            match value.text().as_str() {
                "" | "false" => {}
                "true" => parts.push(name.clone()),
                other => parts.push(format!("{name}={}", quoted(other))),
            }
        }
        parts.join(" ")
    }
}
