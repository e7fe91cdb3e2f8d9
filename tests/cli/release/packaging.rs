//! The release's files, each unpacked or installed outside the checkout and put to work.
//!
//! Most need a release build, so `scripts/check-release` runs them, and `scripts/test` does not.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs};

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Cmd, Sandbox, programs};

use super::installed::{assert_works, bare, dpkg};
use crate::checkout::{checkout, files, read};
use crate::support::*;

const URL: &str = "https://example.com/freshcred/releases/download/v1";

/// With the developer's own environment, which cargo needs.
fn build(umask: &str, arguments: &[&str], folder: &Path) -> Output {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("umask {umask} && exec \"$@\""), "sh"]);
    // What `cargo test` adds would make build scripts run again.
    for (name, _) in env::vars() {
        if name.starts_with("CARGO_PKG_")
            || name.starts_with("CARGO_MANIFEST_")
            || name == "OUT_DIR"
        {
            command.env_remove(name);
        }
    }
    command.arg(checkout().join("packaging/build")).args(arguments).arg(folder);
    command.output().expect("sh runs")
}

fn release() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release files");
        let _ = fs::remove_dir_all(&folder);
        let built = build("022", &["--url", URL], &folder);
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        folder
    })
}

fn released(ending: &str) -> PathBuf {
    let mut paths = fs::read_dir(release()).expect("a folder").flatten().map(|entry| entry.path());
    paths.find(|path| path.to_string_lossy().ends_with(ending)).expect("a file of the release")
}

#[test]
#[ignore = "needs a release build"]
fn the_archive_works_and_has_its_checksum() {
    let sandbox = bare();
    let check = sandbox.sh("cd \"$1\" && sha256sum --check --strict SHA256SUMS").arg(release());
    check.run().success().stdout_has(".tar.gz: OK");
    sandbox.cmd("tar --strip-components 1 -xzf").arg(released(".tar.gz")).run().success();
    assert_works(&sandbox.path(""), None);
}

#[test]
#[ignore = "needs a release build"]
fn a_second_build_gives_the_same_bytes() {
    let (first, sandbox) = (released("SHA256SUMS"), bare());
    assert!(build("077", &["--url", URL], &sandbox.path("again")).status.success());
    let sums =
        [first, sandbox.path("again/SHA256SUMS")].map(|path| fs::read_to_string(path).unwrap());
    assert_eq!(sums[0], sums[1]);
}

#[test]
#[ignore = "needs a release build"]
fn a_binary_over_the_limit_stops_the_build() {
    let sandbox = bare();
    let built = build("022", &["--max-bytes", "1000"], &sandbox.path("out"));
    assert!(!built.status.success());
    assert!(String::from_utf8_lossy(&built.stderr).contains("over the limit of 1000"));
    assert!(sandbox.files("gz").is_empty());
}

#[test]
#[ignore = "needs a release build"]
fn the_deb_works_and_systemd_accepts_its_units() {
    if !programs::available(&["dpkg", "dpkg-deb", "man", "systemd-analyze"]) {
        return;
    }
    let (sandbox, deb) = (bare(), released(".deb"));
    sandbox.cmd("dpkg-deb --field").arg(&deb).run().success().stdout_has("Depends: libc6 (>= ");
    // The throwaway root has no C library.
    dpkg(&sandbox, "--force-depends --install").arg(&deb).run().success();
    dpkg(&sandbox, "--verify").run().success().stdout_is("");
    let usr = sandbox.path("root/usr");
    assert_works(&usr, None);
    assert!(usr.join("share/zsh/vendor-completions/_freshcred").exists());

    // It looks for each unit's program and man page, so both must be this package's.
    let mut verify = sandbox.cmd("systemd-analyze verify --man=yes");
    for unit in
        [files("packaging/systemd", "service"), files("packaging/systemd", "timer")].concat()
    {
        let unit = usr.join("lib/systemd/system").join(unit.file_name().unwrap());
        let text = fs::read_to_string(&unit).unwrap();
        fs::write(&unit, text.replace("=/usr/", &format!("={}/", usr.display()))).unwrap();
        verify = verify.arg(unit);
    }
    verify.env("MANPATH", usr.join("share/man")).run().success().stderr_lacks("freshcred");
}

