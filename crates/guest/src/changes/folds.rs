//! Tells the work from what comes with it: dependencies, caches, build output, logs and the system's own files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use pols_channel::proto::FoldKind::{self, *};

use super::packages::SystemPackages;
use super::tree::{HOME, Tree};
use super::walk::Change;

const SMALL_FILE_BYTES: u64 = 256 << 10;

/// Files and folders by their place. `~` is the home of the user or of root.
#[rustfmt::skip]
const PLACES: &[(FoldKind, &[&str])] = &[
    (Docker, &["/var/lib/docker", "/var/lib/containerd", "~/.local/share/containers", "~/.local/share/docker"]),
    (Logs, &[
        "/var/log", "~/.xsession-errors", "~/.bash_history", "~/.python_history", "~/.lesshst", "~/.viminfo",
        "~/.claude", "~/.claude.json", "~/.claude.json.lock", "~/.codex", "~/.local/state/claude",
        "/tmp/claude-1000", "/tmp/claude-host-1000", "/tmp/claude-0", "/tmp/claude-host-0",
    ]),
    (Caches, &[
        "/var/cache", "/var/lib/apt", "/tmp/node-compile-cache", "~/.config/chromium", "~/.config/google-chrome",
        "~/.config/pols-browser", "~/.pki", "~/.local/share/pki", "~/.local/share/pnpm/store", "~/.bun/install/cache", "~/.dbus",
    ]),
    (Dependencies, &["~/.cargo/registry", "~/.cargo/git", "~/.rustup", "~/go/pkg", "~/.m2/repository", "~/.nvm"]),
    (Packages, &[
        "/var/lib/dpkg", "/var/lib/ucf", "/etc/alternatives", "/etc/ld.so.cache", "/lib/apk/db", "/etc/apk/world",
        "/var/lib/systemd/deb-systemd-helper-enabled", "/var/lib/rpm", "/usr/lib/sysimage",
    ]),
    (System, &[
        "/var/lib/pols", "/var/lib/systemd", "/var/lib/private", "/var/lib/dbus", "/var/lib/sudo", "/var/lib/xkb",
        "/etc/hostname", "/etc/machine-id", "/etc/.updated", "/var/.updated", "/etc/.pwd.lock", "/etc/mtab",
        "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_ed25519_key.pub",
        "/etc/credstore", "/etc/credstore.encrypted", "/etc/profile.d/00-pols-path.sh",
        "/etc/ssl/certs/ca-certificates.crt", "/usr/local/share/ca-certificates/pols.crt",
        "/usr/local/bin/pols-browser", "/usr/local/bin/pols-computer", "/usr/local/bin/pols",
        "/etc/claude-code/managed-settings.d", "/etc/codex/requirements.toml", "/etc/chromium/policies/managed/pols-ca.json",
        "/etc/opt/chrome/policies/managed/pols-ca.json", "/etc/opt/chrome_for_testing/policies/managed/pols-ca.json",
        "/tmp/.X11-unix", "/tmp/.X1-lock", "/tmp/.ICE-unix", "/tmp/.XIM-unix", "/tmp/.font-unix",
        "/dev", "/proc", "/run", "/sys", "/lib/modules", "/usr/lib/modules", "~/.sudo_as_admin_successful", "~/.Xauthority",
    ]),
];

/// Folders by their name, at any depth.
#[rustfmt::skip]
const NAMES: &[(FoldKind, &[&str])] = &[
    (Dependencies, &["node_modules", "bower_components", "site-packages", "dist-packages", ".tox", ".nox", ".terraform"]),
    (Caches, &[
        "__pycache__", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".parcel-cache", ".turbo", ".gradle",
        ".npm", ".pnpm-store",
    ]),
    (BuildOutput, &[".next", ".nuxt", ".svelte-kit"]),
    (Repository, &[".git", ".hg", ".jj", ".svn"]),
];

/// Names that source can have too, with the files beside which they are no such thing.
#[rustfmt::skip]
const BESIDE_MANIFEST: &[(FoldKind, &str, &[&str])] = &[
    (BuildOutput, "dist", &["package.json", "pyproject.toml", "setup.py"]),
    (BuildOutput, "build", &[
        "package.json", "pyproject.toml", "setup.py", "CMakeLists.txt", "meson.build", "Makefile", "build.gradle",
        "build.gradle.kts",
    ]),
    (BuildOutput, "target", &["Cargo.toml", "pom.xml", "build.sbt"]),
    (BuildOutput, "out", &["package.json"]),
    (BuildOutput, "coverage", &["package.json"]),
    (Dependencies, "vendor", &["composer.json", "go.mod", "Gemfile"]),
];

/// A file or a folder that is not the work.
#[derive(Clone)]
pub struct Fold {
    pub kind: FoldKind,
    pub path: PathBuf,
}

pub struct Folds<'a> {
    trees: &'a [Tree; 2],
    /// Nothing at or above this is folded, since it was asked for.
    base: &'a Path,
    places: HashMap<PathBuf, FoldKind>,
    folders: HashMap<PathBuf, Option<Fold>>,
    pub packages: SystemPackages,
}

