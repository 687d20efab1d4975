//! Tiny images of a test's own, as `docker save` would write them.

use std::path::{Path, PathBuf};

use super::Program;

/// One static program that prints $GREETING, its uid and the name of PID 1.
const GREET: &str = r#"
    cc -static -x c -o root/opt/bin/greet - <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main() {
    char init[32] = "";
    fgets(init, sizeof init, fopen("/proc/1/comm", "r"));
    printf("%s|%d|%s", getenv("GREETING"), getuid(), init);
}
END
"#;

const PACK: &str = r#"
    tar -cf layer.tar -C root .
    printf '{"os": "linux", "architecture": "%s", "config": %s,
        "rootfs": {"type": "layers", "diff_ids": ["sha256:%.64s"]}}' \
        "$(dpkg --print-architecture)" "$2" "$(sha256sum layer.tar)" >config.json
    echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
    tar -cf app.tar manifest.json config.json layer.tar
"#;

pub async fn save_tiny_image(folder: &Path) -> PathBuf {
    save_image(folder, GREET, r#"{"Env": ["PATH=/opt/bin", "GREETING=a b"]}"#).await
}

/// It holds no program.
pub async fn save_empty_image(folder: &Path) -> PathBuf {
    save_image(folder, "", "{}").await
}

/// The script `fill` makes its files in `root`, and `config` says how its programs start.
pub async fn save_image(folder: &Path, fill: &str, config: &str) -> PathBuf {
    // The random number makes the image differ from any other run's.
    let start =
        format!(r#"mkdir -p "$1/root/opt/bin" && cd "$1" && echo {} >root/origin"#, fastrand::u64(..));
    Program::new("sh")
        .args(&["-ec", &format!("{start}\n{fill}\n{PACK}"), "sh"])
        .args(&[folder])
        .args(&[config])
        .ok()
        .await;
    folder.join("app.tar")
}
