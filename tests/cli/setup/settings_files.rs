//! Settings files in unusual forms and places, which their own programs read.

use std::fs;
use std::os::unix::fs::{MetadataExt as _, chown};

use freshcred_testkit::programs;
use serde_json::json;

use crate::consumers::docker::Daemon;
use crate::consumers::git::{LOGIN, counting};
use crate::setup::kube::PLUGINS;
use crate::setup::wiring::{ALL, read, setup};
use crate::support::*;

#[test]
fn git_reads_each_form_of_its_config_before_and_after() {
    if !programs::available(&["git"]) {
        return;
    }
    for content in [
        &b"[user]\n\tname = Ren\xE9\n"[..],
        b"\xEF\xBB\xBF[user]\r\r\n\tname = Ren\xE9\r\r\n",
        b"stray = 1\n[user]\nname = a\n",
        b"[branch \"a\\\"]b\"]\nremote = x\n[user]\nname = a\n",
        b"[user]\nname = a\\",
    ] {
        let sandbox = configured(ALL);
        let path = sandbox.write(".gitconfig", content);
        let name = || sandbox.cmd("git config --global user.name").run().line();
        let before = name();
        setup(&sandbox, "git").success();
        assert_eq!(name(), before);
        let helpers = sandbox.cmd("git config --get-all credential.https://git.invalid.helper");
        helpers.run().stdout_has("git-credential-freshcred");
        assert!(fs::read(&path).unwrap().starts_with(content.trim_ascii_end()));
        setup(&sandbox, "git --undo").success();
        assert_eq!(fs::read(path).unwrap(), content);
    }
}

#[test]
fn docker_reads_each_form_of_its_config_before_and_after() {
    let Some(daemon) = Daemon::start() else { return };
    let (sandbox, _) = counting("docker", "registry.invalid", LOGIN);
    for content in [
        &b"{\"psFormat\": \"caf\xE9\"}"[..],
        b"{\r\t\"psFormat\": \"a\"\r}\r",
        b"{\"psFormat\": \"a\"}\n}\n",
        b"{\"credhelpers\": {\"other.invalid\": \"pass\"}}",
        b"null\n",
    ] {
        let path = sandbox.write(".docker/config.json", content);
        sandbox.cmd("docker --version").run().success().silent();
        setup(&sandbox, "docker").success().stdout_lacks("problem");
        assert_eq!(daemon.pull(&sandbox, "registry.invalid/app"), json!(["ci", "token-1"]));
        setup(&sandbox, "docker --undo").success();
        assert_eq!(fs::read(path).unwrap(), content);
    }
}

#[test]
fn docker_finds_a_registry_that_is_named_with_port_443() {
    let Some(daemon) = Daemon::start() else { return };
    let (sandbox, _) = counting("docker", "registry.invalid:443", LOGIN);
    setup(&sandbox, "docker").success().stdout_lacks("problem");
    for image in ["registry.invalid:443/app", "registry.invalid/app"] {
        assert_eq!(daemon.pull(&sandbox, image), json!(["ci", "token-1"]));
    }
    let version = sandbox.cmd("docker-credential-freshcred version").run().line();
    assert!(version.ends_with(env!("CARGO_PKG_VERSION")), "{version}");
}

#[test]
fn terraform_reads_every_kind_of_literal_before_and_after() {
    if !programs::available(&["terraform"]) {
        return;
    }
    let content = "a = \"\t\\a\\v\\x41\\101\\U00000041\"\r\r\nb = \"${f(\"x\"\n)}\"\nc = [0x1F, 010, 1e+3, .5]\n";
    let mut sandbox = configured(ALL);
    sandbox.set_env("TF_CLI_CONFIG_FILE", sandbox.write("own.tfrc", content));
    let is_read = || _ = sandbox.cmd("terraform version").run().success().silent();
    is_read();
    setup(&sandbox, "terraform").success().stdout_has("`terraform login`").stdout_lacks("problem");
    is_read();
    assert!(read(&sandbox, "own.tfrc").starts_with(content));
}

#[test]
fn aws_reads_each_form_of_its_config_after_the_change() {
    if !programs::available(&["aws"]) {
        return;
    }
    let sandbox = configured(ALL);
    let content =
        "[DEFAULT]\r[DEFAULT]\r[profile app]\rregion = a\r[profile \"app\"]\rregion = b\r";
    sandbox.write(".aws/config", content);
    fs::create_dir(sandbox.path(".aws/credentials")).unwrap();
    setup(&sandbox, "aws app").success().stdout_lacks("problem");
    let process = sandbox.cmd("aws configure get credential_process --profile app").run().line();
    assert!(process.ends_with("get app --format aws"), "{process}");
    assert!(!read(&sandbox, ".aws/config").contains('\n'));
}

#[test]
fn a_mounted_file_is_changed_in_place_unless_the_mount_is_read_only() {
    let sandbox = sandbox();
    if !has_namespaces(&sandbox) {
        return;
    }
    sandbox.write(".kube/config", "");
    sandbox.write("outside", PLUGINS);
    let mounted = |options: &str, args: &str| {
        let script =
            format!("mount -o {options} outside .kube/config && freshcred setup kube {args}");
        sandbox.cmd(&format!("{CONTAINED} sh -c")).arg(script).run()
    };
    mounted("bind,ro", "--wrap").code(1).stderr_has("read-only mount");
    mounted("bind", "--wrap").success();
    assert!(read(&sandbox, "outside").contains("freshcred-kube"));
    mounted("bind", "--undo").success();
    assert_eq!(read(&sandbox, "outside"), PLUGINS);
    sandbox.sh("ls -A .kube").run().stdout_is("config\n");
}

#[test]
fn a_file_keeps_a_group_that_the_user_is_not_in() {
    const GROUP: u32 = 54321;
    let sandbox = sandbox();
    let path = sandbox.write(".kube/config", PLUGINS);
    // Without this capability root cannot give a file to a group, like any other user.
    let plain_user = "setpriv --bounding-set=-chown --inh-caps=-chown";
    let can_drop = sandbox.sh(&format!("{plain_user} true")).run().status.success();
    if !can_drop || chown(&path, None, Some(GROUP)).is_err() {
        programs::not_run("root, and setpriv");
        return;
    }
    let before = fs::metadata(&path).unwrap();
    sandbox.sh(&format!("{plain_user} freshcred setup kube --wrap")).run().success();
    let after = fs::metadata(&path).unwrap();
    assert_eq!((after.gid(), after.ino()), (GROUP, before.ino()));
    assert!(read(&sandbox, ".kube/config").contains("freshcred-kube"));
}

#[test]
fn a_file_with_two_names_changes_under_both() {
    let sandbox = sandbox();
    fs::hard_link(sandbox.write(".kube/config", PLUGINS), sandbox.path("other")).unwrap();
    setup(&sandbox, "kube --wrap").success();
    assert!(read(&sandbox, "other").contains("freshcred-kube"));
}