impl<'a> Folds<'a> {
    pub fn new(trees: &'a [Tree; 2], base: &'a Path, packages: SystemPackages) -> Self {
        let mut places = HashMap::new();
        for (kind, place) in
            PLACES.iter().flat_map(|(kind, places)| places.iter().map(|place| (*kind, *place)))
        {
            places.extend([HOME, "/root"].map(|home| (place.replacen('~', home, 1).into(), kind)));
        }
        Self { trees, base, places, folders: HashMap::new(), packages }
    }

    pub fn of(&mut self, change: &Change) -> Option<Fold> {
        let (path, is_folder) = (&change.path, change.after.or(change.before)?.is_folder());
        if let Some(fold) = self.of_folder(if is_folder { path } else { path.parent()? }) {
            return Some(fold);
        }
        let kind = match self.places.get(path) {
            Some(kind) => *kind,
            None if self.packages.has_written(change) => Packages,
            None if !is_folder && path.extension() == Some(OsStr::new("log")) => Logs,
            None if self.is_own_line_only(path) => System,
            None => return None,
        };
        (!self.base.starts_with(path)).then(|| Fold { kind, path: path.clone() })
    }

    fn of_folder(&mut self, folder: &Path) -> Option<Fold> {
        if self.base.starts_with(folder) {
            return None;
        }
        if let Some(known) = self.folders.get(folder) {
            return known.clone();
        }
        // What is inside a fold is not remembered, so that the map stays as small as the work.
        if let Some(above) = self.of_folder(folder.parent()?) {
            return Some(above);
        }
        let fold = self.kind_of_folder(folder).map(|kind| Fold { kind, path: folder.to_owned() });
        self.folders.insert(folder.to_owned(), fold.clone());
        fold
    }

    fn kind_of_folder(&self, folder: &Path) -> Option<FoldKind> {
        let name = folder.file_name()?.to_str()?;
        let named = NAMES.iter().find(|(_, names)| names.contains(&name)).map(|(kind, _)| kind);
        if let Some(kind) = self.places.get(folder).or(named) {
            return Some(*kind);
        }
        if self.has(&folder.join("pyvenv.cfg")) {
            return Some(Dependencies);
        }
        if name.starts_with("systemd-private-") {
            return Some(System);
        }
        let is_tagged = self.has(&folder.join("CACHEDIR.TAG"));
        if name.ends_with(".egg-info") || (is_tagged && name == "target") {
            return Some(BuildOutput);
        }
        let Some((kind, _, manifests)) = BESIDE_MANIFEST.iter().find(|(_, usual, _)| *usual == name) else {
            return is_tagged.then_some(Caches);
        };
        let is_beside_manifest =
            || manifests.iter().any(|manifest| self.has(&folder.with_file_name(manifest)));
        self.is_ignored(folder).unwrap_or_else(is_beside_manifest).then_some(*kind)
    }

    fn has(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| tree.entry(path).is_some())
    }

    /// By the .gitignore files above it. `None` if there is none, up to its repository's top.
    fn is_ignored(&self, folder: &Path) -> Option<bool> {
        let mut verdict = None;
        for above in folder.ancestors().skip(1) {
            let file = above.join(".gitignore");
            if let Some(text) =
                self.trees.iter().rev().find_map(|tree| tree.small_file(&file, SMALL_FILE_BYTES))
            {
                let mut rules = GitignoreBuilder::new(above);
                for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
                    // Git skips a malformed line too.
                    let _ = rules.add_line(None, line);
                }
                let rules = rules.build().ok()?;
                let found = rules.matched_path_or_any_parents(folder.join("any"), false);
                if !found.is_none() {
                    return Some(found.is_ignore());
                }
                verdict = Some(false);
            }
            if self.has(&above.join(".git")) {
                break;
            }
        }
        verdict
    }

    /// pols writes a line or two of these. Any other line is somebody's work.
    fn is_own_line_only(&self, path: &Path) -> bool {
        let is_own: fn(&str) -> bool = match path.to_str() {
            Some("/etc/hosts") => |line| {
                matches!(
                    Vec::from_iter(line.split_whitespace())[..],
                    ["127.0.1.1", _] | ["127.0.0.1" | "::1", "localhost"]
                )
            },
            Some("/etc/resolv.conf") => return self.is_new_name_server(path),
            _ => return false,
        };
        let [before, after] = self.trees.each_ref().map(|tree| tree.small_file(path, SMALL_FILE_BYTES));
        let others = |text: Option<Vec<u8>>| -> Vec<String> {
            let text = String::from_utf8_lossy(&text.unwrap_or_default()).into_owned();
            text.lines().filter(|line| !is_own(line)).map(String::from).collect()
        };
        others(before) == others(after)
    }

    /// The first boot replaces the image's file with one line.
    fn is_new_name_server(&self, path: &Path) -> bool {
        let is_one_line = |tree: &Tree| {
            let text = tree.small_file(path, SMALL_FILE_BYTES).unwrap_or_default();
            text.starts_with(b"nameserver ") && text.iter().filter(|byte| **byte == b'\n').count() == 1
        };
        let has_booted = |tree: &Tree| tree.entry(Path::new(crate::identity::OWNER_FILE)).is_some();
        let [before, after] = self.trees;
        has_booted(before) != has_booted(after) && is_one_line(if has_booted(after) { after } else { before })
    }
}
