use leptos::prelude::*;
use leptos_meta::provide_meta_context;
use leptos_router::{
    SsrMode,
    components::{ParentRoute, Route, Router, Routes},
    path,
};

use crate::{boot::provide_boot, frame::Frame, pages, parts::in_part, ui};

/// The whole document. `assets` is the address of the folder of built files.
#[cfg(feature = "ssr")]
pub fn shell(assets: &'static str) -> impl IntoView {
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=crate::server::theme().as_str()>
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <crate::assets::AssetLinks base=assets />
                <leptos_meta::MetaTags />
            </head>
            <body>
                <App />
            </body>
        </html>
    }
}

#[component]
pub fn App() -> impl IntoView {
    provide_meta_context();
    provide_boot();
    ui::support_dialog_commands();
    view! {
        <Router>
            <Routes fallback=pages::NotFound>
                <Route path=path!("/") view=pages::Home ssr=SsrMode::Async />
                <Route path=path!("/setup") view=in_part!(rest, SetupPage) ssr=SsrMode::Async />
                <Route path=path!("/login") view=in_part!(rest, LoginPage) ssr=SsrMode::Async />
                <Route path=path!("/login/code") view=in_part!(rest, CodePage) ssr=SsrMode::Async />
                <Route path=path!("/invite") view=in_part!(rest, InvitePage) ssr=SsrMode::Async />
                <Route path=path!("/reset") view=in_part!(rest, ResetPage) ssr=SsrMode::Async />
                <Route path=path!("/login/cli") view=in_part!(rest, DeviceLoginPage) ssr=SsrMode::Async />
                <Route path=path!("/view/:link/:tab?") view=in_part!(shared, SharedViewPage) ssr=SsrMode::Async />
                <ParentRoute path=path!("") view=Frame ssr=SsrMode::Async>
                    <Route path=path!("/sandboxes") view=pages::SandboxesPage />
                    <Route path=path!("/sandboxes/:sandbox/:tab?") view=in_part!(sandbox, SandboxPage) />
                    <Route path=path!("/agents/tries/:tries") view=in_part!(rest, TriesPage) />
                    <Route path=path!("/templates") view=in_part!(rest, TemplatesPage) />
                    <Route path=path!("/volumes") view=in_part!(rest, VolumesPage) />
                    <Route path=path!("/vault") view=in_part!(rest, VaultPage) />
                    <Route path=path!("/usage") view=in_part!(rest, UsagePage) />
                    <Route path=path!("/settings") view=in_part!(rest, SettingsPage) />
                    <Route path=path!("/system") view=in_part!(rest, SystemPage) />
                    <Route path=path!("/activity") view=in_part!(rest, ActivityPage) />
                    <Route path=path!("/inbox") view=in_part!(rest, InboxPage) />
                    <Route path=path!("/connections") view=in_part!(rest, ConnectionsPage) />
                    <Route path=path!("/reference") view=in_part!(rest, ReferencePage) />
                    <Route path=path!("/account") view=in_part!(rest, AccountPage) />
                </ParentRoute>
            </Routes>
        </Router>
        <ui::ToastRegion />
    }
}
