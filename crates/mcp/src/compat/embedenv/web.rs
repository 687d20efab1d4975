//! Pages are fetched from inside the workspace, so its egress policy holds for them.

use pols_api::ExecRequest;
use pols_client::ExecEvent;

use crate::{
    call::{Call, Failure, Result},
    page_text::{FETCH_SECONDS, PAGE_BYTES, PageText},
    tool::{Hint, Tool, arguments},
};

/// It prints the page, and on its other stream any error and then a line with the page's type.
const CURL: [&str; 10] = [
    "curl",
    "--silent",
    "--show-error",
    "--fail-with-body",
    "--location",
    "--compressed",
    "--globoff",
    "--write-out",
    "%{stderr}\n%{content_type}",
    "--url",
];
const REPORT_BYTES: usize = 4 << 10;

arguments! {
    struct Scrape {
        url: String,
    }
}

pub fn tools() -> Vec<Tool> {
    let description = "Fetch a web page from the workspace and return its text, without scripts and styles.";
    Tool::new("local_page_scrape", Hint::Fetches, description, scrape).with_alias("web_fetch").into()
}

async fn scrape(call: Call, Scrape { url }: Scrape) -> Result<PageText> {
    if !["http://", "https://"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme)) {
        return Err(Failure::new(
            "url must be a whole http or https address, such as https://example.com/page.",
        ));
    }
    let command = CURL.map(String::from).into_iter().chain([url]).collect();
    let request = ExecRequest { command, timeout_seconds: Some(FETCH_SECONDS), ..ExecRequest::default() };
    let workspace = call.workspace().await?;
    let (_stdin, mut output) = call.api(|api| api.run_command(&workspace, &request)).await?;
    let (mut body, mut report, mut truncated) = (Vec::new(), Vec::new(), false);
    let (exit_code, timed_out) = loop {
        match output.next().await? {
            ExecEvent::Stdout(data) if body.len() < PAGE_BYTES => body.extend_from_slice(&data),
            ExecEvent::Stdout(_) => truncated = true,
            ExecEvent::Stderr(data) => {
                report.extend(data.iter().take(REPORT_BYTES.saturating_sub(report.len())))
            }
            ExecEvent::Exit { exit_code, timed_out, .. } => break (exit_code, timed_out),
        }
    };
    let report = String::from_utf8_lossy(&report);
    let (error, content_type) = report.rsplit_once('\n').unwrap_or_default();
    let page = PageText::new(content_type, &String::from_utf8_lossy(&body), truncated);
    if exit_code == 0 {
        return page;
    }
    let why =
        if timed_out { format!("it took more than {FETCH_SECONDS} s") } else { error.trim().to_owned() };
    Err(Failure::new(format!(
        "Could not fetch the page: {why}. {:.500}",
        page.map(|page| page.text).unwrap_or_default()
    )))
}
