//! The token of a GitHub Actions job, and jobs that share a runner.

use freshcred_testkit::github::{self, GitHub};
use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::jwt::{self, Signer};
use freshcred_testkit::{Cmd, Sandbox, lab, unix_now};
use serde_json::json;

use crate::support::*;

const CI: &str = "[credential.ci]\nsource = 'github-actions'\n";

fn in_job(sandbox: &Sandbox, github: &GitHub, job: &str, args: &str) -> Cmd {
    let command = sandbox.cmd(&format!("freshcred get {args}"));
    github.job(job).into_iter().fold(command, |command, (name, value)| command.env(name, value))
}

#[test]
fn a_job_gets_one_token_for_its_audience() {
    let github = GitHub::start();
    let sandbox =
        configured(format!("{CI}audience = 'https://v.test/?a=b&c'\nheaders.X-Team = 'web'"));
    let token = in_job(&sandbox, &github, "build", "ci").run().silent().line();
    assert_eq!(jwt::claims(&token)["aud"], "https://v.test/?a=b&c");
    assert_eq!(in_job(&sandbox, &github, "build", "ci").run().line(), token);
    let [request] = &github.server.requests()[..] else { panic!("not one request") };
    assert_eq!(request.header("x-team"), Some("web"));
}

#[test]
fn two_jobs_on_one_runner_never_get_each_others_credentials() {
    let Some(vault) = lab::vault() else { return };
    let (github, auth) = (GitHub::start(), vault.jwt_auth(&Signer::generate()));
    vault.write(
        &auth.path("config"),
        json!({ "jwt_validation_pubkeys": [github::KEY.public_key_pem()] }),
    );
    let sandbox = configured(format!(
        "{}mount = '{}'\nrole = 'lab'\njwt = {{ credential = 'ci' }}\n{CI}audience = 'vault'",
        login(vault, "jwt"),
        auth.mount,
    ));
    let jobs = ["main", "fork"].repeat(4);
    let running: Vec<_> =
        jobs.iter().map(|job| in_job(&sandbox, &github, job, "vault").spawn()).collect();
    for (job, running) in jobs.into_iter().zip(running) {
        let token = vault.lookup(&running.wait().line()).expect("a live token").to_string();
        assert!(token.contains(&format!("{}-{job}", auth.mount)), "{job} got {token}");
        assert_eq!(github::job_of(&in_job(&sandbox, &github, job, "ci").run().line()), job);
    }
    assert_eq!(auth.logins(), 2);
    sandbox
        .cmd("freshcred get vault")
        .run()
        .code(CONFIG)
        .stdout_is("")
        .stderr_has("id-token: write");
}

#[test]
fn a_skewed_clock_causes_no_loop_and_no_stale_token() {
    for skew in [-7200, 7200] {
        let (github, sandbox) = (GitHub::with_skew(skew), configured(CI));
        for _ in 0..2 {
            let got = in_job(&sandbox, &github, "build", "ci --format json").run().json();
            assert_about(timestamp(&got["expires_at"]), unix_now() + 300);
        }
        assert_eq!(github.server.requests().len(), 1);
    }
}

#[test]
fn bad_variables_and_bad_replies_are_explained() {
    let (github, sandbox) = (GitHub::start(), configured(CI));
    let with = |name: &str, value: &str| {
        in_job(&sandbox, &github, "build", "ci")
            .env(&format!("ACTIONS_ID_TOKEN_REQUEST_{name}"), value)
            .run()
    };
    with("TOKEN", "ended-job")
        .code(REFUSED)
        .stderr_has("while its job runs")
        .stderr_lacks("ended-job");
    with("URL", "nonsense").code(CONFIG).stderr_has("not an http or https URL");
    let odd = Server::http(|_| Response::json(200, json!({ "value": "not-a-jwt" })));
    with("URL", odd.url()).code(UNAVAILABLE).stderr_has("holds no JWT").stderr_lacks("not-a-jwt");
    let down = Server::http(|_| Response::empty(503));
    with("URL", down.url()).code(UNAVAILABLE);
}
