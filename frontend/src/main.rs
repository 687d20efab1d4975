//! Hydrates the page that the server rendered. wasm-bindgen runs `main` when the module loads.

#[cfg(target_arch = "wasm32")]
fn main() {
    use leptos::prelude::*;

    // A panic would otherwise show only as "unreachable".
    std::panic::set_hook(Box::new(|panic| leptos::logging::error!("{panic}")));
    any_spawner::Executor::init_wasm_bindgen().ok();
    leptos::task::spawn_local(async {
        let Some(body) = document().body() else { return };
        let hydrated = pols_app::Hydrated::default();
        let app = {
            let hydrated = hydrated.clone();
            move || {
                provide_context(hydrated);
                pols_app::App()
            }
        };
        leptos::mount::hydrate_from_async(body, app).await.forget();
        hydrated.0.set(true);
        if let Some(html) = document().document_element() {
            _ = html.set_attribute("data-hydrated", "");
        }
    });
}

#[cfg(not(target_arch = "wasm32"))]
fn main() {}
