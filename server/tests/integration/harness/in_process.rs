//! The server's HTTP side within the test's process, on the fake driver.

use std::{
    net::TcpListener,
    path::Path,
    sync::{Arc, Mutex, Once},
};

use pols_control::NewAccount;
use pols_driver::fake::FakeDriver;
use tokio::runtime::Runtime;

use super::{EMAIL, PASSWORD};

static PANICKED_THREADS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct InProcess {
    runtime: Option<Runtime>,
    thread_name: String,
    pub port: u16,
}

impl InProcess {
    /// Returns the owner's API key.
    pub async fn bootstrap(data_dir: &Path) -> String {
        let state_dir = data_dir.join("state");
        std::fs::create_dir_all(&state_dir).unwrap();
        let account = NewAccount {
            name: "owner".into(),
            email: EMAIL.into(),
            password: PASSWORD.into(),
            org: "Example".into(),
        };
        pols_control::bootstrap(&state_dir, account).await.unwrap()
    }

    pub async fn start(data_dir: &Path, flags: &[String]) -> Self {
        static WATCH_PANICS: Once = Once::new();
        WATCH_PANICS.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                PANICKED_THREADS.lock().unwrap().extend(std::thread::current().name().map(str::to_owned));
                report(panic);
            }));
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, thread_name) = (listener.local_addr().unwrap().port(), data_dir.display().to_string());
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_name(&thread_name)
            .build()
            .unwrap();
        let arguments =
            [env!("CARGO_BIN_EXE_pols-server"), "serve", "--warm-pool", "0", "--data-dir", &thread_name]
                .map(String::from);
        let drivers = Arc::<FakeDriver>::default().drivers();
        let starting =
            runtime.spawn(pols_server::serve_with([&arguments, flags].concat(), drivers, listener));
        let server = Self { runtime: Some(runtime), thread_name, port };
        starting.await.unwrap().unwrap();
        server
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        let has_panicked = PANICKED_THREADS.lock().unwrap().contains(&self.thread_name);
        // A runtime cannot be dropped within another.
        let runtime = self.runtime.take();
        std::thread::spawn(|| drop(runtime)).join().unwrap();
        assert!(std::thread::panicking() || !has_panicked, "the server panicked");
    }
}
