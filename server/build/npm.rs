//! The steps that use npm packages: the stylesheet, the scripts, the fonts and their licences.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{Build, notices, step};

const FONTS: &[&str] = &["inter", "jetbrains-mono"];
const FONT_SUBSETS: &[&str] = &["latin", "latin-ext"];

/// The packages whose code or fonts reach the browser, with the files that hold their terms.
const LICENCES: &[(&str, &[&str])] = &[
    ("@fontsource-variable/inter", &["LICENSE"]),
    ("@fontsource-variable/jetbrains-mono", &["LICENSE"]),
    ("@novnc/novnc", &["LICENSE.txt", "AUTHORS", "docs/LICENSE.MPL-2.0", "vendor/pako/LICENSE"]),
    ("@xterm/xterm", &["LICENSE"]),
    ("crelt", &["LICENSE"]),
    ("devlop", &["license"]),
    ("highlight.js", &["LICENSE"]),
    ("lowlight", &["license"]),
    ("style-mod", &["LICENSE"]),
    ("tailwindcss", &["LICENSE"]),
    ("w3c-keyname", &["LICENSE"]),
];
/// CodeMirror's core, and a package for each of its languages.
const EDITOR_SCOPES: &[&str] = &["@codemirror", "@lezer", "@marijn"];
const LICENCES_PREFACE: &str =
    "The pols console includes the software and fonts below, unmodified but for bundling.
The source of noVNC is the npm package @novnc/novnc, and is at https://github.com/novnc/noVNC.
Icons are from Lucide, under the ISC licence: https://lucide.dev/license.
";

/// Returns the folders of finished assets.
pub fn bundle(build: &Build) -> Result<Vec<PathBuf>> {
    let source = |path| step::watch(build.root.join(path));
    let (manifest, lock) = (source("package.json"), source("package-lock.json"));
    let modules = install(build, &manifest, &lock)?;
    let step = |name, inputs: &[PathBuf], make: &dyn Fn(&Path) -> Result<()>| {
        let inputs = [inputs, &[lock.clone(), build.root.join("server/build")]].concat();
        step::unless_fresh(build.out.join(name), &inputs, make)
    };
    let tool = |name| {
        let mut command = Command::new("node");
        command.arg(modules.join(name)).current_dir(&build.root).env("NODE_PATH", &modules);
        command
    };

    let style = step("style", &[source("style"), source("app/src")], &|out| {
        let mut tailwind = tool(".bin/tailwindcss");
        step::run(
            tailwind.args(["--input", "style/main.css", "--minify", "--output"]).arg(out.join("console.css")),
        )
    })?;
    let scripts = step("scripts", &[source("app/js")], &|out| {
        step::run(
            tool(".bin/esbuild")
                .args([
                    "app/js/boot.ts",
                    "app/js/glue.ts",
                    "app/js/highlight-worker.ts",
                    "--bundle",
                    "--splitting",
                    "--minify",
                    "--format=esm",
                ])
                .args([
                    "--target=es2022",
                    "--loader:.css=text",
                    "--external:./frontend.js",
                    "--log-level=warning",
                ])
                .arg(format!("--outdir={}", out.display())),
        )
    })?;
    let copied = step("copied", &[source("Cargo.lock")], &|out| {
        copy_fonts(&modules, out).and_then(|()| join_licences(build, &modules, out))
    })?;
    Ok(vec![style, scripts, copied])
}

/// Installs outside the checkout, which may be read-only. Returns the node_modules folder.
fn install(build: &Build, manifest: &Path, lock: &Path) -> Result<PathBuf> {
    let folder = step::unless_fresh(build.cache.join("npm"), &[lock.to_owned()], |folder| {
        fs::copy(manifest, folder.join("package.json"))?;
        fs::copy(lock, folder.join("package-lock.json"))?;
        let flags = ["--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
        step::run(Command::new("npm").arg("ci").args(flags).current_dir(folder))
    })?;
    Ok(folder.join("node_modules"))
}

fn copy_fonts(modules: &Path, out: &Path) -> Result<()> {
    for font in FONTS {
        for subset in FONT_SUBSETS {
            let from =
                modules.join(format!("@fontsource-variable/{font}/files/{font}-{subset}-wght-normal.woff2"));
            fs::copy(&from, out.join(format!("{font}-{subset}.woff2")))
                .with_context(|| format!("cannot copy {}", from.display()))?;
        }
    }
    Ok(())
}

fn join_licences(build: &Build, modules: &Path, out: &Path) -> Result<()> {
    let mut text = LICENCES_PREFACE.to_owned();
    let mut packages = Vec::from_iter(LICENCES.iter().map(|(package, files)| (package.to_string(), *files)));
    for scope in EDITOR_SCOPES {
        for package in fs::read_dir(modules.join(scope))? {
            packages.push((format!("{scope}/{}", package?.file_name().display()), &["LICENSE"]));
        }
    }
    packages.sort();
    for (package, files) in packages {
        for file in files {
            let terms = fs::read_to_string(modules.join(&package).join(file))
                .with_context(|| format!("cannot read {file} of {package}"))?;
            text += &format!("\n===== {package}: {file} =====\n\n{terms}");
        }
    }
    Ok(fs::write(out.join("licences.txt"), text + &notices::of_crates(build)?)?)
}
