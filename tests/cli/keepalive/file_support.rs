//! What the tests of file sets share.

use std::fs;
use std::path::Path;

use freshcred_testkit::lab::Daemon;
use freshcred_testkit::{Ca, Identity, Running, Sandbox, eventually};

/// A set named `web` in `~/tls` that holds `credential`'s pair, open for more settings.
pub(crate) fn pair_set(credential: &str) -> String {
    format!(
        "[files.web]
         dir = '~/tls'
         content.'cert.pem' = {{ credential = '{credential}', field = 'certificate' }}
         content.'key.pem' = {{ credential = '{credential}', field = 'private_key' }}\n"
    )
}

/// A credential named `own`, from the files that [`supply`] writes.
pub(crate) const OWN: &str =
    "[credential.own]\nsource = 'static'\ncertificate = '~/own.crt'\nprivate_key = '~/own.key'\n";

pub(crate) const HOOK: &str = "on_change = { command = ['hook'] }\n";

/// A new pair from the operator.
pub(crate) fn supply(sandbox: &Sandbox) -> Identity {
    let identity = Ca::generate().issue_loopback();
    sandbox.write("own.crt", &identity.certificate);
    sandbox.write("own.key", &identity.private_key);
    identity
}

/// Empty if it is missing.
pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

pub(crate) fn shown(sandbox: &Sandbox) -> String {
    read(sandbox.path("tls/cert.pem"))
}

/// Waits for another certificate than `old` in `file`, and returns it.
#[track_caller]
pub(crate) fn renewed(file: &Path, old: &str) -> String {
    freshcred_testkit::poll("there is a new certificate", || {
        Some(read(file)).filter(|new| !new.is_empty() && new != old)
    })
}

/// `sync --watch`, once it is ready. Its log is `~/log`.
pub(crate) fn watch(sandbox: &Sandbox) -> Running {
    sandbox.write("log", "");
    let running = sandbox.sh("exec freshcred sync --watch 2>>log").spawn();
    logged(sandbox, "watching");
    running
}

#[track_caller]
pub(crate) fn logged(sandbox: &Sandbox, text: &str) {
    eventually(&format!("`{text}` is logged"), || read(sandbox.path("log")).contains(text));
}

/// An nginx with these settings in its `http` block. It keeps its files, and `nginx.pid`, in the home.
pub(crate) fn nginx(sandbox: &Sandbox, http: &str) -> Daemon {
    let home = sandbox.path("").display().to_string();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {home}{name};"));
    let settings = format!(
        "daemon off; user root; pid {home}nginx.pid; error_log stderr; events {{}}
         http {{ access_log off; {} {http} }}",
        folders.concat()
    );
    let settings = sandbox.write("nginx.conf", settings).display().to_string();
    let mut nginx = Daemon::start("nginx", &[], &["-e", "stderr", "-c", &settings]);
    nginx.wait_until(|| sandbox.path("nginx.pid").exists());
    nginx
}
