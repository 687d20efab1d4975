use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;

use pols_api::ImageStatus;
use tempfile::TempDir;

use super::files::Lock;
use super::progress::{self, Meter};
use super::store::Draft;
use super::*;

pub(super) fn new_store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (folder, store)
}

fn add_image(store: &Store, name: &str, fill: impl FnOnce(&Path)) -> String {
    let scratch = store.scratch().unwrap();
    let folder = scratch.path().join("image");
    fs::create_dir_all(folder.join("rootfs")).unwrap();
    fill(&folder.join("rootfs"));
    store.add(name, Draft { folder, created_at: now() }).unwrap()
}

fn with_text(text: &str) -> impl FnOnce(&Path) {
    move |root| fs::write(root.join("file"), text).unwrap()
}

fn files_beneath(folder: &Path) -> Vec<PathBuf> {
    let descend = |path: PathBuf| if path.is_dir() { files_beneath(&path) } else { vec![path] };
    files::entries(folder).unwrap().into_iter().flat_map(descend).collect()
}

#[test]
fn the_whole_recipe_is_embedded() {
    let image = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../../image");
    let on_disk = ["configure", "packages"].iter().flat_map(|stage| files_beneath(&image.join(stage)));
    let mut embedded: Vec<_> = recipe::FILES.iter().map(|(path, _)| image.join(path)).collect();
    embedded.sort();
    assert_eq!(embedded, on_disk.collect::<Vec<_>>());
}

#[test]
fn only_root_can_enter_the_store() {
    let (folder, _store) = new_store();
    let metadata = folder.path().metadata().unwrap();
    assert_eq!((metadata.uid(), metadata.mode() & 0o777), (0, 0o700));
}

#[test]
fn a_folder_with_other_files_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.path().join("thesis.txt"), "mine").unwrap();
    let error = Store::open(folder.path()).unwrap_err().to_string();
    assert!(error.contains("POLS_IMAGE_DIR"), "{error}");
    assert_eq!(files::entries(folder.path()).unwrap().len(), 1);
    assert_eq!(folder.path().metadata().unwrap().mode() & 0o777, 0o755);
}

#[test]
fn the_digest_follows_content_mode_and_owner() {
    let (_folder, store) = new_store();
    let plain = add_image(&store, "a", with_text("one"));
    assert_eq!(plain, add_image(&store, "b", with_text("one")));
    assert_ne!(plain, add_image(&store, "c", with_text("two")));
    let setuid = add_image(&store, "d", |root| {
        with_text("one")(root);
        fs::set_permissions(root.join("file"), Permissions::from_mode(0o4644)).unwrap();
    });
    let given_away = add_image(&store, "e", |root| {
        with_text("one")(root);
        std::os::unix::fs::chown(root.join("file"), Some(1000), None).unwrap();
    });
    assert!(plain != setuid && plain != given_away);
}

#[test]
fn a_newer_image_takes_the_name_and_the_pinned_one_stays() {
    let (_folder, store) = new_store();
    let data = TempDir::new().unwrap();
    let name = Flavour::Debian.name();
    let old = add_image(&store, name, with_text("old"));
    let rootfs = store.pin(&old, data.path(), "disk").unwrap();
    let new = add_image(&store, name, with_text("new"));

    assert_eq!(store.status(name).unwrap(), ImageStatus::Ready { digest: new });
    assert_eq!(fs::read_to_string(rootfs.join("file")).unwrap(), "old");
    let old = store.find(&old[7..19]).unwrap();
    assert_eq!((old.names.len(), store.pin_counts().unwrap()), (0, [(old.digest, 1)].into()));
}

/// Pages list the images, and must not cost a read for every sandbox of the host.
#[test]
fn listing_images_reads_no_pin() {
    let (folder, store) = new_store();
    add_image(&store, "one", with_text("one"));
    let pins = folder.path().join("pins");
    fs::remove_dir(&pins).unwrap();
    fs::write(&pins, "not a folder").unwrap();

    assert!(store.pin_counts().is_err());
    assert_eq!(store.list().unwrap()[0].names, ["one"]);
}

