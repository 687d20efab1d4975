//! Imports through the real skopeo and umoci, from archives and from a registry on loopback.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use pols_api::ImageStatus;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::*;
use crate::image::Job;
use crate::image::tests::new_store;

fn run(command: &mut Command) -> Vec<u8> {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/setup --tests"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The tar of the files that a shell script makes.
fn layer(script: &str) -> Vec<u8> {
    raw_layer(&format!("{script} && tar --create --numeric-owner ."))
}

/// What a shell script prints.
fn raw_layer(script: &str) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    run(Command::new("sh").args(["-ec", script]).current_dir(&folder))
}

/// An OCI layout with one image, written without the tools under test.
struct Layout(TempDir);

impl Layout {
    fn new(layers: &[Vec<u8>]) -> Self {
        Self::for_architecture(host_architecture(), layers)
    }

    fn for_architecture(architecture: &str, layers: &[Vec<u8>]) -> Self {
        let layout = Self(TempDir::new().unwrap());
        fs::create_dir_all(layout.0.path().join("oci/blobs/sha256")).unwrap();
        let blob = |kind: &str, bytes: &[u8]| {
            fs::write(layout.blob_path(bytes), bytes).unwrap();
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
            json!({ "mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": bytes.len() })
        };
        let layers: Vec<_> = layers.iter().map(|layer| blob("layer.v1.tar", layer)).collect();
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": { "Env": ["PATH=/opt/bin:/bin", "GREETING=a=b c", "malformed", "HOME=/root", "A=1\nB=2"] },
            "rootfs": { "type": "layers", "diff_ids": layers.iter().map(|layer| &layer["digest"]).collect::<Vec<_>>() },
        });
        let config = blob("config.v1+json", config.to_string().as_bytes());
        let manifest = json!({ "schemaVersion": 2, "config": config, "layers": layers });
        let manifest = blob("manifest.v1+json", manifest.to_string().as_bytes());
        let index = json!({ "schemaVersion": 2, "manifests": [manifest] });
        fs::write(layout.0.path().join("oci/index.json"), index.to_string()).unwrap();
        fs::write(layout.0.path().join("oci/oci-layout"), r#"{"imageLayoutVersion": "1.0.0"}"#).unwrap();
        layout
    }

    fn blob_path(&self, bytes: &[u8]) -> PathBuf {
        self.0.path().join("oci/blobs/sha256").join(hex::encode(Sha256::digest(bytes)))
    }

    fn archive(&self) -> Source {
        run(Command::new("tar").args(["-cf", "oci.tar", "-C", "oci", "."]).current_dir(&self.0));
        Source::Archive(self.0.path().join("oci.tar"))
    }

    fn copy_to(&self, destination: &str, flags: &[&str]) {
        run(Command::new("skopeo")
            .arg("copy")
            .args(flags)
            .args(["oci:oci", destination])
            .current_dir(&self.0));
    }
}

struct Registry {
    process: Child,
    address: String,
    _folder: TempDir,
}

impl Registry {
    const LOGIN: &str = "tester:secret";
    const HTPASSWD: &str = "tester:$2b$04$obz785CzzkymyHztv/LGH.gq4pw0F8yTzJ0HozC.t6QpvBO3W8tdC";

