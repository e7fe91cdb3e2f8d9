//! Every reply that is not the issuer's own, against every operation that a source declares.
//!
//! A new source fails here until it has an entry in [`EXAMPLES`] or in [`WITHOUT_ISSUER`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use freshcred_sources::REGISTRY;
use freshcred_testkit::Sandbox;
use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::jwt::Signer;
use serde_json::{Value, json};

use super::examples::{EXAMPLES, PARENT, WITHOUT_ISSUER, issuer, point_variables_at};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Obtain,
    Renew,
    Check,
    Revoke,
}

fn foreign_replies() -> [(&'static str, Response); 8] {
    let page =
        |status| Response::text(status, "<html>Sign in</html>").header("Content-Type", "text/html");
    [
        ("a page with 200", page(200)),
        ("a page with 302", page(302).header("Location", "http://127.0.0.1:1/login")),
        ("a page with 403", page(403)),
        ("a page with 404", page(404)),
        ("an empty body", Response::empty(200)),
        ("empty JSON", Response::json(200, json!({}))),
        ("unrelated JSON", Response::json(200, json!({ "status": "ok", "message": "welcome" }))),
        ("a cut-off body", Response::raw("HTTP/1.1 200 -\r\nContent-Length: 99\r\n\r\n{\"data\":")),
    ]
}

/// Holds a credential named `it`, whose issuer is behind a gateway.
struct Machine {
    sandbox: Sandbox,
    is_blocked: Arc<AtomicBool>,
    blocked_requests: Arc<AtomicUsize>,
    _gateway: Server,
}

impl Machine {
    fn new(source: &str, settings: &str, operation: Operation, foreign: Response) -> Self {
        let (is_blocked, blocked_requests) =
            (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (blocks, count) = (Arc::clone(&is_blocked), Arc::clone(&blocked_requests));
        let gateway = Server::http(move |request| {
            // These only prepare the request for a token, which would otherwise never be sent.
            let is_open = operation == Operation::Obtain
                && ["/.well-known/", "/open/", "/users/open/"]
                    .iter()
                    .any(|start| request.path().starts_with(start));
            if is_open || !blocks.load(SeqCst) {
                return issuer(request, operation == Operation::Renew);
            }
            count.fetch_add(1, SeqCst);
            foreign.clone()
        });
        let config = format!(
            "{PARENT}\n[env.it]\nVALUE = {{ credential = 'it', field = '{}' }}
             [credential.it]\nsource = '{source}'\n{settings}",
            if source == "vault-pki" { "certificate" } else { "token" },
        );
        let mut sandbox = configured(config.replace("URL", gateway.url()));
        let user = json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "login",
        });
        sandbox.write("google.json", user.to_string());
        sandbox.write("app.pem", Signer::generate().private_key_pem());
        point_variables_at(&mut sandbox, gateway.url(), "request-token");
        sandbox
            .cmd("freshcred get it --format json --interactive always")
            .without_terminal()
            .run()
            .success();
        Self { sandbox, is_blocked, blocked_requests, _gateway: gateway }
    }

    /// Each entry's credential and session, as they are on disk.
    fn credentials(&self) -> Vec<Value> {
        let entries =
            self.sandbox.files("entry").into_iter().map(|path| self.sandbox.read_cached(&path));
        let holding = entries.filter(|entry: &Value| entry["held"].is_object());
        holding.map(|entry| json!([entry["held"], entry["kept"]])).collect()
    }

    fn play(&self, operation: Operation) {
        let Self { sandbox, is_blocked, .. } = self;
        let (credentials, records) = (self.credentials(), sandbox.files("record"));
        assert!(!credentials.is_empty());
        is_blocked.store(true, SeqCst);
        let run = |args| sandbox.cmd(&format!("freshcred {args}")).run();
        match operation {
            Operation::Obtain => {
                _ = run("get it --format json --refresh").code(UNAVAILABLE).stderr_has("hint")
            }
            Operation::Renew => _ = run("get it --format json --min-ttl 1h").code(UNAVAILABLE),
            Operation::Check => {
                run("env it --format json").success();
                sandbox.wait_for_state("it", "failing");
            }
            Operation::Revoke => {
                _ = run("revoke --all").code(1).stdout_is("").stderr_has("`it` is not revoked")
            }
        }
        assert_ne!(self.blocked_requests.load(SeqCst), 0, "the issuer was not asked");
        assert_eq!(sandbox.files("record"), records);
        if operation == Operation::Revoke {
            is_blocked.store(false, SeqCst);
            run("prune").success();
            assert!(sandbox.files("record").is_empty());
        } else {
            assert_eq!(self.credentials(), credentials);
        }
    }
}

#[test]
fn no_foreign_reply_loses_a_credential_or_a_record_or_counts_as_a_revocation() {
    std::thread::scope(|threads| {
        for source in REGISTRY.sources {
            let name = source.name();
            let declared = [
                (Operation::Obtain, WITHOUT_ISSUER.iter().all(|(other, _)| *other != name)),
                (Operation::Renew, source.can_renew()),
                (Operation::Check, source.can_check()),
                (Operation::Revoke, !source.revokers().is_empty()),
            ];
            for (operation, _) in declared.into_iter().filter(|(_, is_declared)| *is_declared) {
                let examples: Vec<_> = EXAMPLES.iter().filter(|(own, _)| *own == name).collect();
                assert!(!examples.is_empty(), "`{name}` needs an entry in EXAMPLES");
                for (_, settings) in examples {
                    threads.spawn(move || play_each_reply(name, settings, operation));
                }
            }
        }
    });
}

fn play_each_reply(source: &str, settings: &str, operation: Operation) {
    for (what, reply) in foreign_replies() {
        let play = || Machine::new(source, settings, operation, reply).play(operation);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(play));
        assert!(outcome.is_ok(), "{operation:?} of `{source}` met {what}, with:\n{settings}");
    }
}
