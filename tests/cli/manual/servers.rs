//! The guides for systemd and Juju. Neither can run here, so their commands have stand-ins.

use std::fs;

use freshcred_testkit::Ca;

use super::page::Page;
use super::shell::Shell as _;
use crate::support::*;

const SYSTEMD: &str = "docs/guides/systemd.md";

#[test]
#[cfg(target_os = "linux")]
fn systemd_enables_the_unit_and_accepts_a_server_that_waits_for_it() {
    if !freshcred_testkit::programs::available(&["systemctl", "systemd-analyze"]) {
        return;
    }
    let (page, sandbox) = (Page::read(SYSTEMD), sandbox());
    let unit = crate::checkout::read("packaging/systemd/freshcred-watch.service")
        .replace("/usr/bin/freshcred", sandbox.program("freshcred").to_str().unwrap());
    sandbox.write("etc/systemd/system/freshcred-watch.service", unit);
    // The real program, on the sandbox's files. There is no systemd to start anything.
    let systemctl = sandbox.program("systemctl");
    let offline = format!("[ $2 = --now ] && exec '{}' --root ~ $1 $3", systemctl.display());
    sandbox.script("systemctl", &offline);
    let enable = page.block("sh", "systemctl enable");
    assert_eq!(Page::read("docs/start/certificate.md").block("sh", "systemctl enable"), enable);
    sandbox.typed(enable).run().success();
    let wanted = "etc/systemd/system/multi-user.target.wants/freshcred-watch.service";
    assert!(sandbox.path(wanted).is_symlink());

    // systemd passes over a missing unit in `Wants`, but not in `Requires`.
    let fragment = page.block("ini", "[Unit]");
    let server = [fragment, &fragment.replace("Wants", "Requires"), "[Service]\nExecStart=/bin/sh"];
    let server = sandbox.write("etc/systemd/system/web.service", server.concat());
    let verify = sandbox.cmd("systemd-analyze verify --man=no").arg(server).run();
    verify.success().stderr_lacks("web.service");
}

#[test]
fn the_metrics_reach_the_collectors_folder() {
    let page = Page::read(SYSTEMD).with("/var/lib/node_exporter", "~");
    let sandbox = configured("[credential.me]\nsource = 'jwt'\ngenerate_key = true");
    sandbox.get("me");
    sandbox.typed(page.block("sh", "prometheus")).run().success();
    let metrics = fs::read_to_string(sandbox.path("freshcred.prom")).unwrap();
    assert!(metrics.contains("freshcred_present{"), "{metrics}");
}

#[test]
fn the_juju_secret_has_the_keys_that_the_config_reads() {
    let page = Page::read("docs/guides/juju.md").with("/etc/web/", "~/");
    let (sandbox, own) =
        (configured(page.block("toml", "secret-get")), Ca::generate().issue_loopback());
    sandbox.write("web.crt", &own.certificate);
    sandbox.write("web.key", &own.private_key);
    sandbox.script(
        "juju",
        r#"case $1 in
             add-secret) mkdir ~/added; shift 2; for pair; do cp "${pair#*=}" ~/added/"${pair%#file=*}"; done ;;
             grant-secret) mv ~/added ~/granted ;;
           esac"#,
    );
    sandbox.script("secret-get", "cat ~/granted/$3");
    sandbox.script("systemctl", "");
    sandbox.typed(page.block("sh", "juju add-secret")).run().success();
    sandbox.cmd("freshcred sync web").run().success();
    assert_eq!(fs::read_to_string(sandbox.path("tls/cert.pem")).unwrap(), own.certificate);
}
