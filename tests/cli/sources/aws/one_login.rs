//! `setup aws --all`: the AWS CLI, Terraform and kubectl share one login, under the old profile names.

use freshcred_testkit::aws::MFA_SERIAL;
use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Terminal, lab, programs};

use super::*;
use crate::setup::awkward_paths::BACKEND;
use crate::setup::wiring::read;

fn mfa_profile(name: &str) -> String {
    let role = aws::role_arn(&format!("mfa-{name}"));
    format!(
        "[profile {name}]\n# Mine.\nrole_arn = {role}\nsource_profile = me\nmfa_serial = {MFA_SERIAL}\noutput = text\n"
    )
}

#[test]
fn after_init_one_code_or_one_tab_serves_the_cli_terraform_and_kubectl_and_undo_gives_the_files_back()
 {
    if !programs::available(&["aws", "terraform", "kubectl"]) {
        return;
    }
    let with_sso = format!(
        "[profile prod]\nsso_session = corp\nsso_account_id = {}\nsso_role_name = mfa-prod\noutput = text\n\n{}",
        aws::ACCOUNT,
        sso_session()
    );
    for profiles in [mfa_profile("prod"), with_sso] {
        let Machine { aws: cloud, mut sandbox, browser } = Machine::new("");
        fs::remove_file(sandbox.path(".config/freshcred/config.toml")).unwrap();
        let cloud = std::sync::Arc::new(cloud);
        let judge = std::sync::Arc::clone(&cloud);
        let authenticator = Server::http(move |request| {
            let mut review = request.json();
            let who = judge.eks_principal(text(&review["spec"]["token"]), "prod");
            let user =
                json!({ "username": who.as_ref().map(|who| &who.arn), "groups": ["lab-users"] });
            review["status"] = json!({ "authenticated": who.is_some(), "user": user });
            Response::json(200, review)
        });
        let Some(cluster) = lab::webhook_cluster(authenticator.url()) else { return };
        let s3 = Server::http(|request| match request.path().trim_end_matches('/') {
            "/state" => Response::text(200, "<ListBucketResult></ListBucketResult>"),
            _ => Response::empty(404),
        });
        let args = ["eks", "get-token", "--cluster-name", "prod", "--profile", "prod"];
        let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": args });
        let kubeconfig = cluster.kubeconfig(json!({ "exec": exec }));
        sandbox.write(".kube/config", &kubeconfig);
        sandbox.write(".aws/config", &profiles);
        sandbox.write(".aws/credentials", format!("[me]\n{}", key_lines("alice")));
        sandbox.write("main.tf", BACKEND.replace("URL", s3.url()));
        sandbox.set_env("AWS_PAGER", "");
        sandbox.cmd("freshcred init --yes").run().success();

        let day = r#"set -e; "$1" --profile prod sts get-caller-identity --query Arn
            AWS_PROFILE=prod "$2" init -no-color >/dev/null; "$3" auth whoami -o name; echo all-done"#;
        let day = ["aws", "terraform", "kubectl"]
            .iter()
            .fold(sandbox.sh(&day.replace("-o name", "-o json")), |day, name| {
                day.arg(sandbox.program(name))
            });
        let mut terminal = Terminal::run(day);
        if profiles.contains("mfa_serial") {
            terminal.expect("MFA code of");
            terminal.type_keys("123456\n");
        } else {
            browser.log_in(&browser.tab(1), "");
        }
        terminal.expect("all-done");
        let screen = terminal.screen();
        assert_eq!(screen.matches("MFA code").count() + browser.tabs(), 1, "{screen}");
        // With the profile's own `output`, the CLI prints no quotes.
        assert!(
            screen.contains("\narn:aws:sts::") && screen.matches("mfa-prod").count() == 2,
            "{screen}"
        );
        let signature = s3.requests()[0].header("authorization").unwrap().to_owned();
        let id = signature.split(['=', '/']).nth(1).unwrap();
        assert!(cloud.principal(id).unwrap().arn.contains("mfa-prod"));
        assert_eq!(cloud.count("AssumeRole") + cloud.count("GetRoleCredentials"), 1);
        sandbox.cmd("freshcred doctor").run().success().stdout_lacks("setup --all");

        sandbox.cmd("freshcred setup aws --undo").run().success();
        assert_eq!(read(&sandbox, ".aws/config"), profiles);
    }
}

