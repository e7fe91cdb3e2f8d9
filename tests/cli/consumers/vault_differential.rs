//! The real Vault CLI does the same things with its own token helper and with ours.

use std::fs;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::lab::{self, Port, Vault};
use serde_json::json;

use crate::support::*;

/// What each case can use. `$ALICE` and `$BOB` are tokens of the server in `VAULT_ADDR`, which
/// `$ALIAS` leads to as well. `$STRANGER` is a server that knows only the token `strangers`.
const TOOLS: &str = r#"
login() { vault login -no-print "$@" >/dev/null 2>&1 || echo "login failed"; }
who() { vault read -field=display_name "$@" auth/token/lookup-self 2>/dev/null || printf nobody; echo; }
dev_server() {
  vault server -dev -dev-no-kv "-dev-listen-address=$DEV" >log 2>&1 &
  server=$!
  trap 'kill -9 $server' EXIT
  until grep -qs 'Root Token' log; do
    kill -0 $server || { echo "the server ended"; break; }
    sleep 0.1
  done
}
"#;

struct Case {
    name: &'static str,
    script: &'static str,
    own: &'static str,
    /// An intended difference. The manual has a row that starts with the case's name.
    ours: Option<&'static str>,
}

const fn same(name: &'static str, script: &'static str, outcome: &'static str) -> Case {
    Case { name, script, own: outcome, ours: None }
}

impl Case {
    const fn but_ours_gives(self, outcome: &'static str) -> Self {
        Self { ours: Some(outcome), ..self }
    }

    fn run(&self, vault: &'static Vault, uses_ours: bool) -> String {
        let alias = Server::http(move |request: &Request| vault.relay(request));
        let stranger = Server::http(|request: &Request| match request.header("x-vault-token") {
            Some("strangers") => Response::json(
                200,
                json!({ "data": {
                    "id": "strangers", "accessor": "a", "display_name": "stranger", "ttl": 0,
                    "policies": [], "renewable": false,
                } }),
            ),
            _ => Response::json(403, json!({ "errors": ["permission denied", "invalid token"] })),
        });
        // A development server also listens on the next port.
        let (mut sandbox, port) = (sandbox(), Port::claim_pair());
        sandbox.use_vault(vault);
        let programs = sandbox.root().join("bin");
        std::os::unix::fs::symlink(sandbox.program("vault"), programs.join("vault"))
            .expect("a link");
        if uses_ours {
            sandbox.cmd("freshcred setup vault").run().success();
        }
        let token =
            |name: &str, uses| vault.token(json!({ "display_name": name, "num_uses": uses }));
        let script = sandbox
            .sh(&format!("{TOOLS}{}", self.script))
            .env("ALICE", token("alice", 0))
            .env("BOB", token("bob", 0))
            .env("THREE_USES", token("limited", 3))
            .env("ALIAS", alias.url())
            .env("STRANGER", stranger.url())
            .env("DEV", format!("127.0.0.1:{}", port[0]));
        let shown = script.run().stdout.replace("token-", "");
        shown.lines().collect::<Vec<_>>().join(", ")
    }
}

fn compare(cases: &[Case]) {
    let Some(vault) = lab::vault() else { return };
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/consumers/vault.md");
    let manual = fs::read_to_string(manual).expect("the manual");
    for case in cases {
        let Case { name, own, ours, .. } = case;
        std::thread::scope(|threads| {
            threads.spawn(|| assert_eq!(case.run(vault, false), *own, "{name}, with Vault's own"));
            assert_eq!(case.run(vault, true), ours.unwrap_or(own), "{name}, with ours");
        });
        assert_eq!(
            manual.contains(&format!("| {name} |")),
            ours.is_some(),
            "{name}, in the manual"
        );
    }
}

#[test]
fn logins_have_the_same_outcome() {
    compare(&[
        same("No login", "who", "nobody"),
        same("A second login", "login $ALICE; login $BOB; who", "bob"),
        same("A failed login", "login $ALICE; login wrong; who", "login failed, alice"),
        same("A token in the variable", "login $ALICE; export VAULT_TOKEN=$BOB; who", "bob"),
        same("A revoked token", "login $ALICE; vault token revoke -self >/dev/null; who", "nobody"),
        same(
            "`vault login -address` while `VAULT_ADDR` names another server",
            "login -address=$STRANGER strangers; who -address=$STRANGER",
            "stranger",
        ),
        same(
            "An address in the flag alone",
            "unset VAULT_ADDR; login -address=$ALIAS $ALICE; who -address=$ALIAS",
            "alice",
        ),
    ]);
}

/// This Vault ignores namespaces, so the outcome shows only which token is sent.
#[test]
fn a_login_serves_the_namespaces_below_it() {
    compare(&[
        same(
            "A child namespace",
            "export VAULT_NAMESPACE=org; login $ALICE; VAULT_NAMESPACE=org/team/app/; who",
            "alice",
        ),
        same("A login in the root", "login $ALICE; export VAULT_NAMESPACE=org; who", "alice"),
        same(
            "A namespace above or beside that of the login",
            "export VAULT_NAMESPACE=org/team; login $ALICE; VAULT_NAMESPACE=org; who",
            "alice",
        )
        .but_ours_gives("nobody"),
    ]);
}

#[test]
fn a_development_server_starts_and_its_root_token_is_used() {
    compare(&[
        same(
            "No address",
            "unset VAULT_ADDR; dev_server; export VAULT_ADDR=http://$DEV; who",
            "root",
        ),
        same(
            "A later login ends",
            "VAULT_ADDR=http://$DEV; dev_server; login $(vault token create -policy=default -field=token)
             vault token revoke -self >/dev/null; freshcred-vault erase; who; who",
            "nobody, nobody",
        ),
        same("Its own address", "VAULT_ADDR=http://$DEV; dev_server; who", "root"),
        same(
            "`vault server -dev` while `VAULT_ADDR` names another server",
            "VAULT_ADDR=$STRANGER; login strangers; dev_server; who; VAULT_ADDR=http://$DEV; who",
            "nobody, root",
        )
        .but_ours_gives("stranger, root"),
    ]);
}

#[test]
fn the_other_differences_are_the_intended_ones() {
    compare(&[
        same("Another address of the same server", "login $ALICE; VAULT_ADDR=$ALIAS; who", "alice")
            .but_ours_gives("nobody"),
        same("A token with a use limit", "login $THREE_USES; who; who", "limited, limited")
            .but_ours_gives("limited, nobody"),
        same("A token in `~/.vault-token`", "printf %s $ALICE >.vault-token; who", "alice")
            .but_ours_gives("nobody"),
    ]);
}
