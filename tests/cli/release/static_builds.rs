//! The static Linux builds that a release publishes. `scripts/check-static` makes them and runs these.

use std::fs;
use std::path::PathBuf;

use freshcred_testkit::{Sandbox, eventually, lab};
use serde_json::json;

use super::installed::{assert_works, bare, dpkg};
use crate::checkout::{binaries, checkout};
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const QEMU: Option<&str> = Some("qemu-execve-aarch64");

fn built(name: &str) -> PathBuf {
    checkout().join("target/static/dist").join(name)
}

#[test]
#[ignore = "needs the static build"]
fn x86_64_archive_works() {
    check_archive("x86_64", None);
}

#[test]
#[ignore = "needs the static build"]
fn aarch64_archive_works() {
    check_archive("aarch64", QEMU);
}

#[test]
#[ignore = "needs the static build"]
fn x86_64_deb_works_alone_in_a_root() {
    let sandbox = bare();
    install_deb(&sandbox, "amd64", None);
    if has_namespaces(&sandbox) {
        let demo = "unshare --map-root-user --root=root /usr/bin/freshcred-kube demo
                    --config /usr/share/doc/freshcred/examples/demo.toml";
        let run = || sandbox.cmd(demo).env("HOME", "/home").run().success().silent().json();
        assert_eq!(run(), run());
    }
    remove_deb(&sandbox);
}

#[test]
#[ignore = "needs the static build"]
fn aarch64_deb_works() {
    let sandbox = bare();
    install_deb(&sandbox, "arm64", QEMU);
    remove_deb(&sandbox);
}

fn check_archive(processor: &str, emulator: Option<&str>) {
    let sandbox = bare();
    let archive = built(&format!("freshcred-{VERSION}-{processor}-unknown-linux-musl.tar.gz"));
    sandbox.cmd("tar --strip-components 1 -xzf").arg(archive).run().success();
    for binary in binaries() {
        let path = sandbox.path("bin").join(&binary);
        let headers = sandbox.cmd("readelf --program-headers").arg(&path).run();
        headers.success().stdout_has("LOAD").stdout_lacks("INTERP");
        if processor == "x86_64" {
            headers.stdout_has("Position-Independent Executable");
        }
        let text = String::from_utf8_lossy(&fs::read(path).expect("a binary")).into_owned();
        for place in [checkout().to_str().expect("a path"), "/.cargo/registry"] {
            assert!(!text.contains(place), "{binary} has the path {place}");
        }
    }
    assert_a_worker_renews(&assert_works(&sandbox.path(""), emulator));
}

/// The worker is the same binary, started again.
fn assert_a_worker_renews(sandbox: &Sandbox) {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_ttl": "20s" }));
    sandbox.config(approle(&role) + HALF_WAY);
    let token = sandbox.get("vault");
    eventually("the token is renewed", || {
        assert_eq!(sandbox.get("vault"), token);
        vault.count_by(&token, "auth/token/renew-self") > 0
    });
    sandbox.cmd("freshcred revoke vault").run().success();
    assert!(!vault.accepts(&token));
}

fn install_deb(sandbox: &Sandbox, architecture: &str, emulator: Option<&str>) {
    dpkg(sandbox, "--add-architecture").arg(architecture).run().success();
    let deb = built(&format!("freshcred_{VERSION}_{architecture}.deb"));
    dpkg(sandbox, "--install").arg(deb).run().success().silent();
    dpkg(sandbox, "--verify").run().success().stdout_is("");
    assert_works(&sandbox.path("root/usr"), emulator);
}

fn remove_deb(sandbox: &Sandbox) {
    dpkg(sandbox, "--purge freshcred").run().success();
    assert!(!sandbox.path("root/usr").exists());
}
