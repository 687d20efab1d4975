//! What holds without an X server.

use std::fs;
use std::os::unix::net::UnixListener;

use pols_channel::proto::computer_action::Action;
use pols_channel::proto::{ComputerAction, ScreenshotRequest};
use tonic::Code;

use crate::configure::named;
use crate::support::*;

#[tokio::test]
async fn neither_a_thumbnail_nor_a_refused_action_starts_the_desktop() {
    let guest = Guest::new().await;
    fs::create_dir_all(guest.path("tmp/.X11-unix")).unwrap();
    let display = UnixListener::bind(guest.path("tmp/.X11-unix/X1")).unwrap();
    display.set_nonblocking(true).unwrap();
    assert_refused(
        guest.client().screenshot(ScreenshotRequest::default()).await,
        Code::Unavailable,
        "not running",
    );
    for (action, cause) in
        [(Action::Text("a".repeat(10_001)), "10,000"), (Action::Keys("a Nope".into()), "Nope")]
    {
        assert_refused(
            guest.client().act(ComputerAction { action: Some(action), hold: String::new() }).await,
            Code::InvalidArgument,
            cause,
        );
    }
    assert!(display.accept().is_err());

    let mut client = guest.client();
    let asking = client.screenshot(ScreenshotRequest { start_desktop: true, ..ScreenshotRequest::default() });
    let (screenshot, ()) = tokio::join!(asking, eventually(|| display.accept().is_ok()));
    assert_refused(screenshot, Code::Unavailable, "the desktop failed");
}

#[tokio::test]
async fn a_new_sandbox_gets_the_helper_commands_and_no_browser_lock_of_its_source() {
    let guest = Guest::new().await;
    guest.put("usr/local/bin/pols-browser", "the user's own");
    guest.put("home/user/.config/chromium/SingletonLock", "");
    std::os::unix::fs::chown(guest.path("home/user/.config/chromium"), Some(UID), None).unwrap();
    guest.client().configure(named("sbx_1", "box")).await.unwrap();
    assert!(fs::read_link(guest.path("usr/local/bin/pols-computer")).unwrap().ends_with("pols-guest"));
    assert_eq!(guest.get("usr/local/bin/pols-browser"), "the user's own");
    assert!(!guest.path("home/user/.config/chromium/SingletonLock").exists());
}
