//! CodeMirror, through app/js/editor.ts.

use leptos::{html, prelude::*};
use wasm_bindgen::prelude::*;
use web_sys::HtmlElement;

use crate::{pages::use_query_value, screen::run_while_mounted, ui::use_toasts};

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = loadEditor)]
    async fn load() -> Result<JsValue, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    type Module;

    #[wasm_bindgen(method)]
    fn open(
        this: &Module,
        host: &HtmlElement,
        name: &str,
        text: &str,
        on_edit: &Closure<dyn Fn(String)>,
    ) -> View;

    #[derive(Clone)]
    type View;

    #[wasm_bindgen(method, js_name = setText)]
    fn set_text(this: &View, text: &str);

    #[wasm_bindgen(method, js_name = setReadOnly)]
    fn set_read_only(this: &View, is: bool);

    #[wasm_bindgen(method, js_name = goToLine)]
    fn go_to_line(this: &View, number: u32);

    #[wasm_bindgen(method)]
    fn dispose(this: &View);
}

struct Mounted(View, #[expect(dead_code, reason = "the script calls it")] Closure<dyn Fn(String)>);

impl Drop for Mounted {
    fn drop(&mut self) {
        self.0.dispose();
    }
}

/// Edits `text`, in the language of the file's `name`. Until its script has come, the text can be read.
pub fn code_editor(name: String, text: RwSignal<String>, is_read_only: Signal<bool>) -> AnyView {
    let (host, view, toasts) = (NodeRef::<html::Div>::new(), RwSignal::new(None::<View>), use_toasts());
    Effect::new(move || {
        let (Some(host), name) = (host.get(), name.clone()) else { return };
        run_while_mounted(async move {
            let Ok(module) = load().await.map(Module::unchecked_from_js) else {
                return toasts.error("The editor could not be loaded. Reload the page.");
            };
            let on_edit = Closure::new(move |edited| _ = text.try_set(edited));
            let mounted = Mounted(module.open(&host, &name, &text.read_untracked(), &on_edit), on_edit);
            view.set(Some(mounted.0.clone()));
            std::future::pending().await
        });
    });
    let line = use_query_value("line");
    Effect::new(move || view.get().iter().for_each(|view| view.set_text(&text.get())));
    Effect::new(move || view.get().iter().for_each(|view| view.set_read_only(is_read_only.get())));
    Effect::new(move || {
        view.get().zip(line.read().parse().ok()).iter().for_each(|(view, line)| view.go_to_line(*line))
    });
    // The parser drops a line end that directly follows `<pre>`.
    let plain = move || {
        view.read().is_none().then(|| view! { <pre class="absolute inset-0 overflow-auto py-1 pl-13.75 font-mono text-xs/5" tabindex="0"><code>{text.get()}</code></pre> })
    };
    view! { <div class="relative min-h-40 flex-1"><div class="absolute inset-0" node_ref=host></div> {plain}</div> }.into_any()
}
