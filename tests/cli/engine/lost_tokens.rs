//! A lease whose token ends while the lease is being obtained.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{eventually, unix_now};
use serde_json::json;

use crate::support::*;

const CREDS: &str = "/v1/engine/creds/app";

#[test]
fn a_lease_whose_token_ends_on_the_way_is_obtained_again() {
    let has_ended = Arc::new(AtomicBool::new(false));
    let (login, may_answer) = (fake_vault(6), Arc::clone(&has_ended));
    let server = Server::http(move |request| {
        if request.path() != CREDS {
            return login(request);
        }
        eventually("the first token has ended", || may_answer.load(Ordering::SeqCst));
        let token = request.header("x-vault-token").unwrap();
        let data = json!({ "token": format!("leased-with-{token}") });
        Response::json(200, json!({ "lease_id": token, "lease_duration": 600, "data": data }))
    });
    let sandbox = configured(fake_login(server.url()) + &secret("engine/creds/app"));

    let get = sandbox.cmd("freshcred get secret").spawn();
    eventually("the lease is asked for", || server.count(CREDS) == 1);
    let expiry = timestamp(&sandbox.status("vault")["expires_at"]);
    eventually("the token has expired", || unix_now() > expiry);
    has_ended.store(true, Ordering::SeqCst);
    assert_eq!(get.wait().line(), "leased-with-token-2");
}
