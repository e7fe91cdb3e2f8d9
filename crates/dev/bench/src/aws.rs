//! What an EKS token costs: a new one from cached keys, and a hit at the end of three links.

use std::path::Path;

use freshcred_testkit::aws::{self, ACCOUNT, Aws, START_URL};
use freshcred_testkit::{Browser, Sandbox, lab};
use serde_json::json;

use crate::hit;
use crate::timing::{Verdicts, medians, note};

const HIT: &str = "freshcred-kube prod";

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let vault = lab::vault().expect("the lab's programs are on PATH");
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "t" })));
    let config = hit::config(&role, &path, 20);
    let two_links = hit::warm(programs, &role, &config);

    let aws = Aws::start();
    let assignment = format!("sso = 'corp'\naccount_id = '{ACCOUNT}'\nrole_name = 'Admin'");
    let [mut explicit, profile] =
        [&*assignment, "profile = 'p0'"].map(|origin| warm(programs, &aws, origin));
    let requests = aws.server.requests().len();

    let [base, hit, by_profile] =
        medians(1000, [&two_links, &explicit, &profile].map(|sandbox| sandbox.cmd(HIT)));
    note("a hit on a Vault login and its secret", base, " ms");
    note("a hit on Identity Center, a role and EKS", hit, " ms");
    verdicts.at_most("  against the hit on two links", hit / base, 1.15, "x");
    note("  through one of 40 profiles, against the same", by_profile / base, "x");

    // The CLI signs with keys from variables, which is its fastest way.
    let (id, secret) = aws::user("alice");
    explicit.set_env("AWS_ACCESS_KEY_ID", id);
    explicit.set_env("AWS_SECRET_ACCESS_KEY", secret);
    let lines = ["aws eks get-token --cluster-name prod", "freshcred get prod --refresh"];
    let [cli, new] = medians(21, lines.map(|line| explicit.cmd(line)));
    note("aws eks get-token", cli, " ms");
    note("a new EKS token from cached keys", new, " ms");
    verdicts.at_most("  against aws eks get-token", 100.0 * new / cli, 2.0, "%");
    assert_eq!(aws.server.requests().len(), requests, "the keys were to be cached");
}

/// A home with 20 credentials, in which [`HIT`] is a hit on a role that has `origin`.
fn warm(programs: &Path, aws: &Aws, origin: &str) -> Sandbox {
    let mut config = format!(
        "[credential.corp]\nsource = 'aws-sso'\nstart_url = '{START_URL}'\nregion = 'us-east-2'\n\
         [credential.admin]\nsource = 'aws'\n{origin}\n"
    );
    for name in (3..20).map(|number| format!("cluster-{number}")).chain(["prod".to_owned()]) {
        config += &format!(
            "[credential.{name}]\nsource = 'aws-eks'\naws = 'admin'\ncluster = '{name}'\n"
        );
    }
    let mut profiles =
        format!("[sso-session corp]\nsso_start_url = {START_URL}\nsso_region = us-east-2\n");
    for number in 0..40 {
        profiles += &format!(
            "[profile p{number}]\nsso_session = corp\nsso_account_id = {ACCOUNT}\nsso_role_name = Admin\n"
        );
    }
    let mut sandbox = Sandbox::new(programs);
    sandbox.config(config);
    sandbox.write(".aws/config", profiles);
    sandbox.set_env("KUBERNETES_EXEC_INFO", hit::EXEC_INFO);
    aws.serve(&mut sandbox);
    let browser = Browser::install(&mut sandbox, "");
    let login = sandbox.cmd("freshcred login prod").spawn();
    browser.log_in(&browser.tab(1), "");
    login.wait().success();
    sandbox
}
