//! The `rancher` source, against a double.

use std::fs;

use freshcred_testkit::http::Response;
use freshcred_testkit::rancher::{PASSWORD, Rancher, Token, USERNAME};
use freshcred_testkit::{Sandbox, poll, programs, unix_now};

use crate::support::*;

pub(crate) const API_TOKEN: &str = "token-mine";
pub(crate) const PROD: &str = "cluster = 'prod'\n";

/// A credential named `prod`, open for more settings, and an env set `job`.
pub(crate) fn credential(rancher: &Rancher) -> String {
    format!(
        "[env.job]
         KUBE_HOST = {{ credential = 'prod', field = 'server' }}
         KUBE_TOKEN = {{ credential = 'prod' }}
         [credential.prod]
         source = 'rancher'
         address = '{}'\n",
        rancher.server.url()
    )
}

pub(crate) fn with_token(rancher: &Rancher, token: Token) -> String {
    credential(rancher) + &format!("token = '{}'\n", rancher.add(token))
}

pub(crate) fn with_password(rancher: &Rancher) -> String {
    credential(rancher) + &format!("username = '{USERNAME}'\npassword = '{PASSWORD}'\n")
}

fn usual(more: &str) -> (Rancher, Sandbox) {
    let rancher = Rancher::start();
    let sandbox = configured(with_token(&rancher, Token::named(API_TOKEN)) + more);
    (rancher, sandbox)
}

/// Every way to log in, on both versions, with and without a cluster.
#[expect(clippy::print_stdout, reason = "a failure must say which setup it was")]
pub(crate) fn in_every_setup(test: impl Fn(&Rancher, &Sandbox)) {
    for login in ["token", "ext token", "password", "password with ext sessions"] {
        for (is_old, cluster) in [(false, PROD), (true, PROD), (false, "")] {
            println!("{login}, old: {is_old}, {cluster}");
            let rancher = Rancher::start();
            rancher.state().is_old = is_old;
            rancher.state().has_ext_sessions = login.ends_with("sessions");
            let config = match login {
                "token" => with_token(&rancher, Token::named(API_TOKEN)),
                "ext token" => with_token(&rancher, Token::named("ext/token-mine")),
                _ => with_password(&rancher),
            };
            test(&rancher, &configured(config + cluster));
        }
    }
}

#[track_caller]
pub(crate) fn export(sandbox: &Sandbox) -> String {
    text(&sandbox.cmd("freshcred env job --format json").run().json()["KUBE_TOKEN"]).to_owned()
}

#[test]
#[cfg(unix)]
fn three_plans_and_a_hundred_parallel_calls_make_one_token() {
    if !programs::available(&["terraform"]) {
        return;
    }
    let (rancher, sandbox) = usual(PROD);
    sandbox.write("main.tf", "variable \"token\" {}\noutput \"token\" { value = var.token }");
    let plan = r#"eval "$(freshcred-env job)" && TF_VAR_token=$KUBE_TOKEN "$1" plan -no-color"#;
    for _ in 0..3 {
        let outcome = sandbox.sh(plan).arg(sandbox.program("terraform")).run();
        outcome.success().stdout_has(&rancher.made()[0].bearer());
    }
    for outcome in at_once(100, || sandbox.cmd("freshcred get prod")) {
        assert_eq!(outcome.line(), rancher.made()[0].bearer());
    }
    assert_eq!(rancher.made().len(), 1);
}

#[test]
fn a_token_is_scoped_marked_and_given_with_its_server() {
    for cluster in ["prod", "c-m-prod"] {
        let (rancher, sandbox) = usual(&format!("cluster = '{cluster}'"));
        let server = format!("{}/k8s/clusters/c-m-prod", rancher.server.url());
        assert_eq!(sandbox.get("prod --field server"), server);
        let Token { cluster, ttl, description, .. } = rancher.made().remove(0);
        assert_eq!(
            (cluster.as_deref(), ttl, &*description),
            (Some("c-m-prod"), 3_600_000, "freshcred: prod")
        );
    }
}

#[test]
fn a_ttl_that_was_cut_down_is_believed() {
    let (rancher, sandbox) = usual("ttl = '9h'");
    rancher.state().max_ttl = Some(600_000);
    let served = sandbox.cmd("freshcred get prod --format json").run().json();
    assert_about(timestamp(&served["expires_at"]), unix_now() + 600);
}

#[test]
fn a_token_with_no_end_is_deleted_and_not_served() {
    let (rancher, sandbox) = usual("");
    rancher.state().max_ttl = Some(0);
    sandbox.cmd("freshcred get prod").run().code(REFUSED).stderr_has("never expires");
    assert_eq!(rancher.names(), [API_TOKEN]);
}

#[test]
fn a_new_token_comes_while_the_old_one_still_works() {
    let (rancher, sandbox) = usual(&format!("{PROD}{HALF_WAY}ttl = '20s'"));
    let first = sandbox.get("prod");
    let second = poll("it is replaced", || Some(sandbox.get("prod")).filter(|t| *t != first));
    assert!(rancher.accepts(&first) && rancher.accepts(&second));
    assert_eq!(rancher.made().len(), 2);
}