#[test]
fn a_profile_follows_its_credential_in_and_out_of_the_config_and_keeps_its_login() {
    let otp = "mfa_code = { command = ['otp'] }\n";
    let machine = Machine::new(of_profile("prod") + otp + &role("admin"));
    let sandbox = &machine.sandbox;
    sandbox.script("otp", "echo 10000$RUN");
    sandbox.write(".aws/config", mfa_profile("prod"));
    sandbox.write(".aws/credentials", format!("[me]\n{}", key_lines("alice")));
    machine.principal("prod");
    machine.run("setup --all").success();
    assert!(machine.principal("prod").arn.contains("mfa-prod"));
    assert_eq!(machine.aws.count("AssumeRole"), 1);
    assert!(read(sandbox, ".aws/config").contains("get role --format aws\nregion = eu-west-1"));
    machine.run("setup --all").success().stdout_is("Nothing to change.\n");

    // As `aws configure set` does.
    sandbox.write(
        ".aws/config",
        read(sandbox, ".aws/config")
            .replace("output =", &format!("role_arn = {}\noutput =", aws::role_arn("new"))),
    );
    machine.run("doctor").stdout_has("[profile prod] does not follow the config");
    machine.run("setup --all").success();
    assert!(machine.principal("prod").arn.contains("role/new/"));

    sandbox.config("");
    machine.run("doctor").code(1).stdout_has("freshcred setup --all");
    machine.run("setup --all").success();
    let file = read(sandbox, ".aws/config");
    assert!(
        !file.contains("freshcred")
            && !file.contains("[profile role]")
            && file.contains(&format!("\nrole_arn = {}", aws::role_arn("new"))),
        "{file}"
    );
}

/// The profile `prod`, taken over for the credential of that name.
fn taken_over() -> Machine {
    let machine = Machine::new(of_profile("prod") + &role("admin"));
    machine.sandbox.write(".aws/config", mfa_profile("prod"));
    machine.sandbox.write(".aws/credentials", format!("[me]\n{}", key_lines("alice")));
    machine.run("setup --all").success();
    machine
}

#[test]
fn undo_gives_a_profile_back_with_the_role_that_it_has_now() {
    let machine = taken_over();
    let sandbox = &machine.sandbox;
    let edited = read(sandbox, ".aws/config")
        .replace("mfa-prod", "new")
        .replace("output =", "freshcred_external_id = x\noutput =");
    sandbox.write(".aws/config", edited);
    machine.run("setup aws --undo").success();
    let file = read(sandbox, ".aws/config");
    assert!(file.contains(&format!("\nrole_arn = {}", aws::role_arn("new"))), "{file}");
    assert!(file.contains("\nexternal_id = x") && !file.contains("freshcred"), "{file}");
}

#[test]
fn undo_gives_back_a_renamed_profile_and_leaves_one_with_another_program() {
    let machine = taken_over();
    let sandbox = &machine.sandbox;
    sandbox
        .write(".aws/config", read(sandbox, ".aws/config").replace("profile prod", "profile new"));
    machine.run("setup aws --undo --profile prod").success();
    machine.run("setup aws --undo").success();
    let file = read(sandbox, ".aws/config");
    assert!(file.contains("\nrole_arn = ") && !file.contains("freshcred"), "{file}");

    let machine = taken_over();
    let sandbox = &machine.sandbox;
    sandbox
        .write(".aws/config", read(sandbox, ".aws/config").replace("freshcred get prod", "mine"));
    machine.run("setup aws --undo").code(1).stdout_has("! ");
    assert!(!read(sandbox, ".aws/config").contains("\nrole_arn"));
    machine.run("setup aws --undo --force").success();
    assert!(read(sandbox, ".aws/config").contains("\nrole_arn"));
}

