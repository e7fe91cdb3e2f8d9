//! What must be true of freshcred, however it was installed.

use std::fs;
use std::path::Path;

use freshcred_testkit::{Cmd, Sandbox, lab};
use serde_json::json;

use crate::checkout::binaries;
use crate::support::*;

/// With none of the checkout's binaries on PATH.
pub(super) fn bare() -> Sandbox {
    Sandbox::new("/nonexistent")
}

/// dpkg, for a system whose root is `~/root`.
pub(super) fn dpkg(sandbox: &Sandbox, arguments: &str) -> Cmd {
    fs::create_dir_all(sandbox.path("root/var/lib/dpkg")).expect("a folder");
    let dpkg =
        sandbox.cmd(&format!("dpkg --root=root --log=dpkg.log --force-not-root {arguments}"));
    dpkg.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
}

/// Every binary is there, and kubectl reaches a cluster with a token from Vault. Returns a home
/// with these binaries on PATH. `emulator` is the QEMU that runs them, if they need one.
pub(super) fn assert_works(prefix: &Path, emulator: Option<&str>) -> Sandbox {
    let mut sandbox = Sandbox::new(prefix.join("bin"));
    for binary in binaries() {
        let path = prefix.join("bin").join(&binary);
        assert!(fs::metadata(&path).expect(&binary).len() <= 8_000_000);
        if let Some(emulator) = emulator.map(|name| sandbox.program(name)) {
            let line = format!("exec '{}' '{}' \"$@\"", emulator.display(), path.display());
            sandbox.script(&binary, &line);
            sandbox.set_env("QEMU_EXECVE", emulator);
        }
        let version = sandbox.cmd(&binary).arg("--version").run().line();
        assert_eq!(version, format!("{binary} {}", env!("CARGO_PKG_VERSION")));
        assert!(prefix.join("share/bash-completion/completions").join(&binary).exists());
        assert!(prefix.join(format!("share/fish/vendor_completions.d/{binary}.fish")).exists());
    }
    let notices = fs::read_to_string(prefix.join("share/doc/freshcred/THIRD-PARTY"));
    assert!(
        notices.is_ok_and(|text| text.contains("==== ring ") && text.contains("Apache License"))
    );
    assert_kubectl_gets_in(&sandbox);
    sandbox
}

fn assert_kubectl_gets_in(sandbox: &Sandbox) {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let (role, creds) = (vault.approle(json!({})), cluster.existing_account_creds());
    // By name, so that the C library's resolver is used too.
    sandbox.config(approle(&role).replace("127.0.0.1", "localhost") + &kube_secret(&creds));
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": sandbox.program("freshcred-kube"), "args": ["secret"],
    });
    sandbox.write(".kube/config", cluster.kubeconfig(json!({ "exec": exec })));
    for _ in 0..2 {
        sandbox.cmd("kubectl get namespaces").run().success().silent().stdout_has("kube-system");
    }
    assert_eq!((role.logins(), vault.count(&creds)), (1, 1));
}