#[test]
#[cfg(unix)]
fn env_and_exec_replace_a_deleted_or_disabled_token() {
    in_every_setup(|rancher, sandbox| {
        let first = export(sandbox);
        assert_eq!(export(sandbox), first);
        rancher.delete(&first);
        let second = export(sandbox);
        assert!(rancher.accepts(&second));
        rancher.disable(&second);
        let third = sandbox.cmd("freshcred exec job -- printenv KUBE_TOKEN").run();
        // A token that lasts only an hour has a warning for that.
        assert!(
            third.stderr.lines().all(|line| line.contains("KUBE_TOKEN will work for")),
            "{third}"
        );
        assert!(rancher.accepts(&third.line()));
    });
}

#[test]
fn a_token_is_replaced_when_its_keeper_went_with_it() {
    let rancher = Rancher::start();
    let sandbox = configured(with_password(&rancher) + PROD);
    export(&sandbox);
    rancher.state().tokens.clear();
    assert!(rancher.accepts(&export(&sandbox)));
    sandbox.cmd("freshcred revoke --all").run().success();
    assert!(rancher.names().is_empty());
}

#[test]
fn a_fault_that_gives_401_starts_no_stream_of_tokens() {
    in_every_setup(|rancher, sandbox| {
        let (first, before) = (export(sandbox), rancher.made().len());
        rancher.state().is_faulty = true;
        (0..5).for_each(|_| assert_eq!(export(sandbox), first));
        let since = rancher.made().split_off(before);
        assert!(since.len() <= 1 && since.iter().all(|token| token.kind == "session"), "{since:?}");
    });
}

#[test]
fn a_404_from_a_proxy_is_no_verdict() {
    let (rancher, sandbox) = usual(PROD);
    let first = export(&sandbox);
    rancher.state().fault = Some(Box::new(|request| {
        request.path().starts_with("/v3/tokens/").then(|| Response::text(404, "default backend"))
    }));
    assert_eq!(export(&sandbox), first);
    sandbox.cmd("freshcred revoke prod").run().code(1).stderr_has("is not revoked");
}

#[test]
fn every_token_has_a_ttl_and_revoke_ends_them_all_despite_a_damaged_cache() {
    in_every_setup(|rancher, sandbox| {
        let (before, first) = (rancher.names(), sandbox.get("prod"));
        assert!(rancher.state().tokens.values().all(|token| token.kind != "session"));
        sandbox.files("entry").iter().for_each(|entry| fs::write(entry, "garbage").unwrap());
        let second = sandbox.cmd("freshcred get prod").run().silent().line();
        assert!(first != second && rancher.accepts(&first) && rancher.accepts(&second));
        sandbox.config("");
        sandbox.cmd("freshcred revoke --all").run().success().silent();
        assert_eq!(rancher.names(), before);
        assert!(rancher.made().iter().all(|token| token.ttl > 0));
    });
}

#[test]
fn an_unknown_or_ambiguous_cluster_lists_the_candidates_and_makes_no_token() {
    for (cluster, said) in [("prd", "prod (c-m-prod)"), ("twin", "twin (c-twin1), twin (c-twin2)")]
    {
        let rancher = Rancher::start();
        let sandbox = configured(with_password(&rancher) + &format!("cluster = '{cluster}'"));
        sandbox.cmd("freshcred get prod").run().code(CONFIG).stderr_has(said);
        assert_eq!(rancher.server.count("/v3/tokens"), 0);
        assert!(rancher.names().is_empty(), "the session was not logged out");
    }
}

#[test]
fn a_refused_password_is_sent_once() {
    let rancher = Rancher::start();
    let sandbox = configured(with_password(&rancher).replace(PASSWORD, "wrong-password"));
    for command in ["get prod", "get prod --scope other", "rancher sweep prod --idle 1d"] {
        let outcome = sandbox.cmd(&format!("freshcred {command}")).run();
        outcome.code(REFUSED).stderr_has("freshcred login prod").stderr_lacks("wrong-password");
    }
    assert_eq!(rancher.server.count("/v1-public/login"), 1);
}

#[test]
#[cfg(unix)]
fn neither_a_password_nor_a_commands_token_is_stored() {
    let rancher = Rancher::start();
    let token = rancher.add(Token::named(API_TOKEN));
    let from_command =
        credential(&rancher) + &format!("token = {{ command = ['echo', '{token}'] }}\n");
    for (config, secret) in [(with_password(&rancher), PASSWORD), (from_command, &token)] {
        let sandbox = configured(config + PROD);
        let exported = export(&sandbox);
        let files = [sandbox.files("entry"), sandbox.files("record")].concat();
        let stored: String =
            files.iter().map(|path| sandbox.read_cached(path).to_string()).collect();
        assert!(stored.contains(&exported) && !stored.contains(secret));
        sandbox.cmd("freshcred revoke prod").run().success();
        assert_eq!(rancher.names(), [API_TOKEN]);
    }
}

#[test]
fn a_new_token_is_served_once_it_has_reached_the_endpoint() {
    let rancher = Rancher::start();
    rancher.state().sync_lag = 2;
    let endpoint = format!("endpoint = '{}'", rancher.endpoint.url());
    let sandbox = configured(with_token(&rancher, Token::named(API_TOKEN)) + PROD + &endpoint);
    assert_eq!(sandbox.get("prod --field server"), rancher.endpoint.url());
    assert_eq!((rancher.endpoint.count("/api"), rancher.made().len()), (3, 1));
}
