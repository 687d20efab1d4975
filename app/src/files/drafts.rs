//! Unsaved edits, by sandbox and path. Call these only from effects and event handlers.

use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::text::Text;

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(js_name = draftNames)]
    fn names() -> Vec<String>;

    #[wasm_bindgen(js_name = readDraft)]
    fn read(name: &str) -> Option<String>;

    #[wasm_bindgen(js_name = writeDraft)]
    fn write(name: &str, content: Option<String>);
}

#[derive(Serialize, Deserialize)]
pub struct Draft {
    pub began_from: Text,
    pub edited: String,
}

/// Paths are absolute, so the first slash ends the sandbox's id.
fn name(sandbox: &str, path: &str) -> String {
    format!("{sandbox}{path}")
}

pub fn get(sandbox: &str, path: &str) -> Option<Draft> {
    serde_json::from_str(&read(&name(sandbox, path))?).ok()
}

pub fn set(sandbox: &str, path: &str, draft: Option<Draft>) {
    write(&name(sandbox, path), draft.and_then(|draft| serde_json::to_string(&draft).ok()));
}

pub fn paths(sandbox: &str) -> Vec<String> {
    let of_sandbox =
        |name: &String| Some(name.strip_prefix(sandbox).filter(|path| path.starts_with('/'))?.to_owned());
    names().iter().filter_map(of_sandbox).collect()
}

/// Takes along the drafts of a file, or of all in a folder. None replaces another.
pub fn follow_move(sandbox: &str, from: &str, to: &str) {
    for path in paths(sandbox) {
        let rest = path.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let free =
            rest.map(|rest| name(sandbox, &format!("{to}{rest}"))).filter(|moved| read(moved).is_none());
        if let Some(moved) = free {
            write(&moved, read(&name(sandbox, &path)));
            write(&name(sandbox, &path), None);
        }
    }
}
