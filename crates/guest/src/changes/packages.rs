//! The names and versions of packages that came, went or changed: those of dpkg and apk, pip and npm.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use pols_channel::proto::PackageChange;

use super::tree::Tree;
use super::walk::Change;

const RECORD_BYTES: u64 = 32 << 20;
const MANIFEST_BYTES: u64 = 1 << 20;
const NAMED_PACKAGES: usize = 200;
const NAME_BYTES: usize = 200;
const DPKG_STATUS: &str = "/var/lib/dpkg/status";
const APK_INSTALLED: &str = "/lib/apk/db/installed";

/// The version on each side, by name.
#[derive(Default)]
pub struct Versions(BTreeMap<String, [Option<String>; 2]>);

#[derive(Default)]
pub struct SystemPackages {
    pub versions: Versions,
    /// The files of those that differ, each with the time of its package's installation.
    files: HashMap<PathBuf, i128>,
}

impl Versions {
    fn set(&mut self, name: &str, side: usize, version: &str) {
        let short = |text: &str| text[..text.floor_char_boundary(NAME_BYTES)].to_owned();
        self.0.entry(short(name)).or_default()[side] = Some(short(version));
    }

    fn differs(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|[before, after]| before != after)
    }

    /// Notes a package, if this is the file that describes one in `site-packages` or `node_modules`.
    pub fn note(&mut self, trees: &[Tree; 2], change: &Change) {
        let mut names = change.path.iter().rev().map(|name| name.to_str().unwrap_or_default());
        let [file, folder, above, outer] = std::array::from_fn(|_| names.next().unwrap_or_default());
        let sides =
            [change.before, change.after].into_iter().enumerate().filter(|(_, entry)| entry.is_some());
        let python = folder.strip_suffix(".dist-info").and_then(|name| name.split_once('-'));
        for (side, _) in sides {
            let name = match (file, python) {
                ("METADATA", Some((name, version))) => {
                    self.set(name, side, version);
                    continue;
                }
                ("package.json", _) if above == "node_modules" => folder.to_owned(),
                ("package.json", _) if outer == "node_modules" && above.starts_with('@') => {
                    format!("{above}/{folder}")
                }
                _ => return,
            };
            let manifest = trees[side].small_file(&change.path, MANIFEST_BYTES).unwrap_or_default();
            let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap_or_default();
            self.set(&name, side, manifest["version"].as_str().unwrap_or_default());
        }
    }

    /// The first of those that differ, and how many more do.
    pub fn into_changes(self) -> (Vec<PackageChange>, u64) {
        let differing = self.0.into_iter().filter(|(_, [before, after])| before != after);
        let mut changes = differing.map(|(name, [old_version, new_version])| PackageChange {
            name,
            old_version,
            new_version,
        });
        (changes.by_ref().take(NAMED_PACKAGES).collect(), changes.count() as u64)
    }
}

impl SystemPackages {
    pub fn between(trees: &[Tree; 2]) -> Self {
        let mut packages = Self::default();
        for (record, [name, version]) in
            [(DPKG_STATUS, ["Package: ", "Version: "]), (APK_INSTALLED, ["P:", "V:"])]
        {
            let stamp = |tree: &Tree| tree.entry(Path::new(record)).map(|entry| entry.changed_nanos);
            if stamp(&trees[0]) == stamp(&trees[1]) {
                continue;
            }
            let texts = trees.each_ref().map(|tree| text_of(tree, Path::new(record)));
            let installed = || {
                let all = texts
                    .iter()
                    .enumerate()
                    .flat_map(|(side, text)| text.split("\n\n").map(move |one| (side, one)));
                all.filter(|(_, one)| {
                    field(one, "Status: ").is_none_or(|status| status.ends_with(" installed"))
                })
                .filter_map(|(side, one)| Some((side, one, field(one, name)?, field(one, version)?)))
            };
            installed().for_each(|(side, _, name, version)| packages.versions.set(name, side, version));
            for (side, paragraph, name, _) in installed() {
                match packages.versions.differs(name) {
                    true if record == DPKG_STATUS => packages.add_dpkg_files(&trees[side], name, paragraph),
                    true => packages.add_apk_files(paragraph, stamp(&trees[side]).unwrap_or(0)),
                    false => {}
                }
            }
        }
        packages
    }

    fn add_dpkg_files(&mut self, tree: &Tree, name: &str, paragraph: &str) {
        let architecture = field(paragraph, "Architecture: ").unwrap_or_default();
        for list in [format!("{name}.list"), format!("{name}:{architecture}.list")] {
            let list = Path::new("/var/lib/dpkg/info").join(list);
            let Some(entry) = tree.entry(&list) else { continue };
            for path in text_of(tree, &list).lines() {
                // /bin and /lib are links into /usr.
                self.add(path.into(), entry.modified_nanos);
                self.add(format!("/usr{path}").into(), entry.modified_nanos);
            }
        }
    }

    fn add_apk_files(&mut self, paragraph: &str, installed_nanos: i128) {
        let mut folder = PathBuf::new();
        for line in paragraph.lines() {
            match line.split_once(':') {
                Some(("F", name)) => folder = Path::new("/").join(name),
                Some(("R", name)) => self.add(folder.join(name), installed_nanos),
                _ => {}
            }
        }
    }

    fn add(&mut self, path: PathBuf, installed_nanos: i128) {
        let latest = self.files.entry(path).or_default();
        *latest = installed_nanos.max(*latest);
    }

    /// A package's file that was edited after its installation is somebody's work.
    pub fn has_written(&self, change: &Change) -> bool {
        let is_as_installed =
            |at: &i128| change.after.is_none_or(|entry| entry.is_folder() || entry.modified_nanos <= *at);
        self.files.get(&change.path).is_some_and(is_as_installed)
    }
}

fn text_of(tree: &Tree, path: &Path) -> String {
    String::from_utf8_lossy(&tree.small_file(path, RECORD_BYTES).unwrap_or_default()).into_owned()
}

fn field<'a>(paragraph: &'a str, prefix: &str) -> Option<&'a str> {
    paragraph.lines().find_map(|line| line.strip_prefix(prefix))
}
