//! A viewer that joins late must end up where one that saw everything is. xterm.js is the judge.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;
use crate::viewer::{SIZE, Viewer};

/// As a title, it is the last thing that both the program and a replay send.
const END: &str = "\x1b]2;the end\x07";

/// Brings out what no screen shows: pen, charset, tabs, pending wrap, margins, saved cursors, and
/// modes that xterm.js reports only when asked.
const PROBE: &str =
    "lqk\tT\x1b[?25$p\x1b[?1006$p\x1bP$q q\x1b\\\x1bP$qr\x1b\\\x1b8saved\x1b[Hhome\x1b[?1049lback";

fn emulate(streams: &[String]) -> Vec<Value> {
    let manifest = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    let mut node = Command::new(format!("{manifest}/../../node_modules/.bin/jiti"));
    node.arg(format!("{manifest}/tests/agent/xterm.ts")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut node = node.spawn().expect("run `npm ci` first");
    let job = json!({ "cols": SIZE.cols, "rows": SIZE.rows, "streams": streams });
    node.stdin.take().unwrap().write_all(job.to_string().as_bytes()).unwrap();
    serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap()
}

/// Each pair is a name, what the first viewer got, and what a late one got.
fn assert_alike(pairs: &[(&str, String, String)]) {
    let streams = pairs.iter().flat_map(|(_, live, late)| {
        [live.clone(), late.clone(), format!("{live}{PROBE}"), format!("{late}{PROBE}")]
    });
    let states = emulate(&streams.collect::<Vec<_>>());
    assert_eq!(states.len(), 4 * pairs.len());
    let mut faults = Vec::new();
    for ((name, ..), states) in pairs.iter().zip(states.chunks(4)) {
        assert_eq!(states[0]["input"], "", "{name}: a query reached the viewer");
        for (stage, pair) in ["as it is", "when probed"].iter().zip(states.chunks(2)) {
            let differing = pair[0].as_object().unwrap().iter().filter(|&(key, live)| *live != pair[1][key]);
            faults.extend(differing.map(|(key, live)| {
                format!("{name}, {stage}, {key}:\n  live {live}\n  late {}", pair[1][key])
            }));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn until_end(viewer: &mut Viewer) -> String {
    viewer.until(|viewer| viewer.received.ends_with(END)).await;
    viewer.received.clone()
}

#[tokio::test]
async fn a_replay_restores_the_screen_and_every_mode() {
    let full_row = "x".repeat(40);
    let history: String = (0..300).map(|line| format!("\x1b[3{}mline {line}\x1b[m\r\n", line % 8)).collect();
    let cases = [
        ("scrollback", format!("{history}$ ")),
        ("cleared", format!("{history}\x1b[H\x1b[2J\x1b[3Jfresh")),
        ("erased", format!("{history}\x1b[H\x1b[2Jfresh")),
        ("wrapped lines", format!("{history}{}\r\n\x1b[44m{full_row}y\x1b[m\x1b[K", "long ".repeat(150))),
        (
            "colours",
            "\x1b[1;3;4;9;91;104ma\x1b[0;2;7;38;5;200;48;2;1;2;3mb\x1b[K\r\n\x1b[0;38:2::9:8:7m".into(),
        ),
        (
            "erasing with a styled pen",
            format!("{history}\x1b[7m a b \x1b[K\r\n\x1b7\x1b[m\x1b8 \x1b[4m{full_row} \x1b7"),
        ),
        ("wide and combining", "界😀 e\u{301}a\u{308}\u{304} ไม้ end".into()),
        ("pending wrap", format!("\x1b[31m{full_row}\x1b[32m")),
        ("pending wrap after a wide character", "界".repeat(20)),
        (
            "alternate screen",
            format!("{history}\x1b[35m$ vim\x1b[?1049h\x1b[m\x1b[4;7Hedit\x1b7\x1b[10;1Hstatus\x1b[2;2H"),
        ),
        ("left alternate screen", "a\x1b[?1049h\x1b[5;5H\x1b7gone\x1b[?1049lb".into()),
        ("margins and origin", "top\x1b[3;6r\x1b[?6h\x1b[4;2H1\n2\n3".into()),
        ("saved cursor", "\x1b[6;9H\x1b[1;33m\x1b7\x1b[m\x1b[2;2H".into()),
        ("charsets", "\x1b(0lqqqqqqqqk\x1b(B\x1b)0\x0e".into()),
        ("tabs", "\x1b[3g\x1b[12G\x1bH\x1b[30G\x1bH\r".into()),
        ("modes", "text\r\x1b[?1;1000;1002;1006;1004;2004;45h\x1b=\x1b[4h\x1b[?7;25l\x1b[5 q".into()),
        ("modes turned off", "\x1b[?1003;1006h\x1b=\x1b[?1000l\x1b>".into()),
        ("hard reset", format!("{history}\x1b[?1002;2004h\x1b=\x1bcnew")),
        (
            "queries",
            "a\x1b[6n\x1b[c\x1b[>c\x1b[5n\x1b[?6n\x1b[?1$p\x1b[4$p\x1bP$qm\x1b\\\x1b[6\rn\x1b[06;1n\u{9b}6nb"
                .into(),
        ),
    ];
    let guest = Guest::new().await;
    let mut pairs = Vec::new();
    for (index, (name, output)) in cases.iter().enumerate() {
        let id = index.to_string();
        guest.put("home/user/output", format!("{output}{END}"));
        let live = until_end(&mut guest.open_running(&id, "stty -opost; cat output; read -r").await).await;
        pairs.push((*name, live, until_end(&mut guest.attach(&id).await.unwrap()).await));
        guest.close(&id).await.unwrap();
    }
    assert_alike(&pairs);
}

#[tokio::test]
async fn a_viewer_that_joins_within_a_sequence_or_a_character_gets_all_of_it() {
    let guest = Guest::new().await;
    let script = format!(
        r"printf 'a\e[3'; read -r; printf '1mb\360\237'; read -r; printf '\230\200\377c{END}'; read -r"
    );
    let mut first = guest.open_running("t", &script).await;
    let mut viewers = Vec::new();
    for shown in ["a", "ab"] {
        first.until_shown(shown).await;
        let mut late = guest.attach("t").await.unwrap();
        late.until_shown(shown).await;
        viewers.push(late);
        first.type_text("\n");
    }
    let live = until_end(&mut first).await;
    assert!(live.contains("a\x1b[31mb😀\u{fffd}c"));
    let pairs = [
        ("sequence", live.clone(), until_end(&mut viewers[0]).await),
        ("character", live, until_end(&mut viewers[1]).await),
    ];
    assert_alike(&pairs);
}
