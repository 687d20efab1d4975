//! Hydrates the page that the server rendered. wasm-bindgen runs `main` when the module loads.

#[cfg(target_arch = "wasm32")]
fn main() {
    // A panic would otherwise show only as "unreachable".
    std::panic::set_hook(Box::new(|panic| leptos::logging::error!("{panic}")));
    pols_app::hydrate_in_slices(async {
        if let Some(body) = leptos::prelude::document().body() {
            leptos::mount::hydrate_from_async(body, pols_app::App).await.forget();
        }
    });
}

#[cfg(not(target_arch = "wasm32"))]
fn main() {}
