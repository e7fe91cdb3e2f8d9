//! What each release wrote, in `tests/stored`, must open whole. Nothing there is ever edited.

mod file_set;
mod history;
#[cfg(target_os = "linux")]
mod logins;
mod setup;
mod setup_all;
// Its paths go through /proc.
#[cfg(target_os = "linux")]
mod sources;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use freshcred_testkit::Sandbox;
use freshcred_testkit::http::{Request, Response, Server};
use serde_json::json;

use crate::support::*;

const CENTURY: u64 = 99 * 365 * 86_400;

/// Each cache's folder, and what the config needs to open it.
const CACHES: [(&str, &str); 2] = [("plain", ""), ("sealed", "[cache]\nencrypt.env = 'KEY'")];

fn stored() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")
}

/// The folder called `name` of each release that stored one.
fn stored_folders(name: &str) -> Vec<PathBuf> {
    let releases = fs::read_dir(stored()).expect("the stored releases").flatten();
    let folders: Vec<_> =
        releases.map(|release| release.path().join(name)).filter(|path| path.exists()).collect();
    assert!(!folders.is_empty(), "no release has stored `{name}`");
    folders
}

/// Where this release stores `name`.
fn new_stored_path(name: &str) -> PathBuf {
    let path = stored().join(env!("CARGO_PKG_VERSION")).join(name);
    assert!(!path.exists(), "what is stored is never replaced");
    path
}

/// Copies a folder's content, with links as links. The copy is private, since git keeps no modes.
fn copy_folder(sandbox: &Sandbox, from: &Path, to: &Path) {
    let copy = sandbox.sh(r#"mkdir -p "$2" && cp -RP "$1/." "$2" && chmod -R go= "$2""#);
    copy.arg(from).arg(to).run().success();
}

/// Passes on the library, such as libfaketime, that sets the clock back while a release is stored.
fn use_callers_clock(sandbox: &mut Sandbox) {
    for name in ["LD_PRELOAD", "FAKETIME"] {
        if let Some(value) = std::env::var_os(name) {
            sandbox.set_env(name, value);
        }
    }
}

/// It acts as a proxy, so that the stored address needs no port.
fn issuer() -> Server {
    let count = AtomicUsize::new(1);
    Server::http(move |request: &Request| {
        let next = || count.fetch_add(1, Ordering::SeqCst);
        if request.path().contains("/revoke") {
            return Response::empty(204);
        }
        let reply = match request.path().rsplit('/').next() {
            Some("login") if request.json()["secret_id"] == "wrong" => {
                return Response::json(400, json!({ "errors": ["invalid role or secret ID"] }));
            }
            Some("login") => json!({ "auth": {
                "client_token": format!("token-{}", next()), "accessor": "a", "lease_duration": CENTURY,
            } }),
            Some("web") => json!({
                "lease_id": "consul/creds/web/1", "lease_duration": CENTURY, "data": { "token": "lease" },
            }),
            _ => json!({ "data": { "ttl": CENTURY, "num_uses": 0 } }),
        };
        Response::json(200, reply)
    })
}

fn machine(release: &Path, setting: &str, issuer: &Server) -> Sandbox {
    let mut sandbox =
        configured(fs::read_to_string(release.join("config.toml")).expect("a config") + setting);
    sandbox.set_env("HTTP_PROXY", issuer.url());
    // Without TLS, nothing is ever sent there.
    sandbox.set_env("VAULT_ADDR", "http://other.test");
    sandbox.set_env("SECRET_ID", "right");
    sandbox.set_env("KEY", "k".repeat(32));
    sandbox.set_env("FRESHCRED_CACHE_DIR", sandbox.path("cache"));
    sandbox
}

/// Does the same on a cache that is empty and on one that has it all. Returns the public key.
fn use_everything(sandbox: &Sandbox) -> String {
    assert_eq!([sandbox.get("vault"), sandbox.get("lease")], ["token-1", "lease"]);
    assert_eq!(sandbox.get("vault --scope job"), "token-2");
    sandbox.cmd("freshcred get vault").env("SECRET_ID", "wrong").run().code(REFUSED);
    let variables = sandbox.cmd("freshcred env deploy --format json").run().json();
    assert_eq!(
        variables,
        json!({ "AUTHORIZATION": "Bearer lease", "TF_TOKEN_tfe_test": "token-1" })
    );
    sandbox.sh("freshcred sync && cat tls/token").run().stdout_is("lease");
    let git = sandbox.cmd("git-credential-freshcred get").stdin("protocol=https\nhost=git.test\n");
    git.run().stdout_has("password=lease\n");
    sandbox.cmd("freshcred get signed --field public_key --refresh").run().success().stdout.clone()
}

#[test]
fn every_stored_cache_is_served_and_revoked_whole() {
    for release in fs::read_dir(stored()).unwrap().map(|entry| entry.unwrap().path()) {
        for (cache, setting) in CACHES {
            let issuer = issuer();
            let sandbox = machine(&release, setting, &issuer);
            let install = sandbox.sh("cp -R \"$1\" cache && chmod -R go= cache");
            install.arg(release.join(cache)).run().success();
            let key = fs::read_to_string(release.join(format!("{cache}.pub"))).unwrap();
            assert_eq!(use_everything(&sandbox), key);
            assert_eq!(issuer.requests().len(), 0, "something was not found in {release:?}");
            sandbox.cmd("freshcred-vault get").run().stdout_is("typed");

            sandbox.config(setting);
            let before = issuer.requests().len();
            sandbox
                .sh("freshcred revoke --all && freshcred revoke --all --scope job")
                .run()
                .success();
            let requests = issuer.requests().split_off(before);
            let revoked = requests.iter().map(|request| {
                (request.path().split("/v1/").last().unwrap(), request.header("x-vault-token"))
            });
            assert!(revoked.eq([
                ("sys/leases/revoke/consul/creds/web/1", Some("token-1")),
                ("auth/token/revoke-self", Some("token-1")),
                ("auth/token/revoke-self", Some("token-2")),
            ]));
        }
    }
}

#[test]
#[ignore = "run once for a release that changes the format, after adding its config.toml, with the clock set years back"]
fn store_this_releases_caches() {
    let release = stored().join(env!("CARGO_PKG_VERSION"));
    for (cache, setting) in CACHES {
        assert!(!release.join(cache).exists(), "what is stored is never replaced");
        let issuer = issuer();
        let sandbox = machine(&release, setting, &issuer);
        fs::write(release.join(format!("{cache}.pub")), use_everything(&sandbox)).unwrap();
        sandbox.cmd("freshcred-vault store").stdin("typed").run().success();
        let keep = sandbox.sh("find cache -name '*.lock' -delete && cp -R cache \"$1\"");
        keep.arg(release.join(cache)).run().success();
    }
}