#[test]
fn an_image_stays_until_its_last_pin_is_gone() {
    let (folder, store) = new_store();
    let (first, second) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let digest = add_image(&store, "base", with_text("one"));
    store.pin(&digest, first.path(), "disk").unwrap();
    store.pin(&digest, second.path(), "disk").unwrap();

    store.unpin(first.path(), "disk").unwrap();
    store.unpin(first.path(), "disk").unwrap();
    let error = store.remove("base").unwrap_err();
    assert!(matches!(&error, Error::Pinned { owners, .. } if owners.len() == 1), "{error}");

    drop(second);
    store.remove("base").unwrap();
    assert_eq!(store.status("base").unwrap(), ImageStatus::Missing);
    assert!(matches!(store.pin(&digest, first.path(), "disk"), Err(Error::NotFound(_))));
    assert_eq!(files_beneath(folder.path()), [folder.path().join("format")]);
}

#[test]
fn removing_one_of_two_names_keeps_the_image() {
    let (_folder, store) = new_store();
    add_image(&store, "a", with_text("same"));
    add_image(&store, "b", with_text("same"));
    store.remove("a").unwrap();
    assert_eq!(store.find("b").unwrap().names, ["b"]);
}

#[test]
fn a_digest_cannot_name_a_path() {
    let (_folder, store) = new_store();
    add_image(&store, "base", with_text("one"));
    for digest in ["", "sha256:", "sha256:../..", "/", "../images"] {
        assert!(matches!(store.rootfs(digest), Err(Error::NotFound(_))), "{digest}");
        assert!(matches!(store.remove(digest), Err(Error::NotFound(_))), "{digest}");
    }
}

#[test]
fn an_image_boots_systemd_only_if_that_is_its_own_init() {
    let (_folder, store) = new_store();
    let host = TempDir::new().unwrap();
    let install = |folder: &Path| {
        fs::create_dir_all(folder.join("systemd")).unwrap();
        fs::write(folder.join("systemd/systemd"), "").unwrap();
    };
    install(host.path());
    for (libraries, init, boots) in [
        (Path::new("/opt"), "/lib/systemd/systemd", true),
        (Path::new("/opt"), "/file", false),
        (Path::new("/opt"), "/missing", false),
        (host.path(), "../lib/systemd/systemd", false),
    ] {
        add_image(&store, "image", |root| {
            install(&root.join("opt"));
            with_text("another init")(root);
            symlink(libraries, root.join("lib")).unwrap();
            fs::create_dir(root.join("sbin")).unwrap();
            symlink(init, root.join("sbin/init")).unwrap();
        });
        assert_eq!(store.find("image").unwrap().systemd, boots, "{init}");
    }
}

#[test]
fn a_sweep_removes_abandoned_work_and_spares_work_under_way() {
    let (folder, store) = new_store();
    let abandoned = folder.path().join("work/killed");
    fs::create_dir_all(abandoned.join("rootfs")).unwrap();
    let busy = store.scratch().unwrap();
    store.sweep().unwrap();
    assert!(!abandoned.exists() && busy.path().exists());
}

#[test]
fn a_second_builder_follows_the_first_and_gets_its_image() {
    let (_folder, store) = new_store();
    let name = Flavour::Debian.name();
    let first_builder = Lock::wait(&store.job_file(name, "lock")).unwrap();
    let (following, is_following) = mpsc::channel();
    std::thread::scope(|scope| {
        let job = Job::Build { flavour: Flavour::Debian, refresh: false };
        let store = &store;
        let second = scope.spawn(move || store.run(&job, &mut |_| following.send(()).unwrap()));
        is_following.recv().unwrap();
        let digest = add_image(store, name, with_text("built once"));
        drop(first_builder);
        assert_eq!(second.join().unwrap().unwrap(), digest);
    });
}