    fn start(needs_login: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let auth = if needs_login { "auth: {htpasswd: {realm: test, path: htpasswd}}" } else { "" };
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: data}}}}\nhttp: {{addr: '127.0.0.1:0'}}\n{auth}"
        );
        fs::write(folder.path().join("config.yml"), config).unwrap();
        fs::write(folder.path().join("htpasswd"), Self::HTPASSWD).unwrap();
        let mut command = Command::new("docker-registry");
        command
            .args(["serve", "config.yml"])
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut process = command.spawn().expect("docker-registry is missing; run scripts/setup --tests");

        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address =
            log.find_map(|line| Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned()));
        std::thread::spawn(move || log.count());
        Self { process, address: address.expect("the registry did not start"), _folder: folder }
    }

    fn push(&self, layout: &Layout, name: &str, flags: &[&str]) -> Source {
        let flags = [&["--dest-tls-verify=false", "--dest-creds", Self::LOGIN], flags].concat();
        layout.copy_to(&format!("docker://{}/{name}", self.address), &flags);
        self.source(name)
    }

    fn source(&self, name: &str) -> Source {
        Source::Registry { reference: format!("{}/{name}", self.address), plain_http: false }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn try_import(store: &Store, source: Source) -> Result<PathBuf, Error> {
    store.rootfs(&store.run(&Job::Import { name: "imported".into(), source }, &mut |_| {})?)
}

/// The error of an import that must fail and leave nothing behind.
fn refusal(source: Source) -> String {
    let (folder, store) = new_store();
    let error = try_import(&store, source).unwrap_err().to_string();
    assert_eq!(store.status("imported").unwrap(), ImageStatus::Failed { error: error.clone() });
    assert_eq!(store.list().unwrap(), []);
    assert!(files::entries(&folder.path().join("work")).unwrap().is_empty());
    error
}

fn names_in(folder: &Path) -> Vec<String> {
    let name = |path: PathBuf| path.file_name().unwrap().display().to_string();
    files::entries(folder).unwrap().into_iter().map(name).collect()
}

#[test]
fn layers_apply_in_order_with_their_whiteouts_owners_and_environment() {
    let (_folder, store) = new_store();
    let layout = Layout::new(&[
        layer("mkdir etc; printf OWN=1 >etc/environment"),
        layer("mkdir app cache; echo old >app/main; touch app/gone cache/stale; mknod app/null c 1 3"),
        layer(
            "mkdir app cache; echo new >app/main; touch app/.wh.gone cache/.wh..wh..opq cache/fresh
             chown 1000:50 app/main; chmod 4750 app/main",
        ),
    ]);
    let rootfs = try_import(&store, layout.archive()).unwrap();

    assert_eq!(names_in(&rootfs.join("app")), ["main"]);
    assert_eq!(names_in(&rootfs.join("cache")), ["fresh"]);
    assert_eq!(fs::read_to_string(rootfs.join("app/main")).unwrap(), "new\n");
    let main = rootfs.join("app/main").metadata().unwrap();
    assert_eq!((main.uid(), main.gid(), main.mode() & 0o7777), (1000, 50, 0o4750));
    let environment = fs::read_to_string(rootfs.join("etc/environment")).unwrap();
    assert_eq!(environment, "OWN=1\nPATH=\"/opt/bin:/bin\"\nGREETING=\"a=b c\"\n");
    assert!(!store.find("imported").unwrap().systemd);
}

#[test]
fn an_image_is_the_same_from_every_kind_of_source() {
    let (_folder, store) = new_store();
    let layout = Layout::new(&[layer("echo hello >greeting")]);
    let from_oci_archive = try_import(&store, layout.archive()).unwrap();

    layout.copy_to("docker-archive:saved.tar:app:1", &[]);
    run(Command::new("gzip").args(["--keep", "saved.tar"]).current_dir(&layout.0));
    // As `docker save --output` leaves it.
    fs::set_permissions(layout.0.path().join("saved.tar"), fs::Permissions::from_mode(0o600)).unwrap();
    // Two, or the second push would reuse the first one's layer.
    let (registry, other) = (Registry::start(false), Registry::start(false));
    for source in [
        Source::Archive(layout.0.path().join("saved.tar")),
        Source::Archive(layout.0.path().join("saved.tar.gz")),
        registry.push(&layout, "zstd:1", &["--dest-compress-format", "zstd"]),
        other.push(&layout, "team/docker", &["--format", "v2s2", "--dest-compress-format", "gzip"]),
    ] {
        assert_eq!(try_import(&store, source.clone()).unwrap(), from_oci_archive, "{source:?}");
    }
}

#[test]
fn a_private_registry_takes_the_login_kept_in_the_store() {
    let registry = Registry::start(true);
    let source = registry.push(&Layout::new(&[layer("touch private")]), "app:1", &[]);
    let error = refusal(source.clone());
    assert!(error.contains("authentication required"), "{error}");

    let (_folder, store) = new_store();
    let (user, password) = Registry::LOGIN.split_once(':').unwrap();
    let login = ["login", "--tls-verify=false", "-u", user, "-p", password, &registry.address, "--authfile"];
    run(Command::new("skopeo").args(login).arg(store.logins_file()));
    assert!(try_import(&store, source).unwrap().join("private").exists());
}

#[test]
fn a_pull_in_the_background_shows_its_state_until_it_is_ready() {
    let (_folder, store) = new_store();
    let registry = Registry::start(false);
    let source = registry.push(&Layout::new(&[layer("touch file")]), "app:1", &[]);
    store.start(Job::Import { name: "app".into(), source }).unwrap();
    let deadline = Instant::now() + Duration::from_secs(300);
    while let ImageStatus::Building { .. } = store.status("app").unwrap() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(
        store.status("app").unwrap(),
        ImageStatus::Ready { digest: store.find("app").unwrap().digest }
    );
}

#[test]
fn an_image_with_systemd_starts_the_guest_and_has_no_machine_id() {
    let (_folder, store) = new_store();
    let script =
        "mkdir -p etc lib/systemd sbin; touch lib/systemd/systemd; ln -s /lib/systemd/systemd sbin/init
        mkdir -p var/lib/dbus; echo 0123 | tee etc/machine-id >var/lib/dbus/machine-id";
    let rootfs = try_import(&store, Layout::new(&[layer(script)]).archive()).unwrap();
    assert!(store.find("imported").unwrap().systemd);
    assert_eq!(fs::read(rootfs.join("etc/machine-id")).unwrap(), b"");
    assert!(names_in(&rootfs.join("var/lib/dbus")).is_empty());
    let unit = fs::read_to_string(rootfs.join("etc/systemd/system/sysinit.target.wants/pols-guest.service"));
    assert!(unit.unwrap().contains("pols-guest serve"));
}

#[test]
fn no_path_or_link_in_a_layer_leads_out_of_the_image() {
    let (_folder, store) = new_store();
    let host = TempDir::new().unwrap();
    let outside = host.path().display();
    fs::write(host.path().join("machine-id"), "the host's").unwrap();
    let layout = Layout::new(&[
        layer(&format!("mkdir -p .{outside}; ln -s {outside} etc")),
        raw_layer(
            "mkdir etc; touch etc/through-link etc/.wh.machine-id; tar -c etc/through-link etc/.wh.machine-id",
        ),
        raw_layer(&format!(
            "touch climbed; tar -cP --transform 's|^|../../../../../../..{outside}/|' climbed"
        )),
    ]);
    let rootfs = try_import(&store, layout.archive()).unwrap();

    assert_eq!(names_in(host.path()), ["machine-id"]);
    assert_eq!(fs::read_to_string(host.path().join("machine-id")).unwrap(), "the host's");
    let inside = rootfs.join(host.path().strip_prefix("/").unwrap());
    assert_eq!(names_in(&inside), ["climbed", "environment", "machine-id", "pols", "through-link"]);
}

#[test]
fn a_configuration_that_is_a_link_is_not_followed() {
    let folder = TempDir::new().unwrap();
    let config = json!({ "os": "linux", "architecture": host_architecture() });
    fs::write(folder.path().join("real"), config.to_string()).unwrap();
    symlink("real", folder.path().join("link")).unwrap();
    assert!(read_process(&folder.path().join("real")).is_ok());
    assert!(read_process(&folder.path().join("link")).is_err());
}

#[test]
fn a_layer_that_does_not_match_its_digest_is_refused() {
    let original = layer("echo original >file");
    let layout = Layout::new(std::slice::from_ref(&original));
    fs::write(layout.blob_path(&original), layer("echo tampered >file")).unwrap();
    let error = refusal(layout.archive());
    assert!(error.to_lowercase().contains("digest"), "{error}");
}

#[test]
fn bad_sources_are_refused_with_their_cause() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("plain.tar"), layer("touch file")).unwrap();
    fs::write(folder.path().join("text"), "no archive").unwrap();
    let registry = Registry::start(false);
    for (source, cause) in [
        (Source::Archive(folder.path().join("missing")), "No such file"),
        (Source::Archive(folder.path().join("plain.tar")), "neither an OCI archive"),
        (Source::Archive(folder.path().join("text")), "not look like a tar archive"),
        (Layout::for_architecture("s390x", &[layer("touch file")]).archive(), "is for linux/s390x"),
        (registry.source("missing:1"), "manifest unknown"),
    ] {
        let error = refusal(source);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_import_cannot_take_a_reserved_or_malformed_name() {
    let (_folder, store) = new_store();
    for name in ["pols-debian", "", "a b", "-a", "sha256:abcd"] {
        let job = Job::Import { name: name.into(), source: Source::Archive("unread.tar".into()) };
        assert!(matches!(store.start(job), Err(Error::Invalid(_))), "{name}");
    }
}

#[test]
fn a_pull_never_falls_back_on_the_public_registry() {
    assert!(matches!(Job::pull("mirror/app".into(), false), Err(Error::Invalid(_))));
    for reference in ["mirror:443/app", "docker.io/alpine"] {
        assert_eq!(Job::pull(reference.into(), false).unwrap().name(), reference);
    }
}