#[test]
fn undo_with_a_profile_leaves_the_others() {
    let machine = Machine::new(of_profile("prod") + &of_profile("dev"));
    let (sandbox, before) = (&machine.sandbox, ["dev", "prod"].map(mfa_profile).concat());
    sandbox.write(".aws/config", &before);
    sandbox.write(".aws/credentials", format!("[me]\n{}", key_lines("alice")));
    machine.run("setup --all").success();
    machine.run("setup aws --undo --profile dev").success();
    let file = read(sandbox, ".aws/config");
    assert!(file.starts_with(&mfa_profile("dev")) && file.contains("get prod"), "{file}");
    machine.run("setup aws --undo").success();
    assert_eq!(read(sandbox, ".aws/config"), before);
}

#[test]
fn a_copy_of_a_profile_with_another_role_does_not_get_the_first_ones_keys() {
    let machine = taken_over();
    let (sandbox, file) = (&machine.sandbox, read(&machine.sandbox, ".aws/config"));
    let copy = file.replace("profile prod", "profile copy").replace("mfa-prod", "other");
    let copy = copy.replace("--format aws", "--format aws --timeout 60s");
    sandbox.write(".aws/config", file + "\n" + copy.split("[profile role]").next().unwrap());
    machine
        .run("get prod --format aws")
        .code(CONFIG)
        .stderr_has("[profile copy]")
        .stderr_has("setup --all");
    machine.run("setup --all").success();
    assert!(
        read(sandbox, ".aws/config").contains(&format!("\nrole_arn = {}", aws::role_arn("other")))
    );
    machine.run("get prod --format aws").stderr_has("it needs a login");
    sandbox.write(".aws/config", read(sandbox, ".aws/config") + "# Edited.\n");
    machine.run("setup aws --undo").success();
    assert!(!read(sandbox, ".aws/config").contains("freshcred"));
}

#[test]
fn only_a_profiles_own_credential_decides_whether_it_stays_taken_over() {
    let machine = taken_over();
    let sandbox = &machine.sandbox;
    let (config, before) =
        (read(sandbox, ".config/freshcred/config.toml"), read(sandbox, ".aws/config"));
    let own = "profile = 'prod'";
    assert!(config.contains(own));
    sandbox.write("project.toml", &config);
    machine.run("setup --all --config project.toml").success().stdout_has("another config");
    for (text, code) in [
        (config.replace(own, "profil = 'prod'"), CONFIG),
        (config.replacen("source = 'aws'", "source = 'aw'", 1), CONFIG),
        (format!("{config}\n[credential.backup]\nsource = 'aws'\n{own}"), 0),
        (format!("{config}\n{}", keys("default")), 0),
    ] {
        sandbox.config(text);
        machine.run("setup --all").code(code);
        assert_eq!(read(sandbox, ".aws/config"), before);
    }

    sandbox.config(config.replace(own, &format!("{own}\nrole_arn = '{}'", aws::role_arn("other"))));
    machine.run("doctor").stdout_has("[profile prod] does not follow the config");
    machine.run("setup --all").success();
    assert!(!read(sandbox, ".aws/config").contains("get prod"));
}

