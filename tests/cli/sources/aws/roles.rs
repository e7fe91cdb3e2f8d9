//! Roles that are set out in the config.

use freshcred_testkit::github::GitHub;

use super::*;

#[test]
fn a_policy_may_be_in_a_file() {
    let machine = Machine::new(role("deploy") + "policy = { file = '~/policy.json' }");
    machine.sandbox.write("policy.json", r#"{"Statement":[]}"#);
    let sent = machine.principal("role").steps[0].form("Policy");
    assert_eq!(sent.as_deref(), Some(r#"{"Statement":[]}"#));
}

#[test]
fn every_setting_of_a_role_reaches_sts() {
    let settings = "external_id = 'agreed-id'\nsource_identity = 'alice'\nttl = '20m'
        tags = { team = 'web & api' }\npolicy = { Statement = [] }";
    let mut machine = Machine::new(role("external") + settings);
    machine.sandbox.set_env("USER", "CORP\\al ice");
    let Principal { arn, steps, .. } = machine.principal("role");
    let sent = [
        ("RoleSessionName", "freshcred-CORPalice"),
        ("SourceIdentity", "alice"),
        ("DurationSeconds", "1200"),
        ("Tags.member.1.Key", "team"),
        ("Tags.member.1.Value", "web & api"),
        ("Policy", r#"{"Statement":[]}"#),
    ];
    for (field, value) in sent {
        assert_eq!(steps[0].form(field).as_deref(), Some(value));
    }
    assert_eq!(machine.sandbox.status("role")["identity"], arn);
    assert_eq!(machine.run("get role --format aws").json()["AccountId"], aws::ACCOUNT);
    let key_id = machine.run("get role --field access_key_id").line();
    assert_eq!(machine.run("history role --json").json()["handle"], key_id);
    assert_eq!(machine.aws.count("AssumeRole"), 1);
}

#[test]
fn a_role_is_assumed_from_a_profile_and_takes_its_region() {
    let role = format!("role_arn = '{}'\n", aws::role_arn("deploy"));
    let machine = Machine::new(of_profile("me") + &role);
    let profile = format!("[profile me]\nregion = ap-south-1\n{}", key_lines("bob"));
    machine.sandbox.write(".aws/config", profile);
    let got = machine.cmd("get me --format aws").env_remove("AWS_DEFAULT_REGION").run();
    let principal = machine.principal_in(&got);
    assert!(principal.first_arn.ends_with("user/bob"));
    assert!(principal.steps[0].header("authorization").unwrap().contains("/ap-south-1/sts/"));
}

#[test]
fn a_jobs_token_leads_to_eks_and_ecr_and_each_link_refreshes_by_itself() {
    let config = format!(
        "[credential.ci]\nsource = 'github-actions'\naudience = 'sts.amazonaws.com'
         [credential.role]\nsource = 'aws'\nweb_identity_token = {{ credential = 'ci' }}
         role_arn = '{}'\n",
        aws::role_arn("deploy"),
    );
    let mut machine = Machine::new(config + &child("eks", "role") + &child("ecr", "role"));
    let github = GitHub::start();
    for (name, value) in github.job("build") {
        machine.sandbox.set_env(name, value);
    }
    let requests_after_expiry_of = |names: &[&str]| {
        for name in names {
            machine.expire(name);
        }
        let principal = machine.aws.eks_principal(&machine.sandbox.get("eks"), "prod");
        assert_eq!(principal.unwrap().first_arn, "job/build");
        assert!(machine.sandbox.get("ecr").starts_with("ecr-password-"));
        let count = |action| machine.aws.count(action);
        [github.server.requests().len(), count("AssumeRoleWithWebIdentity"), count("GetEcrToken")]
    };
    assert_eq!(requests_after_expiry_of(&[]), [1, 1, 1]);
    assert_eq!(requests_after_expiry_of(&["eks", "ecr"]), [1, 1, 2]);
    assert_eq!(requests_after_expiry_of(&["eks", "role"]), [1, 2, 2]);
    assert_eq!(requests_after_expiry_of(&["ci", "role"]), [1, 2, 2]);
    assert_eq!(requests_after_expiry_of(&["eks"]), [2, 3, 2]);
}

#[test]
fn a_setting_that_would_have_no_effect_is_an_error() {
    let cases = [
        ("[credential.it]\nsource = 'aws'".to_owned(), "exactly one of"),
        (keys("it") + "profile = 'a'", "exactly one of"),
        (keys("it") + "external_id = 'a'", "external_id"),
        (keys("it") + "region = 'example.com/'", "not the name of a region"),
        ("[credential.it]\nsource = 'aws'\nweb_identity_token = 'a'".to_owned(), "role_arn"),
    ];
    for (config, cause) in cases {
        Machine::new(config).run("get it").code(CONFIG).stderr_has(cause);
    }
}