#[test]
fn a_build_shows_only_while_its_process_lives() {
    let (_folder, store) = new_store();
    let name = Flavour::Debian.name();
    let builder = Lock::wait(&store.job_file(name, "lock")).unwrap();
    let record = serde_json::json!({ "running": Progress::at("Installing packages", 40) });
    files::write_record(&store.job_file(name, "json"), &record).unwrap();
    assert!(matches!(store.status(name).unwrap(), ImageStatus::Building { percent: 40, .. }));
    drop(builder);
    assert_eq!(store.status(name).unwrap(), ImageStatus::Missing);
}

#[test]
fn progress_moves_through_a_step_with_apt() {
    let mut meter = Meter::new(Progress::at("Starting", 0));
    let percents = [
        "::step 10 50 Installing packages",
        "0 upgraded, 2 newly installed, 0 to remove and 0 not upgraded.",
        "Unpacking a (1) ...",
        "Unpacking b (1) ...",
        "Setting up a (1) ...",
        "Setting up b (1) ...",
        "Setting up one more than announced ...",
    ]
    .map(|line| {
        meter.read(line);
        meter.progress.percent
    });
    assert_eq!(percents, [10, 10, 20, 30, 40, 50, 50]);
    assert_eq!(meter.progress.step, "Installing packages");
}

#[test]
fn a_failed_tool_is_quoted_and_leaves_no_process() {
    let mut command = progress::contained("sh");
    // The sleeper holds the output open, so this returns only once it is gone.
    command.args(["-c", "sleep 1000 & echo '::step 1 2 Fetching'; echo 'E: no route' >&2; exit 7"]);
    let error = progress::follow(command, &std::env::temp_dir(), Progress::at("Starting", 0), &mut |_| {})
        .unwrap_err();
    assert_eq!(error.to_string(), "Fetching failed (exit status: 7):\nE: no route");
}

#[test]
fn a_tool_dies_with_its_builder() {
    let builder = std::thread::spawn(|| {
        let mut command = progress::contained("sh");
        command.args(["-c", "setsid sleep 300 & echo started; wait; echo survived"]).stdout(Stdio::piped());
        let mut tool = command.spawn().unwrap();
        let mut output = BufReader::new(tool.stdout.take().unwrap()).lines();
        assert_eq!(output.next().unwrap().unwrap(), "started");
        (tool, output)
    });
    let (mut tool, output) = builder.join().unwrap();
    assert_eq!(output.map(|line| line.unwrap()).collect::<Vec<_>>(), [""; 0]);
    assert!(!tool.wait().unwrap().success());
}

#[test]
fn npm_in_the_image_gets_the_hosts_settings_and_the_files_that_they_name() {
    let host = TempDir::new().unwrap();
    let files = [
        ("global", "registry=https://global.test/\nproxy=http://proxy.test:3128"),
        (
            ".npmrc",
            "registry=https://user.test/\r\ncafile = \"~/company ca.pem\"\r\n//user.test/:_authToken=${TOKEN}\n",
        ),
        ("company ca.pem", "company"),
        ("extra.pem", "extra"),
    ];
    for (name, content) in files {
        fs::write(host.path().join(name), content).unwrap();
    }
    recipe::write_to(&host.path().join("recipe")).unwrap();
    let script = ". recipe/packages/npm.sh; mkdir -p image$host_settings; copy_host_settings image";
    let mut bash = std::process::Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script]).current_dir(host.path()).env_clear();
    bash.env("HOME", host.path())
        .env("NPM_CONFIG_GLOBALCONFIG", "global")
        .env("NODE_EXTRA_CA_CERTS", "extra.pem");
    crate::support::run(&mut bash).unwrap();

    let in_image = |path: &str| fs::read_to_string(format!("{}/image{path}", host.path().display())).unwrap();
    let cafile =
        format!("/run/host-settings{}/company ca.pem", host.path().canonicalize().unwrap().display());
    let expected = format!(
        "registry=https://global.test/\nproxy=http://proxy.test:3128\nregistry=https://user.test/\n\
         cafile={cafile}\n//user.test/:_authToken=${{TOKEN}}\n"
    );
    assert_eq!(in_image("/run/host-settings/npmrc"), expected);
    assert_eq!(in_image(&cafile), "company");
    assert!(in_image("/run/host-settings/ca.pem").ends_with("extra\n"));
}