#[test]
fn a_region_that_setup_wrote_follows_the_config_and_a_runs_own_file_is_never_set_up() {
    let sandbox = sandbox();
    for region in ["eu-west-3", "us-east-2"] {
        sandbox.config(format!("{}region = '{region}'\n{}", keys("dev"), keys("other")));
        sandbox.cmd("freshcred setup --all").run().success();
        assert!(read(&sandbox, ".aws/config").contains(&format!("region = {region}")));
    }
    sandbox.cmd("freshcred setup --all").run().success().stdout_is("Nothing to change.\n");
    sandbox.config(keys("dev") + &keys("new"));
    let inside = |command| sandbox.cmd(&format!("freshcred exec dev -- freshcred {command}")).run();
    inside("setup --all").code(USAGE).stderr_has("ends with this run");
    inside("doctor").stdout_lacks("does not follow");
    sandbox.cmd("freshcred uninstall --yes").run().success();
}

#[test]
fn a_profile_is_left_alone_if_aws_would_then_use_another_identity() {
    let (keys, prod) = (format!("[me]\n{}", key_lines("alice")), mfa_profile("prod"));
    for (credential, config, credentials, cause) in [
        (
            of_profile("prod"),
            prod.clone(),
            format!("{keys}[prod]\n{}", key_lines("bob")),
            "`aws_access_key_id` of [prod]",
        ),
        (
            of_profile("prod"),
            format!("[DEFAULT]\nrole_session_name = x\n{prod}"),
            keys.clone(),
            "of [DEFAULT]",
        ),
        (
            of_profile("prod"),
            prod.clone() + "credential_process = other\n",
            keys.clone(),
            "another credential_process",
        ),
        (
            of_profile("prod") + "role_arn = 'arn:aws:iam::1:role/other'",
            prod.clone(),
            keys.clone(),
            "another identity's",
        ),
    ] {
        let machine = Machine::new(credential);
        machine.sandbox.write(".aws/config", &config);
        machine.sandbox.write(".aws/credentials", credentials);
        machine.run("setup aws --all").success().stdout_has(cause);
        assert_eq!(read(&machine.sandbox, ".aws/config"), config);
    }
}

#[test]
fn a_profile_that_setup_adds_has_the_credentials_region_unless_it_has_its_own() {
    let sandbox = configured(keys("dev") + "region = 'eu-west-3'");
    sandbox.write(".aws/config", "[profile own]\nregion = us-west-2\n");
    sandbox.sh("freshcred setup aws dev && freshcred setup aws dev --profile own").run().success();
    let file = read(&sandbox, ".aws/config");
    assert!(
        file.ends_with("region = eu-west-3\n") && file.matches("region").count() == 2,
        "{file}"
    );
}

#[test]
fn init_lets_the_person_leave_profiles_out_so_that_login_all_asks_for_none_of_them() {
    let machine = Machine::new("");
    let (sandbox, config) = (&machine.sandbox, ".config/freshcred/config.toml");
    fs::remove_file(sandbox.path(config)).unwrap();
    sandbox.write(".aws/config", ["dead", "dev", "prod"].map(mfa_profile).concat());
    sandbox.write(".aws/credentials", format!("[me]\n{}", key_lines("alice")));
    let mut terminal = Terminal::run(sandbox.cmd("freshcred init --without aws-dead"));
    terminal.type_keys("part\raws-typo\rpart\r*prod\ry\ry\r");
    assert!(terminal.wait().success(), "{}", terminal.screen());
    assert!(terminal.screen().contains("no credential `aws-typo`"));
    assert_eq!(read(sandbox, config).matches("[credential.").collect::<Vec<_>>().len(), 1);
    let file = read(sandbox, ".aws/config");
    assert!(
        file.contains("get aws-dev")
            && file.contains(&mfa_profile("prod"))
            && file.contains(&mfa_profile("dead"))
    );
}

#[test]
fn keys_as_a_set_mean_refreshing() {
    if !programs::available(&["aws"]) {
        return;
    }
    let machine = Machine::new(role("admin"));
    let run = machine
        .cmd("exec role --")
        .arg(machine.sandbox.program("aws"))
        .arg("sts")
        .arg("get-caller-identity");
    assert!(text(&run.run().json()["Arn"]).contains("assumed-role/admin/"));
}
