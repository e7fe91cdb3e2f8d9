//! Checks and revocation when Rancher's one 401 could mean anything, against a double.

use freshcred_testkit::http::Response;
use freshcred_testkit::rancher::{Rancher, Token, not_found};

use crate::sources::rancher::{API_TOKEN, PROD, export, in_every_setup, with_password, with_token};
use crate::support::*;

#[test]
fn a_token_still_heals_after_a_check_that_met_a_fault() {
    let rancher = Rancher::start();
    let sandbox = configured(with_password(&rancher) + PROD);
    let first = export(&sandbox);
    rancher.state().is_faulty = true;
    assert_eq!(export(&sandbox), first);
    rancher.state().is_faulty = false;
    rancher.state().tokens.clear();
    age(&sandbox);
    assert!(rancher.accepts(&export(&sandbox)));
}

#[test]
fn a_token_still_heals_after_it_was_found_alive_without_its_keeper() {
    let rancher = Rancher::start();
    let sandbox = configured(with_password(&rancher) + PROD);
    let first = export(&sandbox);
    rancher.state().tokens.retain(|_, token| token.cluster.is_some());
    assert_eq!(export(&sandbox), first);
    rancher.delete(&first);
    assert!(rancher.accepts(&export(&sandbox)));
}

#[test]
fn a_revocation_that_meets_a_fault_says_so_and_prune_finishes_it() {
    in_every_setup(|rancher, sandbox| {
        let (token, before) = (sandbox.get("prod"), rancher.made().len());
        rancher.state().is_faulty = true;
        for command in ["freshcred revoke prod", "freshcred prune"] {
            sandbox.cmd(command).run().code(1).stderr_has("`prod` is not revoked");
        }
        assert!(rancher.accepts(&token) && rancher.made().len() <= before + 1);
        rancher.state().is_faulty = false;
        sandbox.cmd("freshcred prune").run().success().silent();
        assert!(rancher.made()[..before].iter().all(|made| !rancher.accepts(&made.bearer())));
    });
}

#[test]
fn a_scoped_token_is_revoked_with_the_api_token_that_replaced_its_parent() {
    let rancher = Rancher::start();
    let sandbox = configured(with_token(&rancher, Token::named(API_TOKEN)) + PROD);
    let token = sandbox.get("prod");
    rancher.state().tokens.remove(API_TOKEN);

    // To another user it looks as if it were gone.
    sandbox.config(with_token(&rancher, Token { user: "u-bob", ..Token::named("bobs") }) + PROD);
    sandbox.cmd("freshcred revoke prod").run().code(1).stderr_has("as the user who made it");
    assert!(rancher.accepts(&token));

    sandbox.config(with_token(&rancher, Token::named("rotated")) + PROD);
    sandbox.cmd("freshcred revoke prod").run().success().silent();
    assert_eq!(rancher.names(), ["bobs", "rotated"]);
}

#[test]
fn a_token_whose_keeper_is_gone_is_revoked_with_a_login() {
    let rancher = Rancher::start();
    let sandbox = configured(with_password(&rancher) + PROD);
    sandbox.get("prod");
    rancher.state().tokens.retain(|_, token| token.cluster.is_some());
    sandbox.cmd("freshcred revoke prod").run().success().silent();
    assert!(rancher.names().is_empty());
}

#[test]
fn a_token_that_got_no_keeper_and_could_not_be_deleted_is_left_to_prune() {
    let rancher = Rancher::start();
    rancher.state().fault = Some(Box::new(|request| {
        let is_keeper =
            request.route() == ("POST", "/v3/tokens") && request.json()["clusterId"].is_null();
        (is_keeper || request.method == "DELETE").then(|| Response::empty(503))
    }));
    let sandbox = configured(with_password(&rancher) + PROD);
    sandbox.cmd("freshcred get prod").run().code(UNAVAILABLE).stderr_has("is left behind");
    assert_eq!(rancher.names().len(), 1);
    rancher.state().fault = None;
    sandbox.cmd("freshcred prune").run().success().silent();
    assert!(rancher.names().is_empty() && sandbox.files("record").is_empty());
}

#[test]
fn a_404_while_ranchers_api_server_is_away_drops_nothing_and_revokes_nothing() {
    let rancher = Rancher::start();
    let sandbox = configured(with_token(&rancher, Token::named(API_TOKEN)) + PROD);
    let token = export(&sandbox);
    rancher.state().fault = Some(Box::new(|request| {
        request.path().starts_with("/v3/tokens/").then(|| not_found("connection refused"))
    }));
    assert_eq!(export(&sandbox), token);
    sandbox.cmd("freshcred revoke prod").run().code(1).stderr_has("connection refused");
    rancher.state().fault = None;
    sandbox.cmd("freshcred prune").run().success();
    assert!(!rancher.accepts(&token));
}

#[test]
fn a_deletion_that_gets_a_bare_200_is_confirmed_by_a_lookup() {
    in_every_setup(|rancher, sandbox| {
        let token = sandbox.get("prod");
        rancher.state().deletes_with_200 = true;
        sandbox.cmd("freshcred revoke prod").run().success();
        assert!(!rancher.accepts(&token) && sandbox.files("record").is_empty());
    });
}