#[test]
#[ignore = "needs a release build"]
fn the_formula_is_ruby_and_names_the_archive() {
    if !programs::available(&["ruby"]) {
        return;
    }
    let (sandbox, archive) = (bare(), released(".tar.gz"));
    sandbox.cmd("ruby -wc").arg(released(".rb")).run().success().silent();
    let sum = sandbox.sh("sha256sum <\"$1\" | cut -c 1-64").arg(&archive).run().line();
    let (name, formula) =
        (archive.file_name().unwrap(), fs::read_to_string(released(".rb")).unwrap());
    assert!(formula.contains(&format!("url \"{URL}/{}\"\n      sha256 \"{sum}\"", name.display())));
    assert!(
        formula.contains("homepage \"https://example.com/freshcred\"") && !formula.contains('@')
    );
}

#[test]
fn the_index_covers_each_target_of_the_workflow() {
    let (sandbox, workflow) = (bare(), read(".github/workflows/release.yml"));
    let index =
        |url| sandbox.cmd("bash").arg(checkout().join("packaging/index")).arg(".").arg(url).run();
    index(URL).code(USAGE).stderr_has("has no archive");
    let targets = workflow.split("{ target: ").skip(1).filter_map(|rest| rest.split(',').next());
    let archives: Vec<_> =
        targets.map(|target| format!("freshcred-1.0.0-rc.1-{target}.tar.gz")).collect();
    assert_eq!(archives.len(), 5);
    archives.iter().for_each(|name| drop(sandbox.write(name, name)));
    index("https://example.com/$(id)").code(USAGE).stderr_has("the URL must be");

    index(URL).success().silent();
    let formula = fs::read_to_string(sandbox.path("freshcred.rb")).unwrap();
    assert!(formula.contains("version \"1.0.0-rc.1\""));
    for name in archives {
        assert_eq!(formula.contains(&name), !name.contains("windows"), "{formula}");
        sandbox.cmd("sha256sum --check SHA256SUMS").run().success().stdout_has(&name);
    }
    sandbox.write("freshcred-0.9.0-x86_64-apple-darwin.tar.gz", "");
    index(URL).code(USAGE).stderr_has("several versions");
}

/// Serves the release, after `change` has had its way with each file.
fn mirror(change: fn(&str, &mut Vec<u8>)) -> Server {
    let folder = release();
    Server::http(move |request| match fs::read(folder.join(&request.path()[1..])) {
        Ok(mut bytes) => {
            change(request.path(), &mut bytes);
            Response::text(200, bytes)
        }
        Err(_) => Response::empty(404),
    })
}

fn install(sandbox: &Sandbox, url: &str) -> Cmd {
    let script = fs::read(released("install.sh")).expect("the script");
    sandbox.cmd("sh -s -- --url").arg(url).stdin(script)
}

#[test]
#[ignore = "needs a release build"]
fn the_install_script_installs_and_can_be_run_again() {
    let (sandbox, server) = (bare(), mirror(|_, _| {}));
    assert!(fs::read_to_string(released("install.sh")).unwrap().contains(&format!("={URL}\n")));
    for _ in 0..2 {
        install(&sandbox, server.url()).run().success().silent().stdout_has(".local/bin to PATH");
    }
    assert_works(&sandbox.path(".local"), None);
    let awkward = sandbox.path("it's $(here)");
    install(&sandbox, server.url()).arg("--prefix").arg(&awkward).run().success();
    assert!(awkward.join("bin/freshcred").exists());
}

#[test]
#[ignore = "needs a release build"]
fn the_install_script_installs_nothing_that_it_cannot_verify() {
    let (sandbox, honest) = (bare(), mirror(|_, _| {}));
    // The time in gzip's header, so that it would still unpack.
    let altered = mirror(|path, bytes| bytes[4] ^= u8::from(path.ends_with(".gz")));
    let unlisted = mirror(|_, bytes| bytes.clear());
    for (command, cause) in [
        (install(&sandbox, altered.url()), "is wrong"),
        (install(&sandbox, honest.url()).arg("--sha256").arg("0".repeat(64)), "is wrong"),
        (install(&sandbox, unlisted.url()), "has no archive for"),
        (install(&sandbox, &format!("{}/gone", honest.url())), "cannot download"),
        (install(&sandbox, &honest.url().replace("http", "ftp")), "does not use TLS"),
    ] {
        command.run().code(1).stderr_has(cause).stderr_has("hint:");
        assert!(!sandbox.path(".local").exists());
    }
}
